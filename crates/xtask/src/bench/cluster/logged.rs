//! `cargo xtask bench logged`: logged writes while every node is dead, and how soon they are visible.

use std::cell::Cell;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use seiwal_client::{Client, Get, ReadLevel, Scan, Table, WriteLevel};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::Cluster;
use crate::bench::latency::{repeat, timed};
use crate::bench::rows::{self, TABLE, key, put};

const VALUE_BYTES: usize = 1000;
/// The callers that make the full load.
const WRITERS: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes, and as many brokers
    #[arg(long, default_value = "3")]
    machines: usize,
    #[arg(long, default_value = "3")]
    trials: usize,
    /// The length of each phase
    #[arg(long, default_value = "10")]
    seconds: u64,
}

/// Writes new rows, which are numbered without gaps.
struct Stream {
    table: Table,
    value: String,
    written: Cell<u64>,
}

impl Stream {
    async fn open(client: &Client, level: WriteLevel) -> Result<Self> {
        let table = rows::load(client, rows::schema().set("seiwal.logged", true), 0, 0).await?.with_write_level(level);
        Ok(Self { table, value: rows::text(VALUE_BYTES), written: Cell::new(0) })
    }

    async fn write(&self) -> Result<u64> {
        let number = self.written.replace(self.written.get() + 1);
        Ok(self.table.put(put(number, &self.value)).await.map(|_| number)?)
    }

    /// Returns once the table has every write so far.
    async fn await_visible(&self) -> Result<Table> {
        let fresh = self.table.with_read_level(ReadLevel::Bounded(Duration::ZERO));
        Ok(fresh.get(Get::new("any")).await.map(|_| fresh)?)
    }

    /// Rows a second from [`WRITERS`] callers, until the last is visible.
    async fn full_rate(&self, length: Duration) -> Result<f64> {
        let start = Instant::now();
        let calls = repeat(WRITERS, length, Duration::ZERO, || timed(self.write())).await?.calls;
        self.await_visible().await.map(|_| calls as f64 / start.elapsed().as_secs_f64())
    }
}

pub(crate) async fn measure(args: &Args, binary: &Path) -> Result<()> {
    let mut cluster = block_in_place(|| Cluster::of(args.machines, binary, &[]))?;
    let result = async {
        let (client, length) = (Client::connect(&cluster.fleet.servers()).await?, Duration::from_secs(args.seconds));
        println!(
            "| Trial | Full load, rows/s | The same, visible | Half load, rows/s | Probes | p50, ms | p99, ms | Longest, ms |\n|---|--:|--:|--:|--:|--:|--:|--:|"
        );
        // The first warms the brokers up.
        for trial in 0..=args.trials {
            let line = visibility(&cluster, &client, length).await?;
            if trial > 0 {
                println!("| {trial} | {line} |");
            }
        }
        println!(
            "\n| Trial | Writes, all read back | Longest gap until the restart, ms | The same through it, ms |\n|---|--:|--:|--:|"
        );
        for trial in 1..=args.trials {
            println!("| {trial} | {} |", outage(&mut cluster, &client, length).await?);
        }
        Ok(())
    };
    result.await.inspect_err(|_| cluster.print_logs())
}

/// Times from a write's acknowledgement until another client's strong get finds it.
async fn visibility(cluster: &Cluster, client: &Client, length: Duration) -> Result<String> {
    let visible_rate = Stream::open(client, WriteLevel::Visible).await?.full_rate(length).await?;
    rows::drop_table(client).await?;
    let full_rate = Stream::open(&Client::connect(&cluster.fleet.servers()).await?, WriteLevel::Logged)
        .await?
        .full_rate(length)
        .await?;
    rows::drop_table(client).await?;

    let stream = Stream::open(&Client::connect(&cluster.fleet.servers()).await?, WriteLevel::Logged).await?;
    block_in_place(|| cluster.fleet.await_rest())?;
    let (reader, start) = (Client::connect(&cluster.fleet.servers()).await?.table(TABLE), Instant::now());
    // Each write starts at its time, whether or not the earlier ones have been answered.
    let due =
        futures_util::stream::iter(0..(full_rate / 2.0 * length.as_secs_f64()) as u64).then(|number| async move {
            let due = start + Duration::from_secs_f64(number as f64 * 2.0 / full_rate);
            if due > Instant::now() {
                tokio::time::sleep_until(due.into()).await;
            }
            anyhow::Ok(())
        });
    let load = due.try_for_each_concurrent(None, |()| async { stream.write().await.map(drop) });
    let probe = || async {
        let row = key(stream.write().await?);
        timed(async {
            while reader.get(Get::new(&row)).await?.is_none() {}
            anyhow::Ok(())
        })
        .await
    };
    let ((), probes) = tokio::try_join!(load, repeat(1, length, Duration::from_millis(5), probe))?;
    let rate = stream.written.get() as f64 / start.elapsed().as_secs_f64();
    rows::drop_table(client).await?;
    Ok(format!(
        "{full_rate:.0} | {visible_rate:.0} | {rate:.0} | {} | {:.1} | {:.1} | {:.1}",
        probes.calls, probes.p50, probes.p99, probes.longest
    ))
}

/// Kills all nodes at once and starts them again, under four writers that each pause for a millisecond.
async fn outage(cluster: &mut Cluster, client: &Client, length: Duration) -> Result<String> {
    let stream = Stream::open(&Client::connect(&cluster.fleet.servers()).await?, WriteLevel::Logged).await?;
    block_in_place(|| cluster.fleet.await_rest())?;
    stream.write().await?;
    let (is_over, longest) = (Cell::new(false), Cell::new(Duration::ZERO));
    let writers = try_join_all((0..4).map(|_| async {
        let mut last = Instant::now();
        while !is_over.get() {
            stream.write().await?;
            longest.set(longest.get().max(std::mem::replace(&mut last, Instant::now()).elapsed()));
            sleep(Duration::from_millis(1)).await;
        }
        anyhow::Ok(())
    }));
    let (dead, was_dead) = oneshot::channel();
    let strike = move || {
        thread::sleep(length / 2);
        cluster.fleet.iter_mut().try_for_each(|node| node.kill())?;
        thread::sleep(length);
        let _ = dead.send(());
        cluster.fleet.iter_mut().try_for_each(|node| node.start())?;
        cluster.fleet.await_rest()
    };
    let while_dead = thread::scope(|scope| {
        let strike = scope.spawn(strike);
        let watch = async {
            let while_dead = was_dead.await.map(|()| longest.get());
            while !strike.is_finished() {
                sleep(Duration::from_millis(10)).await;
            }
            is_over.set(true);
            Ok(while_dead)
        };
        let (_, while_dead) =
            block_in_place(|| Handle::current().block_on(async { tokio::try_join!(writers, watch) }))?;
        strike.join().expect("it does not panic")?;
        anyhow::Ok(while_dead?)
    })?;
    let found =
        stream.await_visible().await?.scan(Scan::new()).try_fold(0, |count, _| async move { Ok(count + 1) }).await?;
    ensure!(found == stream.written.get(), "{} writes were acknowledged, and {found} are there", stream.written.get());
    rows::drop_table(client).await?;
    Ok(format!("{found} | {:.0} | {:.0}", while_dead.as_secs_f64() * 1e3, longest.get().as_secs_f64() * 1e3))
}
