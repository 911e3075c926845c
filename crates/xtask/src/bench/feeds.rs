//! `cargo xtask bench feeds`: how fast each sink takes a backfill and a backlog, and how soon it has a write.

use std::any::Any;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use seiwal_client::{Client, Put, Table, Token};
use seiwal_testkit::{Kafka, KafkaOptions, Pulsar, PulsarOptions, Seiwal, Solr, Tuning, run};
use tempfile::TempDir;
use tokio::task::block_in_place;
use tokio::time::{interval, sleep};

use super::latency::{repeat, timed};
use super::rows::{self, TABLE};
use super::system::System;

const FIELDS: usize = 10;
const FIELD_BYTES: usize = 100;
/// The updates that go on while freshness is measured: so many rows, so often.
const STEADY: (usize, Duration) = (10, Duration::from_millis(10));

#[derive(Clone, Copy, ValueEnum)]
enum Sink {
    Solr,
    Delta,
    Hive,
    Hbase,
    HbaseSkipWal,
    Kafka,
    Pulsar,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    sinks: Vec<Sink>,
    /// Rows of ten 100-byte fields in the backfill, and as many new ones in the backlog
    #[arg(long, default_value = "100000")]
    rows: u64,
    /// For how long freshness is measured
    #[arg(long, default_value = "20")]
    seconds: u64,
}

/// Returns the sink's processes or files, and the arguments of `feed add`.
fn start(sink: Sink, binary: &Path) -> Result<(Box<dyn Any>, String)> {
    let tuning = Tuning::Stock;
    let keep = |arguments: String, peer: Box<dyn Any>| Ok((peer, arguments));
    match sink {
        Sink::Solr => {
            Solr::start(tuning).and_then(|solr| keep(format!("--sink=solr --to={}", solr.url()), Box::new(solr)))
        }
        Sink::Delta | Sink::Hive => {
            let dir = TempDir::new()?;
            keep(format!("--sink={} --to={}", super::value_name(&sink), dir.path().display()), Box::new(dir))
        }
        Sink::Hbase | Sink::HbaseSkipWal => {
            let (hbase, flag) = (
                System::Hbase.start(binary, &Default::default())?,
                if let Sink::Hbase = sink { "" } else { " --skip-wal" },
            );
            keep(format!("--sink=hbase --to={}{flag}", hbase.rpc_address()), Box::new(hbase))
        }
        Sink::Kafka => {
            let settings = vec!["auto.create.topics.enable=true".to_owned()];
            let kafka = Kafka::start_with(KafkaOptions { settings, tuning, ..KafkaOptions::default() })?;
            keep(format!("--sink=topic --to={}/fed", kafka.url()), Box::new(kafka))
        }
        Sink::Pulsar => {
            let pulsar = Pulsar::start(PulsarOptions { tuning, ledger_entries: 50_000, ..PulsarOptions::default() })?;
            pulsar.admin("PUT", "namespaces/public/fed", "{}")?;
            let broker = pulsar.url().split('?').next().unwrap_or_default().to_owned();
            keep(format!("--sink=topic --to={broker}/public/fed/out"), Box::new(pulsar))
        }
    }
}

fn put(number: u64, text: &str) -> Put {
    let field = |put: Put, field| {
        put.column("f", format!("field{field}"), &text[fastrand::usize(..text.len() - FIELD_BYTES)..][..FIELD_BYTES])
    };
    (0..FIELDS).fold(Put::new(rows::key(number)), field)
}

async fn load(table: &Table, numbers: std::ops::Range<u64>, text: &str) -> Result<()> {
    let mut writer = table.buffered_writer();
    for number in numbers {
        writer.write(put(number, text)).await?;
    }
    Ok(writer.flush().await.map(drop)?)
}

pub(crate) async fn measure(args: &Args, binary: &Path) -> Result<()> {
    println!(
        "| Sink | Written, no feed | Backfilled | Written, feed paused | Drained | Drained ÷ written | Freshness p50 | p99 |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for &sink in if args.sinks.is_empty() { Sink::value_variants() } else { &args.sinks } {
        let (_peer, arguments) = block_in_place(|| start(sink, binary))?;
        let node = block_in_place(|| Seiwal::serve(binary))?;
        let address = node.rpc_address().to_string();
        let feed = |line: &str| {
            block_in_place(|| run(Command::new(binary).arg("feed").args(line.split(' ')).args(["--connect", &address])))
        };
        let client = Client::connect(&address).await?.with_timeout(Duration::from_mins(30));
        let (admin, table, text, count) = (client.admin(), client.table(TABLE), rows::text(4 << 20), args.rows);
        admin.create_table(rows::schema()).await?;
        let catch_up = async |line: &str| {
            feed(line)?;
            timed(admin.await_feed("out", &Token::default())).await
        };
        let alone = timed(load(&table, 0..count, &text)).await?;
        let backfill = catch_up(&format!("add out --table={TABLE} {arguments}")).await?;
        feed("pause out")?;
        let written = timed(load(&table, count..2 * count, &text)).await?;
        let drained = catch_up("resume out").await?;

        let probe = || async {
            sleep(Duration::from_millis(fastrand::u64(..500))).await;
            let (token, start) = (table.put(put(fastrand::u64(..count), &text)).await?, Instant::now());
            admin.await_feed("out", &token).await?;
            Ok(start.elapsed())
        };
        let update = async {
            let mut ticks = interval(STEADY.1);
            loop {
                ticks.tick().await;
                let results = table.write_many((0..STEADY.0).map(|_| put(fastrand::u64(..2 * count), &text))).await;
                results.into_iter().try_for_each(|result| result.map(drop))?;
            }
        };
        let freshness = tokio::select! {
            result = repeat(8, Duration::from_secs(args.seconds), Duration::ZERO, probe) => result?,
            failure = update => return failure,
        };
        let [alone, backfill, written, drained] =
            [alone, backfill, written, drained].map(|time| count as f64 / time.as_secs_f64());
        let (name, ratio) = (super::value_name(&sink), drained / written);
        println!(
            "| {name} | {alone:.0} | {backfill:.0} | {written:.0} | {drained:.0} | {ratio:.2} | {:.0} ms | {:.0} ms |",
            freshness.p50, freshness.p99
        );
    }
    Ok(())
}
