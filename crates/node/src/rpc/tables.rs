//! Questions about a whole table, which each of its shards has a part in answering.

use std::sync::atomic::Ordering;

use seiwal_cluster::catalog;
use seiwal_model::log_map::Target;
use seiwal_model::shard_call::Order;
use seiwal_model::{LogMap, Mark, Rejects, Signal, TableName};
use seiwal_wire::Exception;

use super::Call;
use crate::fault::refused;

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
            call.node.order_all(name, Order::Align(Signal::default()), call.deadline).await?;
            routes.placements_of(table).for_each(|placement| placement.is_aligned.store(true, Ordering::Relaxed));
        }
        let targets = routes.placements_of(table).map(|placement| Target {
            rows: Some(placement.entry.partition_rows()),
            partition: config.shard_partition(placement.entry.partition),
            mark: Some(Mark {
                rows: placement.schema.linkage.as_ref().map(|_| placement.entry.partition_rows()),
                ..placement.mark(None, 0)
            }),
        });
        map.targets = targets.collect();
        map.targets.dedup_by(|one, other| one.partition == other.partition);
    }
    Ok(map)
}

pub(super) async fn rejects(call: &Call<'_>, name: &TableName) -> Result<Rejects, Exception> {
    let mut all = Rejects::default();
    for one in call
        .node
        .order_all(name, Order::Rejects(Signal::default()), call.deadline)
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
    let replies = call.node.order_all(name, Order::Resume(source.to_vec().into()), call.deadline).await?;
    Ok(replies.iter().map(|reply| reply.resume).max().unwrap_or(0))
}
