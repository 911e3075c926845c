//! The owner uploads checkpoints.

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
use crate::fault::Complaints;
use crate::runtime::offload;

const BARRIER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait after an upload has failed.
const RETRY: Duration = Duration::from_secs(5);

/// What the owner knows of the store in one tenure.
struct Uploader<'s> {
    store: &'s Checkpoints,
    tenure: u64,
    latest: Option<Manifest>,
    backlog: Backlog,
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
        shard.progress.lock().checkpoint = latest.as_ref().and_then(|manifest| manifest.cursor().position);
        Ok(Self { store, tenure, latest, backlog: Backlog::unknown() })
    }

    async fn upload_if_due(&mut self, shard: &Shard, files: &Arc<Store>) -> Result<(), Fault> {
        // The tick that confirms a checkpoint is not worth another.
        let is_due = self.backlog.is_due(shard, 1);
        if !is_due && !shard.is_checkpoint_wanted.load(Ordering::Relaxed) {
            return Ok(());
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
        let (progress, copy, files) = (*shard.progress.lock(), shard.context.dir.scratch(), files.clone());
        let (cursor, copy) = offload(move || files.copy_to(copy.path()).map(|cursor| (cursor, copy))).await?;
        check_tenure()?;
        let epoch = progress.epoch.map_or(0, u128::from);
        let manifest = self.store.upload(shard.id, epoch, &cursor, copy.path(), self.latest.as_ref()).await?;
        // A record of this epoch shows that the manifest was stored before any successor could look for one. Only then
        // is it safe to delete the files of earlier ones, which the successor might be building on.
        shard.barrier(Instant::now() + BARRIER_TIMEOUT).await?;
        check_tenure()?;
        shard.progress.lock().checkpoint = cursor.position;
        self.backlog.clear(&progress);
        Ok(self.store.clean(self.latest.insert(manifest)).await?)
    }
}
