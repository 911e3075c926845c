//! This node's replica of a shard, as the doors see it. One task, its [`life`], follows the log or appends to it as the
//! [`owner`]; reads go straight to the store.

mod checkpoint;
mod fed;
mod group;
mod lease;
mod life;
mod linked;
mod owner;
mod replica;
mod requests;
mod seed;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use parking_lot::Mutex;
use seiwal_cluster::ownership::Holders;
use seiwal_log::Partition;
use seiwal_model::{Lag, Outage, Position, Report, Role, Schema};
use seiwal_store::Store;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use self::lease::Lease;
pub(crate) use self::linked::sum;
pub(crate) use self::requests::{Answer, Outcomes, Pending, View};
use self::requests::{Request, Write};
pub(crate) use self::seed::{fork, usable_checkpoint};
use crate::Fault;
use crate::context::Context;
use crate::freshness::Proof;
use crate::runtime::offload;

pub(crate) fn not_owner() -> Fault {
    Fault::NotOwner("this node does not own the shard".to_owned())
}

/// What the catalog says of the shard.
pub(crate) struct Plan {
    pub(crate) entry: seiwal_model::Shard,
    /// The owner logs it before any write that could depend on it.
    pub(crate) schema: Arc<Schema>,
    /// This node's replica of the shard that it was split from, while there is one.
    pub(crate) parent: Option<Arc<Shard>>,
    /// The one for which it is degraded.
    pub(crate) outage: Option<Outage>,
}

/// How far the replica has come.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// It is following the log, or appending to it.
    is_ready: bool,
    has_been_ready: bool,
    is_sealed: bool,
    epoch: Option<Position>,
    applied: Option<Position>,
    durable: Option<Position>,
    checkpoint: Option<Position>,
    history: Option<Position>,
    set_aside: u64,
    /// How many records lie up to `applied`, and up to `durable`.
    records: u64,
    durable_records: u64,
    /// The records and mutations applied by this process, counted together, and the size of those records.
    work: u64,
    bytes: u64,
    /// `bytes` as of the latest flush that upkeep knows of.
    flushed_bytes: u64,
}

/// What the shard has been asked to do lately.
pub(crate) struct Load {
    pub(crate) since: Instant,
    /// An estimate of the rows read and written, and a sample of them.
    pub(crate) rows: u64,
    pub(crate) sample: Vec<Bytes>,
    pub(crate) applying: Duration,
}

impl Default for Load {
    fn default() -> Self {
        Self { since: Instant::now(), rows: 0, sample: Vec::new(), applying: Duration::ZERO }
    }
}

