//! What YCSB costs Seiwal's servers, as a ratio to what it costs HBase's in the same run.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::measure::{self, Series};
use super::system::{Setup, System};
use super::ycsb::{Workload, Ycsb};
use super::{Size, table};
use crate::interrupt;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The systems to measure, one at a time
    #[arg(long, value_delimiter = ',', default_value = "embedded,kafka,hbase,hbase-hsync")]
    systems: Vec<System>,
    /// The workloads; without `load`, the table is loaded unmeasured
    #[arg(long, value_delimiter = ',', default_value = "load,a,c")]
    workloads: Vec<Workload>,
    #[command(flatten)]
    size: Size,
    /// Measured runs of each workload, after one to warm up
    #[arg(long, default_value = "3")]
    runs: NonZeroU32,
    #[command(flatten)]
    setup: Setup,
}

pub(super) fn measure(mut args: Args, binary: &Path) -> Result<()> {
    args.workloads.sort();
    args.workloads.dedup();
    args.systems.sort();
    args.systems.dedup();

    let ycsb = Ycsb::compile(args.size)?;
    let mut results = Vec::new();
    let mut void = Vec::new();
    for &system in &args.systems {
        if let Err(error) = measure_system(system, &args, binary, &ycsb, &mut results) {
            if interrupt::requested() {
                break;
            }
            eprintln!("{system}: void: {error:#}");
            void.push(system.to_string());
        }
    }
    if !results.is_empty() {
        let Size { rows, ops, threads, .. } = args.size;
        println!(
            "{rows} rows, {ops} operations, {threads} threads; measured runs: {}, shown as median (range).\n",
            args.runs
        );
        print!("{}", table::render(&results));
    }
    ensure!(!interrupt::requested(), "interrupted");
    ensure!(void.is_empty(), "void, from the failed workload on: {}", void.join(", "));
    Ok(())
}

/// Starts `system` once and adds a series to `results` for each workload that it completes.
fn measure_system(system: System, args: &Args, binary: &Path, ycsb: &Ycsb, results: &mut Vec<Series>) -> Result<()> {
    eprintln!("{system}: starting");
    let running = system.start(binary, &args.setup)?;
    let run = |workload, label: &str| {
        ensure!(!interrupt::requested(), "interrupted");
        let sample = measure::sample(ycsb, workload, system, &running)
            .inspect_err(|_| running.print_log())
            .with_context(|| format!("workload {workload}, {label}"))?;
        eprintln!("{system}: {workload}, {label}: {sample}");
        Ok(sample)
    };
    if !args.workloads.contains(&Workload::Load) {
        run(Workload::Load, "set-up")?;
    }
    for &workload in &args.workloads {
        run(workload, "warm-up")?;
        let samples = (1..=args.runs.get()).map(|n| run(workload, &format!("run {n} of {}", args.runs)));
        results.push(Series { system, workload, samples: samples.collect::<Result<_>>()? });
    }
    Ok(())
}
