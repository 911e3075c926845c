//! What the doors ask of a replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use prost::Message;
use seiwal_model::shard_call::Order;
use seiwal_model::{Mutation, Outcome, Position, ShardReply};
use seiwal_store::Store;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::lease::Standing;
use super::{Shard, not_owner};
use crate::Fault;
use crate::backups::{save, snapshot_at};
use crate::context::Context;
use crate::runtime::offload;

pub(crate) type Outcomes = Vec<Result<Outcome, Fault>>;
type Reply<T> = oneshot::Sender<Result<T, Fault>>;

/// Mutations on their way to the log. They count towards [`Context::queued_bytes`] until this is dropped.
pub(crate) struct Pending {
    /// Each with its encoded size.
    pub(crate) mutations: Vec<(Mutation, usize)>,
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Pending {
    /// Past this, further writes are told to back off.
    const MOST_QUEUED_BYTES: usize = 128 << 20;

    pub(crate) fn new(context: &Context, mutations: Vec<Mutation>) -> Result<Self, Fault> {
        let mutations: Vec<_> =
            mutations.into_iter().map(|one| (one.encoded_len(), one)).map(|(n, one)| (one, n)).collect();
        let bytes = mutations.iter().map(|(_, bytes)| bytes).sum();
        let before = context.queued_bytes.fetch_add(bytes, Ordering::Relaxed);
        let pending = Self { mutations, total: context.queued_bytes.clone(), bytes };
        if before > Self::MOST_QUEUED_BYTES {
            return Err(Fault::Passing(format!("{} MiB of writes are waiting for the log", before >> 20)));
        }
        Ok(pending)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub(crate) enum Answer {
    Done(Outcomes),
    /// This replica is not the owner, and has not appended them.
    Declined(Pending),
}

pub(super) struct Write {
    pub(super) batch: Pending,
    pub(super) reply: Reply<Answer>,
}

pub(super) enum Request {
    Write(Write),
    /// Answered once a record that was sent after it has taken effect.
    Barrier(Reply<()>),
    /// Asks for the lease to be renewed, for rows to be tidied, or for ownership to be reconsidered.
    Nudge,
    Release(Reply<()>),
}

/// Leave to read a store.
pub(crate) struct View {
    pub(crate) store: Arc<Store>,
    /// For a strong read, the owner and its tenure.
    owner: Option<(Arc<Shard>, u64)>,
}

impl View {
    pub(crate) fn is_stale(&self) -> bool {
        self.owner.is_none()
    }

    /// Call it after reading. A deposed owner goes on to apply its successor's writes, perhaps before that one has.
    pub(crate) fn confirm(&self) -> Result<(), Fault> {
        let is_over = self.owner.as_ref().is_some_and(|(shard, tenure)| shard.tenure.load(Ordering::SeqCst) != *tenure);
        if is_over { Err(not_owner()) } else { Ok(()) }
    }
}

impl Shard {
    /// Queues mutations, in order behind those queued before.
    pub(crate) async fn write(&self, batch: Pending, deadline: Instant) -> Result<Answer, Fault> {
        batch.mutations.iter().for_each(|(mutation, _)| self.note(&mutation.row));
        self.ask(|reply| Request::Write(Write { batch, reply }), deadline).await
    }

    /// Returns once the store holds every write that was acknowledged before the call.
    pub(crate) async fn readable(self: &Arc<Self>, deadline: Instant) -> Result<View, Fault> {
        let tenure = Some(self.tenure.load(Ordering::SeqCst)).filter(|tenure| tenure % 2 == 1).ok_or_else(not_owner)?;
        if let Some(stall) = &*self.stall.load() {
            return Err(Fault::clone(stall));
        }
        match self.lease.check() {
            Standing::Held => {}
            Standing::Expiring => drop(self.requests.send(Request::Nudge)),
            Standing::Lapsed => self.barrier(deadline).await?,
        }
        Ok(View { store: self.store().ok_or_else(not_owner)?, owner: Some((self.clone(), tenure)) })
    }

    /// A strong view, if there is one to be had without the log.
    pub(crate) fn leased_view(self: &Arc<Self>) -> Option<View> {
        let tenure =
            Some(self.tenure.load(Ordering::SeqCst)).filter(|tenure| tenure % 2 == 1 && self.lease.is_held())?;
        Some(View { store: self.store()?, owner: Some((self.clone(), tenure)) })
    }

    /// The rows as far as this replica has applied them, if it has ever caught up and its log is not in doubt.
    pub(crate) fn stale_view(&self) -> Option<View> {
        let is_sound = self.progress.lock().has_been_ready && self.fault().is_none_or(|fault| fault.is_passing());
        self.store().filter(|store| is_sound && store.schema_version() > 0).map(|store| View { store, owner: None })
    }

    /// Returns once this replica has applied the log up to `position`.
    pub(crate) async fn reach(&self, position: Option<u128>, deadline: Instant) -> Result<(), Fault> {
        self.await_progress(deadline, || Ok(self.progress.lock().applied.map(u128::from) >= position)).await
    }

    /// Whether reads have been waiting for the log, so that it is worth fetching each record at once.
    pub(super) fn is_awaited(&self) -> bool {
        self.awaited.lock().is_some_and(|awaited| awaited.elapsed() < Duration::from_secs(2))
    }

    pub(super) async fn await_progress(
        &self,
        deadline: Instant,
        is_there: impl Fn() -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        loop {
            let advanced = self.advanced.notified();
            if is_there()? {
                return Ok(());
            }
            if self.progress.lock().is_sealed || self.store().is_none() {
                return Err(not_owner());
            }
            if !self.is_awaited() {
                let _ = self.requests.send(Request::Nudge);
            }
            *self.awaited.lock() = Some(Instant::now());
            let late = |_| Fault::Passing("the replica did not catch up before the call's deadline".to_owned());
            timeout_at(deadline, advanced)
                .await
                .map_err(|elapsed| self.excuse().unwrap_or_else(|| late(elapsed).of(&self.name)))?;
        }
    }

    /// A position behind everything that was written before the call, through a node or past it.
    async fn head(self: &Arc<Self>, deadline: Instant) -> Result<Option<Position>, Fault> {
        let view = self.readable(deadline).await?;
        if view.store.allows_logged() {
            self.barrier(deadline).await?;
        } else if let Some(mapping) = view.store.mapping() {
            let kept = self.context.log.survey(&mapping.topic).await?.kept;
            let is_there = || {
                let offsets = view.store.state()?.offsets;
                Ok((0..)
                    .zip(&kept)
                    .all(|(partition, kept)| kept.is_empty() || offsets.get(&partition) >= Some(&kept.end)))
            };
            self.await_progress(deadline, is_there).await?;
        }
        let position = view.store.state()?.cursor.and_then(|cursor| cursor.position);
        view.confirm().map(|()| position)
    }

    /// Returns once the catalog's schema and a record of this owner have been applied.
    pub(super) async fn barrier(&self, deadline: Instant) -> Result<(), Fault> {
        self.ask(Request::Barrier, deadline).await
    }

    /// Returns once the catalog's schema has been applied.
    pub(crate) async fn align(&self, deadline: Instant) -> Result<(), Fault> {
        let is_aligned = self.store().is_some_and(|store| store.schema_version() >= self.plan().schema.version);
        if is_aligned { Ok(()) } else { self.barrier(deadline).await }
    }

    /// Carries out any order but a write.
    pub(crate) async fn obey(self: &Arc<Self>, order: Order, deadline: Instant) -> Result<ShardReply, Fault> {
        let failed = |error| Fault::from(error).of(&self.name);
        let mut reply = ShardReply::default();
        match order {
            Order::Write(_) | Order::Barrier(_) => self.barrier(deadline).await?,
            Order::Align(_) => self.align(deadline).await?,
            Order::Standing(_) => reply.standing = Some(self.standing(deadline).await?),
            Order::Hear(wait) => {
                self.hear(&wait, deadline).await?;
                reply.head = self.progress.lock().applied;
            }
            Order::Stranded(_) => {
                let store = self.store().ok_or_else(not_owner)?;
                reply.stranded = Some(offload(move || store.stranded()).await.map_err(failed)?);
            }
            Order::Digest(call) => reply.digests = Some(self.digests(call, deadline).await?),
            Order::Export(call) => reply.changes = self.rows_as_of(call).await?,
            Order::Changes(call) => reply.fed = Some(self.changes(call, deadline).await?),
            Order::AwaitChanges(call) => self.await_changes(&call, deadline).await?,
            Order::Feed(call) => reply.feed = Some(self.feed_standing(call, deadline).await?),
            Order::Head(_) => reply.head = self.head(deadline).await?,
            Order::Resume(source) => {
                self.head(deadline).await?;
                reply.resume = self.store().ok_or_else(not_owner)?.resume_point(&source).map_err(failed)?;
            }
            Order::Rejects(_) => {
                let store = self.store().ok_or_else(not_owner)?;
                reply.rejects = Some(offload(move || store.rejects()).await.map_err(failed)?);
            }
            Order::Flush(_) => {
                let store = self.readable(deadline).await?.store;
                offload(move || store.flush()).await.map_err(failed)?;
                self.is_checkpoint_wanted.store(true, Ordering::Relaxed);
            }
            Order::Snapshot(folder) => {
                let soon = deadline.min(Instant::now() + crate::changes::SHARD_PATIENCE);
                self.barrier(soon).await?;
                let store = self.readable(soon).await?.store;
                reply.disk_bytes = save(&self.context, &snapshot_at(&self.context, &folder)?, self.id, store).await?;
            }
            Order::Compact(_) => {
                self.is_compacting.store(true, Ordering::Relaxed);
                self.compaction_wanted.notify_one();
            }
            Order::IsCompacting(_) => reply.is_compacting = self.is_compacting.load(Ordering::Relaxed),
            Order::Size(rows) => {
                let store = self.store().ok_or_else(not_owner)?;
                let measure = move || store.size_of(&rows).map(|size| (size, store.usage().memory_bytes));
                (reply.disk_bytes, reply.memory_bytes) = offload(measure).await.map_err(failed)?;
            }
            Order::Middle(rows) => {
                let store = self.readable(deadline).await?.store;
                reply.middle = offload(move || store.middle(&rows)).await.map_err(failed)?;
            }
        }
        Ok(reply)
    }

    pub(super) async fn ask<T>(
        &self,
        request: impl FnOnce(Reply<T>) -> Request,
        deadline: Instant,
    ) -> Result<T, Fault> {
        if let Some(fault) = self.excuse() {
            return Err(fault);
        }
        let (reply, answer) = oneshot::channel();
        // If the task is gone the reply is dropped with the request.
        let _ = self.requests.send(request(reply));
        match timeout_at(deadline, answer).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(self.excuse().unwrap_or_else(not_owner)),
            Err(_) => Err(self.excuse().unwrap_or_else(|| {
                Fault::Passing("the log did not answer before the call's deadline".to_owned()).of(&self.name)
            })),
        }
    }
}
