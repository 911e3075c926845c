//! The write path of a shard.
//!
//! The owner has one record in flight at a time. It acknowledges a write only after the log has the record and the
//! store has applied it. If an append's outcome is unknown it sends the same bytes until they have landed, and nothing
//! else meanwhile: a stray copy that lands later is then a duplicate, and cannot overwrite a newer write.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use seiwal_model::record::Body;
use seiwal_model::{Batch, Claim, Fragment, Ingest, Mutation, Outcome, Position, Record, Release, Schema, Signal};
use seiwal_store::{Applied, Effect};
use tokio::time::{Instant, sleep_until};

use super::group::{Group, Inbox};
use super::life::back_off;
use super::replica::Replica;
use super::{Answer, Outcomes, Shard, lease, not_owner};
use crate::Fault;
use crate::fault::Complaints;
use crate::follower::{Follower, Machine, Submission};

/// Room in a record for all but its mutations, and beside each mutation for its writer and sequence number.
const RECORD_OVERHEAD: usize = 256;
const MUTATION_OVERHEAD: usize = 32;
/// A successor must have applied what the owner had applied about this long ago.
const SUCCESSOR_LAG: Duration = Duration::from_millis(300);

/// Claims the shard, and serves it until this replica hands it over, seals it or is deposed.
pub(super) async fn lead(shard: &Shard, inbox: &mut Inbox, follower: &mut Follower<Replica>) -> Result<(), Fault> {
    follower.machine.claimant = fastrand::u64(1..);
    let epoch = follower.machine.state().epoch;
    let mut owner = Owner {
        shard,
        inbox,
        follower,
        sequence: 0,
        epoch,
        marks: [(Instant::now(), None); 2],
        complaints: Complaints::default(),
    };
    let result = match owner.take_over().await {
        Ok(true) => owner.serve().await,
        other => other.map(drop),
    };
    shard.step_down();
    shard.stall.store(None);
    if result.is_err() {
        // Catching up clears the fault that it may have reported.
        follower.stop_tailing();
    }
    result.or_else(|fault| if matches!(fault, Fault::NotOwner(_)) { Ok(()) } else { Err(fault) })
}

struct Owner<'s> {
    shard: &'s Shard,
    inbox: &'s mut Inbox,
    follower: &'s mut Follower<Replica>,
    /// The last sequence number used. The writer's id is the claimant.
    sequence: u64,
    /// The position of its claim.
    epoch: Option<Position>,
    /// Two positions that it has applied, the older first, and when.
    marks: [(Instant, Option<u128>); 2],
    complaints: Complaints,
}

/// What has reached the shard without passing through a node.
enum News {
    /// Logged writes.
    Applied(Result<(), Fault>),
    Events(Result<Ingest, Fault>),
}

/// Dropping the future loses nothing.
async fn news(follower: &mut Follower<Replica>) -> News {
    if follower.machine.store().allows_logged() {
        follower.hurry(true);
        return News::Applied(follower.advance().await);
    }
    News::Events(follower.machine.fed.collect().await)
}

