//! The systems that are compared.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use seiwal_testkit::{HBase, HBaseOptions, Kafka, KafkaOptions, Seiwal, SeiwalOptions, Tuning, tail};

pub(super) const REGION_SERVER_HEAP: &str = "4g";
/// What Kafka's own start script gives a broker.
pub(super) const BROKER_HEAP: &str = "1g";

pub(super) fn start_brokers(brokers: usize) -> Result<Kafka> {
    Kafka::start_with(KafkaOptions { brokers, heap: BROKER_HEAP.into(), tuning: Tuning::Stock, ..Default::default() })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum System {
    /// Seiwal on its embedded log, which syncs before it acknowledges
    Embedded,
    /// HBase with hbase.wal.hsync=true, the match for `embedded`
    HbaseHsync,
    /// Seiwal on one Kafka broker, which acknowledges from memory
    Kafka,
    /// HBase at its default durability, the match for `kafka`
    Hbase,
}

impl System {
    /// For Seiwal, the HBase of the same durability.
    pub(super) fn baseline(self) -> Option<Self> {
        match self {
            Self::Embedded => Some(Self::HbaseHsync),
            Self::Kafka => Some(Self::Hbase),
            Self::Hbase | Self::HbaseHsync => None,
        }
    }

    pub(super) fn start(self, binary: &Path, hbase_settings: &[String]) -> Result<Running> {
        let tuning = Tuning::Stock;
        Ok(match self {
            Self::Embedded => Running::Seiwal(Box::new(Seiwal::serve(binary)?), None),
            Self::Kafka => {
                let kafka = start_brokers(1)?;
                let options = SeiwalOptions { log: Some(kafka.url()), ..Default::default() };
                Running::Seiwal(Box::new(Seiwal::serve_with(binary, options)?), Some(kafka))
            }
            Self::Hbase | Self::HbaseHsync => {
                let mut settings = hbase_settings.to_vec();
                if self == Self::HbaseHsync {
                    settings.push("hbase.wal.hsync=true".to_owned());
                }
                Running::HBase(Box::new(HBase::start(HBaseOptions {
                    host: None,
                    settings,
                    heap: REGION_SERVER_HEAP.into(),
                    region_servers: 1,
                    tuning,
                })?))
            }
        })
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::value_name(self))
    }
}

/// A system's processes, which end when this is dropped.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Running {
    Seiwal(Box<Seiwal>, Option<Kafka>),
    HBase(Box<HBase>),
}

impl Running {
    pub(super) fn quorum(&self) -> String {
        match self {
            Self::Seiwal(node, _) => node.quorum(),
            Self::HBase(hbase) => hbase.quorum(),
        }
    }

    pub(super) fn rpc_address(&self) -> String {
        match self {
            Self::Seiwal(node, _) => node.rpc_address().to_string(),
            Self::HBase(hbase) => hbase.rpc_address().to_string(),
        }
    }

    /// Every server process, by name.
    pub(super) fn pids(&self) -> Vec<(String, u32)> {
        match self {
            Self::Seiwal(node, kafka) => {
                let brokers = kafka.iter().flat_map(Kafka::pids);
                [("seiwal".to_owned(), node.pid())].into_iter().chain(brokers).collect()
            }
            Self::HBase(hbase) => hbase.pids(),
        }
    }

    /// Shows the end of Seiwal's log, which is about to be removed with its directory.
    pub(super) fn print_log(&self) {
        if let Self::Seiwal(node, _) = self {
            eprintln!("the end of seiwal's log:\n{}", tail(&node.log()));
        }
    }
}
