//! The asynchronous half of `cargo xtask bench geo`: a cluster in each of two sites, the writers in site a, and HBase's
//! own replication beside it.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use seiwal_client::{Client, FamilySchema, Get, Increment, Table, TableSchema};
use seiwal_testkit::{
    HBase, HBaseOptions, Host, Kafka, KafkaOptions, Link, Network, Seiwal, SeiwalOptions, Tuning, run,
};
use tokio::task::block_in_place;
use tokio::time::{interval_at, sleep};

use super::geo::{ROUND_TRIPS_MS, VALUE_BYTES, WRITERS};
use super::latency::{Latency, repeat, timed};
use super::rows::{TABLE, key, put, schema, text};

/// HBase looks for new edits every second by default.
const TUNED_HBASE: &str = "replication.source.sleepforretries=10";
const PATIENCE: Duration = Duration::from_secs(240);

struct Bench<'b> {
    link: &'b Link,
    length: Duration,
    near: Table,
    far: Table,
    /// Each value is another part of it, so that compression gains nothing from repeats.
    text: String,
    rows: AtomicU64,
}

pub(super) async fn measure(length: Duration, binary: &Path) -> Result<()> {
    let mut network = Network::new()?;
    let hosts = [network.add_host()?, network.add_host()?];
    let link = Link::between(&hosts.clone().map(|host| vec![host]))?;
    println!(
        "| System | Round trip | Write p50 | Write p99 | Rows/s | Lag, idle p50 | Lag at half load, p50 | p99 | Link bytes per row |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut notes = Vec::new();
    for is_kafka in [true, false] {
        notes.extend(seiwal(&hosts, &link, length, binary, is_kafka).await?);
    }
    hbase(&hosts, &link, length).await?;
    println!("\nTimes are in milliseconds.\n{}", notes.join("\n"));
    Ok(())
}

async fn seiwal(
    hosts: &[Host; 2],
    link: &Link,
    length: Duration,
    binary: &Path,
    is_kafka: bool,
) -> Result<[String; 2]> {
    let start = |host: &Host| {
        let broker = KafkaOptions { hosts: vec![host.clone()], tuning: Tuning::Stock, ..KafkaOptions::default() };
        let kafka = is_kafka.then(|| Kafka::start_with(broker)).transpose()?;
        let options =
            SeiwalOptions { log: kafka.as_ref().map(Kafka::url), host: Some(host.clone()), ..SeiwalOptions::default() };
        anyhow::Ok((Seiwal::serve_with(binary, options)?, kafka))
    };
    let sites = block_in_place(|| anyhow::Ok([start(&hosts[0])?, start(&hosts[1])?]))?;
    let [near, far] = sites.each_ref().map(|(node, _)| node.rpc_address().to_string());
    let steer =
        |line: &str| block_in_place(|| run(Command::new(binary).args(line.split(' ')).args(["--connect", &near])));
    Client::connect(&near).await?.admin().create_table(schema()).await?;
    steer(&format!("link add b --peer {far} --mode mesh --table {TABLE}"))?;
    let (bench, label) =
        (Bench::new(link, length, &near, &far).await?, if is_kafka { "`mesh`, Kafka" } else { "`mesh`, embedded" });
    bench.report(label).await?;

    steer("link pause b")?;
    let rows = repeat(WRITERS, 4 * length, Duration::ZERO, || timed(bench.write())).await?.calls;
    let (last, start) = (bench.write().await?, Instant::now());
    steer("link resume b")?;
    bench.await_row(last).await?;
    let (writing, draining) = (4.0 * length.as_secs_f64(), start.elapsed().as_secs_f64());
    let backlog = format!(
        "{label}: a backlog of {rows} rows, written in {writing:.0} s, drained in {draining:.1} s: {:.1}x",
        writing / draining
    );

    let count = || {
        repeat(WRITERS, length, Duration::ZERO, || {
            timed(bench.near.increment(Increment::new("hot").column("f", "n", 1)))
        })
    };
    let mut counts = vec![count().await?.calls];
    steer("link pause b")?;
    for _ in 0..4 {
        counts.push(count().await?.calls);
    }
    let (last, start) = (bench.write().await?, Instant::now());
    steer("link resume b")?;
    bench.await_row(last).await?;
    let (draining, total) =
        (start.elapsed().as_secs_f64(), bench.far.get(Get::new("hot")).await?.and_then(|row| row.counter("f", "n")));
    ensure!(total == Some(counts.iter().sum::<usize>() as i64), "the counter is {total:?} after {counts:?}");
    let rates: Vec<_> = counts.iter().map(|&count| (count as f64 / length.as_secs_f64()) as u64).collect();
    Ok([
        backlog,
        format!(
            "{label}: one counter took {} increments a second, and {:?} while paused, which drained in {draining:.1} s",
            rates[0],
            &rates[1..]
        ),
    ])
}

async fn hbase(hosts: &[Host; 2], link: &Link, length: Duration) -> Result<()> {
    let start = |host: &Host| {
        let settings = vec![TUNED_HBASE.to_owned()];
        HBase::start(HBaseOptions {
            settings,
            heap: "2g".to_owned(),
            tuning: Tuning::Stock,
            host: Some(host.clone()),
            ..HBaseOptions::default()
        })
    };
    let sites = block_in_place(|| anyhow::Ok([start(&hosts[0])?, start(&hosts[1])?]))?;
    let [near, far] = sites.each_ref().map(|site| site.rpc_address().to_string());
    for address in [&near, &far] {
        let schema = TableSchema::new(TABLE).family(FamilySchema::new("f").set("REPLICATION_SCOPE", 1));
        Client::connect(address).await?.admin().create_table(schema).await?;
    }
    block_in_place(|| run(super::java()?.command("AddPeer").args(sites.each_ref().map(HBase::quorum))))?;
    Bench::new(link, length, &near, &far).await?.report("HBase, tuned").await
}

impl<'b> Bench<'b> {
    async fn new(link: &'b Link, length: Duration, near: &str, far: &str) -> Result<Self> {
        let (near, far) = (Client::connect(near).await?.table(TABLE), Client::connect(far).await?.table(TABLE));
        Ok(Self { link, length, near, far, text: text(VALUE_BYTES << 14), rows: AtomicU64::default() })
    }

    /// Returns the row's number.
    async fn write(&self) -> Result<u64> {
        let number = self.rows.fetch_add(1, Ordering::Relaxed);
        self.near
            .put(put(number, &self.text[fastrand::usize(..self.text.len() - VALUE_BYTES)..][..VALUE_BYTES]))
            .await?;
        Ok(number)
    }

    /// Asks site b, over no link, about once a millisecond.
    async fn await_row(&self, number: u64) -> Result<()> {
        let start = Instant::now();
        while self.far.get(Get::new(key(number))).await?.is_none() {
            ensure!(start.elapsed() < PATIENCE, "a row never reached site b");
            sleep(Duration::from_micros(100)).await;
        }
        Ok(())
    }

    /// From a write's acknowledgement until a read in site b returns it.
    async fn lag(&self, length: Duration) -> Result<Latency> {
        repeat(2, length, Duration::from_millis(3), async || timed(self.await_row(self.write().await?)).await).await
    }

    /// Writes this many rows a second, evenly.
    async fn pace(&self, rate: f64, length: Duration) -> Result<()> {
        let (start, period) = (tokio::time::Instant::now(), Duration::from_secs_f64(WRITERS as f64 / rate));
        let writer = async |turn| {
            let mut beat = interval_at(start + period * turn / WRITERS as u32, period);
            while beat.tick().await < start + length {
                self.write().await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..WRITERS as u32).map(writer)).await.map(drop)
    }

    async fn report(&self, label: &str) -> Result<()> {
        let load = |writers, length| repeat(writers, length, Duration::ZERO, || timed(self.write()));
        // Java's compilers need many small requests.
        load(4, 6 * self.length).await?;
        for round_trip in ROUND_TRIPS_MS {
            self.link.set_round_trip(Duration::from_secs_f64(round_trip / 1e3));
            self.await_row(self.write().await?).await?;
            let (before, rows) = (self.link.bytes(0, 1), load(WRITERS, self.length).await?.calls as f64);
            self.await_row(self.write().await?).await?;
            let (rate, bytes) = (rows / self.length.as_secs_f64(), (self.link.bytes(0, 1) - before) as f64 / rows);
            let (write, idle) = (load(1, self.length).await?, self.lag(self.length).await?.p50);
            let ((), busy) = tokio::try_join!(self.pace(rate / 2.0, 4 * self.length), self.lag(4 * self.length))?;
            let figures = [write.p50, write.p99].map(|ms| format!("{ms:.1}")).join(" | ");
            println!(
                "| {label} | {round_trip} | {figures} | {rate:.0} | {idle:.1} | {:.1} | {:.1} | {bytes:.0} |",
                busy.p50, busy.p99
            );
        }
        Ok(())
    }
}
