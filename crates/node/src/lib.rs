//! A Seiwal node: it follows the log, runs shards, and serves the doors. It knows no broker client.

mod adopt;
mod control;
mod data_dir;
mod fault;
mod follower;
mod node;
mod routes;
mod rpc;
mod runtime;
mod shard;
mod zookeeper;

use std::time::Duration;

pub use adopt::adopt;
pub use data_dir::DataDir;
pub use fault::Fault;
pub use node::Node;

#[derive(Clone, Debug)]
pub struct Config {
    /// Names the cluster's partitions in the log.
    pub cluster: String,
    /// The host and port at which clients reach HBase RPC.
    pub host: String,
    pub port: u16,
    /// For the block cache and the write buffers of all shards.
    pub memory_bytes: usize,
    /// The longest that an applied record stays unflushed, and so untrimmed.
    pub flush_after: Duration,
    /// How long an unused scanner is kept.
    pub scanner_lease: Duration,
}

impl Config {
    fn control_partition(&self) -> String {
        format!("{}-control", self.cluster)
    }

    fn shard_partition(&self, id: u64) -> String {
        format!("{}-shard-{id:016x}", self.cluster)
    }
}
