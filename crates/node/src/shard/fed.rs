//! What feeds ask of a shard's owner.

use std::time::Duration;

use seiwal_model::changes_call::Form;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::{Changes, ChangesCall, FeedCall, FeedErrand, FeedStanding, Hold, Stamp};
use tokio::time::{Instant, timeout_at};

use super::{Answer, Pending, Shard, not_owner};
use crate::Fault;
use crate::runtime::offload;

impl Shard {
    /// Any prefix of the log will do that is not behind the position, so it needs no lease.
    pub(super) async fn changes(&self, call: ChangesCall, deadline: Instant) -> Result<Changes, Fault> {
        self.align(deadline).await?;
        let (store, rows) = (self.store().ok_or_else(not_owner)?, self.plan().entry.rows());
        let (state, read) = (store.state()?, call.position.as_ref().and_then(|position| position.read.as_ref()));
        // Its successor may have been read already.
        if read.is_some_and(|read| read.stretches.iter().any(|stretch| stretch.heard > state.time)) {
            self.barrier(deadline).await?;
        }
        let now_ms = Stamp(state.time).ms();
        if call.form() == Form::Versions && state.feed.is_some_and(|feed| Stamp(feed.written).ms() == now_ms) {
            // It ends the millisecond of the last change, even where shard time is ahead of the clock.
            let hold = Errand::Hold(Hold { length_ms: 0, stamp: Stamp::from_ms(now_ms as u64 + 1).0 });
            self.log_errand(hold, deadline).await?;
        }
        let (feed, clock_ms) =
            (call.position.as_ref().map_or(0, |position| position.feed), self.context.peers.clock_ms());
        let is_due = store.has_due_reminder(feed, clock_ms)?;
        if is_due {
            self.log_errand(Errand::Feed(FeedErrand { feed, reminds: true, ..FeedErrand::default() }), deadline)
                .await?;
        }
        let is_still_due = is_due && store.has_due_reminder(feed, clock_ms)?;
        let changes = offload(move || store.changes(&call, &rows, clock_ms)).await?;
        Ok(Changes { is_behind: changes.is_behind || is_still_due, ..changes })
    }

    async fn log_errand(&self, errand: Errand, deadline: Instant) -> Result<(), Fault> {
        match self.write(Pending::new(&self.context, vec![errand.into()])?, deadline).await? {
            Answer::Done(outcomes) => outcomes.into_iter().try_for_each(|outcome| outcome.map(drop)),
            Answer::Declined(_) => Err(not_owner()),
        }
    }

    pub(super) async fn await_changes(&self, call: &ChangesCall, deadline: Instant) -> Result<(), Fault> {
        let (position, rows) = (call.position.clone().unwrap_or_default(), self.plan().entry.rows());
        let limit = deadline.min(Instant::now() + Duration::from_millis(call.patience_ms.into()));
        loop {
            let advanced = self.advanced.notified();
            if self.store().ok_or_else(not_owner)?.has_changes(&position, &rows)?
                || timeout_at(limit, advanced).await.is_err()
            {
                return Ok(());
            }
        }
    }

    pub(super) async fn feed_standing(&self, call: FeedCall, deadline: Instant) -> Result<FeedStanding, Fault> {
        self.align(deadline).await?;
        let (store, rows) = (self.store().ok_or_else(not_owner)?, self.plan().entry.rows());
        let fault = self.feed_faults.lock().get(&call.feed).cloned().unwrap_or_default();
        Ok(FeedStanding { fault, ..offload(move || store.feed_standing(&call, &rows)).await? })
    }
}
