//! The write path of a shard.
//!
//! The owner has one record in flight at a time. It acknowledges a write only after the log has the record and the
//! store has applied it. If an append's outcome is unknown it sends the same bytes until they have landed, and nothing
//! else meanwhile: a stray copy that lands later is then a duplicate, and cannot overwrite a newer write.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use prost::Message;
use seiwal_model::record::Body;
use seiwal_model::{Batch, Claim, Fragment, Mutation, Position, Record, Signal};
use seiwal_store::{Applied, Applier, Effect};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::group::{Group, Inbox};
use super::{Outcomes, Replica, Request, Shard, lease, upkeep};
use crate::Fault;
use crate::follower::{Follower, Submission};
use crate::runtime::{briefly, clock_ms, offload};

/// Room in a record for all but its mutations, and beside each mutation for its writer and sequence number.
const RECORD_OVERHEAD: usize = 256;
const MUTATION_OVERHEAD: usize = 32;

pub(super) async fn run(shard: Arc<Shard>, entry: seiwal_model::Shard, requests: mpsc::UnboundedReceiver<Request>) {
    let mut inbox = Inbox::new(requests);
    let follower = loop {
        match open(&shard, &entry).await {
            Ok(follower) => break follower,
            Err(fault) => back_off(&shard, &mut inbox, fault).await,
        }
    };
    let (partition, store) = (follower.partition.clone(), follower.machine.applier.store().clone());
    let store = shard.store.get_or_init(|| store);
    let mut owner = Owner { shard: &shard, inbox, follower, writer: fastrand::u64(..), sequence: 0, epoch: None };
    tokio::select! {
        () = owner.serve() => {}
        never = upkeep::run(&shard, store, &*partition) => match never {},
    }
}

async fn open(shard: &Shard, entry: &seiwal_model::Shard) -> Result<Follower<Replica>, Fault> {
    let (context, id, incarnation) = (shard.context.clone(), entry.id, entry.incarnation.clone());
    let partition = context.log.open(&context.config.shard_partition(id)).await?;
    let open = move || Ok::<_, Fault>(Applier::open(&context.engine, &context.dir.create_shard(id)?, &incarnation)?);
    Ok(Follower { partition, machine: Replica { applier: offload(open).await?, name: shard.name.clone() } })
}

/// Even a lasting fault is looked at again, since an operator may mend its cause.
async fn back_off(shard: &Shard, inbox: &mut Inbox, fault: Fault) {
    let pause = Duration::from_millis(if fault.is_passing() { 200 } else { 2000 });
    shard.report(fault);
    inbox.turn_away();
    sleep(pause).await;
}

struct Owner<'s> {
    shard: &'s Shard,
    inbox: Inbox,
    follower: Follower<Replica>,
    /// Identifies this process's claim and mutations.
    writer: u64,
    /// The last sequence number used.
    sequence: u64,
    /// The position of its claim.
    epoch: Option<Position>,
}

