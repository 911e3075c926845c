//! The systems that are compared.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use seiwal_testkit::{
    Fleet, HBase, HBaseOptions, Kafka, KafkaOptions, Pulsar, PulsarOptions, SeiwalOptions, Tuning, Usage, tail,
};

pub(super) const REGION_SERVER_HEAP: &str = "4g";
/// What Kafka's own start script gives a broker.
pub(super) const BROKER_HEAP: &str = "1g";

/// Departures from the usual settings.
#[derive(clap::Args, Default)]
pub(super) struct Setup {
    /// An extra setting for HBase, to measure it tuned; may be repeated
    #[arg(long = "hbase-setting", value_name = "KEY=VALUE")]
    hbase_settings: Vec<String>,
    /// A node's --memory, and a region server's heap
    #[arg(long, value_name = "MIB")]
    memory: Option<u32>,
    /// The heap of Kafka's broker
    #[arg(long, value_name = "MIB")]
    broker_heap: Option<u32>,
}

fn heap(mib: Option<u32>, usual: &str) -> String {
    mib.map_or(usual.to_owned(), |mib| format!("{mib}m"))
}

pub(super) fn start_brokers(brokers: usize, setup: &Setup) -> Result<Kafka> {
    let heap = heap(setup.broker_heap, BROKER_HEAP);
    Kafka::start_with(KafkaOptions { brokers, heap, tuning: Tuning::Stock, ..Default::default() })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum System {
    /// Seiwal on its embedded log, which syncs before it acknowledges
    Embedded,
    /// Seiwal on Pulsar in one process, which syncs too
    Pulsar,
    /// HBase with hbase.wal.hsync=true, the match for those two
    HbaseHsync,
    /// Seiwal on one Kafka broker, which acknowledges from memory
    Kafka,
    /// HBase at its default durability, the match for `kafka`
    Hbase,
    /// Three nodes on one Kafka broker, with two replicas of each shard
    Replicas,
    /// Three region servers on one DataNode, with two replicas of each region
    HbaseReplicas,
}

impl System {
    /// For Seiwal, the HBase of the same durability.
    pub(super) fn baseline(self) -> Option<Self> {
        match self {
            Self::Embedded | Self::Pulsar => Some(Self::HbaseHsync),
            Self::Kafka => Some(Self::Hbase),
            Self::Replicas => Some(Self::HbaseReplicas),
            Self::Hbase | Self::HbaseHsync | Self::HbaseReplicas => None,
        }
    }

    pub(super) fn start(self, binary: &Path, setup: &Setup) -> Result<Running> {
        let (tuning, servers) =
            (Tuning::Stock, if matches!(self, Self::Replicas | Self::HbaseReplicas) { 3 } else { 1 });
        let hbase = |setting: Option<&str>| {
            let settings = setup.hbase_settings.iter().cloned().chain(setting.map(str::to_owned)).collect();
            let heap = heap(setup.memory, REGION_SERVER_HEAP);
            let options = HBaseOptions { host: None, settings, heap, region_servers: servers, tuning };
            Ok(Running::HBase(Box::new(HBase::start(options)?)))
        };
        let (url, log) = match self {
            Self::Hbase => return hbase(None),
            Self::HbaseHsync => return hbase(Some("hbase.wal.hsync=true")),
            Self::HbaseReplicas => return hbase(Some("hbase.region.replica.replication.enabled=true")),
            Self::Embedded => (None, Log::Embedded),
            Self::Pulsar => {
                let pulsar = Pulsar::start(PulsarOptions { ledger_entries: 50_000, tuning, ..Default::default() })?;
                (Some(pulsar.url()), Log::Pulsar(pulsar))
            }
            Self::Kafka | Self::Replicas => {
                start_brokers(1, setup).map(|kafka| (Some(kafka.url()), Log::Kafka(kafka)))?
            }
        };
        let args = setup.memory.iter().map(|mib| format!("--memory={mib}MiB")).collect();
        Ok(Running::Seiwal(Fleet::start(binary, servers, SeiwalOptions { log: url, args, ..Default::default() })?, log))
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::value_name(self))
    }
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Log {
    Embedded,
    Kafka(Kafka),
    Pulsar(Pulsar),
}

/// A system's processes, which end when this is dropped.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Running {
    Seiwal(Fleet, Log),
    HBase(Box<HBase>),
}

impl Running {
    pub(super) fn quorum(&self) -> String {
        match self {
            Self::Seiwal(fleet, _) => fleet.quorum(),
            Self::HBase(hbase) => hbase.quorum(),
        }
    }

    pub(super) fn rpc_address(&self) -> String {
        match self {
            Self::Seiwal(fleet, _) => fleet[0].rpc_address().to_string(),
            Self::HBase(hbase) => hbase.rpc_address().to_string(),
        }
    }

    /// Every server process, by name.
    pub(super) fn pids(&self) -> Vec<(String, u32)> {
        match self {
            Self::Seiwal(fleet, log) => {
                let brokers = match log {
                    Log::Embedded => Vec::new(),
                    Log::Kafka(kafka) => kafka.pids(),
                    Log::Pulsar(pulsar) => pulsar.pids(),
                };
                fleet.iter().map(|node| ("seiwal".to_owned(), node.pid())).chain(brokers).collect()
            }
            Self::HBase(hbase) => hbase.pids(),
        }
    }

    /// What all of them have used so far.
    pub(super) fn cpu_micros(&self) -> Result<u64> {
        self.pids().into_iter().map(|(_, pid)| Ok(Usage::of(pid)?.cpu_micros)).sum()
    }

    /// Shows the end of Seiwal's log, which is about to be removed with its directory.
    pub(super) fn print_log(&self) {
        if let Self::Seiwal(fleet, _) = self {
            fleet.iter().for_each(|node| eprintln!("the end of seiwal's log:\n{}", tail(&node.log())));
        }
    }
}
