//! `seiwal watch`.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use anyhow::{Result, anyhow};
use seiwal_client::Error;
use seiwal_model::{Changes, ChangesCall, TableName};
use seiwal_wire::frame::Payload;
use tokio::time::{Instant, sleep};

use crate::connect::Connect;

const RENEWAL_PERIOD: Duration = Duration::from_secs(10);
/// The least time between two reads, unless it is behind.
const SPACING: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Args {
    table: String,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn run(Args { table, connect }: Args) -> Result<()> {
    let (name, mut renewed) = (Some(TableName::parse(&table)), None::<Instant>);
    let mut call = ChangesCall { table: name, most_bytes: 1 << 20, ..ChangesCall::default() };
    loop {
        call.renews = renewed.is_none_or(|renewed| renewed.elapsed() >= RENEWAL_PERIOD);
        let batch: Changes = match connect.call("Changes", Payload::of(&call)).await {
            Err(error) if error.downcast_ref().and_then(Error::class).is_some_and(|class| class.is_retried()) => {
                sleep(SPACING).await;
                continue;
            }
            reply => reply?.decode()?,
        };
        if renewed.is_none() {
            eprintln!("Watching {table}. Each change is a line of JSON.");
        }
        renewed = if call.renews { Some(Instant::now()) } else { renewed };
        let mut lines = Vec::new();
        for event in &batch.events {
            lines.extend(seiwal_feeds::json::change(event, None).map_err(|problem| anyhow!(problem))?);
            lines.push(b'\n');
        }
        match std::io::stdout().write_all(&lines) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        }
        (call.position, call.patience_ms) = (batch.position, if batch.is_behind { 0 } else { 2000 });
        if !batch.is_behind {
            sleep(SPACING).await;
        }
    }
}
