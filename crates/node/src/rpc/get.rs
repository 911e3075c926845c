use bytes::Bytes;
use seiwal_model::printable;
use seiwal_model::row::Row;
use seiwal_store::Tier;
use seiwal_wire::cells::{self, Results};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};

use super::source::Source;
use super::{Call, Reply, meta};
use crate::dispatch::is_miss;
use crate::fault::read_exception;
use crate::peers::Peer;
use crate::routes::Route;
use crate::runtime::offload;
use crate::shard::View;

/// Whether the row is sure to be current, and its cells.
pub(super) type Found = (bool, Row);

pub(super) async fn get(call: &Call<'_>) -> Reply {
    let request: pb::GetCall = call.payload.decode()?;
    let found = if meta::is_meta(&request.region) {
        (true, call.node.routes.load().meta.get(&request.get)?)
    } else {
        let route = call.node.routes.load().find(&request.region)?.clone();
        call.redirect(&route)?;
        read(call, &route, &request.get).await?
    };
    let mut results = Results::new(call.caller.uses_cell_blocks);
    let reply = pb::GetReply { row: Some(result(&mut results, &request.get, &found)) };
    Ok(Payload::new(&reply, results.into_block()))
}

pub(super) async fn read(call: &Call<'_>, route: &Route, get: &pb::Get) -> Result<Found, Exception> {
    check_range(route, &get.row, Class::WrongRegion)?;
    let mut sources = call.sources(route, get.consistency());
    loop {
        let found = match sources.next().await? {
            Source::Here(view) => read_here(call, route, view, get).await,
            Source::At(peer) => Box::pin(read_at(call, route, &peer, get)).await,
        };
        if !is_miss(&found) {
            return found;
        }
    }
}

async fn read_here(call: &Call<'_>, route: &Route, view: View, get: &pb::Get) -> Result<Found, Exception> {
    route.placement.local.as_ref().inspect(|shard| shard.note(&get.row));
    let clock_ms = call.node.context.peers.clock_ms();
    let row = match view.store.get(&get.row, get.query()?, clock_ms, Tier::Memory) {
        Err(seiwal_store::Error::NotInMemory) => {
            let (store, row, query) = (view.store.clone(), get.row.clone(), get.query()?);
            offload(move || store.get(&row, query, clock_ms, Tier::Disk)).await
        }
        found => found,
    };
    view.confirm()?;
    Ok((!view.is_stale(), row.map_err(read_exception)?))
}

async fn read_at(call: &Call<'_>, route: &Route, peer: &Peer, get: &pb::Get) -> Result<Found, Exception> {
    let region = pb::RegionRef { form: 1, name: route.name.clone() };
    let request = pb::GetCall { region, get: pb::Get { existence_only: None, ..get.clone() } };
    let reply = peer.call("Get", Payload::of(&request), true, call.deadline).await?;
    let mut row = Row::new(&get.row);
    for found in cells::read(&reply.cells) {
        let cell = found?.cell;
        row.push(cell.family, cell.qualifier, cell.timestamp, cell.value);
    }
    Ok((!reply.decode::<pb::GetReply>()?.row.is_some_and(|row| row.stale()), row))
}

pub(super) fn result(results: &mut Results, get: &pb::Get, (is_current, row): &Found) -> pb::Row {
    let stale = (!is_current).then_some(true);
    if get.existence_only() {
        return pb::Row { exists: Some(!row.is_empty()), stale, ..pb::Row::default() };
    }
    pb::Row { stale, ..results.add(row, row.len()) }
}

pub(super) fn check_range(route: &Route, row: &Bytes, class: Class) -> Result<(), Exception> {
    if route.region.contains(row) {
        return Ok(());
    }
    Err(class.because(format!("row '{}' is outside the region {}", printable(row), printable(&route.name))))
}
