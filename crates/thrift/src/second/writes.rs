//! Puts, deletes, increments and appends, with and without conditions.

use bytes::Bytes;
use seiwal_client::{Condition, Relation};
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::Kind;

use super::reads::{Column, ColumnValue, RowResult};
use crate::Door;
use crate::fault::{Fault, Result};
use crate::operations::{self, Attributes, cell_security};
use crate::wire::{Call, methods, structs};
use crate::writes::{Scope, Write, apply_all, apply_to_row};

const SCOPES: [Scope; 4] = [Scope::Version, Scope::Column, Scope::Family, Scope::FamilyVersion];
/// For each operator of the service, which puts the operand on the left, the stored value's relation to it.
const RELATIONS: [Relation; 6] = [
    Relation::Greater,
    Relation::GreaterOrEqual,
    Relation::Equal,
    Relation::NotEqual,
    Relation::LessOrEqual,
    Relation::Less,
];

structs! {
    Visibility { 1 expression: Bytes = Bytes::new() }
    Put {
        1 row: Bytes,
        2 cells: Vec<ColumnValue>,
        3 timestamp: Option<i64>,
        5 attributes: Attributes,
        7 visibility: Option<Visibility>,
    }
    Delete {
        1 row: Bytes,
        2 columns: Option<Vec<Column>>,
        3 timestamp: Option<i64>,
        4 scope: i32 = Scope::Column as i32,
        6 attributes: Attributes,
        8 visibility: Option<Visibility>,
    }
    Amount { 1 family: Bytes, 2 qualifier: Bytes, 3 amount: i64 = 1 }
    Increment {
        1 row: Bytes,
        2 amounts: Vec<Amount>,
        4 attributes: Attributes,
        6 visibility: Option<Visibility>,
        7 wants_result: bool = true,
    }
    Append {
        1 row: Bytes,
        2 cells: Vec<ColumnValue>,
        3 attributes: Attributes,
        5 visibility: Option<Visibility>,
        6 wants_result: bool = true,
    }
    /// A union.
    Change { 1 put: Option<Put>, 2 delete: Option<Delete> }
    RowChanges { 1 row: Bytes, 2 changes: Vec<Change> }
}

pub(super) async fn answer(door: &Door, call: &mut Call<'_>) -> Result<()> {
    methods! { call;
        "put" (1 table: Bytes, 2 put: Put) => put.write()?.apply(&door.table(&table)?).await.map(drop)?,
        "putMultiple" (1 table: Bytes, 2 puts: Vec<Put>) => {
            let puts = puts.into_iter().map(Put::write).collect::<Result<_>>()?;
            apply_all(&door.table(&table)?, puts).await?
        },
        "deleteSingle" (1 table: Bytes, 2 delete: Delete) =>
            delete.write()?.apply(&door.table(&table)?).await.map(drop)?,
        // The list is of those that failed, and any failure is an exception instead.
        "deleteMultiple" (1 table: Bytes, 2 deletes: Vec<Delete>) => {
            let deletes = deletes.into_iter().map(Delete::write).collect::<Result<_>>()?;
            apply_all(&door.table(&table)?, deletes).await.map(|()| Vec::<Delete>::new())?
        },
        "increment" (1 table: Bytes, 2 increment: Increment) =>
            RowResult::from(increment.write()?.apply(&door.table(&table)?).await?),
        "append" (1 table: Bytes, 2 append: Append) =>
            RowResult::from(append.write()?.apply(&door.table(&table)?).await?),
        "mutateRow" (1 table: Bytes, 2 all: RowChanges) =>
            apply_to_row(&door.table(&table)?, &all.row.clone(), all.writes()?, None).await.map(drop)?,

        "checkAndPut" (
            1 table: Bytes, 2 row: Bytes, 3 family: Bytes, 4 qualifier: Bytes, 5 value: Bytes = Bytes::new(), 6 put: Put
        ) => only_if(door, &table, &row, Condition::equals(family, qualifier, value), vec![put.write()?]).await?,
        "checkAndDelete" (
            1 table: Bytes, 2 row: Bytes, 3 family: Bytes, 4 qualifier: Bytes, 5 value: Bytes = Bytes::new(),
            6 delete: Delete
        ) => only_if(door, &table, &row, Condition::equals(family, qualifier, value), vec![delete.write()?]).await?,
        "checkAndMutate" (
            1 table: Bytes, 2 row: Bytes, 3 family: Bytes, 4 qualifier: Bytes, 5 operator: i32,
            6 value: Bytes = Bytes::new(), 7 all: RowChanges
        ) => {
            let condition = Condition::new(family, qualifier, numbered(&RELATIONS, operator, "comparison")?, value);
            only_if(door, &table, &row, condition, all.writes()?).await?
        },

        _ => Box::pin(super::admin::answer(door, call)).await,
    }
}

