//! The figures of the doors as a Markdown table.

use std::fmt;

use super::{BATCH, Case, Door};
use crate::bench::system::System;
use crate::bench::value_name;

const HEADER: &str = "\
| Door | Request | System | Requests/s | ÷ HBase | Server CPU, µs/request | ÷ HBase | CPU by process, µs/request |
|---|---|---|--:|--:|--:|--:|---|
";

pub(super) struct Figure {
    pub(super) door: Door,
    pub(super) case: Case,
    pub(super) system: System,
    pub(super) per_second: f64,
    /// In microseconds for each request.
    pub(super) cpu_by_process: Vec<(String, f64)>,
}

impl Figure {
    fn cpu(&self) -> f64 {
        self.cpu_by_process.iter().map(|(_, micros)| micros).sum()
    }

    fn request(&self) -> String {
        match self.case {
            Case::Get => "get of 1 row".to_owned(),
            Case::Scan => format!("scan of {BATCH} rows"),
            Case::Put => "put of 1 row".to_owned(),
            Case::Puts => format!("put of {BATCH} rows"),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (door, request) = (value_name(&self.door), self.request());
        write!(f, "{}: {door}, {request}: {:.0}/s, {:.0} µs each", self.system, self.per_second, self.cpu())
    }
}

/// A ratio is to the HBase of the same durability.
pub(super) fn render(figures: &mut [Figure]) -> String {
    figures.sort_by_key(|figure| (figure.door, figure.case, figure.system));
    let row = |figure: &Figure| {
        let wanted = (figure.door, figure.case, figure.system.baseline());
        let baseline = figures.iter().find(|other| (other.door, other.case, Some(other.system)) == wanted);
        let ratio = |of: fn(&Figure) -> f64| baseline.map(|baseline| format!("{:.2}", of(figure) / of(baseline)));
        let by_process = figure.cpu_by_process.iter().map(|(name, micros)| format!("{name} {micros:.0}"));
        let cells = [
            value_name(&figure.door),
            figure.request(),
            figure.system.to_string(),
            format!("{:.0}", figure.per_second),
            ratio(|figure| figure.per_second).unwrap_or_default(),
            format!("{:.0}", figure.cpu()),
            ratio(Figure::cpu).unwrap_or_default(),
            by_process.collect::<Vec<_>>().join(", "),
        ];
        format!("| {} |\n", cells.join(" | "))
    };
    figures.iter().map(row).fold(HEADER.to_owned(), |table, row| table + &row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_to_the_same_door_and_request() {
        let figure = |door, case, system, cpu: f64| Figure {
            door,
            case,
            system,
            per_second: 1200.0 / cpu,
            cpu_by_process: vec![("node".into(), cpu - 1.0), ("log".into(), 1.0)],
        };
        let table = render(&mut [
            figure(Door::Rest, Case::Get, System::Hbase, 40.0),
            figure(Door::Rest, Case::Scan, System::Kafka, 20.0),
            figure(Door::Rest, Case::Get, System::Kafka, 10.0),
            figure(Door::Thrift1, Case::Get, System::Hbase, 60.0),
        ]);
        assert_eq!(
            table.strip_prefix(HEADER).unwrap(),
            "\
| thrift1 | get of 1 row | hbase | 20 |  | 60 |  | node 59, log 1 |
| rest | get of 1 row | kafka | 120 | 4.00 | 10 | 0.25 | node 9, log 1 |
| rest | get of 1 row | hbase | 30 |  | 40 |  | node 39, log 1 |
| rest | scan of 100 rows | kafka | 60 |  | 20 |  | node 19, log 1 |
"
        );
    }
}
