//! `cargo xtask bench shapes`: scans, the tail, and data of unusual shapes, through the stock Java client.

use std::num::NonZeroU32;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use seiwal_testkit::{Dialogue, JavaClient, Tuning};

use super::spread::Spread;
use super::system::{Running, Setup, System};

/// It runs at half of the rate that HBase reached in [`MIXED`], and for this many times as long as the others.
const PACED: (&str, f64) = ("paced", 6.0);
const MIXED: &str = "mixed";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The systems to measure, one at a time
    #[arg(long, value_delimiter = ',', default_value = "kafka,hbase")]
    systems: Vec<System>,
    /// Only the cases whose names start with one of these
    #[arg(long, value_delimiter = ',')]
    cases: Vec<String>,
    /// The length of a run
    #[arg(long, default_value = "2")]
    seconds: f64,
    /// The seconds for which each case first runs unmeasured
    #[arg(long, default_value = "10")]
    warm_up: f64,
    /// Measured runs of each case
    #[arg(long, default_value = "3")]
    runs: NonZeroU32,
    /// Operations a second for the case `paced`, in place of half of HBase's rate in `mixed`
    #[arg(long)]
    rate: Option<f64>,
    #[command(flatten)]
    setup: Setup,
}

struct Figures {
    system: System,
    case: String,
    rate: Spread,
    cpu_micros: Spread,
    p99_millis: Spread,
}

pub(crate) fn measure(args: &Args, binary: &Path) -> Result<()> {
    let java = JavaClient::compile(concat!(env!("CARGO_MANIFEST_DIR"), "/shapes"))?.with_tuning(Tuning::Stock);
    let (mut systems, mut results) = (args.systems.clone(), Vec::new());
    systems.sort_by_key(|system| system.baseline().is_some());
    let outcome = systems.into_iter().try_for_each(|system| {
        let running = system.start(binary, &args.setup)?;
        let mut client = Dialogue::start(java.command_with(&["-Xmx3g"], "Shapes").arg(running.quorum()))?;
        let is_wanted = |case: &&str| args.cases.is_empty() || args.cases.iter().any(|start| case.starts_with(start));
        for case in client.ask("list")?.split(' ').filter(is_wanted) {
            let figures = measure_case(args, system, &running, &mut client, case, &results);
            results.push(figures.inspect_err(|_| running.print_log()).with_context(|| format!("{system}: {case}"))?);
        }
        Ok(())
    });
    print(&results);
    outcome
}

fn find<'f>(results: &'f [Figures], system: Option<System>, case: &str) -> Option<&'f Figures> {
    results.iter().find(|other| Some(other.system) == system && other.case == case)
}

fn measure_case(
    args: &Args,
    system: System,
    running: &Running,
    client: &mut Dialogue,
    case: &str,
    earlier: &[Figures],
) -> Result<Figures> {
    let (seconds, rate) = if case == PACED.0 {
        let half = find(earlier, system.baseline().or(Some(system)), MIXED).map(|top| top.rate.median / 2.0);
        (args.seconds * PACED.1, args.rate.or(half).context("it needs --rate, or the case `mixed` on HBase")?)
    } else {
        (args.seconds, 0.0)
    };
    client.ask(&format!("prepare {case}"))?;
    client.ask(&format!("run {} {rate}", args.warm_up))?;
    let mut samples = Vec::new();
    await_rest(running)?;
    for _ in 0..args.runs.get() {
        ensure!(!crate::interrupt::requested(), "interrupted");
        let before = running.cpu_micros()?;
        let report = client.ask(&format!("run {seconds} {rate}"))?;
        let [count, seconds, p99] = report.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?[..] else {
            bail!("the client reported '{report}'");
        };
        samples.push([count / seconds, (running.cpu_micros()? - before) as f64 / count, p99]);
    }
    let [rate, cpu_micros, p99_millis] = [0, 1, 2].map(|figure| Spread::of(samples.iter().map(|one| one[figure])));
    eprintln!("{system}: {case}: {}/s, {} µs, p99 {} ms", rate.show(0), cpu_micros.show(2), p99_millis.show(1));
    Ok(Figures { system, case: case.to_owned(), rate, cpu_micros, p99_millis })
}

/// Waits a while for compactions and the JIT compiler, whose work is not the case's.
fn await_rest(running: &Running) -> Result<()> {
    for _ in 0..50 {
        let before = running.cpu_micros()?;
        sleep(Duration::from_millis(200));
        if running.cpu_micros()? - before <= 40_000 {
            break;
        }
    }
    Ok(())
}

fn print(results: &[Figures]) {
    println!("| Case | System | Per second | ÷ HBase | Server CPU, µs | HBase ÷ it | p99, ms | ÷ HBase |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    let mut rows: Vec<_> = results.iter().collect();
    rows.sort_by_key(|row| (results.iter().position(|first| first.case == row.case), row.system));
    for Figures { system, case, rate, cpu_micros, p99_millis } in rows {
        let ratios = find(results, system.baseline(), case).map(|hbase| {
            let ratios = [(rate, &hbase.rate), (&hbase.cpu_micros, cpu_micros), (p99_millis, &hbase.p99_millis)];
            ratios.map(|(above, below)| format!("{:.2}", above.median / below.median))
        });
        let ([speed, cost, tail], rate, cpu) = (ratios.unwrap_or_default(), rate.show(0), cpu_micros.show(2));
        println!("| {case} | {system} | {rate} | {speed} | {cpu} | {cost} | {} | {tail} |", p99_millis.show(1));
    }
}
