//! `seiwal status`: the cluster as one node sees it.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use bytesize::ByteSize;
use comfy_table::presets::NOTHING;
use seiwal_log::Position;
use seiwal_model::{Catalog, Report, Role, Zone};
use seiwal_wire::frame::Payload;
use serde::Serialize;

use crate::connect::Connect;
use crate::{feed_reports, link_reports};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connect: Connect,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Cluster {
    id: String,
    /// The site that degraded tables go on without.
    lost_site: Option<String>,
    nodes: Vec<Node>,
    shards: Vec<Shard>,
    links: Vec<link_reports::Report>,
    feeds: Vec<feed_reports::Report>,
}

#[derive(Serialize)]
struct Node {
    id: String,
    address: String,
    site: String,
    state: String,
    owned: usize,
    replicas: usize,
}

#[derive(Serialize)]
struct Shard {
    id: String,
    table: String,
    /// Rows, with `\xNN` escapes; empty at the table's ends.
    start: String,
    end: String,
    partition: String,
    /// As the table's attribute has it, or `none`.
    placement: String,
    /// `one site`, `two sites`, `exposed`, `degraded` or `restoring`; `unknown` without a placement or a replica that is well.
    protection: &'static str,
    owner: Option<String>,
    is_splitting: bool,
    /// The last position that its checkpoint covers.
    checkpoint: Option<u128>,
    /// How many records, logged writes and events could not be applied.
    set_aside: u64,
    replicas: Vec<Replica>,
}

#[derive(Serialize)]
struct Replica {
    node: String,
    role: String,
    /// False for one that is kept only until its replacement is ready.
    is_assigned: bool,
    applied: Option<u128>,
    durable: Option<u128>,
    /// Records behind the replica that is furthest on.
    lag: Option<u64>,
    /// What a restart would replay.
    backlog_records: Option<u64>,
    backlog_bytes: Option<u64>,
    fault: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let mut cluster = describe(&args.connect.call("Status", Payload::default()).await?.decode()?);
    cluster.links = link_reports::reports(&args.connect).await?;
    cluster.feeds = feed_reports::reports(&args.connect).await?;
    let text = if args.json { serde_json::to_string_pretty(&cluster)? } else { render(&cluster) };
    Ok(writeln!(std::io::stdout(), "{text}")?)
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

fn render(cluster: &Cluster) -> String {
    let position = |position: Option<u128>| position.map_or("-".to_owned(), |position| Position(position).to_string());
    let nodes = cluster.nodes.iter().map(|Node { address, site, state, owned, replicas, .. }| {
        vec![address.clone(), site.clone(), state.clone(), owned.to_string(), replicas.to_string()]
    });
    let replicas =
        || cluster.shards.iter().flat_map(|shard| shard.replicas.iter().map(move |replica| (shard, replica)));
    let shards = replicas().map(|(shard, replica)| {
        let backlog = replica.backlog_bytes.map_or("-".to_owned(), |bytes| ByteSize(bytes).to_string());
        let place = [&shard.table, &shard.start, &shard.id, &replica.node, &replica.role].map(String::clone);
        let lag = replica.lag.map_or("-".to_owned(), |lag| lag.to_string());
        [&place[..], &[position(replica.applied), lag, backlog, position(shard.checkpoint)]].concat()
    });
    let faults = replicas().filter_map(|(_, replica)| Some(format!("{}: {}", replica.node, replica.fault.as_ref()?)));
    let rejects =
        cluster.shards.iter().filter(|shard| shard.set_aside > 0).map(|Shard { id, table, set_aside, .. }| {
            format!("Shard {id} has set aside {set_aside} writes or events; `seiwal log rejects {table}` lists them")
        });
    let parts = [
        format!("Cluster {}", cluster.id),
        table(&["NODE", "SITE", "STATE", "OWNS", "REPLICAS"], nodes),
        table(&["TABLE", "START", "SHARD", "NODE", "ROLE", "APPLIED", "LAG", "BACKLOG", "CHECKPOINT"], shards),
    ];
    let placed = cluster.shards.iter().filter(|shard| shard.placement != Zone::default().to_string());
    let placed: BTreeSet<_> =
        placed.map(|shard| vec![shard.table.clone(), shard.placement.clone(), shard.protection.to_owned()]).collect();
    let placed = (!placed.is_empty()).then(|| table(&["TABLE", "PLACEMENT", "PROTECTION"], placed.into_iter()));
    let outage = cluster.lost_site.iter().map(|site| format!("Site {site} was lost, and has not caught up"));
    let links = (!cluster.links.is_empty()).then(|| link_reports::render(&cluster.links));
    parts
        .into_iter()
        .chain(placed)
        .chain(links)
        .chain((!cluster.feeds.is_empty()).then(|| feed_reports::render(&cluster.feeds)))
        .chain(outage)
        .chain(faults)
        .chain(rejects)
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub(crate) fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
