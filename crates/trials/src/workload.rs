//! Clients that read and write a few rows through every node, and an operator who splits and moves shards meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use seiwal_model::schema::LOGGED;
use seiwal_model::{Liveness, Role, Status};
use seiwal_node::World;
use tokio::time::{Instant, sleep};

use crate::caller::{Caller, Failure};
use crate::history::{Ask, History, Moment, Operation};

const CLIENTS_PER_NODE: usize = 2;
/// The rows in use at one time. They are left after this many calls and answers, to keep each row's history short.
const LETTERS: &str = "abcdef";
const GENERATION: u64 = 2000;
const MOST_SPLITS: usize = 5;
/// How long the cluster has to get well once the faults are over.
const RECOVERY: Duration = Duration::from_secs(120);

pub(crate) struct Workload {
    world: Arc<dyn World>,
    hosts: Vec<String>,
    origin_ms: u64,
    order: AtomicU64,
    is_over: AtomicBool,
    history: Mutex<History>,
}

impl Workload {
    pub(crate) fn new(world: Arc<dyn World>, hosts: Vec<String>) -> Self {
        let (order, is_over, history) = Default::default();
        Self { origin_ms: world.clock_ms(), world, hosts, order, is_over, history }
    }

    /// Waits for the nodes, and creates the table. If it allows logged writes, its shards share partitions once they split.
    pub(crate) async fn prepare(&self, replicas: usize, attributes: &[(&'static str, String)]) -> Result<()> {
        self.await_well().await?;
        let attributes = [attributes, &[(LOGGED, fastrand::bool().to_string())]].concat();
        persist("create the table", async || self.caller(0).create(replicas, &attributes).await).await
    }

    /// Runs until [`end`](Self::end) is called. Then the cluster must get well, and every row is read once more.
    pub(crate) async fn run(&self, seed: u64) -> Result<()> {
        let mut rng = Rng::with_seed(seed);
        let nodes = (0..self.hosts.len()).cycle().take(CLIENTS_PER_NODE * self.hosts.len());
        let clients: Vec<_> = nodes.map(|node| self.use_rows(node, rng.fork())).collect();
        tokio::join!(join_all(clients), self.operate(rng));
        self.await_well().await?;
        self.read_back().await
    }

    pub(crate) fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }

    pub(crate) fn history(&self) -> History {
        self.history.lock().clone()
    }

    fn caller(&self, node: usize) -> Caller {
        Caller::new(self.world.clone(), &self.hosts[node], "trial")
    }

    fn now(&self) -> Moment {
        Moment { order: self.order.fetch_add(1, Ordering::SeqCst), ms: self.world.clock_ms() - self.origin_ms }
    }

    fn some_row(&self, rng: &mut Rng) -> String {
        let letter = rng.choice(LETTERS.as_bytes()).map_or('a', |&letter| letter.into());
        format!("{letter}{}", self.order.load(Ordering::SeqCst) / GENERATION)
    }

    async fn use_rows(&self, node: usize, mut rng: Rng) {
        let (mut caller, mut seen) = (self.caller(node), BTreeMap::new());
        while !self.is_over.load(Ordering::Relaxed) {
            // A write would tell a deposed owner of its fate, so stale reads show only in spells without any.
            let (writes, until) = (rng.bool(), Instant::now() + Duration::from_millis(rng.u64(200..2000)));
            caller.patience = Duration::from_millis(rng.choice([100, 300, 500, 2000]).unwrap_or_default());
            while Instant::now() < until {
                sleep(Duration::from_millis(rng.u64(..20))).await;
                // Each value is written once, and no run of increments reaches the next.
                let (row, new) = (self.some_row(&mut rng), (self.now().order as i64 + 1) * 1000);
                let ask = match rng.u8(..5) {
                    0 if writes => Ask::Put(new),
                    1 if writes => Ask::Increment,
                    2 if writes => Ask::Swap { expected: seen.get(&row).copied().unwrap_or(0), new },
                    _ => Ask::Get,
                };
                if let (Ok(value), Ask::Get | Ask::Increment) = (self.perform(&mut caller, node, &row, ask).await, ask)
                {
                    seen.insert(row, value);
                }
            }
        }
    }

    async fn perform(&self, caller: &mut Caller, node: usize, row: &str, ask: Ask) -> Result<i64, Failure> {
        let called = self.now();
        let nonce = called.order + 1;
        let mut result = caller.ask(row, ask, nonce).await;
        let was_sent = result != Err(Failure::NotSent);
        if ask == Ask::Increment && result == Err(Failure::InDoubt) {
            // As a stock client would, with the same nonce. It must count once.
            let mut other = self.caller(nonce as usize % self.hosts.len());
            other.patience = caller.patience;
            result = other.ask(row, ask, nonce).await;
        }
        let answer = result.as_ref().ok().map(|&answer| (self.now(), answer));
        let mut history = self.history.lock();
        if let Err(Failure::Refused(text)) = &result {
            history.refusals.push(format!("at {} ms, through node {node}: {text}", called.ms));
        }
        if answer.is_some() || (was_sent && ask != Ask::Get) {
            history.rows.entry(row.to_owned()).or_default().push(Operation { node, ask, called, answer });
        }
        result
    }

    async fn operate(&self, mut rng: Rng) {
        while !self.is_over.load(Ordering::Relaxed) {
            sleep(Duration::from_millis(rng.u64(500..4000))).await;
            let (mut caller, row) = (self.caller(rng.usize(..self.hosts.len())), self.some_row(&mut rng));
            caller.patience = Duration::from_secs(5);
            match rng.u8(..3) {
                0 if self.history.lock().splits < MOST_SPLITS => {
                    let is_done = caller.split(&row).await.is_ok();
                    self.history.lock().splits += usize::from(is_done);
                }
                1 => drop(caller.compact(&row).await),
                _ => {
                    let is_done = caller.move_to(&row, &self.hosts[rng.usize(..self.hosts.len())]).await.is_ok();
                    self.history.lock().moves += usize::from(is_done);
                }
            }
        }
    }

    async fn await_well(&self) -> Result<()> {
        let ask = async || {
            let status = self.caller(0).status().await.map_err(|failure| format!("{failure:?}"))?;
            ailment(&status, self.hosts.len()).map_or(Ok(()), Err)
        };
        persist("find the cluster well", ask).await
    }

    /// Reads every row from its owner, and then from each node's own replica.
    async fn read_back(&self) -> Result<()> {
        let rows: Vec<_> = self.history.lock().rows.keys().cloned().collect();
        let mut callers: Vec<_> = (0..self.hosts.len()).map(|node| self.caller(node)).collect();
        let mut values = Vec::new();
        for row in &rows {
            values.push(persist("read a row", async || self.perform(&mut callers[0], 0, row, Ask::Get).await).await?);
        }
        sleep(Duration::from_secs(2)).await;
        for (node, caller) in callers.iter_mut().enumerate() {
            for (row, &value) in rows.iter().zip(&values) {
                let found = persist("read a replica", async || caller.get(row, true).await).await?;
                ensure!(found == value, "row {row} is {value} at its owner, but {found} at node {node}");
            }
        }
        Ok(())
    }
}

/// What keeps the cluster from being at rest.
fn ailment(status: &Status, nodes: usize) -> Option<String> {
    let catalog = status.catalog.as_ref()?;
    if status.nodes.values().filter(|node| node.liveness() == Liveness::Live).count() != nodes {
        return Some("a node is not live".to_owned());
    }
    catalog.shards().find_map(|(table, shard)| {
        let reports = status.nodes.iter().filter_map(|(id, node)| {
            node.reports.iter().find(|report| report.shard == shard.id).map(|report| (id, report))
        });
        let reports: BTreeMap<_, _> = reports.collect();
        let is_ready = |node| reports.get(node).is_some_and(|one| matches!(one.role(), Role::Owner | Role::Follower));
        let is_well = shard.replicas.iter().all(is_ready)
            && reports.len() == table.schema().replicas()
            && status.owners.get(&shard.id) == shard.replicas.first()
            && !table.is_splitting(shard);
        (!is_well).then(|| format!("a shard is not at rest: {shard:?}, {reports:?}"))
    })
}

pub(crate) async fn persist<T, E: std::fmt::Debug>(
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> Result<T> {
    let deadline = Instant::now() + RECOVERY;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => bail!("cannot {what} within {RECOVERY:?}: {error:?}"),
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}
