//! `cargo xtask bench geo`: what each placement costs, with a node in each of two sites and the writers in site a.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use seiwal_client::rpc::Connection;
use seiwal_client::{Client, FamilySchema, ReadLevel, Scan, Table, TableSchema};
use seiwal_testkit::{Broker, Geo, GeoOptions, Network, Status, Tuning};
use seiwal_wire::frame::Payload;
use seiwal_wire::level::TIMELINE;
use seiwal_wire::pb;
use seiwal_wire::region::{META_NAME, Region};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::latency::{Latency, repeat, timed};
use super::linked;
use super::rows::{key, put, text};

pub(super) const VALUE_BYTES: usize = 1000;
pub(super) const WRITERS: usize = 64;
pub(super) const ROUND_TRIPS_MS: [f64; 2] = [1.5, 30.0];
const PATIENCE: Duration = Duration::from_secs(240);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only one half of the rows
    #[arg(long)]
    only: Option<Half>,
    /// For the synchronous rows: kafka or pulsar
    #[arg(long, default_value = "kafka")]
    log: Broker,
    /// The length of each measurement
    #[arg(long, default_value = "5")]
    seconds: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Half {
    Sync,
    Async,
}

struct Bench<'b> {
    geo: Geo,
    binary: &'b Path,
    length: Duration,
    value: String,
    rows: AtomicU64,
}

/// A table that is led in site a, through the node of each site.
struct Subject {
    name: String,
    near: Table,
    far: Table,
}

pub(crate) fn run(args: &Args, binary: &Path) -> Result<()> {
    let Some(half) = args.only else {
        // Each half builds a network of its own.
        return ["--only=sync", "--only=async"].into_iter().try_for_each(|half| {
            let status = Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).arg(half).status()?;
            status.success().then_some(()).context("a half of the benchmark failed")
        });
    };
    Network::isolate()?;
    match half {
        Half::Sync => Runtime::new()?.block_on(measure(args, binary)),
        Half::Async => Runtime::new()?.block_on(linked::measure(Duration::from_secs(args.seconds), binary)),
    }
}

async fn measure(args: &Args, binary: &Path) -> Result<()> {
    let options = GeoOptions { broker: args.log, data_sites: 2, has_link: true, tuning: Tuning::Stock };
    let mut geo = block_in_place(|| Geo::start(options))?;
    block_in_place(|| geo.serve(binary, 1, &[]))?;
    let length = Duration::from_secs(args.seconds);
    let mut bench = Bench { geo, binary, length, value: text(VALUE_BYTES), rows: AtomicU64::new(0) };
    let sync = bench.create("sync", &[("seiwal.degrade", "auto")]).await?;
    let local = bench.create("local", &[("seiwal.placement", "local:a")]).await?;
    let shared = bench.create("read", &[("seiwal.placement", "local:a"), ("seiwal.read-sites", "b")]).await?;
    for subject in [&local, &sync] {
        // The brokers' compilers need many small requests.
        repeat(2, 6 * length, Duration::ZERO, || timed(bench.write(&subject.near))).await?;
    }

    println!(
        "| Placement | Round trip | Write p50 | Write p99 | Visible in b, p50 | Rows/s | Copies | Link bytes per row |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for round_trip in ROUND_TRIPS_MS {
        bench.geo.link()?.set_round_trip(Duration::from_secs_f64(round_trip / 1e3));
        for (label, subject, is_copied) in
            [("`local`", &local, false), ("`local`, read in b", &shared, true), ("`sync`", &sync, true)]
        {
            bench.report(label, round_trip, subject, is_copied).await?;
        }
    }

    let mut losses = Vec::new();
    for round_trip in ROUND_TRIPS_MS {
        bench.geo.link()?.set_round_trip(Duration::from_secs_f64(round_trip / 1e3));
        let tables = [
            bench.create("lost-sync", &[("seiwal.degrade", "auto")]).await?,
            bench.create("lost-read", &[("seiwal.placement", "local:a"), ("seiwal.read-sites", "b")]).await?,
        ];
        losses.push(format!("At {round_trip} ms, losing site a: {}", bench.lose_site_a(&tables).await?));
        let survivor = Subject { name: sync.name.clone(), near: sync.far.clone(), far: sync.far.clone() };
        repeat(2, 3 * length, Duration::ZERO, || timed(bench.write(&survivor.near))).await?;
        bench.report("`sync`, degraded", round_trip, &survivor, false).await?;
        if round_trip != ROUND_TRIPS_MS[1] {
            block_in_place(|| bench.geo.revive(0))?;
            bench.await_status(|status| status.lost_site.is_none() && status.is_at_rest()).await?;
        }
    }
    println!("\nTimes are in milliseconds.\n{}", losses.join("\n"));
    Ok(())
}

