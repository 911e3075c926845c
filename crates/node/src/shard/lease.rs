//! The time for which an owner may answer strong reads without asking the log.
//!
//! It is counted on the monotonic clock from the *sending* of the owner's latest record that took effect. A successor's
//! claim lies after that record, and the successor waits out a whole lease from when it has read it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

pub(super) const LENGTH: Duration = Duration::from_millis(500);

/// How long a successor waits for a lease of `length`: a twentieth more, for clocks that run at different rates.
pub(super) fn wait_for(length: Duration) -> Duration {
    if cfg!(feature = "without-lease-wait") { Duration::ZERO } else { length + length / 20 }
}

pub(super) enum Standing {
    Held,
    /// Held, and the caller is the one to ask for a renewal.
    Expiring,
    Lapsed,
}

pub(super) struct Lease {
    origin: Instant,
    /// Microseconds after `origin`.
    until: AtomicU64,
    is_renewal_wanted: AtomicBool,
}

impl Lease {
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), until: AtomicU64::new(0), is_renewal_wanted: AtomicBool::new(false) }
    }

    fn left(&self) -> Duration {
        let now = self.origin.elapsed().as_micros() as u64;
        Duration::from_micros(self.until.load(Ordering::Acquire).saturating_sub(now))
    }

    pub(super) fn is_held(&self) -> bool {
        !self.left().is_zero()
    }

    pub(super) fn check(&self) -> Standing {
        let left = self.left();
        if left.is_zero() {
            Standing::Lapsed
        } else if left < LENGTH / 2 && !self.is_renewal_wanted.swap(true, Ordering::Relaxed) {
            Standing::Expiring
        } else {
            Standing::Held
        }
    }

    pub(super) fn is_renewal_wanted(&self) -> bool {
        self.is_renewal_wanted.load(Ordering::Relaxed)
    }

    pub(super) fn renew(&self, sent: Instant) {
        self.until.fetch_max((sent + LENGTH - self.origin).as_micros() as u64, Ordering::Release);
        self.is_renewal_wanted.store(false, Ordering::Relaxed);
    }

    /// For a log that no other process can write.
    pub(super) fn hold_for_ever(&self) {
        self.until.store(u64::MAX, Ordering::Release);
    }

    pub(super) fn end(&self) {
        self.until.store(0, Ordering::Release);
    }
}
