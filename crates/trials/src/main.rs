//! Runs trials for a range of seeds. `cargo xtask sim` and `cargo xtask linearizability` build and start it.

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use seiwal_testkit::Network;
use seiwal_trials::real::Stage;
use seiwal_trials::sim;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    Sim,
    Linearizability,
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
}

fn main() -> Result<ExitCode> {
    let Args { kind, seed, trials, seconds, verbose } = Args::parse();
    let logger = tracing_subscriber::fmt().with_target(false).with_ansi(false);
    match kind {
        Kind::Sim if verbose => logger.without_time().init(),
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
    let (length, mut failures) = (Duration::from_secs(seconds), 0);
    for seed in seed..seed + trials {
        let history = match &mut stage {
            Some(stage) => stage.run(&binary, seed, length, &logs),
            None => sim::run(seed, length),
        };
        match history.and_then(|history| history.check().map(|()| history)) {
            Ok(history) => println!("seed {seed}: linearizable; {history}"),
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
