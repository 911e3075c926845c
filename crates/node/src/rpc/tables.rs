//! Questions about a whole table, which each of its shards has a part in answering.

use std::sync::atomic::Ordering;

use futures_util::future::try_join_all;
use seiwal_cluster::catalog;
use seiwal_model::log_map::Target;
use seiwal_model::shard_call::Order;
use seiwal_model::{LogMap, Rejects, ShardReply, Signal, Table, TableName};
use seiwal_wire::Exception;

use super::Call;
use super::master::refused;
use crate::routes::Routes;

/// Has the owner of each of the table's shards carry out `order`.
pub(super) async fn ask_all(
    call: &Call<'_>,
    routes: &Routes,
    table: &Table,
    order: Order,
) -> Result<Vec<ShardReply>, Exception> {
    let mut asks = Vec::new();
    for placement in routes.placements_of(table) {
        asks.push(call.node.order(placement, order.clone(), call.deadline));
    }
    try_join_all(asks).await
}

pub(super) async fn log_map(call: &Call<'_>, name: &TableName) -> Result<LogMap, Exception> {
    let (routes, config) = (call.node.routes.load_full(), &call.node.context.config);
    let table = catalog::table(&routes.catalog, name).map_err(refused)?;
    let mut map = LogMap {
        log: config.log.clone(),
        schema: table.schema.clone(),
        is_disabled: table.disabled,
        targets: Vec::new(),
        zone: table.zone().name(&config.cluster),
        sites: table.zone().sites.clone(),
    };
    if table.schema().allows_logged() {
        // A write that reached a partition before the schema did would be set aside.
        if !routes.placements_of(table).all(|placement| placement.is_aligned.load(Ordering::Relaxed)) {
            ask_all(call, &routes, table, Order::Align(Signal::default())).await?;
            routes.placements_of(table).for_each(|placement| placement.is_aligned.store(true, Ordering::Relaxed));
        }
        let targets = routes.placements_of(table).map(|placement| Target {
            rows: Some(placement.entry.partition_rows()),
            partition: config.shard_partition(placement.entry.partition),
            mark: Some(placement.mark(None)),
        });
        map.targets = targets.collect();
        map.targets.dedup_by(|one, other| one.partition == other.partition);
    }
    Ok(map)
}

pub(super) async fn rejects(call: &Call<'_>, name: &TableName) -> Result<Rejects, Exception> {
    let routes = call.node.routes.load_full();
    let table = catalog::table(&routes.catalog, name).map_err(refused)?;
    let mut all = Rejects::default();
    for one in ask_all(call, &routes, table, Order::Rejects(Signal::default()))
        .await?
        .into_iter()
        .filter_map(|reply| reply.rejects)
    {
        all.count += one.count;
        all.rejects.extend(one.rejects);
    }
    Ok(all)
}

pub(super) async fn resume_point(call: &Call<'_>, name: &TableName, source: &[u8]) -> Result<u64, Exception> {
    let routes = call.node.routes.load_full();
    let table = catalog::table(&routes.catalog, name).map_err(refused)?;
    let replies = ask_all(call, &routes, table, Order::Resume(source.to_vec().into())).await?;
    Ok(replies.iter().map(|reply| reply.resume).max().unwrap_or(0))
}
