//! What a shard does beside serving: flushing, trimming the log behind the flushed cursor, auditing it, compacting.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use seiwal_log::{Partition, Position};
use seiwal_store::Store;
use tokio::time::{Instant, sleep};

use super::{Request, Shard};
use crate::Fault;
use crate::follower::{check_incarnation, position_of};
use crate::runtime::offload;

const ROUND: Duration = Duration::from_secs(1);
const AUDIT_PERIOD: Duration = Duration::from_secs(15);
/// Bounds replay even where the write buffer stays small, as under conditions that fail.
const MOST_UNFLUSHED_BYTES: u64 = 512 << 20;

pub(super) async fn run(shard: &Shard, store: &Arc<Store>, partition: &dyn Partition) -> Infallible {
    tokio::select! {
        never = flush_and_trim(shard, store, partition) => never,
        never = audit(shard, partition) => never,
        never = compact(shard, store) => never,
    }
}

async fn flush_and_trim(shard: &Shard, store: &Arc<Store>, partition: &dyn Partition) -> Infallible {
    let mut kept: Option<Position> = None;
    let mut clean_at = Instant::now();
    let mut last_fault = None;
    loop {
        sleep(ROUND).await;
        if store.is_untidy() {
            let _ = shard.requests.send(Request::Nudge);
        }
        let unflushed = shard.unflushed_bytes.load(Ordering::Relaxed);
        if unflushed == 0 && last_fault.is_none() {
            clean_at = Instant::now();
            continue;
        }
        let is_due = unflushed > MOST_UNFLUSHED_BYTES || clean_at.elapsed() >= shard.context.config.flush_after;
        let round = async {
            let store = store.clone();
            let flushed =
                offload(move || if is_due { store.flush() } else { Ok(()) }.and_then(|()| store.flushed_state()));
            let cursor = flushed.await?.cursor.unwrap_or_default();
            let keep = position_of(&cursor);
            if is_due {
                shard.unflushed_bytes.fetch_sub(unflushed, Ordering::Relaxed);
                clean_at = Instant::now();
            }
            if let Some(keep) = keep.filter(|_| keep > kept) {
                // A partition that was recreated holds records that this cursor says nothing about.
                check_incarnation(partition, &cursor.incarnation).await?;
                partition.trim(keep).await?;
                kept = Some(keep);
            }
            Ok::<_, Fault>(())
        };
        let fault = round.await.err();
        if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
            tracing::warn!("{}: cannot flush and trim: {fault}", shard.name);
        }
        last_fault = fault;
    }
}

/// Refuses requests while the partition's settings could lose records, or while it is not the one that was followed.
async fn audit(shard: &Shard, partition: &dyn Partition) -> Infallible {
    let mut reported = None;
    loop {
        sleep(if reported.is_some() { ROUND } else { AUDIT_PERIOD }).await;
        match check_incarnation(partition, partition.incarnation().as_bytes()).await {
            Err(fault) if fault.is_passing() => {}
            Err(fault) => reported = Some(shard.report(fault)),
            Ok(()) => {
                if reported.take().is_some_and(|fault| *shard.fault.lock() == Some(fault)) {
                    shard.recover();
                }
            }
        }
    }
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
