//! Gets and scanners.

use bytes::Bytes;
use prost::Message;
use seiwal_client::{Cell, Outcome, Row};
use seiwal_wire::level::TIMELINE;
use seiwal_wire::pb;

use crate::Door;
use crate::fault::{Fault, Result};
use crate::operations::{Attributes, attributes, cell_security, row_key};
use crate::reads::{self, positive};
use crate::scanners::{Form, Scanner};
use crate::wire::{Call, Pairs, methods, structs};

/// The service's number for it.
const CONSISTENCY_TIMELINE: i32 = 2;

structs! {
    TimeRange { 1 from: i64, 2 to: i64 }
    Column { 1 family: Bytes, 2 qualifier: Option<Bytes>, 3 timestamp: Option<i64> }
    ColumnValue {
        1 family: Bytes,
        2 qualifier: Bytes,
        3 value: Bytes,
        4 timestamp: Option<i64>,
        5 tags: Option<Bytes>,
        6 kind: Option<i8>,
    }
    RowResult { 1 row: Option<Bytes>, 2 cells: Vec<ColumnValue>, 3 is_stale: bool, 4 is_partial: bool }
    Authorizations { 1 labels: Vec<Bytes> }
    Get {
        1 row: Bytes,
        2 columns: Vec<Column>,
        3 timestamp: Option<i64>,
        4 times: Option<TimeRange>,
        5 versions: i32 = 1,
        6 filter_text: Option<Bytes>,
        7 attributes: Attributes,
        8 authorizations: Option<Authorizations>,
        9 consistency: Option<i32>,
        10 replica: Option<i32>,
        12 family_limit: Option<i32>,
        13 family_offset: Option<i32>,
        14 existence_only: Option<bool>,
        15 filter_bytes: Option<Bytes>,
    }
    Scan {
        1 start: Option<Bytes>,
        2 stop: Option<Bytes>,
        3 columns: Vec<Column>,
        5 versions: i32 = 1,
        6 times: Option<TimeRange>,
        7 filter_text: Option<Bytes>,
        8 batch: Option<i32>,
        9 attributes: Attributes,
        10 authorizations: Option<Authorizations>,
        11 is_reversed: Option<bool>,
        13 family_times: Pairs<Bytes, TimeRange>,
        15 limit: Option<i32>,
        16 consistency: Option<i32>,
        17 replica: Option<i32>,
        18 filter_bytes: Option<Bytes>,
    }
}

pub(crate) async fn answer(door: &Door, call: &mut Call<'_>) -> Result<()> {
    methods! { call;
        "get" (1 table: Bytes, 2 get: Get) => RowResult::from(reads::get(&door.table(&table)?, get.message()?).await?),
        "getMultiple" (1 table: Bytes, 2 gets: Vec<Get>) => {
            let gets = gets.into_iter().map(Get::message).collect::<Result<_>>()?;
            reads::get_all(&door.table(&table)?, gets).await?.into_iter().map(RowResult::from).collect::<Vec<_>>()
        },
        "exists" (1 table: Bytes, 2 get: Get) => exist(door, &table, vec![get]).await?.remove(0),
        "existsAll" (1 table: Bytes, 2 gets: Vec<Get>) => exist(door, &table, gets).await?,

        "openScanner" (1 table: Bytes, 2 scan: Scan) => door.scanners.add(scan.scanner(door, &table, None)?)?,
        "getScannerRows" (1 id: i32, 2 wanted: i32 = 1) => {
            let (rows, form) = door.page(id, wanted, call).await?;
            results(rows, form)
        },
        // Unlike Thrift 1, it does not mind one that has expired.
        "closeScanner" (1 id: i32) => {
            door.scanners.close(id);
        },
        "getScannerResults" (1 table: Bytes, 2 scan: Scan, 3 wanted: i32 = 1) => {
            let mut scanner = scan.scanner(door, &table, Some(wanted))?;
            results(scanner.page(wanted).await?, scanner.form)
        },

        _ => super::writes::answer(door, call).await,
    }
}

async fn exist(door: &Door, table: &[u8], gets: Vec<Get>) -> Result<Vec<bool>> {
    let gets: Result<_> = gets.into_iter().map(|get| Get { existence_only: Some(true), ..get }.message()).collect();
    let outcomes = reads::get_all(&door.table(table)?, gets?).await?;
    Ok(outcomes.into_iter().map(|outcome| outcome.exists == Some(true)).collect())
}

