//! Apache Solr, with one core.

use std::fs;
use std::net::SocketAddrV4;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use crate::jvm::{self, Tuning};
use crate::net::{self, Reserved};
use crate::process::Server;
use crate::{maven, run};

const START_TIMEOUT: Duration = Duration::from_secs(300);
const FILES: [(&str, &str); 5] = [
    ("Serve.java", include_str!("../peers/solr/Serve.java")),
    ("solr.xml", "<solr/>"),
    ("rows/core.properties", ""),
    ("rows/conf/schema.xml", include_str!("../peers/solr/schema.xml")),
    ("rows/conf/solrconfig.xml", include_str!("../peers/solr/solrconfig.xml")),
];

/// A running Solr with the core `rows`, in which the suffixes `_s`, `_t`, `_l` and `_d` give a field its type.
#[derive(Debug)]
pub struct Solr {
    server: Server,
    address: Reserved<SocketAddrV4>,
    _dir: TempDir,
}

fn get(address: SocketAddrV4, path: &str) -> Result<Value> {
    let url = format!("http://{address}/solr/{path}");
    Ok(serde_json::from_str(&run(Command::new("curl").args(["-fsSg", "--noproxy", "*", "-m", "60", &url]))?)?)
}

impl Solr {
    pub fn start(tuning: Tuning) -> Result<Self> {
        let (dir, address) = (TempDir::with_prefix("seiwal-solr-")?, net::port()?);
        fs::create_dir_all(dir.path().join("rows/conf"))?;
        FILES.iter().try_for_each(|(name, text)| fs::write(dir.path().join(name), text))?;
        let mut java = jvm::java(tuning, &maven::SOLR.class_path()?);
        let folders = ["solr.solr.home", "solr.install.dir", "solr.log.dir", "java.io.tmpdir"];
        java.current_dir(&dir).args(folders.map(|name| format!("-D{name}={}", dir.path().display())));
        java.args(["-Xmx1g", "Serve.java", &address.value.port().to_string()]);
        let mut solr = Self { server: Server::spawn("solr", dir.path(), java)?, address, _dir: dir };
        solr.await_ready().map(|()| solr)
    }

    /// Sends SIGKILL, and starts it again on its data.
    pub fn crash(&mut self) -> Result<()> {
        self.server.crash().and_then(|()| self.await_ready())
    }

    fn await_ready(&mut self) -> Result<()> {
        // Queries are answered while the update log is replayed, which has ended in this state.
        const ACTIVE: u64 = 3;
        const STATE: &str = "solr.core.rows:TLOG.state";
        let address = self.address.value;
        self.server.await_ready(START_TIMEOUT, |_| {
            std::thread::sleep(Duration::from_millis(200));
            get(address, &format!("admin/metrics?key={STATE}")).is_ok_and(|answer| answer["metrics"][STATE] == ACTIVE)
                && get(address, "rows/select?q=*:*&rows=0").is_ok()
        })
    }

    pub fn address(&self) -> SocketAddrV4 {
        self.address.value
    }

    /// The core's.
    pub fn url(&self) -> String {
        format!("http://{}/solr/rows", self.address)
    }

    /// The documents that a query finds, by their ids. It must be encoded as in a URL.
    pub fn search(&self, query: &str) -> Result<Vec<Value>> {
        let mut answer = get(self.address.value, &format!("rows/select?q={query}&rows=1000000&sort=id+asc"))?;
        Ok(serde_json::from_value(answer["response"]["docs"].take())?)
    }
}
