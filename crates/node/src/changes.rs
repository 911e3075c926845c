//! Changes to the catalog, with all that has to happen around them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use seiwal_checkpoints::Checkpoints;
use seiwal_mapping::Mapping;
use seiwal_model::change::Action;
use seiwal_model::refusal::Kind;
use seiwal_model::schema::HISTORY;
use seiwal_model::shard_call::Order;
use seiwal_model::{Catalog, CreateTable, Nonce, Past, Shard, Signal, SyncCall, Zone};
use seiwal_wire::frame::Payload;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use crate::backups::{plant, uproot};
use crate::control::Verdict;
use crate::follower::incarnation_bytes;
use crate::reconcile::Proposal;
use crate::sites::check_copies;
use crate::{Fault, Node};

/// How long a start or a change of the catalog waits for shards. Requests to them wait on their own account.
pub(crate) const SHARD_PATIENCE: Duration = Duration::from_secs(20);

/// Polls until `condition` holds or the deadline passes, and says which.
pub(crate) async fn wait_until(deadline: Instant, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(pause_after(start.elapsed())).await;
    }
    true
}

/// How long to pause in a poll that has gone on for `elapsed`.
pub(crate) fn pause_after(elapsed: Duration) -> Duration {
    (Duration::from_millis(2) + elapsed / 32).min(Duration::from_millis(250))
}

impl Node {
    /// Appends a change, and returns when this node has followed it.
    pub(crate) async fn propose(&self, nonce: Option<Nonce>, action: Action) -> Result<Verdict, Fault> {
        let (reply, verdict) = oneshot::channel();
        let _ = self.proposals.send(Proposal { nonce, action, reply });
        verdict.await.unwrap_or_else(|_| Err(Fault::Passing("the node is stopping".to_owned())))
    }

    /// Changes the catalog, and returns when every live node and every shard concerned has followed.
    /// The change is carried through even if the future is dropped.
    pub(crate) async fn change(self: &Arc<Self>, nonce: Option<Nonce>, action: Action) -> Result<Verdict, Fault> {
        let node = self.clone();
        let task = tokio::spawn(async move { node.carry_out(nonce, action, None).await });
        task.await.unwrap_or_else(|error| Err(Fault::Passing(error.to_string())))
    }

    /// With a `snapshot`, the new shards start from its shards of the ids that they come with.
    pub(crate) async fn carry_out(
        &self,
        nonce: Option<Nonce>,
        mut action: Action,
        snapshot: Option<&Checkpoints>,
    ) -> Result<Verdict, Fault> {
        if let Action::CreateTable(CreateTable { schema: Some(schema), .. }) | Action::ModifyTable(schema) = &action
            && schema.history_ms().is_some()
            && self.context.checkpoints.is_none()
        {
            return Ok(Err(Kind::Invalid.because(format!("{HISTORY} needs nodes that run with --checkpoints"))));
        }
        if let Action::CreateTable(CreateTable { schema: Some(schema), .. }) = &action
            && let Some(topic) = Mapping::topic_of(schema)
        {
            match self.context.log.survey(&topic).await {
                Ok(_) => {}
                Err(seiwal_log::Error::Missing(_)) => {
                    return Ok(Err(Kind::Invalid.because(format!("there is no topic {topic}"))));
                }
                Err(error) => return Err(error.into()),
            }
        }
        let zone = self.zone_for(&mut action).await?;
        // Partitions come first, so that a shard that exists always has a log.
        let catalog = self.routes.load().catalog.clone();
        let shards = new_shards(&catalog, &mut action, &zone);
        if shards.iter().any(|shard| shard.partition == 0) {
            self.check_zone(&catalog, &zone)?;
        }
        let create = async |shard: &mut Shard| {
            let origin = shard.id;
            self.create_partition(shard, &zone).await?;
            let Some(snapshot) = snapshot else { return Ok(()) };
            plant(&self.context, snapshot, origin, shard).await
        };
        let made = join_all(shards.iter_mut().map(create).collect::<Vec<_>>()).await;
        let created = shards.to_vec();
        let verdict = match made.into_iter().collect::<Result<(), _>>() {
            // After a fault the record may yet land, so its partitions stay.
            Ok(()) => Ok(self.propose(nonce, action).await?),
            Err(fault) => Err(fault),
        };
        let routes = self.routes.load_full();
        for shard in
            created.iter().filter(|shard| shard.partition != 0 && !uses_partition(&routes.catalog, shard.partition))
        {
            self.context.log_of(shard).delete(&self.context.config.shard_partition(shard.partition)).await?;
            if snapshot.is_some() {
                uproot(&self.context, shard.id).await?;
            }
        }
        let verdict = verdict?;
        let Ok(version) = verdict else { return Ok(verdict) };

        let deadline = Instant::now() + SHARD_PATIENCE;
        self.sync_peers(deadline).await;
        let altered = routes.placements.values().filter(|placement| placement.schema.version == version);
        join_all(altered.map(|placement| self.order(placement, Order::Barrier(Signal::default()), deadline))).await;
        sleep_until(routes.writers_told).await;
        // The steward tries again.
        let _ = self.sweep().await;
        Ok(verdict)
    }

