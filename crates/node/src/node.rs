//! Starts and stops a node.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use seiwal_access::{ANONYMOUS, Entrance, Origin};
use seiwal_client::rpc::Socket;
use seiwal_door::{Gate, Scanners};
use seiwal_model::{Liveness, Role};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::backups::Jobs;
use crate::changes::{SHARD_PATIENCE, wait_until};
use crate::context::Context;
use crate::control::Control;
use crate::copies::Copies;
use crate::links::Lines;
use crate::peers::PERIOD;
use crate::reconcile::Proposal;
use crate::routes::{Placement, Routes};
use crate::rpc::Open;
use crate::runtime::offload;
use crate::sites::rescue_catalog;
use crate::{Config, DataDir, Fault, Surroundings, steward};

/// How long a node that is stopping waits for successors.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(10);
/// How long a node that is starting waits for brokers that answer, but are slow to serve the control partition.
const START_PATIENCE: Duration = Duration::from_secs(90);

pub struct Node {
    pub(crate) context: Arc<Context>,
    pub(crate) routes: ArcSwap<Routes>,
    pub(crate) scanners: Scanners<Open>,
    pub(crate) copies: Copies,
    pub(crate) proposals: mpsc::UnboundedSender<Proposal>,
    pub(crate) gate: Gate,
    pub(crate) lines: Lines,
    pub(crate) jobs: Jobs,
    tasks: Mutex<Vec<JoinHandle<()>>>,
}

async fn open_control(config: &Config, dir: &Arc<DataDir>, surroundings: &Surroundings) -> Result<Control, Fault> {
    let deadline = Instant::now() + START_PATIENCE;
    loop {
        match Control::open(config, dir, surroundings).await {
            Err(fault) if fault.is_passing() && Instant::now() < deadline => tracing::warn!("trying again: {fault}"),
            outcome => return outcome,
        }
        if let Some(catalog) = dir.load_catalog()?.and_then(|saved| saved.catalog)
            && let Err(fault) = rescue_catalog(config, &surroundings.log, &catalog, surroundings.world.clock_ms()).await
            && !fault.is_passing()
        {
            return Err(fault);
        }
        sleep(Duration::from_millis(200)).await;
    }
}

impl Node {
    /// Catches up with the catalog, joins the cluster and starts recovering every replica.
    pub async fn start(config: Config, dir: DataDir, surroundings: Surroundings) -> Result<Arc<Self>, Fault> {
        let dir = Arc::new(dir);
        let mut control = open_control(&config, &dir, &surroundings).await?;
        let gate = Gate::new(surroundings.access.clone(), config.slow_after);
        let context = Arc::new(Context::new(config, dir, surroundings, &control.catalog().cluster_id));
        if let Some(store) = &context.checkpoints {
            // A store that is away must not keep a member from serving, but a new node is stopped at once by a typo.
            match store.probe().await {
                Err(error)
                    if control
                        .catalog()
                        .members
                        .get(&context.peers.me)
                        .is_some_and(|me| me.checkpoints == context.config.checkpoints) =>
                {
                    tracing::warn!("the checkpoint store: {error}");
                }
                result => result?,
            }
        }
        if let Some(join) = steward::join(control.catalog(), context.peers.me, &context.config) {
            let mut verdict = control.change(None, join.clone()).await;
            if verdict.as_ref().is_err_and(Fault::is_passing)
                && rescue_catalog(&context.config, &context.log, control.catalog(), context.world.clock_ms()).await?
            {
                verdict = control.change(None, join).await;
            }
            verdict?.map_err(|refusal| Fault::Lasting(refusal.text))?;
        }
        control.save()?;

        let (proposals, inbox) = mpsc::unbounded_channel();
        let node = Arc::new(Self {
            routes: ArcSwap::from_pointee(Routes::new(
                Arc::default(),
                control.cursor(),
                Default::default(),
                Instant::now(),
                None,
            )),
            scanners: Scanners::new(context.config.scanner_lease),
            copies: Copies::default(),
            gate,
            jobs: Jobs::default(),
            lines: Lines::default(),
            tasks: Mutex::default(),
            proposals,
            context,
        });
        node.reconcile(control.catalog(), control.cursor()).await;
        let ([one, two, three], archive) = ([(); 3].map(|()| node.clone()), control.archive.clone());
        *node.tasks.lock() = vec![
            tokio::spawn(async move { one.follow_catalog(control, inbox).await }),
            tokio::spawn(async move { two.do_chores(archive).await }),
            tokio::spawn(async move { three.keep_house().await }),
        ];
        Ok(node)
    }

