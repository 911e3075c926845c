use std::sync::atomic::Ordering;

use bytes::Bytes;
use seiwal_door::answers::{self, Answer};
use seiwal_model::printable;
use seiwal_model::row::Row;
use seiwal_store::Tier;
use seiwal_wire::frame::Payload;
use seiwal_wire::level::Freshness;
use seiwal_wire::mutation::SOURCE;
use seiwal_wire::{Class, Exception, attribute, cells, pb};

use super::source::Source;
use super::{Call, Reply, tables};
use crate::dispatch::is_miss;
use crate::fault::read_exception;
use crate::peers::Peer;
use crate::routes::Route;
use crate::runtime::offload;
use crate::shard::View;

pub(super) async fn get(call: &Call<'_>) -> Reply {
    let request: pb::GetCall = call.payload.decode()?;
    let found = if request.region.is_meta() {
        (true, call.node.routes.load().meta.get(&request.get)?)
    } else {
        let route = call.node.routes.load().find(&request.region)?.clone();
        read(call, &route, &request.get).await?
    };
    Ok(answers::to_get(call.caller, &request.get, found))
}

pub(super) async fn read(call: &Call<'_>, route: &Route, get: &pb::Get) -> Result<Answer, Exception> {
    check_range(route, &get.row, Class::WrongRegion)?;
    route.counts.reads.fetch_add(1, Ordering::Relaxed);
    let route = route.at(&get.row);
    if let Some(source) = attribute(&get.attributes, SOURCE) {
        let offset = Box::pin(tables::resume_point(call, &route.region.table, source)).await?;
        let mut row = Row::new(&get.row);
        row.push(b"seiwal", b"resume", 0, &offset.to_be_bytes());
        return Ok((true, row));
    }
    let mut sources = call.sources(route, Freshness::read(get.consistency(), &get.attributes)?)?;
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

async fn read_here(call: &Call<'_>, route: &Route, view: View, get: &pb::Get) -> Result<Answer, Exception> {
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

async fn read_at(call: &Call<'_>, route: &Route, peer: &Peer, get: &pb::Get) -> Result<Answer, Exception> {
    let region = pb::RegionRef::named(route.name.clone());
    let request = pb::GetCall { region, get: pb::Get { existence_only: None, ..get.clone() } };
    let reply = peer.call("Get", Payload::of(&request), true, call.deadline).await?;
    let mut row = Row::new(&get.row);
    for found in cells::read(&reply.cells) {
        row.push_cell(found?.cell);
    }
    Ok((!reply.decode::<pb::GetReply>()?.row.is_some_and(|row| row.stale()), row))
}

pub(super) fn check_range(route: &Route, row: &Bytes, class: Class) -> Result<(), Exception> {
    if route.region.contains(row) {
        return Ok(());
    }
    Err(class.because(format!("row '{}' is outside the region {}", printable(row), printable(&route.name))))
}
