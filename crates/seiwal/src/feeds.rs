//! `seiwal feed`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use seiwal_client::Token;
use seiwal_model::steer_feed_call::Verb;
use seiwal_model::{AddFeedCall, Feed, Refusals, SteerFeedCall, TableName, feed};
use seiwal_wire::frame::Payload;
use url::Url;

use crate::connect::Connect;
use crate::feed_reports::{render, reports};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Send a table's rows to a sink, and then each change
    Add(Add),
    /// Show each feed, and how far behind it is
    List {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connect: Connect,
    },
    /// Stop sending; changes are kept for it
    Pause(Target),
    /// Undo `pause`
    Resume(Target),
    /// End the feed. The sink keeps what it has
    Remove(Target),
    /// List the rows that have been set aside, with the reasons
    Rejects(Target),
    /// Send those rows again, as they are now
    Retry(Target),
    /// Return once the sink has all that was written before
    Wait {
        #[command(flatten)]
        target: Target,
        /// Wait only for the writes that returned this
        #[arg(long)]
        token: Option<Token>,
        #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sink {
    /// A document for each row: http://HOST:PORT/solr/CORE
    Solr,
    /// The Delta tables `history` and `current`: a directory, s3://BUCKET/PREFIX or hdfs://HOST:PORT/DIR
    Delta,
    /// Parquet in a folder for each day, in the same places
    Hive,
    /// The same cells in HBase: hbase://HOST:PORT[,HOST:PORT][/TABLE]
    Hbase,
    /// A JSON message for each change: kafka://HOST:PORT/TOPIC or pulsar://HOST:PORT/TENANT/NAMESPACE/TOPIC
    Topic,
}

#[derive(clap::Args)]
pub(crate) struct Add {
    name: String,
    #[arg(long)]
    table: String,
    #[arg(long)]
    sink: Sink,
    #[arg(long, value_name = "URL")]
    to: String,
    /// Columns as typed fields: JSON, or the name of a file with it
    #[arg(long, value_name = "JSON|FILE")]
    mapping: Option<String>,
    /// The least time between batches [default: 250ms for Solr, 5s for Delta, 8s for Hive, else 20ms]
    #[arg(long, value_name = "TIME", value_parser = millis)]
    every: Option<u32>,
    /// Have HBase skip its WAL. Its regions are flushed this often, and one that loses writes gets them again
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, default_missing_value = "5m", value_parser = millis)]
    skip_wal: Option<u32>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct Target {
    name: String,
    #[command(flatten)]
    connect: Connect,
}

fn millis(text: &str) -> Result<u32> {
    let ms = humantime::parse_duration(text)?.as_millis();
    ensure!((1..=24 * 3600 * 1000).contains(&ms), "it must be between 1ms and 24h");
    Ok(ms as u32)
}

pub(crate) async fn run(command: Command) -> Result<()> {
    let (verb, Target { name, connect }) = match command {
        Command::Add(args) => return add(args).await,
        Command::List { json, connect } => {
            let reports = reports(&connect).await?;
            let text = if json { serde_json::to_string_pretty(&reports)? } else { render(&reports) };
            return Ok(writeln!(std::io::stdout(), "{text}")?);
        }
        Command::Rejects(target) => return rejects(target).await,
        Command::Wait { target, token, timeout } => {
            let token = hex::decode(token.unwrap_or_default().to_string())?.into();
            let call = Payload::of(&SteerFeedCall { verb: Verb::Wait.into(), name: target.name, token });
            return target.connect.tell(timeout.min(Duration::from_hours(24)), "SteerFeed", call).await;
        }
        Command::Pause(target) => (Verb::Pause, target),
        Command::Resume(target) => (Verb::Resume, target),
        Command::Remove(target) => (Verb::Remove, target),
        Command::Retry(target) => (Verb::Retry, target),
    };
    connect
        .tell(PATIENCE, "SteerFeed", Payload::of(&SteerFeedCall { verb: verb.into(), name, ..Default::default() }))
        .await
}

async fn add(Add { name, table, sink, to, mapping, every, skip_wal, connect }: Add) -> Result<()> {
    let sink = match sink {
        Sink::Solr => feed::Sink::Solr,
        Sink::Delta => feed::Sink::Delta,
        Sink::Hive => feed::Sink::Hive,
        Sink::Hbase => feed::Sink::Hbase,
        Sink::Topic => feed::Sink::Topic,
    };
    let url = match (to.trim(), sink) {
        (url, _) if url.contains("://") => url.to_owned(),
        (path, feed::Sink::Delta | feed::Sink::Hive) => {
            Url::from_file_path(std::path::absolute(path)?).map_err(|()| anyhow!("--to is not a directory"))?.into()
        }
        (servers, feed::Sink::Hbase) => format!("hbase://{servers}"),
        (other, _) => other.to_owned(),
    };
    let mapping = match mapping {
        Some(file) if !file.trim_start().starts_with('{') => {
            let text = std::fs::read_to_string(&file).with_context(|| format!("cannot read the mapping {file}"))?;
            Some(text).filter(|text| !text.is_empty()).with_context(|| format!("the mapping {file} is empty"))?
        }
        text => text.unwrap_or_default(),
    };
    let (url, spacing_ms, flush_ms) = (url.trim_end_matches('/').to_owned(), every.unwrap_or(0), skip_wal.unwrap_or(0));
    let feed = Feed { name: name.clone(), sink: sink.into(), url, mapping, spacing_ms, flush_ms, ..Feed::default() };
    let call = AddFeedCall { table: Some(TableName::parse(table.trim())), feed: Some(feed) };
    connect.tell(PATIENCE, "AddFeed", Payload::of(&call)).await?;
    eprintln!("The feed {name} has begun its backfill. `seiwal feed wait {name}` returns when that is done.");
    Ok(())
}

async fn rejects(Target { name, connect }: Target) -> Result<()> {
    let Refusals { count, rows } =
        connect.call("Refusals", Payload::of(&SteerFeedCall { name, ..Default::default() })).await?.decode()?;
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    for one in &rows {
        writeln!(out, "row '{}': {}", one.row.escape_ascii(), one.reason.replace(char::is_control, " "))?;
    }
    writeln!(out, "{count} rows are set aside, of which {} are listed", rows.len())?;
    Ok(out.flush()?)
}
