//! The ports of a node or a gateway, from their settings to the signal that closes them.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use seiwal_access::{Access, Entrance};
use seiwal_tls::{Acceptor, Files};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[command(next_help_heading = "Listening")]
pub(crate) struct DoorFlags {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, env = "SEIWAL_BIND", value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The name or address that clients and other nodes dial [default: the one bound]
    #[arg(long, env = "SEIWAL_ADVERTISE", value_name = "HOST")]
    advertise: Option<String>,
    /// A TOML file of users and their grants. With it every port takes only TLS
    #[arg(long, env = "SEIWAL_ACCESS", value_name = "FILE")]
    access: Option<PathBuf>,
    /// Listen beyond loopback without --access, although anyone who can connect can read and change everything
    #[arg(long, env = "SEIWAL_INSECURE", num_args = 0, default_missing_value = "true")]
    insecure: Option<bool>,
    /// The port for HBase RPC [default: 16020]
    #[arg(long, env = "SEIWAL_PORT")]
    port: Option<u16>,
    /// The port for the ZooKeeper view [default: 2181]
    #[arg(long, env = "SEIWAL_ZOOKEEPER_PORT", value_name = "PORT")]
    zookeeper_port: Option<u16>,
    /// How many connections each port takes [default: 10000]
    #[arg(long, env = "SEIWAL_MAX_CONNECTIONS", value_name = "COUNT")]
    max_connections: Option<std::num::NonZeroUsize>,
}

#[derive(Clone)]
pub(crate) struct Doors {
    /// What clients dial.
    pub(crate) host: String,
    /// That of HBase RPC.
    pub(crate) port: u16,
    zookeeper_port: u16,
    bind: IpAddr,
    pub(crate) access: Arc<Access>,
    pub(crate) tls: Option<Acceptor>,
    most_connections: usize,
}

impl DoorFlags {
    /// With what these leave out taken from `other`.
    pub(crate) fn or(self, other: Self, tls: &Files) -> Result<Doors> {
        let (bind, access) =
            (self.bind.or(other.bind).unwrap_or(Ipv4Addr::LOCALHOST.into()), self.access.or(other.access));
        ensure!(
            bind.is_loopback() || access.is_some() || self.insecure.or(other.insecure) == Some(true),
            "anyone who can reach {bind} could read and change everything; give --access, or --insecure if that is meant"
        );
        let host = match self.advertise.or(other.advertise) {
            Some(host) => host,
            None if bind.is_unspecified() => {
                bail!("clients cannot dial {bind}; give this machine's name with --advertise")
            }
            None => bind.to_string(),
        };
        let secure = |path: PathBuf| {
            let explain = |cause| anyhow!("--access needs --tls-ca, --tls-cert and --tls-key: {cause}");
            let (acceptor, own_name) = tls.acceptor().map_err(explain)?;
            anyhow::Ok((Access::load(&path, &own_name).map_err(anyhow::Error::msg)?, acceptor))
        };
        let (access, tls) = access.map(secure).transpose()?.unzip();
        let most = self.max_connections.or(other.max_connections);
        Ok(Doors {
            host,
            port: self.port.or(other.port).unwrap_or(16020),
            zookeeper_port: self.zookeeper_port.or(other.zookeeper_port).unwrap_or(2181),
            bind,
            access: Arc::new(access.unwrap_or_default()),
            tls,
            most_connections: most.map_or(Entrance::USUAL_CONNECTIONS, Into::into),
        })
    }
}

impl Doors {
    pub(crate) async fn listen(&self, port: u16, flag: &str) -> Result<Entrance> {
        let address = std::net::SocketAddr::new(self.bind, port);
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address} (see --bind and --{flag})"))?;
        Ok(Entrance { listener, tls: self.tls.clone(), most_connections: self.most_connections })
    }

    /// Those for HBase RPC and the ZooKeeper view.
    pub(crate) async fn open(&mut self) -> Result<[Entrance; 2]> {
        let both = [self.listen(self.port, "port").await?, self.listen(self.zookeeper_port, "zookeeper-port").await?];
        [self.port, self.zookeeper_port] = both.each_ref().map(|entrance| entrance.address().port());
        Ok(both)
    }

    /// Returns a future that prints `ready` after `greeting`, keeps the users up to date, and ends when a signal asks for that.
    pub(crate) fn run(&self, greeting: impl Future<Output = String>) -> Result<impl Future<Output = ()>> {
        let Self { host, port, zookeeper_port, access, tls, .. } = self;
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let announce = async move {
            println!("{}", greeting.await);
            println!("Connect an HBase client{} with", if tls.is_some() { " over TLS" } else { "" });
            println!("  hbase.zookeeper.quorum={host}:{zookeeper_port}");
            println!("or with");
            println!("  hbase.client.registry.impl=org.apache.hadoop.hbase.client.RpcConnectionRegistry");
            println!("  hbase.client.bootstrap.servers={host}:{port}");
            println!("ready");
            access.follow().await;
        };
        Ok(async move {
            tokio::select! {
                () = announce => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
        })
    }
}
