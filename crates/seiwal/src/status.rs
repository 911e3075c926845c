//! `seiwal status`: the cluster as one node sees it.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use bytesize::ByteSize;
use comfy_table::presets::NOTHING;
use seiwal_log::Position;
use seiwal_model::Zone;

use crate::connect::Connect;
use crate::overview::{self, Cluster, Node, Shard};
use crate::{feed_reports, link_reports};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connect: Connect,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let cluster = overview::read(&args.connect).await?;
    let text = if args.json { serde_json::to_string_pretty(&cluster)? } else { render(&cluster) };
    Ok(writeln!(std::io::stdout(), "{text}")?)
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
