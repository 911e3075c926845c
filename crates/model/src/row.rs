//! The cells that a read returns.

use crate::edit::Kind;

/// The byte that stands for each type of cell.
pub const TYPES: [(Kind, u8); 5] = [
    (Kind::Put, 4),
    (Kind::DeleteVersion, 8),
    (Kind::DeleteFamilyVersion, 10),
    (Kind::DeleteColumn, 12),
    (Kind::DeleteFamily, 14),
];

/// What a written cell has before its row key: the lengths of the whole, its key, its value and its row.
const HEAD_BYTES: usize = 14;
/// What it has between qualifier and value: the timestamp and the type.
const TAIL_BYTES: usize = 9;

#[inline]
pub fn type_of(kind: Kind) -> u8 {
    TYPES.iter().find(|pair| pair.0 == kind).unwrap_or(&TYPES[0]).1
}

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

impl Cell<'_> {
    /// Adds it to a block of cells, as HBase's RPC carries them.
    #[inline]
    pub fn write(self, block: &mut Vec<u8>) {
        let key = 3 + self.row.len() + self.family.len() + self.qualifier.len() + TAIL_BYTES;
        let (mut head, mut tail) = ([0; HEAD_BYTES], [type_of(self.kind); TAIL_BYTES]);
        for (place, length) in
            head.as_chunks_mut().0.iter_mut().zip([8 + key + self.value.len(), key, self.value.len()])
        {
            *place = (length as u32).to_be_bytes();
        }
        head[12..].copy_from_slice(&(self.row.len() as u16).to_be_bytes());
        tail[..8].copy_from_slice(&self.timestamp.to_be_bytes());
        block.reserve(12 + key + self.value.len());
        block.extend_from_slice(&head);
        block.extend_from_slice(self.row);
        block.push(self.family.len() as u8);
        block.extend_from_slice(self.family);
        block.extend_from_slice(self.qualifier);
        block.extend_from_slice(&tail);
        block.extend_from_slice(self.value);
    }
}

/// Where a cell starts in [`Row::block`], and the lengths of its family, qualifier and value.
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
    /// The cells, ready for a reply.
    block: Vec<u8>,
    slots: Vec<Slot>,
    /// How many slots at the front have been handed on.
    taken: usize,
}

impl Row {
    pub fn new(key: &[u8]) -> Self {
        Self { key: key.to_vec(), block: Vec::with_capacity(2048), slots: Vec::with_capacity(16), taken: 0 }
    }

    /// Empties it for another row.
    #[inline]
    pub fn reset(&mut self, key: &[u8]) {
        self.key.clear();
        self.key.extend_from_slice(key);
        self.clear();
    }

    pub fn clear(&mut self) {
        self.block.clear();
        self.slots.clear();
        self.taken = 0;
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.taken
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn start_of(&self, cell: usize) -> usize {
        self.slots.get(self.taken + cell).map_or(self.block.len(), |slot| slot.start)
    }

    /// The size of its cells in a reply.
    #[inline]
    pub fn size(&self) -> usize {
        self.block.len() - self.start_of(0)
    }

    /// Its first `count` cells, as a reply's block has them.
    #[inline]
    pub fn first(&self, count: usize) -> &[u8] {
        &self.block[self.start_of(0)..self.start_of(count)]
    }

    /// The same for all of them.
    pub fn into_block(mut self) -> Vec<u8> {
        self.block.drain(..self.start_of(0));
        self.block
    }

    pub fn push(&mut self, family: &[u8], qualifier: &[u8], timestamp: i64, value: &[u8]) {
        self.push_cell(Cell { row: &[], family, qualifier, timestamp, kind: Kind::Put, value });
    }

    /// The cell's own row key is ignored.
    #[inline]
    pub fn push_cell(&mut self, cell: Cell<'_>) {
        let Cell { family, qualifier, timestamp, kind, value, .. } = cell;
        let lengths = [family.len() as u32, qualifier.len() as u32, value.len() as u32];
        self.slots.push(Slot { start: self.block.len(), lengths, timestamp, kind });
        Cell { row: &self.key, ..cell }.write(&mut self.block);
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        self.slots[self.taken..].iter().map(|slot| {
            let (family, rest) =
                self.block[slot.start + HEAD_BYTES + self.key.len() + 1..].split_at(slot.lengths[0] as usize);
            let (qualifier, rest) = rest.split_at(slot.lengths[1] as usize);
            let value = &rest[TAIL_BYTES..][..slot.lengths[2] as usize];
            Cell { row: &self.key, family, qualifier, timestamp: slot.timestamp, kind: slot.kind, value }
        })
    }

    /// Forgets its first `count` cells.
    #[inline]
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
