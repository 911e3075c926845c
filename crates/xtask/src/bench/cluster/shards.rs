//! `cargo xtask bench shards`: what many shards cost in memory, in idle CPU and in failover time.

use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Cluster, outage};
use crate::bench::spread::Spread;
use crate::interrupt;
use seiwal_testkit::Usage;

const IDLE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// In tables of three
    #[arg(long, default_value = "256")]
    shards: NonZeroUsize,
    /// Rows of 1,000 bytes in each shard
    #[arg(long, default_value = "6000")]
    rows: NonZeroUsize,
    /// Each node's budget
    #[arg(long, default_value = "512MiB")]
    memory: String,
    #[arg(long, default_value = "10")]
    kills: NonZeroUsize,
}

pub(crate) fn measure(args: &Args, binary: &Path) -> Result<()> {
    let mut cluster = Cluster::start(binary, &["--memory", &args.memory])?;
    run(args, &mut cluster).inspect_err(|_| cluster.print_logs())
}

fn run(args: &Args, Cluster { fleet, kafka, .. }: &mut Cluster) -> Result<()> {
    let mut client = outage(&fleet.quorum())?;
    client.ask("connect")?;
    client.ask(&format!("spread {} {}", args.shards, args.rows))?;
    let status = fleet.await_rest()?;
    println!("{} shards of {} rows; --memory {}.\n", status.shards.len(), args.rows, args.memory);

    let nodes = fleet.iter().enumerate().map(|(index, node)| (format!("node{index}"), node.pid()));
    let processes: Vec<_> = nodes.chain(kafka.pids()).collect();
    let usages = || processes.iter().map(|&(_, pid)| Usage::of(pid)).collect::<Result<Vec<_>>>();
    thread::sleep(IDLE / 2);
    let before = usages()?;
    thread::sleep(IDLE);
    println!("| Process | Idle CPU, % of a core | Peak RSS, MiB |\n|---|--:|--:|");
    for (((name, _), before), after) in processes.iter().zip(before).zip(usages()?) {
        let percent = (after.cpu_micros - before.cpu_micros) as f64 / IDLE.as_micros() as f64 * 100.0;
        println!("| {name} | {percent:.1} | {} |", after.peak_resident_bytes >> 20);
    }

    let mut outages = Vec::new();
    for victim in (0..fleet.len()).cycle().take(args.kills.get()) {
        ensure!(!interrupt::requested(), "interrupted");
        client.ask("connect")?;
        client.ask(&format!("aim {}", fleet[victim].rpc_address()))?;
        let start = Instant::now();
        fleet[victim].kill()?;
        client.ask("sweep")?;
        outages.push(start.elapsed().as_secs_f64());
        eprintln!("node{victim}: {:.2?}", start.elapsed());
        fleet[victim].start()?;
        fleet.await_rest()?;
    }
    let seconds = Spread::of(outages).show(2);
    println!("\nFrom SIGKILL until each of the node's shards has taken a write and served a read: {seconds} s.");
    Ok(())
}
