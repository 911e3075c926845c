//! Apache HBase on HDFS, with ZooKeeper.

use std::fs;
use std::net::{SocketAddrV4, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::jvm::{self, Tuning};
use crate::net::{self, Reserved};
use crate::process::Server;
use crate::{maven, run};

const START_TIMEOUT: Duration = Duration::from_secs(300);
const ZOOKEEPER: &str = "org.apache.zookeeper.server.ZooKeeperServerMain";
const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const MASTER: &str = "org.apache.hadoop.hbase.master.HMaster";
const REGION_SERVER: &str = "org.apache.hadoop.hbase.regionserver.HRegionServer";

/// How to start [`HBase`].
#[derive(Clone, Debug)]
pub struct HBaseOptions {
    /// Extra `key=value` settings for `hbase-site.xml` and `hdfs-site.xml`, which override the defaults.
    pub settings: Vec<String>,
    /// The region server's heap, as `-Xmx` takes it.
    pub heap: String,
    pub tuning: Tuning,
}

impl Default for HBaseOptions {
    fn default() -> Self {
        Self { settings: Vec::new(), heap: "1g".to_owned(), tuning: Tuning::default() }
    }
}

/// A running HBase cluster of five processes: ZooKeeper, a NameNode, a DataNode, a master and a region server.
#[derive(Debug)]
pub struct HBase {
    servers: Vec<Server>,
    ports: Ports,
    dir: TempDir,
}

#[derive(Debug)]
struct Ports {
    zookeeper: Reserved<SocketAddrV4>,
    name_node: Reserved<SocketAddrV4>,
    master: Reserved<SocketAddrV4>,
    region_server: Reserved<SocketAddrV4>,
}

impl HBase {
    /// Starts the cluster and returns when its master is ready.
    pub fn start(options: HBaseOptions) -> Result<Self> {
        let dir = TempDir::with_prefix("seiwal-hbase-")?;
        let ports = Ports {
            zookeeper: net::port()?,
            name_node: net::port()?,
            master: net::port()?,
            region_server: net::port()?,
        };
        let conf = dir.path().join("conf");
        configure(dir.path(), &conf, &ports, &options.settings)?;

        let class_path = format!("{}:{}", conf.display(), maven::HBASE.class_path()?);
        let flags = jvm::hbase_flags("INFO")?;
        let java = |heap: &str, args: &[&str]| -> Command {
            let mut command = jvm::java(options.tuning, &class_path);
            command.current_dir(&dir).args(&flags).arg(format!("-Xmx{heap}"));
            command.arg(format!("-Djava.io.tmpdir={}", dir.path().display())).args(args);
            command
        };
        let spawn = |name, heap, args: &[&str]| Server::spawn(name, dir.path(), java(heap, args));

        let mut zookeeper = spawn("zookeeper", "256m", &[ZOOKEEPER, "conf/zoo.cfg"])?;
        run(&mut java("512m", &[NAME_NODE, "-format", "-nonInteractive"])).context("cannot format HDFS")?;
        let mut name_node = spawn("namenode", "512m", &[NAME_NODE])?;
        zookeeper.await_ready(START_TIMEOUT, |_| TcpStream::connect(ports.zookeeper.value).is_ok())?;
        name_node.await_ready(START_TIMEOUT, |_| TcpStream::connect(ports.name_node.value).is_ok())?;
        let mut data_node = spawn("datanode", "512m", &[DATA_NODE])?;
        data_node.await_logged(START_TIMEOUT, "Successfully sent block report")?;
        let mut master = spawn("master", "512m", &[MASTER, "start"])?;
        let mut region_server = spawn("regionserver", &options.heap, &[REGION_SERVER, "start"])?;
        // The master waits for ever for a region server that has died, so watch that one first.
        region_server.await_ready(START_TIMEOUT, |logs| {
            logs.stderr.text().contains("Serving as") || master.logs.stderr.text().contains("Master exiting")
        })?;
        master.await_logged(START_TIMEOUT, "Master has completed initialization")?;

        Ok(Self { servers: vec![region_server, master, data_node, name_node, zookeeper], ports, dir })
    }

    /// The value for `hbase.zookeeper.quorum`, as `host:port`.
    pub fn quorum(&self) -> String {
        self.ports.zookeeper.to_string()
    }

    /// The region server's RPC address, which `hbase.client.bootstrap.servers` takes.
    pub fn rpc_address(&self) -> SocketAddrV4 {
        self.ports.region_server.value
    }

    /// Each process's name and id.
    pub fn pids(&self) -> Vec<(String, u32)> {
        self.servers.iter().map(|server| (server.name.clone(), server.pid())).collect()
    }

    /// The directory with the cluster's settings, logs and data.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }
}

fn configure(dir: &Path, conf: &Path, ports: &Ports, extra: &[String]) -> Result<()> {
    let (dir, name_node) = (dir.display(), &ports.name_node);
    let [zookeeper, master, region_server] =
        [&ports.zookeeper, &ports.master, &ports.region_server].map(|address| address.value.port());
    let zoo = format!(
        "dataDir={dir}/zookeeper
clientPort={zookeeper}
clientPortAddress=127.0.0.1
tickTime=500
maxSessionTimeout=90000
maxClientCnxns=0
admin.enableServer=false
"
    );
    let core = format!("fs.defaultFS=hdfs://{name_node}\nhadoop.tmp.dir={dir}/hdfs");
    let hdfs = "dfs.replication=1
dfs.permissions.enabled=false
dfs.client.block.write.replace-datanode-on-failure.enable=false
dfs.namenode.safemode.extension=0
dfs.namenode.http-address=127.0.0.1:0
dfs.datanode.hostname=localhost
dfs.datanode.address=127.0.0.1:0
dfs.datanode.ipc.address=127.0.0.1:0
dfs.datanode.http.address=127.0.0.1:0";
    let hbase = format!(
        "hbase.cluster.distributed=true
hbase.rootdir=hdfs://{name_node}/hbase
hbase.tmp.dir={dir}/tmp
hbase.zookeeper.quorum=127.0.0.1
hbase.zookeeper.property.clientPort={zookeeper}
hbase.master.hostname=localhost
hbase.master.ipc.address=127.0.0.1
hbase.master.port={master}
hbase.master.info.port=-1
hbase.master.wait.on.regionservers.mintostart=1
hbase.master.wait.on.regionservers.maxtostart=1
hbase.unsafe.regionserver.hostname=localhost
hbase.regionserver.ipc.address=127.0.0.1
hbase.regionserver.port={region_server}
hbase.regionserver.info.port=-1"
    );
    fs::create_dir(conf)?;
    fs::write(conf.join("zoo.cfg"), zoo)?;
    fs::write(conf.join("core-site.xml"), site_xml(&core, &[])?)?;
    fs::write(conf.join("hdfs-site.xml"), site_xml(hdfs, extra)?)?;
    fs::write(conf.join("hbase-site.xml"), site_xml(&hbase, extra)?)?;
    Ok(())
}

/// A Hadoop configuration file from `key=value` lines. A later key wins.
fn site_xml(defaults: &str, extra: &[String]) -> Result<String> {
    let mut xml = "<configuration>\n".to_owned();
    for setting in defaults.lines().chain(extra.iter().map(String::as_str)) {
        let escaped = setting.replace('&', "&amp;").replace('<', "&lt;");
        let (key, value) = escaped.split_once('=').with_context(|| format!("`{setting}` is not key=value"))?;
        xml += &format!("  <property><name>{key}</name><value>{value}</value></property>\n");
    }
    Ok(xml + "</configuration>\n")
}
