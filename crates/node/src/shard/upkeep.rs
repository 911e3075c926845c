//! What a replica does beside following or serving: flushing, auditing the log, compacting.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use seiwal_log::Partition;
use seiwal_store::Store;
use tokio::time::{Instant, sleep};

use super::{Progress, Shard, checkpoint};
use crate::Fault;
use crate::fault::Complaints;
use crate::follower::check_incarnation;
use crate::runtime::offload;
use crate::sites::check_copies;

pub(super) const ROUND: Duration = Duration::from_secs(1);
const AUDIT_PERIOD: Duration = Duration::from_secs(15);
/// While a site catches up, so that records which only the other has are soon trimmed.
const RESTORING_FLUSH_AFTER: Duration = Duration::from_secs(5);
/// Bounds replay even where the write buffer stays small, as under conditions that fail.
const MOST_BACKLOG_BYTES: u64 = 512 << 20;

pub(super) async fn run(shard: &Shard, store: &Arc<Store>, partition: &dyn Partition) -> Infallible {
    tokio::select! {
        biased;
        never = flush(shard, store) => never,
        never = checkpoint::run(shard, store, partition) => never,
        never = audit(shard, partition) => never,
        never = compact(shard, store) => never,
    }
}

/// What has been applied since the last flush, or since the last checkpoint.
pub(super) struct Backlog {
    /// [`Progress::work`] then, if it is known.
    work: Option<u64>,
    bytes: u64,
    /// When there last was none.
    since: Instant,
}

impl Backlog {
    pub(super) fn unknown() -> Self {
        Self { work: None, bytes: 0, since: Instant::now() }
    }

    /// Whether it is old or large enough to be dealt with. Up to `slack` records count as none.
    pub(super) fn is_due(&mut self, shard: &Shard, slack: u64) -> bool {
        let progress = *shard.progress.lock();
        if self.work.is_some_and(|work| progress.work <= work + slack) {
            self.since = Instant::now();
        }
        let is_hurried = shard.plan().outage.as_ref().is_some_and(|outage| outage.is_ending);
        let patience =
            shard.context.config.flush_after.min(if is_hurried { RESTORING_FLUSH_AFTER } else { Duration::MAX });
        progress.bytes - self.bytes > MOST_BACKLOG_BYTES || self.since.elapsed() >= patience
    }

    pub(super) fn clear(&mut self, progress: &Progress) {
        *self = Self { work: Some(progress.work), bytes: progress.bytes, since: Instant::now() };
    }
}

async fn flush(shard: &Shard, store: &Arc<Store>) -> Infallible {
    let (mut backlog, mut complaints) = (Backlog { work: Some(0), ..Backlog::unknown() }, Complaints::default());
    // Where it stood a round ago.
    let mut earlier = Progress::default();
    let mut last_flushed = store.flushed_state().unwrap_or_default();
    loop {
        sleep(ROUND).await;
        shard.poke();
        let (is_due, progress, own) = (backlog.is_due(shard, 0), *shard.progress.lock(), store.clone());
        if progress.applied == progress.durable {
            continue;
        }
        // RocksDB flushes by itself too.
        let flushed = offload(move || if is_due { own.flush() } else { Ok(()) }.and_then(|()| own.flushed_state()));
        let result = flushed.await.map_err(Fault::from).map(|state| {
            if store.is_emptied_between(&std::mem::replace(&mut last_flushed, state.clone()), &state) {
                shard.compaction_wanted.notify_one();
            }
            let durable = state.cursor.unwrap_or_default().position;
            let covers = |progress: &&Progress| durable.map(u128::from) >= progress.applied.map(u128::from);
            if let Some(covered) =
                [&progress, &earlier].into_iter().find(covers).filter(|_| durable != progress.durable)
            {
                backlog.clear(covered);
            }
            let mut progress = shard.progress.lock();
            (progress.durable, progress.durable_records, progress.flushed_bytes) =
                (durable, state.records, backlog.bytes);
        });
        complaints.note(format_args!("{}: cannot flush", shard.name), result);
        earlier = progress;
    }
}

/// Refuses requests while the partition's settings could lose records, while its copies are not where they should
/// be, or while it is not the one that was followed.
async fn audit(shard: &Shard, partition: &dyn Partition) -> Infallible {
    let mut reported = None;
    loop {
        sleep(if reported.is_some() { ROUND } else { AUDIT_PERIOD }).await;
        match check(shard, partition).await {
            Err(fault) if fault.is_passing() => {}
            Err(fault) => reported = Some(shard.set_fault(fault)),
            Ok(()) => {
                if reported.take().is_some_and(|fault| shard.fault() == Some(fault)) {
                    shard.recover();
                }
            }
        }
    }
}

async fn check(shard: &Shard, partition: &dyn Partition) -> Result<(), Fault> {
    check_incarnation(partition, partition.incarnation().as_bytes()).await?;
    let plan = shard.plan();
    if plan.outage.is_some() {
        return Ok(());
    }
    let checked = check_copies(&shard.context, &plan.entry).await.map(drop);
    if shard.plan().outage.is_some() { Ok(()) } else { checked }
}

async fn compact(shard: &Shard, store: &Arc<Store>) -> Infallible {
    loop {
        shard.compaction_wanted.notified().await;
        shard.is_compacting.store(true, Ordering::Relaxed);
        // Compaction judges TTLs by shard time, which stands still in an idle shard.
        let _ = shard.barrier(Instant::now() + AUDIT_PERIOD).await;
        let store = store.clone();
        if let Err(error) = offload(move || store.compact()).await {
            tracing::warn!("{}: cannot compact: {error}", shard.name);
        }
        shard.is_compacting.store(false, Ordering::Relaxed);
    }
}
