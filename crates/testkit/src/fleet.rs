//! The nodes of one cluster, and what `seiwal status` says of them.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::{Seiwal, SeiwalOptions, run};

const TIMEOUT: Duration = Duration::from_secs(240);

/// It dereferences to its nodes.
#[derive(Debug)]
pub struct Fleet {
    nodes: Vec<Seiwal>,
    binary: PathBuf,
    options: SeiwalOptions,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    pub lost_site: Option<String>,
    pub nodes: Vec<NodeStatus>,
    pub shards: Vec<ShardStatus>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NodeStatus {
    pub address: String,
    pub site: String,
    pub state: String,
    pub owned: usize,
    pub replicas: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ShardStatus {
    pub id: String,
    pub table: String,
    pub start: String,
    pub partition: String,
    pub placement: String,
    pub protection: String,
    pub owner: Option<String>,
    pub is_splitting: bool,
    pub checkpoint: Option<u128>,
    pub set_aside: u64,
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ReplicaStatus {
    pub node: String,
    pub role: String,
    pub is_assigned: bool,
    pub applied: Option<u128>,
    pub lag: Option<u64>,
    pub backlog_bytes: Option<u64>,
    pub fault: Option<String>,
}

impl Status {
    /// Whether every node is live, and every shard is where it belongs with all its replicas caught up.
    pub fn is_at_rest(&self) -> bool {
        let is_at_rest = |shard: &ShardStatus| {
            let mut replicas = shard.replicas.iter().enumerate();
            let role = |rank| if rank == 0 { "owner" } else { "follower" };
            !shard.is_splitting && replicas.all(|(rank, replica)| replica.is_assigned && replica.role == role(rank))
        };
        self.nodes.iter().all(|node| node.state == "live") && self.shards.iter().all(is_at_rest)
    }
}

impl Fleet {
    /// For several nodes, `options` must name a log that the nodes can share.
    pub fn start(binary: impl Into<PathBuf>, nodes: usize, options: SeiwalOptions) -> Result<Self> {
        let mut fleet = Self { nodes: Vec::new(), binary: binary.into(), options };
        (0..nodes).try_for_each(|_| fleet.add(&[]))?;
        Ok(fleet)
    }

    /// Starts one more node, with more arguments.
    pub fn add(&mut self, args: &[&str]) -> Result<()> {
        let mut options = self.options.clone();
        options.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self.nodes.push(Seiwal::serve_with(&self.binary, options)?);
        Ok(())
    }

    /// The value for `hbase.zookeeper.quorum`.
    pub fn quorum(&self) -> String {
        self.iter().map(Seiwal::quorum).collect::<Vec<_>>().join(",")
    }

    /// The value for `--connect`.
    pub fn servers(&self) -> String {
        self.iter().map(|node| node.rpc_address().to_string()).collect::<Vec<_>>().join(",")
    }

    /// The node with an RPC address.
    pub fn index_of(&self, address: &str) -> Result<usize> {
        self.iter().position(|node| node.rpc_address().to_string() == address).context("no node has that address")
    }

    pub fn status(&self, node: usize) -> Result<Status> {
        let mut command = Command::new(&self.binary);
        command.args(["status", "--json", "--connect", &self[node].rpc_address().to_string()]);
        Ok(serde_json::from_str(&run(&mut command)?)?)
    }

    /// Polls `node` until its status is as wanted.
    pub fn await_status(&self, node: usize, is_wanted: impl Fn(&Status) -> bool) -> Result<Status> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.status(node)? {
                status if is_wanted(&status) => return Ok(status),
                status if Instant::now() > deadline => bail!("after {TIMEOUT:?} the status is still {status:?}"),
                _ => thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    /// Waits until every node finds the cluster [at rest](Status::is_at_rest).
    pub fn await_rest(&self) -> Result<Status> {
        let is_whole = |status: &Status| status.is_at_rest() && status.nodes.len() == self.len();
        (1..self.len()).try_for_each(|node| self.await_status(node, is_whole).map(drop))?;
        self.await_status(0, is_whole)
    }
}

impl Deref for Fleet {
    type Target = Vec<Seiwal>;

    fn deref(&self) -> &Vec<Seiwal> {
        &self.nodes
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Vec<Seiwal> {
        &mut self.nodes
    }
}
