//! The results as a Markdown table.

use super::measure::{Sample, Series};
use super::spread::Spread;

const HEADER: &str = "\
| Workload | System | Server CPU, µs/op | CPU ÷ HBase | ops/s | ops/s ÷ HBase | p99, ms | Disk bytes/op | RSS, MiB | CPU by process, µs/op |
|---|---|--:|--:|--:|--:|--:|--:|--:|---|
";

/// One row for each series, grouped by workload. A ratio is of medians, to the HBase of the same durability.
pub(super) fn render(results: &[Series]) -> String {
    let mut rows: Vec<_> = results.iter().collect();
    rows.sort_by_key(|series| (series.workload, series.system));
    rows.into_iter().fold(HEADER.to_owned(), |table, series| table + &row(series, results))
}

fn row(series: &Series, results: &[Series]) -> String {
    let baseline = results
        .iter()
        .find(|other| other.workload == series.workload && Some(other.system) == series.system.baseline());
    let ratio = |figure: fn(&Sample) -> f64| {
        let ratio = |baseline| spread(series, figure).median / spread(baseline, figure).median;
        baseline.map(|baseline| format!("{:.2}", ratio(baseline))).unwrap_or_default()
    };
    let first = &series.samples[0];
    let p99 = first.p99_millis.map(|_| spread(series, |sample| sample.p99_millis.unwrap_or(f64::NAN)).show(1));
    let by_process = first
        .cpu_by_process
        .iter()
        .enumerate()
        .map(|(i, (name, _))| format!("{name} {:.1}", spread(series, |sample| sample.cpu_by_process[i].1).median));
    let cells = [
        series.workload.to_string(),
        series.system.to_string(),
        spread(series, Sample::cpu).show(1),
        ratio(Sample::cpu),
        spread(series, |sample| sample.ops_per_second).show(0),
        ratio(|sample| sample.ops_per_second),
        p99.unwrap_or_default(),
        spread(series, |sample| sample.disk_bytes_per_op).show(0),
        spread(series, |sample| sample.resident_mib).show(0),
        by_process.collect::<Vec<_>>().join(", "),
    ];
    format!("| {} |\n", cells.join(" | "))
}

fn spread(series: &Series, figure: impl Fn(&Sample) -> f64) -> Spread {
    Spread::of(series.samples.iter().map(figure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::system::System;
    use crate::bench::ycsb::Workload;

    fn series(system: System, workload: Workload, cpu: &[f64]) -> Series {
        let sample = |&cpu: &f64| Sample {
            cpu_by_process: vec![("node".into(), cpu - 1.0), ("log".into(), 1.0)],
            ops_per_second: 1200.0 / cpu,
            p99_millis: (workload != Workload::Load).then_some(2.0),
            disk_bytes_per_op: 300.0,
            resident_mib: 64.0,
        };
        Series { system, workload, samples: cpu.iter().map(sample).collect() }
    }

    #[test]
    fn seiwal_is_compared_with_the_hbase_of_the_same_durability_and_workload() {
        let table = render(&[
            series(System::Embedded, Workload::A, &[60.0, 20.0, 30.0]),
            series(System::Kafka, Workload::A, &[20.0, 40.0]),
            series(System::Kafka, Workload::Load, &[10.0]),
            series(System::Hbase, Workload::A, &[60.0]),
            series(System::HbaseHsync, Workload::A, &[120.0]),
        ]);
        assert_eq!(
            table.strip_prefix(HEADER).unwrap(),
            "\
| load | kafka | 10.0 |  | 120 |  |  | 300 | 64 | node 9.0, log 1.0 |
| a | embedded | 30.0 (20.0–60.0) | 0.25 | 40 (20–60) | 4.00 | 2.0 | 300 | 64 | node 29.0, log 1.0 |
| a | hbase-hsync | 120.0 |  | 10 |  | 2.0 | 300 | 64 | node 119.0, log 1.0 |
| a | kafka | 30.0 (20.0–40.0) | 0.50 | 45 (30–60) | 2.25 | 2.0 | 300 | 64 | node 29.0, log 1.0 |
| a | hbase | 60.0 |  | 20 |  | 2.0 | 300 | 64 | node 59.0, log 1.0 |
"
        );
    }
}
