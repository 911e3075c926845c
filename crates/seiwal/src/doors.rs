//! The two ports of a node or a gateway, from their settings to the signal that closes them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug)]
pub(crate) struct Doors {
    /// What clients dial.
    pub(crate) host: String,
    pub(crate) rpc: SocketAddr,
    zookeeper: SocketAddr,
}

pub(crate) struct Open {
    pub(crate) host: String,
    /// That of HBase RPC.
    pub(crate) port: u16,
    rpc: TcpListener,
    zookeeper: TcpListener,
}

pub(crate) async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} (see --bind and --{flag})"))
}

impl Doors {
    pub(crate) fn new(
        bind: Option<IpAddr>,
        advertise: Option<String>,
        is_insecure: bool,
        port: Option<u16>,
        zookeeper_port: Option<u16>,
    ) -> Result<Self> {
        let bind = bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
        ensure!(
            bind.is_loopback() || is_insecure,
            "anyone who can reach {bind} could read and change everything; add --insecure if that is meant"
        );
        let host = match advertise {
            Some(host) => host,
            None if bind.is_unspecified() => {
                bail!("clients cannot dial {bind}; give this machine's name with --advertise")
            }
            None => bind.to_string(),
        };
        Ok(Self {
            host,
            rpc: (bind, port.unwrap_or(16020)).into(),
            zookeeper: (bind, zookeeper_port.unwrap_or(2181)).into(),
        })
    }

    pub(crate) async fn open(self) -> Result<Open> {
        let (rpc, zookeeper) = (listen(self.rpc, "port").await?, listen(self.zookeeper, "zookeeper-port").await?);
        Ok(Open { host: self.host, port: rpc.local_addr()?.port(), rpc, zookeeper })
    }
}

impl Open {
    /// Returns the listeners, and a future that prints `ready` after `greeting` and ends when a signal asks for that.
    pub(crate) fn run(
        self,
        greeting: impl Future<Output = String>,
    ) -> Result<(TcpListener, TcpListener, impl Future<Output = ()>)> {
        let Self { host, port, rpc, zookeeper } = self;
        let zookeeper_port = zookeeper.local_addr()?.port();
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let announce = async move {
            println!("{}", greeting.await);
            println!("Connect an HBase client with");
            println!("  hbase.zookeeper.quorum={host}:{zookeeper_port}");
            println!("or with");
            println!("  hbase.client.registry.impl=org.apache.hadoop.hbase.client.RpcConnectionRegistry");
            println!("  hbase.client.bootstrap.servers={host}:{port}");
            println!("ready");
            std::future::pending().await
        };
        let stopping = async move {
            tokio::select! {
                () = announce => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
        };
        Ok((rpc, zookeeper, stopping))
    }
}
