//! A node's settings. A flag wins over its variable, and that over the file.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::Args;
use seiwal_node::Config;
use serde::Deserialize;

use crate::bridges::Bridges;
use crate::doors::Doors;

const LEAST_MEMORY: ByteSize = ByteSize::mib(32);

#[derive(Args, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Flags {
    /// A TOML file with any of these settings, named as the flags are
    #[arg(long, env = "SEIWAL_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// The data directory [default: seiwal-data]
    #[arg(long, env = "SEIWAL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// `embedded`, kafka://HOST:PORT[,HOST:PORT] or pulsar[+ssl]://HOST:PORT[,HOST:PORT][/TENANT][?admin=HOST:PORT]
    /// [default: embedded]
    #[arg(long, env = "SEIWAL_LOG", value_name = "URL")]
    log: Option<String>,
    /// A file with a token for Pulsar
    #[arg(long, env = "SEIWAL_LOG_TOKEN_FILE", value_name = "FILE")]
    log_token_file: Option<PathBuf>,
    /// The PEM certificates to trust for Pulsar [default: the system's]
    #[arg(long, env = "SEIWAL_LOG_CA_FILE", value_name = "FILE")]
    log_ca_file: Option<PathBuf>,
    /// Nodes with the same log and name form a cluster; its topics start with the name [default: seiwal]
    #[arg(long, env = "SEIWAL_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
    /// The node's data centre, as the brokers there are labelled; a shard's replicas go to different ones [default: none]
    #[arg(long, env = "SEIWAL_SITE", value_name = "NAME")]
    site: Option<String>,
    /// Where checkpoints go: file:///DIR, s3://BUCKET/PREFIX or hdfs://NAMENODE/DIR [default: none are made]
    #[arg(long, env = "SEIWAL_CHECKPOINTS", value_name = "URL")]
    checkpoints: Option<String>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, env = "SEIWAL_BIND", value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The name or address that clients and other nodes dial [default: the one bound]
    #[arg(long, env = "SEIWAL_ADVERTISE", value_name = "HOST")]
    advertise: Option<String>,
    /// Listen beyond loopback, although anyone who can connect can read and change everything
    #[arg(long, env = "SEIWAL_INSECURE", num_args = 0, default_missing_value = "true")]
    insecure: Option<bool>,
    /// The port for HBase RPC [default: 16020]
    #[arg(long, env = "SEIWAL_PORT")]
    port: Option<u16>,
    /// The port for the ZooKeeper view [default: 2181]
    #[arg(long, env = "SEIWAL_ZOOKEEPER_PORT", value_name = "PORT")]
    zookeeper_port: Option<u16>,
    /// The port for Thrift 1 [default: 9090]
    #[arg(long, env = "SEIWAL_THRIFT_PORT", value_name = "PORT")]
    thrift_port: Option<u16>,
    /// The port for Thrift 2 [default: 9091]
    #[arg(long, env = "SEIWAL_THRIFT2_PORT", value_name = "PORT")]
    thrift2_port: Option<u16>,
    /// The port for REST [default: 8080]
    #[arg(long, env = "SEIWAL_REST_PORT", value_name = "PORT")]
    rest_port: Option<u16>,
    /// Serve neither Thrift nor REST
    #[arg(long, env = "SEIWAL_RPC_ONLY", num_args = 0, default_missing_value = "true")]
    rpc_only: Option<bool>,
    /// The budget for the block cache, write buffers and open replicas, such as 2GiB [default: a quarter of the machine's]
    #[arg(long, env = "SEIWAL_MEMORY", value_name = "SIZE")]
    memory: Option<String>,
    /// The longest that a write waits for a flush and a checkpoint, and so stays in the log [default: 5m]
    #[arg(long, env = "SEIWAL_FLUSH_AFTER", value_name = "TIME")]
    flush_after: Option<String>,
    /// How long a node may be down before its replicas are rebuilt on others [default: 5m]
    #[arg(long, env = "SEIWAL_REPLACE_AFTER", value_name = "TIME")]
    replace_after: Option<String>,
    /// How long an unused scanner is kept [default: 60s]
    #[arg(long, env = "SEIWAL_SCANNER_LEASE", value_name = "TIME")]
    scanner_lease: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) data: PathBuf,
    pub(crate) doors: Doors,
    pub(crate) bridges: Option<Bridges>,
    pub(crate) node: Config,
    pub(crate) log: seiwal_log::Options,
}

