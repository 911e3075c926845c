//! A mapping read the other way round: from a row's key and cells to the typed fields of a sink.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;

use bytes::Bytes;
use seiwal_model::changes_call::Column;
use seiwal_model::edit::Kind;
use seiwal_model::row_event::Op;
use seiwal_model::{Feed, RowEvent, Schema};
use serde::Deserialize;

use crate::declaration::{columns, pairs};
use crate::encoding::Encoding;
use crate::path::{Path, with_suffix};
use crate::template::Template;
use crate::time::Unit;

/// The fields that sinks add of their own.
pub mod own {
    pub const ROW: &str = "row_key";
    pub const OP: &str = "change_op";
    pub const STAMP: &str = "change_stamp";
    pub const TIME: &str = "change_time";
    pub const DATE: &str = "change_date";
    pub const DELETED: &str = "deleted_columns";
    pub const CELLS: &str = "cells";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    Bytes,
    Long,
    Int,
    Double,
    Float,
    Boolean,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Datum<'a> {
    Text(&'a str),
    Bytes(&'a [u8]),
    Long(i64),
    Int(i32),
    Double(f64),
    Float(f32),
    Boolean(bool),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub kind: Type,
}

#[derive(Debug)]
pub struct Projection {
    /// Those of the row key, then those of the columns, then the timestamp's.
    pub fields: Vec<Field>,
    row: Option<Template>,
    /// Ascending, each with the place of its field.
    columns: Vec<(Column, Encoding, usize)>,
    timestamp: Option<Unit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declaration {
    row: Option<String>,
    #[serde(deserialize_with = "pairs")]
    columns: Vec<(String, String)>,
    timestamp: Option<String>,
}

impl Projection {
    /// The feed's mapping if it has one, or what is wrong with that.
    pub fn of(feed: &Feed, schema: &Schema) -> Result<Option<Self>, String> {
        let read = || Self::read(&feed.mapping, schema).map_err(|problem| format!("the mapping: {problem}"));
        (!feed.mapping.is_empty()).then(read).transpose()
    }

    fn read(text: &str, schema: &Schema) -> Result<Self, String> {
        let declared: Declaration =
            serde_json::from_slice(crate::value::without_bom(text.as_bytes())).map_err(|error| error.to_string())?;
        let row = declared.row.as_deref().map(Template::reversible).transpose()?;
        let mut typed: Vec<(Path, Type)> =
            row.iter().flat_map(Template::fields).map(|(path, encoding)| (path.clone(), encoding.kind())).collect();
        let mut mapped = Vec::new();
        for crate::Column { family, qualifier, field, encoding } in columns(&declared.columns, schema)? {
            let family = schema.family_by_id(family).map(|family| family.name.clone()).unwrap_or_default();
            mapped.push((Column { family, qualifier }, encoding, typed.len()));
            typed.push((field, encoding.kind()));
        }
        mapped.sort_by(|(one, ..), (other, ..)| (&one.family, &one.qualifier).cmp(&(&other.family, &other.qualifier)));
        let timestamp = declared.timestamp.map(|field| with_suffix(&field, Unit::Millis)).transpose()?;
        typed.extend(timestamp.iter().map(|(path, _)| (path.clone(), Type::Long)));
        // Hive and Delta do not tell capitals apart.
        let mut names = BTreeSet::from(
            [own::ROW, own::OP, own::STAMP, own::TIME, own::DATE, own::DELETED, own::CELLS].map(str::to_owned),
        );
        let field = |(path, kind): (Path, Type)| match path.flat_name()? {
            name if names.insert(name.to_lowercase()) => Ok(Field { name, kind }),
            name => Err(format!("the field '{name}' is given twice, or is one that feeds add themselves")),
        };
        let fields = typed.into_iter().map(field).collect::<Result<_, String>>()?;
        Ok(Self { fields, row, columns: mapped, timestamp: timestamp.map(|(_, unit)| unit) })
    }

    /// Ascending.
    pub fn columns(&self) -> Vec<Column> {
        self.columns.iter().map(|(column, ..)| column.clone()).collect()
    }

    /// Whether the field is the whole row key, as text.
    pub fn is_row_key(&self, name: &str) -> bool {
        self.row.as_ref().is_some_and(Template::is_one_text) && self.fields[0].name == name
    }

    /// A value for each field that the event has one for, or why it does not fit.
    pub fn project<'e>(&self, event: &'e RowEvent) -> Result<Vec<Option<Datum<'e>>>, String> {
        let mut values: Vec<_> = match self.row.as_ref().map(|row| row.parse(&event.row)) {
            Some(Ok(parts)) => parts.into_iter().map(Some).collect(),
            // A row that does not fit can always be deleted.
            Some(Err(problem)) if event.op() != Op::DeleteRow => return Err(format!("its key: {problem}")),
            _ => Vec::new(),
        };
        values.resize(self.fields.len(), None);
        let mut newest = None;
        for cell in &event.cells {
            let wanted = (&cell.family, &cell.qualifier);
            let found = self.columns.binary_search_by(|(one, ..)| (&one.family, &one.qualifier).cmp(&wanted));
            let (Ok(at), Kind::Put | Kind::Increment | Kind::Append) = (found, cell.kind()) else { continue };
            let (_, encoding, place) = self.columns[at];
            let misfit = |problem| format!("the column '{}': {problem}", column_name(&cell.family, &cell.qualifier));
            values[place] = Some(encoding.decode(&cell.value).map_err(misfit)?);
            newest = newest.max(Some(cell.timestamp));
        }
        if let (Some(unit), Some(last)) = (self.timestamp, values.last_mut()) {
            *last = newest.map(|ms| Datum::Long(unit.write(ms)));
        }
        Ok(values)
    }
}

/// Bytes as text, without loss: UTF-8 stays as it is, but for control characters and a backslash that would start an
/// escape. Those, and bytes that are not UTF-8, become `\xNN`.
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    let is_escaped = |rest: &[u8]| match rest {
        [b'\t' | b'\n' | b'\r', ..] => false,
        _ => rest[0].is_ascii_control() || escaped_byte(rest).is_some(),
    };
    if let Ok(text) = str::from_utf8(bytes)
        && !(0..bytes.len()).any(|at| is_escaped(&bytes[at..]))
    {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len() * 2);
    let escape = |text: &mut String, byte: u8| write!(text, "\\x{byte:02X}").expect("a string takes any text");
    for chunk in bytes.utf8_chunks() {
        for (at, character) in chunk.valid().char_indices() {
            match is_escaped(&chunk.valid().as_bytes()[at..]) {
                true => escape(&mut text, character as u8),
                false => text.push(character),
            }
        }
        chunk.invalid().iter().for_each(|&byte| escape(&mut text, byte));
    }
    text.into()
}

