//! Passes librdkafka's log lines to `tracing`.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// In an outage every client repeats the same complaint. Within this time of a warning, more are debug lines.
const QUIET: Duration = Duration::from_secs(30);

/// `level` is a syslog severity.
pub(super) fn forward(level: i32, line: &str) {
    match level {
        ..=2 => tracing::error!(target: "kafka", "{line}"),
        3..=4 if may_warn() => tracing::warn!(target: "kafka", "{line}"),
        _ => tracing::debug!(target: "kafka", "{line}"),
    }
}

fn may_warn() -> bool {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    let due = last.is_none_or(|last| last.elapsed() >= QUIET);
    if due {
        *last = Some(Instant::now());
    }
    due
}