impl Flags {
    pub(crate) fn resolve(self) -> Result<Settings> {
        let file = match &self.config {
            Some(path) => {
                let read = || Ok::<Self, anyhow::Error>(toml::from_str(&std::fs::read_to_string(path)?)?);
                read().with_context(|| format!("cannot read {}", path.display()))?
            }
            None => Self::default(),
        };
        let doors = Doors::new(
            self.bind.or(file.bind),
            self.advertise.or(file.advertise),
            self.insecure.or(file.insecure).unwrap_or(false),
            self.port.or(file.port),
            self.zookeeper_port.or(file.zookeeper_port),
        )?;
        let at = |port: Option<u16>, default| (doors.rpc.ip(), port.unwrap_or(default)).into();
        let bridges = (self.rpc_only.or(file.rpc_only) != Some(true)).then(|| Bridges {
            thrift: at(self.thrift_port.or(file.thrift_port), 9090),
            thrift2: at(self.thrift2_port.or(file.thrift2_port), 9091),
            rest: at(self.rest_port.or(file.rest_port), 8080),
        });
        let log = log_url(self.log.or(file.log).as_deref().unwrap_or("embedded"))?;
        let node = Config {
            log,
            cluster: name("cluster", self.cluster.or(file.cluster))?.unwrap_or_else(|| "seiwal".to_owned()),
            site: name("site", self.site.or(file.site))?.unwrap_or_default(),
            checkpoints: self.checkpoints.or(file.checkpoints).unwrap_or_default().trim_end_matches('/').to_owned(),
            host: doors.host.clone(),
            port: doors.rpc.port(),
            memory_bytes: memory(self.memory.or(file.memory))?,
            flush_after: duration("flush-after", self.flush_after.or(file.flush_after), 300)?,
            replace_after: duration("replace-after", self.replace_after.or(file.replace_after), 300)?,
            scanner_lease: duration("scanner-lease", self.scanner_lease.or(file.scanner_lease), 60)?,
        };
        let (token_file, ca_file) =
            (self.log_token_file.or(file.log_token_file), self.log_ca_file.or(file.log_ca_file));
        let log = seiwal_log::Options { site: node.site.clone(), token_file, ca_file };
        Ok(Settings {
            log,
            data: self.data.or(file.data).unwrap_or_else(|| "seiwal-data".into()),
            doors,
            bridges,
            node,
        })
    }
}

fn name(flag: &str, text: Option<String>) -> Result<Option<String>> {
    match text {
        Some(text) if !seiwal_model::zone::is_label(&text) => {
            bail!("--{flag} takes 1 to 100 letters, digits, '-', '_' and '.', not '{text}'")
        }
        text => Ok(text),
    }
}

/// Empty for the embedded log.
fn log_url(text: &str) -> Result<String> {
    match text.trim_end_matches('/').split_once("://") {
        Some((scheme @ ("kafka" | "pulsar" | "pulsar+ssl"), rest)) => Ok(format!("{scheme}://{rest}")),
        _ if text == "embedded" => Ok(String::new()),
        _ => bail!("--log takes `embedded`, {}, not '{text}'", seiwal_log::URL_FORMS),
    }
}

fn memory(text: Option<String>) -> Result<usize> {
    let Some(text) = text else {
        let mut system = sysinfo::System::new().context("cannot tell the size of the memory; give --memory")?;
        system.refresh_memory();
        let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        return Ok((total / 4).max(LEAST_MEMORY.as_u64()) as usize);
    };
    let size = text.parse::<ByteSize>().ok().filter(|&size| size >= LEAST_MEMORY);
    Ok(size
        .with_context(|| format!("--memory takes a size of {LEAST_MEMORY} or more, such as 2GiB, not '{text}'"))?
        .as_u64() as usize)
}

fn duration(flag: &str, text: Option<String>, default_seconds: u64) -> Result<Duration> {
    let Some(text) = text else { return Ok(Duration::from_secs(default_seconds)) };
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    let duration = humantime::parse_duration(&text).ok().filter(|duration| allowed.contains(duration));
    duration.with_context(|| format!("--{flag} takes a time from 100ms to 24h, such as 30s, not '{text}'"))
}
