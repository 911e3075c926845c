//! `cargo xtask bench soak`: whether a cluster under full load takes a live node for dead.

use std::num::NonZeroU64;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Cluster;
use crate::bench::Size;
use crate::bench::spread::Spread;
use crate::bench::ycsb::{Workload, Ycsb};
use crate::interrupt;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For how long to repeat workload A
    #[arg(long, default_value = "60")]
    minutes: NonZeroU64,
    #[command(flatten)]
    size: Size,
}

pub(crate) fn measure(args: &Args, binary: &Path) -> Result<()> {
    let cluster = Cluster::start(binary, &[])?;
    run(args, &cluster).inspect_err(|_| cluster.print_logs())
}

fn run(args: &Args, Cluster { fleet, .. }: &Cluster) -> Result<()> {
    let (ycsb, quorum) = (Ycsb::compile(args.size)?, fleet.quorum());
    let logged = |words: &[&str]| {
        let is_wanted = |line: &&str| words.iter().any(|word| line.contains(word));
        fleet.iter().map(|node| node.log().lines().filter(is_wanted).count()).sum::<usize>()
    };
    let alarms = || [logged(&["is silent", "is gone"]), logged(&["this node is the owner"])];
    ycsb.create_table(&quorum, 1)?;
    fleet.await_rest()?;
    let (before, start) = (alarms(), Instant::now());

    ycsb.run(&quorum, Workload::Load)?;
    let mut reports = Vec::new();
    while start.elapsed() < Duration::from_secs(60 * args.minutes.get()) {
        ensure!(!interrupt::requested(), "interrupted");
        let report = ycsb.run(&quorum, Workload::A)?;
        eprintln!("{:.0?}: {report:.0?}, alarms {:?}", start.elapsed(), alarms());
        reports.push(report);
    }
    let ([suspicions, takeovers], minutes) =
        ([0, 1].map(|at| alarms()[at] - before[at]), start.elapsed().as_secs() / 60);
    ycsb.check_table(&quorum)?;

    let operations: u64 = reports.iter().map(|report| report.operations).sum();
    let rate = Spread::of(reports.iter().map(|report| report.ops_per_second)).show(0);
    println!("{minutes} minutes: a load, then {operations} operations at {rate} a second, none failed.");
    println!("A node was taken for silent or gone {suspicions} times, and a shard changed hands {takeovers} times.");
    ensure!(takeovers == 0, "there was a false failover");
    Ok(())
}
