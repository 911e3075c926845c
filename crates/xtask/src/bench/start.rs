//! `cargo xtask bench start`: the time from starting a node that holds data to its first answer.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use seiwal_client::{Client, Scan};
use seiwal_testkit::Seiwal;
use tokio::runtime::Runtime;

use super::Size;
use super::spread::Spread;
use super::system::{Running, Setup, System};
use super::ycsb::{Workload, Ycsb};

const TRIALS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Seiwal on each of these logs
    #[arg(long, value_delimiter = ',', default_value = "embedded,kafka")]
    systems: Vec<System>,
    #[command(flatten)]
    size: Size,
}

pub(crate) fn measure(args: &Args, binary: &Path) -> Result<()> {
    let (ycsb, runtime) = (Ycsb::compile(args.size)?, Runtime::new()?);
    println!("| System | After SIGKILL, the load just ended | After SIGKILL, workload a just ended | After SIGTERM |");
    println!("|---|--:|--:|--:|");
    for system in &args.systems {
        let mut running = system.start(binary, &Setup::default())?;
        let quorum = running.quorum();
        let Running::Seiwal(fleet, _) = &mut running else { bail!("{system} is not Seiwal") };
        ycsb.create_table(&quorum, 1)?;
        let mut restart = |workload: Option<Workload>| {
            workload.map(|workload| ycsb.run(&quorum, workload)).transpose()?;
            if workload.is_some() { fleet[0].kill() } else { fleet[0].stop() }?;
            time_start(&mut fleet[0], &runtime)
        };
        let trials = [(Some(Workload::Load), 1), (Some(Workload::A), TRIALS), (None, TRIALS)];
        let mut line = format!("| {system} |");
        for (workload, count) in trials {
            let times = (0..count).map(|_| restart(workload)).collect::<Result<Vec<_>>>()?;
            line += &format!(" {} |", Spread::of(times).show(2));
        }
        println!("{line}");
    }
    Ok(())
}

fn time_start(node: &mut Seiwal, runtime: &Runtime) -> Result<f64> {
    let start = Instant::now();
    node.start()?;
    runtime.block_on(async {
        let table = Client::connect(&node.rpc_address().to_string()).await?.table("usertable");
        let first = std::pin::pin!(table.scan(Scan::new().limit(1))).try_next().await?;
        first.context("the table is empty").map(|_| start.elapsed().as_secs_f64())
    })
}