/// The inverse of [`as_text`].
pub fn from_text(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    while let [first, ..] = *text {
        let (byte, length) = escaped_byte(text).map_or((first, 1), |byte| (byte, 4));
        bytes.push(byte);
        text = &text[length..];
    }
    bytes.into()
}

/// What the `\xNN` at the start of `text` stands for, if there is one.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let [b'\\', b'x', high, low, ..] = *text else { return None };
    let value = |digit| b"0123456789ABCDEF".iter().position(|&known| known == digit);
    Some((value(high)? * 16 + value(low)?) as u8)
}

/// `FAMILY:QUALIFIER`.
fn column_name(family: &Bytes, qualifier: &Bytes) -> String {
    [&as_text(family), ":", &as_text(qualifier)].concat()
}

/// The families and columns of which the event deletes anything.
pub fn deleted_columns(event: &RowEvent) -> impl Iterator<Item = String> {
    event.cells.iter().filter_map(|cell| match cell.kind() {
        Kind::DeleteFamily | Kind::DeleteFamilyVersion => Some(as_text(&cell.family).into_owned()),
        Kind::DeleteColumn | Kind::DeleteVersion => Some(column_name(&cell.family, &cell.qualifier)),
        Kind::Put | Kind::Increment | Kind::Append => None,
    })
}

/// The event's values by column. Of two for one column the later holds.
pub fn written_cells(event: &RowEvent) -> Vec<(String, &[u8])> {
    let cells =
        event.cells.iter().rev().filter(|cell| matches!(cell.kind(), Kind::Put | Kind::Increment | Kind::Append));
    let mut named: Vec<_> = cells.map(|cell| (column_name(&cell.family, &cell.qualifier), &cell.value[..])).collect();
    named.sort_by(|one, other| one.0.cmp(&other.0));
    named.dedup_by(|one, other| one.0 == other.0);
    named
}
