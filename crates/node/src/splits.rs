//! Splitting a shard, on request or when it has grown too large or too busy.
//!
//! The catalog names the children, the owner seals the shard's log, and the steward then puts the children in its
//! place. Each replica starts them from its own files. The parent goes once they have copies of their own.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seiwal_model::change::Action;
use seiwal_model::refusal::Kind;
use seiwal_model::shard_call::Order;
use seiwal_model::{Catalog, Rows, Signal, printable};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use crate::Node;
use crate::changes::{SHARD_PATIENCE, wait_until};
use crate::routes::Placement;
use crate::runtime::offload;
use crate::shard::Load;

const ROUND: Duration = Duration::from_secs(2);
/// Load is judged over this many rounds.
const LOAD_ROUNDS: u32 = 30;
/// A shard this busy is worth spreading over another node.
const BUSY_ROWS_PER_SECOND: f64 = 10_000.0;
/// A shard that spends this share of the time applying writes is worth spreading over another core.
const BUSY_SHARE: f64 = 0.7;

fn is_splitting(catalog: &Catalog, id: u64) -> bool {
    catalog.shards().any(|(table, shard)| shard.id == id && table.is_splitting(shard))
}

impl Node {
    /// Splits the shard at `row`, or else in the middle of `rows`. Returns the catalog's version once both halves serve.
    pub(crate) async fn split(
        self: &Arc<Self>,
        placement: &Arc<Placement>,
        rows: Rows,
        row: Option<Bytes>,
        deadline: Instant,
    ) -> Result<u64, Exception> {
        let id = placement.entry.id;
        self.await_settled(id, deadline).await;
        // With little left to flush, the children start at once.
        self.order(placement, Order::Flush(Signal::default()), deadline).await?;
        let row = match row {
            Some(row) if rows.is_divided_by(&row) => row,
            Some(row) => return Err(Exception::invalid(format!("'{}' is not inside the region", printable(&row)))),
            None => {
                let middle = self.order(placement, Order::Middle(rows), deadline).await?.middle;
                middle.ok_or_else(|| Exception::invalid("the region has too few rows to be split"))?
            }
        };
        let mut children = vec![Default::default(), seiwal_model::Shard { start: row, ..Default::default() }];
        if placement.schema.allows_logged() {
            for child in &mut children {
                (child.partition, child.incarnation) = (placement.entry.partition, placement.entry.incarnation.clone());
            }
        }
        let verdict = self.change(None, Action::BeginSplit(seiwal_model::Shard { id, children, ..Default::default() }));
        verdict.await?.map_err(|refusal| {
            if refusal.kind() == Kind::Busy { Class::PleaseHold } else { Class::DoNotRetry }.because(refusal)
        })?;
        if !wait_until(deadline, || self.routes.load().placement(id).is_err()).await {
            return Err(Exception::invalid("the split has begun, and will end once the shard has an owner"));
        }
        self.sync_peers(deadline).await;
        let routes = self.routes.load_full();
        for child in routes.placements.values().filter(|child| child.entry.parent == id) {
            let _ = self.order(child, Order::Barrier(Signal::default()), deadline).await;
        }
        Ok(routes.catalog.version)
    }

    /// Waits for the split that made the shard to be over.
    pub(crate) async fn await_settled(&self, shard: u64, deadline: Instant) {
        let deadline = deadline.min(Instant::now() + SHARD_PATIENCE);
        wait_until(deadline, || !is_splitting(&self.routes.load().catalog, shard)).await;
    }

    pub(crate) async fn split_when_due(self: &Arc<Self>) {
        for round in (1..=LOAD_ROUNDS).cycle() {
            sleep(ROUND).await;
            let routes = self.routes.load_full();
            if routes.catalog.are_splits_off {
                continue;
            }
            let owned = routes.catalog.shards().filter(|(table, shard)| !table.disabled && !table.is_splitting(shard));
            let owned = owned.filter_map(|(table, shard)| {
                let placement = routes.placements.get(&shard.id)?.clone();
                Some((placement.owned()?.store()?, placement.schema.split_bytes()?, table.shards.len(), placement))
            });
            let (owned, catalog) = (owned.collect::<Vec<_>>(), routes.catalog.clone());
            let judge = move || {
                let is_due =
                    |(store, limit, shards, placement): (Arc<seiwal_store::Store>, u64, usize, Arc<Placement>)| {
                        let load =
                            placement.local.as_ref().filter(|_| round == LOAD_ROUNDS).map(|shard| shard.take_load());
                        let nodes = catalog.up_members_in(placement.entry.zone()).count();
                        match load.and_then(|load| busy_row(load, shards, nodes)) {
                            Some(row) if placement.entry.rows().is_divided_by(&row) => Some((placement, Some(row))),
                            _ => store
                                .size_of(&placement.entry.rows())
                                .is_ok_and(|size| size > limit)
                                .then_some((placement, None)),
                        }
                    };
                owned.into_iter().filter_map(is_due).collect::<Vec<_>>()
            };
            for (placement, row) in offload(judge).await {
                let (table, deadline) = (placement.schema.table_name(), Instant::now() + 3 * SHARD_PATIENCE);
                let cause = if row.is_some() { "load" } else { "size" };
                match self.split(&placement, placement.entry.rows(), row, deadline).await {
                    Ok(_) => tracing::info!("table {table}: split a shard for its {cause}"),
                    Err(error) => {
                        tracing::warn!("table {table}: cannot split a shard for its {cause}: {}", error.text);
                        sleep(ROUND * LOAD_ROUNDS).await;
                    }
                }
            }
        }
    }
}

/// The row that halves the load, if a split would bring in a node or a core that the table does not use yet.
fn busy_row(mut load: Load, shards: usize, nodes: usize) -> Option<Bytes> {
    let seconds = load.since.elapsed().max(ROUND * LOAD_ROUNDS).as_secs_f64();
    let cores = nodes * std::thread::available_parallelism().map_or(1, usize::from);
    let is_busy = (load.rows as f64 / seconds > BUSY_ROWS_PER_SECOND && shards < nodes)
        || (load.applying.as_secs_f64() / seconds > BUSY_SHARE && shards < cores);
    load.sample.sort_unstable();
    let median = load.sample.get(load.sample.len() / 2)?;
    (is_busy && *median > load.sample[0]).then(|| median.clone())
}
