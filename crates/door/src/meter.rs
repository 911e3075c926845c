//! Counts and times clients' calls, and logs the slow ones.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use seiwal_model::limits::LATENCY_BOUNDS_US;
use seiwal_model::{Calls, printable};
use seiwal_wire::Class;

use crate::{Reply, Request, Service, grants};

const KINDS: [&str; 5] = ["get", "mutate", "multi", "scan", "admin"];
/// How many slow calls are logged in a second. When one call is slow, thousands often are.
const MOST_LOGGED: u64 = 10;

#[derive(Default)]
#[repr(align(64))]
struct Tally {
    buckets: [AtomicU64; LATENCY_BOUNDS_US.len() + 1],
    micros: AtomicU64,
    failed: AtomicU64,
    denied: AtomicU64,
    slow: AtomicU64,
}

pub struct Meter {
    slow_after: Duration,
    tallies: [Tally; KINDS.len()],
    /// The second in which one was last logged, and how many came in it.
    logged: parking_lot::Mutex<(u64, u64)>,
}

impl Meter {
    pub(crate) fn new(slow_after: Duration) -> Self {
        Self { slow_after, tallies: Default::default(), logged: Default::default() }
    }

    /// Its place among the kinds. Calls between nodes are left out, since the first node has counted them.
    pub(crate) fn kind(request: &Request) -> Option<usize> {
        match (request.caller.service, &request.method[..]) {
            (Service::Peer | Service::Registry, _) => None,
            (Service::Client, b"Get") => Some(0),
            (Service::Client, b"Mutate") => Some(1),
            (Service::Client, b"Multi") => Some(2),
            (Service::Client, b"Scan") => Some(3),
            _ => Some(4),
        }
    }

    pub(crate) fn note(&self, kind: usize, request: &Request, from: &str, reply: &Reply, took: Duration) {
        let (tally, micros) = (&self.tallies[kind], took.as_micros() as u64);
        tally.buckets[LATENCY_BOUNDS_US.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
        tally.micros.fetch_add(micros, Relaxed);
        if let Err(exception) = reply {
            let count = if exception.class == Class::AccessDenied { &tally.denied } else { &tally.failed };
            count.fetch_add(1, Relaxed);
        }
        if took >= self.slow_after {
            tally.slow.fetch_add(1, Relaxed);
            self.log(request, from, reply, took);
        }
    }

    /// It names no row and no value.
    #[cold]
    fn log(&self, request: &Request, from: &str, reply: &Reply, took: Duration) {
        let (second, mut logged) = (seiwal_model::now_ms() / 1000, self.logged.lock());
        *logged = (second, if logged.0 == second { logged.1 + 1 } else { 1 });
        if logged.1 > MOST_LOGGED {
            return;
        }
        drop(logged);
        let size = |payload: &seiwal_wire::frame::Payload| payload.message.len() + payload.cells.len();
        tracing::warn!(
            method = printable(&request.method),
            on = grants::needs(request).ok().and_then(|needs| Some(needs.first()?.1.to_string())),
            user = &*request.user,
            from,
            ms = took.as_millis() as u64,
            request_bytes = size(&request.payload),
            reply_bytes = reply.as_ref().ok().map(size),
            error = reply.as_ref().err().map(|exception| exception.class.java_name()),
            "slow call"
        );
    }

    /// The totals since the start.
    pub fn read(&self) -> Vec<Calls> {
        let read = |(kind, tally): (&&str, &Tally)| Calls {
            kind: (*kind).to_owned(),
            buckets: tally.buckets.iter().map(|count| count.load(Relaxed)).collect(),
            micros: tally.micros.load(Relaxed),
            failed: tally.failed.load(Relaxed),
            denied: tally.denied.load(Relaxed),
            slow: tally.slow.load(Relaxed),
        };
        KINDS.iter().zip(&self.tallies).map(read).collect()
    }
}
