//! `cargo xtask bench hedging`: reads at the level `any` while one of two replicas or clusters is frozen.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use seiwal_client::{Client, Get, ReadLevel};
use seiwal_testkit::{Dialogue, Fleet, Seiwal, SeiwalOptions, Tuning};
use tokio::task::block_in_place;

use super::start_brokers;
use crate::bench::latency::{Latency, repeat, timed};
use crate::bench::rows::{self, TABLE, key};
use crate::bench::spread::Spread;

const ROWS: u64 = 10_000;
const READERS: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Each of the two is frozen in turn
    #[arg(long, default_value = "4")]
    trials: usize,
    /// The length of each phase
    #[arg(long, default_value = "5")]
    seconds: u64,
}

pub(crate) async fn measure(args: &Args, binary: &Path) -> Result<()> {
    let kafka = block_in_place(|| start_brokers(1, &Default::default()))?;
    println!("Milliseconds, as median (range).\n");
    println!(
        "| Frozen | Client | Reads, frozen | Healthy p99 | Frozen p99 | Ratio | Longest, frozen |\n|---|---|--:|--:|--:|--:|--:|"
    );
    for (what, clusters) in [("replica", 1), ("cluster", 2)] {
        let start = |number| {
            let args = vec![format!("--cluster={what}{number}")];
            Fleet::start(binary, 2 / clusters, SeiwalOptions { log: Some(kafka.url()), args, ..Default::default() })
        };
        let mut fleets = block_in_place(|| (0..clusters).map(start).collect::<Result<Vec<_>>>())?;
        let servers: Vec<_> = fleets.iter().map(Fleet::servers).collect();
        let client = servers.iter().fold(Client::builder(), |builder, one| builder.cluster(one)).connect().await?;
        let table = rows::load(&client, rows::schema(), ROWS, 1000).await?.with_read_level(ReadLevel::Any);
        let gateway = block_in_place(|| Seiwal::gateway(binary, &servers, &[]))?;
        let mut java = crate::bench::java()?.with_tuning(Tuning::Stock).command_with(&["-Xmx1g"], "Reader");
        let mut java = Dialogue::start(java.args([&gateway.quorum(), TABLE, &READERS.to_string()]))?;

        for name in ["Rust", "Java, through the gateway"] {
            let mut read = async |seconds| match name {
                "Rust" => {
                    let get = || {
                        timed(async {
                            table.get(Get::new(key(fastrand::u64(..ROWS)))).await?.context("a row is missing")
                        })
                    };
                    repeat(READERS, Duration::from_secs(seconds), Duration::from_millis(1), get).await
                }
                _ => block_in_place(|| Latency::parse(&java.ask(&seconds.to_string())?)),
            };
            read(if name == "Rust" { 1 } else { 30 }).await?;
            let mut trials = Vec::new();
            for trial in 0..args.trials {
                block_in_place(|| fleets.iter().try_for_each(|fleet| fleet.await_rest().map(drop)))?;
                let healthy = read(args.seconds).await?;
                let node =
                    fleets.iter_mut().flat_map(|fleet| fleet.iter_mut()).nth(trial % 2).context("there are two")?;
                node.set_frozen(true)?;
                trials.push((healthy, read(args.seconds).await?));
                node.set_frozen(false)?;
            }
            let show =
                |figure: fn(&(Latency, Latency)) -> f64, decimals| Spread::of(trials.iter().map(figure)).show(decimals);
            let figures = [
                show(|(_, frozen)| frozen.calls as f64, 0),
                show(|(healthy, _)| healthy.p99, 2),
                show(|(_, frozen)| frozen.p99, 2),
                show(|(healthy, frozen)| frozen.p99 / healthy.p99, 1),
                show(|(_, frozen)| frozen.longest, 0),
            ];
            println!("| {what} | {name} | {} |", figures.join(" | "));
        }
    }
    Ok(())
}
