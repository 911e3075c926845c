//! `seiwal link` and `seiwal promote`.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use seiwal_model::steer_call::Verb;
use seiwal_model::{Link, LinkOrder, Stamp, SteerCall, StrandedList, TableName, link};
use seiwal_wire::frame::Payload;
use tokio::time::sleep;

use crate::connect::Connect;
use crate::link_reports::{remark, render, reports};

/// A namespace may have many tables.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create tables in another cluster, seed them, and keep the two alike
    Add(Add),
    /// Show each linked table's partners, and how far behind they are
    List {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connect: Connect,
    },
    /// Stop shipping to and from the link's other end; changes are kept for it
    Pause(Target),
    /// Undo `pause`
    Resume(Target),
    /// End the link. Each side keeps its table
    Remove(Target),
    /// Stop keeping changes for the link's other end. When it returns, its table is renamed and it is seeded anew
    Evict(Target),
    /// List the changes that arrived from a home after a forced promotion had replaced it
    Stranded {
        table: String,
        #[command(flatten)]
        connect: Connect,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Both take writes
    Mesh,
    /// The peer's own writes stay there
    OneWay,
    /// The peer refuses writes until it is promoted
    Failover,
}

#[derive(clap::Args)]
pub(crate) struct Add {
    name: String,
    /// The HBase RPC address of any of the other cluster's nodes
    #[arg(long, required = true, value_name = "HOST:PORT", value_delimiter = ',')]
    peer: Vec<String>,
    #[arg(long)]
    mode: Mode,
    /// May be given several times
    #[arg(long, required_unless_present = "namespace", conflicts_with = "namespace", value_delimiter = ',')]
    table: Vec<String>,
    /// All its tables, and those that are created later
    #[arg(long)]
    namespace: Option<String>,
    /// Where other clusters reach this one, if not at its nodes' own addresses
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    here: Vec<String>,
    /// Return without waiting for the seeding
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct Target {
    name: String,
    /// Only this table; may be given several times
    #[arg(long, value_delimiter = ',')]
    table: Vec<String>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct Promote {
    /// Only the tables of this link
    link: Option<String>,
    /// Only this table; may be given several times
    #[arg(long, value_delimiter = ',')]
    table: Vec<String>,
    /// Do not wait for the home. What it has not delivered is stranded until it returns
    #[arg(long)]
    force: bool,
    /// How long to try
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    connect: Connect,
}

fn names(tables: &[String]) -> Vec<TableName> {
    tables.iter().map(|table| TableName::parse(table.trim())).collect()
}

pub(crate) async fn run(command: Command) -> Result<()> {
    let (verb, Target { name, table, connect }) = match command {
        Command::Add(args) => return add(args).await,
        Command::List { json, connect } => {
            let reports = reports(&connect).await?;
            let text = if json { serde_json::to_string_pretty(&reports)? } else { render(&reports) };
            return Ok(writeln!(std::io::stdout(), "{text}")?);
        }
        Command::Stranded { table, connect } => return stranded(&table, &connect).await,
        Command::Pause(target) => (Verb::Pause, target),
        Command::Resume(target) => (Verb::Resume, target),
        Command::Remove(target) => (Verb::Remove, target),
        Command::Evict(target) => (Verb::Evict, target),
    };
    anyhow::ensure!(!name.is_empty(), "the link's name is empty");
    let call = SteerCall { verb: verb.into(), link: name, tables: names(&table), ..SteerCall::default() };
    connect.tell(PATIENCE, "Steer", Payload::of(&call)).await
}

pub(crate) async fn promote(Promote { link, table, force, timeout, connect }: Promote) -> Result<()> {
    let verb = if force { Verb::ForcePromote } else { Verb::Promote };
    let call =
        SteerCall { verb: verb.into(), link: link.unwrap_or_default(), tables: names(&table), ..SteerCall::default() };
    connect.tell(timeout.min(Duration::from_secs(24 * 3600)), "Steer", Payload::of(&call)).await
}

async fn add(Add { name, peer, mode, table, namespace, here, no_wait, connect }: Add) -> Result<()> {
    let mode = match mode {
        Mode::Mesh => link::Mode::Mesh,
        Mode::OneWay => link::Mode::OneWay,
        Mode::Failover => link::Mode::Failover,
    };
    let [peer, here] = [peer, here].map(|servers| servers.iter().map(|server| server.trim().to_owned()).collect());
    let link = Some(Link { name: name.clone(), mode: mode.into(), is_paused: false });
    let order = LinkOrder { link, peer, here, tables: names(&table), namespace: namespace.unwrap_or_default() };
    connect.tell(PATIENCE, "AddLink", Payload::of(&order)).await?;
    if no_wait {
        return Ok(());
    }
    for round in 1_u64.. {
        let reports = reports(&connect).await?;
        let seeding: Vec<_> =
            reports.iter().filter(|one| one.link == name && ["seeding", "unknown"].contains(&&*one.state)).collect();
        if seeding.is_empty() {
            break;
        }
        if round % 10 == 0 {
            seeding.into_iter().filter_map(remark).try_for_each(|line| writeln!(std::io::stdout(), "{line}"))?;
        }
        sleep(Duration::from_millis(200)).await;
    }
    if !reports(&connect).await?.iter().any(|one| one.link == name) {
        return Ok(());
    }
    let call = SteerCall { verb: Verb::Tell.into(), link: name, tables: order.tables, ..SteerCall::default() };
    connect.tell(PATIENCE, "Steer", Payload::of(&call)).await
}

async fn stranded(table: &str, connect: &Connect) -> Result<()> {
    let StrandedList { count, mut latest } =
        connect.call("Stranded", Payload::of(&TableName::parse(table))).await?.decode()?;
    latest.sort_by_key(|one| one.stamp);
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    for one in &latest {
        let time = humantime::format_rfc3339_millis(
            SystemTime::UNIX_EPOCH + Duration::from_millis(Stamp(one.stamp).ms() as u64),
        );
        let remark = match (one.is_conditional, one.is_contested) {
            (true, true) => ": CONFLICT, a conditional write, and written elsewhere too",
            (true, false) => ": a conditional write",
            (false, true) => ": written elsewhere too",
            (false, false) => "",
        };
        writeln!(out, "{time} row '{}' family '{}'{remark}", one.row.escape_ascii(), one.family.escape_ascii())?;
    }
    writeln!(out, "{count} stranded changes have merged, of which {} are listed", latest.len())?;
    Ok(out.flush()?)
}
