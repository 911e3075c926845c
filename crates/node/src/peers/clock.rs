//! Keeps one wrong wall clock from dragging shards into the future, which would expire their cells for good.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

/// How far this node's clock may be ahead of all others.
const MOST_SKEW: Duration = Duration::from_secs(30);

/// The latest time that this node will believe. It moves with the monotonic clock, so a jump is caught at once.
pub(super) struct Ceiling {
    origin: Instant,
    /// Its height at `origin`.
    ms: AtomicU64,
}

impl Ceiling {
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), ms: AtomicU64::new(u64::MAX) }
    }

    /// Takes the clocks of all nodes. One other alone sets no limit, since it may be the wrong one. But nodes that
    /// leave do not clear a clock that they have shown to be wrong.
    pub(super) fn follow(&self, own_ms: u64, others_ms: &[u64]) {
        let latest = others_ms.iter().max().filter(|_| others_ms.len() > 1);
        if latest.is_none() && self.cap(own_ms) < own_ms {
            return;
        }
        let height = latest.map(|ms| ms.saturating_add(MOST_SKEW.as_millis() as u64).saturating_sub(self.age_ms()));
        self.ms.store(height.unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    pub(super) fn cap(&self, clock_ms: u64) -> u64 {
        match self.ms.load(Ordering::Relaxed) {
            height if clock_ms <= height => clock_ms,
            height => clock_ms.min(height + self.age_ms()),
        }
    }

    fn age_ms(&self) -> u64 {
        self.origin.elapsed().as_millis() as u64
    }
}
