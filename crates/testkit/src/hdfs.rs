//! HDFS, from the jars that HBase brings.

use std::net::{SocketAddrV4, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::hadoop::{Home, START_TIMEOUT};
use crate::jvm::Tuning;
use crate::net::Reserved;
use crate::process::Server;
use crate::run;

const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const SETTINGS: &str = "dfs.replication=1
dfs.permissions.enabled=false
dfs.client.block.write.replace-datanode-on-failure.enable=false
dfs.namenode.safemode.extension=0
dfs.namenode.datanode.registration.ip-hostname-check=false
dfs.namenode.http-address=127.0.0.1:0
dfs.datanode.hostname=localhost
dfs.datanode.address=127.0.0.1:0
dfs.datanode.ipc.address=127.0.0.1:0
dfs.datanode.http.address=127.0.0.1:0";

/// A running, empty file system of two processes: a NameNode and a DataNode. It checks no permissions.
#[derive(Debug)]
pub struct Hdfs {
    pub(crate) servers: [Server; 2],
    address: Reserved<SocketAddrV4>,
    _home: Arc<Home>,
}

impl Hdfs {
    /// Returns when files can be written.
    pub fn start() -> Result<Self> {
        Self::start_in(Arc::new(Home::new("seiwal-hdfs-", Tuning::default(), None)?), &[])
    }

    /// `settings` are extra `key=value` lines for `hdfs-site.xml`.
    pub(crate) fn start_in(home: Arc<Home>, settings: &[String]) -> Result<Self> {
        let address = home.port()?;
        let core = format!("fs.defaultFS=hdfs://{address}\nhadoop.tmp.dir={}/hdfs", home.path().display());
        home.configure("core", &core, &[])?;
        home.configure("hdfs", SETTINGS, settings)?;

        run(&mut home.java("512m", &[NAME_NODE, "-format", "-nonInteractive"])).context("cannot format HDFS")?;
        let mut name_node = home.spawn("namenode", "512m", &[NAME_NODE])?;
        name_node.await_ready(START_TIMEOUT, |_| TcpStream::connect(address.value).is_ok())?;
        let mut data_node = home.spawn("datanode", "512m", &[DATA_NODE])?;
        data_node.await_logged(START_TIMEOUT, "Successfully sent block report")?;
        Ok(Self { servers: [data_node, name_node], address, _home: home })
    }

    /// Sends SIGKILL to both processes, and starts them again on their data.
    pub fn crash(&mut self) -> Result<()> {
        self.servers.iter_mut().try_for_each(Server::kill)?;
        self.servers.iter_mut().try_for_each(Server::respawn)?;
        self.servers[0].await_logged(START_TIMEOUT, "Successfully sent block report")
    }

    /// `hdfs://HOST:PORT`, to which a path may be added.
    pub fn url(&self) -> String {
        format!("hdfs://{}", self.address)
    }
}
