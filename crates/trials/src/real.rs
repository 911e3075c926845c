//! Three `seiwal` processes and three Kafka brokers, each in a network namespace of its own.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use seiwal_node::RealWorld;
use seiwal_testkit::{Host, Kafka, KafkaOptions, Network, Seiwal, SeiwalOptions};
use tempfile::TempDir;
use tokio::runtime::Builder;

use crate::History;
use crate::script::{Cast, Party, Script, Step};
use crate::workload::Workload;

const CAST: Cast = Cast { nodes: 3, brokers: 3, may_wipe: true };

/// What all trials of a campaign share.
pub struct Stage {
    kafka: Kafka,
    /// Those of the nodes, and then those of the brokers.
    hosts: Vec<Host>,
    _network: Network,
}

impl Stage {
    /// The process must be in a network namespace of its own: see [`Network::isolate`].
    pub fn new() -> Result<Self> {
        let mut network = Network::new()?;
        let hosts = (0..CAST.nodes + CAST.brokers).map(|_| network.add_host()).collect::<Result<Vec<_>>>()?;
        // Quick to elect another leader, so that the short faults of a script bring that about.
        let settings =
            ["broker.heartbeat.interval.ms=300", "broker.session.timeout.ms=1500", "replica.lag.time.max.ms=2000"];
        let (brokers, settings) = (hosts[CAST.nodes..].to_vec(), settings.map(str::to_owned).into());
        let kafka =
            Kafka::start_with(KafkaOptions { brokers: CAST.brokers, hosts: brokers, settings, ..Default::default() })?;
        Ok(Self { kafka, hosts, _network: network })
    }

    /// Starts a new cluster and plays the faults of `seed`. The nodes' output is left in `logs`.
    pub fn run(&mut self, binary: &Path, seed: u64, length: Duration, logs: &Path) -> Result<History> {
        let (mut rng, checkpoints) = (Rng::with_seed(seed), TempDir::with_prefix("seiwal-checkpoints-")?);
        let script = Script::new(&mut rng, &CAST, length);
        let mut args = ["--flush-after=5s", "--replace-after=2s", "--memory=256MiB"].map(str::to_owned).to_vec();
        args.extend([
            format!("--cluster=trial{seed}"),
            format!("--checkpoints=file://{}", checkpoints.path().display()),
        ]);
        let hosts = self.hosts[..CAST.nodes].to_vec();
        let options = SeiwalOptions { log: Some(self.kafka.url()), args, ..Default::default() };
        let start =
            |host: &Host| Seiwal::serve_with(binary, SeiwalOptions { host: Some(host.clone()), ..options.clone() });
        let mut nodes = hosts.iter().map(start).collect::<Result<Vec<_>>>()?;

        let workload = Workload::new(
            Arc::new(RealWorld::default()),
            hosts.iter().map(|host| host.address().to_string()).collect(),
        );
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(workload.prepare(2, &[])).and_then(|()| {
            thread::scope(|scope| {
                let clients = scope.spawn(|| runtime.block_on(workload.run(seed)));
                let played = script.steps.iter().try_for_each(|&step| self.play(step, &mut nodes));
                workload.end();
                played.and(clients.join().expect("the clients do not panic"))
            })
        });
        fs::create_dir_all(logs)?;
        for (index, node) in nodes.iter().enumerate() {
            fs::write(logs.join(format!("seed{seed}-node{index}.log")), node.log())?;
            anyhow::ensure!(!node.log().contains("panicked"), "node {index} panicked");
        }
        result.map(|()| History { faults: script.faults, ..workload.history() })
    }

    fn play(&mut self, step: Step, nodes: &mut [Seiwal]) -> Result<()> {
        tracing::info!("{step:?}");
        let host = |party| match party {
            Party::Node(node) => &self.hosts[node],
            Party::Broker(broker) => &self.hosts[CAST.nodes + broker],
        };
        match step {
            Step::Wait(time) => thread::sleep(time),
            Step::Misdate(..) => {}
            Step::Cut(one, other) => host(one).set_cut(host(other), true)?,
            Step::Heal(one, other) => host(one).set_cut(host(other), false)?,
            Step::Kill(Party::Node(node)) => nodes[node].kill()?,
            Step::Stop(node) => nodes[node].stop()?,
            Step::Wipe(node) => fs::remove_dir_all(nodes[node].data_dir())?,
            // It exits if the log has no leader for a while, and a service manager would start it again.
            Step::Start(Party::Node(node)) => nodes[node].start().or_else(|_| nodes[node].start())?,
            Step::Freeze(Party::Node(node)) => nodes[node].set_frozen(true)?,
            Step::Thaw(Party::Node(node)) => nodes[node].set_frozen(false)?,
            Step::Kill(Party::Broker(broker)) => self.kafka.kill(broker)?,
            Step::Start(Party::Broker(broker)) => self.kafka.restart(broker)?,
            Step::Freeze(Party::Broker(broker)) => self.kafka.set_frozen(broker, true)?,
            Step::Thaw(Party::Broker(broker)) => self.kafka.set_frozen(broker, false)?,
        }
        Ok(())
    }
}
