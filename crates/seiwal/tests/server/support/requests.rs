//! Builds mutations and shows rows. A column is written `family:qualifier`.

use bytes::Bytes;
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Family, Kind, Value};

pub(crate) fn bytes(content: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(content.as_ref())
}

fn change(kind: Kind, row: &str, column: &str, value: &[u8]) -> pb::Mutation {
    let (family, qualifier) = column.split_once(':').unwrap();
    let value = Value { qualifier: Some(bytes(qualifier)), value: Some(bytes(value)), ..Default::default() };
    let families = vec![Family { name: bytes(family), values: vec![value] }];
    pb::Mutation { row: Some(bytes(row)), kind: Some(kind.into()), families, ..Default::default() }
}

pub(crate) fn put(row: &str, column: &str, value: impl AsRef<[u8]>) -> pb::Mutation {
    change(Kind::Put, row, column, value.as_ref())
}

/// Adds 1. A nonce of 0 is none.
pub(crate) fn increment(row: &str, column: &str, nonce: u64) -> pb::Mutation {
    pb::Mutation { nonce: Some(nonce), ..change(Kind::Increment, row, column, &1_i64.to_be_bytes()) }
}

pub(crate) fn delete_column(row: &str, column: &str) -> pb::Mutation {
    let mut delete = change(Kind::Delete, row, column, &[]);
    delete.families[0].values[0].delete_scope = Some(1);
    delete
}

pub(crate) fn delete_row(row: &str) -> pb::Mutation {
    pb::Mutation { row: Some(bytes(row)), kind: Some(Kind::Delete.into()), ..Default::default() }
}

pub(crate) fn table_name(name: &str) -> pb::TableName {
    seiwal_model::TableName::parse(name).into()
}

/// The key of one of the numbered rows that [`Table::fill`](super::Table::fill) writes.
pub(crate) fn key(number: usize) -> String {
    format!("row{number:05}")
}

/// Bytes that do not compress.
pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut noise = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

/// Each cell as `row/family:qualifier=value`, with spaces between.
pub(crate) fn show(row: &pb::Row) -> String {
    let show = |cell: &pb::Cell| {
        let [row, family, qualifier, value] =
            [cell.row(), cell.family(), cell.qualifier(), cell.value()].map(<[u8]>::escape_ascii);
        format!("{row}/{family}:{qualifier}={value}")
    };
    row.cells.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// The value of a row's only cell.
#[track_caller]
pub(crate) fn value(row: &pb::Row) -> &[u8] {
    assert_eq!(row.cells.len(), 1, "the row must have one cell");
    row.cells[0].value()
}

#[track_caller]
pub(crate) fn count(row: &pb::Row) -> i64 {
    i64::from_be_bytes(value(row).try_into().unwrap())
}
