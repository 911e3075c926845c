//! The cells that a read returns.

use crate::edit::Kind;

/// One version of one column, or in a raw scan a delete marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    pub row: &'a [u8],
    pub family: &'a [u8],
    pub qualifier: &'a [u8],
    pub timestamp: i64,
    pub kind: Kind,
    pub value: &'a [u8],
}

/// Where a cell's family, qualifier and value lie in [`Row::bytes`].
#[derive(Clone, Copy, Debug)]
struct Slot {
    start: usize,
    lengths: [u32; 3],
    timestamp: i64,
    kind: Kind,
}

/// The cells of a row, or of part of one, in order. It is a buffer: refilling it allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Row {
    key: Vec<u8>,
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    /// How many slots at the front have been handed on.
    taken: usize,
}

impl Row {
    /// What a cell costs in a reply, beyond its row key, family, qualifier and value.
    const CELL_OVERHEAD: usize = 24;

    pub fn new(key: &[u8]) -> Self {
        Self { key: key.to_vec(), bytes: Vec::with_capacity(2048), slots: Vec::with_capacity(16), taken: 0 }
    }

    /// Empties it for another row.
    pub fn reset(&mut self, key: &[u8]) {
        self.key.clear();
        self.key.extend_from_slice(key);
        self.clear();
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.slots.clear();
        self.taken = 0;
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.taken
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of its cells in a reply.
    pub fn size(&self) -> usize {
        self.size_of_first(self.len())
    }

    /// The size of its first `count` cells in a reply.
    pub fn size_of_first(&self, count: usize) -> usize {
        let start = |index: usize| self.slots.get(index).map_or(self.bytes.len(), |slot| slot.start);
        start(self.taken + count) - start(self.taken) + count * (self.key.len() + Self::CELL_OVERHEAD)
    }

    pub fn push(&mut self, family: &[u8], qualifier: &[u8], timestamp: i64, value: &[u8]) {
        self.push_cell(Cell { row: &[], family, qualifier, timestamp, kind: Kind::Put, value });
    }

    /// The cell's own row key is ignored.
    pub fn push_cell(&mut self, Cell { family, qualifier, timestamp, kind, value, .. }: Cell<'_>) {
        let parts = [family, qualifier, value];
        self.slots.push(Slot {
            start: self.bytes.len(),
            lengths: parts.map(|part| part.len() as u32),
            timestamp,
            kind,
        });
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        self.slots[self.taken..].iter().map(|slot| {
            let (family, rest) = self.bytes[slot.start..].split_at(slot.lengths[0] as usize);
            let (qualifier, rest) = rest.split_at(slot.lengths[1] as usize);
            let value = &rest[..slot.lengths[2] as usize];
            Cell { row: &self.key, family, qualifier, timestamp: slot.timestamp, kind: slot.kind, value }
        })
    }

    /// Forgets its first `count` cells.
    pub fn skip(&mut self, count: usize) {
        self.taken += count;
        if self.is_empty() {
            self.clear();
        } else if self.taken > self.len() {
            self.retain(|_| true);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Cell<'_>) -> bool) {
        let mut kept = Self::new(&self.key);
        self.cells().filter(keep).for_each(|cell| kept.push_cell(cell));
        *self = kept;
    }
}
