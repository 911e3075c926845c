//! What the page asks for. Only the page may count on its shape.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use seiwal_client::Cell;
use seiwal_mapping::as_text;
use seiwal_model::limits::LATENCY_BOUNDS_US;
use seiwal_model::{AllVitals, Diagnosis, Finding, Takeover, Vitals};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use serde_json::{Value, json};

use crate::connect::Connect;
use crate::overview;

const PAGE_ROWS: usize = 25;
/// Of each family.
const MOST_COLUMNS: u32 = 50;
const SHOWN_BYTES: usize = 300;
const PATIENCE: Duration = Duration::from_secs(10);

fn id(id: u64) -> String {
    format!("{id:016x}")
}

pub(super) async fn cluster(connect: &Connect) -> Result<Value> {
    let (cluster, vitals) = tokio::try_join!(overview::read(connect), connect.call("AllVitals", Payload::default()))?;
    let AllVitals { nodes } = vitals.decode()?;
    let traffic = |node: &Vitals| {
        // Changes of schema take seconds, and would hide how reads and writes are doing.
        let calls = || node.calls.iter().filter(|calls| calls.kind != "admin");
        let bucket = |at: usize| calls().filter_map(|calls| calls.buckets.get(at)).sum::<u64>();
        json!({
            "node": id(node.node),
            "clock_ms": node.clock_ms,
            "buckets": (0..=LATENCY_BOUNDS_US.len()).map(bucket).collect::<Value>(),
            "reads": node.rows_read.values().sum::<u64>(),
            "writes": node.rows_written.values().sum::<u64>(),
        })
    };
    let mut sizes = BTreeMap::<String, u64>::new();
    for (&shard, &bytes) in nodes.iter().flat_map(|node| &node.disk_bytes) {
        sizes.entry(id(shard)).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
    }
    // Every replica has seen each.
    let takeovers = nodes.iter().flat_map(|node| &node.takeovers);
    let takeovers: BTreeMap<_, _> = takeovers.map(|one| ((one.shard, one.epoch.map(u128::from)), one)).collect();
    let takeover = |one: &&Takeover| {
        json!({
            "time_ms": one.time_ms,
            "table": one.table.as_ref().map(ToString::to_string),
            "shard": id(one.shard),
            "from": id(one.from),
            "to": id(one.to),
            "was_handed_over": one.was_handed_over,
        })
    };
    Ok(json!({
        // Through text, since a position can be too large for a `Value`.
        "cluster": serde_json::from_str::<Value>(&serde_json::to_string(&cluster)?)?,
        "version": env!("CARGO_PKG_VERSION"),
        "bounds_us": LATENCY_BOUNDS_US,
        "traffic": nodes.iter().map(traffic).collect::<Value>(),
        "sizes": sizes,
        "takeovers": takeovers.values().map(takeover).collect::<Value>(),
    }))
}

pub(super) async fn doctor(connect: &Connect) -> Result<Value> {
    let Diagnosis { findings } = connect.call_within(6 * PATIENCE, "Doctor", Payload::default()).await?.decode()?;
    let describe = |one: &Finding| json!({"subject": one.subject, "level": one.level().as_str_name().to_lowercase(), "text": one.text});
    Ok(findings.iter().map(describe).collect())
}

pub(super) async fn tables(connect: &Connect) -> Result<Value> {
    Ok(connect.lazy_client()?.with_timeout(PATIENCE).admin().tables(None).await?.into())
}

/// A page of rows. `start` is in hexadecimal, and so is the start of the next page.
pub(super) async fn rows(connect: &Connect, query: &str) -> Result<Value> {
    let query: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let start = hex::decode(query.get("start").map_or("", |start| start)).context("start must be hexadecimal")?;
    let table = connect.lazy_client()?.with_timeout(PATIENCE).table(query.get("table").context("no table is named")?);
    let scan = pb::Scan { start: Some(start.into()), family_limit: Some(MOST_COLUMNS + 1), ..Default::default() };
    let (mut scan, mut rows) = (table.raw_scan(scan, Some(PAGE_ROWS as u64 + 1)), Vec::new());
    let shown = |bytes: &[u8]| as_text(&bytes[..bytes.len().min(SHOWN_BYTES)]).into_owned();
    let describe = |cell: &Cell| {
        let column = format!("{}:{}", shown(&cell.family), shown(&cell.qualifier));
        let rest = cell.value.len().saturating_sub(SHOWN_BYTES);
        json!({"column": column, "timestamp": cell.timestamp, "value": shown(&cell.value), "more_bytes": rest})
    };
    while let Some(row) = scan.try_next().await? {
        if rows.len() == PAGE_ROWS {
            return Ok(json!({"rows": rows, "next": hex::encode(&row.key)}));
        }
        let families = || row.cells.chunk_by(|one, other| one.family == other.family);
        let cells: Value =
            families().flat_map(|cells| cells.iter().take(MOST_COLUMNS as usize)).map(describe).collect();
        let has_more = families().any(|cells| cells.len() > MOST_COLUMNS as usize);
        rows.push(json!({"key": as_text(&row.key), "cells": cells, "has_more": has_more}));
    }
    Ok(json!({"rows": rows, "next": null}))
}
