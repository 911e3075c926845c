//! One run of a workload, and what it cost the servers.

use std::fmt;

use anyhow::{Context, Result};

use super::system::{Running, System};
use super::ycsb::{Workload, Ycsb};
use seiwal_testkit::Usage;

/// The measured runs of one workload on one system. There is at least one.
pub(super) struct Series {
    pub(super) system: System,
    pub(super) workload: Workload,
    pub(super) samples: Vec<Sample>,
}

pub(super) struct Sample {
    /// Each server process's CPU time per operation, in microseconds.
    pub(super) cpu_by_process: Vec<(String, f64)>,
    pub(super) ops_per_second: f64,
    /// Absent for a load, whose operations return as soon as the client has buffered them.
    pub(super) p99_millis: Option<f64>,
    pub(super) disk_bytes_per_op: f64,
    /// All server processes together, at the end of the run.
    pub(super) resident_mib: f64,
}

impl Sample {
    /// All server processes' CPU time per operation, in microseconds.
    pub(super) fn cpu(&self) -> f64 {
        self.cpu_by_process.iter().map(|(_, micros)| micros).sum()
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let split: Vec<_> = self.cpu_by_process.iter().map(|(name, micros)| format!("{name} {micros:.1}")).collect();
        write!(f, "{:.1} µs/op ({}), {:.0} ops/s", self.cpu(), split.join(", "), self.ops_per_second)?;
        self.p99_millis.map_or(Ok(()), |p99| write!(f, ", p99 {p99:.1} ms"))
    }
}

/// Runs `workload` once. A load pays for its flush, but not for making the table or for checking it afterwards.
pub(super) fn sample(ycsb: &Ycsb, workload: Workload, system: System, running: &Running) -> Result<Sample> {
    let (quorum, pids, load) = (running.quorum(), running.pids(), workload == Workload::Load);
    let usages =
        || -> Result<Vec<_>> { pids.iter().map(|(name, pid)| Usage::of(*pid).context(name.clone())).collect() };

    if load {
        // Seiwal has its replicas whatever the table says.
        ycsb.create_table(&quorum, if system == System::HbaseReplicas { 2 } else { 1 })?;
    }
    let before = usages()?;
    let report = ycsb.run(&quorum, workload)?;
    if load {
        ycsb.flush_table(&quorum)?;
    }
    let after = usages()?;
    if load {
        ycsb.check_table(&quorum)?;
    }

    let per_op = |counter: fn(&Usage) -> u64| {
        let pairs = before.iter().zip(&after);
        pairs.map(move |(before, after)| (counter(after) - counter(before)) as f64 / report.operations as f64)
    };
    Ok(Sample {
        cpu_by_process: pids.into_iter().map(|(name, _)| name).zip(per_op(|usage| usage.cpu_micros)).collect(),
        ops_per_second: report.ops_per_second,
        p99_millis: (!load).then_some(report.p99_micros / 1000.0),
        disk_bytes_per_op: per_op(|usage| usage.written_bytes).sum(),
        resident_mib: after.iter().map(|usage| usage.resident_bytes).sum::<u64>() as f64 / f64::from(1 << 20),
    })
}
