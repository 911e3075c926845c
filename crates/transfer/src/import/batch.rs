//! Cells on their way to the table. Their bytes share one buffer, so that none needs an allocation of its own.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use seiwal_client::Mutation;
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Family, Kind, Value};

const BYTES: usize = 512 << 10;
const PUTS: usize = 2048;
const CELLS: usize = 32 << 10;

/// Where a record starts: its line or row from 1 on, or 0 for the file as a whole.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) file: usize,
    pub(super) record: u64,
}

struct Cell {
    family: Range<usize>,
    qualifier: Range<usize>,
    timestamp: Option<i64>,
    value: Range<usize>,
}

struct Put {
    place: Place,
    row: Range<usize>,
    cells: Range<usize>,
    is_cell_by_cell: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    cells: Vec<Cell>,
    puts: Vec<Put>,
}

impl Batch {
    /// It is sent only if its record is [ended](Self::end_record).
    pub(super) fn add(&mut self, family: &[u8], qualifier: &[u8], timestamp: Option<i64>, value: &[u8]) {
        let [family, qualifier, value] = [family, qualifier, value].map(|part| self.keep(part));
        self.cells.push(Cell { family, qualifier, timestamp, value });
    }

    /// Gives a row to the cells that have been added since the last record, and returns their number.
    pub(super) fn end_record(&mut self, row: &[u8], place: Place) -> usize {
        let cells = self.puts.last().map_or(0, |put| put.cells.end)..self.cells.len();
        let count = cells.len();
        // Cells that come one by one in a scan's order share a put, since none of them can replace another.
        let goes_on = |put: &Put| {
            put.is_cell_by_cell
                && self.bytes[put.row.clone()] == *row
                && self.order(cells.start - 1) < self.order(cells.start)
        };
        if count == 1 && self.puts.last().is_some_and(goes_on) {
            self.puts.last_mut().expect("it goes on").cells.end += 1;
        } else if count > 0 {
            let row = self.keep(row);
            self.puts.push(Put { place, row, cells, is_cell_by_cell: count == 1 });
        }
        count
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() >= BYTES || self.puts.len() >= PUTS || self.cells.len() >= CELLS
    }

    pub(super) fn into_writes(self) -> (Vec<Place>, Vec<Mutation>) {
        let bytes = Bytes::from(self.bytes);
        let slice = |range: &Range<usize>| bytes.slice(range.clone());
        let value = |cell: &Cell| Value {
            qualifier: Some(slice(&cell.qualifier)),
            value: Some(slice(&cell.value)),
            timestamp: cell.timestamp.map(|ms| ms as u64),
            ..Value::default()
        };
        let write = |put: &Put| {
            let mut families = Vec::<Family>::with_capacity(1);
            let cells = &self.cells[put.cells.clone()];
            for run in cells.chunk_by(|one, next| bytes[one.family.clone()] == bytes[next.family.clone()]) {
                let (name, values) = (slice(&run[0].family), run.iter().map(value));
                match families.iter_mut().find(|known| known.name == name) {
                    Some(known) => known.values.extend(values),
                    None => families.push(Family { name, values: values.collect() }),
                }
            }
            let (row, kind) = (Some(slice(&put.row)), Some(Kind::Put.into()));
            (put.place, Mutation::raw(vec![pb::Mutation { row, kind, families, ..Default::default() }], None, None))
        };
        self.puts.iter().map(write).unzip()
    }

    fn keep(&mut self, part: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(part);
        self.bytes.len() - part.len()..self.bytes.len()
    }

    fn order(&self, cell: usize) -> impl Ord {
        let Cell { family, qualifier, timestamp, .. } = &self.cells[cell];
        (&self.bytes[family.clone()], &self.bytes[qualifier.clone()], Reverse(*timestamp))
    }
}
