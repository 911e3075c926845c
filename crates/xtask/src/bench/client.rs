//! `cargo xtask bench client`: the Rust client and the shell, straight to a server and through the gateway.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use seiwal_client::{Client, Get, Scan};
use seiwal_testkit::{Seiwal, Usage, run};
use tokio::task::block_in_place;

use super::latency::{repeat, timed};
use super::rows::{self, TABLE, key, put};
use super::system::System;

const CALLERS: usize = 32;
/// The size of each table.
const BYTES: usize = 200 << 20;
const SHELL_PUTS: u64 = 5000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The length of each run of gets or puts
    #[arg(long, default_value = "5")]
    seconds: u64,
}

pub(crate) async fn measure(args: &Args, binary: &Path) -> Result<()> {
    println!("Rows a second, with the CPU microseconds for each row of the client, and then of all servers.\n");
    println!(
        "| System | Value, bytes | Load | Puts | Gets | Scan | Shell puts | Shell scan |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (system, has_gateway) in [(System::Kafka, false), (System::Kafka, true), (System::Hbase, false)] {
        let running = block_in_place(|| system.start(binary, &Default::default()))?;
        let gateway =
            block_in_place(|| has_gateway.then(|| Seiwal::gateway(binary, &[running.rpc_address()], &[])).transpose())?;
        let address =
            gateway.as_ref().map_or_else(|| running.rpc_address(), |gateway| gateway.rpc_address().to_string());
        let servers: Vec<_> =
            running.pids().into_iter().map(|(_, pid)| pid).chain(gateway.iter().map(Seiwal::pid)).collect();
        // The first round warms the JVMs up.
        for (round, value_bytes) in [100, 100, 100_000].into_iter().enumerate() {
            let figures = one_size(&address, &servers, value_bytes, Duration::from_secs(args.seconds), binary).await?;
            if round > 0 {
                println!(
                    "| {system}{} | {value_bytes} | {} |",
                    if has_gateway { ", gateway" } else { "" },
                    figures.join(" | ")
                );
            }
        }
    }
    Ok(())
}

/// `work` returns its number of rows.
async fn cost(servers: &[u32], work: impl Future<Output = Result<usize>>) -> Result<String> {
    let cpu = |pids: &[u32]| pids.iter().map(|&pid| Ok(Usage::of(pid)?.cpu_micros)).sum::<Result<u64>>();
    let (start, own, theirs) = (Instant::now(), cpu(&[std::process::id()])?, cpu(servers)?);
    let rows = work.await? as f64;
    let [own, theirs] = [cpu(&[std::process::id()])? - own, cpu(servers)? - theirs].map(|micros| micros as f64 / rows);
    Ok(format!("{:.0} ({own:.1}, {theirs:.1})", rows / start.elapsed().as_secs_f64()))
}

async fn one_size(
    address: &str,
    servers: &[u32],
    value_bytes: usize,
    length: Duration,
    binary: &Path,
) -> Result<Vec<String>> {
    let (client, count, value) =
        (Client::connect(address).await?, (BYTES / value_bytes).min(500_000), rows::text(value_bytes));
    let (table, any) = (client.table(TABLE), || fastrand::u64(..count as u64));
    let get = || timed(async { table.get(Get::new(key(any()))).await?.context("a row is missing") });
    let mut figures = vec![
        cost(servers, async { rows::load(&client, rows::schema(), count as u64, value_bytes).await.map(|_| count) })
            .await?,
        cost(servers, async {
            Ok(repeat(CALLERS, length, Duration::ZERO, || timed(table.put(put(any(), &value)))).await?.calls)
        })
        .await?,
        cost(servers, async { Ok(repeat(CALLERS, length, Duration::ZERO, get).await?.calls) }).await?,
        cost(servers, async { Ok(table.scan(Scan::new()).try_fold(0, |rows, _| async move { Ok(rows + 1) }).await?) })
            .await?,
    ];

    let (mut puts, put_count) = (String::new(), SHELL_PUTS.min(count as u64 / 4));
    (0..put_count).try_for_each(|_| writeln!(puts, "put '{TABLE}', '{}', 'f:v', '{value}'", key(any())))?;
    for (script, rows, last_line) in
        [(puts, put_count as usize, String::new()), (format!("scan '{TABLE}'"), count, format!("{count} row(s)"))]
    {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, script)?;
        let start = Instant::now();
        let output =
            block_in_place(|| run(Command::new(binary).args(["shell", "--connect", address]).arg(file.path())))?;
        ensure!(output.trim_end().ends_with(&last_line), "the shell did not print {last_line}");
        figures.push(format!("{:.0}", rows as f64 / start.elapsed().as_secs_f64()));
    }
    rows::drop_table(&client).await.map(|()| figures)
}