fn result(Row { key, cells }: Row, is_stale: bool, is_partial: bool) -> RowResult {
    let convert = |Cell { family, qualifier, timestamp, value, .. }| ColumnValue {
        family,
        qualifier,
        value,
        timestamp: Some(timestamp),
        tags: None,
        kind: Some(seiwal_model::row::type_of(seiwal_model::edit::Kind::Put) as i8),
    };
    let row = (!cells.is_empty()).then_some(key);
    RowResult { row, cells: cells.into_iter().map(convert).collect(), is_stale, is_partial }
}

/// A result is partial if more of its row *may* follow.
fn results(rows: Vec<Row>, form: Form) -> Vec<RowResult> {
    let convert = |row: Row| {
        let is_full = form.batch == Some(row.cells.len() as u32);
        result(row, form.is_stale, is_full)
    };
    rows.into_iter().map(convert).collect()
}

impl From<Outcome> for RowResult {
    fn from(outcome: Outcome) -> Self {
        result(outcome.row, outcome.stale == Some(true), false)
    }
}

impl TimeRange {
    fn message(self) -> Result<pb::Times> {
        reads::times(self.from, self.to)
    }
}

fn columns(columns: Vec<Column>) -> Result<Vec<pb::Columns>> {
    reads::columns(columns.into_iter().map(|column| (column.family, column.qualifier)))
}

/// The bytes are a filter as HBase's RPC has it, and win over the text.
fn filter(text: Option<Bytes>, bytes: Option<Bytes>) -> Result<Option<pb::Named>> {
    let Some(bytes) = bytes else { return reads::filter(text) };
    pb::Named::decode(bytes).map(Some).map_err(|error| Fault::illegal(format!("filterBytes is no filter: {error}")))
}

fn check_labels(authorizations: Option<Authorizations>) -> Result<()> {
    if authorizations.is_some_and(|given| !given.labels.is_empty()) {
        Err(cell_security("authorizations"))
    } else {
        Ok(())
    }
}

/// Replicas have no numbers that last, but 0 is the owner.
fn consistency(consistency: Option<i32>, replica: Option<i32>) -> Option<i32> {
    (consistency == Some(CONSISTENCY_TIMELINE) && replica != Some(0)).then_some(TIMELINE)
}

impl Get {
    fn message(self) -> Result<pb::Get> {
        check_labels(self.authorizations)?;
        let instant = self.timestamp.map(|from| TimeRange { from, to: from.saturating_add(1) });
        Ok(pb::Get {
            row: row_key(self.row)?,
            columns: columns(self.columns)?,
            attributes: attributes(self.attributes)?,
            filter: filter(self.filter_text, self.filter_bytes)?,
            times: instant.or(self.times).map(TimeRange::message).transpose()?,
            max_versions: Some(reads::versions(self.versions)?),
            family_limit: self.family_limit.and_then(|limit| limit.try_into().ok()),
            family_offset: positive(self.family_offset),
            existence_only: self.existence_only,
            consistency: consistency(self.consistency, self.replica),
            ..Default::default()
        })
    }
}

impl Scan {
    /// `most` is how many results will be asked for, if that is known.
    fn scanner(self, door: &Door, table: &[u8], most: Option<i32>) -> Result<Scanner> {
        check_labels(self.authorizations)?;
        let of_family = |(family, times): (Bytes, TimeRange)| Ok(pb::FamilyTimes { family, times: times.message()? });
        let scan = pb::Scan {
            start: self.start,
            stop: self.stop,
            reversed: self.is_reversed,
            columns: columns(self.columns)?,
            attributes: attributes(self.attributes)?,
            filter: filter(self.filter_text, self.filter_bytes)?,
            times: self.times.map(TimeRange::message).transpose()?,
            family_times: self.family_times.0.into_iter().map(of_family).collect::<Result<_>>()?,
            max_versions: Some(reads::versions(self.versions)?),
            batch: positive(self.batch),
            consistency: consistency(self.consistency, self.replica),
            ..Default::default()
        };
        let limit = [self.limit, most].into_iter().filter_map(positive).min().map(u64::from);
        let form = Form { batch: scan.batch, is_stale: scan.consistency.is_some(), ..Form::default() };
        Ok(Scanner::new(door.table(table)?, scan, limit, form))
    }
}
