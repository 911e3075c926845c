//! Puts, deletes, counters and appends.

use std::collections::BTreeMap;

use bytes::Bytes;
use seiwal_bridge::split_column;
use seiwal_client::{Class, Condition};
use seiwal_model::printable;
use seiwal_wire::pb::mutation::Kind;

use super::reads::Version;
use crate::Door;
use crate::fault::{Fault, Result};
use crate::operations::{Attributes, attributes, check_copies};
use crate::wire::{Call, methods, structs};
use crate::writes::{Scope, Write, apply_all, apply_to_row};

structs! {
    Change { 1 is_delete: bool = false, 2 column: Bytes, 3 value: Bytes = Bytes::new() }
    RowChanges { 1 row: Bytes, 2 changes: Vec<Change> }
    Increment { 1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 amount: i64 = 0 }
    Append { 1 table: Bytes, 2 row: Bytes, 3 columns: Vec<Bytes>, 4 values: Vec<Bytes> }
}

/// Which go first when a call has both puts and deletes. HBase has it one way for a row and the other for several.
enum First {
    Deletes,
    Puts,
}

pub(super) async fn answer(door: &Door, call: &mut Call<'_>) -> Result<()> {
    methods! { call;
        "mutateRow" (1 table: Bytes, 2 row: Bytes, 3 changes: Vec<Change>, 4 with: Attributes) =>
            mutate(door, &table, vec![RowChanges { row, changes }], None, with, First::Deletes).await?,
        "mutateRowTs" (1 table: Bytes, 2 row: Bytes, 3 changes: Vec<Change>, 4 time: i64, 5 with: Attributes) =>
            mutate(door, &table, vec![RowChanges { row, changes }], Some(time), with, First::Deletes).await?,
        "mutateRows" (1 table: Bytes, 2 rows: Vec<RowChanges>, 3 with: Attributes) =>
            mutate(door, &table, rows, None, with, First::Puts).await?,
        "mutateRowsTs" (1 table: Bytes, 2 rows: Vec<RowChanges>, 3 time: i64, 4 with: Attributes) =>
            mutate(door, &table, rows, Some(time), with, First::Puts).await?,

        "deleteAll" (1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 with: Attributes) =>
            delete(door, &table, row, Some(column), None, with).await?,
        "deleteAllTs" (1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 time: i64, 5 with: Attributes) =>
            delete(door, &table, row, Some(column), Some(time), with).await?,
        "deleteAllRow" (1 table: Bytes, 2 row: Bytes, 3 with: Attributes) =>
            delete(door, &table, row, None, None, with).await?,
        "deleteAllRowTs" (1 table: Bytes, 2 row: Bytes, 3 time: i64, 4 with: Attributes) =>
            delete(door, &table, row, None, Some(time), with).await?,

        "atomicIncrement" (1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 amount: i64) => {
            let (family, qualifier) = split_column(&column);
            let qualifier = qualifier.unwrap_or_default();
            let counted = counter(row, &family, qualifier.clone(), amount)?.apply(&door.table(&table)?).await?;
            let missing = || Fault::refusal(Class::DoNotRetry, "the increment returned no counter");
            counted.row.counter(family, qualifier).ok_or_else(missing)?
        },
        "increment" (1 increment: Increment) => increment_all(door, vec![increment]).await?,
        // Those of another table may have been applied, and would be again.
        "incrementRows" (1 increments: Vec<Increment>) =>
            increment_all(door, increments).await.map_err(Fault::without_retry)?,
        "append" (1 suffixes: Append) => append(door, suffixes).await?,

        "checkAndPut" (
            1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 5 expected: Bytes = Bytes::new(), 6 change: Change,
            7 with: Attributes
        ) => {
            let (family, qualifier) = one_column(&column)?;
            let condition = Some(Condition::equals(family, qualifier, expected));
            if change.is_delete {
                return Err(Fault::illegal("checkAndPut cannot delete"));
            }
            let mut put = Write::new(Kind::Put, row.clone(), None, attributes(with)?)?;
            add_cell(&mut put, &change.column, change.value)?;
            apply_to_row(&door.table(&table)?, &row, vec![put], condition).await?.is_applied
        },

        _ => Box::pin(super::admin::answer(door, call)).await,
    }
}

