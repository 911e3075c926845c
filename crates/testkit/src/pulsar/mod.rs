//! Apache Pulsar, as one process or stretched over sites.

mod secure;
mod stretched;

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use crate::jvm::{self, Tuning};
use crate::net::{self, Reserved};
use crate::process::{self, Server};
use crate::{Host, maven, run};

const START_TIMEOUT: Duration = Duration::from_secs(300);

/// Small, and quick to delete what has been trimmed.
const BROKER: &str = "clusterName=test
managedLedgerCacheSizeMB=32
managedLedgerNewEntriesCheckDelayInMillis=0
managedLedgerMinLedgerRolloverTimeMinutes=0
retentionCheckIntervalInSeconds=1
loadBalancerSheddingEnabled=false
loadBalancerOverrideBrokerNicSpeedGbps=1";

/// Without `listeningInterface` a bookie listens on every address.
const BOOKIE: &str = "allowLoopback=true
listeningInterface=lo
ledgerStorageClass=org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage
dbStorage_writeCacheMaxSizeMb=32
dbStorage_readAheadCacheMaxSizeMb=16
dbStorage_rocksDB_blockCacheSize=8388608
journalMaxSizeMB=64
journalPreAllocSizeMB=4
diskUsageThreshold=0.99
diskUsageWarnThreshold=0.98
diskUsageLwmThreshold=0.98";

/// How to start [`Pulsar`].
#[derive(Clone, Debug)]
pub struct PulsarOptions {
    /// Few by default, so that tests see ledgers roll over and go.
    pub ledger_entries: usize,
    /// For one process: it speaks TLS, and wants a token.
    pub is_secure: bool,
    /// Extra `key=value` broker settings, which override the defaults.
    pub settings: Vec<String>,
    pub tuning: Tuning,
}

impl Default for PulsarOptions {
    fn default() -> Self {
        Self { ledger_entries: 100, is_secure: false, settings: Vec::new(), tuning: Tuning::default() }
    }
}

/// A running Pulsar cluster.
#[derive(Debug)]
pub struct Pulsar {
    /// In the order in which they must start.
    members: Vec<Member>,
    /// Each broker's binary and admin address.
    brokers: Vec<[SocketAddrV4; 2]>,
    ports: Vec<Reserved<SocketAddrV4>>,
    /// Lines of a hosts file.
    names: String,
    options: PulsarOptions,
    class_path: String,
    dir: TempDir,
}

/// Where a process runs.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) site: &'static str,
    pub(crate) address: Ipv4Addr,
    pub(crate) host: Option<Host>,
}

#[derive(Debug)]
struct Member {
    name: String,
    place: Place,
    /// Its main class and arguments.
    words: String,
    /// A URL that answers once it is ready, if it is a broker.
    probe: Option<String>,
    server: Option<Server>,
}

impl Pulsar {
    /// Starts one process with a broker, a bookie and their metadata, and returns when it is ready.
    pub fn start(options: PulsarOptions) -> Result<Self> {
        let mut pulsar = Self::new(options)?;
        let place = Place { site: "", address: Ipv4Addr::LOCALHOST, host: None };
        // Despite its name, the last setting makes the bookie keep to the port that it is given.
        let mut settings = format!("{BOOKIE}\n{}\nallowEphemeralPorts=true", quorum(1, 1));
        let tls = [pulsar.port(&place)?, pulsar.port(&place)?];
        if pulsar.options.is_secure {
            settings += &secure::prepare(&pulsar, tls)?;
        }
        let words = format!(
            "org.apache.pulsar.PulsarStandaloneStarter --no-functions-worker --no-stream-storage --metadata-dir {} \
             --bookkeeper-dir bookie --bookkeeper-port {} --config",
            pulsar.dir().join("metadata").display(),
            pulsar.port(&place)?.port()
        );
        pulsar.add_broker(&place, &words, &settings)?;
        if pulsar.options.is_secure {
            pulsar.brokers = vec![tls];
        }
        pulsar.restart("").map(|()| pulsar)
    }

    fn new(options: PulsarOptions) -> Result<Self> {
        let (members, brokers, ports, names) = Default::default();
        let (class_path, dir) = (maven::PULSAR.class_path()?, TempDir::with_prefix("seiwal-pulsar-")?);
        Ok(Self { members, brokers, ports, names, options, class_path, dir })
    }

