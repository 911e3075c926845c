//! Cells on the wire: in a block after the message, or inside it for a client that named no codec.

use bytes::{Buf, BufMut, Bytes};
use seiwal_model::row::{Cell, Row};

use crate::{Exception, pb};

pub const KEY_VALUE_CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodec";

// A cell's type.
pub const PUT: u8 = 4;
pub const DELETE_VERSION: u8 = 8;
pub const DELETE_FAMILY_VERSION: u8 = 10;
pub const DELETE_COLUMN: u8 = 12;
pub const DELETE_FAMILY: u8 = 14;

/// The lengths of row and family, the timestamp and the type.
const KEY_OVERHEAD: usize = 12;

/// A cell within a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockCell<'a> {
    pub cell: Cell<'a>,
    pub kind: u8,
}

/// Takes `count` cells off the front of `block`, unread.
pub fn take(block: &mut Bytes, count: u32) -> Result<Bytes, Exception> {
    let mut rest = &block[..];
    for _ in 0..count {
        take_cell(&mut rest).ok_or_else(|| Exception::invalid("malformed request: its cell block is too short"))?;
    }
    Ok(block.split_to(block.len() - rest.len()))
}

fn take_cell<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32().ok()?;
    rest.split_off(..length as usize)
}

pub fn read(mut block: &[u8]) -> impl Iterator<Item = Result<BlockCell<'_>, Exception>> {
    std::iter::from_fn(move || {
        (!block.is_empty()).then(|| {
            take_cell(&mut block).and_then(parse).ok_or_else(|| {
                block = &[];
                Exception::invalid("malformed request: a cell's lengths do not add up")
            })
        })
    })
}

fn parse(mut rest: &[u8]) -> Option<BlockCell<'_>> {
    let (key_length, value_length) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
    let mut key = rest.split_off(..key_length as usize)?;
    let row_length = key.try_get_u16().ok()?;
    let row = key.split_off(..usize::from(row_length))?;
    let family_length = key.try_get_u8().ok()?;
    let family = key.split_off(..usize::from(family_length))?;
    let qualifier = key.split_off(..key.len().checked_sub(9)?)?;
    let cell = Cell { row, family, qualifier, timestamp: key.get_i64(), value: rest };
    (rest.len() == value_length as usize).then(|| BlockCell { cell, kind: key.get_u8() })
}

pub fn write(block: &mut Vec<u8>, cell: Cell<'_>, kind: u8) {
    let key_length = cell.row.len() + cell.family.len() + cell.qualifier.len() + KEY_OVERHEAD;
    for length in [8 + key_length + cell.value.len(), key_length, cell.value.len()] {
        block.extend_from_slice(&(length as u32).to_be_bytes());
    }
    block.extend_from_slice(&(cell.row.len() as u16).to_be_bytes());
    block.extend_from_slice(cell.row);
    block.push(cell.family.len() as u8);
    block.extend_from_slice(cell.family);
    block.extend_from_slice(cell.qualifier);
    block.put_i64(cell.timestamp);
    block.push(kind);
    block.extend_from_slice(cell.value);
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

    /// Adds the first `count` cells of `row`, and returns the message that stands for them.
    pub fn add(&mut self, row: &Row, count: usize) -> pb::Row {
        let (cells, size) = (row.cells().take(count), row.size_of_first(count));
        self.bytes += size;
        let Some(block) = &mut self.block else { return inline(cells) };
        block.reserve(size);
        cells.for_each(|cell| write(block, cell, PUT));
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
        kind: Some(PUT.into()),
        value: copy(cell.value),
    };
    pb::Row { cells: cells.map(convert).collect(), ..pb::Row::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_reads_back_and_a_cut_one_is_an_error() {
        let cell = Cell { row: b"row", family: b"f", qualifier: b"", timestamp: 7, value: b"value" };
        let mut block = Vec::new();
        write(&mut block, cell, DELETE_COLUMN);
        assert_eq!(read(&block).collect::<Vec<_>>(), [Ok(BlockCell { cell, kind: DELETE_COLUMN })]);
        for length in 1..block.len() {
            assert!(read(&block[..length]).all(|cell| cell.is_err()));
            assert!(take(&mut Bytes::copy_from_slice(&block[..length]), 1).is_err());
        }
    }
}
