//! Puts, deletes, increments and appends. A call's writes are all checked before any is sent.

use bytes::Bytes;
use prost::Message;
use seiwal_client::{Class, Condition, Mutation, Outcome, Table};
use seiwal_model::{Edit, printable};
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Kind, Value};

use crate::fault::{Fault, Result};
use crate::operations::{batches, check_families, check_size, row_key, timestamp};

const BATCH_WRITES: usize = 10_000;

/// What a delete marker covers, numbered as in both HBase's RPC and Thrift 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Version,
    Column,
    Family,
    FamilyVersion,
}

/// One kind of change to one row.
pub(crate) struct Write(pb::Mutation);

impl Write {
    /// `time` is that of the cells and markers which have none of their own. A delete with no markers is of the row.
    pub(crate) fn new(kind: Kind, row: Bytes, time: Option<i64>, attributes: Vec<pb::Named>) -> Result<Self> {
        let (row, timestamp) = (Some(row_key(row)?), time.map(timestamp).transpose()?);
        Ok(Self(pb::Mutation { row, kind: Some(kind.into()), timestamp, attributes, ..Default::default() }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.families.is_empty()
    }

    pub(crate) fn cell(&mut self, family: &[u8], qualifier: Bytes, value: Bytes, time: Option<i64>) -> Result<()> {
        Edit::check_size(self.0.row(), &qualifier, value.len()).map_err(Fault::Illegal)?;
        self.add(family, time, Value { qualifier: Some(qualifier), value: Some(value), ..Default::default() })
    }

    pub(crate) fn amount(&mut self, family: &[u8], qualifier: Bytes, amount: i64) -> Result<()> {
        self.cell(family, qualifier, Bytes::copy_from_slice(&amount.to_be_bytes()), None)
    }

    pub(crate) fn marker(
        &mut self,
        scope: Scope,
        family: &[u8],
        qualifier: Option<Bytes>,
        time: Option<i64>,
    ) -> Result<()> {
        let qualifier = qualifier.filter(|_| matches!(scope, Scope::Version | Scope::Column));
        self.add(family, time, Value { qualifier, delete_scope: Some(scope as i32), ..Default::default() })
    }

    fn add(&mut self, family: &[u8], time: Option<i64>, value: Value) -> Result<()> {
        self.0.add(family, Value { timestamp: time.map(timestamp).transpose()?, ..value });
        check_families(self.0.families.len())
    }

    pub(crate) async fn apply(self, table: &Table) -> Result<Outcome> {
        apply_to_row(table, &self.0.row.clone().unwrap_or_default(), vec![self], None).await
    }
}

/// Applies all or none.
pub(crate) async fn apply_to_row(
    table: &Table,
    row: &[u8],
    writes: Vec<Write>,
    condition: Option<Condition>,
) -> Result<Outcome> {
    let parts: Vec<_> = writes.into_iter().map(|write| write.0).collect();
    if let Some(other) = parts.iter().find(|part| part.row() != row) {
        let message = format!("the call is for row '{}', but changes '{}'", printable(row), printable(other.row()));
        return Err(Fault::refusal(Class::DoNotRetry, message));
    }
    if parts.is_empty() {
        return Err(Fault::illegal("the call has no mutations"));
    }
    // Each part gets an index and a length.
    check_size(parts.iter().map(|part| part.encoded_len() + 16).sum(), "the changes to one row")?;
    Ok(table.write(condition.into_iter().fold(Mutation::raw(parts, None, None), Mutation::only_if)).await?)
}

/// Each is applied by itself, so a failure may leave some applied.
pub(crate) async fn apply_all(table: &Table, writes: Vec<Write>) -> Result<()> {
    let (count, mut is_repeatable) = (writes.len(), true);
    for batch in batches(writes.into_iter().map(|write| write.0).collect(), BATCH_WRITES)? {
        let batch: Vec<_> = batch.into_iter().map(|part| Mutation::raw(vec![part], None, None)).collect();
        is_repeatable &= count == 1 || !batch.iter().any(Mutation::depends_on_row);
        let faults = table.write_many(batch).await.into_iter().filter_map(|result| result.err().map(Fault::from));
        // One that another try cannot mend, if there is one.
        let Some(mut fault) = faults.min_by_key(|fault| matches!(fault, Fault::Io { can_retry: true, .. })) else {
            continue;
        };
        if let (Fault::Io { message, .. }, 2..) = (&mut fault, count) {
            message.push_str(&format!(" (others of the call's {count} writes may have been applied)"));
        }
        return Err(if is_repeatable { fault } else { fault.without_retry() });
    }
    Ok(())
}
