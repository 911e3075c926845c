//! How feeds are shown, in `seiwal feed list` and `seiwal status`.

use anyhow::Result;
use bytesize::ByteSize;
use seiwal_model::{FeedReport, FeedReports};
use seiwal_wire::frame::Payload;
use serde::Serialize;

use crate::connect::Connect;
use crate::status::table;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) name: String,
    pub(crate) table: String,
    pub(crate) sink: String,
    pub(crate) url: String,
    /// `backfilling`, `running`, `failing`, `paused`, `elsewhere` or `unknown`.
    pub(crate) state: String,
    pub(crate) bytes_behind: u64,
    /// The age of the oldest change that the sink lacks.
    pub(crate) ms_behind: u64,
    pub(crate) set_aside: u64,
    pub(crate) fault: Option<String>,
}

pub(crate) async fn reports(connect: &Connect) -> Result<Vec<Report>> {
    let FeedReports { reports } = connect.call("Feeds", Payload::default()).await?.decode()?;
    let describe = |FeedReport { table, feed, state, bytes_behind, ms_behind, set_aside, fault }| {
        let (feed, table) = (feed.unwrap_or_default(), table.unwrap_or_default().to_string());
        let (sink, fault) = (feed.sink().to_string(), Some(fault).filter(|fault| !fault.is_empty()));
        Report { name: feed.name, table, sink, url: feed.url, state, bytes_behind, ms_behind, set_aside, fault }
    };
    Ok(reports.into_iter().map(describe).collect())
}

pub(crate) fn render(reports: &[Report]) -> String {
    if reports.is_empty() {
        return "There are no feeds.".to_owned();
    }
    let rows = reports.iter().map(|one| {
        let lag = [ByteSize(one.bytes_behind).to_string(), format!("{:.1} s", one.ms_behind as f64 / 1e3)];
        let about = [&one.name, &one.table, &one.sink, &one.state].map(String::clone);
        [&about[..], &lag, &[one.set_aside.to_string(), one.url.clone()]].concat()
    });
    let faults = reports
        .iter()
        .filter_map(|one| Some(format!("\nFeed {}: {}", one.name, one.fault.as_ref()?.replace(char::is_control, " "))));
    table(&["FEED", "TABLE", "SINK", "STATE", "BEHIND", "LAG", "SET ASIDE", "TO"], rows) + &faults.collect::<String>()
}
