//! `seiwal log dump`: a partition's records, as lines of JSON.

use std::collections::BTreeSet;
use std::io::{BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use prost::Message;
use seiwal_log::Position;
use seiwal_mapping::as_text;
use seiwal_model::record::Body;
use seiwal_model::{Change, Dump, DumpCall, Edit, Mutation, Record, Schema, Status, TableName, dump, envelope};
use seiwal_wire::frame::Payload;
use serde_json::{Value, json};

use crate::connect::Connect;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(required_unless_present = "control")]
    table: Option<String>,
    /// Print the control partition instead
    #[arg(long, conflicts_with = "table")]
    control: bool,
    /// Only the partition of this shard, as `seiwal status` names it
    #[arg(long, value_name = "ID", value_parser = |text: &str| u64::from_str_radix(text, 16))]
    shard: Option<u64>,
    /// Start at this position [default: the oldest record kept]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    from: Option<u128>,
    #[command(flatten)]
    connect: Connect,
}

/// Pulsar's are a ledger and an entry.
fn position(text: &str) -> Result<u128> {
    let (ledger, entry) = text.split_once(':').unwrap_or(("0", text));
    Ok(u128::from(ledger.parse::<u64>()?) << 64 | u128::from(entry.parse::<u64>()?))
}

pub(crate) async fn run(args: Args) -> Result<()> {
    match print(args).await {
        Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
        result => result,
    }
}

async fn print(Args { table, shard: only, from, connect, .. }: Args) -> Result<()> {
    let (mut shards, mut schema) = (vec![0], Schema::default());
    if let Some(name) = table {
        let status: Status = connect.call("Status", Payload::default()).await?.decode()?;
        let table = status.catalog.unwrap_or_default().tables.remove(&TableName::parse(&name).full());
        let (table, mut seen) = (table.with_context(|| format!("there is no table {name}"))?, BTreeSet::new());
        let wanted = table.shards.iter().filter(|shard| only.is_none_or(|id| id == shard.id));
        shards = wanted.filter(|shard| seen.insert(shard.partition)).map(|shard| shard.id).collect();
        schema = table.schema.filter(|_| !shards.is_empty()).context("the table has no such shard")?;
    }
    let mut out = BufWriter::new(std::io::stdout());
    for shard in shards {
        let (mut from, mut end) = (from, None);
        loop {
            let call = DumpCall { shard, from: from.map(Into::into) };
            let Dump { entries, last } = connect.call("Dump", Payload::of(&call)).await?.decode()?;
            // It does not chase a log that is growing.
            let end = *end.get_or_insert(last.map(u128::from));
            for entry in &entries {
                writeln!(out, "{}", describe(entry, shard, &schema))?;
            }
            match entries.last().and_then(|entry| entry.position).map(u128::from) {
                Some(reached) if Some(reached) < end => from = Some(reached + 1),
                _ => break,
            }
        }
    }
    Ok(out.flush()?)
}

fn describe(entry: &dump::Entry, shard: u64, schema: &Schema) -> Value {
    let show = |position: Option<seiwal_model::Position>| position.map(|at| Position(at.into()).to_string());
    let mut line =
        json!({"shard": format!("{shard:016x}"), "position": show(entry.position), "bytes": entry.bytes.len()});
    let (kind, content) = match envelope::open::<Record>(&entry.bytes) {
        Err(cause) => ("unreadable", json!(cause.to_string())),
        Ok(record) => {
            (line["clock"], line["epoch"]) = (json!(record.clock), json!(show(record.epoch)));
            match record.body {
                Some(Body::Batch(batch)) => {
                    ("batch", batch.mutations.iter().map(|one| mutation(one, schema)).collect())
                }
                Some(Body::Change(change)) => {
                    ("change", json!(format!("{:?}", Change::decode(change).map(|one| one.action))))
                }
                Some(Body::Fragment(part)) => ("fragment", json!(format!("{} of {}", part.index + 1, part.count))),
                Some(Body::Claim(claim)) => ("claim", json!({"node": format!("{:016x}", claim.node)})),
                Some(Body::Schema(schema)) => ("schema", json!({"version": schema.version})),
                Some(Body::Ingest(ingest)) => ("ingest", json!(format!("{:?}", ingest.spans))),
                Some(Body::Tick(_)) => ("tick", Value::Null),
                Some(Body::Release(_)) => ("release", Value::Null),
                Some(Body::Seal(_)) => ("seal", Value::Null),
                None => ("empty", Value::Null),
            }
        }
    };
    (line["kind"], line["content"]) = (json!(kind), content);
    line
}

fn mutation(mutation: &Mutation, schema: &Schema) -> Value {
    let edit = |edit: &Edit| {
        json!({
            "kind": edit.kind().as_str_name().to_lowercase(),
            "family": schema.family_by_id(edit.family).map(|family| as_text(&family.name)),
            "qualifier": as_text(&edit.qualifier),
            "timestamp": edit.timestamp,
            "value": as_text(&edit.value),
        })
    };
    json!({
        "row": as_text(&mutation.row),
        "writer": format!("{:016x}", mutation.writer),
        "sequence": mutation.sequence,
        "is_conditional": mutation.condition.is_some(),
        "is_errand": mutation.errand.is_some(),
        "edits": mutation.steps.iter().flat_map(|step| &step.edits).map(edit).collect::<Value>(),
    })
}
