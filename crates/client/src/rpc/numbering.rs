//! Gives writes to one shard a writer id and sequence numbers, by which the shard drops repeats.

use std::sync::Arc;

use parking_lot::Mutex;

/// A write that never lands leaves a gap for the shard to remember, so after this many the id is changed.
const MOST_ABANDONED: u32 = 256;

#[derive(Default)]
pub struct Numbering(Mutex<Numbers>);

#[derive(Default)]
struct Numbers {
    writer: u64,
    last: u64,
    abandoned: u32,
}

/// Unless it is settled, it counts as abandoned when it is dropped.
pub struct Ticket {
    pub writer: u64,
    pub first: u64,
    numbering: Option<Arc<Numbering>>,
}

impl Numbering {
    /// Takes `count` numbers in a row.
    pub fn take(self: &Arc<Self>, count: usize) -> Ticket {
        let mut numbers = self.0.lock();
        if numbers.writer == 0 || numbers.abandoned >= MOST_ABANDONED {
            *numbers = Numbers { writer: fastrand::u64(1..), ..Numbers::default() };
        }
        let first = numbers.last + 1;
        numbers.last += count as u64;
        Ticket { writer: numbers.writer, first, numbering: Some(self.clone()) }
    }
}

impl Ticket {
    /// Its writes have landed.
    pub fn settle(mut self) {
        self.numbering = None;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(mut numbers) = self.numbering.as_ref().map(|numbering| numbering.0.lock()) {
            numbers.abandoned += u32::from(numbers.writer == self.writer);
        }
    }
}
