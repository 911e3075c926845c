//! `seiwal migrate`.
//!
//! HBase queues its edits for a peer that is disabled. The rows are copied meanwhile, and the queue is then let through.
//! Every cell keeps its timestamp, so whatever arrives twice does no harm.

mod compare;
mod copy;
mod peer;
mod target;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::OptionFuture;
use seiwal_client::Client;

use self::peer::Peer;
use self::target::{Stage, Target};
use crate::connect::Connect;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tables to move [default: all of HBase's user tables]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// The RPC address of any HBase region server, of version 2.5 or later. With the --tls flags, put plain://
    /// before one that has no TLS
    #[arg(long, value_name = "HOST:PORT")]
    from: String,
    /// Follow later writes too, which HBase is to send to this ZooKeeper view of Seiwal. In HBase it sets
    /// REPLICATION_SCOPE on the tables, and adds a replication peer
    #[arg(long, value_name = "HOST:PORT[,HOST:PORT]")]
    follow: Option<String>,
    /// Once the writers have stopped: if no row differs, remove that peer and end the move
    #[arg(long)]
    finish: bool,
    /// How long rows may go on differing before they are reported, and how long --finish waits for the last edits
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = humantime::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let source = args.connect.builder()?.cluster(&args.from).with_tags().connect().await;
    let source = source.with_context(|| format!("no HBase region server answers at {} (see --from)", args.from))?;
    let here = args.connect.client().await?;
    let ((source_id, _), (id, is_seiwal)) = (source.raw_identity().await?, here.raw_identity().await?);
    ensure!(is_seiwal, "--connect must name Seiwal, and names HBase");
    ensure!(source_id != id, "--from and --connect name the same cluster");

    let names = if args.tables.is_empty() { source.admin().tables(None).await? } else { args.tables };
    let mut targets = Vec::<Target>::new();
    for name in &names {
        let target = Target::new(&source, &source_id, &here, name).await.with_context(|| format!("table {name}"))?;
        targets.retain(|known| known.name() != target.name());
        targets.push(target);
    }
    ensure!(!targets.is_empty(), "HBase has no user tables");
    let peer = Peer::find(&source, &id, &targets, args.follow.as_deref().filter(|_| !args.finish)).await?;
    if !args.finish {
        move_in(&source, &peer, &mut targets).await?;
        compare_all(&source, &peer, &targets, args.patience).await?;
        let step = if peer.is_wanted() { "HBase goes on sending its edits. Stop the writers, and run" } else { "Run" };
        println!("{step} this again with --finish to end the move.");
        return Ok(());
    }
    // An earlier run may have been interrupted after it had removed the peer.
    let is_clearing_up = !peer.is_wanted()
        && targets.iter().any(Target::is_verified)
        && targets.iter().all(|target| target.is_verified() || target.is_foreign());
    if !is_clearing_up {
        if let Some(missing) = targets.iter().find(|target| !target.exists()) {
            bail!("table {} has not been copied; run this without --finish first", missing.name());
        }
        move_in(&source, &peer, &mut targets).await?;
        // The copy is ahead of the queue, so rows can be alike while older edits are still on their way.
        let calm =
            async || OptionFuture::from(peer.is_wanted().then(|| peer.await_calm(args.patience))).await.transpose();
        let sent = calm().await?;
        let changing = compare_all(&source, &peer, &targets, args.patience).await?;
        ensure!(
            changing == 0 && calm().await? == sent,
            "rows are still being written in HBase; stop the writers, and run this again"
        );
        for target in &targets {
            target.save(Stage::Verified).await?;
        }
    }
    if peer.is_wanted() {
        peer.remove().await.context("cannot remove the peer from HBase")?;
    }
    for target in targets.iter().filter(|target| !target.is_foreign()) {
        target.finish().await?;
    }
    println!("The move is finished. Point the applications here.");
    Ok(())
}

/// Does whatever earlier runs have left undone.
async fn move_in(source: &Client, peer: &Peer, targets: &mut [Target]) -> Result<()> {
    let is_new = peer.is_wanted() && peer.state.is_none();
    if is_new {
        peer.check_others(targets)?;
    }
    for target in targets.iter_mut() {
        // What was copied before a peer is added lacks the writes in between.
        let prepared = target.prepare(if peer.is_wanted() { &peer.id } else { "" }, is_new).await;
        prepared.with_context(|| format!("table {}", target.name()))?;
    }
    if is_new {
        peer.add(targets).await.context("cannot have HBase queue its edits")?;
        println!("HBase queues its edits for the peer {}", peer.id);
    }
    for target in targets.iter() {
        copy::run(source, target).await.with_context(|| format!("cannot copy table {}", target.name()))?;
    }
    if peer.is_wanted() && peer.state != Some(true) {
        peer.enable().await.context("cannot have HBase send its edits")?;
    }
    Ok(())
}

/// Fails if any row differs. Returns how many were seen to be written meanwhile.
async fn compare_all(source: &Client, peer: &Peer, targets: &[Target], patience: Duration) -> Result<u64> {
    let (mut different, mut changing) = (0, 0);
    for target in targets {
        let patience = if peer.is_wanted() { patience } else { Duration::ZERO };
        let tally = compare::run(source, &target.client, target.name(), patience).await;
        let tally = tally.with_context(|| format!("cannot compare table {}", target.name()))?;
        (different, changing) = (different + tally.different, changing + tally.changing);
    }
    let advice = match peer.is_wanted() {
        true => "If HBase is still sending its queue (see `status 'replication'` there), run this again",
        false => "Tables that are being written to need --follow",
    };
    ensure!(different == 0, "rows differ. {advice}");
    Ok(changing)
}
