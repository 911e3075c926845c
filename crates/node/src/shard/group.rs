//! Group commit. A record costs far more than its bytes, so concurrent writes share one.
//!
//! The owner waits for as many writes as were in progress during its last record, but only briefly. A writer on its own
//! is thus never kept waiting, and a few writers no longer than it takes all of them to come back.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::{Request, Write};
use crate::Fault;

/// From the end of the last record. The timer rounds it up to a whole millisecond.
const LINGER: Duration = Duration::from_micros(600);
/// A group of this size is worth a record without waiting.
const ENOUGH_BYTES: usize = 128 << 10;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Group {
    pub(super) writes: Vec<Write>,
    pub(super) barriers: Vec<oneshot::Sender<Result<(), Fault>>>,
    pub(super) release: Option<oneshot::Sender<Result<(), Fault>>>,
    bytes: usize,
}

impl Group {
    fn add(&mut self, request: Request) {
        match request {
            Request::Write(write) => {
                self.bytes += write.share.bytes;
                self.writes.push(write);
            }
            Request::Barrier(reply) => self.barriers.push(reply),
            Request::Release(reply) => self.release = Some(reply),
            Request::Nudge => {}
        }
    }
}

pub(super) struct Inbox {
    requests: mpsc::UnboundedReceiver<Request>,
    /// The number of writes in the last group.
    last_writes: usize,
}

impl Inbox {
    pub(super) fn new(requests: mpsc::UnboundedReceiver<Request>) -> Self {
        Self { requests, last_writes: 0 }
    }

    /// Call it as soon as the last group has been answered.
    pub(super) async fn next(&mut self) -> Option<Group> {
        let (expected, deadline) = (self.last_writes + self.requests.len(), Instant::now() + LINGER);
        let mut group = Group::default();
        group.add(self.requests.recv().await?);
        let fill = async {
            while group.bytes < MOST_BYTES {
                let is_short = (1..expected).contains(&group.writes.len()) && group.bytes < ENOUGH_BYTES;
                match self.requests.try_recv().ok() {
                    Some(request) => group.add(request),
                    None if is_short => group.add(self.requests.recv().await?),
                    None => break,
                }
            }
            Some(())
        };
        let _ = timeout_at(deadline, fill).await;
        self.last_writes = group.writes.len();
        group.writes.retain(|write| !write.reply.is_closed());
        Some(group)
    }

    /// Drops every request that is waiting. Their callers then report the shard's fault.
    pub(super) fn turn_away(&mut self) {
        while self.requests.try_recv().is_ok() {}
    }
}
