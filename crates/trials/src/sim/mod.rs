//! Whole clusters on one thread. The nodes are the real ones, with RocksDB on real files; their clocks, their random
//! numbers, the network, the log and the checkpoint store are simulated.

mod host;
mod log;
mod net;

use std::future::{Future, pending};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::FutureExt;
use seiwal_checkpoints::Checkpoints;
use seiwal_node::{Config, DataDir, Node, Surroundings};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use self::host::Host;
use self::log::{Access, Broker};
use self::net::{Net, Place};
use crate::caller::PORT;
use crate::linked::Linked;
use crate::script::{Cast, Party, Script, Step};
use crate::workload::Workload;
use crate::{History, Tally};

/// Every process runs for this long before the next has its turn.
const TURN_MS: u64 = 2;

struct Process {
    host: Host,
    main: JoinHandle<()>,
    terminate: Option<oneshot::Sender<()>>,
}

struct Sim {
    net: Arc<Net>,
    broker: Arc<Broker>,
    checkpoints: Option<Checkpoints>,
    nodes: Vec<Option<Process>>,
    /// The cluster of each node.
    clusters: Vec<usize>,
    clients: Host,
    dir: TempDir,
}

/// Plays the faults of `seed` for about `length` of simulated time. Fails if the cluster does not get well afterwards.
pub fn run(seed: u64, length: Duration) -> Result<History> {
    // All that a node leaves to chance, it draws from this thread's generator.
    fastrand::seed(seed);
    let mut rng = Rng::new();
    let cast = Cast { nodes: rng.usize(3..=4), brokers: 1, may_wipe: rng.u8(..3) > 0 };
    let script = Script::new(&mut rng, &cast, length);
    let mut sim = Sim::new(&cast, vec![0; cast.nodes])?;
    let workload = Workload::new(sim.clients_world(), (0..cast.nodes).map(host_name).collect());
    sim.finish(workload.prepare(rng.usize(2..=3), &[]))?;
    sim.play(&script, workload.run(rng.u64(..)), || workload.end())?;
    Ok(History { faults: script.faults, ..workload.history() })
}

/// The same for three linked clusters of one or two nodes. Fails unless they end up as the model does.
pub fn run_linked(seed: u64, length: Duration) -> Result<Tally> {
    fastrand::seed(seed);
    let mut rng = Rng::new();
    let clusters: Vec<_> = (0..3).chain((0..rng.usize(..2)).map(|_| rng.usize(..3))).collect();
    let cast = Cast { nodes: clusters.len(), brokers: 1, may_wipe: rng.bool() };
    let mut script = Script::new(&mut rng, &cast, length);
    // A cluster of one node cannot know that its clock is a year out, and its partners then refuse its writes.
    script.steps.retain(|step| !matches!(step, Step::Misdate(..)));
    let hosts =
        [0, 1, 2].map(|cluster| (0..cast.nodes).filter(|&node| clusters[node] == cluster).map(host_name).collect());
    let mut sim = Sim::new(&cast, clusters)?;
    let linked = Linked::new(sim.clients_world(), hosts, rng.u64(..));
    sim.finish(linked.prepare())?;
    sim.play(&script, linked.run(), || linked.end())?;
    Ok(Tally { faults: script.faults, ..linked.tally() })
}

fn host_name(node: usize) -> String {
    format!("node{node}")
}

impl Sim {
    fn new(cast: &Cast, clusters: Vec<usize>) -> Result<Self> {
        let mut sim = Self {
            net: Arc::default(),
            broker: Arc::default(),
            checkpoints: cast.may_wipe.then(Checkpoints::in_memory),
            nodes: (0..cast.nodes).map(|_| None).collect(),
            clusters,
            clients: Host::new(0, 1000),
            dir: TempDir::with_prefix("seiwal-sim-")?,
        };
        (0..cast.nodes).try_for_each(|node| sim.start(node))?;
        Ok(sim)
    }

    fn clients_world(&self) -> Arc<Place> {
        Arc::new(Place { net: self.net.clone(), party: None, skew_ms: 0 })
    }

    /// Runs `clients` through the script, has them `end`, and waits for that.
    fn play(&mut self, script: &Script, clients: impl Future<Output = Result<()>>, end: impl FnOnce()) -> Result<()> {
        let mut clients = pin!(clients);
        for &step in &script.steps {
            match step {
                Step::Wait(time) => {
                    for _ in 0..time.as_millis() as u64 / TURN_MS {
                        if let Some(early) = self.turn(clients.as_mut())? {
                            return early;
                        }
                    }
                }
                fault => self.inflict(fault)?,
            }
        }
        end();
        self.finish(clients)
    }

