//! `cargo xtask peer`: a peer to try things against by hand.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use seiwal_testkit::{Broker, HBase, HBaseOptions, Kafka, KafkaOptions, Pulsar, PulsarOptions};

use crate::interrupt;

#[derive(Subcommand)]
pub(crate) enum Peer {
    /// Kafka in KRaft mode
    Kafka {
        /// The number of brokers
        #[arg(long, default_value_t = 1)]
        brokers: usize,
        /// Extra broker settings
        #[arg(value_name = "KEY=VALUE")]
        settings: Vec<String>,
    },
    /// Pulsar in one process
    Pulsar {
        /// Extra broker settings
        #[arg(value_name = "KEY=VALUE")]
        settings: Vec<String>,
    },
    /// Kafka or Pulsar stretched 2+2+1 over network namespaces, with delay and cuts on command
    Sites {
        #[arg(value_name = "kafka|pulsar")]
        log: Broker,
    },
    /// HBase on HDFS, with ZooKeeper
    Hbase {
        /// Extra settings for hbase-site.xml
        #[arg(value_name = "KEY=VALUE")]
        settings: Vec<String>,
    },
}

pub(crate) fn run(peer: Peer) -> Result<()> {
    match peer {
        Peer::Kafka { brokers, settings } => {
            let kafka = Kafka::start_with(KafkaOptions { brokers, settings, ..KafkaOptions::default() })?;
            hold(&kafka.url(), &kafka.pids(), kafka.dir());
        }
        Peer::Pulsar { settings } => {
            let pulsar = Pulsar::start(PulsarOptions { settings, ledger_entries: 50_000, ..PulsarOptions::default() })?;
            hold(&pulsar.url(), &pulsar.pids(), pulsar.dir());
        }
        Peer::Sites { log } => crate::sites::run(log)?,
        Peer::Hbase { settings } => {
            let hbase = HBase::start(HBaseOptions { settings, ..HBaseOptions::default() })?;
            hold(&format!("hbase.zookeeper.quorum={}", hbase.quorum()), &hbase.pids(), hbase.dir());
        }
    }
    Ok(())
}

/// Prints the address on stdout, for scripts, and the rest on stderr, then waits for Ctrl-C.
fn hold(address: &str, pids: &[(String, u32)], dir: &Path) {
    println!("{address}");
    for (name, pid) in pids {
        eprintln!("{name}: pid {pid}");
    }
    eprintln!("Logs and data are in {}. Ctrl-C stops the peer and removes them.", dir.display());
    while !interrupt::requested() {
        thread::sleep(Duration::from_millis(100));
    }
}
