//! `cargo xtask bench`: what YCSB costs Seiwal's servers, as a ratio to what it costs HBase's in the same run.

mod measure;
mod system;
mod table;
mod usage;
mod ycsb;

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use self::measure::Series;
use self::system::System;
use self::ycsb::{Workload, Ycsb};
use crate::interrupt;

#[derive(clap::Args)]
pub(crate) struct Args {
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
    /// Measure this `seiwal` binary instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// An extra setting for HBase, to measure it tuned; may be repeated
    #[arg(long = "hbase-setting", value_name = "KEY=VALUE")]
    hbase_settings: Vec<String>,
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

pub(crate) fn run(mut args: Args) -> Result<()> {
    args.workloads.sort();
    args.workloads.dedup();
    args.systems.sort();
    args.systems.dedup();

    let target = target_dir()?;
    let binary = args.binary.clone().unwrap_or_else(|| target.join("release/seiwal"));
    if args.systems.iter().any(|system| system.baseline().is_some()) {
        if args.binary.is_none() {
            build_seiwal()?;
        }
        ensure!(binary.is_file(), "there is no seiwal binary at {}", binary.display());
    }
    // /tmp is often held in memory, where a sync costs nothing and no write reaches a disk.
    let scratch = target.join("tmp");
    fs::create_dir_all(&scratch)?;
    let _ = tempfile::env::override_temp_dir(&scratch);

    let ycsb = Ycsb::compile(args.size)?;
    let mut results = Vec::new();
    let mut void = Vec::new();
    for &system in &args.systems {
        if let Err(error) = measure_system(system, &args, &binary, &ycsb, &mut results) {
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
    let running = system.start(binary, &args.hbase_settings)?;
    let run = |workload, label: &str| {
        ensure!(!interrupt::requested(), "interrupted");
        let sample = measure::sample(ycsb, workload, &running)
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

/// Cargo's target directory, in which this program is `debug/xtask`.
fn target_dir() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.to_owned())
}

fn build_seiwal() -> Result<()> {
    let status = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--release", "--package", "seiwal"])
        .status()?;
    ensure!(status.success(), "seiwal did not build");
    Ok(())
}

/// The name by which the command line knows `value`.
fn value_name(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}
