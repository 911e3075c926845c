//! `seiwal link` and `seiwal promote`.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytesize::ByteSize;
use seiwal_model::steer_call::Verb;
use seiwal_model::{Link, LinkOrder, LinkReport, LinkReports, Notes, Stamp, SteerCall, StrandedList, TableName, link};
use seiwal_wire::frame::Payload;
use serde::Serialize;
use tokio::time::sleep;

use crate::connect::Connect;
use crate::status::table;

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

/// One table's link to one partner.
#[derive(Serialize)]
pub(crate) struct Report {
    link: String,
    table: String,
    mode: String,
    peer: String,
    /// `here`, `peer` or `elsewhere`.
    home: &'static str,
    state: String,
    bytes_behind: u64,
    seconds_behind: f64,
    seconds_since_contact: Option<f64>,
    /// The age of the newest progress that has come from the peer.
    seconds_since_heard: Option<f64>,
    seeded_bytes: u64,
    stored_bytes: u64,
    stranded: u64,
    fault: Option<String>,
}

impl From<LinkReport> for Report {
    fn from(report: LinkReport) -> Self {
        let seconds = |ms| ms as f64 / 1e3;
        Self {
            mode: report.mode().to_string(),
            link: report.name,
            table: report.table.unwrap_or_default().to_string(),
            peer: report.partner.unwrap_or_default().servers.join(","),
            home: if report.is_here_home {
                "here"
            } else if report.is_partner_home {
                "peer"
            } else {
                "elsewhere"
            },
            state: report.state,
            bytes_behind: report.bytes_behind,
            seconds_behind: seconds(report.ms_behind),
            seconds_since_contact: report.ms_since_contact.map(seconds),
            seconds_since_heard: report.ms_since_heard.map(seconds),
            seeded_bytes: report.seeded_bytes,
            stored_bytes: report.stored_bytes,
            stranded: report.stranded,
            fault: Some(report.fault).filter(|fault| !fault.is_empty()),
        }
    }
}

pub(crate) async fn reports(connect: &Connect) -> Result<Vec<Report>> {
    let LinkReports { reports } = connect.call("Links", Payload::default()).await?.decode()?;
    Ok(reports.into_iter().map(Report::from).collect())
}

/// A table, and below it whatever needs an operator's eye.
pub(crate) fn render(reports: &[Report]) -> String {
    let age = |seconds: Option<f64>| seconds.map_or("-".to_owned(), |seconds| format!("{seconds:.1} s"));
    let rows = reports.iter().map(|one| {
        let words = [&one.link, &one.table, &one.mode, &one.peer, one.home, &one.state].map(str::to_owned);
        let ages = [Some(one.seconds_behind), one.seconds_since_contact, one.seconds_since_heard].map(age);
        [&words[..], &[ByteSize(one.bytes_behind).to_string()], &ages].concat()
    });
    let header = ["LINK", "TABLE", "MODE", "PEER", "HOME", "STATE", "UNSENT", "BEHIND", "CONTACT", "HEARD"];
    [table(&header, rows)].into_iter().chain(reports.iter().filter_map(remark)).collect::<Vec<_>>().join("\n")
}

fn remark(Report { link, table, state, fault, stranded, seeded_bytes, stored_bytes, .. }: &Report) -> Option<String> {
    let cause = fault.as_ref().map_or(String::new(), |fault| format!(": {fault}"));
    let text = match &state[..] {
        "seeding" => format!(
            "seeding, {} so far of a table that takes {}{cause}",
            ByteSize(*seeded_bytes),
            ByteSize(*stored_bytes)
        ),
        "down" | "unknown" => format!("{state}{cause}"),
        _ if *stranded > 0 => {
            format!("{stranded} stranded changes have merged; `seiwal link stranded {table}` lists them")
        }
        _ => return None,
    };
    Some(format!("Link {link}, table {table}: {text}"))
}

fn names(tables: &[String]) -> Vec<TableName> {
    tables.iter().map(|table| TableName::parse(table.trim())).collect()
}

async fn tell(connect: &Connect, patience: Duration, method: &'static str, call: Payload) -> Result<()> {
    let Notes { lines } = connect.call_within(patience, method, call).await?.decode()?;
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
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
    tell(&connect, PATIENCE, "Steer", Payload::of(&call)).await
}

pub(crate) async fn promote(Promote { link, table, force, timeout, connect }: Promote) -> Result<()> {
    let verb = if force { Verb::ForcePromote } else { Verb::Promote };
    let call =
        SteerCall { verb: verb.into(), link: link.unwrap_or_default(), tables: names(&table), ..SteerCall::default() };
    tell(&connect, timeout.min(Duration::from_secs(24 * 3600)), "Steer", Payload::of(&call)).await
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
    tell(&connect, PATIENCE, "AddLink", Payload::of(&order)).await?;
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
    tell(&connect, PATIENCE, "Steer", Payload::of(&call)).await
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
