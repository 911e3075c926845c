//! The records that were fetched ahead for one reader, within a budget that all readers share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::kafka::ffi::Failure;

/// What an inbox may hold whatever the others do.
const SHARE_BYTES: usize = 128 << 10;
/// Beyond its share, an inbox may hold a quarter of what all inboxes leave of this. So one alone gets a fifth, and a
/// few that nobody empties do not use it up.
const POOL_BYTES: usize = 32 << 20;
/// What holding a record takes besides its bytes.
const RECORD_OVERHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Budget {
    held: AtomicUsize,
}

pub(super) struct Inbox {
    state: Mutex<State>,
    changed: Notify,
    budget: Arc<Budget>,
}

#[derive(Default)]
struct State {
    /// Each with the time at which the broker took it.
    records: VecDeque<(Bytes, Option<u64>)>,
    held: usize,
    /// The reader found nothing. The next record is then taken whatever its size, so that every reader gets on.
    starved: bool,
    /// Fetching has stopped, and is to resume once no more than this is held.
    resume_at: Option<usize>,
    /// Follows the records.
    failure: Option<Failure>,
}

impl Inbox {
    pub(super) fn new(budget: Arc<Budget>) -> Self {
        Self { state: Mutex::default(), changed: Notify::new(), budget }
    }

    /// Copies a record if there is room. If there is none, the caller stops until the reader asks it to resume.
    pub(super) fn offer(&self, record: &[u8], time_ms: Option<u64>) -> bool {
        let cost = record.len() + RECORD_OVERHEAD;
        let limit = SHARE_BYTES + POOL_BYTES.saturating_sub(self.budget.held.load(Ordering::Relaxed) + cost) / 4;
        let mut state = self.state.lock();
        if state.held + cost > limit && !state.starved {
            state.resume_at = Some(state.held / 2);
            return false;
        }
        state.records.push_back((Bytes::copy_from_slice(record), time_ms));
        state.held += cost;
        self.budget.held.fetch_add(cost, Ordering::Relaxed);
        if std::mem::take(&mut state.starved) {
            self.changed.notify_one();
        }
        true
    }

    /// The caller stops until the reader, having seen the failure, asks it to resume.
    pub(super) fn fail(&self, failure: Failure) {
        self.state.lock().failure = Some(failure);
        self.changed.notify_one();
    }

    pub(super) fn forget_failure(&self) {
        let mut state = self.state.lock();
        (state.failure, state.resume_at) = (None, Some(0));
    }

    /// The next record, or else the failure. Calls `resume` if fetching has stopped and should go on.
    pub(super) fn take(&self, resume: impl FnOnce()) -> Option<Result<(Bytes, Option<u64>), Failure>> {
        let mut state = self.state.lock();
        let taken = match state.records.pop_front() {
            Some(record) => {
                let cost = record.0.len() + RECORD_OVERHEAD;
                state.held -= cost;
                self.budget.held.fetch_sub(cost, Ordering::Relaxed);
                Some(Ok(record))
            }
            None => {
                state.records.shrink_to(16);
                state.starved = true;
                state.failure.clone().map(Err)
            }
        };
        let held = state.held;
        if state.resume_at.take_if(|at| held <= *at).is_some() {
            resume();
        }
        taken
    }

    /// To be awaited after [`Self::take`] found nothing.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.state.get_mut().held, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const RECORD: [u8; 1000] = [0; 1000];

    /// Returns how many records the inbox took.
    fn fill(inbox: &Inbox) -> usize {
        (0..).take_while(|_| inbox.offer(&RECORD, None)).count()
    }

    #[test]
    fn inboxes_that_nobody_empties_stay_within_the_budget_and_leave_each_a_share() {
        let budget = Arc::<Budget>::default();
        let inboxes: Vec<_> = (0..250).map(|_| Inbox::new(budget.clone())).collect();
        let bytes: Vec<_> = inboxes.iter().map(|inbox| fill(inbox) * RECORD.len()).collect();
        assert!(bytes[0] > 5 << 20 && bytes[249] > 100 << 10, "{bytes:?}");
        assert!(bytes.iter().sum::<usize>() < 64 << 20);

        let (last, huge) = (Inbox::new(budget.clone()), vec![0; 4 << 20]);
        assert!(!last.offer(&huge, None));
        let resumed = Cell::new(false);
        assert!(last.take(|| resumed.set(true)).is_none() && resumed.get());
        assert!(last.offer(&huge, None) && !last.offer(&RECORD, None));

        drop((inboxes, last));
        assert_eq!(budget.held.load(Ordering::Relaxed), 0);
    }

    #[test]
    fn fetching_resumes_once_at_half_and_after_a_failure() {
        let inbox = Inbox::new(Arc::default());
        let (count, resumed) = (fill(&inbox), Cell::new(0));
        let take = || inbox.take(|| resumed.set(resumed.get() + 1));
        for taken in 1..=count {
            assert!(matches!(take(), Some(Ok(_))));
            assert_eq!(resumed.get(), usize::from(taken * 2 >= count));
        }

        assert!(inbox.offer(&RECORD, None));
        inbox.fail(rdkafka::types::RDKafkaErrorCode::Fail.into());
        assert!(matches!([take(), take(), take()], [Some(Ok(_)), Some(Err(_)), Some(Err(_))]));
        assert_eq!(resumed.get(), 1);
        inbox.forget_failure();
        assert!(take().is_none());
        assert_eq!(resumed.get(), 2);
    }
}
