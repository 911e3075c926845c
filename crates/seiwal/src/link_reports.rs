//! How each link stands, for `seiwal link list` and `seiwal status`.

use anyhow::Result;
use bytesize::ByteSize;
use seiwal_model::{LinkReport, LinkReports};
use seiwal_wire::frame::Payload;
use serde::Serialize;

use crate::connect::Connect;
use crate::status::table;

/// One table's link to one partner.
#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) link: String,
    pub(crate) table: String,
    pub(crate) mode: String,
    pub(crate) peer: String,
    /// `here`, `peer` or `elsewhere`.
    pub(crate) home: &'static str,
    pub(crate) state: String,
    pub(crate) bytes_behind: u64,
    pub(crate) seconds_behind: f64,
    pub(crate) seconds_since_contact: Option<f64>,
    /// The age of the newest progress that has come from the peer.
    pub(crate) seconds_since_heard: Option<f64>,
    pub(crate) seeded_bytes: u64,
    pub(crate) stored_bytes: u64,
    pub(crate) stranded: u64,
    pub(crate) fault: Option<String>,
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

pub(crate) fn remark(
    Report { link, table, state, fault, stranded, seeded_bytes, stored_bytes, .. }: &Report,
) -> Option<String> {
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