impl Owner<'_> {
    async fn serve(&mut self) {
        while let Err(fault) = self.take_over().await {
            back_off(self.shard, &mut self.inbox, fault).await;
        }
        self.shard.recover();
        while let Some(mut group) = self.inbox.next().await {
            let release = group.release.take();
            self.commit(group).await;
            if let Some(reply) = release {
                self.shard.lease.end();
                let _ = reply.send(self.append(Body::Release(Signal::default())).await.map(drop));
                return;
            }
            if self.is_deposed() {
                self.shard.lease.end();
                self.shard.report(deposed());
                return;
            }
            let applier = &mut self.follower.machine.applier;
            if applier.store().is_untidy()
                && let Err(error) = briefly(|| applier.tidy())
            {
                tracing::warn!("{}: cannot tidy rows: {error}", self.shard.name);
            }
        }
    }

    async fn take_over(&mut self) -> Result<(), Fault> {
        self.follower.catch_up().await?;
        let is_exclusive = self.shard.context.log.is_exclusive();
        if is_exclusive && self.follower.machine.applier.store().schema_version() > 0 {
            // Reads need not wait for the claim, for which a full disk may have no room.
            self.shard.lease.hold_for_ever();
        }
        let state = self.follower.machine.applier.state();
        let predecessor = state.claim.filter(|_| !is_exclusive).unwrap_or_default();
        self.epoch = state.epoch;
        let claim = Claim { claimant: self.writer, lease_ms: lease::LENGTH.as_millis() as u32 };
        if self.settle(Body::Claim(claim)).await? == Effect::Void {
            return Err(Fault::Passing("another process claimed it at the same time".to_owned()));
        }
        self.epoch = self.follower.machine.applier.state().epoch;
        // The predecessor may have written until the claim, so its lease is counted from now.
        sleep(lease::wait_for(Duration::from_millis(predecessor.lease_ms.into()))).await;
        Ok(())
    }

    fn is_deposed(&self) -> bool {
        self.follower.machine.applier.state().claim.is_none_or(|claim| claim.claimant != self.writer)
    }

    async fn commit(&mut self, group: Group) {
        let mut replies = Vec::with_capacity(group.writes.len());
        let mut mutations = Vec::new();
        for write in group.writes {
            replies.push((write.mutations.len(), write.reply, write.share));
            mutations.extend(write.mutations);
        }
        let mut outcomes = Vec::with_capacity(mutations.len());
        let result = self.log_all(mutations, !group.barriers.is_empty(), &mut outcomes).await;
        let mut outcomes = outcomes.into_iter().chain(result.clone().err().map(Err).into_iter().cycle());
        for (count, reply, _share) in replies {
            let _ = reply.send(Ok(outcomes.by_ref().take(count).collect()));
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
        let applied = self.follower.machine.applier.store().schema_version();
        let (table, newer) = {
            let schema = self.shard.schema.lock();
            (schema.table, (schema.version > applied).then(|| schema.clone()))
        };
        if let Some(schema) = newer {
            self.append(Body::Schema(schema)).await?;
        } else if all.is_empty() && (has_barrier || self.shard.lease.is_renewal_wanted()) {
            self.append(Body::Tick(Signal { sequence: fastrand::u64(..) })).await?;
        }
        let room = self.follower.partition.max_record_bytes().saturating_sub(RECORD_OVERHEAD).max(1);
        let mut all = all.into_iter().map(|(mutation, bytes)| (mutation, bytes + MUTATION_OVERHEAD)).peekable();
        while let Some((first, mut size)) = all.next() {
            let mut mutations = vec![first];
            while let Some((mutation, bytes)) = all.next_if(|(_, bytes)| size + bytes <= room) {
                size += bytes;
                mutations.push(mutation);
            }
            for (sequence, mutation) in (self.sequence + 1..).zip(&mut mutations) {
                (mutation.writer, mutation.sequence) = (self.writer, sequence);
            }
            let batch = Batch { table, mutations };
            let applied = if size <= room {
                self.append(Body::Batch(batch)).await?
            } else {
                self.append_in_parts(&batch, room).await?
            };
            // A batch that failed is not in the log, so its numbers are used again and leave no gap to remember.
            self.sequence += applied.len() as u64;
            outcomes.extend(applied.into_iter().map(|applied| Ok(applied.outcome)));
        }
        Ok(())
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
        let (sent, is_release) = (Instant::now(), matches!(body, Body::Release(_)));
        let result = match self.settle(body).await {
            Ok(Effect::Applied(applied)) => Ok(applied),
            Ok(Effect::Void) => Err(deposed()),
            Ok(Effect::SetAside(reason)) => Err(Fault::Lasting(format!("its own record was set aside: {reason}"))),
            Err(fault) => Err(fault),
        };
        match (&result, is_release, self.shard.context.log.is_exclusive()) {
            (Ok(_), false, true) => self.shard.lease.hold_for_ever(),
            (Ok(_), false, false) => self.shard.lease.renew(sent),
            _ => {}
        }
        result.map_err(|fault| fault.of(&self.shard.name))
    }

    /// Fails only if the record is not in the log and never will be.
    async fn settle(&mut self, body: Body) -> Result<Effect, Fault> {
        let incarnation = self.follower.machine.applier.cursor().incarnation;
        let mut submission =
            Submission::new(Record { incarnation, clock: clock_ms(), epoch: self.epoch, body: Some(body) });
        let mut has_failed = false;
        loop {
            match self.follower.submit(&mut submission).await {
                Ok(effect) => {
                    self.shard.unflushed_bytes.fetch_add(submission.len() as u64, Ordering::Relaxed);
                    if has_failed {
                        self.shard.recover();
                    }
                    return Ok(effect);
                }
                Err(fault) if submission.may_have_landed() => back_off(self.shard, &mut self.inbox, fault).await,
                Err(fault) => return Err(fault),
            }
            has_failed = true;
        }
    }
}

fn deposed() -> Fault {
    Fault::Lasting("another process has claimed it; give each cluster on a log a name of its own".to_owned())
}