    /// Runs every process for a moment. Returns the outcome of `clients`, if they have ended.
    fn turn<T>(&mut self, clients: impl Future<Output = T>) -> Result<Option<T>> {
        self.net.advance(TURN_MS);
        let ms = self.net.now_ms();
        self.broker.land_strays(ms);
        for (node, slot) in self.nodes.iter_mut().enumerate() {
            let _span = tracing::error_span!("at", ms, node).entered();
            slot.as_ref().and_then(|process| process.host.run_until(ms, pending::<()>()));
            if let Some(Process { main, .. }) = slot.take_if(|process| process.main.is_finished()) {
                ensure!(main.now_or_never().is_some_and(|ended| ended.is_ok()), "node {node} panicked");
            }
        }
        Ok(self.clients.run_until(ms, clients))
    }

    fn finish(&mut self, clients: impl Future<Output = Result<()>>) -> Result<()> {
        let mut clients = pin!(clients);
        loop {
            if let Some(result) = self.turn(clients.as_mut())? {
                return result;
            }
        }
    }

    fn inflict(&mut self, fault: Step) -> Result<()> {
        let ms = self.net.now_ms();
        tracing::error_span!("at", ms).in_scope(|| tracing::info!("{fault:?}"));
        match fault {
            Step::Wait(_) => {}
            Step::Misdate(node, is_wrong) => self.net.set_misdated(is_wrong.then_some(Party::Node(node))),
            Step::Cut(one, other) => self.net.set_cut(one, other, true),
            Step::Heal(one, other) => self.net.set_cut(one, other, false),
            Step::Kill(Party::Broker(_)) | Step::Freeze(Party::Broker(_)) => {
                self.broker.is_down.store(true, Ordering::Relaxed)
            }
            Step::Start(Party::Broker(_)) | Step::Thaw(Party::Broker(_)) => {
                self.broker.is_down.store(false, Ordering::Relaxed)
            }
            Step::Kill(Party::Node(node)) => self.nodes[node] = None,
            Step::Stop(node) => drop(self.nodes[node].as_mut().and_then(|process| process.terminate.take())),
            Step::Wipe(node) => std::fs::rename(self.data(node), self.dir.path().join(format!("lost-{node}-{ms}")))?,
            Step::Start(Party::Node(node)) => self.start(node)?,
            Step::Freeze(Party::Node(node)) => self.nodes[node].iter_mut().for_each(|one| one.host.is_frozen = true),
            Step::Thaw(Party::Node(node)) => self.nodes[node].iter_mut().for_each(|one| one.host.thaw(ms)),
        }
        Ok(())
    }

    fn data(&self, node: usize) -> PathBuf {
        self.dir.path().join(host_name(node))
    }

    /// Kills the node first, if it is still running.
    fn start(&mut self, node: usize) -> Result<()> {
        self.nodes[node] = None;
        let (party, net, data) = (Party::Node(node), self.net.clone(), self.data(node));
        drop(DataDir::open(&data)?);
        let config = Config {
            cluster: format!("sim{}", self.clusters[node]),
            log: String::new(),
            host: host_name(node),
            slow_after: Duration::MAX,
            port: PORT,
            site: String::new(),
            checkpoints: self.checkpoints.as_ref().map_or("", |_| "memory").to_owned(),
            memory_bytes: 256 << 20,
            flush_after: Duration::from_secs(fastrand::u64(2..8)),
            replace_after: Duration::from_secs(2),
            scanner_lease: Duration::from_secs(60),
        };
        let surroundings = Surroundings {
            access: Arc::default(),
            log: Arc::new(Access { broker: self.broker.clone(), net: net.clone(), node: party }),
            checkpoints: self.checkpoints.clone(),
            world: Arc::new(Place { net: net.clone(), party: Some(party), skew_ms: node as u64 * 700 }),
            sinks: |_, _| anyhow::bail!("the simulation has no sinks"),
        };
        // Two clocks differ by less than the margin that a successor adds to a lease.
        let host = Host::new(net.now_ms(), fastrand::u64(985..1015));
        let (mut streams, (terminate, terminated)) = (net.listen(&config.host, party), oneshot::channel::<()>());
        let main = host.spawn(async move {
            let node = loop {
                let dir = DataDir::open(&data).expect("it has just been opened");
                match Node::start(config.clone(), dir, surroundings.clone()).await {
                    Ok(node) => break node,
                    Err(fault) => tracing::warn!("cannot start: {fault}"),
                }
                sleep(Duration::from_millis(100)).await;
            };
            let serve = async {
                while let Some(stream) = streams.recv().await {
                    tokio::spawn(node.clone().serve_rpc(stream, String::new()));
                }
            };
            tokio::select! {
                biased;
                () = serve => {}
                () = terminated.then(|_| node.leave()) => {}
            }
            drop(streams);
            node.stop().await;
        });
        self.nodes[node] = Some(Process { host, main, terminate: Some(terminate) });
        Ok(())
    }
}
