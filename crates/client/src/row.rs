//! What reads and writes return.

use bytes::Bytes;
use seiwal_wire::{Exception, cells, pb};

use crate::Token;

/// One version of one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Its column family.
    pub family: Bytes,
    /// Its column's name within the family.
    pub qualifier: Bytes,
    /// Milliseconds since 1970, unless its writer chose otherwise.
    pub timestamp: i64,
    /// Its content.
    pub value: Bytes,
}

/// The cells that were read of one row. They share the buffer of their reply, so copy one that is to be kept for long.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// The row's key.
    pub key: Bytes,
    /// By family and qualifier, and then the newest first.
    pub cells: Vec<Cell>,
}

/// What a write did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// False if it had a condition, and that did not hold.
    pub is_applied: bool,
    /// The results of its increments and appends.
    pub row: Row,
    /// For a later read to wait for it. HBase gives an empty one.
    pub token: Token,
    /// For the gateway: what a get's reply said beside its cells.
    #[doc(hidden)]
    pub exists: Option<bool>,
    #[doc(hidden)]
    pub stale: Option<bool>,
}

impl Row {
    /// The newest value of a column.
    pub fn value(&self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Option<&Bytes> {
        let is_column = |cell: &&Cell| cell.family == family.as_ref() && cell.qualifier == qualifier.as_ref();
        self.cells.iter().find(is_column).map(|cell| &cell.value)
    }

    /// The same as a number, if it has the eight bytes of one.
    pub fn counter(&self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Option<i64> {
        Some(i64::from_be_bytes(self.value(family, qualifier)?[..].try_into().ok()?))
    }

    /// Takes `count` cells off the front of a reply's block.
    pub(crate) fn take(block: &mut Bytes, count: u32) -> Result<Self, Exception> {
        let (block, mut row) = (cells::take(block, count)?, Self::default());
        row.cells.reserve(count as usize);
        for found in cells::read(&block) {
            let cell = found?.cell;
            let [family, qualifier, value] =
                [cell.family, cell.qualifier, cell.value].map(|part| block.slice_ref(part));
            if row.cells.is_empty() {
                row.key = block.slice_ref(cell.row);
            }
            row.cells.push(Cell { family, qualifier, timestamp: cell.timestamp, value });
        }
        Ok(row)
    }

    /// A row whose cells are in the message, or in the block.
    pub(crate) fn read(message: pb::Row, block: &mut Bytes) -> Result<Self, Exception> {
        let mut row = Self::take(block, message.cells_in_block() as u32)?;
        for cell in message.cells {
            let timestamp = cell.timestamp() as i64;
            let [key, family, qualifier, value] =
                [cell.row, cell.family, cell.qualifier, cell.value].map(Option::unwrap_or_default);
            row.key = key;
            row.cells.push(Cell { family, qualifier, timestamp, value });
        }
        Ok(row)
    }
}
