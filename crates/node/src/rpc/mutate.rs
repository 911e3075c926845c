use std::sync::atomic::Ordering;

use bytes::Bytes;
use seiwal_door::{answers, meta};
use seiwal_model::linkage::standby_refusal;
use seiwal_model::outcome::Verdict;
use seiwal_model::row::Row;
use seiwal_model::{Mutation, Outcome, TableName};
use seiwal_wire::{Class, Exception, cells, mutation, pb};

use super::get::check_range;
use super::{Call, Reply};
use crate::Fault;
use crate::routes::Route;

pub(super) async fn mutate(call: &Call<'_>) -> Reply {
    let request: pb::MutateCall = call.payload.decode()?;
    meta::refuse_write(&request.region)?;
    let route = call.node.routes.load().find(&request.region)?.clone();
    call.redirect(&route)?;
    let block = cells::take(&mut call.payload.cells.clone(), request.mutation.cells_in_block())?;
    let mutation = prepare(&route, &[(&request.mutation, &block)], request.condition.as_ref(), request.nonce_group())?;
    let key = mutation.row.clone();
    let outcome = call.node.write_rows(&route.at(&key).placement, vec![mutation], call.deadline).await?.pop();
    Ok(answers::to_mutate(call.caller, &request.mutation, &conclude(&route, &key, outcome)?))
}

/// Checks all that can be checked before the log.
pub(super) fn prepare(
    route: &Route,
    parts: &[(&pb::Mutation, &Bytes)],
    condition: Option<&pb::Condition>,
    nonce_group: u64,
) -> Result<Mutation, Exception> {
    if route.is_read_only {
        if route.placement.schema.mapping().is_some() {
            return Err(over_a_topic(&route.region.table));
        }
        let replica = if route.region.replica > 0 { "this replica of " } else { "" };
        return Err(Exception::invalid(format!("{replica}table '{}' is read only", route.region.table)));
    }
    let mutation = mutation::build(&route.placement.schema, parts, condition, nonce_group)?;
    check_range(route, &mutation.row, Class::FailedSanityCheck)?;
    route.counts.writes.fetch_add(1, Ordering::Relaxed);
    Ok(mutation)
}

pub(super) fn over_a_topic(table: &TableName) -> Exception {
    Exception::invalid(format!("table '{table}' is over a topic, and takes no other writes"))
}

/// Fails unless the mutation was applied, or its condition did not hold.
pub(super) fn accepted(table: &TableName, outcome: Result<Outcome, Fault>) -> Result<Outcome, Exception> {
    let outcome = outcome?;
    match outcome.verdict() {
        Verdict::NoSuchFamily => Err(Class::NoSuchFamily.because(outcome.reason)),
        Verdict::Invalid => Err(Exception::invalid(outcome.reason)),
        Verdict::Standby => Err(Exception::invalid(standby_refusal(table))),
        Verdict::NotHome => Err(Class::TooBusy.because("the table has just been linked")),
        _ => Ok(outcome),
    }
}

/// Whether the condition held, and the results of increments and appends in the order of a row.
pub(super) fn conclude(
    route: &Route,
    key: &[u8],
    outcome: Option<Result<Outcome, Fault>>,
) -> Result<(bool, Row), Exception> {
    let outcome = outcome.ok_or_else(|| Exception::invalid("the mutation has no outcome"))?;
    let outcome = accepted(&route.region.table, outcome)?;
    match outcome.verdict() {
        verdict if outcome.cells.is_empty() => Ok((verdict == Verdict::Applied, Row::default())),
        _ => {
            let named = outcome
                .cells
                .iter()
                .rev()
                .filter_map(|cell| Some((&route.placement.schema.family_by_id(cell.family)?.name, cell)));
            let mut cells: Vec<_> = named.collect();
            cells.sort_by_key(|&(family, cell)| (family, &cell.qualifier));
            cells.dedup_by_key(|&mut (family, cell)| (family, &cell.qualifier));
            let mut row = Row::new(key);
            for (family, cell) in cells {
                row.push(family, &cell.qualifier, cell.timestamp(), &cell.value);
            }
            Ok((true, row))
        }
    }
}
