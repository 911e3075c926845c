//! The way out when the log is not the one that was left: keep what is on disk, and go on from the log's end.
//!
//! The rows become a new shard, so that every other replica is rebuilt from this one.

use std::sync::Arc;

use seiwal_model::change::Action;
use seiwal_model::{Shard, TableName};
use seiwal_store::Applier;

use crate::context::Context;
use crate::control::Control;
use crate::follower::{Follower, cursor_at_end, incarnation_bytes};
use crate::intake::Fed;
use crate::shard::{fork, usable_checkpoint};
use crate::{Config, DataDir, Fault, Surroundings};

/// Adopts each partition that does not match the directory, creating those that are missing, and says what it did.
/// Writes that were only in the lost part of a log are gone. A replica that may merely be behind another is left
/// alone, unless its table is in `forced`.
pub async fn adopt(
    config: Config,
    dir: DataDir,
    surroundings: Surroundings,
    forced: &[String],
) -> Result<Vec<String>, Fault> {
    let dir = Arc::new(dir);
    let mut report = Vec::new();
    if dir.load_catalog()?.is_none() {
        return Err(Fault::Lasting("the data directory holds no catalog, so there is nothing to keep".to_owned()));
    }
    let mut control = match Control::open(&config, &dir, &surroundings).await {
        Err(Fault::Mismatch(cause)) => {
            report.push(format!("adopted {cause}"));
            Control::refound(&config, &dir, &surroundings).await?
        }
        other => other?,
    };
    let catalog = control.catalog().clone();
    let context = Arc::new(Context::new(config, dir, surroundings, &catalog.cluster_id));
    for (table, shard) in catalog.shards() {
        let name = format!("table {}", table.schema().table_name());
        let is_forced = forced.iter().any(|forced| TableName::parse(forced) == table.schema().table_name());
        let done = adopt_shard(&context, &mut control, shard, is_forced).await;
        report.extend(done.map_err(|fault| fault.of(&name))?.map(|(verb, cause)| format!("{verb} {name}: {cause}")));
    }
    Ok(report)
}

/// Returns what it did and what was wrong, if anything was.
async fn adopt_shard(
    context: &Arc<Context>,
    control: &mut Control,
    shard: &Shard,
    is_forced: bool,
) -> Result<Option<(&'static str, String)>, Fault> {
    let (me, empty) = (context.peers.me, context.dir.scratch());
    let path = match context.dir.replica(shard.id) {
        Some(path) => path,
        None if shard.replicas == [me] && context.checkpoints.is_none() => empty.path().to_owned(),
        None => return Ok(None),
    };
    let partition = context.log_of(shard).create(&context.config.shard_partition(shard.partition)).await?;
    let fed = Fed::new(Applier::open(&context.engine, &path, shard)?, context, partition.clone());
    let mut follower = Follower::new(partition, fed);
    let Err(fault) = follower.catch_up().await else { return Ok(None) };
    let Fault::Mismatch(cause) = fault else { return Err(fault) };
    if follower.is_overtaken && is_restorable(context, shard, &follower).await? {
        return Ok(None);
    }
    if follower.is_overtaken && !is_forced && shard.replicas.iter().any(|&node| node != me) {
        return Ok(Some(("skipped", format!("{cause}, but another node may have them (see --force)"))));
    }

    let id = fastrand::u64(1..);
    let replicas = [me].into_iter().chain(shard.replicas.iter().copied().filter(|&node| node != me)).collect();
    let incarnation = incarnation_bytes(&*follower.partition);
    let heir = Shard { id, incarnation, replicas, parent: shard.id, children: Vec::new(), ..shard.clone() };
    let files =
        fork(context, follower.machine.applier.store(), shard, &heir, cursor_at_end(&*follower.partition).await?)?;
    context.dir.install(id, &files)?;
    control.change(None, Action::Adopt(heir)).await?.map_err(|refusal| Fault::Lasting(refusal.text))?;
    control.save().map(|()| Some(("adopted", cause)))
}

/// Whether a checkpoint covers what was trimmed, so that this replica is merely behind.
async fn is_restorable(context: &Context, shard: &Shard, follower: &Follower<Fed>) -> Result<bool, Fault> {
    let trimmed = follower.partition.bounds().await?.trimmed.max(follower.unreplayable);
    Ok(usable_checkpoint(context, shard, trimmed).await?.is_some())
}
