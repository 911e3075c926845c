//! Puts and deletes, and the commands of `?check=`.

use bytes::Bytes;
use hyper::StatusCode;
use prost::Message;
use seiwal_bridge::split_column;
use seiwal_client::{Condition, Mutation, Table};
use seiwal_model::limits::REQUEST_BYTES;
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Kind, Value};

use super::sending::send_one;
use super::spec::{Keys, Spec, check_key};
use crate::bodies::SentCell;
use crate::codec::cells_in::{self, SentRow};
use crate::codec::cells_out::CellWriter;
use crate::codec::number;
use crate::fault::{Fault, Result};
use crate::http::{Call, Media, Reply};
use crate::offload;

/// A larger body is written in several calls, one after another. Each has a deadline of its own.
const CALL_BYTES: usize = 8 << 20;

// The scope of a delete.
const VERSION: i32 = 0;
const COLUMN: i32 = 1;
const FAMILY: i32 = 2;

pub(crate) async fn put(table: &Table, call: &Call, path: &str) -> Result<Reply> {
    let (spec, media) = (Spec::parse(path.as_bytes(), Keys::of(call)?)?, call.sent(Media::MODELS_OR_RAW)?);
    if let Some(check) = check(call) {
        return Box::pin(command(table, call, &spec, &check)).await;
    }
    // Nothing is written unless the whole body can be read.
    let puts = if media == Media::Raw {
        vec![change(Kind::Put, raw_row(call)?, &spec)?]
    } else {
        let body = call.body.clone();
        let convert = move || {
            let rows = cells_in::read(media, &body)?.into_iter().zip(1..);
            let put =
                |(row, nth)| change(Kind::Put, row, &spec).map_err(|fault| fault.within(format_args!("row {nth}")));
            rows.map(put).collect::<Result<Vec<_>>>()
        };
        offload(call.body.len(), convert).await??
    };
    // Each row may repeat the key and the columns of the path.
    let bytes: usize = puts.iter().map(Message::encoded_len).sum();
    if bytes > REQUEST_BYTES {
        let message = format!("its rows come to {bytes} bytes with their keys, and the limit is {REQUEST_BYTES}");
        return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    let at_once = puts.len().div_ceil(1 + bytes / CALL_BYTES);
    let mut puts = puts.into_iter().map(whole);
    while puts.len() > 0 {
        let batch: Vec<_> = puts.by_ref().take(at_once).collect();
        table.write_many(batch).await.into_iter().try_for_each(|outcome| outcome.map(drop))?;
    }
    Ok(Reply::ok())
}

pub(crate) async fn delete(table: &Table, call: &Call, path: &str) -> Result<Reply> {
    let spec = Spec::parse(path.as_bytes(), Keys::of(call)?)?;
    // HBase ignores both, and deletes more than was meant.
    if check(call).is_some() {
        return Err(Fault::bad("a delete with a check is a PUT with ?check=delete"));
    }
    if path.split('/').nth(2).is_some_and(|times| times.contains(',')) {
        return Err(Fault::bad("a delete takes one timestamp, up to which it deletes, and not a range"));
    }
    let timestamp = spec.times.and_then(|times| times.to);
    let mut delete = pb::Mutation { timestamp, ..part(Kind::Delete, spec.key()?) };
    spec.columns.iter().for_each(|column| mark(&mut delete, column, COLUMN, timestamp));
    table.write(whole(delete)).await?;
    Ok(Reply::ok())
}

fn check(call: &Call) -> Option<Vec<u8>> {
    call.parameter("check").filter(|check| !check.is_empty()).map(|check| check.to_ascii_lowercase())
}

async fn command(table: &Table, call: &Call, spec: &Spec, check: &[u8]) -> Result<Reply> {
    let (media, body) = (call.sent(Media::MODELS)?, call.body.clone());
    let rows = offload(body.len(), move || cells_in::read(media, &body)).await??;
    let [row] = <[_; 1]>::try_from(rows)
        .map_err(|rows| Fault::bad(format!("with a check the body must have one row, not {}", rows.len())))?;
    let (mutation, has_result) = match check {
        b"put" => (checked_put(row, spec)?, false),
        b"delete" => (checked_delete(row, spec)?, false),
        b"increment" => (whole(change(Kind::Increment, row, spec)?), true),
        b"append" => (whole(change(Kind::Append, row, spec)?), true),
        other => return Err(Fault::not_a("put, delete, increment or append", "check", other)),
    };
    // Settled first, so that no write is made and then refused.
    let wants_result = has_result && call.flag("rr")? == Some(true);
    let result = wants_result.then(|| call.accepted(Media::MODELS)).transpose()?;
    let outcome = table.write(mutation).await?;
    match result {
        Some(media) => send_one(CellWriter::new(media), &outcome.row),
        None if has_result || outcome.is_applied => Ok(Reply::ok()),
        None => Ok(Reply::empty(StatusCode::NOT_MODIFIED)),
    }
}

/// The last cell is what is expected, of a column that the others write.
fn checked_put(mut row: SentRow, spec: &Spec) -> Result<Mutation> {
    let expected = row.cells.pop().unwrap_or_default();
    let column = expected.column.filter(|column| row.cells.iter().any(|cell| cell.column.as_ref() == Some(column)));
    let column = column.ok_or_else(|| Fault::bad("the last cell must name a column that an earlier one writes"))?;
    Ok(whole(change(Kind::Put, row, spec)?).only_if(condition(&column, expected.value)?))
}

/// The last cell is what is expected. The others name families or versions to delete; without any, its own column goes.
fn checked_delete(mut row: SentRow, spec: &Spec) -> Result<Mutation> {
    let expected = row.cells.pop().ok_or_else(|| Fault::bad("there is no cell to check"))?;
    let column = expected.column.or_else(|| spec.columns.first().cloned()).ok_or_else(no_column)?;
    let mut delete = part(Kind::Delete, key(row.key, spec)?);
    for cell in &row.cells {
        mark(&mut delete, cell.column.as_ref().ok_or_else(no_column)?, VERSION, timestamp(cell)?);
    }
    if row.cells.is_empty() {
        mark(&mut delete, &column, COLUMN, None);
    }
    Ok(whole(delete).only_if(condition(&column, expected.value)?))
}

/// A put, an increment or an append. Cells that name no column take those of the path, in their sorted order.
fn change(kind: Kind, row: SentRow, spec: &Spec) -> Result<pb::Mutation> {
    if row.cells.is_empty() {
        return Err(Fault::bad("there are no cells to write"));
    }
    let (mut change, mut columns) = (part(kind, key(row.key, spec)?), spec.columns.iter());
    for cell in row.cells {
        let (family, qualifier) = qualified(cell.column.as_ref().or_else(|| columns.next()).ok_or_else(no_column)?)?;
        let timestamp = if kind == Kind::Put { timestamp(&cell)? } else { None };
        let mut value = cell.value.unwrap_or_default();
        if kind == Kind::Increment {
            value = Bytes::copy_from_slice(&number::<i64>("an increment's amount", &value)?.to_be_bytes());
        }
        add(
            &mut change,
            family,
            Value { qualifier: Some(qualifier), value: Some(value), timestamp, delete_scope: None },
        );
    }
    Ok(change)
}

fn whole(part: pb::Mutation) -> Mutation {
    Mutation::raw(vec![part], None, None)
}

/// The body is the value, and headers may stand in for the path.
fn raw_row(call: &Call) -> Result<SentRow> {
    let [key, column] = ["x-row", "x-column"].map(|name| call.header(name).map(Bytes::copy_from_slice));
    let timestamp = call.header("x-timestamp").map(|text| number("X-Timestamp", text)).transpose()?;
    Ok(SentRow { key, cells: vec![SentCell { column, timestamp, value: Some(call.body.clone()) }] })
}

fn part(kind: Kind, row: Bytes) -> pb::Mutation {
    pb::Mutation { row: Some(row), kind: Some(kind.into()), ..Default::default() }
}

/// A family may come up again. To look for it among all the others would take the square of their number.
fn add(part: &mut pb::Mutation, family: Bytes, value: Value) {
    match part.families.last_mut().filter(|last| last.name == family) {
        Some(last) => last.values.push(value),
        None => part.families.push(pb::mutation::Family { name: family, values: vec![value] }),
    }
}

/// `scope` is for a column with a qualifier. Without one, its family is deleted.
fn mark(delete: &mut pb::Mutation, column: &Bytes, scope: i32, timestamp: Option<u64>) {
    let (family, qualifier) = split_column(column);
    let delete_scope = Some(if qualifier.is_some() { scope } else { FAMILY });
    add(delete, family, Value { qualifier, value: None, timestamp, delete_scope });
}

fn condition(column: &Bytes, expected: Option<Bytes>) -> Result<Condition> {
    let (family, qualifier) = qualified(column)?;
    Ok(Condition::equals(family, qualifier, expected.unwrap_or_default()))
}

fn key(given: Option<Bytes>, spec: &Spec) -> Result<Bytes> {
    given.map_or_else(|| spec.key(), check_key)
}

fn qualified(column: &Bytes) -> Result<(Bytes, Bytes)> {
    let (family, qualifier) = split_column(column);
    Ok((family, qualifier.ok_or_else(|| Fault::not_a("FAMILY:QUALIFIER", "a cell's column", column))?))
}

fn timestamp(cell: &SentCell) -> Result<Option<u64>> {
    let convert = |time: i64| time.try_into().map_err(|_| Fault::not_a("0 or more", "a timestamp", time.to_string()));
    cell.timestamp.map(convert).transpose()
}

fn no_column() -> Fault {
    Fault::bad("a cell has no column, neither in the body nor in the path")
}
