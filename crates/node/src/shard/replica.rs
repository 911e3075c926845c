//! The state machine of a shard, and what a node learns from applying its records.

use std::sync::Arc;
use std::time::Duration;

use seiwal_log::{Entry, Partition};
use seiwal_model::{Claim, Cursor, Record, ShardState, Takeover};
use seiwal_store::{Applier, Effect, Store};
use tokio::time::Instant;

use super::{Progress, Shard, lease};
use crate::Fault;
use crate::follower::Machine;
use crate::intake::Fed;
use crate::runtime::briefly;

pub(super) struct Replica {
    shard: Arc<Shard>,
    pub(super) fed: Fed,
    /// Identifies this replica's latest claim.
    pub(super) claimant: u64,
    /// When it read the claim in force.
    pub(super) claim_read: Instant,
    /// That claim ended a tenure of this replica.
    pub(super) was_deposed: bool,
    /// When the lease under that claim has surely run out, and when all earlier ones have.
    lease_end: Instant,
    pub(super) earlier_leases_end: Instant,
}

/// When a lease that was renewed no later than now has run out.
fn lease_end(state: &ShardState) -> Instant {
    Instant::now() + lease::wait_for(Duration::from_millis(state.claim.unwrap_or_default().lease_ms.into()))
}

impl Replica {
    /// Makes `applier`, which has just been opened, the shard's.
    pub(super) fn new(shard: &Arc<Shard>, applier: Applier, partition: Arc<dyn Partition>) -> Self {
        let (state, position) = (applier.state(), applier.cursor().position);
        let ShardState { epoch, is_sealed, set_aside, records, .. } = *state;
        *shard.progress.lock() = Progress {
            epoch,
            is_sealed,
            set_aside,
            applied: position,
            durable: position,
            records,
            durable_records: records,
            ..Progress::default()
        };
        shard.store.store(Some(applier.store().clone()));
        // An owner releases its claim only after it has waited for all earlier leases.
        let (end, now) = (lease_end(state), Instant::now());
        Self {
            shard: shard.clone(),
            fed: Fed::new(applier, &shard.context, partition),
            claimant: 0,
            claim_read: now,
            was_deposed: false,
            lease_end: end,
            earlier_leases_end: end,
        }
    }

    pub(super) fn store(&self) -> &Arc<Store> {
        self.fed.applier.store()
    }

    pub(super) fn state(&self) -> &ShardState {
        self.fed.applier.state()
    }

    pub(super) fn holds_claim(&self) -> bool {
        self.state().claim.is_some_and(|claim| claim.claimant == self.claimant && claim.lease_ms > 0)
    }

    /// Unless it is old news, or the node has only claimed its own shard again.
    fn note_takeover(&self, old: &Claim) {
        let (shard, to) = (&self.shard, self.state().claim.unwrap_or_default().node);
        if to != old.node && shard.progress.lock().has_been_ready {
            let takeover = Takeover {
                shard: shard.id,
                epoch: self.state().epoch,
                table: shard.plan().schema.name.clone(),
                from: old.node,
                to,
                time_ms: shard.context.world.clock_ms(),
                was_handed_over: old.lease_ms == 0,
            };
            shard.context.tallies.note(takeover, self.holds_claim());
        }
    }

    pub(super) fn tidy(&mut self) {
        if self.store().is_untidy()
            && let Err(error) = briefly(|| self.fed.applier.tidy())
        {
            tracing::warn!("{}: cannot tidy rows: {error}", self.shard.name);
        }
    }
}

impl Machine for Replica {
    type Effect = Effect;

    fn cursor(&self) -> Cursor {
        self.fed.applier.cursor()
    }

    async fn prepare(&mut self) -> Result<(), Fault> {
        self.fed.prepare().await
    }

    fn apply(&mut self, entry: &Entry, decoded: Option<&Record>) -> Result<Option<Effect>, Fault> {
        let (start, held_claim) = (Instant::now(), self.holds_claim());
        let ShardState { epoch, set_aside, claim, .. } = *self.state();
        let event_bytes = self.fed.bytes_in_hand();
        let Some(effect) = self.fed.apply(entry, decoded)? else { return Ok(None) };
        let mut mutations = 0;
        match &effect {
            Effect::Applied(_) if self.state().epoch != epoch => {
                self.earlier_leases_end = self.earlier_leases_end.max(self.lease_end);
                (self.claim_read, self.was_deposed) = (start, held_claim && !self.holds_claim());
                if !self.holds_claim() && !cfg!(feature = "without-fencing") {
                    self.shard.step_down();
                }
                claim.inspect(|claim| self.note_takeover(claim));
            }
            Effect::Applied(applied) => {
                mutations = applied.len() as u64 + u64::from(event_bytes > 0);
                // This replica's own lease ends when it steps down.
                self.lease_end = if held_claim { start } else { lease_end(self.state()) };
                if self.state().claim.is_some_and(|claim| claim.lease_ms == 0) {
                    self.earlier_leases_end = start;
                }
            }
            Effect::SetAside(reason) => {
                tracing::warn!("{}: set aside the record at position {}: {reason}", self.shard.name, entry.position);
            }
            Effect::Logged(count) => mutations = *count as u64,
            Effect::Void | Effect::Idle | Effect::Wants(_) | Effect::WantsTick => {}
        }
        if set_aside == 0 && self.state().set_aside > 0 {
            tracing::warn!(
                "{}: not everything in its log can be applied; `seiwal log rejects` lists what",
                self.shard.name
            );
        }
        self.shard.load.lock().applying += start.elapsed();
        let mut progress = self.shard.progress.lock();
        (progress.epoch, progress.is_sealed) = (self.state().epoch, self.state().is_sealed);
        (progress.applied, progress.set_aside) = (self.cursor().position, self.state().set_aside);
        progress.records = self.state().records;
        // Shards that share a partition would otherwise keep each other checkpointing.
        progress.work += u64::from(effect != Effect::Idle) + mutations;
        progress.bytes += (entry.bytes.len() + event_bytes) as u64;
        drop(progress);
        self.shard.advanced.notify_waiters();
        Ok(Some(effect))
    }
}
