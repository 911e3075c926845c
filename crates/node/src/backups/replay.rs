//! Rebuilds shards as they were at an earlier time, from a checkpoint before it and the log that follows.

use std::sync::Arc;

use seiwal_checkpoints::Checkpoints;
use seiwal_log::{Entry, Position};
use seiwal_model::schema::HISTORY;
use seiwal_model::{Cursor, Record, Schema, Shard, Stamp, Table};
use seiwal_store::{Applier, Effect};

use super::files::{Frozen, Workpiece, save};
use crate::Fault;
use crate::context::Context;
use crate::data_dir::Scratch;
use crate::follower::{Follower, Machine};
use crate::intake::Fed;
use crate::runtime::offload;
use crate::shard::fork;

/// Stores each shard of `table`, which is given the schema that it had. Returns their size.
pub(super) async fn save_past(
    context: &Arc<Context>,
    place: &Checkpoints,
    table: &mut Table,
    at_ms: u64,
) -> Result<u64, Fault> {
    let (mut bytes, mut schemas) = (0, Vec::<Schema>::new());
    for shard in &table.shards {
        let piece = rebuild(context, table, shard, at_ms).await?;
        let store = piece.applier.store();
        if store.linkage().is_some_and(|linkage| linkage.is_joining()) {
            return Err(Fault::Lasting("the table was being seeded at that time".to_owned()));
        }
        // Logged writes behind the seal are the children's, which had yet to take its place.
        if store.allows_logged() && piece.applier.state().is_sealed {
            return Err(Fault::Lasting(
                "a shard was being split at that time; try a moment earlier or later".to_owned(),
            ));
        }
        schemas.extend(piece.applier.schema().filter(|schema| schema.table != 0));
        bytes += save(context, place, shard.id, store.clone()).await?;
    }
    if let Some(schema) = schemas.into_iter().max_by_key(|schema| schema.version) {
        table.schema = Some(schema);
    }
    Ok(bytes)
}

fn out_of_reach(cause: &str) -> Fault {
    Fault::Lasting(format!("the table's {HISTORY} does not reach back to that time: {cause}"))
}

fn time_ms(applier: &Applier) -> u64 {
    Stamp(applier.state().time).ms() as u64
}

async fn rebuild(context: &Arc<Context>, table: &Table, shard: &Shard, at_ms: u64) -> Result<Workpiece, Fault> {
    let start = Workpiece::open(context, start(context, table, shard, at_ms).await?, shard).await?;
    if time_ms(&start.applier) > at_ms {
        return Err(out_of_reach("the oldest files are later"));
    }
    // Only applying a record shows its time, so the first that is too late is found on a copy.
    let copy = Frozen::copy(context, start.applier.store().clone()).await?.files;
    match replay(context, shard, Workpiece::open(context, copy, shard).await?, at_ms, None).await? {
        // Only a shard that was adopted has no replicas. Its log may have ended too soon.
        (_, None) if shard.replicas.is_empty() => Err(out_of_reach("its log was adopted")),
        (piece, None) => Ok(piece),
        (_, late) => Ok(replay(context, shard, start, at_ms, late).await?.0),
    }
}

/// The latest files that are known to be no later than `at_ms`.
async fn start(context: &Arc<Context>, table: &Table, shard: &Shard, at_ms: u64) -> Result<Scratch, Fault> {
    let files = context.dir.scratch();
    if let Some(store) = &context.checkpoints
        && let Some(manifest) = store.all(shard.id).await?.iter().rfind(|manifest| manifest.time_ms <= at_ms)
    {
        return Ok(store.restore(manifest, files.path()).await.map(|()| files)?);
    }
    if shard.parent == 0 {
        return files.create().map(|()| files);
    }
    let parent = table.parents.iter().find(|parent| parent.id == shard.parent);
    let parent = parent.ok_or_else(|| out_of_reach("no checkpoint is old enough"))?.clone();
    let piece = Box::pin(rebuild(context, table, &parent, u64::MAX)).await?;
    if !piece.applier.state().is_sealed {
        return Err(out_of_reach("its log was adopted"));
    }
    let (context, shard) = (context.clone(), shard.clone());
    offload(move || fork(&context, piece.applier.store(), &parent, &shard, None)).await
}

/// Applies the log up to its end, its seal or `late`. If a record turns out to be after `at_ms`, returns its position.
async fn replay(
    context: &Arc<Context>,
    shard: &Shard,
    Workpiece { applier, files }: Workpiece,
    at_ms: u64,
    late: Option<Position>,
) -> Result<(Workpiece, Option<Position>), Fault> {
    let follow = async {
        let partition = context.log_of(shard).open(&context.config.shard_partition(shard.partition)).await?;
        let fed = Fed::new(applier, context, partition.clone());
        let mut follower = Follower::new(partition, Replay { fed, at_ms, late, has_ended: false });
        follower.catch_up().await.map(|()| follower.machine)
    };
    match follow.await {
        Ok(Replay { fed, late, .. }) => Ok((Workpiece { applier: fed.applier, files }, late)),
        Err(Fault::Mismatch(cause)) => Err(out_of_reach(&cause)),
        Err(fault) => Err(fault),
    }
}

struct Replay {
    fed: Fed,
    at_ms: u64,
    late: Option<Position>,
    has_ended: bool,
}

impl Machine for Replay {
    type Effect = Effect;

    fn cursor(&self) -> Cursor {
        self.fed.cursor()
    }

    async fn prepare(&mut self) -> Result<(), Fault> {
        self.fed.prepare().await
    }

    fn apply(&mut self, entry: &Entry, decoded: Option<&Record>) -> Result<Option<Effect>, Fault> {
        if self.late != Some(entry.position) && !self.fed.applier.state().is_sealed {
            let effect = self.fed.apply(entry, decoded)?;
            if time_ms(&self.fed.applier) <= self.at_ms {
                return Ok(effect);
            }
            self.late = Some(entry.position);
        }
        self.has_ended = true;
        Ok(None)
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }
}
