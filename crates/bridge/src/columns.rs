//! Columns as the gateways name them: `family:qualifier`.

use bytes::Bytes;
use seiwal_wire::pb;

/// The family, and the qualifier if there is a colon.
pub fn split_column(column: &Bytes) -> (Bytes, Option<Bytes>) {
    match column.iter().position(|&byte| byte == b':') {
        Some(colon) => (column.slice(..colon), Some(column.slice(colon + 1..))),
        None => (column.clone(), None),
    }
}

pub fn column_name(family: &[u8], qualifier: &[u8]) -> Vec<u8> {
    [family, b":", qualifier].concat()
}

/// Adds a column to a read, or without a qualifier a family. As in Java, the later of the two wins.
pub fn select(columns: &mut Vec<pb::Columns>, family: Bytes, qualifier: Option<Bytes>) {
    match (columns.iter_mut().find(|known| known.family == family), qualifier) {
        (Some(known), Some(qualifier)) => known.qualifiers.push(qualifier),
        (Some(known), None) => known.qualifiers.clear(),
        (None, qualifier) => columns.push(pb::Columns { family, qualifiers: qualifier.into_iter().collect() }),
    }
}
