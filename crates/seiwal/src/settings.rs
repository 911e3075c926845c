//! A node's settings. A flag wins over its variable, and that over the file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::{Arg, Args};
use seiwal_node::Config;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use crate::bridges::Bridges;
use crate::credentials::{ForLog, Tls};
use crate::doors::{DoorFlags, Doors};

const LEAST_MEMORY: ByteSize = ByteSize::mib(32);

#[derive(Args, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Flags {
    /// A TOML file with any of these settings, named as the flags are
    #[arg(long, env = "SEIWAL_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// The data directory [default: seiwal-data]
    #[arg(long, env = "SEIWAL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// `embedded`, kafka[+ssl]://HOST:PORT[,HOST:PORT][?sasl=MECHANISM] or
    /// pulsar[+ssl]://HOST:PORT[,HOST:PORT][/TENANT][?admin=HOST:PORT] [default: embedded]
    #[arg(long, env = "SEIWAL_LOG", value_name = "URL")]
    log: Option<String>,
    /// Nodes with the same log and name form a cluster; its topics start with the name [default: seiwal]
    #[arg(long, env = "SEIWAL_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
    /// The node's data centre, as the brokers there are labelled; a shard's replicas go to different ones [default: none]
    #[arg(long, env = "SEIWAL_SITE", value_name = "NAME")]
    site: Option<String>,
    /// Where checkpoints go: file:///DIR, s3://BUCKET/PREFIX or hdfs://NAMENODE/DIR [default: none are made]
    #[arg(long, env = "SEIWAL_CHECKPOINTS", value_name = "URL")]
    checkpoints: Option<String>,
    /// The port for Thrift 1 [default: 9090]
    #[arg(long, env = "SEIWAL_THRIFT_PORT", value_name = "PORT")]
    thrift_port: Option<u16>,
    /// The port for Thrift 2 [default: 9091]
    #[arg(long, env = "SEIWAL_THRIFT2_PORT", value_name = "PORT")]
    thrift2_port: Option<u16>,
    /// The port for REST [default: 8080]
    #[arg(long, env = "SEIWAL_REST_PORT", value_name = "PORT")]
    rest_port: Option<u16>,
    /// The port for the console, metrics and health checks [default: 16010]
    #[arg(long, env = "SEIWAL_CONSOLE_PORT", value_name = "PORT")]
    console_port: Option<u16>,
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
    /// Log calls that take this long [default: 1s]
    #[arg(long, env = "SEIWAL_SLOW_AFTER", value_name = "TIME")]
    slow_after: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    doors: DoorFlags,
    #[command(flatten)]
    #[serde(skip)]
    tls: Tls,
    #[command(flatten)]
    #[serde(skip)]
    for_log: ForLog,
}

pub(crate) struct Settings {
    pub(crate) data: PathBuf,
    pub(crate) doors: Doors,
    pub(crate) bridges: Bridges,
    pub(crate) tls: seiwal_tls::Files,
    pub(crate) node: Config,
    pub(crate) log: seiwal_log::Options,
}

impl Flags {
    fn parse(text: &str) -> Result<Self> {
        let command = Self::augment_args(clap::Command::new("serve"));
        let known: Vec<_> = command.get_arguments().filter_map(Arg::get_long).filter(|&key| key != "config").collect();
        for key in toml::from_str::<BTreeMap<Spanned<String>, IgnoredAny>>(text)?.keys() {
            let (line, key) = (text[..key.span().start].matches('\n').count() + 1, key.get_ref());
            ensure!(known.contains(&&key[..]), "line {line}: there is no setting {key}, only {}", known.join(", "));
        }
        let (doors, tls, for_log) = (toml::from_str(text)?, toml::from_str(text)?, toml::from_str(text)?);
        Ok(Self { doors, tls, for_log, ..toml::from_str(text)? })
    }

    pub(crate) fn resolve(self) -> Result<Settings> {
        let file = match &self.config {
            Some(path) => {
                let read = || Self::parse(&std::fs::read_to_string(path)?);
                read().with_context(|| format!("cannot read {}", path.display()))?
            }
            None => Self::default(),
        };
        let tls = self.tls.or(file.tls);
        let doors = self.doors.or(file.doors, &tls)?;
        ensure!(tls.is_empty() || doors.tls.is_some(), "a node with TLS needs --access, to know its users");
        let data = (self.rpc_only.or(file.rpc_only) != Some(true)).then_some([
            self.thrift_port.or(file.thrift_port).unwrap_or(9090),
            self.thrift2_port.or(file.thrift2_port).unwrap_or(9091),
            self.rest_port.or(file.rest_port).unwrap_or(8080),
        ]);
        let bridges = Bridges { data, console: self.console_port.or(file.console_port).unwrap_or(16010) };
        let log = log_url(self.log.or(file.log).as_deref().unwrap_or("embedded"))?;
        let node = Config {
            log,
            cluster: name("cluster", self.cluster.or(file.cluster))?.unwrap_or_else(|| "seiwal".to_owned()),
            site: name("site", self.site.or(file.site))?.unwrap_or_default(),
            checkpoints: self.checkpoints.or(file.checkpoints).unwrap_or_default().trim_end_matches('/').to_owned(),
            host: doors.host.clone(),
            port: doors.port,
            memory_bytes: memory(self.memory.or(file.memory))?,
            flush_after: duration("flush-after", self.flush_after.or(file.flush_after), 300, 100)?,
            replace_after: duration("replace-after", self.replace_after.or(file.replace_after), 300, 100)?,
            scanner_lease: duration("scanner-lease", self.scanner_lease.or(file.scanner_lease), 60, 100)?,
            slow_after: duration("slow-after", self.slow_after.or(file.slow_after), 1, 1)?,
        };
        let log = seiwal_log::Options { site: node.site.clone(), credentials: self.for_log.or(file.for_log) };
        Ok(Settings {
            log,
            data: self.data.or(file.data).unwrap_or_else(|| "seiwal-data".into()),
            doors,
            bridges,
            tls,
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
        // It is not repeated, since it may hold a password.
        Some((_, rest)) if rest.contains('@') => {
            bail!("--log takes no credentials; see --log-user and --log-secret-file")
        }
        Some((scheme @ ("kafka" | "kafka+ssl" | "pulsar" | "pulsar+ssl"), rest)) => Ok(format!("{scheme}://{rest}")),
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

fn duration(flag: &str, text: Option<String>, default_seconds: u64, least_ms: u64) -> Result<Duration> {
    let Some(text) = text else { return Ok(Duration::from_secs(default_seconds)) };
    let least = Duration::from_millis(least_ms);
    let allowed = least..=Duration::from_secs(24 * 3600);
    let duration = humantime::parse_duration(&text).ok().filter(|duration| allowed.contains(duration));
    duration.with_context(|| format!("--{flag} takes a time from {least:?} to 24h, such as 30s, not '{text}'"))
}
