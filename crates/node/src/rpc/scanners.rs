//! The scanners that are open between calls.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use seiwal_wire::{Class, Exception};
use tokio::time::Instant;

use super::scan::Open;
use crate::runtime::offload;

/// Each holds a snapshot and up to a reply's worth of cells.
const MOST_SCANNERS: usize = 20_000;

pub(crate) struct Scanners {
    pub(super) lease: Duration,
    /// With the time at which each expires. One that is in use is not here.
    idle: Mutex<HashMap<u64, (Open, Instant)>>,
}

impl Scanners {
    pub(crate) fn new(lease: Duration) -> Self {
        Self { lease, idle: Mutex::default() }
    }

    /// An id for a new scanner. It is random, so that one from before a restart is not mistaken for it.
    pub(super) fn new_id(&self) -> Result<u64, Exception> {
        if self.idle.lock().len() >= MOST_SCANNERS {
            return Err(Class::TooBusy.because(format!("{MOST_SCANNERS} scanners are open")));
        }
        Ok(fastrand::u64(1..1 << 63))
    }

    /// A scanner that has ended is unknown too. An empty reply instead would hide the loss of its last one.
    pub(super) fn take(&self, id: u64) -> Result<Open, Exception> {
        let found = self.idle.lock().remove(&id).filter(|(_, expiry)| Instant::now() < *expiry);
        let unknown = || Class::UnknownScanner.because(format!("scanner {id} has ended, or its lease has expired"));
        found.map(|(scanner, _)| scanner).ok_or_else(unknown)
    }

    pub(super) fn put(&self, id: u64, scanner: Open) {
        self.idle.lock().insert(id, (scanner, Instant::now() + self.lease));
    }

    pub(crate) async fn expire(&self) {
        loop {
            tokio::time::sleep(self.lease / 4).await;
            let now = Instant::now();
            let expired: Vec<_> = self.idle.lock().extract_if(|_, (_, expiry)| *expiry <= now).collect();
            if !expired.is_empty() {
                // The last scanner of a deleted table closes its database.
                offload(move || drop(expired)).await;
            }
        }
    }
}
