//! Repairs to a node that is stopped. Each is noted in the catalog before it is made.
//!
//! Where the log is not the one that was left, *adoption* keeps what is on disk and goes on from the log's end. The rows
//! become a new shard, so that every other replica is rebuilt from this one.

use std::sync::Arc;

use seiwal_cluster::catalog;
use seiwal_log::Entry;
use seiwal_model::change::Action;
use seiwal_model::{Cursor, Record, Repair, Shard, TableName, envelope};
use seiwal_store::{Applier, Arrival, Effect};

use crate::context::Context;
use crate::control::Control;
use crate::follower::{Follower, Machine, cursor_at_end, incarnation_bytes};
use crate::intake::Fed;
use crate::shard::{fork, usable_checkpoint};
use crate::{Config, DataDir, Fault, Surroundings};

/// A stopped node, opened for repairs.
pub struct Workshop {
    context: Arc<Context>,
    control: Control,
    operator: String,
    /// What it has done, or left undone.
    pub report: Vec<String>,
}

impl Workshop {
    /// With `may_refound`, a control partition that does not match is adopted.
    pub async fn open(
        config: Config,
        dir: DataDir,
        surroundings: Surroundings,
        operator: &str,
        may_refound: bool,
    ) -> Result<Self, Fault> {
        let dir = Arc::new(dir);
        if dir.load_catalog()?.is_none() {
            return Err(Fault::Lasting("the data directory holds no catalog, so there is nothing to keep".to_owned()));
        }
        let (control, cause) = match Control::open(&config, &dir, &surroundings).await {
            Err(Fault::Mismatch(cause)) if may_refound => {
                (Control::refound(&config, &dir, &surroundings).await?, Some(cause))
            }
            other => (other?, None),
        };
        let context = Arc::new(Context::new(config, dir, surroundings, &control.catalog().cluster_id));
        let node = control.catalog().members.get(&context.peers.me).map(|member| member.address());
        let operator = format!("{operator} on {}", node.unwrap_or_else(|| format!("{:016x}", context.peers.me)));
        let mut workshop = Self { context, control, operator, report: Vec::new() };
        if let Some(cause) = cause {
            workshop.note(format!("adopted {cause}")).await?;
        }
        Ok(workshop)
    }

    async fn change(&mut self, action: Action) -> Result<(), Fault> {
        self.control.change(None, action).await?.map_err(|refusal| Fault::Lasting(refusal.text))?;
        self.control.save()
    }

    async fn note(&mut self, text: String) -> Result<(), Fault> {
        let repair = Repair { time_ms: self.context.world.clock_ms(), by: self.operator.clone(), text: text.clone() };
        self.change(Action::Repair(repair)).await.map(|()| self.report.push(text))
    }

    /// Sets this node's replicas of a table aside, so that they are built anew when it starts.
    pub async fn rebuild(&mut self, name: &TableName) -> Result<(), Fault> {
        let table = catalog::table(self.control.catalog(), name).map_err(|_| format!("there is no table {name}"));
        let table = table.map_err(Fault::Lasting)?.clone();
        self.note(format!("set aside this node's replicas of table {name}, to have them rebuilt")).await?;
        for shard in &table.shards {
            let place = self.context.dir.set_aside(shard.id)?;
            self.report.extend(place.map(|place| format!("delete {} once the table serves", place.display())));
        }
        Ok(())
    }

    /// Adopts each partition that does not match the directory, creating those that are missing. Writes that were only in
    /// the lost part of a log are gone. A replica that may merely be behind another is left alone, unless its table is in
    /// `forced`. With `skips_damage` the records behind a damaged one are applied first.
    pub async fn adopt(&mut self, forced: &[String], skips_damage: bool) -> Result<(), Fault> {
        for (table, shard) in self.control.catalog().clone().shards() {
            let name = format!("table {}", table.schema().table_name());
            let is_forced = forced.iter().any(|forced| TableName::parse(forced) == table.schema().table_name());
            self.adopt_shard(&name, shard, is_forced, skips_damage).await.map_err(|fault| fault.of(&name))?;
        }
        Ok(())
    }

    async fn adopt_shard(&mut self, name: &str, shard: &Shard, is_forced: bool, skips: bool) -> Result<(), Fault> {
        let context = &self.context.clone();
        let (me, empty) = (context.peers.me, context.dir.scratch());
        let path = match context.dir.replica(shard.id) {
            Some(path) => path,
            None if shard.replicas == [me] && context.checkpoints.is_none() => empty.path().to_owned(),
            None => return Ok(()),
        };
        let partition = context.log_of(shard).create(&context.config.shard_partition(shard.partition)).await?;
        let fed = Fed::new(Applier::open(&context.engine, &path, shard)?, context, partition.clone());
        let mut follower = Follower::new(partition.clone(), fed);
        let Err(fault) = follower.catch_up().await else { return Ok(()) };
        let Fault::Mismatch(cause) = fault else { return Err(fault) };
        if follower.is_overtaken && is_restorable(context, shard, &follower).await? {
            return Ok(());
        }
        if follower.is_overtaken && !is_forced && shard.replicas.iter().any(|&node| node != me) {
            self.report.push(format!("skipped {name}: {cause}, but another node may have them (see --force)"));
            return Ok(());
        }

        self.note(format!("adopted {name}: {cause}")).await?;
        let mut salvage = Follower::new(partition.clone(), Salvage { fed: follower.machine, damaged: 0, void: 0 });
        if skips {
            salvage
                .catch_up()
                .await
                .or_else(|fault| if let Fault::Mismatch(_) = fault { Ok(()) } else { Err(fault) })?;
            let Salvage { damaged, void, .. } = salvage.machine;
            self.note(format!("{name}: went past {damaged} damaged records; {void} later ones had no effect")).await?;
        }
        let id = fastrand::u64(1..);
        let replicas = [me].into_iter().chain(shard.replicas.iter().copied().filter(|&node| node != me)).collect();
        let incarnation = incarnation_bytes(&*partition);
        let heir = Shard { id, incarnation, replicas, parent: shard.id, children: Vec::new(), ..shard.clone() };
        let end = cursor_at_end(&*partition).await?;
        let files = fork(context, salvage.machine.fed.applier.store(), shard, &heir, Some(end))?;
        context.dir.install(id, &files)?;
        self.change(Action::Adopt(heir)).await
    }
}

/// Applies a log past its damaged records.
struct Salvage {
    fed: Fed,
    damaged: u64,
    /// If a damaged record was a claim, those of its owner are void.
    void: u64,
}

impl Machine for Salvage {
    type Effect = Effect;

    fn cursor(&self) -> Cursor {
        self.fed.cursor()
    }

    async fn prepare(&mut self) -> Result<(), Fault> {
        self.fed.prepare().await
    }

    fn apply(&mut self, entry: &Entry, _: Option<&Record>) -> Result<Option<Effect>, Fault> {
        if let Err(envelope::Error::Damaged) = envelope::open::<Record>(&entry.bytes) {
            self.fed.applier.skip(Arrival::new(entry.position.0, &entry.bytes))?;
            self.damaged += 1;
            return Ok(Some(Effect::Idle));
        }
        self.fed.apply(entry, None).inspect(|effect| self.void += u64::from(*effect == Some(Effect::Void)))
    }
}

/// Whether a checkpoint covers what was trimmed, so that this replica is merely behind.
async fn is_restorable(context: &Context, shard: &Shard, follower: &Follower<Fed>) -> Result<bool, Fault> {
    let trimmed = follower.partition.bounds().await?.trimmed.max(follower.unreplayable);
    Ok(usable_checkpoint(context, shard, trimmed).await?.is_some())
}
