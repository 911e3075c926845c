//! Moves one shard's files into a snapshot, and out of one.

use std::sync::Arc;

use seiwal_checkpoints::{Checkpoints, Manifest};
use seiwal_model::{Cursor, Shard, Stamp};
use seiwal_store::{Applier, Store};

use crate::Fault;
use crate::context::Context;
use crate::data_dir::Scratch;
use crate::runtime::offload;

/// A copy of a replica, ready to be uploaded.
pub(crate) struct Frozen {
    pub(crate) files: Scratch,
    /// It has applied at least this.
    pub(crate) cursor: Cursor,
    /// Its shard time is at most this.
    pub(crate) time_ms: u64,
}

impl Frozen {
    pub(crate) async fn copy(context: &Context, store: Arc<Store>) -> Result<Self, Fault> {
        let files = context.dir.scratch();
        offload(move || {
            let cursor = store.copy_to(files.path())?;
            Ok(Self { files, cursor, time_ms: Stamp(store.state()?.time).ms() as u64 })
        })
        .await
    }

    /// As the first checkpoint of `shard`.
    async fn upload(&self, place: &Checkpoints, shard: u64) -> Result<Manifest, Fault> {
        Ok(place.upload(shard, 0, &self.cursor, self.time_ms, self.files.path(), None).await?)
    }
}

pub(crate) fn snapshot_at(context: &Context, folder: &str) -> Result<Checkpoints, Fault> {
    let missing = || Fault::Lasting("snapshots go to the checkpoint store, and this node has no --checkpoints".into());
    Ok(context.snapshots.as_ref().ok_or_else(missing)?.snapshot(folder))
}

/// Returns the size of what it has stored.
pub(crate) async fn save(context: &Context, place: &Checkpoints, shard: u64, store: Arc<Store>) -> Result<u64, Fault> {
    let frozen = Frozen::copy(context, store).await?;
    let _turn = context.backups.acquire().await;
    Ok(frozen.upload(place, shard).await?.bytes())
}

/// A database that is no replica. Its files go when it is dropped.
pub(super) struct Workpiece {
    pub(super) applier: Applier,
    pub(super) files: Scratch,
}

impl Workpiece {
    pub(super) async fn open(context: &Arc<Context>, files: Scratch, shard: &Shard) -> Result<Self, Fault> {
        let (context, shard) = (context.clone(), shard.clone());
        offload(move || Ok(Self { applier: Applier::open(&context.engine, files.path(), &shard)?, files })).await
    }
}

/// Gives a new shard the files of the snapshot's shard `origin`: as its first checkpoint, or without a store as this
/// node's replica, which others will copy.
pub(crate) async fn plant(
    context: &Arc<Context>,
    place: &Checkpoints,
    origin: u64,
    shard: &Shard,
) -> Result<(), Fault> {
    let (_turn, files) = (context.backups.acquire().await, context.dir.scratch());
    let missing = || Fault::Lasting(format!("{} has lost the shard {origin}", place.url()));
    place.restore(&place.latest(origin).await?.ok_or_else(missing)?, files.path()).await?;
    let mut piece = Workpiece::open(context, files, shard).await?;
    let piece = offload(move || piece.applier.transplant().map(|()| piece)).await?;
    let frozen = Frozen::copy(context, piece.applier.store().clone()).await?;
    match &context.checkpoints {
        Some(store) => frozen.upload(store, shard.id).await.map(drop),
        None => context.dir.install(shard.id, &frozen.files).map(drop),
    }
}

/// Undoes [`plant`].
pub(crate) async fn uproot(context: &Context, shard: u64) -> Result<(), Fault> {
    match &context.checkpoints {
        Some(store) => Ok(store.remove(shard).await?),
        None => context.dir.remove_replica(shard),
    }
}
