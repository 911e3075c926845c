//! A node's settings, and what all its parts use.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use seiwal_access::Access;
use seiwal_checkpoints::Checkpoints;
use seiwal_feeds::Sinks;
use seiwal_log::Log;
use seiwal_model::{Member, Shard};
use seiwal_store::Engine;
use tokio::sync::{Notify, Semaphore};

use crate::peers::Peers;
use crate::runtime::has_one_thread;
use crate::vitals::Tallies;
use crate::{DataDir, World};

#[derive(Clone, Debug)]
pub struct Config {
    /// Names the cluster's partitions in the log.
    pub cluster: String,
    /// The URL of [`Surroundings::log`], for clients that append to it. Empty if they cannot.
    pub log: String,
    /// The host and port at which clients and other nodes reach HBase RPC.
    pub host: String,
    pub port: u16,
    pub site: String,
    /// The URL of [`Surroundings::checkpoints`], which all nodes must agree on. Empty if there is none.
    pub checkpoints: String,
    /// For the block cache and the write buffers of all shards.
    pub memory_bytes: usize,
    /// The longest that an applied record waits for a flush and a checkpoint.
    pub flush_after: Duration,
    /// How long a node may be down before its replicas are rebuilt elsewhere.
    pub replace_after: Duration,
    /// How long an unused scanner is kept.
    pub scanner_lease: Duration,
    /// A call that takes this long is logged.
    pub slow_after: Duration,
}

impl Config {
    pub(crate) fn control_partition(&self) -> String {
        format!("{}-control", self.cluster)
    }

    /// The zone of the control partition, which it shares with no table.
    pub(crate) fn control_log(&self, log: &Arc<dyn Log>, sites: &[String]) -> Arc<dyn Log> {
        log.clone().zone(&format!("{}:control", self.cluster), sites)
    }

    pub(crate) fn shard_partition(&self, id: u64) -> String {
        format!("{}-shard-{id:016x}", self.cluster)
    }

    pub(crate) fn member(&self) -> Member {
        let (host, site, checkpoints) = (self.host.clone(), self.site.clone(), self.checkpoints.clone());
        Member { host, port: self.port.into(), site, checkpoints, ..Member::default() }
    }
}

/// All that a node reaches beyond its own directory.
#[derive(Clone)]
pub struct Surroundings {
    pub log: Arc<dyn Log>,
    pub checkpoints: Option<Checkpoints>,
    pub world: Arc<dyn World>,
    pub sinks: Sinks,
    pub access: Arc<Access>,
}

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) cluster_id: String,
    pub(crate) dir: Arc<DataDir>,
    pub(crate) log: Arc<dyn Log>,
    /// This cluster's part of the store.
    pub(crate) checkpoints: Option<Checkpoints>,
    /// The same, or without a store and with the embedded log, a folder beside that.
    pub(crate) snapshots: Option<Checkpoints>,
    pub(crate) world: Arc<dyn World>,
    pub(crate) sinks: Sinks,
    pub(crate) peers: Arc<Peers>,
    pub(crate) engine: Engine,
    /// The size of the writes that are waiting for the log or for an owner.
    pub(crate) queued_bytes: Arc<AtomicUsize>,
    /// Turns at uploading a checkpoint, and at fetching a replica.
    pub(crate) uploads: Semaphore,
    pub(crate) downloads: Semaphore,
    /// The same for a shard of a snapshot.
    pub(crate) backups: Semaphore,
    pub(crate) tallies: Tallies,
    /// Tells the steward that a shard has been sealed.
    pub(crate) sealed: Notify,
}

impl Context {
    /// The zone of the log that has a shard's partition.
    pub(crate) fn log_of(&self, shard: &Shard) -> Arc<dyn Log> {
        self.log.clone().zone(&shard.zone().name(&self.config.cluster), &shard.zone().sites)
    }

    pub(crate) fn new(config: Config, dir: Arc<DataDir>, surroundings: Surroundings, cluster_id: &str) -> Self {
        let Surroundings { log, checkpoints, world, sinks, .. } = surroundings;
        let engine = Engine::new(config.memory_bytes);
        let snapshots = checkpoints.clone().or_else(|| log.is_exclusive().then(|| dir.backups())?);
        Self {
            snapshots: snapshots.map(|store| store.of_cluster(cluster_id)),
            backups: Semaphore::new(2),
            tallies: Tallies::default(),
            checkpoints: checkpoints.map(|store| store.of_cluster(cluster_id)),
            peers: Arc::new(Peers::new(dir.node(), &config, world.clone())),
            engine: if has_one_thread() { engine.repeatable() } else { engine },
            queued_bytes: Arc::default(),
            uploads: Semaphore::new(2),
            downloads: Semaphore::new(4),
            sealed: Notify::new(),
            cluster_id: cluster_id.to_owned(),
            config,
            dir,
            log,
            world,
            sinks,
        }
    }
}