fn one_column(column: &Bytes) -> Result<(Bytes, Bytes)> {
    let (family, qualifier) = split_column(column);
    let bare = || Fault::illegal(format!("the column '{}' is not family:qualifier", printable(column)));
    Ok((family, qualifier.ok_or_else(bare)?))
}

fn add_cell(write: &mut Write, column: &Bytes, value: Bytes) -> Result<()> {
    let (family, qualifier) = one_column(column)?;
    write.cell(&family, qualifier, value, None)
}

fn add_marker(delete: &mut Write, column: &Bytes) -> Result<()> {
    let (family, qualifier) = split_column(column);
    delete.marker(if qualifier.is_some() { Scope::Column } else { Scope::Family }, &family, qualifier, None)
}

async fn mutate(
    door: &Door,
    table: &[u8],
    rows: Vec<RowChanges>,
    time: Option<i64>,
    with: Attributes,
    first: First,
) -> Result<()> {
    let (table, with) = (door.table(table)?, attributes(with)?);
    check_copies(rows.len(), &[], &with)?;
    let (mut puts, mut deletes) = (Vec::with_capacity(rows.len()), Vec::new());
    for RowChanges { row, changes } in rows {
        let start = |kind| Write::new(kind, row.clone(), time, with.clone());
        let (mut put, mut delete) = (start(Kind::Put)?, start(Kind::Delete)?);
        for Change { is_delete, column, value } in changes {
            if is_delete { add_marker(&mut delete, &column) } else { add_cell(&mut put, &column, value) }?;
        }
        puts.extend(Some(put).filter(|put| !put.is_empty()));
        deletes.extend(Some(delete).filter(|delete| !delete.is_empty()));
    }
    let (earlier, later) = match first {
        First::Deletes => (deletes, puts),
        First::Puts => (puts, deletes),
    };
    apply_all(&table, earlier).await?;
    apply_all(&table, later).await
}

async fn delete(
    door: &Door,
    table: &[u8],
    row: Bytes,
    column: Option<Bytes>,
    time: Option<i64>,
    with: Attributes,
) -> Result<()> {
    let mut delete = Write::new(Kind::Delete, row, time, attributes(with)?)?;
    column.iter().try_for_each(|column| add_marker(&mut delete, column))?;
    delete.apply(&door.table(table)?).await.map(drop)
}

fn counter(row: Bytes, family: &[u8], qualifier: Bytes, amount: i64) -> Result<Write> {
    let mut increment = Write::new(Kind::Increment, row, None, Vec::new())?;
    increment.amount(family, qualifier, amount)?;
    Ok(increment)
}

async fn increment_all(door: &Door, increments: Vec<Increment>) -> Result<()> {
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for Increment { table, row, column, amount } in increments {
        let (family, qualifier) = one_column(&column)?;
        by_table.entry(table).or_default().push(counter(row, &family, qualifier, amount)?);
    }
    for (table, increments) in by_table {
        apply_all(&door.table(&table)?, increments).await?;
    }
    Ok(())
}

async fn append(door: &Door, Append { table, row, columns, values }: Append) -> Result<Vec<Version>> {
    if columns.len() != values.len() {
        return Err(Fault::illegal(format!("the append has {} columns and {} values", columns.len(), values.len())));
    }
    let mut append = Write::new(Kind::Append, row, None, Vec::new())?;
    columns.iter().zip(values).try_for_each(|(column, value)| add_cell(&mut append, column, value))?;
    Ok(append.apply(&door.table(&table)?).await?.row.cells.into_iter().map(Version::from).collect())
}
