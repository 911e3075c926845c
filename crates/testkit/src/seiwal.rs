//! A `seiwal serve` or `seiwal gateway` process.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::net::{self, Reserved};
use crate::process::Server;
use crate::{Authority, Host};

const RPC_PORT: u16 = 16020;
const ZOOKEEPER_PORT: u16 = 2181;
const TIMEOUT: Duration = Duration::from_secs(120);

/// How to start [`Seiwal`].
#[derive(Clone, Debug, Default)]
pub struct SeiwalOptions {
    /// The value of `--log`. Without it the server uses its embedded log.
    pub log: Option<String>,
    /// The value of `--data`. Without it the server gets a temporary directory.
    pub data: Option<PathBuf>,
    /// Where it runs, if not on loopback.
    pub host: Option<Host>,
    /// The values of `--connect`. With any, it is a gateway and not a node.
    pub clusters: Vec<String>,
    /// It gives the server a certificate with the name `node`.
    pub authority: Option<Arc<Authority>>,
    /// More arguments.
    pub args: Vec<String>,
    /// More environment variables.
    pub env: Vec<(String, String)>,
}

/// A Seiwal node or gateway on a loopback address of its own, where it keeps the default ports.
#[derive(Debug)]
pub struct Seiwal {
    server: Server,
    launcher: Launcher,
}

/// Everything that stays the same across restarts.
#[derive(Debug)]
struct Launcher {
    binary: PathBuf,
    options: SeiwalOptions,
    data: PathBuf,
    address: Reserved<Ipv4Addr>,
    dir: TempDir,
}

impl Launcher {
    fn spawn(&self) -> Result<Server> {
        let mut command = Command::new(&self.binary);
        match &self.options.clusters[..] {
            [] => command.arg("serve").arg("--data").arg(&self.data),
            clusters => command.arg("gateway").args(clusters.iter().map(|servers| format!("--connect={servers}"))),
        };
        command.arg("--bind").arg(self.address.to_string());
        if let Some(log) = &self.options.log {
            command.args(["--log", log]);
        }
        if let Some(authority) = &self.options.authority {
            command.args(authority.flags("node", self.address.value)?);
        }
        command.args(&self.options.args).envs(self.options.env.iter().cloned());
        if let Some(host) = &self.options.host {
            command = host.wrap(command.arg("--insecure"));
        }
        Server::spawn("seiwal", self.dir.path(), command)
    }
}

impl Seiwal {
    /// Runs `binary` on the embedded log and returns when it is ready.
    pub fn serve(binary: impl Into<PathBuf>) -> Result<Self> {
        Self::serve_with(binary, SeiwalOptions::default())
    }

    /// Runs a gateway to these clusters, and returns when it is ready.
    pub fn gateway(binary: impl Into<PathBuf>, clusters: &[String], args: &[&str]) -> Result<Self> {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        Self::serve_with(binary, SeiwalOptions { clusters: clusters.to_vec(), args, ..SeiwalOptions::default() })
    }

    /// Serves with the binary that `cargo build` or `cargo test --workspace` has made, for other crates' examples.
    pub fn serve_built() -> Result<Self> {
        let mut metadata = Command::new(env!("CARGO"));
        metadata.current_dir(env!("CARGO_MANIFEST_DIR")).args(["metadata", "--format-version=1", "--no-deps"]);
        let metadata: serde_json::Value = serde_json::from_str(&crate::run(&mut metadata)?)?;
        Self::serve(Path::new(metadata["target_directory"].as_str().unwrap_or_default()).join("debug/seiwal"))
    }

    /// Runs `binary` and returns when it is ready. If it exits first, the error holds the end of its output.
    pub fn serve_with(binary: impl Into<PathBuf>, options: SeiwalOptions) -> Result<Self> {
        let dir = TempDir::with_prefix("seiwal-node-")?;
        let data = options.data.clone().unwrap_or_else(|| dir.path().join("data"));
        let mut address = net::address()?;
        address.value = options.host.as_ref().map_or(address.value, Host::address);
        let launcher = Launcher { binary: binary.into(), options, data, address, dir };
        let mut seiwal = Self { server: launcher.spawn()?, launcher };
        seiwal.await_ready()?;
        Ok(seiwal)
    }

    /// Starts the node again, on the same address and data, after it has ended.
    pub fn start(&mut self) -> Result<()> {
        ensure!(!self.is_running(), "seiwal is still running");
        self.server = self.launcher.spawn()?;
        self.await_ready()
    }

    /// Sends SIGKILL and waits. Fails if the node had already exited.
    pub fn kill(&mut self) -> Result<()> {
        self.server.kill()
    }

    /// Sends SIGTERM and waits. Fails unless the node exits with status 0.
    pub fn stop(&mut self) -> Result<()> {
        self.server.stop(TIMEOUT)
    }

    /// Stops the node in its tracks, or lets it go on.
    pub fn set_frozen(&mut self, is_frozen: bool) -> Result<()> {
        self.server.set_frozen(is_frozen)
    }

    /// Waits for the node to exit by itself.
    pub fn await_exit(&mut self, timeout: Duration) -> Result<ExitStatus> {
        self.server.await_exit(timeout)
    }

    pub fn is_running(&mut self) -> bool {
        self.server.is_running()
    }

    /// The latest process's id.
    pub fn pid(&self) -> u32 {
        self.server.pid()
    }

    /// The node's stderr, across all its restarts.
    pub fn log(&self) -> String {
        self.server.logs.stderr.history()
    }

    /// The latest process's stdout.
    pub fn stdout(&self) -> String {
        self.server.logs.stdout.text()
    }

    /// The value for `hbase.zookeeper.quorum`, as `host:port`.
    pub fn quorum(&self) -> String {
        format!("{}:{ZOOKEEPER_PORT}", self.launcher.address)
    }

    /// The HBase RPC address, which `hbase.client.bootstrap.servers` takes.
    pub fn rpc_address(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.launcher.address.value, RPC_PORT)
    }

    pub fn thrift_address(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.launcher.address.value, 9090)
    }

    pub fn thrift2_address(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.launcher.address.value, 9091)
    }

    pub fn rest_address(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.launcher.address.value, 8080)
    }

    pub fn console_address(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.launcher.address.value, 16010)
    }

    pub fn data_dir(&self) -> &Path {
        &self.launcher.data
    }

    fn await_ready(&mut self) -> Result<()> {
        // A whole word, so that "already" does not count.
        self.server.await_ready(TIMEOUT, |logs| {
            logs.stdout.text().split(|c: char| !c.is_alphabetic()).any(|word| word == "ready")
        })
    }
}
