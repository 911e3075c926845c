//! `seiwal doctor` and `seiwal site`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use seiwal_model::finding::Level;
use seiwal_model::{Diagnosis, Outage};
use seiwal_wire::frame::Payload;

use crate::connect::Connect;

/// A log that has just lost a site can take this long to answer.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Let the tables that are in a lost site and one other go on without it, until it returns
    Degrade {
        #[arg(value_name = "LOST-SITE")]
        site: String,
        #[command(flatten)]
        connect: Connect,
    },
}

pub(crate) async fn run(Command::Degrade { site, connect }: Command) -> Result<()> {
    connect.call_within(PATIENCE, "Degrade", Payload::of(&Outage { site: site.clone(), ..Outage::default() })).await?;
    let text = "Writes are in one site only until it returns and catches up; `seiwal status` shows when.";
    Ok(writeln!(std::io::stdout(), "Going on without site {site}. {text}")?)
}

pub(crate) async fn doctor(connect: Connect) -> Result<()> {
    let Diagnosis { findings } = connect.call_within(PATIENCE, "Doctor", Payload::default()).await?.decode()?;
    let mut out = std::io::stdout().lock();
    for section in findings.chunk_by(|one, other| one.subject == other.subject) {
        writeln!(out, "{}", section[0].subject)?;
        for finding in section {
            let word = if finding.level() == Level::Fine { "" } else { finding.level().as_str_name() };
            writeln!(out, "  {word:7}  {}", finding.text)?;
        }
    }
    ensure!(findings.iter().all(|finding| finding.level() != Level::Fault), "the deployment has faults");
    Ok(())
}
