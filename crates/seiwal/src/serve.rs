//! The commands that open a node's directory and its log.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use seiwal_checkpoints::Checkpoints;
use seiwal_log::{EmbeddedLog, Log};
use seiwal_model::TableName;
use seiwal_node::{DataDir, Node, RealWorld, Surroundings, Workshop};
use tokio::task::JoinSet;

use crate::console::Readiness;
use crate::settings::{Flags, Settings};

async fn open(settings: &Settings) -> Result<(DataDir, Surroundings)> {
    let url = Some(&settings.node.checkpoints).filter(|url| !url.is_empty());
    let checkpoints = url.map(|url| Checkpoints::open(url)).transpose().context("--checkpoints")?;
    let world = Arc::new(RealWorld(settings.tls.dialer().map_err(anyhow::Error::msg)?));
    let dir = DataDir::open(&settings.data)?;
    let log: Arc<dyn Log> = match &settings.node.log[..] {
        "" => Arc::new(EmbeddedLog::open(&dir.log())?),
        url => seiwal_log::connect(url, &settings.log).await?,
    };
    Ok((
        dir,
        Surroundings { log, checkpoints, world, sinks: crate::sinks::sink, access: settings.doors.access.clone() },
    ))
}

pub(crate) async fn serve(flags: Flags) -> Result<()> {
    let mut settings = flags.resolve()?;
    let (dir, surroundings) = open(&settings).await?;
    let [rpc, zookeeper] = settings.doors.open().await?;
    let bridges = settings.bridges.open(&settings.doors).await?;
    settings.node.port = settings.doors.port;
    let node = Node::start(settings.node.clone(), dir, surroundings).await?;

    let (version, data) = (env!("CARGO_PKG_VERSION"), settings.data.display());
    let greeting = format!("Seiwal {version} keeps its data in {data}\n{}", bridges.describe(&settings.doors.host));
    let (mut serving, readiness) = (JoinSet::new(), Readiness::default());
    serving.spawn(bridges.serve(node.clone(), &settings, readiness.clone())?);
    let stopping = settings.doors.run(async {
        node.recovered().await;
        readiness.store(true, Ordering::Relaxed);
        greeting
    })?;
    let leave = async {
        stopping.await;
        readiness.store(false, Ordering::Relaxed);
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

async fn workshop(flags: Flags, may_refound: bool) -> Result<Workshop> {
    let settings = flags.resolve()?;
    let (dir, surroundings) = open(&settings).await?;
    let operator = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
    Ok(Workshop::open(settings.node, dir, surroundings, operator.as_deref().unwrap_or("someone"), may_refound).await?)
}

pub(crate) async fn adopt(flags: Flags, forced: &[String], skips_damage: bool) -> Result<()> {
    let mut workshop = workshop(flags, true).await?;
    let result = workshop.adopt(forced, skips_damage).await;
    workshop.report.iter().for_each(|line| println!("{line}"));
    if result.is_ok() && workshop.report.is_empty() {
        println!("the log matches the data directory; nothing to adopt");
    }
    Ok(result?)
}

pub(crate) async fn rebuild(flags: Flags, table: &str) -> Result<()> {
    let mut workshop = workshop(flags, false).await?;
    let result = workshop.rebuild(&TableName::parse(table)).await;
    workshop.report.iter().for_each(|line| println!("{line}"));
    Ok(result?)
}
