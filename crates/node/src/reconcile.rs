//! The task that follows the control partition, and keeps the node's replicas and routes in line with the catalog.
//!
//! Replicas are started and dropped only here, and a heartbeat gives the catalog version that they are in line with.
//! So two nodes cannot each drop a replica on the strength of the other's.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use seiwal_model::change::Action;
use seiwal_model::limits::LOG_MAP_PERIOD;
use seiwal_model::{Catalog, Cursor, Linkage, Nonce, Schema, Table};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::control::{Control, Verdict};
use crate::fault::Complaints;
use crate::routes::{Placement, Placements, Routes};
use crate::runtime::offload;
use crate::shard::{Plan, Shard};
use crate::{Fault, Node};

const ROUND: Duration = Duration::from_secs(1);

pub(crate) struct Proposal {
    pub(crate) nonce: Option<Nonce>,
    pub(crate) action: Action,
    /// Answered once the routes show the change.
    pub(crate) reply: oneshot::Sender<Result<Verdict, Fault>>,
}

impl Node {
    pub(crate) async fn follow_catalog(&self, mut control: Control, mut proposals: mpsc::UnboundedReceiver<Proposal>) {
        let (mut reading, mut saving) = (Complaints::default(), Complaints::default());
        loop {
            let mut answer = None;
            if control.is_tailing() {
                tokio::select! {
                    biased;
                    Some(Proposal { nonce, action, reply }) = proposals.recv() => {
                        answer = Some((reply, control.change(nonce, action).await));
                    }
                    // After a fault it is no longer tailing, and catching up will name the cause.
                    _ = control.advance() => {}
                    () = sleep(ROUND) => {}
                }
            } else {
                let result = control.catch_up().await;
                if let Err(fault) = &result {
                    while let Ok(proposal) = proposals.try_recv() {
                        let _ = proposal.reply.send(Err(fault.clone()));
                    }
                    sleep(ROUND).await;
                }
                reading.note("cannot follow the catalog", result);
            }
            saving.note("cannot save the catalog", control.save());
            self.reconcile(control.catalog(), control.cursor()).await;
            if let Some((reply, verdict)) = answer {
                let _ = reply.send(verdict);
            }
        }
    }

    pub(crate) async fn reconcile(&self, catalog: &Arc<Catalog>, cursor: Cursor) {
        let before = self.routes.load_full();
        let is_unchanged = catalog.version == before.catalog.version;
        let spare = before.placements.values().filter(|placement| is_unchanged && is_spare(placement, catalog.version));
        let spare: Vec<_> = spare.map(|placement| placement.entry.id).collect();
        if is_unchanged && spare.is_empty() {
            return;
        }
        self.context.peers.follow(catalog);
        let mut placements = Placements::new();
        for table in catalog.tables.values() {
            let schema = Arc::new(table.schema().clone());
            for entry in table.parents.iter().chain(&table.shards) {
                let (old, is_spare) = (before.placements.get(&entry.id), spare.contains(&entry.id));
                let parent = placements.get(&entry.parent).and_then(|parent| parent.local.clone());
                let outage = catalog.outage_of(entry.zone()).cloned();
                let plan = Plan { entry: entry.clone(), schema: schema.clone(), parent, outage };
                placements.insert(entry.id, Arc::new(self.place(catalog.version, table, plan, old, is_spare)));
            }
        }
        let is_shut = |(name, old)| catalog.tables.get(name).is_some_and(|new| shuts_writers_out(old, new));
        let writers_told = match before.catalog.tables.iter().any(is_shut) {
            true => Instant::now() + LOG_MAP_PERIOD * 3 / 2,
            false => before.writers_told,
        };
        let routes = Arc::new(Routes::new(catalog.clone(), cursor, placements, writers_told, Some(&before)));
        self.routes.store(routes.clone());
        self.context.engine.make_room_for(routes.shards().count());

        for (id, placement) in &before.placements {
            if let Some(shard) = &placement.local
                && routes.placements.get(id).is_none_or(|placement| placement.local.is_none())
            {
                shard.discard().await;
            }
        }
        for &id in catalog.retired.iter().chain(&spare).filter(|&&id| self.context.dir.replica(id).is_some()) {
            let dir = self.context.dir.clone();
            if let Err(fault) = offload(move || dir.remove_replica(id)).await {
                tracing::warn!("the files of a replica that is not needed stay until the next start: {fault}");
            }
        }
    }

    /// Starts this node's replica if it should have one. It runs one that it merely has on disk too, since that may
    /// be the only copy.
    fn place(
        &self,
        version: u64,
        table: &Table,
        plan: Plan,
        old: Option<&Arc<Placement>>,
        is_spare: bool,
    ) -> Placement {
        let (context, entry, schema) = (&self.context, plan.entry.clone(), plan.schema.clone());
        let is_parent = table.parents.iter().any(|parent| parent.id == entry.id);
        let is_held = context.dir.replica(entry.id).is_some() && !is_spare && !(is_parent && entry.replicas.is_empty());
        let local = (is_held || entry.replicas.contains(&context.peers.me)).then(|| {
            match old.and_then(|old| old.local.clone()) {
                Some(shard) => {
                    shard.set_plan(plan);
                    shard
                }
                None => Shard::start(context, plan),
            }
        });
        let numbering = old.map(|old| old.numbering.clone()).unwrap_or_default();
        let is_aligned = old
            .is_some_and(|old| old.schema.version == schema.version && old.is_aligned.load(Ordering::Relaxed))
            .into();
        Placement { context: context.clone(), entry, version, schema, is_parent, local, numbering, is_aligned }
    }
}

/// Whether this node has a replica that the catalog gives to others, all of which are ready.
fn is_spare(placement: &Placement, version: u64) -> bool {
    let is_unassigned = !placement.entry.replicas.contains(&placement.context.peers.me);
    is_unassigned && placement.local.as_ref().is_some_and(|shard| !shard.is_owner()) && {
        let holders = placement.holders();
        holders.are_ready() && holders.0.iter().all(|holder| !holder.is_assigned || holder.version == version)
    }
}

/// Whether clients must hear of a change before it is over, or the log would go on taking what the table refuses.
fn shuts_writers_out(old: &Table, new: &Table) -> bool {
    let (was, is) = (old.schema(), new.schema());
    let has_lost_family = was.families.iter().any(|family| is.family_by_id(family.id).is_none());
    let is_standby = |schema: &Schema| schema.linkage.as_ref().is_some_and(Linkage::is_standby);
    was.allows_logged()
        && (has_lost_family
            || (is_standby(is) && !is_standby(was))
            || (new.disabled && !old.disabled)
            || (is.is_read_only() && !was.is_read_only()))
}
