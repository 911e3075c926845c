//! The cells that a request holds.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};
use prost::Message;
use prost::encoding::{self, DecodeContext};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::xml::{self, Step};
use super::{base64, number, text};
use crate::bodies::SentCell;
use crate::fault::{Fault, Result};
use crate::http::Media;

/// Rows and cells together. An empty one takes two bytes to send and a hundred to hold.
const MOST_PARTS: usize = 5_000_000;

#[derive(Default)]
pub(crate) struct SentRow {
    pub(crate) key: Option<Bytes>,
    pub(crate) cells: Vec<SentCell>,
}

pub(crate) fn read(media: Media, body: &Bytes) -> Result<Vec<SentRow>> {
    match media {
        Media::Json => from_json(&text(body)?),
        Media::Xml => from_xml(&text(body)?),
        _ => from_protobuf(body.clone()),
    }
}

fn check_parts(parts: usize) -> Result<()> {
    if parts > MOST_PARTS {
        return Err(Fault::too_large(format!("a body may have {MOST_PARTS} rows and cells")));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with Row")]
struct JsonRows<'a> {
    #[serde(borrow, default, rename = "Row")]
    rows: Vec<JsonRow<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with key and Cell")]
struct JsonRow<'a> {
    #[serde(borrow)]
    key: Option<JsonText<'a>>,
    #[serde(borrow, default, rename = "Cell")]
    cells: Vec<JsonCell<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with column and $")]
struct JsonCell<'a> {
    #[serde(borrow)]
    column: Option<JsonText<'a>>,
    /// A number, which may be in quotes.
    #[serde(borrow)]
    timestamp: Option<&'a RawValue>,
    #[serde(borrow, rename = "$")]
    value: Option<JsonText<'a>>,
}

/// Serde borrows a `Cow` only where it is a field by itself.
#[derive(Deserialize)]
struct JsonText<'a>(#[serde(borrow)] Cow<'a, str>);

fn from_json(json: &str) -> Result<Vec<SentRow>> {
    if json.len() > MOST_PARTS {
        check_parts(json.bytes().filter(|&byte| byte == b'{').count().saturating_sub(1))?;
    }
    let parsed: JsonRows<'_> =
        serde_json::from_str(json).map_err(|error| Fault::bad(format!("the body is no CellSet in JSON: {error}")))?;
    let mut arena = BytesMut::with_capacity(json.len() / 4 * 3);
    let mut bytes = |what, text: Option<JsonText<'_>>| {
        text.map(|JsonText(text)| base64::decode_in(&mut arena, what, text.as_bytes())).transpose()
    };
    let mut convert = |row: JsonRow<'_>| {
        let mut sent = SentRow { key: bytes("key", row.key)?, cells: Vec::with_capacity(row.cells.len()) };
        for JsonCell { column, timestamp, value } in row.cells {
            let timestamp = timestamp.map(|raw| number("timestamp", raw.get().trim_matches('"').as_bytes()));
            let (column, value) = (bytes("column", column)?, bytes("$", value)?);
            sent.cells.push(SentCell { column, timestamp: timestamp.transpose()?, value });
        }
        Ok::<_, Fault>(sent)
    };
    let rows = parsed.rows.into_iter().zip(1..);
    rows.map(|(row, nth)| convert(row).map_err(|fault| fault.within(format_args!("row {nth}")))).collect()
}

fn from_xml(text: &str) -> Result<Vec<SentRow>> {
    let (mut arena, mut rows) = (BytesMut::with_capacity(text.len() / 4 * 3), Vec::new());
    let (mut row, mut cell, mut depth, mut parts) = (SentRow::default(), SentCell::default(), 0, 0);
    xml::walk(text, "CellSet", |step| {
        let mut bytes = |what, text: &str| {
            let decoded = base64::decode_in(&mut arena, what, text.as_bytes());
            decoded.map(Some).map_err(|fault| fault.within(format_args!("row {}", rows.len() + 1)))
        };
        match (depth, step) {
            (0, Step::Open("Row")) | (1, Step::Open("Cell")) => (depth, parts) = (depth + 1, parts + 1),
            // To skip it, as HBase does, would be to acknowledge data that was not written.
            (_, Step::Open(name)) => return Err(Fault::not_a("Cell within Row", "an element of CellSet", name)),
            (1, Step::Attribute("key", key)) => row.key = bytes("key", key)?,
            (2, Step::Attribute("column", column)) => cell.column = bytes("column", column)?,
            (2, Step::Attribute("timestamp", time)) => cell.timestamp = Some(number("timestamp", time.as_bytes())?),
            (_, Step::Attribute(..)) => {}
            (2, Step::Close(value)) => {
                (cell.value, depth) = (bytes("a value", value)?, 1);
                row.cells.push(std::mem::take(&mut cell));
            }
            (_, Step::Close(_)) => {
                rows.push(std::mem::take(&mut row));
                depth = 0;
            }
        }
        check_parts(parts)
    })?;
    Ok(rows)
}

fn from_protobuf(mut body: Bytes) -> Result<Vec<SentRow>> {
    let (mut rows, mut parts) = (Vec::new(), 0);
    while let Some((_, mut encoded)) = next_field(&mut body, 1)? {
        let mut row = SentRow::default();
        while let Some((tag, field)) = next_field(&mut encoded, 2)? {
            match tag {
                1 => row.key = Some(field),
                _ => row.cells.push(SentCell::decode(field)?),
            }
            check_parts(parts + row.cells.len())?;
        }
        parts += 1 + row.cells.len();
        check_parts(parts)?;
        rows.push(row);
    }
    Ok(rows)
}

/// The next field whose number is at most `last_tag`. All such are bytes or messages.
fn next_field(message: &mut Bytes, last_tag: u32) -> Result<Option<(u32, Bytes)>> {
    while !message.is_empty() {
        let (tag, kind) = encoding::decode_key(message)?;
        if tag <= last_tag {
            let mut field = Bytes::new();
            encoding::bytes::merge(kind, &mut field, message, DecodeContext::default())?;
            return Ok(Some((tag, field)));
        }
        encoding::skip_field(kind, tag, message, DecodeContext::default())?;
    }
    Ok(None)
}
