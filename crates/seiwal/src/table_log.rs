//! `seiwal log map`, `rejects` and `repairs`: a running cluster's account of its logs.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use seiwal_model::linkage::standby_refusal;
use seiwal_model::{Linkage, LogMap, Reject, Rejects, Repair, Status, TableName};
use seiwal_wire::frame::Payload;
use serde_json::json;

use crate::connect::Connect;

#[derive(clap::Args)]
pub(crate) struct Args {
    table: String,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn map(Args { table, connect }: Args) -> Result<()> {
    let map: LogMap = connect.call("LogMap", Payload::of(&TableName::parse(&table))).await?.decode()?;
    let schema = map.schema.unwrap_or_default();
    ensure!(schema.allows_logged(), "table {table} takes logged writes only with seiwal.logged set to true");
    ensure!(schema.linkage.iter().all(Linkage::takes_writes), standby_refusal(&schema.table_name()));
    ensure!(!map.log.is_empty(), "only its node can append to an embedded log");
    let families: BTreeMap<_, _> =
        schema.families.iter().map(|family| (String::from_utf8_lossy(&family.name), family.id)).collect();
    let partitions = map.targets.into_iter().map(|target| {
        let (rows, mark) = (target.rows.unwrap_or_default(), target.mark.unwrap_or_default());
        let [start, end, incarnation] = [rows.start, rows.end, mark.incarnation].map(hex::encode);
        json!({"topic": target.partition, "incarnation": incarnation, "start": start, "end": end, "origin": mark.origin, "version": mark.version})
    });
    let partitions: Vec<_> = partitions.collect();
    let map = json!({"log": map.log, "zone": map.zone, "table": schema.table, "families": families, "partitions": partitions});
    Ok(writeln!(std::io::stdout(), "{map:#}")?)
}

pub(crate) async fn rejects(Args { table, connect }: Args) -> Result<()> {
    let Rejects { count, rejects } = connect.call("Rejects", Payload::of(&TableName::parse(&table))).await?.decode()?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    for Reject { partition, position, reason } in &rejects {
        let position = seiwal_log::Position(position.unwrap_or_default().into());
        // A reason may quote an event, which must not pass for a line of its own or steer the terminal.
        let reason = reason.replace(char::is_control, " ");
        match partition {
            Some(partition) => writeln!(out, "partition {partition} offset {position}: {reason}")?,
            None => writeln!(out, "position {position}: {reason}")?,
        }
    }
    match rejects.len() as u64 {
        listed if listed < count => writeln!(out, "{count} set aside, of which the latest {listed} are listed")?,
        _ => writeln!(out, "{count} set aside")?,
    }
    Ok(out.flush()?)
}

pub(crate) async fn repairs(connect: Connect) -> Result<()> {
    let status: Status = connect.call("Status", Payload::default()).await?.decode()?;
    for Repair { time_ms, by, text } in status.catalog.unwrap_or_default().repairs {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time_ms));
        writeln!(std::io::stdout(), "{}", format!("{time}  {by}  {text}").replace(char::is_control, " "))?;
    }
    Ok(())
}
