//! Apache Kafka in KRaft mode.

use std::fs;
use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::jvm::{self, Tuning};
use crate::net::{self, Reserved};
use crate::process::{self, Server};
use crate::{Host, maven, run};

const CLUSTER_ID: &str = "c2Vpd2FsLXBlZXJzLWthZg";
const START_TIMEOUT: Duration = Duration::from_secs(240);

/// How to start [`Kafka`].
#[derive(Clone, Debug)]
pub struct KafkaOptions {
    /// The number of nodes. Each is a broker and a controller, so a majority must stay up.
    pub brokers: usize,
    /// How many more nodes are controllers alone.
    pub witnesses: usize,
    /// Each broker's. One past the end of the list has its own.
    pub racks: Vec<String>,
    /// Where each runs. Those past the end of the list run on loopback.
    pub hosts: Vec<Host>,
    /// Extra `key=value` broker settings, which override the defaults.
    pub settings: Vec<String>,
    /// Each broker's heap, as `-Xmx` takes it.
    pub heap: String,
    pub tuning: Tuning,
}

impl Default for KafkaOptions {
    fn default() -> Self {
        let (racks, hosts, settings) = Default::default();
        Self { brokers: 1, witnesses: 0, racks, hosts, settings, heap: "512m".to_owned(), tuning: Tuning::default() }
    }
}

/// A running Kafka cluster. Broker `i`, counted from 0, has node id `i + 1`.
#[derive(Debug)]
pub struct Kafka {
    servers: Vec<Server>,
    listeners: Vec<Listeners>,
    options: KafkaOptions,
    class_path: String,
    dir: TempDir,
}

#[derive(Debug)]
struct Listeners {
    broker: Reserved<SocketAddrV4>,
    controller: Reserved<SocketAddrV4>,
}

impl Kafka {
    /// Starts `brokers` brokers that do not create topics on demand, and returns when all are ready.
    pub fn start(brokers: usize) -> Result<Self> {
        Self::start_with(KafkaOptions { brokers, ..KafkaOptions::default() })
    }

    pub fn start_with(options: KafkaOptions) -> Result<Self> {
        let nodes = options.brokers + options.witnesses;
        ensure!(options.brokers > 0, "Kafka needs at least one broker");
        let port = |i: usize| {
            let mut port = net::port()?;
            options.hosts.get(i).inspect(|host| port.value.set_ip(host.address()));
            anyhow::Ok(port)
        };
        let listeners = (0..nodes).map(|i| Ok(Listeners { broker: port(i)?, controller: port(i)? }));
        let mut kafka = Self {
            servers: Vec::new(),
            listeners: listeners.collect::<Result<_>>()?,
            options,
            class_path: maven::KAFKA.class_path()?,
            dir: TempDir::with_prefix("seiwal-kafka-")?,
        };
        // No voter finishes starting without a majority, so start them all before waiting.
        for i in 0..nodes {
            kafka.format(i)?;
            kafka.servers.push(kafka.spawn(i)?);
        }
        (0..nodes).try_for_each(|i| kafka.await_ready(i))?;
        Ok(kafka)
    }

    /// Keeps the cluster until this process ends, so that tests can share it. Its files are removed then.
    pub fn leak(self) -> Result<&'static Self> {
        process::leak(self, Self::dir)
    }

    /// Every broker's `host:port`, separated by commas.
    pub fn bootstrap(&self) -> String {
        self.listeners[..self.options.brokers]
            .iter()
            .map(|listeners| listeners.broker.to_string())
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The value for `seiwal serve --log`.
    pub fn url(&self) -> String {
        format!("kafka://{}", self.bootstrap())
    }

    /// Each broker's name and latest process id, in order.
    pub fn pids(&self) -> Vec<(String, u32)> {
        self.servers.iter().map(|server| (server.name.clone(), server.pid())).collect()
    }

    /// The directory with the brokers' settings, logs and data.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Ends broker `i` with SIGKILL.
    pub fn kill(&mut self, i: usize) -> Result<()> {
        self.servers[i].kill()
    }

    /// Stops broker `i` in its tracks, or lets it go on.
    pub fn set_frozen(&mut self, i: usize, is_frozen: bool) -> Result<()> {
        self.servers[i].set_frozen(is_frozen)
    }

    /// Starts broker `i` again on its old port and data, killing it first if it runs, and waits until it is ready.
    pub fn restart(&mut self, i: usize) -> Result<()> {
        self.restart_together(&[i])
    }

    /// Restarts several brokers at once, which is the only way back after the loss of a majority.
    pub fn restart_together(&mut self, brokers: &[usize]) -> Result<()> {
        for &i in brokers {
            if self.servers[i].is_running() {
                self.kill(i)?;
            }
            self.servers[i] = self.spawn(i)?;
        }
        brokers.iter().try_for_each(|&i| self.await_ready(i))
    }

    /// `java` with Kafka's broker and client on its class path. Add a main class or a `.java` file, and its arguments.
    ///
    /// The process is killed when the thread that spawns it ends.
    pub fn java(&self) -> Command {
        let mut command = jvm::java(Tuning::FastStart, &self.class_path);
        command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        process::die_with_spawner(&mut command);
        command
    }

    /// A program that prints the node id of a topic's leader, and moves the leadership on for each line of input.
    pub fn leader_mover(&self, topic: &str) -> Command {
        let mut command = self.java();
        command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/peers/MoveLeader.java"), &self.bootstrap(), topic]);
        command
    }

    fn settings_file(&self, i: usize) -> PathBuf {
        self.dir().join(format!("kafka{i}.properties"))
    }

    fn format(&self, i: usize) -> Result<()> {
        let Listeners { broker, controller } = &self.listeners[i];
        let voters: Vec<_> = self.listeners.iter().zip(1..).map(|(l, id)| format!("{id}@{}", l.controller)).collect();
        let rack = self.options.racks.get(i).cloned().unwrap_or_else(|| format!("rack{i}"));
        let role = if i < self.options.brokers {
            format!(
                "process.roles=broker,controller
broker.rack={rack}
listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{broker}"
            )
        } else {
            format!("process.roles=controller\nlisteners=CONTROLLER://{controller}")
        };
        let settings = format!(
            "{role}
node.id={id}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
log.dirs={dir}/data{i}
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
{extra}
",
            id = i + 1,
            voters = voters.join(","),
            dir = self.dir().display(),
            extra = self.options.settings.join("\n"),
        );
        fs::write(self.settings_file(i), settings)?;
        let format = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config"];
        run(self.java().args(format).arg(self.settings_file(i)))?;
        Ok(())
    }

    fn spawn(&self, i: usize) -> Result<Server> {
        let mut command = jvm::java(self.options.tuning, &self.class_path);
        command.current_dir(self.dir()).arg(format!("-Xmx{}", self.options.heap));
        command.args(["-Dorg.slf4j.simpleLogger.showDateTime=true", "kafka.Kafka"]).arg(self.settings_file(i));
        let command = self.options.hosts.get(i).map(|host| host.wrap(&command)).unwrap_or(command);
        Server::spawn(&format!("kafka{i}"), self.dir(), command)
    }

    fn await_ready(&mut self, i: usize) -> Result<()> {
        self.servers[i].await_logged(START_TIMEOUT, "Kafka Server started")
    }
}
