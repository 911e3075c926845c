//! Finds a replica's files: on the disk, in its parent's, in a checkpoint, or on another node.

use std::sync::Arc;
use std::time::Duration;

use seiwal_checkpoints::Manifest;
use seiwal_cluster::ownership::Holder;
use seiwal_log::{Partition, Position};
use seiwal_model::{Cursor, Liveness, Role};
use seiwal_store::{Applier, Store};
use tokio::time::{Instant, sleep};

use super::replica::Replica;
use super::{Plan, Shard};
use crate::changes::pause_after;
use crate::context::Context;
use crate::data_dir::Scratch;
use crate::follower::{Follower, check_incarnation, position_of};
use crate::runtime::offload;
use crate::{Fault, copies};

/// Opens the replica, with `replacement` in place of the files that it had.
pub(super) async fn open(shard: &Arc<Shard>, replacement: Option<Scratch>) -> Result<Follower<Replica>, Fault> {
    let (context, entry) = (shard.context.clone(), shard.plan().entry.clone());
    let partition = context.log_of(&entry).open(&context.config.shard_partition(entry.partition)).await?;
    let files = match replacement {
        None if context.dir.replica(entry.id).is_none() => Some(seed(shard, &*partition).await?),
        files => files,
    };
    let old = shard.store.swap(None);
    let open = move || {
        old.inspect(|store| store.stop_background_work());
        files.map(|files| context.dir.install(entry.id, &files)).transpose()?;
        let path = context.dir.replica(entry.id).ok_or_else(|| Fault::Passing("it has been removed".to_owned()))?;
        let applier = Applier::open(&context.engine, &path, &entry)?;
        if entry.parent != 0 && applier.state().time == 0 {
            let text = format!("{} has lost its files; stop the node, and run `seiwal log rebuild`", path.display());
            return Err(Fault::Lasting(text));
        }
        Ok(applier)
    };
    Ok(Follower::new(partition.clone(), Replica::new(shard, offload(open).await?, partition)))
}

/// Files for a replica that has none.
async fn seed(shard: &Shard, partition: &dyn Partition) -> Result<Scratch, Fault> {
    let (context, plan) = (shard.context.clone(), shard.plan());
    check_incarnation(partition, &plan.entry.incarnation).await?;
    let is_whole = partition.bounds().await?.trimmed.is_none();
    if is_whole && plan.entry.parent == 0 {
        let empty = context.dir.scratch();
        return empty.create().map(|()| empty);
    }
    let is_shared = plan.entry.partition_rows.is_some();
    if (is_whole || is_shared)
        && let Some((parent, store)) = sealed_parent(shard).await
    {
        return offload(move || fork(&context, &store, &parent.entry, &plan.entry, None)).await;
    }
    fetch(shard, partition, None).await
}

/// Waits for this node's replica of the parent to reach its seal, unless it cannot.
async fn sealed_parent(shard: &Shard) -> Option<(Arc<Plan>, Arc<Store>)> {
    let start = Instant::now();
    loop {
        let parent = shard.plan().parent.clone()?;
        match parent.role() {
            Role::Sealed => return Some((parent.plan(), parent.store()?)),
            Role::Faulty => return None,
            _ => sleep(pause_after(start.elapsed())).await,
        }
    }
}

/// Files for `child`, which starts from its parent's `store`. Without a `cursor` it follows its log from the beginning,
/// or a shared one from the parent's seal. Blocks.
pub(crate) fn fork(
    context: &Context,
    store: &Store,
    parent: &seiwal_model::Shard,
    child: &seiwal_model::Shard,
    cursor: Option<Cursor>,
) -> Result<Scratch, Fault> {
    let start = Cursor { incarnation: child.incarnation.clone(), ..Cursor::default() };
    let cursor = cursor.or(store.state()?.cursor.filter(|_| child.partition_rows.is_some())).unwrap_or(start);
    let files = context.dir.scratch();
    store.copy_to(files.path())?;
    Applier::open(&context.engine, files.path(), child)?.rebase(cursor, parent)?;
    Ok(files)
}

/// The latest checkpoint, if the log goes on where it ends.
pub(crate) async fn usable_checkpoint(
    context: &Context,
    entry: &seiwal_model::Shard,
    trimmed: Option<Position>,
) -> Result<Option<Manifest>, Fault> {
    let Some(store) = &context.checkpoints else { return Ok(None) };
    let is_usable = |cursor: Cursor| cursor.incarnation == entry.incarnation && position_of(&cursor) >= trimmed;
    Ok(store.latest(entry.id).await?.filter(|manifest| is_usable(manifest.cursor())))
}

/// Files that cover what the log no longer holds, from the checkpoint store or else from another replica. They
/// cover `unreplayable` too.
pub(super) async fn fetch(
    shard: &Shard,
    partition: &dyn Partition,
    unreplayable: Option<Position>,
) -> Result<Scratch, Fault> {
    let context = &shard.context;
    let _turn = context.downloads.acquire().await;
    let trimmed = partition.bounds().await?.trimmed.max(unreplayable);
    let fault = match restore(shard, trimmed).await {
        Ok(Some(files)) => return Ok(files),
        Ok(None) => None,
        Err(fault) => Some(fault),
    };
    while shard.holders().0.iter().any(|holder| holder.liveness == Liveness::Unknown) {
        sleep(Duration::from_millis(20)).await;
    }
    let holders = shard.holders();
    let sources =
        holders.followers().chain(&holders.0).filter(|one| one.is_ready() || one.role() == Some(Role::Sealed));
    let is_past = |holder: &&Holder| {
        holder.report.as_ref().and_then(|report| report.applied).map(|at| Position(at.into())) >= unreplayable
    };
    if let Some(peer) = sources.filter(is_past).filter_map(|holder| context.peers.get(holder.node)).next() {
        tracing::info!("{}: copying it from {}", shard.name, peer.address());
        shard.recover();
        let files = context.dir.scratch();
        files.create()?;
        return copies::fetch(&peer, shard.id, files.path()).await.map(|()| files);
    }
    let start =
        trimmed.map_or("the rows that it started with".to_owned(), |last| format!("positions 0 to {last} of its log"));
    let text = format!("no checkpoint and no live replica has {start}");
    let may_come = holders.0.iter().any(|holder| holder.is_assigned && holder.node != context.peers.me);
    Err(fault.unwrap_or(if may_come { Fault::Passing(text) } else { Fault::Mismatch(text) }))
}

/// If the checkpoint is replaced meanwhile, it goes on with the next, and keeps the files that they share.
async fn restore(shard: &Shard, trimmed: Option<Position>) -> Result<Option<Scratch>, Fault> {
    let (context, files, mut failed) = (&shard.context, shard.context.dir.scratch(), None);
    loop {
        let manifest = usable_checkpoint(context, &shard.plan().entry, trimmed).await?;
        let (Some(store), Some(manifest)) = (&context.checkpoints, manifest) else { return Ok(None) };
        if let Some((_, error)) = failed.take_if(|(cursor, _)| *cursor == manifest.cursor()) {
            return Err(Fault::from(error));
        }
        tracing::info!("{}: restoring a checkpoint of {} bytes", shard.name, manifest.bytes());
        shard.recover();
        match store.restore(&manifest, files.path()).await {
            Ok(()) => return Ok(Some(files)),
            Err(error) => failed = Some((manifest.cursor(), error)),
        }
    }
}
