//! Splitting, merging and moving on request. A region moves together with the others of its shard.

use std::sync::Arc;

use seiwal_model::change::Action;
use seiwal_model::{Catalog, Move, Regroup, printable};
use seiwal_wire::region::Region;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::{Instant, sleep};

use super::changes::nonce;
use super::{change, hold_if_busy};
use crate::changes::{SHARD_PATIENCE, wait_until};
use crate::peers::PERIOD;
use crate::routes::Route;
use crate::rpc::Call;

fn find(call: &Call<'_>, region: &pb::RegionRef) -> Result<Arc<Route>, Exception> {
    let unknown = || Class::UnknownRegion.because(format!("no enabled table has a region {}", printable(&region.name)));
    call.node.routes.load().find(region).ok().filter(|route| route.region.replica == 0).cloned().ok_or_else(unknown)
}

pub(super) async fn split(call: &Call<'_>) -> Result<u64, Exception> {
    let pb::SplitCall { region, row } = call.payload.decode()?;
    let (name, _) = Region::from(region).names();
    let route = find(call, &pb::RegionRef::named(name))?;
    if call.node.routes.load().catalog.are_splits_off {
        return Err(Exception::invalid("splits are switched off"));
    }
    let row = row.filter(|row| !row.is_empty());
    let piece = match &row {
        Some(row) => route.at(row),
        None => route.pieces().nth(route.pieces().count() / 2).unwrap_or(&route),
    };
    let start = piece.region.start.clone();
    if start != route.region.start && row.as_ref().is_none_or(|row| *row == start) {
        let regions = vec![seiwal_model::Region { start, id: route.region.id }];
        return change(call, None, Action::Divide(Regroup { table: Some(route.region.table.clone()), regions })).await;
    }
    call.node.split(&piece.placement, piece.region.rows(), row, call.deadline).await.map_err(hold_if_busy)
}

pub(super) async fn merge(call: &Call<'_>) -> Result<u64, Exception> {
    let request: pb::MergeCall = call.payload.decode()?;
    let (nonce, catalog) = (nonce(request.nonce_group(), request.nonce()), call.node.routes.load().catalog.clone());
    let mut order = Regroup::default();
    // The regions of a repeat are gone, and the catalog has its answer.
    for region in request.regions.iter().filter(|_| catalog.receipts.iter().all(|receipt| receipt.nonce != nonce)) {
        let Region { table, start, id, .. } = find(call, region)?.region.clone();
        if *order.table.get_or_insert_with(|| table.clone()) != table {
            return Err(Exception::invalid("regions of different tables cannot be merged"));
        }
        order.regions.push(seiwal_model::Region { start, id });
    }
    change(call, nonce, Action::Merge(order)).await
}

const SPLITS: i32 = 0;

pub(super) fn is_on(catalog: &Catalog, switch: i32) -> u64 {
    u64::from(!if switch == SPLITS { catalog.are_splits_off } else { catalog.are_merges_off })
}

/// Returns how the switches stood.
pub(super) async fn switch(call: &Call<'_>, catalog: &Catalog) -> Result<pb::Scalars, Exception> {
    let request: pb::SwitchCall = call.payload.decode()?;
    for &switch in &request.switches {
        let action = if switch == SPLITS { Action::SwitchSplits } else { Action::SwitchMerges };
        change(call, None, action(request.is_on)).await?;
    }
    Ok(pb::Scalars { values: request.switches.iter().map(|&switch| is_on(catalog, switch)).collect() })
}

pub(super) async fn move_to(call: &Call<'_>) -> Result<(), Exception> {
    let request: pb::MoveCall = call.payload.decode()?;
    let shards: Vec<_> = find(call, &request.region)?.pieces().map(|piece| piece.placement.entry.id).collect();
    let node = request.server.map_or(Ok(0), |server| {
        let (catalog, address) = (call.node.routes.load().catalog.clone(), server.address());
        let member = catalog.members.iter().find(|(_, member)| member.address().eq_ignore_ascii_case(&address));
        member.map(|(&id, _)| id).ok_or_else(|| Exception::invalid(format!("no node has the address {address}")))
    })?;
    for shard in shards {
        move_shard(call, shard, node).await?;
    }
    Ok(())
}

/// Returns when the node owns the shard, or after a while if its replica is still being built.
async fn move_shard(call: &Call<'_>, shard: u64, node: u64) -> Result<(), Exception> {
    call.node.await_settled(shard, call.deadline).await;
    change(call, None, Action::Move(Move { shard, node })).await?;
    let has_moved = || {
        call.node.routes.load().placement(shard).ok().is_none_or(|placement| {
            placement.holders().owner().map(|owner| &owner.node) == placement.entry.replicas.first()
        })
    };
    wait_until(call.deadline.min(Instant::now() + SHARD_PATIENCE), has_moved).await;
    // Time for whichever node the client asks next to hear of it.
    sleep(2 * PERIOD).await;
    Ok(())
}
