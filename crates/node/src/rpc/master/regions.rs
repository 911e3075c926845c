//! Splitting and moving on request. A region moves together with the others of its shard.

use std::sync::Arc;

use seiwal_model::change::Action;
use seiwal_model::{Move, Rows, printable};
use seiwal_wire::region::Region;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::{Instant, sleep};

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
    let rows = Rows { start: route.region.start.clone(), end: route.region.end.clone() };
    let row = row.filter(|row| !row.is_empty());
    call.node.split(&route.placement, rows, row, call.deadline).await.map_err(hold_if_busy)
}

/// Returns when the node owns the shard, or after a while if its replica is still being built.
pub(super) async fn move_to(call: &Call<'_>) -> Result<(), Exception> {
    let request: pb::MoveCall = call.payload.decode()?;
    let shard = find(call, &request.region)?.placement.entry.id;
    let node = request.server.map_or(Ok(0), |server| {
        let (catalog, address) = (call.node.routes.load().catalog.clone(), server.address());
        let member = catalog.members.iter().find(|(_, member)| member.address().eq_ignore_ascii_case(&address));
        member.map(|(&id, _)| id).ok_or_else(|| Exception::invalid(format!("no node has the address {address}")))
    })?;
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
