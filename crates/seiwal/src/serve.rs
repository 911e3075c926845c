//! The commands that open a node's directory and its log.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use seiwal_checkpoints::Checkpoints;
use seiwal_log::{EmbeddedLog, KafkaLog, Log};
use seiwal_node::{DataDir, Node, RealWorld, Surroundings};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::settings::{Flags, LogAddress, Settings};

async fn open(settings: &Settings) -> Result<(DataDir, Surroundings)> {
    // Every data file stays open, and the usual soft limit is 1,024.
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    let url = Some(&settings.node.checkpoints).filter(|url| !url.is_empty());
    let checkpoints = url.map(|url| Checkpoints::open(url)).transpose().context("--checkpoints")?;
    let dir = DataDir::open(&settings.data)?;
    let log: Arc<dyn Log> = match &settings.log {
        LogAddress::Embedded => Arc::new(EmbeddedLog::open(&dir.log())?),
        LogAddress::Kafka(brokers) => Arc::new(KafkaLog::connect(brokers).await?),
    };
    Ok((dir, Surroundings { log, checkpoints, world: Arc::new(RealWorld) }))
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} (see --bind and --{flag})"))
}

pub(crate) async fn serve(flags: Flags) -> Result<()> {
    let mut settings = flags.resolve()?;
    let (dir, surroundings) = open(&settings).await?;
    let (rpc, zookeeper) = (listen(settings.rpc, "port").await?, listen(settings.zookeeper, "zookeeper-port").await?);
    settings.node.port = rpc.local_addr()?.port();
    let (host, port, zookeeper_port) = (settings.node.host.clone(), settings.node.port, zookeeper.local_addr()?.port());
    let node = Node::start(settings.node, dir, surroundings).await?;

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let announce = async {
        node.recovered().await;
        println!("Seiwal {} keeps its data in {}", env!("CARGO_PKG_VERSION"), settings.data.display());
        println!("Connect an HBase client with");
        println!("  hbase.zookeeper.quorum={host}:{zookeeper_port}");
        println!("or with");
        println!("  hbase.client.registry.impl=org.apache.hadoop.hbase.client.RpcConnectionRegistry");
        println!("  hbase.client.bootstrap.servers={host}:{port}");
        println!("ready");
        std::future::pending().await
    };
    let leave = async {
        tokio::select! {
            () = announce => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        node.leave().await;
    };
    let result = tokio::select! {
        () = node.serve(rpc, zookeeper) => Ok(()),
        () = leave => Ok(()),
        fault = node.displaced() => Err(fault.into()),
    };
    node.stop().await;
    result
}

pub(crate) async fn adopt(flags: Flags, forced: &[String]) -> Result<()> {
    let settings = flags.resolve()?;
    let (dir, surroundings) = open(&settings).await?;
    let adopted = seiwal_node::adopt(settings.node, dir, surroundings, forced).await?;
    for line in &adopted {
        println!("{line}");
    }
    if adopted.is_empty() {
        println!("the log matches the data directory; nothing to adopt");
    }
    Ok(())
}
