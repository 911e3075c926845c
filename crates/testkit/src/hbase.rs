//! Apache HBase on HDFS, with ZooKeeper.

use std::fs;
use std::net::{SocketAddrV4, TcpStream};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::Host;
use crate::hadoop::{Home, START_TIMEOUT};
use crate::hdfs::Hdfs;
use crate::jvm::Tuning;
use crate::net::Reserved;
use crate::process::{self, Server};

const ZOOKEEPER: &str = "org.apache.zookeeper.server.ZooKeeperServerMain";
const MASTER: &str = "org.apache.hadoop.hbase.master.HMaster";
const REGION_SERVER: &str = "org.apache.hadoop.hbase.regionserver.HRegionServer";

/// How to start [`HBase`].
#[derive(Clone, Debug)]
pub struct HBaseOptions {
    /// Extra `key=value` settings for `hbase-site.xml` and `hdfs-site.xml`, which override the defaults.
    pub settings: Vec<String>,
    pub region_servers: usize,
    /// Each region server's heap, as `-Xmx` takes it.
    pub heap: String,
    pub tuning: Tuning,
    /// Where it runs, if not on loopback.
    pub host: Option<Host>,
}

impl Default for HBaseOptions {
    fn default() -> Self {
        Self { settings: Vec::new(), region_servers: 1, heap: "1g".to_owned(), tuning: Tuning::default(), host: None }
    }
}

/// A running HBase cluster: ZooKeeper, a NameNode, a DataNode, a master and region servers.
#[derive(Debug)]
pub struct HBase {
    region_servers: Vec<(Server, Reserved<SocketAddrV4>)>,
    master: Server,
    hdfs: Hdfs,
    zookeeper: Server,
    ports: Ports,
    heap: String,
    home: Arc<Home>,
}

#[derive(Debug)]
struct Ports {
    zookeeper: Reserved<SocketAddrV4>,
    master: Reserved<SocketAddrV4>,
}

impl HBase {
    /// Starts the cluster and returns when its master is ready.
    pub fn start(options: HBaseOptions) -> Result<Self> {
        let home = Arc::new(Home::new("seiwal-hbase-", options.tuning, options.host)?);
        let ports = Ports { zookeeper: home.port()?, master: home.port()? };
        configure_zookeeper(&home, &ports)?;
        let mut zookeeper = home.spawn("zookeeper", "256m", &[ZOOKEEPER, "conf/zoo.cfg"])?;
        let hdfs = Hdfs::start_in(home.clone(), &options.settings)?;
        zookeeper.await_ready(START_TIMEOUT, |_| TcpStream::connect(ports.zookeeper.value).is_ok())?;

        home.configure("hbase", &settings(home.path(), &hdfs, &ports), &options.settings)?;
        let master = home.spawn("master", "512m", &[MASTER, "start"])?;
        let mut hbase = Self { region_servers: Vec::new(), master, hdfs, zookeeper, ports, heap: options.heap, home };
        // The master waits for ever for a region server that has died, so watch those first.
        (0..options.region_servers).try_for_each(|_| hbase.add_region_server())?;
        hbase.master.await_logged(START_TIMEOUT, "Master has completed initialization")?;
        Ok(hbase)
    }

    /// Keeps it running until this process ends.
    pub fn leak(self) -> Result<&'static Self> {
        process::leak(self, Self::dir)
    }

    /// Starts another region server, on a new port.
    pub fn add_region_server(&mut self) -> Result<()> {
        let (address, index) = (self.home.port()?, self.region_servers.len());
        let name = if index == 0 { "regionserver".to_owned() } else { format!("regionserver{index}") };
        let port = format!("-Dhbase.regionserver.port={}", address.value.port());
        let mut server = self.home.spawn(&name, &self.heap, &[REGION_SERVER, &port, "start"])?;
        server.await_ready(START_TIMEOUT, |logs| {
            logs.stderr.text().contains("Serving as") || self.master.logs.stderr.text().contains("Master exiting")
        })?;
        self.region_servers.push((server, address));
        Ok(())
    }

    /// Sends SIGKILL to the region server on `port`.
    pub fn kill_region_server(&mut self, port: u16) -> Result<()> {
        let found = self.region_servers.iter_mut().find(|(_, address)| address.value.port() == port);
        found.context("no region server has that port")?.0.kill()
    }

    /// Sends SIGKILL to the master and to every region server. HDFS and ZooKeeper go on.
    pub fn kill(&mut self) -> Result<()> {
        self.daemons().try_for_each(Server::kill)
    }

    /// Undoes [`kill`](Self::kill).
    pub fn restart(&mut self) -> Result<()> {
        self.daemons().try_for_each(Server::respawn)?;
        self.master.await_logged(START_TIMEOUT, "Master has completed initialization")
    }

    fn daemons(&mut self) -> impl Iterator<Item = &mut Server> {
        self.region_servers.iter_mut().map(|(server, _)| server).chain([&mut self.master])
    }

    /// The RPC addresses of all region servers, separated by commas.
    pub fn servers(&self) -> String {
        self.region_servers.iter().map(|(_, address)| address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// The value for `hbase.zookeeper.quorum`, as `host:port`.
    pub fn quorum(&self) -> String {
        self.ports.zookeeper.to_string()
    }

    /// The first region server's RPC address, which `hbase.client.bootstrap.servers` takes.
    pub fn rpc_address(&self) -> SocketAddrV4 {
        self.region_servers[0].1.value
    }

    /// Each process's name and id.
    pub fn pids(&self) -> Vec<(String, u32)> {
        let servers = self
            .region_servers
            .iter()
            .map(|(server, _)| server)
            .chain([&self.master])
            .chain(&self.hdfs.servers)
            .chain([&self.zookeeper]);
        servers.map(|server| (server.name.clone(), server.pid())).collect()
    }

    /// The directory with the cluster's settings, logs and data.
    pub fn dir(&self) -> &Path {
        self.home.path()
    }
}

fn configure_zookeeper(home: &Home, ports: &Ports) -> Result<()> {
    let (file, dir, zookeeper) =
        (home.path().join("conf/zoo.cfg"), home.path().display(), ports.zookeeper.value.port());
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
    Ok(fs::write(file, home.localise(&zoo))?)
}

fn settings(dir: &Path, hdfs: &Hdfs, ports: &Ports) -> String {
    let (dir, hdfs) = (dir.display(), hdfs.url());
    let [zookeeper, master] = [&ports.zookeeper, &ports.master].map(|address| address.value.port());
    format!(
        "hbase.cluster.distributed=true
hbase.rootdir={hdfs}/hbase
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
hbase.regionserver.info.port=-1"
    )
}
