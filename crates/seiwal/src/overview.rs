//! The cluster as one node sees it, for `seiwal status`, the console and metrics.

use anyhow::Result;
use seiwal_model::{Catalog, Report, Role, Zone};
use seiwal_wire::frame::Payload;
use serde::Serialize;

use crate::connect::Connect;
use crate::{feed_reports, link_reports};

#[derive(Serialize)]
pub(crate) struct Cluster {
    pub(crate) id: String,
    /// The site that degraded tables go on without.
    pub(crate) lost_site: Option<String>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) shards: Vec<Shard>,
    pub(crate) links: Vec<link_reports::Report>,
    pub(crate) feeds: Vec<feed_reports::Report>,
}

#[derive(Serialize)]
pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) address: String,
    pub(crate) site: String,
    pub(crate) state: String,
    pub(crate) owned: usize,
    pub(crate) replicas: usize,
}

#[derive(Serialize)]
pub(crate) struct Shard {
    pub(crate) id: String,
    pub(crate) table: String,
    /// Rows, with `\xNN` escapes; empty at the table's ends.
    pub(crate) start: String,
    pub(crate) end: String,
    pub(crate) partition: String,
    /// As the table's attribute has it, or `none`.
    pub(crate) placement: String,
    /// `one site`, `two sites`, `exposed`, `degraded` or `restoring`; `unknown` without a placement or a replica that is well.
    pub(crate) protection: &'static str,
    pub(crate) owner: Option<String>,
    pub(crate) is_splitting: bool,
    /// The last position that its checkpoint covers.
    pub(crate) checkpoint: Option<u128>,
    /// How many records, logged writes and events could not be applied.
    pub(crate) set_aside: u64,
    pub(crate) replicas: Vec<Replica>,
}

#[derive(Serialize)]
pub(crate) struct Replica {
    pub(crate) node: String,
    pub(crate) role: String,
    /// False for one that is kept only until its replacement is ready.
    pub(crate) is_assigned: bool,
    pub(crate) applied: Option<u128>,
    pub(crate) durable: Option<u128>,
    /// Records behind the replica that is furthest on.
    pub(crate) lag: Option<u64>,
    /// What a restart would replay.
    pub(crate) backlog_records: Option<u64>,
    pub(crate) backlog_bytes: Option<u64>,
    pub(crate) fault: Option<String>,
}

pub(crate) async fn read(connect: &Connect) -> Result<Cluster> {
    let status = connect.call("Status", Payload::default());
    let (status, links, feeds) =
        tokio::try_join!(status, link_reports::reports(connect), feed_reports::reports(connect))?;
    Ok(Cluster { links, feeds, ..describe(&status.decode()?) })
}

/// A replica has a fault while its partition's copies fall short of its zone.
fn protection(catalog: &Catalog, zone: &Zone, is_well: bool, ready: impl Iterator<Item = u64>) -> &'static str {
    match catalog.outage_of(zone) {
        Some(outage) if outage.is_ending => "restoring",
        Some(_) => "degraded",
        None if zone.sites.is_empty() || !is_well => "unknown",
        None if !catalog.is_safe_on(zone, ready) => "exposed",
        None if zone.is_sync() => "two sites",
        None => "one site",
    }
}

fn describe(status: &seiwal_model::Status) -> Cluster {
    let catalog = status.catalog.clone().unwrap_or_default();
    let address =
        |node: &u64| catalog.members.get(node).map_or_else(|| format!("{node:016x}"), |member| member.address());
    let mut nodes: Vec<_> = (catalog.members.iter())
        .map(|(id, member)| {
            let seen = status.nodes.get(id).cloned().unwrap_or_default();
            Node {
                id: format!("{id:016x}"),
                address: member.address(),
                site: member.site.clone(),
                state: seen.liveness().as_str_name().to_lowercase(),
                owned: status.owners.values().filter(|&owner| owner == id).count(),
                replicas: seen.reports.len(),
            }
        })
        .collect();
    nodes.sort_by(|one, other| one.address.cmp(&other.address));

    let shards = catalog.shards().map(|(table, shard)| {
        let report = |node: &u64| status.nodes.get(node)?.reports.iter().find(|report| report.shard == shard.id);
        let spare = status.nodes.keys().filter(|node| !shard.replicas.contains(node) && report(node).is_some());
        let holders: Vec<_> = shard.replicas.iter().chain(spare).map(|node| (node, report(node))).collect();
        let reports = || holders.iter().filter_map(|&(_, report)| report);
        let furthest = reports().map(|report| report.records).max().unwrap_or(0);
        let replica = |&(node, report): &(&u64, Option<&Report>)| Replica {
            node: address(node),
            role: report.map_or("absent", |report| report.role().as_str_name()).to_lowercase(),
            is_assigned: shard.replicas.contains(node),
            applied: report.and_then(|report| report.applied).map(u128::from),
            durable: report.and_then(|report| report.durable).map(u128::from),
            lag: report.map(|report| furthest - report.records),
            backlog_records: report.map(|report| report.records.saturating_sub(report.durable_records)),
            backlog_bytes: report.map(|report| report.backlog_bytes),
            fault: report.map(|report| report.fault.clone()).filter(|fault| !fault.is_empty()),
        };
        let rows = shard.rows();
        Shard {
            id: format!("{:016x}", shard.id),
            table: table.schema().table_name().to_string(),
            start: rows.start.escape_ascii().to_string(),
            end: rows.end.escape_ascii().to_string(),
            partition: format!("{:016x}", shard.partition),
            placement: shard.zone().to_string(),
            protection: protection(
                &catalog,
                shard.zone(),
                reports().count() > 0 && reports().all(|report| report.fault.is_empty()),
                holders
                    .iter()
                    .filter(|(_, report)| report.is_some_and(|one| one.role() != Role::Starting))
                    .map(|(node, _)| **node),
            ),
            owner: status.owners.get(&shard.id).map(address),
            is_splitting: table.is_splitting(shard),
            checkpoint: reports().filter_map(|report| report.checkpoint).map(u128::from).max(),
            set_aside: reports().map(|report| report.set_aside).max().unwrap_or(0),
            replicas: holders.iter().map(replica).collect(),
        }
    });
    let lost_site = catalog.outage.as_ref().map(|outage| outage.site.clone());
    Cluster {
        shards: shards.collect(),
        lost_site,
        id: catalog.cluster_id.clone(),
        nodes,
        links: Vec::new(),
        feeds: Vec::new(),
    }
}