impl Owner<'_> {
    /// Says whether its claim came first.
    async fn take_over(&mut self) -> Result<bool, Fault> {
        let (shard, context) = (self.shard, &self.shard.context);
        let is_exclusive = context.log.is_exclusive();
        if is_exclusive && self.follower.machine.store().schema_version() > 0 {
            // Reads need not wait for the claim, for which a full disk may have no room.
            shard.step_up();
            shard.lease.hold_for_ever();
        }
        let claim = Claim {
            claimant: self.follower.machine.claimant,
            lease_ms: lease::LENGTH.as_millis() as u32,
            node: context.peers.me,
            start_code: context.peers.server.start_code(),
        };
        while let Err(fault) = self.settle(Body::Claim(claim)).await {
            if !is_exclusive {
                return Err(fault);
            }
            back_off(shard, self.inbox, fault).await;
        }
        if !self.follower.machine.holds_claim() {
            return Ok(false);
        }
        self.epoch = self.follower.machine.state().epoch;
        self.marks = [(Instant::now(), self.epoch.map(u128::from)); 2];
        shard.recover();
        shard.step_up();
        if !is_exclusive {
            tracing::info!("{}: this node is the owner", shard.name);
            sleep_until(self.follower.machine.earlier_leases_end).await;
        }
        Ok(true)
    }

    async fn serve(&mut self) -> Result<(), Fault> {
        while self.shard.is_owner() {
            self.follower.machine.tidy();
            if !self.follower.machine.store().allows_logged() {
                self.follower.stop_tailing();
            }
            let mut group = match self.inbox.next(news(self.follower)).await {
                Ok(group) => group,
                Err(News::Applied(result)) => {
                    result?;
                    if self.follower.machine.fed.is_tick_due(self.shard.context.peers.clock_ms()) {
                        self.tick().await?;
                    }
                    continue;
                }
                Err(News::Events(collected)) => {
                    self.ingest(collected).await;
                    continue;
                }
            };
            if !self.shard.is_owner() {
                group.decline();
                break;
            }
            let (release, is_nudged) = (group.release.take(), group.is_nudged);
            self.commit(group).await;
            if !self.shard.is_owner() {
                break;
            }
            if let Some(reply) = release {
                let _ = reply.send(self.resign(Body::Release(Release::default())).await);
                break;
            }
            if is_nudged && let Some(body) = self.reason_to_resign() {
                return self.resign(body).await;
            }
        }
        Ok(())
    }

    /// Logs which events it has taken from the table's topic, or reports why it has none.
    async fn ingest(&mut self, collected: Result<Ingest, Fault>) {
        let stall = match collected {
            Ok(ingest) => {
                let result = self.append(Body::Ingest(ingest)).await;
                self.complaints.note("cannot take events", result);
                None
            }
            Err(fault) => {
                let fault = fault.of(&self.shard.name);
                self.complaints.note("cannot take events", Err::<(), _>(fault.clone()));
                if fault.is_passing() {
                    return;
                }
                Some(Arc::new(fault))
            }
        };
        self.shard.stall.store(stall);
    }

    /// The record that should end its tenure: a seal if the shard is to split, or a release if a better owner is ready.
    fn reason_to_resign(&mut self) -> Option<Body> {
        if self.marks[1].0.elapsed() >= SUCCESSOR_LAG {
            self.marks = [self.marks[1], (Instant::now(), self.follower.position().map(|position| position.0))];
        }
        if self.shard.fault().is_some() {
            return None;
        }
        if !self.shard.plan().entry.children.is_empty() {
            return Some(Body::Seal(Signal::default()));
        }
        let successor = self.shard.holders().successor(self.shard.context.peers.me, self.marks[0].1)?;
        Some(Body::Release(Release { successor }))
    }

    /// Its reads end first, so that whoever comes next need not wait for the lease.
    async fn resign(&mut self, body: Body) -> Result<(), Fault> {
        self.shard.step_down();
        self.append(body).await.map(drop)
    }

    async fn commit(&mut self, group: Group) {
        let mut replies = Vec::with_capacity(group.writes.len());
        let mut mutations = Vec::with_capacity(group.writes.iter().map(|write| write.batch.mutations.len()).sum());
        for mut write in group.writes {
            let count = write.batch.mutations.len();
            mutations.append(&mut write.batch.mutations);
            replies.push((count, write));
        }
        let mut outcomes = Vec::with_capacity(mutations.len());
        let result = self.log_all(mutations, !group.barriers.is_empty(), &mut outcomes).await;
        let result = result.map_err(|fault| self.shard.for_client(fault));
        let mut outcomes = outcomes.into_iter().chain(result.clone().err().map(Err).into_iter().cycle());
        for (count, write) in replies {
            let _ = write.reply.send(Ok(Answer::Done(outcomes.by_ref().take(count).collect())));
        }
        for reply in group.barriers {
            let _ = reply.send(result.clone());
        }
    }

    /// Logs the schema if it has changed, and then the mutations in as few records as will hold them.
    async fn log_all(
        &mut self,
        all: Vec<(Mutation, usize)>,
        has_barrier: bool,
        outcomes: &mut Outcomes,
    ) -> Result<(), Fault> {
        let applied = self.follower.machine.store().schema_version();
        let schema = self.shard.plan().schema.clone();
        if schema.version > applied {
            self.append(Body::Schema(Schema::clone(&schema))).await?;
        } else if all.is_empty()
            && (has_barrier || (self.shard.lease.is_renewal_wanted() && self.shard.fault().is_none()))
        {
            self.tick().await?;
        }
        let room = self.follower.partition.max_record_bytes().saturating_sub(RECORD_OVERHEAD).max(1);
        let mut all = all.into_iter().map(|(mutation, bytes)| (mutation, bytes + MUTATION_OVERHEAD)).peekable();
        while let Some((first, mut size)) = all.next() {
            let mut mutations = Vec::with_capacity((1 + all.len()).min(1 + room / size));
            mutations.push(first);
            while let Some((mutation, bytes)) = all.next_if(|(_, bytes)| size + bytes <= room) {
                size += bytes;
                mutations.push(mutation);
            }
            // Some have numbers from their client, or from the node that forwarded them.
            let mut sequence = self.sequence;
            for mutation in mutations.iter_mut().filter(|mutation| mutation.writer == 0) {
                sequence += 1;
                (mutation.writer, mutation.sequence) = (self.follower.machine.claimant, sequence);
            }
            let batch = Batch { table: schema.table, mutations };
            let applied = if size <= room {
                self.append(Body::Batch(batch)).await?
            } else {
                self.append_in_parts(&batch, room).await?
            };
            // A batch that failed is not in the log, so its numbers are used again and leave no gap to remember.
            self.sequence = sequence;
            let position = self.follower.position().map(|position| position.0.into());
            outcomes.extend(applied.into_iter().map(|applied| Ok(Outcome { position, ..applied.outcome })));
        }
        Ok(())
    }

    async fn tick(&mut self) -> Result<(), Fault> {
        self.append(Body::Tick(Signal { sequence: fastrand::u64(..) })).await.map(drop)
    }

    async fn append_in_parts(&mut self, batch: &Batch, room: usize) -> Result<Vec<Applied>, Fault> {
        let encoded = bytes::Bytes::from(batch.encode_to_vec());
        let (id, count) = (fastrand::u64(..), encoded.len().div_ceil(room) as u32);
        let mut applied = Vec::new();
        for (index, part) in (0..).zip(encoded.chunks(room)) {
            applied =
                self.append(Body::Fragment(Fragment { id, index, count, bytes: encoded.slice_ref(part) })).await?;
        }
        if applied.len() != batch.mutations.len() {
            return Err(Fault::Passing("the parts of a large write did not all arrive".to_owned()).of(&self.shard.name));
        }
        Ok(applied)
    }

    /// Appends and applies a record under this owner's epoch, which renews the lease.
    async fn append(&mut self, body: Body) -> Result<Vec<Applied>, Fault> {
        let sent = Instant::now();
        let result = match self.settle(body).await {
            Ok(Effect::Applied(applied)) => Ok(applied),
            Ok(Effect::Void | Effect::Idle | Effect::Logged(_) | Effect::Wants(_) | Effect::WantsTick) => {
                Err(not_owner())
            }
            Ok(Effect::SetAside(reason)) => Err(Fault::Lasting(format!("its own record was set aside: {reason}"))),
            Err(fault) => Err(fault),
        };
        match &result {
            Ok(_) if self.shard.context.log.is_exclusive() => self.shard.lease.hold_for_ever(),
            Ok(_) => self.shard.lease.renew(sent),
            Err(Fault::NotOwner(_)) => self.shard.step_down(),
            // This may be the only node that cannot reach the log, and no other claims a shard that has an owner.
            Err(Fault::Passing(_) | Fault::OutOfRange(_)) if !self.shard.context.peers.up().is_empty() => {
                self.shard.step_down()
            }
            Err(_) => {}
        }
        result.map_err(|fault| fault.of(&self.shard.name))
    }

    /// Fails only if the record is not in the log and never will be, or if another replica has taken over. In that
    /// case the record may have taken effect before the new claim, but cannot after it.
    async fn settle(&mut self, body: Body) -> Result<Effect, Fault> {
        let incarnation = self.follower.machine.cursor().incarnation;
        let clock = self.shard.context.peers.clock_ms();
        let mut submission =
            Submission::new(Record { incarnation, clock, epoch: self.epoch, shard: self.shard.id, body: Some(body) });
        let mut has_failed = false;
        loop {
            match self.follower.submit(&mut submission).await {
                Ok(effect) => {
                    if has_failed {
                        self.shard.recover();
                    }
                    return Ok(effect);
                }
                Err(_) if self.shard.is_superseded() || self.follower.is_overtaken => return Err(not_owner()),
                Err(fault) if submission.may_have_landed() => back_off(self.shard, self.inbox, fault).await,
                Err(fault) => return Err(fault),
            }
            has_failed = true;
        }
    }
}