    /// Returns once every replica here follows an owner, is one, or has reported a fault, or after a while.
    pub async fn recovered(&self) {
        let deadline = Instant::now() + SHARD_PATIENCE;
        let is_settled = |placement: &Arc<Placement>| match placement.local.as_ref().map(|shard| shard.role()) {
            Some(Role::Starting) => false,
            Some(Role::Follower) => placement.holders().owner().is_some(),
            _ => true,
        };
        let knows_peers = || self.context.peers.all().iter().all(|peer| peer.liveness() != Liveness::Unknown);
        wait_until(deadline, || knows_peers() && self.routes.load().placements.values().all(is_settled)).await;
        join_all(self.routes.load_full().shards().map(|shard| shard.readable(deadline))).await;
        if !self.context.peers.up().is_empty() {
            // Time for the others to hear the same.
            sleep(2 * PERIOD).await;
        }
    }

    /// Serves the doors until the future is dropped.
    pub async fn serve(self: &Arc<Self>, rpc: Entrance, zookeeper: Entrance) {
        seiwal_door::serve(self, rpc, zookeeper).await;
    }

    /// Serves HBase RPC to a caller who has the node's own grants. `from` is for messages.
    pub async fn serve_rpc(self: Arc<Self>, socket: impl Socket, from: String) {
        let name = self.gate.access.own_name().unwrap_or(ANONYMOUS).into();
        seiwal_door::serve_rpc(self, socket, Origin { from, name, obstacle: None }).await;
    }

    /// Hands shards over and finishes the calls in progress. The doors must be served meanwhile.
    pub async fn leave(&self) {
        let peers = &self.context.peers;
        peers.leave();
        if !peers.up().is_empty() {
            let has_heir = |placement: &Arc<Placement>| {
                placement.owned().is_some() && placement.holders().followers().next().is_some()
            };
            let deadline = Instant::now() + HANDOVER_PATIENCE;
            wait_until(deadline, || !self.routes.load().placements.values().any(has_heir)).await;
            // Time for the others to hear of it, and for busy clients to be sent on.
            sleep(3 * PERIOD).await;
        }
        self.gate.close().await;
    }

    /// Flushes every replica and gives up its lease, so that the next start has nothing to replay or wait for.
    pub async fn stop(&self) {
        self.context.peers.leave();
        let tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.iter().for_each(JoinHandle::abort);
        join_all(tasks).await;
        join_all(self.routes.load_full().shards().map(|shard| shard.close())).await;
    }

    async fn keep_house(&self) {
        let pass_on_news = async {
            loop {
                self.context.peers.changed.notified().await;
                self.context.peers.compare_clocks();
                self.routes.load().shards().for_each(|shard| shard.poke());
            }
        };
        let expire_scanners = async {
            loop {
                let expired = self.scanners.expired().await;
                // The last scanner of a deleted table closes its database.
                offload(move || drop(expired)).await;
            }
        };
        let pulse = self.context.peers.take_pulse();
        tokio::join!(pass_on_news, pulse, self.hold_memory_budget(), expire_scanners, self.copies.expire());
    }

    /// Flushes the largest write buffer while all of them together are near their allowance. Left to itself RocksDB
    /// would flush whichever shard is being written, however little it holds.
    async fn hold_memory_budget(&self) {
        loop {
            sleep(Duration::from_millis(100)).await;
            while self.context.engine.buffer_pressure() > 0.7 {
                let stores: Vec<_> = self.routes.load().shards().filter_map(|shard| shard.store()).collect();
                // With many shards, each may hold little although all together hold too much.
                let least = (self.context.config.memory_bytes / 8 / stores.len().max(1)).min(1 << 20) as u64;
                let flush_largest = move || {
                    let sizes = stores.iter().map(|store| (store.usage().memory_bytes, store));
                    let largest = sizes.max_by_key(|(bytes, _)| *bytes).filter(|(bytes, _)| *bytes > least);
                    largest.is_some_and(|(_, store)| store.flush().is_ok())
                };
                if !offload(flush_largest).await {
                    break;
                }
            }
        }
    }
}
