//! A shard as the doors see it. One task, the [`owner`], appends and applies its writes; reads go straight to the store.

mod group;
mod lease;
mod owner;
mod upkeep;

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use seiwal_log::{Entry, Log};
use seiwal_model::{Cursor, Mutation, Outcome, Record, Schema, Table};
use seiwal_store::{Applier, Effect, Engine, Store};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use self::lease::Lease;
use crate::follower::Machine;
use crate::runtime::offload;
use crate::{Config, DataDir, Fault};

/// What all shards of a node use.
pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) dir: Arc<DataDir>,
    pub(crate) log: Arc<dyn Log>,
    pub(crate) engine: Engine,
    /// The size of the writes that are waiting for the log.
    pub(crate) queued_bytes: Arc<AtomicUsize>,
}

/// A write's part of [`Context::queued_bytes`], given back when it is dropped.
struct Share {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Share {
    /// Past this, further writes are told to back off.
    const MOST_QUEUED_BYTES: usize = 128 << 20;

    fn take(total: &Arc<AtomicUsize>, bytes: usize) -> Result<Self, Fault> {
        let before = total.fetch_add(bytes, Ordering::Relaxed);
        let share = Self { total: total.clone(), bytes };
        if before > Self::MOST_QUEUED_BYTES {
            return Err(Fault::Passing(format!("{} MiB of writes are waiting for the log", before >> 20)));
        }
        Ok(share)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub(crate) type Outcomes = Vec<Result<Outcome, Fault>>;

struct Write {
    /// Each with its encoded size.
    mutations: Vec<(Mutation, usize)>,
    share: Share,
    reply: oneshot::Sender<Result<Outcomes, Fault>>,
}

enum Request {
    Write(Write),
    /// Answered once a record that was sent after it has taken effect.
    Barrier(oneshot::Sender<Result<(), Fault>>),
    /// Asks for the lease to be renewed, or for rows to be tidied.
    Nudge,
    Release(oneshot::Sender<Result<(), Fault>>),
}

pub(crate) struct Replica {
    pub(crate) applier: Applier,
    /// For messages.
    pub(crate) name: String,
}

impl Machine for Replica {
    type Effect = Effect;

    fn cursor(&self) -> Cursor {
        self.applier.cursor()
    }

    fn apply(&mut self, entry: &Entry, decoded: Option<&Record>) -> Result<Effect, Fault> {
        let effect = self.applier.apply(entry.position.0, &entry.bytes, decoded)?;
        if let Effect::SetAside(reason) = &effect {
            tracing::warn!("{}: set aside the record at position {}: {reason}", self.name, entry.position);
        }
        Ok(effect)
    }
}

pub(crate) struct Shard {
    context: Arc<Context>,
    /// For messages.
    name: String,
    /// The catalog's. The owner logs it before any write that could depend on it.
    schema: Mutex<Schema>,
    store: OnceLock<Arc<Store>>,
    lease: Lease,
    requests: mpsc::UnboundedSender<Request>,
    /// What keeps it from taking writes just now.
    fault: Mutex<Option<Fault>>,
    /// The size of the records appended since the last flush that upkeep knows of.
    unflushed_bytes: AtomicU64,
    compaction_wanted: Notify,
    is_compacting: AtomicBool,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Shard {
    /// Starts recovering the table's shard. Requests wait until that is done.
    pub(crate) fn start(context: &Arc<Context>, table: &Table) -> Arc<Self> {
        let entry = table.shard.clone().unwrap_or_default();
        let (requests, inbox) = mpsc::unbounded_channel();
        let shard = Arc::new(Self {
            context: context.clone(),
            name: format!(
                "table {} (partition {})",
                table.schema().table_name(),
                context.config.shard_partition(entry.id)
            ),
            schema: Mutex::new(table.schema().clone()),
            store: OnceLock::new(),
            lease: Lease::new(),
            requests,
            fault: Mutex::default(),
            unflushed_bytes: AtomicU64::default(),
            compaction_wanted: Notify::new(),
            is_compacting: AtomicBool::default(),
            task: Mutex::default(),
        });
        *shard.task.lock() = Some(tokio::spawn(owner::run(shard.clone(), entry, inbox)));
        shard
    }

    pub(crate) fn set_schema(&self, schema: &Schema) {
        schema.clone_into(&mut self.schema.lock());
    }

    /// `None` until it has been opened.
    pub(crate) fn store(&self) -> Option<&Arc<Store>> {
        self.store.get()
    }

    /// Queues mutations, in order behind those queued before. They are dropped unappended if the future is dropped or
    /// the deadline passes before their turn.
    pub(crate) fn write(
        self: &Arc<Self>,
        mutations: Vec<Mutation>,
        deadline: Instant,
    ) -> impl Future<Output = Result<Outcomes, Fault>> + use<> {
        let mutations: Vec<_> =
            mutations.into_iter().map(|one| (one.encoded_len(), one)).map(|(n, one)| (one, n)).collect();
        let share = Share::take(&self.context.queued_bytes, mutations.iter().map(|(_, bytes)| bytes).sum());
        let queued = share.and_then(|share| self.send(|reply| Request::Write(Write { mutations, share, reply })));
        let shard = self.clone();
        async move { shard.wait(queued?, deadline).await }
    }

    /// Returns once the store holds every write that was acknowledged before the call.
    pub(crate) async fn readable(&self, deadline: Instant) -> Result<&Arc<Store>, Fault> {
        match self.lease.check() {
            lease::Standing::Held => {}
            lease::Standing::Expiring => drop(self.requests.send(Request::Nudge)),
            lease::Standing::Lapsed => self.barrier(deadline).await?,
        }
        self.store().ok_or_else(|| self.fault_or("it has not been opened"))
    }

    /// Returns once the catalog's schema and a record of this owner have been applied.
    pub(crate) async fn barrier(&self, deadline: Instant) -> Result<(), Fault> {
        self.wait(self.send(Request::Barrier)?, deadline).await
    }

    pub(crate) async fn flush(&self, deadline: Instant) -> Result<(), Fault> {
        let store = self.readable(deadline).await?.clone();
        offload(move || store.flush()).await.map_err(|error| Fault::from(error).of(&self.name))
    }

    pub(crate) fn request_compaction(&self) {
        self.is_compacting.store(true, Ordering::Relaxed);
        self.compaction_wanted.notify_one();
    }

    pub(crate) fn is_compacting(&self) -> bool {
        self.is_compacting.load(Ordering::Relaxed)
    }

    /// Finishes the writes that are queued, gives up the lease, and flushes.
    pub(crate) async fn close(&self) {
        let deadline = Instant::now() + Duration::from_secs(5);
        if let Ok(reply) = self.send(Request::Release) {
            let _ = self.wait(reply, deadline).await;
        }
        self.abort().await;
        if let Some(store) = self.store().cloned()
            && let Err(error) = offload(move || store.flush().map(|()| store.stop_background_work())).await
        {
            tracing::warn!("{}: the next start will replay the log, since a flush failed: {error}", self.name);
        }
    }

    /// Stops at once, leaving the files as a crash would.
    pub(crate) async fn abort(&self) {
        let task = self.task.lock().take();
        if let Some(task) = task {
            task.abort();
            let _ = task.await;
        }
        self.lease.end();
    }

    fn send<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Result<oneshot::Receiver<T>, Fault> {
        if let Some(fault) = &*self.fault.lock() {
            return Err(fault.clone());
        }
        let (reply, receiver) = oneshot::channel();
        // If the owner is gone the reply is dropped with the request, which `wait` reports.
        let _ = self.requests.send(request(reply));
        Ok(receiver)
    }

    async fn wait<T>(&self, reply: oneshot::Receiver<Result<T, Fault>>, deadline: Instant) -> Result<T, Fault> {
        match timeout_at(deadline, reply).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(self.fault_or("it is closing")),
            Err(_) => Err(self.fault_or("the log did not answer before the call's deadline")),
        }
    }

    fn fault_or(&self, otherwise: &str) -> Fault {
        self.fault.lock().clone().unwrap_or_else(|| Fault::Passing(otherwise.to_owned()).of(&self.name))
    }

    /// Makes new requests fail with `fault`, and returns it with the shard's name.
    fn report(&self, fault: Fault) -> Fault {
        let fault = fault.of(&self.name);
        if matches!(fault, Fault::Mismatch(_)) {
            self.lease.end();
        }
        if self.fault.lock().replace(fault.clone()).as_ref() != Some(&fault) {
            tracing::error!("{fault}");
        }
        fault
    }

    fn recover(&self) {
        if self.fault.lock().take().is_some() {
            tracing::info!("{}: serving again", self.name);
        }
    }
}
