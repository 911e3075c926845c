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
use seiwal_client::Client;

use self::peer::Peer;
use self::target::Target;
use crate::connect::Connect;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tables to move [default: all of HBase's user tables]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// The RPC address of any HBase region server, of version 2.5 or later
    #[arg(long, value_name = "HOST:PORT")]
    from: String,
    /// Follow later writes too, which HBase is to send to this ZooKeeper view of Seiwal. In HBase it sets
    /// REPLICATION_SCOPE on the tables, and adds a replication peer
    #[arg(long, value_name = "HOST:PORT[,HOST:PORT]")]
    follow: Option<String>,
    /// Once the writers have stopped: if no row differs, remove that peer and end the move
    #[arg(long)]
    finish: bool,
    /// How long rows may go on differing before they are reported
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = humantime::parse_duration)]
    patience: Duration,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let source = Client::builder().cluster(&args.from).with_tags().connect().await;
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
    let peer = Peer::new(&source, &id, &targets, args.follow.as_deref())?;
    let state = peer.state().await.context("cannot list HBase's replication peers")?;
    let is_following = state.is_some() || args.follow.is_some();
    for target in &mut targets {
        // What was copied before a peer is added lacks the writes in between.
        let copied_under = state.map_or(if is_following { None } else { Some("") }, |_| Some(&peer.id));
        let prepared = target.prepare(copied_under, if is_following { &peer.id } else { "" }, args.finish).await;
        prepared.with_context(|| format!("table {}", target.name()))?;
    }
    if is_following && state.is_none() {
        peer.add(&targets).await.context("cannot have HBase queue its edits")?;
        println!("HBase queues its edits for the peer {}", peer.id);
    }
    for target in &targets {
        copy::run(&source, target).await.with_context(|| format!("cannot copy table {}", target.name()))?;
    }
    if is_following && state != Some(true) {
        peer.enable().await.context("cannot have HBase send its edits")?;
    }

    let (mut different, mut changing) = (0, 0);
    for target in &targets {
        let patience = if is_following { args.patience } else { Duration::ZERO };
        let tally = compare::run(&source, &here, target.name(), patience).await;
        let tally = tally.with_context(|| format!("cannot compare table {}", target.name()))?;
        (different, changing) = (different + tally.different, changing + tally.changing);
    }
    match () {
        () if different > 0 && is_following => {
            bail!("rows differ. If HBase is still sending its queue (see `status 'replication'` there), run this again")
        }
        () if different > 0 => bail!("rows differ. Tables that are being written to need --follow"),
        () if args.finish => {
            ensure!(changing == 0, "rows are still being written in HBase; stop the writers, and run this again");
            if is_following {
                peer.remove().await.context("cannot remove the peer from HBase")?;
            }
            for target in &targets {
                target.finish().await?;
            }
            println!("The move is finished. Point the applications here.");
        }
        () if is_following => {
            println!("HBase goes on sending its edits. Stop the writers, and run this again with --finish.");
        }
        () => println!("Run this again with --finish to end the move."),
    }
    Ok(())
}
