//! Clusters of several processes on three Kafka brokers, or on Pulsar.

mod back_pressure;
mod checkpoints;
mod failover;
mod levels;
mod logged;
mod placement;
mod sites;
mod stock_client;
mod topics;

use std::ops::{Deref, DerefMut};

use seiwal_client::Client;
use seiwal_testkit::{Dialogue, Fleet, SeiwalOptions, ShardStatus, Status};

use crate::support::{
    BINARY, Backend, Log, Table, assert_no_panic, block_on, cluster_name, identity, java, three_kafka_brokers as kafka,
};

pub(crate) struct Cluster {
    fleet: Fleet,
    name: String,
    backend: Backend,
}

impl Cluster {
    pub(crate) fn start(nodes: usize, args: &[&str]) -> Self {
        Self::start_on(Backend::three_kafka_brokers(), nodes, args)
    }

    fn start_on(backend: Backend, nodes: usize, args: &[&str]) -> Self {
        Self::start_with(backend, nodes, args, Vec::new())
    }

    fn start_with(backend: Backend, nodes: usize, args: &[&str], env: Vec<(String, String)>) -> Self {
        let name = cluster_name();
        let args = args.iter().map(|&arg| arg.to_owned()).chain([format!("--cluster={name}")]).collect();
        let options = SeiwalOptions { log: Some(backend.url()), args, env, ..Default::default() };
        let fleet = Fleet::start(BINARY, nodes, options).unwrap();
        Self { fleet, name, backend }
    }

    /// Creates the table `t`, and waits for its replicas.
    fn create(&self, splits: &[&str], attributes: &[(&str, &str)]) -> Status {
        Table::create_with(self[0].rpc_address(), "t", splits, attributes);
        self.await_rest().unwrap()
    }

    /// The table `t`, through one node.
    fn table(&self, node: usize) -> Table {
        Table::open(self[node].rpc_address(), "t")
    }

    pub(crate) fn client(&self) -> Client {
        block_on(Client::connect(&self.servers())).unwrap()
    }

    /// The nodes that hold a shard, the owner first.
    pub(crate) fn holders(&self, shard: &ShardStatus) -> Vec<usize> {
        shard.replicas.iter().map(|replica| self.index_of(&replica.node).unwrap()).collect()
    }

    fn await_owner(&self, node: usize) {
        let address = Some(self[node].rpc_address().to_string());
        self.await_status(node, |status| status.shards[0].owner == address).unwrap();
    }

    fn log_arguments(&self) -> Vec<String> {
        identity(&self.backend, &self.name).into()
    }

    fn log(&self) -> Log {
        Log::open(&self.backend, self[0].data_dir(), &self.name)
    }

    /// The stock client, which acts on the cluster's only table.
    pub(crate) fn operator(&self) -> Dialogue {
        Dialogue::start(java().command("Operator").arg(self.quorum())).unwrap()
    }

    /// Kills every node, deletes every data directory, and starts again.
    fn lose_all_disks(&mut self) {
        for node in self.iter_mut() {
            node.kill().unwrap();
            std::fs::remove_dir_all(node.data_dir()).unwrap();
        }
        self.iter_mut().for_each(|node| node.start().unwrap());
        self.await_rest().unwrap();
    }
}

impl Deref for Cluster {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.fleet
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.iter().for_each(assert_no_panic);
    }
}
