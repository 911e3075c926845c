//! Gets and scanners. A timestamp here is a bound: only older cells are read.

use bytes::Bytes;
use seiwal_bridge::{column_name, split_column};
use seiwal_client::{Cell, Filter, Row};
use seiwal_wire::pb;

use crate::fault::Result;
use crate::operations::{self, Attributes, check_copies, row_key};
use crate::scanners::{Form, Scanner, unknown_scanner};
use crate::wire::{Call, Pairs, methods, structs};
use crate::{Door, reads};

type Columns = Vec<Bytes>;

structs! {
    Version { 1 value: Bytes, 2 timestamp: i64 }
    Column { 1 name: Bytes, 2 version: Version }
    RowResult { 1 row: Bytes, 2 columns: Option<Pairs<Bytes, Version>>, 3 sorted_columns: Option<Vec<Column>> }
    #[derive(Default)]
    Scan {
        1 start: Option<Bytes>,
        2 stop: Option<Bytes>,
        3 before: Option<i64>,
        4 columns: Columns,
        6 filter: Option<Bytes>,
        7 batch: Option<i32>,
        8 is_sorted: bool = false,
        9 is_reversed: bool = false,
    }
}

pub(crate) async fn answer(door: &Door, call: &mut Call<'_>) -> Result<()> {
    methods! { call;
        "get" (1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 with: Attributes) =>
            versions(door, &table, row, 1, selection(&[column], None, with)?).await?,
        "getVer" (1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 most: i32, 5 with: Attributes) =>
            versions(door, &table, row, most, selection(&[column], None, with)?).await?,
        "getVerTs" (1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 before: i64, 5 most: i32, 6 with: Attributes) =>
            versions(door, &table, row, most, selection(&[column], Some(before), with)?).await?,

        "getRow" (1 table: Bytes, 2 row: Bytes, 3 with: Attributes) =>
            rows(door, &table, vec![row], selection(&[], None, with)?).await?,
        "getRowTs" (1 table: Bytes, 2 row: Bytes, 3 before: i64, 4 with: Attributes) =>
            rows(door, &table, vec![row], selection(&[], Some(before), with)?).await?,
        "getRowWithColumns" (1 table: Bytes, 2 row: Bytes, 3 columns: Columns, 4 with: Attributes) =>
            rows(door, &table, vec![row], selection(&columns, None, with)?).await?,
        "getRowWithColumnsTs" (1 table: Bytes, 2 row: Bytes, 3 columns: Columns, 4 before: i64, 5 with: Attributes) =>
            rows(door, &table, vec![row], selection(&columns, Some(before), with)?).await?,
        "getRows" (1 table: Bytes, 2 keys: Vec<Bytes>, 3 with: Attributes) =>
            rows(door, &table, keys, selection(&[], None, with)?).await?,
        "getRowsTs" (1 table: Bytes, 2 keys: Vec<Bytes>, 3 before: i64, 4 with: Attributes) =>
            rows(door, &table, keys, selection(&[], Some(before), with)?).await?,
        "getRowsWithColumns" (1 table: Bytes, 2 keys: Vec<Bytes>, 3 columns: Columns, 4 with: Attributes) =>
            rows(door, &table, keys, selection(&columns, None, with)?).await?,
        "getRowsWithColumnsTs"
        (1 table: Bytes, 2 keys: Vec<Bytes>, 3 columns: Columns, 4 before: i64, 5 with: Attributes) =>
            rows(door, &table, keys, selection(&columns, Some(before), with)?).await?,

        "scannerOpenWithScan" (1 table: Bytes, 2 scan: Scan, 3 with: Attributes) =>
            open(door, &table, scan, None, with)?,
        "scannerOpen" (1 table: Bytes, 2 start: Option<Bytes>, 3 columns: Columns, 4 with: Attributes) =>
            open(door, &table, Scan { start, columns, ..Scan::default() }, None, with)?,
        "scannerOpenTs"
        (1 table: Bytes, 2 start: Option<Bytes>, 3 columns: Columns, 4 before: Option<i64>, 5 with: Attributes) =>
            open(door, &table, Scan { start, columns, before, ..Scan::default() }, None, with)?,
        "scannerOpenWithStop"
        (1 table: Bytes, 2 start: Option<Bytes>, 3 stop: Option<Bytes>, 4 columns: Columns, 5 with: Attributes) =>
            open(door, &table, Scan { start, stop, columns, ..Scan::default() }, None, with)?,
        "scannerOpenWithStopTs" (
            1 table: Bytes, 2 start: Option<Bytes>, 3 stop: Option<Bytes>, 4 columns: Columns, 5 before: Option<i64>,
            6 with: Attributes
        ) => open(door, &table, Scan { start, stop, columns, before, ..Scan::default() }, None, with)?,
        "scannerOpenWithPrefix" (1 table: Bytes, 2 prefix: Bytes, 3 columns: Columns, 4 with: Attributes) => {
            let filter = Filter::row_prefix(&prefix).into_raw();
            open(door, &table, Scan { start: Some(prefix), columns, ..Scan::default() }, Some(filter), with)?
        },
        "scannerGet" (1 id: i32) => page(door, id, 1, call).await?,
        "scannerGetList" (1 id: i32, 2 wanted: i32) => page(door, id, wanted, call).await?,
        "scannerClose" (1 id: i32) => door.scanners.close(id).then_some(()).ok_or_else(|| unknown_scanner(id))?,

        _ => super::writes::answer(door, call).await,
    }
}

