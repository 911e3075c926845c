//! The timestamps of writes that go to several clusters.
//!
//! Each write to a row gets a later one than the last. Otherwise a delete would hide a put that followed it within the
//! same millisecond, and two puts could win in different clusters.

use std::hash::BuildHasher;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

/// Rows share these by their hash.
const SLOTS: usize = 1 << 16;
/// A timestamp further ahead than this must have been chosen by a user.
const MOST_WAIT_MS: i64 = 10_000;

pub(crate) fn now_ms() -> i64 {
    seiwal_model::now_ms() as i64
}

/// The last timestamp of each slot.
#[derive(Default)]
pub(crate) struct Clock(Mutex<Vec<i64>>);

impl Clock {
    pub(super) fn next(&self, row: &[u8]) -> i64 {
        self.update(row, |last| now_ms().max(last + 1))
    }

    /// Takes note of a timestamp that a server has given.
    pub(super) fn observe(&self, row: &[u8], timestamp: i64) {
        self.update(row, |last| if timestamp < now_ms() + MOST_WAIT_MS { last.max(timestamp) } else { last });
    }

    /// Keeps a busy row from running ahead of the clock, where other clients' writes could not reach it.
    pub(super) async fn await_time(&self, timestamp: i64) {
        if let ahead @ 1..=MOST_WAIT_MS = timestamp - now_ms() {
            sleep(Duration::from_millis(ahead as u64)).await;
        }
    }

    fn update(&self, row: &[u8], change: impl FnOnce(i64) -> i64) -> i64 {
        let mut slots = self.0.lock();
        slots.resize(SLOTS, 0);
        let slot = &mut slots[foldhash::fast::FixedState::default().hash_one(row) as usize % SLOTS];
        *slot = change(*slot);
        *slot
    }
}
