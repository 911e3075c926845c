//! What a process has used so far, from `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// The unit of the times in `/proc`, which Linux fixes whatever the kernel's own tick is.
const MICROS_PER_TICK: u64 = 10_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Usage {
    /// User and system time of all threads, ended ones included.
    pub cpu_micros: u64,
    /// Bytes that the process has caused to be sent to storage.
    pub written_bytes: u64,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let read = |file| {
            let path = format!("/proc/{pid}/{file}");
            fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
        };
        Self::parse(&read("stat")?, &read("io")?, &read("status")?).with_context(|| format!("process {pid} has ended"))
    }

    fn parse(stat: &str, io: &str, status: &str) -> Option<Self> {
        // The command's name may hold spaces and brackets. `utime` and `stime` are the 12th and 13th fields after it.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = times.map(|time| time.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Self {
            cpu_micros: ticks * MICROS_PER_TICK,
            written_bytes: counter(io, "write_bytes:")?,
            resident_bytes: counter(status, "VmRSS:")? * 1024,
            peak_resident_bytes: counter(status, "VmHWM:")? * 1024,
        })
    }
}

fn counter(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_counters_of_a_live_process_only() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 30 5 6 20 0 1 0";
        let io = "wchar: 9\ncancelled_write_bytes: 1\nwrite_bytes: 4096\n";
        assert_eq!(
            Usage::parse(stat, io, "VmHWM:\t 9 kB\nVmRSS:\t 2 kB\n"),
            Some(Usage { cpu_micros: 1_500_000, written_bytes: 4096, resident_bytes: 2048, peak_resident_bytes: 9216 })
        );
        assert_eq!(Usage::parse(stat, io, "State:\tZ (zombie)\n"), None);
    }
}
