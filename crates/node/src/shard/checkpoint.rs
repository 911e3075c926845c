//! The owner uploads checkpoints, and keeps those that the table's history needs.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use seiwal_checkpoints::{Checkpoints, Manifest};
use seiwal_log::Partition;
use seiwal_store::Store;
use tokio::time::{Instant, sleep};

use super::upkeep::{Backlog, ROUND};
use super::{Shard, not_owner};
use crate::Fault;
use crate::backups::Frozen;
use crate::fault::Complaints;

const BARRIER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait after an upload has failed.
const RETRY: Duration = Duration::from_secs(5);
/// About how many checkpoints a history keeps.
const STEPS: u64 = 8;

/// What the owner knows of the store in one tenure.
struct Uploader<'s> {
    store: &'s Checkpoints,
    tenure: u64,
    latest: Option<Manifest>,
    backlog: Backlog,
    /// When it last cleaned, which it may only with a checkpoint of its own.
    cleaned: Option<Instant>,
}

pub(super) async fn run(shard: &Shard, files: &Arc<Store>, partition: &dyn Partition) -> Infallible {
    let (mut uploader, mut uploading): (Option<Uploader<'_>>, _) = (None, Complaints::default());
    loop {
        sleep(ROUND).await;
        let tenure = shard.tenure.load(Ordering::SeqCst);
        uploader.take_if(|uploader| uploader.tenure != tenure);
        if tenure.is_multiple_of(2) || shard.fault().is_some() {
            continue;
        }
        if let Some(store) = &shard.context.checkpoints {
            let result = async {
                if uploader.is_none() {
                    uploader = Some(Uploader::start(shard, store, tenure, partition).await?);
                }
                uploader.as_mut().expect("it has just been set").upload_if_due(shard, files).await
            };
            let result = result.await;
            if result.as_ref().is_err_and(|fault| !matches!(fault, Fault::NotOwner(_))) {
                uploading.note(format_args!("{}: cannot checkpoint", shard.name), result);
                sleep(RETRY).await;
            }
        }
    }
}

impl<'s> Uploader<'s> {
    async fn start(
        shard: &Shard,
        store: &'s Checkpoints,
        tenure: u64,
        partition: &dyn Partition,
    ) -> Result<Self, Fault> {
        let latest = store.latest(shard.id).await?;
        if latest.is_none() && (shard.plan().entry.parent != 0 || partition.bounds().await?.trimmed.is_some()) {
            // The log alone cannot rebuild the shard.
            shard.is_checkpoint_wanted.store(true, Ordering::Relaxed);
        }
        let mut progress = shard.progress.lock();
        (progress.checkpoint, progress.history) = (latest.as_ref().and_then(|one| one.cursor().position), None);
        Ok(Self { store, tenure, latest, backlog: Backlog::unknown(), cleaned: None })
    }

    async fn upload_if_due(&mut self, shard: &Shard, files: &Arc<Store>) -> Result<(), Fault> {
        // The tick that confirms a checkpoint is not worth another.
        let is_due = self.backlog.is_due(shard, 1);
        if !is_due && !shard.is_checkpoint_wanted.load(Ordering::Relaxed) {
            // The history of an idle shard runs out too.
            let period = shard.plan().schema.history_ms().map(|ms| Duration::from_millis(ms / STEPS));
            let is_stale = self.cleaned.zip(period).is_some_and(|(cleaned, period)| cleaned.elapsed() > period);
            return if is_stale { self.clean(shard).await } else { Ok(()) };
        }
        let _turn = shard.context.uploads.acquire().await;
        let was_wanted = shard.is_checkpoint_wanted.swap(false, Ordering::Relaxed);
        self.upload(shard, files).await.inspect_err(|_| {
            shard.is_checkpoint_wanted.fetch_or(was_wanted, Ordering::Relaxed);
        })
    }

    async fn upload(&mut self, shard: &Shard, files: &Arc<Store>) -> Result<(), Fault> {
        let check_tenure =
            || if shard.tenure.load(Ordering::SeqCst) == self.tenure { Ok(()) } else { Err(not_owner()) };
        let progress = *shard.progress.lock();
        let Frozen { files, cursor, time_ms } = Frozen::copy(&shard.context, files.clone()).await?;
        check_tenure()?;
        let epoch = progress.epoch.map_or(0, u128::from);
        let manifest = self.store.upload(shard.id, epoch, &cursor, time_ms, files.path(), self.latest.as_ref()).await?;
        // A record of this epoch shows that the manifest was stored before any successor could look for one. Only then
        // is it safe to delete the files of earlier ones, which the successor might be building on.
        shard.barrier(Instant::now() + BARRIER_TIMEOUT).await?;
        check_tenure()?;
        shard.progress.lock().checkpoint = cursor.position;
        self.backlog.clear(&progress);
        self.latest = Some(manifest);
        self.clean(shard).await
    }

    async fn clean(&mut self, shard: &Shard) -> Result<(), Fault> {
        let Some(latest) = &self.latest else { return Ok(()) };
        let (mut spared, mut start) = (Vec::new(), None);
        if let Some(history_ms) = shard.plan().schema.history_ms() {
            let from_ms = shard.context.peers.clock_ms().saturating_sub(history_ms);
            spared = thin_out(self.store.all(shard.id).await?, from_ms, history_ms / STEPS);
            start = spared.first().filter(|first| first.time_ms <= from_ms).and_then(|first| first.cursor().position);
        }
        self.store.clean(latest, &spared).await?;
        (shard.progress.lock().history, self.cleaned) = (start, Some(Instant::now()));
        Ok(())
    }
}

/// The checkpoints from which any time since `from_ms` can be reached, with about `step_ms` of log to replay.
fn thin_out(mut all: Vec<Manifest>, from_ms: u64, step_ms: u64) -> Vec<Manifest> {
    all.sort_by_key(|manifest| manifest.time_ms);
    all.drain(..all.partition_point(|manifest| manifest.time_ms <= from_ms).saturating_sub(1));
    all.dedup_by(|later, kept| later.time_ms < kept.time_ms + step_ms);
    all
}