    /// Keeps the cluster until this process ends, so that tests can share it. Its files are removed then.
    pub fn leak(self) -> Result<&'static Self> {
        process::leak(self, Self::dir)
    }

    /// The value for `seiwal serve --log`.
    pub fn url(&self) -> String {
        let [brokers, admins] =
            [0, 1].map(|kind| self.brokers.iter().map(|both| both[kind].to_string()).collect::<Vec<_>>().join(","));
        format!("pulsar{}://{brokers}?admin={admins}", if self.options.is_secure { "+ssl" } else { "" })
    }

    /// If it is secure: the certificate of its authority, and a superuser's token.
    pub fn credentials(&self) -> [PathBuf; 2] {
        ["ca.pem", "token"].map(|name| self.dir().join(name))
    }

    /// Each process's name and id.
    pub fn pids(&self) -> Vec<(String, u32)> {
        self.members.iter().filter_map(|member| Some((member.name.clone(), member.server.as_ref()?.pid()))).collect()
    }

    /// The directory with the settings, logs and data.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Calls the first broker's admin API, at a path below `/admin/v2/`.
    pub fn admin(&self, method: &str, path: &str, json: &str) -> Result<String> {
        let scheme = if self.options.is_secure { "https" } else { "http" };
        run(self.curl(&format!("{scheme}://{}/admin/v2/{path}", self.brokers[0][1])).args(["-X", method, "-d", json]))
    }

    /// Ends every process of a site with SIGKILL. A single process is in the site `""`.
    pub fn kill(&mut self, site: &str) -> Result<()> {
        let members = self.members.iter_mut().filter(|member| member.place.site == site);
        members.filter_map(|member| member.server.take()).try_for_each(|mut server| server.kill())
    }

    /// Starts a site's processes on their old ports and data, and waits for its broker.
    pub fn restart(&mut self, site: &str) -> Result<()> {
        self.launch(|member| member.place.site == site)
    }

    /// Starts those that are wanted and do not run, and waits for the brokers among them.
    fn launch(&mut self, is_wanted: impl Fn(&Member) -> bool) -> Result<()> {
        let wanted: Vec<_> = (0..self.members.len()).filter(|&at| is_wanted(&self.members[at])).collect();
        for &at in &wanted {
            let Member { name, place, words, server: None, .. } = &self.members[at] else { continue };
            self.members[at].server = Some(Server::spawn(name, self.dir(), self.java(place, words)?)?);
        }
        for at in wanted {
            let Some(probe) = self.members[at].probe.clone() else { continue };
            let mut server = self.members[at].server.take().expect("it has been started");
            server.await_ready(START_TIMEOUT, |_| {
                std::thread::sleep(Duration::from_millis(200));
                run(&mut self.curl(&probe)).is_ok()
            })?;
            self.members[at].server = Some(server);
        }
        Ok(())
    }

    fn port(&mut self, place: &Place) -> Result<SocketAddrV4> {
        let port = net::port()?;
        let address = SocketAddrV4::new(place.address, port.value.port());
        self.ports.push(port);
        Ok(address)
    }

    /// `words` are followed by the name of a file with `settings`.
    fn add(
        &mut self,
        kind: &str,
        place: &Place,
        words: &str,
        settings: impl Fn(&str) -> String,
    ) -> Result<&mut Member> {
        let name = format!("{kind}{}-{}", self.members.len(), place.site);
        fs::write(self.dir().join(format!("{name}.conf")), settings(&name))?;
        let words = format!("{words} ./{name}.conf");
        Ok(self.members.push_mut(Member { name, place: place.clone(), words, probe: None, server: None }))
    }

    fn add_broker(&mut self, place: &Place, words: &str, settings: &str) -> Result<()> {
        let [binary, admin] = [self.port(place)?, self.port(place)?];
        let (address, entries, extra) = (place.address, self.options.ledger_entries, self.options.settings.join("\n"));
        let all = format!(
            "{BROKER}\nbindAddress={address}\nadvertisedAddress={address}\nbrokerServicePort={}\nwebServicePort={}\n\
             managedLedgerMaxEntriesPerLedger={entries}\n{settings}\n{extra}\n",
            binary.port(),
            admin.port()
        );
        // One process makes this namespace last. A broker of a cluster answers only once it is up.
        self.add("broker", place, words, |_| all.clone())?.probe =
            Some(format!("http://{admin}/admin/v2/namespaces/public/default"));
        self.brokers.push([binary, admin]);
        Ok(())
    }

    fn java(&self, place: &Place, words: &str) -> Result<Command> {
        const OPENED: [&str; 9] = [
            "java.base/java.io",
            "java.base/java.lang",
            "java.base/java.nio",
            "java.base/java.util.zip",
            "java.base/sun.net",
            "java.base/jdk.internal.misc",
            "java.base/jdk.internal.platform",
            "java.management/sun.management",
            "jdk.management/com.sun.management.internal",
        ];
        // A broker takes its own site from the address that the machine's name resolves to.
        let (hosts, machine) =
            (self.dir().join(format!("hosts-{}", place.site)), fs::read_to_string("/proc/sys/kernel/hostname")?);
        if !hosts.exists() {
            fs::write(
                &hosts,
                format!("{} {} {machine}127.0.0.1 localhost\n{}", place.address, place.address, self.names),
            )?;
        }
        let mut command = jvm::java(self.options.tuning, &self.class_path);
        command.current_dir(self.dir()).args(["-Xms64m", "-Xmx512m", "-XX:MaxDirectMemorySize=512m"]);
        command.args(["-Dio.netty.tryReflectionSetAccessible=true", "-Dzookeeper.preAllocSize=1024"]);
        command.args([
            format!("-Djdk.net.hosts.file={}", hosts.display()),
            format!("-Djava.io.tmpdir={}", self.dir().display()),
        ]);
        command.args(OPENED.map(|package| format!("--add-opens={package}=ALL-UNNAMED"))).args(words.split_whitespace());
        Ok(place.host.as_ref().map(|host| host.wrap(&command)).unwrap_or(command))
    }

    fn curl(&self, url: &str) -> Command {
        let mut command = Command::new("curl");
        command.args([
            "--silent",
            "--show-error",
            "--fail-with-body",
            "--location-trusted",
            "--noproxy",
            "*",
            "--max-time",
            "60",
        ]);
        command.args(["--header", "Content-Type: application/json", url]);
        if self.options.is_secure {
            command.current_dir(self.dir()).args(["--cacert", "ca.pem", "--header", "@authorization"]);
        }
        command
    }
}

fn quorum(copies: usize, acks: usize) -> String {
    format!(
        "managedLedgerDefaultEnsembleSize={copies}\nmanagedLedgerDefaultWriteQuorum={copies}\nmanagedLedgerDefaultAckQuorum={acks}"
    )
}
