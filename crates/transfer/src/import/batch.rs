//! Cells on their way to the table. They share one buffer, in the form in which they are sent.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use seiwal_client::Mutation;
use seiwal_model::edit::Kind;
use seiwal_model::row::Cell;
use seiwal_wire::cells;
use seiwal_wire::mutation::LATEST;

const BYTES: usize = 1 << 20;
const PUTS: usize = 2048;

/// Where a record starts: its line or row from 1 on, or 0 for the file as a whole.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) file: usize,
    pub(super) record: u64,
}

struct Put {
    place: Place,
    bytes: Range<usize>,
    cells: u32,
    /// Where its last cell starts, if each has been a record.
    last_cell: Option<usize>,
}

#[derive(Default)]
pub(super) struct Batch {
    block: Vec<u8>,
    puts: Vec<Put>,
    /// How many cells have been added since the last record.
    added: u32,
}

fn first_cell(block: &[u8]) -> Cell<'_> {
    cells::read(block).next().and_then(Result::ok).expect("a cell was written there").cell
}

impl Batch {
    /// It is sent only if its record is [ended](Self::end_record).
    pub(super) fn add(&mut self, row: &[u8], family: &[u8], qualifier: &[u8], timestamp: Option<i64>, value: &[u8]) {
        let (timestamp, kind) = (timestamp.unwrap_or(LATEST), Kind::Put);
        Cell { row, family, qualifier, timestamp, kind, value }.write(&mut self.block);
        self.added += 1;
    }

    /// Returns the number of cells that have been added since the last record.
    pub(super) fn end_record(&mut self, place: Place) -> u32 {
        let (start, end) = (self.puts.last().map_or(0, |put| put.bytes.end), self.block.len());
        let cells = std::mem::take(&mut self.added);
        // Cells that come one by one in a scan's order share a put, since none of them can replace another.
        let follows = |last: usize| {
            let [last, next] = [last, start].map(|place| first_cell(&self.block[place..]));
            let [before, after] = [last, next].map(|cell| (cell.family, cell.qualifier, Reverse(cell.timestamp)));
            last.row == next.row && before < after
        };
        match self.puts.last_mut() {
            Some(put) if cells == 1 && put.last_cell.is_some_and(follows) => {
                (put.bytes.end, put.cells, put.last_cell) = (end, put.cells + 1, Some(start));
            }
            _ if cells == 0 => {}
            _ => self.puts.push(Put { place, bytes: start..end, cells, last_cell: (cells == 1).then_some(start) }),
        }
        cells
    }

    pub(super) fn is_full(&self) -> bool {
        self.block.len() >= BYTES || self.puts.len() >= PUTS
    }

    pub(super) fn into_writes(self) -> (Vec<Place>, Vec<Mutation>) {
        let block = Bytes::from(self.block);
        let write = |put: Put| {
            let cells = block.slice(put.bytes);
            (put.place, Mutation::packed(cells.slice_ref(first_cell(&cells).row), put.cells, cells))
        };
        self.puts.into_iter().map(write).unzip()
    }
}