impl Bench<'_> {
    /// Kafka's leaders take turns between the sites and Pulsar's are as it pleases, so it may take several tables.
    async fn create(&self, prefix: &str, attributes: &[(&str, &str)]) -> Result<Subject> {
        let client = async |site, name| Client::builder().cluster(&self.geo.servers(site)).site(name).connect().await;
        let (near, far) = (client(0, "a").await?, client(1, "b").await?);
        for attempt in 0..16 {
            if let Some(pulsar) = self.geo.pulsar().filter(|_| attempt % 3 == 2) {
                // A broker that has returned gets no topics until the other lets go of some.
                pulsar.admin("PUT", "namespaces/public/seiwal:sync-auto:a:b/unload", "")?;
            }
            let name = format!("{prefix}{}", fastrand::u32(..));
            let schema = TableSchema::new(&name).family(FamilySchema::new("f"));
            near.admin()
                .create_table(attributes.iter().fold(schema, |schema, (key, value)| schema.set(key, value)))
                .await?;
            let status = self.await_status(Status::is_at_rest).await?;
            if status.shards.iter().any(|shard| shard.table == name && shard.owner == Some(self.geo.servers(0))) {
                return Ok(Subject { near: near.table(&name), far: far.table(&name), name });
            }
        }
        anyhow::bail!("the log leads no table in site a")
    }

    async fn await_status(&self, is_wanted: impl Fn(&Status) -> bool) -> Result<Status> {
        let start = Instant::now();
        loop {
            let mut command = Command::new(self.binary);
            let status = serde_json::from_str(&seiwal_testkit::run(command.args([
                "status",
                "--json",
                "--connect",
                &self.geo.servers(1),
            ]))?)?;
            if is_wanted(&status) {
                return Ok(status);
            }
            ensure!(start.elapsed() < PATIENCE, "the cluster stays as {status:?}");
            sleep(Duration::from_millis(300)).await;
        }
    }

    /// Returns the row's number too.
    async fn write(&self, table: &Table) -> Result<(u64, seiwal_client::Token)> {
        let number = self.rows.fetch_add(1, Ordering::Relaxed);
        Ok((number, table.put(put(number, &self.value)).await?))
    }

    async fn report(&self, label: &str, round_trip: f64, subject: &Subject, is_copied: bool) -> Result<()> {
        let Latency { p50, p99, .. } =
            repeat(1, self.length, Duration::ZERO, || timed(self.write(&subject.near))).await?;
        let visible =
            if is_copied { format!("{:.1}", self.time_until_visible(subject).await?.p50) } else { "–".to_owned() };

        let link = self.geo.link()?;
        let crossed = async |time| {
            let before = link.bytes(0, 1);
            sleep(time).await;
            (link.bytes(0, 1) - before) as f64 / time.as_secs_f64()
        };
        crossed(Duration::from_secs(1)).await;
        let idle = crossed(Duration::from_secs(2)).await;
        let load = repeat(WRITERS, self.length, Duration::ZERO, || timed(self.write(&subject.near)));
        let (load, busy) = tokio::join!(load, crossed(self.length + Duration::from_secs(1)));
        let (rows, seconds) = (load?.calls as f64, self.length.as_secs_f64());
        let (rate, bytes) = (rows / seconds, ((busy - idle) * (seconds + 1.0) / rows).max(0.0));
        let copies = self.copies(&subject.name).await?;
        println!("| {label} | {round_trip} | {p50:.1} | {p99:.1} | {visible} | {rate:.0} | {copies} | {bytes:.0} |");
        eprintln!("the idle link carried {idle:.0} bytes a second");
        Ok(())
    }

    /// From the start of a write until the node in b returns it. A client would hedge, and get it from a over no link.
    async fn time_until_visible(&self, subject: &Subject) -> Result<Latency> {
        let socket = TcpStream::connect(self.geo.servers(1)).await?;
        socket.set_nodelay(true)?;
        let node = Connection::new(socket, "ClientService", false);
        let deadline = || tokio::time::Instant::now() + PATIENCE;
        let (region, scan) = (Some(pb::RegionRef::named(META_NAME)), Some(pb::Scan::default()));
        let call = pb::ScanCall { region, scan, results: Some(1000), close: Some(true), ..Default::default() };
        let meta: pb::ScanReply = node.call("Scan", Payload::of(&call), deadline()).await?.decode()?;
        let region = meta.rows.iter().filter_map(Region::in_meta_row).find(|region| region.table.name == subject.name);
        let region = pb::RegionRef::named(region.context("the table has no region")?.names().0);
        let see = || {
            timed(async {
                let (number, token) = self.write(&subject.near).await?;
                let attributes = vec![pb::Named::new("seiwal.after", hex::decode(token.to_string())?)];
                let get =
                    pb::Get { row: key(number).into(), consistency: Some(TIMELINE), attributes, ..Default::default() };
                let reply =
                    node.call("Get", Payload::of(&pb::GetCall { region: region.clone(), get }), deadline()).await?;
                reply.decode::<pb::GetReply>()?.row.filter(|row| !row.cells.is_empty()).context("a row is missing")
            })
        };
        repeat(1, self.length, Duration::ZERO, see).await
    }

    /// Those in the log, and those in the nodes that are up.
    async fn copies(&self, table: &str) -> Result<String> {
        let status = self.await_status(|_| true).await?;
        let shard = status.shards.iter().find(|shard| shard.table == table).context("the table has no shard")?;
        let (zone, sites) =
            if shard.placement == "local:a" { ("local:a", &["a"][..]) } else { ("sync-auto:a:b", &["a", "b"][..]) };
        let sites: Vec<_> = sites.iter().map(|&site| site.to_owned()).collect();
        let log =
            seiwal_log::connect(&self.geo.url(), &Default::default()).await?.zone(&format!("seiwal:{zone}"), &sites);
        let copies =
            log.sites().context("the log has no sites")?.copies(&format!("seiwal-shard-{}", shard.partition)).await?;
        let replicas = shard.replicas.iter().filter(|replica| replica.role != "absent").count();
        Ok(format!("{} + {replicas}", copies.sites.values().sum::<usize>()))
    }

    /// Kills site a under load, and counts the acknowledged rows that site b then lacks.
    async fn lose_site_a(&mut self, tables: &[Subject; 2]) -> Result<String> {
        let (is_over, value, next) = (AtomicBool::new(false), &self.value, AtomicU64::new(0));
        let writer = async |table: &Table| {
            let mut acknowledged = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Ok(Ok(_)) = tokio::time::timeout(Duration::from_secs(1), table.put(put(number, value))).await
                else {
                    continue;
                };
                acknowledged.push(key(number));
            }
            acknowledged
        };
        let writers = join_all(tables.iter().map(|subject| join_all((0..8).map(|_| writer(&subject.near)))));
        let strike = async {
            sleep(self.length).await;
            is_over.store(true, Ordering::Relaxed);
            block_in_place(|| self.geo.kill(0))
        };
        let (acknowledged, struck) = tokio::join!(writers, strike);
        struck?;

        let mut counts = Vec::new();
        for ((subject, acknowledged), (label, level)) in
            tables.iter().zip(acknowledged).zip([("`sync`", ReadLevel::Strong), ("`local`, read in b", ReadLevel::Any)])
        {
            let start = Instant::now();
            let rows: Vec<_> = loop {
                match subject
                    .far
                    .with_read_level(level.clone())
                    .scan(Scan::new())
                    .map_ok(|row| row.key)
                    .try_collect()
                    .await
                {
                    Err(_) if start.elapsed() < PATIENCE => {}
                    rows => break rows?,
                }
            };
            let acknowledged = acknowledged.concat();
            let lost =
                acknowledged.iter().filter(|key| rows.binary_search_by(|row| row[..].cmp(key.as_bytes())).is_err());
            counts.push(format!("{label} lost {} of {}", lost.count(), acknowledged.len()));
        }
        Ok(counts.join("; "))
    }
}
