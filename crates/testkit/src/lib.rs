//! Starts real peers and Seiwal processes for tests and benchmarks.
//!
//! Every call blocks. Each server listens on loopback or in a [`Network`], keeps its files in a temporary directory, and is killed
//! when its handle is dropped or this process dies. The Java peers need a JDK (25 or later) and Maven, and the S3
//! server micromamba, mamba or conda. Peers are installed once into `${XDG_CACHE_HOME:-~/.cache}/seiwal`.
//! Linux only.

mod authority;
mod browser;
mod cache;
mod client;
mod conda;
mod dialogue;
mod fleet;
mod geo;
mod hadoop;
mod hbase;
mod hdfs;
mod jvm;
mod kafka;
mod link;
mod maven;
mod net;
mod network;
mod process;
mod pulsar;
mod python;
mod releases;
mod s3;
mod seiwal;
mod solr;
mod spark;
mod tools;
mod usage;

pub use authority::Authority;
pub use browser::Browser;
pub use client::JavaClient;
pub use conda::conda_program;
pub use dialogue::Dialogue;
pub use fleet::{Fleet, NodeStatus, ReplicaStatus, ShardStatus, Status};
pub use geo::{Broker, Geo, GeoOptions, SITES};
pub use hbase::{HBase, HBaseOptions};
pub use hdfs::Hdfs;
pub use jvm::Tuning;
pub use kafka::{Kafka, KafkaOptions};
pub use link::Link;
pub use network::{Host, Network};
pub use process::{run, tail};
pub use pulsar::{Pulsar, PulsarOptions};
pub use python::Python;
pub use releases::{OTHER_RELEASES, Release};
pub use s3::S3;
pub use seiwal::{Seiwal, SeiwalOptions};
pub use solr::Solr;
pub use spark::spark_sql;
pub use tools::{GatewayKind, StockGateway, Tools};
pub use usage::Usage;
