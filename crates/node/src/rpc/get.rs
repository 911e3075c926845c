use bytes::Bytes;
use seiwal_model::printable;
use seiwal_model::row::Row;
use seiwal_store::Tier;
use seiwal_wire::cells::Results;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};

use super::{Call, Reply, meta};
use crate::fault::read_exception;
use crate::routes::Route;
use crate::runtime::{clock_ms, offload};

pub(super) async fn get(call: &Call<'_>) -> Reply {
    let request: pb::GetCall = call.payload.decode()?;
    let row = if meta::is_meta(&request.region) {
        call.node.routes.load().meta.get(&request.get)?
    } else {
        let route = call.node.routes.load().find(&request.region)?.clone();
        read(call, &route, &request.get).await?
    };
    let mut results = Results::new(call.peer.uses_cell_blocks);
    let reply = pb::GetReply { row: Some(result(&mut results, &request.get, &row)) };
    Ok(Payload::new(&reply, results.into_block()))
}

pub(super) async fn read(call: &Call<'_>, route: &Route, get: &pb::Get) -> Result<Row, Exception> {
    check_range(route, &get.row, Class::WrongRegion)?;
    let store = route.shard.readable(call.deadline).await?;
    match store.get(&get.row, get.query()?, clock_ms(), Tier::Memory) {
        Err(seiwal_store::Error::NotInMemory) => {
            let (store, row, query) = (store.clone(), get.row.clone(), get.query()?);
            offload(move || store.get(&row, query, clock_ms(), Tier::Disk)).await
        }
        found => found,
    }
    .map_err(read_exception)
}

pub(super) fn result(results: &mut Results, get: &pb::Get, row: &Row) -> pb::Row {
    if get.existence_only() {
        return pb::Row { exists: Some(!row.is_empty()), ..pb::Row::default() };
    }
    results.add(row, row.len())
}

pub(super) fn check_range(route: &Route, row: &Bytes, class: Class) -> Result<(), Exception> {
    if route.region.contains(row) {
        return Ok(());
    }
    Err(class.because(format!("row '{}' is outside the region {}", printable(row), printable(&route.region.names().0))))
}
