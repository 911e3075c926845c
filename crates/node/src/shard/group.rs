//! Group commit. A record costs far more than its bytes, so concurrent writes share one.
//!
//! The owner waits for as many writes as were in progress during its last record, but only briefly. A writer on its own
//! is thus never kept waiting, and a few writers no longer than it takes all of them to come back.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::{Answer, Request, Write, not_owner};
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
    pub(super) is_nudged: bool,
    bytes: usize,
}

impl Group {
    fn add(&mut self, request: Request) {
        match request {
            Request::Write(write) => {
                self.bytes += write.batch.bytes();
                self.writes.push(write);
            }
            Request::Barrier(reply) => self.barriers.push(reply),
            Request::Release(reply) => self.release = Some(reply),
            Request::Nudge => self.is_nudged = true,
        }
    }

    /// Sends its callers on to look for the owner.
    pub(super) fn decline(self) {
        self.writes.into_iter().for_each(|write| drop(write.reply.send(Ok(Answer::Declined(write.batch)))));
        self.barriers.into_iter().for_each(|reply| drop(reply.send(Err(not_owner()))));
        self.release.into_iter().for_each(|reply| drop(reply.send(Ok(()))));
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

    /// Call it as soon as the last group has been answered. If `other` ends before a request comes, that is returned.
    pub(super) async fn next<T>(&mut self, other: impl Future<Output = T>) -> Result<Group, T> {
        let (expected, deadline) = (self.last_writes + self.requests.len(), Instant::now() + LINGER);
        let mut group = Group::default();
        tokio::select! {
            biased;
            Some(request) = self.requests.recv() => group.add(request),
            other = other => return Err(other),
        }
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
        Ok(group)
    }

    /// Waits for a request and declines it. Dropping the future loses none.
    pub(super) async fn decline_next(&mut self) {
        let Some(request) = self.requests.recv().await else { return std::future::pending().await };
        let mut group = Group::default();
        group.add(request);
        group.decline();
    }

    pub(super) async fn decline_all(&mut self) -> Infallible {
        loop {
            self.decline_next().await;
        }
    }

    /// Drops every request that is waiting. Their callers then report the shard's fault.
    pub(super) fn turn_away(&mut self) {
        while self.requests.try_recv().is_ok() {}
    }
}