async fn only_if(door: &Door, table: &[u8], row: &[u8], condition: Condition, writes: Vec<Write>) -> Result<bool> {
    Ok(apply_to_row(&door.table(table)?, row, writes, Some(condition)).await?.is_applied)
}

/// The member of an enum.
pub(super) fn numbered<T: Copy>(members: &[T], number: i32, what: &str) -> Result<T> {
    let member = usize::try_from(number).ok().and_then(|number| members.get(number));
    member.copied().ok_or_else(|| Fault::illegal(format!("{number} is no {what}")))
}

fn attributes(given: Attributes, visibility: Option<Visibility>, wants_result: bool) -> Result<Vec<pb::Named>> {
    if visibility.is_some_and(|visibility| !visibility.expression.is_empty()) {
        return Err(cell_security("cellVisibility"));
    }
    let mut attributes = operations::attributes(given)?;
    attributes.extend((!wants_result).then(|| pb::Named::new("_rr_", &[0][..])));
    Ok(attributes)
}

fn with_cells(mut write: Write, cells: Vec<ColumnValue>, keeps_times: bool) -> Result<Write> {
    for ColumnValue { family, qualifier, value, timestamp, tags, .. } in cells {
        if tags.is_some_and(|tags| !tags.is_empty()) {
            return Err(cell_security("a cell's tags"));
        }
        write.cell(&family, qualifier, value, timestamp.filter(|_| keeps_times))?;
    }
    if write.is_empty() { Err(Fault::illegal("the write has no columns")) } else { Ok(write) }
}

impl Put {
    fn write(self) -> Result<Write> {
        let attributes = attributes(self.attributes, self.visibility, true)?;
        with_cells(Write::new(Kind::Put, self.row, self.timestamp, attributes)?, self.cells, true)
    }
}

impl Append {
    fn write(self) -> Result<Write> {
        let attributes = attributes(self.attributes, self.visibility, self.wants_result)?;
        with_cells(Write::new(Kind::Append, self.row, None, attributes)?, self.cells, false)
    }
}

impl Increment {
    fn write(self) -> Result<Write> {
        let attributes = attributes(self.attributes, self.visibility, self.wants_result)?;
        let mut write = Write::new(Kind::Increment, self.row, None, attributes)?;
        self.amounts.into_iter().try_for_each(|one| write.amount(&one.family, one.qualifier, one.amount))?;
        Ok(write)
    }
}

impl Delete {
    fn write(self) -> Result<Write> {
        // As in HBase, the delete's own timestamp counts only without a list of columns.
        let time = self.timestamp.filter(|_| self.columns.is_none());
        let mut write = Write::new(Kind::Delete, self.row, time, attributes(self.attributes, self.visibility, true)?)?;
        for Column { family, qualifier, timestamp } in self.columns.unwrap_or_default() {
            let scope = numbered(&SCOPES, self.scope, "type of delete")?;
            if scope == Scope::FamilyVersion && timestamp.is_none() {
                return Err(Fault::illegal("a delete of a family's version needs a timestamp"));
            }
            write.marker(scope, &family, qualifier, timestamp)?;
        }
        Ok(write)
    }
}

impl RowChanges {
    fn writes(self) -> Result<Vec<Write>> {
        let write = |change| match change {
            Change { put: Some(put), delete: None } => put.write(),
            Change { put: None, delete: Some(delete) } => delete.write(),
            _ => Err(Fault::illegal("a mutation is either a put or a delete")),
        };
        self.changes.into_iter().map(write).collect()
    }
}
