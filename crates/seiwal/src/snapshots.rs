//! `seiwal snapshot`.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use seiwal_client::{Admin, Snapshot};

use crate::connect::Connect;
use crate::status::table;

pub(crate) const PATIENCE: Duration = Duration::from_hours(7 * 24);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Keep a table as it is, or as it was
    Create {
        name: String,
        #[arg(long)]
        table: String,
        /// A time that the table's seiwal.history covers, such as 2027-01-09T14:03:59Z or '10m ago'
        #[arg(long, value_name = "TIME", value_parser = moment)]
        at: Option<SystemTime>,
        #[command(flatten)]
        connect: Connect,
    },
    /// List the snapshots, with the URLs by which other clusters can restore them
    List(Connect),
    /// Make a new table of a snapshot, or replace one that is disabled
    Restore {
        /// Its name, or its URL
        snapshot: String,
        #[arg(long)]
        table: String,
        #[command(flatten)]
        connect: Connect,
    },
    /// Delete a snapshot's files
    Delete {
        name: String,
        #[command(flatten)]
        connect: Connect,
    },
}

/// A time without a zone is refused, since an hour's error would go unnoticed.
fn moment(text: &str) -> Result<SystemTime> {
    let moment = match text.trim().strip_suffix("ago") {
        Some(age) => humantime::parse_duration(age.trim()).ok().and_then(|age| SystemTime::now().checked_sub(age)),
        None => chrono::DateTime::parse_from_rfc3339(text.trim()).ok().map(Into::into),
    };
    moment.context(
        "it takes a time with its zone, such as 2027-01-09T14:03:59Z or 2027-01-09T15:03:59+01:00, or '10m ago'",
    )
}

pub(crate) fn render(snapshots: &[Snapshot]) -> String {
    let rows = snapshots.iter().map(|Snapshot { name, table, time, bytes, url }| {
        let (time, size) = (humantime::format_rfc3339_millis(*time).to_string(), ByteSize(*bytes).to_string());
        vec![name.clone(), table.clone(), time, size, url.clone()]
    });
    table(&["SNAPSHOT", "TABLE", "AS OF", "SIZE", "URL"], rows)
}

async fn admin(connect: &Connect) -> Result<Admin> {
    Ok(connect.client().await?.with_timeout(PATIENCE).admin())
}

pub(crate) async fn run(command: Command) -> Result<()> {
    let text = match command {
        Command::Create { name, table, at, connect } => {
            let admin = admin(&connect).await?;
            admin.snapshot(&name, &table, at).await?;
            // Listing needs a wider grant.
            match admin.snapshots().await {
                Ok(all) => render(&Vec::from_iter(all.into_iter().filter(|one| one.name == name))),
                Err(_) => format!("The snapshot {name} is taken."),
            }
        }
        Command::List(connect) => render(&connect.client().await?.admin().snapshots().await?),
        Command::Restore { snapshot, table, connect } => {
            let admin = admin(&connect).await?;
            admin.restore_snapshot(&snapshot, &table).await?;
            let rest = if admin.is_enabled(&table).await? { "" } else { ", and is still disabled" };
            format!("The table {table} has the snapshot's rows{rest}.")
        }
        Command::Delete { name, connect } => {
            admin(&connect).await?.delete_snapshot(&name).await?;
            format!("The snapshot {name} is deleted.")
        }
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
