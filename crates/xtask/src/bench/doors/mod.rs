//! `cargo xtask bench doors`: Thrift and REST on a Seiwal node, and on HBase's gateways in front of HBase.

mod report;
mod trial;

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use seiwal_testkit::{JavaClient, Tuning};

use self::report::Figure;
use self::trial::Trial;
use super::system::System;
use super::value_name;
use crate::interrupt;

/// The rows of a large request.
const BATCH: u32 = 100;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The systems to measure, one at a time
    #[arg(long, value_delimiter = ',', default_value = "kafka,hbase")]
    systems: Vec<System>,
    /// The doors to measure, one at a time
    #[arg(long, value_delimiter = ',', default_value = "thrift1,thrift2,rest")]
    doors: Vec<Door>,
    /// How long each case is measured
    #[arg(long, default_value = "4")]
    seconds: NonZeroU32,
    /// How long each case runs unmeasured, before any of its door's is measured
    #[arg(long, default_value = "5", value_name = "SECONDS")]
    warm_up: NonZeroU32,
    /// Client threads, each with its own connection
    #[arg(long, default_value = "16")]
    threads: NonZeroU32,
    /// Rows in a table, each of ten 100-byte fields
    #[arg(long, default_value = "50000", value_parser = clap::value_parser!(u32).range(i64::from(BATCH)..=1_000_000))]
    rows: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Door {
    Thrift1,
    Thrift2,
    /// REST in JSON
    Rest,
    RestProtobuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Case {
    Get,
    Scan,
    Put,
    Puts,
}

pub(super) fn measure(args: &Args, binary: &Path) -> Result<()> {
    let java =
        JavaClient::compile_with_tools(concat!(env!("CARGO_MANIFEST_DIR"), "/doors"))?.with_tuning(Tuning::Stock);
    let mut figures = Vec::new();
    let outcome = args.systems.iter().try_for_each(|&system| measure_system(system, args, binary, &java, &mut figures));
    if !figures.is_empty() {
        let Args { rows, threads, seconds, warm_up, .. } = args;
        println!("{rows} rows, {threads} threads; each case ran for {seconds} s, after {warm_up} s to warm up.\n");
        print!("{}", report::render(&mut figures));
    }
    outcome
}

fn measure_system(system: System, args: &Args, binary: &Path, java: &JavaClient, all: &mut Vec<Figure>) -> Result<()> {
    eprintln!("{system}: starting");
    let running = system.start(binary, &Default::default())?;
    for &door in &args.doors {
        let measure_door = || {
            let (mut trial, mut figures) = (Trial::start(&running, door, java, args)?, Vec::new());
            for (seconds, is_measured) in [(args.warm_up, false), (args.seconds, true)] {
                for &case in Case::value_variants() {
                    ensure!(!interrupt::requested(), "interrupted");
                    let (per_second, cpu_by_process) = trial.run(case, seconds).with_context(|| value_name(&case))?;
                    let figure = Figure { door, case, system, per_second, cpu_by_process };
                    eprintln!("{figure}{}", if is_measured { "" } else { " (warm-up)" });
                    figures.extend(is_measured.then_some(figure));
                }
            }
            Ok(figures)
        };
        let void = || format!("{system} is void from {} on", value_name(&door));
        all.extend(measure_door().inspect_err(|_| running.print_log()).with_context(void)?);
    }
    Ok(())
}
