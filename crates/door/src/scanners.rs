//! The scanners that are open between calls.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

use crate::Request;

/// Each holds a snapshot and up to a reply's worth of cells.
const MOST_SCANNERS: usize = 20_000;

type Key = (u64, Arc<str>);

pub struct Scanners<S> {
    pub lease: Duration,
    /// By id and user, with the time at which each expires. One that is in use is not here.
    idle: Mutex<HashMap<Key, (S, Instant)>>,
}

/// What a Scan call is about.
pub enum Subject<'c, S> {
    New {
        id: u64,
        region: &'c pb::RegionRef,
        scan: &'c pb::Scan,
    },
    /// To be [put](Scanners::put) back if it stays open.
    Open(u64, S),
    /// The call only closes it, and gets this reply.
    Closed(Option<S>, Payload),
}

impl<S> Scanners<S> {
    pub fn new(lease: Duration) -> Self {
        Self { lease, idle: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.idle.lock().len()
    }

    pub fn find<'c>(&self, request: &Request, call: &'c pb::ScanCall) -> Result<Subject<'c, S>, Exception> {
        match (call.scanner, &call.region, &call.scan) {
            (Some(id), ..) if call.close() && call.results() == 0 => {
                let reply = pb::ScanReply { scanner: Some(id), more: Some(false), ..Default::default() };
                Ok(Subject::Closed(self.take(request, id).ok(), Payload::of(&reply)))
            }
            (Some(id), ..) => Ok(Subject::Open(id, self.take(request, id)?)),
            _ if self.count() >= MOST_SCANNERS => {
                Err(Class::TooBusy.because(format!("{MOST_SCANNERS} scanners are open")))
            }
            // The id is random, so that one from before a restart is not mistaken for it.
            (None, Some(region), Some(scan)) => Ok(Subject::New { id: fastrand::u64(1..1 << 63), region, scan }),
            _ => Err(Exception::invalid("a Scan call needs a scanner's id, or a region and a scan")),
        }
    }

    /// A scanner that has ended is unknown too. An empty reply instead would hide the loss of its last one.
    fn take(&self, request: &Request, id: u64) -> Result<S, Exception> {
        let found = self.idle.lock().remove(&(id, request.user.clone())).filter(|(_, expiry)| Instant::now() < *expiry);
        let unknown = || Class::UnknownScanner.because(format!("scanner {id} has ended, or its lease has expired"));
        found.map(|(scanner, _)| scanner).ok_or_else(unknown)
    }

    pub fn put(&self, request: &Request, id: u64, scanner: S) {
        self.idle.lock().insert((id, request.user.clone()), (scanner, Instant::now() + self.lease));
    }

    /// Waits until some have expired, and takes them out.
    pub async fn expired(&self) -> Vec<S> {
        loop {
            tokio::time::sleep(self.lease / 4).await;
            let now = Instant::now();
            let expired: Vec<_> =
                self.idle.lock().extract_if(|_, (_, expiry)| *expiry <= now).map(|(_, (scanner, _))| scanner).collect();
            if !expired.is_empty() {
                return expired;
            }
        }
    }
}
