//! Runs trials for a range of seeds. `cargo xtask sim`, `converge`, `linearizability` and `sites` build and start it.

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use seiwal_testkit::{Broker, GeoOptions, Network, Tuning};
use seiwal_trials::real::Stage;
use seiwal_trials::{History, sim, sites};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    Sim,
    Converge,
    Linearizability,
    Sites,
}

#[derive(Parser)]
struct Args {
    kind: Kind,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, default_value_t = 10)]
    trials: u64,
    /// How long the faults of each trial go on
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Print each fault, and in a simulation the nodes' messages
    #[arg(long)]
    verbose: bool,
    /// For `sites`: kafka or pulsar
    #[arg(long, default_value = "kafka")]
    log: Broker,
    /// For `sites`: the third holds data too, and is no mere witness
    #[arg(long)]
    three: bool,
    /// For `sites`: the round trip between any two
    #[arg(long, default_value_t = 1.5)]
    round_trip_ms: f64,
}

fn main() -> Result<ExitCode> {
    let Args { kind, seed, trials, seconds, verbose, log, three, round_trip_ms } = Args::parse();
    let logger = tracing_subscriber::fmt().with_target(false).with_ansi(false);
    match kind {
        Kind::Sim | Kind::Converge if verbose => logger.without_time().init(),
        Kind::Linearizability if verbose => logger.init(),
        _ => {}
    }
    // A node's task that panics would otherwise end alone.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));

    let mut stage =
        (kind == Kind::Linearizability).then(|| Network::isolate().and_then(|()| Stage::new())).transpose()?;
    let (binary, logs) = (env::current_exe()?.with_file_name("seiwal"), env::current_exe()?.with_file_name("trials"));
    if kind == Kind::Sites {
        Network::isolate()?;
        eprintln!("the nodes' output goes to {}", logs.display());
        let options =
            GeoOptions { broker: log, data_sites: 2 + usize::from(three), has_link: true, tuning: Tuning::FastStart };
        sites::run(options, Duration::try_from_secs_f64(round_trip_ms / 1e3)?, &binary, seed..seed + trials, &logs)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (length, mut failures) = (Duration::from_secs(seconds), 0);
    for seed in seed..seed + trials {
        let check = |history: History| history.check().map(|()| format!("linearizable; {history}"));
        let verdict = match &mut stage {
            Some(stage) => stage.run(&binary, seed, length, &logs).and_then(check),
            None if kind == Kind::Converge => sim::run_linked(seed, length).map(|tally| format!("converged; {tally}")),
            None => sim::run(seed, length).and_then(check),
        };
        match verdict {
            Ok(verdict) => println!("seed {seed}: {verdict}"),
            Err(error) => {
                println!("seed {seed}: FAILED: {error:#}");
                failures += 1;
            }
        }
    }
    println!("{failures} of {trials} trials failed");
    stage.inspect(|_| println!("the nodes' output is in {}", logs.display()));
    Ok(ExitCode::from(u8::from(failures > 0)))
}
