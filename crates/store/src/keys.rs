//! RocksDB keys. The first byte says what a key is for.

use seiwal_model::{Mutation, Nonce, Source};

// In a family's column family.
pub(crate) const HEAD: u8 = b'h';
pub(crate) const COLUMN: u8 = b'c';
pub(crate) const ARCHIVE: u8 = b'u';

// In the default column family.
pub(crate) const STATE: &[u8] = b"s";
pub(crate) const SCHEMA: &[u8] = b"t";
pub(crate) const WRITER: u8 = b'w';
pub(crate) const OUTCOME: u8 = b'o';
pub(crate) const REJECT: u8 = b'x';
pub(crate) const STRANDED: u8 = b'm';
pub(crate) const FEED: u8 = b'q';
pub(crate) const CURSOR: u8 = b'p';
const LISTED: u8 = b'j';
const FRAGMENT: u8 = b'f';
const RESUME: u8 = b'r';

const ROW_END: [u8; 2] = [0, 1];

pub(crate) fn head(row: &[u8]) -> Vec<u8> {
    [&[HEAD], row].concat()
}

/// `kind` and the row, escaped so that rows keep their order whatever follows.
fn under_row(kind: u8, row: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(row.len() + 32);
    key.push(kind);
    escape(&mut key, row);
    key
}

fn escape(key: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        key.push(byte);
        if byte == 0 {
            key.push(u8::MAX);
        }
    }
    key.extend_from_slice(&ROW_END);
}

/// The first key of this kind that belongs to `row` or a later one.
pub(crate) fn first(kind: u8, row: &[u8]) -> Vec<u8> {
    if kind == HEAD { head(row) } else { under_row(kind, row) }
}

/// The row of a key that [`under_row`] began.
pub(crate) fn row_of(key: &[u8]) -> Vec<u8> {
    let mut row = Vec::new();
    let mut bytes = key[1..].iter();
    while let Some(&byte) = bytes.next() {
        if byte == 0 && bytes.next() != Some(&u8::MAX) {
            break;
        }
        row.push(byte);
    }
    row
}

pub(crate) fn column(row: &[u8], qualifier: &[u8]) -> Vec<u8> {
    let mut key = under_row(COLUMN, row);
    key.extend_from_slice(qualifier);
    key
}

/// What the keys of a column's history start with.
pub(crate) fn archive(row: &[u8], qualifier: &[u8]) -> Vec<u8> {
    let mut key = under_row(ARCHIVE, row);
    escape(&mut key, qualifier);
    key
}

/// The first key after all that start with `prefix`, which ends with an escaped row or qualifier.
pub(crate) fn beyond(mut prefix: Vec<u8>) -> Vec<u8> {
    prefix.pop();
    prefix.push(ROW_END[1] + 1);
    prefix
}

/// Where a mutation's outcome is kept: by `source` or `nonce`, if either is given, since a replay or a client's retry has a
/// new sequence number.
pub(crate) fn outcome(mutation: &Mutation, source: Option<&Source>, nonce: Option<Nonce>) -> Vec<u8> {
    let (kind, high, low) = match (source, nonce) {
        (Some(source), _) => {
            let kinds = mutation.edits().fold(0_u32, |kinds, edit| kinds | 1 << edit.kind() as u32);
            (b's', source.offset, u64::from(source.part) << 32 | u64::from(kinds))
        }
        (None, Some(nonce)) => (b'n', nonce.group, nonce.nonce),
        (None, None) => (WRITER, mutation.writer, mutation.sequence),
    };
    let mut key = under_row(OUTCOME, &mutation.row);
    key.push(kind);
    key.extend(high.to_be_bytes().into_iter().chain(low.to_be_bytes()));
    key.extend(source.iter().flat_map(|source| &source.name));
    key
}

pub(crate) fn resume(source: &[u8]) -> Vec<u8> {
    [&[RESUME], source].concat()
}

pub(crate) fn numbered(kind: u8, number: u64) -> Vec<u8> {
    [&[kind][..], &number.to_be_bytes()].concat()
}

/// The lists that a feed has in a shard, in the order of their keys.
#[derive(Clone, Copy)]
pub(crate) enum List {
    Refused,
    Reminded,
    Reminders,
    End,
}

pub(crate) fn listed(feed: u64, list: List, rest: &[u8]) -> Vec<u8> {
    [&numbered(LISTED, feed)[..], &[list as u8], rest].concat()
}

pub(crate) fn refused(feed: u64, row: &[u8]) -> Vec<u8> {
    listed(feed, List::Refused, row)
}

pub(crate) fn reminded(feed: u64, row: &[u8]) -> Vec<u8> {
    listed(feed, List::Reminded, row)
}

pub(crate) fn reminder(feed: u64, at_ms: u64, row: &[u8]) -> Vec<u8> {
    listed(feed, List::Reminders, &[&at_ms.to_be_bytes(), row].concat())
}

/// The time and the row in a key that [`reminder`] made.
pub(crate) fn reminder_of(key: &[u8]) -> Option<(u64, &[u8])> {
    let (at_ms, row) = key.get(listed(0, List::Reminders, &[]).len()..)?.split_first_chunk()?;
    Some((u64::from_be_bytes(*at_ms), row))
}

pub(crate) fn fragment(id: u64, index: u32) -> Vec<u8> {
    [&[FRAGMENT][..], &id.to_be_bytes(), &index.to_be_bytes()].concat()
}
