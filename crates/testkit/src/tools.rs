//! HBase's own gateways and tools, in front of HBase or of Seiwal.

use std::net::{SocketAddrV4, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::hadoop::{Home, START_TIMEOUT};
use crate::jvm::Tuning;
use crate::net::Reserved;
use crate::process::{self, Server};

/// The jars of HBase 2.6.1's gateways and tools, set up for one cluster. MapReduce jobs run locally.
#[derive(Debug)]
pub struct Tools(Home);

/// One of HBase's gateways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GatewayKind {
    Thrift,
    Thrift2,
    Rest,
}

/// A running gateway. It must not outlive its [`Tools`].
#[derive(Debug)]
pub struct StockGateway {
    server: Server,
    address: Reserved<SocketAddrV4>,
}

impl Tools {
    /// `quorum` is a ZooKeeper address, as `host:port`.
    pub fn new(quorum: &str, tuning: Tuning) -> Result<Self> {
        let home = Home::new("seiwal-tools-", tuning, None)?;
        let dir = home.path().display();
        let hbase = format!(
            "hbase.zookeeper.quorum={quorum}
hbase.cluster.distributed=true
hbase.tmp.dir={dir}/tmp
hbase.rest.host=127.0.0.1
hbase.rest.info.port=-1
hbase.thrift.info.port=-1"
        );
        home.configure("hbase", &hbase, &[])?;
        let mapred = format!(
            "mapreduce.framework.name=local
mapreduce.client.libjars.wildcard=false
mapreduce.client.completion.pollinterval=100
mapreduce.client.progressmonitor.pollinterval=100
mapreduce.jobtracker.staging.root.dir={dir}/staging
hadoop.tmp.dir={dir}/hadoop"
        );
        home.configure("mapred", &mapred, &[])?;
        Ok(Self(home))
    }

    /// Where its commands run.
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// A command that runs a class, named from `org.apache.hadoop.hbase` on; add its arguments.
    pub fn command(&self, class: &str) -> Result<Command> {
        let mut command = self.0.tool("1g", &[&format!("org.apache.hadoop.hbase.{class}")])?;
        process::die_with_spawner(&mut command);
        Ok(command)
    }

    /// Starts a gateway, with `options` such as `--framed`, and returns when it listens.
    pub fn gateway(&self, kind: GatewayKind, options: &[&str]) -> Result<StockGateway> {
        let address = self.0.port()?;
        let port = address.value.port().to_string();
        let start: &[&str] = match kind {
            GatewayKind::Thrift => &["org.apache.hadoop.hbase.thrift.ThriftServer", "--bind", "127.0.0.1"],
            GatewayKind::Thrift2 => &["org.apache.hadoop.hbase.thrift2.ThriftServer", "--bind", "127.0.0.1"],
            GatewayKind::Rest => &["org.apache.hadoop.hbase.rest.RESTServer"],
        };
        let command = self.0.tool("1g", &[start, &["-p", &port], options, &["start"]].concat())?;
        let mut server = Server::spawn(&format!("{kind:?}-{port}"), self.dir(), command)?;
        server.await_ready(START_TIMEOUT, |_| TcpStream::connect(address.value).is_ok())?;
        Ok(StockGateway { server, address })
    }
}

impl StockGateway {
    pub fn address(&self) -> SocketAddrV4 {
        self.address.value
    }

    pub fn pid(&self) -> u32 {
        self.server.pid()
    }
}
