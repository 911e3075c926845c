//! Runs YCSB's core workloads and reads its report.

use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use seiwal_testkit::{JavaClient, Tuning, run};

use super::Size;

const LOAD_THREADS: u32 = 8;

/// In the order in which they run: those that add rows come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Workload {
    /// Buffered inserts into a new table, and the flush after them
    Load,
    /// Half reads, half updates
    A,
    /// 95% reads, 5% updates
    B,
    /// Only reads
    C,
    /// Half reads, half read-modify-writes
    F,
    /// 95% reads of recent rows, 5% inserts
    D,
    /// 95% short scans, 5% inserts
    E,
}

impl Workload {
    /// Each kind of operation's share. Reads and updates are always named, because YCSB's defaults for them are not 0.
    fn proportions(self) -> &'static [(&'static str, f64)] {
        match self {
            Self::Load => &[],
            Self::A => &[("read", 0.5), ("update", 0.5)],
            Self::B => &[("read", 0.95), ("update", 0.05)],
            Self::C => &[("read", 1.0), ("update", 0.0)],
            Self::D => &[("read", 0.95), ("update", 0.0), ("insert", 0.05)],
            Self::E => &[("read", 0.0), ("update", 0.0), ("scan", 0.95), ("insert", 0.05)],
            Self::F => &[("read", 0.5), ("update", 0.0), ("readmodifywrite", 0.5)],
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::value_name(self))
    }
}

/// The Java client, with the benchmark's sizes.
pub(super) struct Ycsb {
    client: JavaClient,
    size: Size,
}

impl Ycsb {
    pub(super) fn compile(size: Size) -> Result<Self> {
        Ok(Self { client: super::java()?, size })
    }

    /// Replaces the table with an empty one.
    pub(super) fn create_table(&self, quorum: &str, replicas: u32) -> Result<()> {
        self.administer(&[quorum, "create", &replicas.to_string()]).context("cannot create the table")
    }

    pub(super) fn flush_table(&self, quorum: &str) -> Result<()> {
        self.administer(&[quorum, "flush"]).context("cannot flush the table")
    }

    /// Fails unless the table has every row and field of a load.
    pub(super) fn check_table(&self, quorum: &str) -> Result<()> {
        self.administer(&[quorum, "check", &self.size.rows.to_string()]).context("cannot read back what was loaded")
    }

    fn administer(&self, args: &[&str]) -> Result<()> {
        run(self.client.command("UserTable").args(args)).map(drop)
    }

    /// Runs `workload` once. Fails unless every operation succeeds.
    pub(super) fn run(&self, quorum: &str, workload: Workload) -> Result<Report> {
        let Size { rows, ops, threads, max_seconds } = self.size;
        let load = workload == Workload::Load;
        let operations = match workload {
            Workload::Load => rows.get(),
            Workload::E => ops.get().div_ceil(10),
            _ => ops.get(),
        };
        let mut properties = vec![
            "workload=site.ycsb.workloads.CoreWorkload".to_owned(),
            format!("quorum={quorum}"),
            format!("buffered={load}"),
            format!("recordcount={rows}"),
            format!("operationcount={operations}"),
            format!("threadcount={}", if load { LOAD_THREADS } else { threads.get() }),
            format!("requestdistribution={}", if workload == Workload::D { "latest" } else { "zipfian" }),
            "maxscanlength=100".to_owned(),
            format!("maxexecutiontime={max_seconds}"),
        ];
        properties.extend(workload.proportions().iter().map(|(kind, share)| format!("{kind}proportion={share}")));

        let mut command = self.client.clone().with_tuning(Tuning::Stock).command_with(&["-Xmx2g"], "site.ycsb.Client");
        command.args([if load { "-load" } else { "-t" }, "-db", "Binding"]);
        command.args(properties.iter().flat_map(|property| ["-p", property]));
        Report::parse(&run(&mut command)?, operations)
    }
}

/// What the client saw in one run.
#[derive(Debug, PartialEq)]
pub(super) struct Report {
    pub(super) operations: u64,
    pub(super) ops_per_second: f64,
    /// The 99th percentile of the slowest kind of operation.
    pub(super) p99_micros: f64,
}

impl Report {
    /// Reads lines such as `[READ], Return=OK, 500`. Fails unless exactly `operations` ran, and all succeeded.
    fn parse(text: &str, operations: u64) -> Result<Self> {
        let (mut succeeded, mut ops_per_second, mut p99_micros) = (0.0, None, 0.0);
        for line in text.lines() {
            let [kind, metric, value] = line.split(", ").collect::<Vec<_>>()[..] else { continue };
            let Ok(value) = value.parse::<f64>() else { continue };
            match (kind, metric) {
                ("[CLEANUP]", _) => {}
                ("[OVERALL]", "Throughput(ops/sec)") => ops_per_second = Some(value),
                // Each of these is also counted as a read and as an update.
                ("[READ-MODIFY-WRITE]", "Operations") => succeeded -= value,
                (_, "Return=OK") => succeeded += value,
                (_, "99thPercentileLatency(us)") => p99_micros = value.max(p99_micros),
                _ => ensure!(!metric.starts_with("Return="), "failed operations: {line}"),
            }
        }
        ensure!(succeeded == operations as f64, "{succeeded} of {operations} operations completed");
        Ok(Self { operations, ops_per_second: ops_per_second.context("YCSB reported no throughput")?, p99_micros })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "[OVERALL], Throughput(ops/sec), 250.5
[READ], 99thPercentileLatency(us), 700
[READ], Return=OK, 100
[READ-MODIFY-WRITE], Operations, 40
[READ-MODIFY-WRITE], 99thPercentileLatency(us), 1500
[CLEANUP], 99thPercentileLatency(us), 90000
[UPDATE], 99thPercentileLatency(us), 900
[UPDATE], Return=OK, 40
";

    #[test]
    fn a_read_modify_write_counts_once_and_cleanup_not_at_all() {
        let expected = Report { operations: 100, ops_per_second: 250.5, p99_micros: 1500.0 };
        assert_eq!(Report::parse(REPORT, 100).unwrap(), expected);
    }

    #[test]
    fn a_failed_or_missing_operation_voids_the_run() {
        let error = |text: &str, operations| Report::parse(text, operations).unwrap_err().to_string();
        assert_eq!(error(REPORT, 101), "100 of 101 operations completed");
        let failed = format!("{REPORT}[READ], Return=NOT_FOUND, 1\n");
        assert_eq!(error(&failed, 100), "failed operations: [READ], Return=NOT_FOUND, 1");
    }
}
