//! Cells on the wire: in a block after the message, or inside it for a client that named no codec.

use bytes::{Buf, Bytes};
use seiwal_model::row::{Cell, Row, TYPES, type_of};

use crate::{Exception, pb};

pub const KEY_VALUE_CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodec";
/// The same, but a cell may end in tags.
pub const TAGGED_CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodecWithTags";

/// A cell within a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockCell<'a> {
    pub cell: Cell<'a>,
    pub tags: &'a [u8],
}

impl BlockCell<'_> {
    /// Its own TTL in milliseconds. Fails if it has a tag that limits who may read it.
    pub fn ttl_ms(&self) -> Result<Option<i64>, Exception> {
        const TTL: u8 = 8;
        const SECURITY: [u8; 4] = [1, 2, 4, 7];
        let (mut rest, mut ttl_ms) = (self.tags, None);
        while !rest.is_empty() {
            match rest.try_get_u16().ok().and_then(|length| rest.split_off(..length.into())) {
                Some([TTL, value @ ..]) if let Ok(value) = value.try_into() => ttl_ms = Some(i64::from_be_bytes(value)),
                Some([kind, ..]) if SECURITY.contains(kind) => {
                    return Err(Exception::unsupported("cell-level security (a cell's tag)"));
                }
                Some([kind, ..]) if *kind != TTL => {}
                _ => return Err(Exception::invalid("malformed request: a cell's tags do not add up")),
            }
        }
        Ok(ttl_ms)
    }
}

/// Takes `count` cells off the front of `block`, unread.
pub fn take(block: &mut Bytes, count: u32) -> Result<Bytes, Exception> {
    let mut rest = &block[..];
    for _ in 0..count {
        take_cell(&mut rest).ok_or_else(|| Exception::invalid("malformed request: its cell block is too short"))?;
    }
    Ok(block.split_to(block.len() - rest.len()))
}

#[inline]
fn take_cell<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32().ok()?;
    rest.split_off(..length as usize)
}

pub fn read(mut block: &[u8]) -> impl Iterator<Item = Result<BlockCell<'_>, Exception>> {
    std::iter::from_fn(move || {
        (!block.is_empty()).then(|| {
            take_cell(&mut block).and_then(parse).ok_or_else(|| {
                block = &[];
                Exception::invalid("malformed request: a cell's lengths do not add up, or its type is unknown")
            })
        })
    })
}

#[inline]
fn parse(mut rest: &[u8]) -> Option<BlockCell<'_>> {
    let (key_length, value_length) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
    let mut key = rest.split_off(..key_length as usize)?;
    let row_length = key.try_get_u16().ok()?;
    let row = key.split_off(..usize::from(row_length))?;
    let family_length = key.try_get_u8().ok()?;
    let family = key.split_off(..usize::from(family_length))?;
    let qualifier = key.split_off(..key.len().checked_sub(9)?)?;
    let (timestamp, kind, value) = (key.get_i64(), key.get_u8(), rest.split_off(..value_length as usize)?);
    let kind = TYPES.iter().find(|pair| pair.1 == kind)?.0;
    let has_tags = !rest.is_empty();
    if has_tags && usize::from(rest.try_get_u16().ok()?) != rest.len() {
        return None;
    }
    Some(BlockCell { cell: Cell { row, family, qualifier, timestamp, kind, value }, tags: rest })
}

/// Collects the cells of a reply.
#[derive(Debug)]
pub struct Results {
    /// `None` if cells go inside the message.
    block: Option<Vec<u8>>,
    bytes: usize,
}

impl Results {
    pub fn new(use_block: bool) -> Self {
        Self { block: use_block.then(Vec::new), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.block.iter_mut().for_each(|block| block.reserve(bytes));
    }

    /// Adds the first `count` cells of `row`, and returns the message that stands for them.
    #[inline]
    pub fn add(&mut self, row: &Row, count: usize) -> pb::Row {
        self.bytes += row.first(count).len();
        let Some(block) = &mut self.block else { return inline(row.cells().take(count)) };
        block.extend_from_slice(row.first(count));
        pb::Row { cells_in_block: Some(count as i32), ..pb::Row::default() }
    }

    pub fn into_block(self) -> Vec<u8> {
        self.block.unwrap_or_default()
    }
}

pub fn inline<'a>(cells: impl Iterator<Item = Cell<'a>>) -> pb::Row {
    let copy = |bytes| Some(Bytes::copy_from_slice(bytes));
    let convert = |cell: Cell<'a>| pb::Cell {
        row: copy(cell.row),
        family: copy(cell.family),
        qualifier: copy(cell.qualifier),
        timestamp: Some(cell.timestamp as u64),
        kind: Some(type_of(cell.kind).into()),
        value: copy(cell.value),
    };
    pb::Row { cells: cells.map(convert).collect(), ..pb::Row::default() }
}

#[cfg(test)]
mod tests {
    use seiwal_model::edit::Kind;

    use super::*;

    #[test]
    fn a_cell_reads_back_and_a_cut_one_is_an_error() {
        let cell =
            Cell { row: b"row", family: b"f", qualifier: b"", timestamp: 7, kind: Kind::DeleteColumn, value: b"value" };
        let mut block = Vec::new();
        cell.write(&mut block);
        assert_eq!(read(&block).collect::<Vec<_>>(), [Ok(BlockCell { cell, tags: &[] })]);
        for length in 1..block.len() {
            assert!(read(&block[..length]).all(|cell| cell.is_err()));
            assert!(take(&mut Bytes::copy_from_slice(&block[..length]), 1).is_err());
        }
    }
}
