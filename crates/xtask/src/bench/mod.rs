//! `cargo xtask bench`.

mod client;
mod cluster;
mod compare;
mod doors;
mod feeds;
mod geo;
mod import;
mod latency;
mod linked;
mod measure;
mod rows;
mod shapes;
mod spread;
mod start;
mod system;
mod table;
mod topic;
mod ycsb;

use std::fs;
use std::num::{NonZeroU32, NonZeroU64};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use seiwal_testkit::JavaClient;
use tokio::runtime::Runtime;

use self::cluster::{failover, hedging, logged, shards, soak};
use crate::cargo;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    ycsb: compare::Args,
    /// Measure this `seiwal` binary instead of the one that is built
    #[arg(long, global = true, value_name = "PATH")]
    binary: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Other {
    /// The pause that clients see when a server is lost, beside HBase's
    Failover(failover::Args),
    /// Memory, idle CPU and failover with many shards
    Shards(shards::Args),
    /// Full load on a cluster, watching for false failovers
    Soak(soak::Args),
    /// Logged writes: how soon they are visible, and how they fare with every node dead
    Logged(logged::Args),
    /// Hedged reads while a replica or a cluster is frozen
    Hedging(hedging::Args),
    /// Bytes written to disk by a table over a topic, beside HBase's
    Topic(topic::Args),
    /// The Rust client and the shell, with and without the gateway
    Client(client::Args),
    /// Local, synchronous and linked tables across two sites, near and far
    Geo(geo::Args),
    /// The Thrift and REST doors, beside HBase's gateways
    Doors(doors::Args),
    /// How fast each sink takes a backfill and a backlog, and how soon it has a write
    Feeds(feeds::Args),
    /// The time and memory of `seiwal import`, beside HBase's ImportTsv
    Import(import::Args),
    /// Scans, the tail, and data of unusual shapes, beside HBase
    Shapes(shapes::Args),
    /// The time from a node's start to its first answer
    Start(start::Args),
}

/// The size of one run.
#[derive(clap::Args, Clone, Copy)]
struct Size {
    /// Rows in the table, each of ten 100-byte fields
    #[arg(long, default_value = "500000")]
    rows: NonZeroU64,
    /// Operations in a run; a tenth as many for workload e
    #[arg(long, default_value = "500000")]
    ops: NonZeroU64,
    /// Client threads; the load always has eight
    #[arg(long, default_value = "32")]
    threads: NonZeroU32,
    /// A run that takes longer than this is void
    #[arg(long, default_value = "1800")]
    max_seconds: NonZeroU32,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let target = cargo::target_dir()?;
    use Other::{Doors, Feeds, Import, Shapes, Start};
    let needs_no_build = args.binary.is_some()
        && matches!(args.other, None | Some(Doors(_) | Feeds(_) | Import(_) | Shapes(_) | Start(_)));
    if cfg!(debug_assertions) && !needs_no_build {
        // Some of the clients run in this program.
        cargo::build(&["--release", "--package=seiwal", "--package=xtask"])?;
        return Err(Command::new(target.join("release/xtask")).args(std::env::args_os().skip(1)).exec().into());
    }
    let binary = args.binary.unwrap_or_else(|| target.join("release/seiwal"));
    ensure!(binary.is_file(), "there is no seiwal binary at {}", binary.display());
    // /tmp is often held in memory, where a sync costs nothing and no write reaches a disk.
    let scratch = target.join("tmp");
    fs::create_dir_all(&scratch)?;
    let _ = tempfile::env::override_temp_dir(&scratch);

    match &args.other {
        None => compare::measure(args.ycsb, &binary),
        Some(Other::Failover(args)) => failover::measure(args, &binary),
        Some(Other::Shards(args)) => shards::measure(args, &binary),
        Some(Other::Soak(args)) => soak::measure(args, &binary),
        Some(Other::Logged(args)) => Runtime::new()?.block_on(logged::measure(args, &binary)),
        Some(Other::Hedging(args)) => Runtime::new()?.block_on(hedging::measure(args, &binary)),
        Some(Other::Topic(args)) => Runtime::new()?.block_on(topic::measure(args, &binary)),
        Some(Other::Geo(args)) => geo::run(args, &binary),
        Some(Other::Doors(args)) => doors::measure(args, &binary),
        Some(Other::Feeds(args)) => Runtime::new()?.block_on(feeds::measure(args, &binary)),
        Some(Other::Import(args)) => import::measure(args, &binary),
        Some(Other::Shapes(args)) => shapes::measure(args, &binary),
        Some(Other::Start(args)) => start::measure(args, &binary),
        Some(Other::Client(args)) => Runtime::new()?.block_on(client::measure(args, &binary)),
    }
}

fn java() -> Result<JavaClient> {
    JavaClient::compile(concat!(env!("CARGO_MANIFEST_DIR"), "/java"))
}

/// The name by which the command line knows `value`.
fn value_name(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}
