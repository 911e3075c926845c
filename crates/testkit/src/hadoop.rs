//! A directory in which the daemons of the HBase jars run.

use std::fs;
use std::net::SocketAddrV4;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::jvm::{self, Tuning};
use crate::net::{self, Reserved};
use crate::process::Server;
use crate::{Host, maven};

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(300);

/// Holds the daemons' logs and data, and their settings in `conf`.
#[derive(Debug)]
pub(crate) struct Home {
    dir: TempDir,
    tuning: Tuning,
    class_path: String,
    flags: Vec<String>,
    /// Where the daemons run, if not on loopback.
    host: Option<Host>,
}

impl Home {
    pub(crate) fn new(prefix: &str, tuning: Tuning, host: Option<Host>) -> Result<Self> {
        let dir = TempDir::with_prefix(prefix)?;
        let conf = dir.path().join("conf");
        fs::create_dir(&conf)?;
        let class_path = format!("{}:{}", conf.display(), maven::HBASE.class_path()?);
        Ok(Self { dir, tuning, class_path, flags: jvm::hbase_flags("INFO")?, host })
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn java(&self, heap: &str, args: &[&str]) -> Command {
        self.java_with(&self.class_path, heap, args)
    }

    /// Runs a class of HBase's gateways and tools, with this directory's settings.
    pub(crate) fn tool(&self, heap: &str, args: &[&str]) -> Result<Command> {
        Ok(self.java_with(&format!("{}/conf:{}", self.path().display(), maven::TOOLS.class_path()?), heap, args))
    }

    fn java_with(&self, class_path: &str, heap: &str, args: &[&str]) -> Command {
        let mut command = jvm::java(self.tuning, class_path);
        command.current_dir(self.path()).args(&self.flags).arg(format!("-Xmx{heap}"));
        command.arg(format!("-Djava.io.tmpdir={}", self.path().display())).args(args);
        self.host.as_ref().map(|host| host.wrap(&command)).unwrap_or(command)
    }

    pub(crate) fn port(&self) -> Result<Reserved<SocketAddrV4>> {
        let mut port = net::port()?;
        self.host.as_ref().inspect(|host| port.value.set_ip(host.address()));
        Ok(port)
    }

    /// Settings that name loopback, as they are where the daemons run.
    pub(crate) fn localise(&self, settings: &str) -> String {
        let Some(address) = self.host.as_ref().map(|host| host.address().to_string()) else {
            return settings.to_owned();
        };
        settings.replace("127.0.0.1", &address).replace("localhost", &address)
    }

    pub(crate) fn spawn(&self, name: &str, heap: &str, args: &[&str]) -> Result<Server> {
        Server::spawn(name, self.path(), self.java(heap, args))
    }

    /// Writes `conf/NAME-site.xml` from `key=value` lines. A later key wins.
    pub(crate) fn configure(&self, name: &str, defaults: &str, extra: &[String]) -> Result<()> {
        let mut xml = "<configuration>\n".to_owned();
        for setting in self.localise(defaults).lines().chain(extra.iter().map(String::as_str)) {
            let escaped = setting.replace('&', "&amp;").replace('<', "&lt;");
            let (key, value) = escaped.split_once('=').with_context(|| format!("`{setting}` is not key=value"))?;
            xml += &format!("  <property><name>{key}</name><value>{value}</value></property>\n");
        }
        Ok(fs::write(self.path().join(format!("conf/{name}-site.xml")), xml + "</configuration>\n")?)
    }
}