impl From<Cell> for Version {
    fn from(Cell { value, timestamp, .. }: Cell) -> Self {
        Self { value, timestamp }
    }
}

fn result(Row { key: row, cells }: Row, is_sorted: bool) -> RowResult {
    let named = cells.into_iter().map(|cell| (column_name(&cell.family, &cell.qualifier).into(), cell.into()));
    if is_sorted {
        let sorted_columns = Some(named.map(|(name, version)| Column { name, version }).collect());
        RowResult { row, columns: None, sorted_columns }
    } else {
        RowResult { row, columns: Some(named.collect()), sorted_columns: None }
    }
}

/// A get, but for its row.
fn selection(columns: &[Bytes], before: Option<i64>, attributes: Attributes) -> Result<pb::Get> {
    Ok(pb::Get {
        columns: reads::columns(columns.iter().map(split_column))?,
        times: before.map(|before| reads::times(0, before)).transpose()?,
        attributes: operations::attributes(attributes)?,
        ..Default::default()
    })
}

async fn versions(door: &Door, table: &[u8], row: Bytes, most: i32, selection: pb::Get) -> Result<Vec<Version>> {
    let get = pb::Get { row: row_key(row)?, max_versions: Some(reads::versions(most)?), ..selection };
    Ok(reads::get(&door.table(table)?, get).await?.row.cells.into_iter().map(Version::from).collect())
}

/// Rows with no cells are left out.
async fn rows(door: &Door, table: &[u8], keys: Vec<Bytes>, selection: pb::Get) -> Result<Vec<RowResult>> {
    check_copies(keys.len(), &selection.columns, &selection.attributes)?;
    let gets: Result<_> = keys.into_iter().map(|key| Ok(pb::Get { row: row_key(key)?, ..selection.clone() })).collect();
    let rows = reads::get_all(&door.table(table)?, gets?).await?.into_iter().map(|outcome| outcome.row);
    Ok(rows.filter(|row| !row.cells.is_empty()).map(|row| result(row, false)).collect())
}

fn open(door: &Door, table: &[u8], scan: Scan, filter: Option<pb::Named>, attributes: Attributes) -> Result<i32> {
    let pb::Get { columns, times, attributes, .. } = selection(&scan.columns, scan.before, attributes)?;
    let form = Form { is_sorted: scan.is_sorted, ..Form::default() };
    let scan = pb::Scan {
        start: scan.start,
        stop: scan.stop,
        reversed: Some(scan.is_reversed),
        filter: reads::filter(scan.filter)?.or(filter),
        batch: reads::positive(scan.batch),
        columns,
        times,
        attributes,
        ..Default::default()
    };
    Ok(door.scanners.add(Scanner::new(door.table(table)?, scan, None, form))?)
}

async fn page(door: &Door, id: i32, wanted: i32, call: &mut Call<'_>) -> Result<Vec<RowResult>> {
    let (rows, form) = door.page(id, wanted, call).await?;
    Ok(rows.into_iter().map(|row| result(row, form.is_sorted)).collect())
}