pub(crate) struct Shard {
    context: Arc<Context>,
    id: u64,
    /// For messages.
    name: String,
    plan: Mutex<Arc<Plan>>,
    store: ArcSwapOption<Store>,
    partition: Mutex<Option<Arc<dyn Partition>>>,
    /// Rises when this replica becomes the owner and when it stops being that, so it is odd in between.
    tenure: AtomicU64,
    lease: Lease,
    requests: mpsc::UnboundedSender<Request>,
    /// What keeps it from following the log or taking writes just now.
    fault: Mutex<Option<Fault>>,
    /// What keeps the owner from taking events of the table's topic, until an operator sees to it.
    stall: ArcSwapOption<Fault>,
    progress: Mutex<Progress>,
    /// Told of every record applied.
    pub(crate) advanced: Notify,
    /// When a read last had to wait for the log.
    awaited: Mutex<Option<Instant>>,
    pub(crate) proof: Proof,
    /// What this process has found in shipping to each partner, by group and partner.
    pub(crate) lags: Mutex<BTreeMap<(u64, u32), Lag>>,
    /// Why the feeds that this node runs are stuck, if this is their table's first shard.
    pub(crate) feed_faults: Mutex<BTreeMap<u64, String>>,
    load: Mutex<Load>,
    compaction_wanted: Notify,
    is_compacting: AtomicBool,
    is_checkpoint_wanted: AtomicBool,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Shard {
    pub(crate) fn start(context: &Arc<Context>, plan: Plan) -> Arc<Self> {
        let (requests, inbox) = mpsc::unbounded_channel();
        let partition = context.config.shard_partition(plan.entry.partition);
        let shard = Arc::new(Self {
            context: context.clone(),
            id: plan.entry.id,
            name: format!("table {} (partition {partition})", plan.schema.table_name()),
            plan: Mutex::new(Arc::new(plan)),
            store: ArcSwapOption::empty(),
            tenure: AtomicU64::default(),
            lease: Lease::new(),
            requests,
            fault: Mutex::default(),
            stall: ArcSwapOption::empty(),
            partition: Mutex::default(),
            progress: Mutex::default(),
            advanced: Notify::new(),
            awaited: Mutex::default(),
            proof: Proof::default(),
            lags: Mutex::default(),
            feed_faults: Mutex::default(),
            load: Mutex::default(),
            compaction_wanted: Notify::new(),
            is_compacting: AtomicBool::default(),
            is_checkpoint_wanted: AtomicBool::default(),
            task: Mutex::default(),
        });
        *shard.task.lock() = Some(tokio::spawn(life::run(shard.clone(), inbox)));
        shard
    }

    fn plan(&self) -> Arc<Plan> {
        self.plan.lock().clone()
    }

    pub(crate) fn set_plan(&self, plan: Plan) {
        *self.plan.lock() = Arc::new(plan);
        self.poke();
    }

    /// Has it think again about who should own the shard.
    pub(crate) fn poke(&self) {
        // Its own task may be waiting for a log that this node cannot reach.
        let tenure = self.tenure.load(Ordering::SeqCst);
        if tenure % 2 == 1 && self.is_superseded() {
            self.end_tenure(tenure);
        }
        let _ = self.requests.send(Request::Nudge);
    }

    /// `None` until it has been opened.
    pub(crate) fn store(&self) -> Option<Arc<Store>> {
        self.store.load_full()
    }

    /// `None` until it has been opened, and while the replica has a fault.
    pub(crate) fn partition(&self) -> Option<Arc<dyn Partition>> {
        self.partition.lock().clone().filter(|_| self.fault().is_none())
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.tenure.load(Ordering::SeqCst) % 2 == 1
    }

    pub(crate) fn role(&self) -> Role {
        let progress = *self.progress.lock();
        match () {
            () if progress.is_sealed => Role::Sealed,
            () if self.fault.lock().is_some() => Role::Faulty,
            () if self.is_owner() => Role::Owner,
            () if progress.is_ready => Role::Follower,
            () => Role::Starting,
        }
    }

    pub(crate) fn report(&self) -> Report {
        let Progress {
            epoch,
            applied,
            durable,
            checkpoint,
            history,
            bytes,
            flushed_bytes,
            set_aside,
            records,
            durable_records,
            ..
        } = *self.progress.lock();
        let fault = self.fault().or_else(|| self.stall.load().as_deref().cloned());
        let (role, fault) = (self.role().into(), fault.map(|fault| fault.to_string()).unwrap_or_default());
        Report {
            shard: self.id,
            role,
            epoch,
            applied,
            durable,
            backlog_bytes: bytes - flushed_bytes,
            checkpoint,
            history,
            fault,
            set_aside,
            records,
            durable_records,
        }
    }

    fn fault(&self) -> Option<Fault> {
        self.fault.lock().clone()
    }

    /// Its fault, as a client is told of it.
    pub(crate) fn excuse(&self) -> Option<Fault> {
        self.fault().map(|fault| self.for_client(fault))
    }

    /// Where there are other nodes, one of them may do better, or may have retired the shard. So clients try again.
    fn for_client(&self, fault: Fault) -> Fault {
        if fault.is_passing() || self.context.peers.all().is_empty() {
            fault
        } else {
            Fault::Passing(fault.to_string())
        }
    }

    /// Counts a request for `row` towards the shard's load.
    pub(crate) fn note(&self, row: &[u8]) {
        const ONE_IN: u64 = 256;
        const SAMPLE: u64 = 64;
        if fastrand::u64(..ONE_IN) == 0 {
            let mut load = self.load.lock();
            load.rows += ONE_IN;
            // A reservoir: every row seen is as likely to be in it.
            let place = fastrand::u64(..load.rows / ONE_IN) as usize;
            if (load.sample.len() as u64) < SAMPLE {
                load.sample.push(Bytes::copy_from_slice(row));
            } else if let Some(slot) = load.sample.get_mut(place) {
                *slot = Bytes::copy_from_slice(row);
            }
        }
    }

    pub(crate) fn take_load(&self) -> Load {
        std::mem::take(&mut self.load.lock())
    }

    /// Finishes the writes that are queued, gives up the lease, and flushes.
    pub(crate) async fn close(&self) {
        if self.is_owner() {
            let _ = self.ask(Request::Release, Instant::now() + Duration::from_secs(5)).await;
        }
        if let Some(store) = self.abort().await
            && let Err(error) = offload(move || store.flush().map(|()| store.stop_background_work())).await
        {
            tracing::warn!("{}: the next start will replay the log, since a flush failed: {error}", self.name);
        }
    }

    /// Stops at once, so that the files can be removed.
    pub(crate) async fn discard(&self) {
        if let Some(store) = self.abort().await {
            offload(move || store.stop_background_work()).await;
        }
    }

    async fn abort(&self) -> Option<Arc<Store>> {
        let task = self.task.lock().take();
        if let Some(task) = task {
            task.abort();
            let _ = task.await;
        }
        self.step_down();
        self.partition.lock().take();
        let store = self.store.swap(None);
        self.advanced.notify_waiters();
        store
    }

    fn holders(&self) -> Holders {
        self.context.peers.holders(&self.plan().entry, Some(self.report()))
    }

    /// Whether another replica has read a later claim than this one has.
    fn is_superseded(&self) -> bool {
        let latest = self.holders().epoch();
        latest > self.progress.lock().epoch.map(u128::from)
    }

    /// Requests queue from now on. Only the shard's own task calls this.
    fn step_up(&self) {
        if !self.is_owner() {
            self.lease.end();
            self.tenure.fetch_add(1, Ordering::SeqCst);
        }
    }

    fn step_down(&self) {
        self.end_tenure(self.tenure.load(Ordering::SeqCst) | 1);
    }

    fn end_tenure(&self, tenure: u64) {
        let _ = self.tenure.compare_exchange(tenure, tenure + 1, Ordering::SeqCst, Ordering::SeqCst);
    }

    /// Makes new requests fail with `fault`, and returns it with the shard's name.
    fn set_fault(&self, fault: Fault) -> Fault {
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
            tracing::info!("{}: recovered", self.name);
        }
    }
}
