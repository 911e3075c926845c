//! Gets, and the parts that they share with scans.

use bytes::Bytes;
use seiwal_client::{Class, Filter, Outcome, Row, Table};
use seiwal_model::limits::REQUEST_BYTES;
use seiwal_wire::pb;

use crate::fault::{Fault, Result};
use crate::operations::{batches, check_families, timestamp};

/// The size of a reply is checked after each batch.
const BATCH_GETS: usize = 1000;
/// What a cell takes while its reply is made, beside its bytes.
const CELL_OVERHEAD_BYTES: usize = 256;

/// Each is a family, and a qualifier unless the whole family is meant.
pub(crate) fn columns(named: impl IntoIterator<Item = (Bytes, Option<Bytes>)>) -> Result<Vec<pb::Columns>> {
    let mut columns = Vec::new();
    for (family, qualifier) in named {
        seiwal_bridge::select(&mut columns, family, qualifier);
        check_families(columns.len())?;
    }
    Ok(columns)
}

/// It includes `from` but not `to`.
pub(crate) fn times(from: i64, to: i64) -> Result<pb::Times> {
    let times = pb::Times { from: Some(timestamp(from)?), to: Some(timestamp(to)?) };
    if to < from {
        return Err(Fault::illegal(format!("the time range from {from} to {to} ends before it starts")));
    }
    Ok(times)
}

pub(crate) fn versions(most: i32) -> Result<u32> {
    positive(Some(most)).ok_or_else(|| Fault::illegal(format!("the number of versions must be positive, not {most}")))
}

/// For the fields in which zero or less stands for none.
pub(crate) fn positive(number: Option<i32>) -> Option<u32> {
    number.filter(|&number| number > 0).map(|number| number as u32)
}

pub(crate) fn filter(text: Option<Bytes>) -> Result<Option<pb::Named>> {
    Ok(text.map(Filter::parse).transpose()?.map(Filter::into_raw))
}

/// Keeps a reply within the limit of a request, unless it has only one row.
#[derive(Default)]
pub(crate) struct Budget {
    rows: usize,
    bytes: usize,
}

impl Budget {
    pub(crate) fn spend(&mut self, row: &Row) -> Result<()> {
        let cells = row.cells.iter().map(|cell| cell.family.len() + cell.qualifier.len() + cell.value.len());
        self.bytes += cells.map(|bytes| row.key.len() + bytes + CELL_OVERHEAD_BYTES).sum::<usize>();
        if self.bytes > REQUEST_BYTES && self.rows > 0 {
            let message = format!("a reply has at most {REQUEST_BYTES} bytes; ask for {} rows or fewer", self.rows);
            return Err(Fault::refusal(Class::DoNotRetry, message));
        }
        self.rows += 1;
        Ok(())
    }
}

/// An outcome for each, in order. If one fails, all do.
pub(crate) async fn get_all(table: &Table, gets: Vec<pb::Get>) -> Result<Vec<Outcome>> {
    let (mut outcomes, mut budget) = (Vec::with_capacity(gets.len()), Budget::default());
    for batch in batches(gets, BATCH_GETS)? {
        for outcome in table.raw_get(batch).await {
            let outcome = outcome?;
            budget.spend(&outcome.row)?;
            outcomes.push(outcome);
        }
    }
    Ok(outcomes)
}

pub(crate) async fn get(table: &Table, get: pb::Get) -> Result<Outcome> {
    Ok(get_all(table, vec![get]).await?.remove(0))
}
