//! `seiwal verify`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use seiwal_model::{TableName, VerifyCall, VerifyReply};
use seiwal_wire::frame::Payload;

use crate::connect::Connect;

/// For one page, repairs included.
const PATIENCE: Duration = Duration::from_secs(600);
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    table: String,
    /// Compare with the cluster at the other end of this link, and not with the table's replicas here
    #[arg(long, value_name = "NAME")]
    link: Option<String>,
    /// Make the rows that differ as this cluster's owner has them
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn run(Args { table, link, repair, connect }: Args) -> Result<()> {
    let (table, link) = (Some(TableName::parse(&table)), link.unwrap_or_default());
    let mut call = VerifyCall { table, link, repairs: repair, ..VerifyCall::default() };
    let (mut rows, mut differences, mut told, mut out) = (0, 0, Instant::now(), std::io::stdout());
    loop {
        let page: VerifyReply = connect.call_within(PATIENCE, "Verify", Payload::of(&call)).await?.decode()?;
        for difference in &page.differences {
            writeln!(out, "row '{}' differs in {}", difference.row.escape_ascii(), difference.place)?;
        }
        (rows, differences, call.start) = (rows + page.rows, differences + page.differences.len(), page.next);
        if call.start.is_empty() {
            break;
        }
        if told.elapsed() > PROGRESS_PERIOD {
            eprintln!("{rows} rows compared so far");
            told = Instant::now();
        }
    }
    writeln!(out, "{rows} rows compared, {differences} {}", if repair { "repaired" } else { "different" })?;
    ensure!(repair || differences == 0, "rows differ; --repair makes them as they are here");
    Ok(())
}