    /// Returns once every node that answers has this node's catalog, or a later one.
    pub(crate) async fn sync_peers(&self, deadline: Instant) {
        let call = Payload::of(&SyncCall { version: self.routes.load().catalog.version });
        join_all(self.context.peers.up().iter().map(|peer| peer.call("Sync", call.clone(), true, deadline))).await;
    }

    /// The zone of the shards that `action` brings into being.
    async fn zone_for(&self, action: &mut Action) -> Result<Zone, Fault> {
        let catalog = self.routes.load().catalog.clone();
        let table = match action {
            Action::CreateTable(create) => return self.place_table(create.schema.get_or_insert_default()).await,
            Action::RestoreTable(restore) => {
                let schema = restore.table.get_or_insert_default().schema.get_or_insert_default();
                let Some(old) = catalog.tables.get(&schema.table_name().full()) else {
                    return self.place_table(schema).await;
                };
                Some(old)
            }
            Action::TruncateTable(truncate) => {
                truncate.table.as_ref().and_then(|name| catalog.tables.get(&name.full()))
            }
            Action::BeginSplit(parent) => {
                catalog.shards().find(|(_, shard)| shard.id == parent.id).map(|(table, _)| table)
            }
            _ => None,
        };
        Ok(table.map(|table| table.zone().clone()).unwrap_or_default())
    }

    /// Gives it an id, and a partition unless it shares its parent's.
    async fn create_partition(&self, shard: &mut Shard, zone: &Zone) -> Result<(), Fault> {
        (shard.id, shard.zone) = (fastrand::u64(1..), Some(zone.clone()));
        if shard.partition == 0 {
            let partition = self.context.log_of(shard).create(&self.context.config.shard_partition(shard.id)).await?;
            (shard.partition, shard.incarnation) = (shard.id, incarnation_bytes(&*partition));
        }
        shard.leader_site = check_copies(&self.context, shard).await.or_else(|fault| {
            // A partition that is shared has been judged already, and may be degraded.
            if shard.partition == shard.id { Err(fault.of("the new shard")) } else { Ok(String::new()) }
        })?;
        Ok(())
    }

    /// Deletes the partitions and checkpoints of retired shards.
    pub(crate) async fn sweep(&self) -> Result<(), Fault> {
        let (catalog, context) = (self.routes.load().catalog.clone(), &self.context);
        for shard in &catalog.unswept {
            if !uses_partition(&catalog, shard.partition) {
                context.log_of(shard).delete(&context.config.shard_partition(shard.partition)).await?;
            }
            if let Some(store) = &context.checkpoints {
                store.remove(shard.id).await?;
            }
            let _ = self.propose(None, Action::Swept(shard.id)).await?;
        }
        Ok(())
    }
}

/// The shards that `action` brings into being. A table gets one for each node of its zone, but no more than it has regions.
fn new_shards<'a>(catalog: &Catalog, action: &'a mut Action, zone: &Zone) -> &'a mut [Shard] {
    let (shards, regions) = match action {
        Action::CreateTable(create) => (&mut create.shards, create.splits.len() + 1),
        Action::TruncateTable(truncate) => {
            let table = truncate.table.as_ref().and_then(|name| catalog.tables.get(&name.full()));
            (&mut truncate.shards, table.filter(|_| truncate.keep_splits).map_or(1, |table| table.regions.len()))
        }
        Action::BeginSplit(parent) => return &mut parent.children,
        Action::RestoreTable(restore) => return &mut restore.table.get_or_insert_default().shards,
        _ => return &mut [],
    };
    shards.resize(regions.min(catalog.up_members_in(zone).count().max(1)), Shard::default());
    shards
}

fn uses_partition(catalog: &Catalog, partition: u64) -> bool {
    let past = catalog.past.iter().flat_map(Past::shards);
    catalog.shards_with_partitions().chain(past).any(|shard| shard.partition == partition)
}
