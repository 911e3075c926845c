//! The commands that open a node's directory and its log.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use seiwal_checkpoints::Checkpoints;
use seiwal_log::{EmbeddedLog, Log};
use seiwal_node::{DataDir, Node, RealWorld, Surroundings};
use tokio::task::JoinSet;

use crate::bridges::Bridges;
use crate::settings::{Flags, Settings};

async fn open(settings: &Settings) -> Result<(DataDir, Surroundings)> {
    let url = Some(&settings.node.checkpoints).filter(|url| !url.is_empty());
    let checkpoints = url.map(|url| Checkpoints::open(url)).transpose().context("--checkpoints")?;
    let dir = DataDir::open(&settings.data)?;
    let log: Arc<dyn Log> = match &settings.node.log[..] {
        "" => Arc::new(EmbeddedLog::open(&dir.log())?),
        url => seiwal_log::connect(url, &settings.log).await?,
    };
    Ok((dir, Surroundings { log, checkpoints, world: Arc::new(RealWorld), sinks: crate::sinks::sink }))
}

pub(crate) async fn serve(flags: Flags) -> Result<()> {
    let mut settings = flags.resolve()?;
    let (dir, surroundings) = open(&settings).await?;
    let doors = settings.doors.open().await?;
    let bridges = OptionFuture::from(settings.bridges.map(Bridges::open)).await.transpose()?;
    settings.node.port = doors.port;
    let node = Node::start(settings.node.clone(), dir, surroundings).await?;

    let mut greeting = format!("Seiwal {} keeps its data in {}", env!("CARGO_PKG_VERSION"), settings.data.display());
    let mut serving = JoinSet::new();
    if let Some(bridges) = bridges {
        greeting = format!("{greeting}\n{}", bridges.describe(&doors.host)?);
        serving.spawn(bridges.serve(node.clone(), &settings.node)?);
    }
    let (rpc, zookeeper, stopping) = doors.run(async {
        node.recovered().await;
        greeting
    })?;
    let leave = async {
        stopping.await;
        node.leave().await;
    };
    let result = tokio::select! {
        () = node.serve(rpc, zookeeper) => Ok(()),
        () = leave => Ok(()),
        fault = node.displaced() => Err(fault.into()),
    };
    serving.shutdown().await;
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
