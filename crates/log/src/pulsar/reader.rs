//! Follows a topic through a subscription that the broker does not keep.
//!
//! Pulsar moves a reader past deleted entries without a word, and its positions jump at each new ledger. So at every
//! jump the reader asks what the topic holds, and goes on only if nothing lay between.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::brokers::Use;
use super::connection::Member;
use super::frame::{self, Body, pb};
use super::topic::Topic;
use crate::task::PATIENCE;
use crate::{Entry, Error, Position, Reader};

/// About this much is asked of the broker ahead, and as much again may wait for the caller.
const AHEAD_BYTES: usize = 1 << 20;
const MOST_PERMITS: usize = 500;
const RETRY: Duration = Duration::from_millis(50);

type Fetched = Result<(Entry, OwnedSemaphorePermit), Error>;

pub(super) struct PulsarReader {
    fetched: mpsc::UnboundedReceiver<Fetched>,
    failure: Option<Error>,
    task: AbortHandle,
}

impl PulsarReader {
    pub(super) fn start(topic: Arc<Topic>, next: Position) -> Self {
        let (out, fetched) = mpsc::unbounded_channel();
        let mut fetcher = Fetcher { topic, next, out, room: Arc::new(Semaphore::new(AHEAD_BYTES)) };
        let task = tokio::spawn(async move {
            loop {
                match fetcher.follow().await {
                    Err(Error::Unavailable(cause)) => tracing::debug!("{}: {cause}", fetcher.topic.name.url),
                    Err(error) => return drop(fetcher.out.send(Err(error))),
                }
                sleep(RETRY).await;
            }
        });
        Self { fetched, failure: None, task: task.abort_handle() }
    }
}

#[async_trait]
impl Reader for PulsarReader {
    async fn next(&mut self) -> Result<Entry, Error> {
        match self.fetched.recv().await {
            Some(Ok((entry, _))) => Ok(entry),
            Some(Err(error)) => Err(self.failure.insert(error).clone()),
            None => {
                Err(self.failure.clone().unwrap_or_else(|| Error::Unavailable("the reader was stopped".to_owned())))
            }
        }
    }
}

impl Drop for PulsarReader {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Fetcher {
    topic: Arc<Topic>,
    /// Everything before it has been passed on.
    next: Position,
    out: mpsc::UnboundedSender<Fetched>,
    room: Arc<Semaphore>,
}

impl Fetcher {
    /// Reads through one subscription, for as long as that lasts.
    async fn follow(&mut self) -> Result<Infallible, Error> {
        let silent = |_| Error::Unavailable("the broker does not answer".to_owned());
        let mut member = timeout(PATIENCE, self.subscribe()).await.map_err(silent)??;
        let (mut permits, mut typical_bytes) = (0, AHEAD_BYTES / 4);
        loop {
            let window = (AHEAD_BYTES / typical_bytes.max(1)).clamp(2, MOST_PERMITS) as i64;
            if permits <= window / 2 {
                member
                    .connection
                    .tell(Body::Grant(pb::Grant { consumer: member.id, permits: (window - permits) as u32 }));
                permits = window;
            }
            let delivery = member.deliveries.recv().await.ok_or_else(|| member.connection.closed())?;
            let damaged = |cause| Error::Damaged(format!("{}, at {:?}: {cause}", self.topic.name.url, delivery.id));
            let (label, bytes) = frame::open_message(delivery.rest).map_err(damaged)?;
            permits -= i64::from(label.batched.unwrap_or(1).max(1));
            typical_bytes = bytes.len().max(typical_bytes * 3 / 4);
            let Some(position) = delivery.id.position().filter(|&position| position >= self.next) else { continue };
            if position != self.next {
                self.check_jump(delivery.id).await?;
            }
            let room = self.room.clone().acquire_many_owned((bytes.len() + 256).min(AHEAD_BYTES) as u32).await;
            let _ = self.out.send(Ok((Entry { position, bytes, time_ms: None }, room.expect("it is never closed"))));
            self.next = delivery.id.following();
        }
    }

    async fn subscribe(&self) -> Result<Member, Error> {
        let topic = &self.topic;
        let (_, bounds) = topic.look().await?;
        topic.check_start(self.next, bounds)?;
        let subscribe = |consumer, request| {
            Body::Subscribe(pb::Subscribe {
                topic: topic.name.url.clone(),
                name: format!("seiwal-reader-{}", uuid::Uuid::new_v4().simple()),
                sharing: 0,
                consumer,
                request,
                is_durable: Some(false),
                start: Some(pb::Id::at(self.next.min(bounds.last.unwrap_or(Position(0))))),
                falls_back_to_oldest: Some(true),
                creates_topic: Some(false),
            })
        };
        Member::join(topic.cluster.brokers.owner(&topic.name.url, Use::Reading).await?, subscribe, Body::CloseConsumer)
            .await
    }

    /// A topic that was recreated after the look in `subscribe` has other ledgers, so that shows here too.
    async fn check_jump(&self, to: pb::Id) -> Result<(), Error> {
        let (stats, bounds) = self.topic.look().await?;
        self.topic.check_start(self.next, bounds)?;
        if to.entry != 0 || stats.has_entries_between(self.next, to.ledger) {
            let (url, next) = (&self.topic.name.url, self.next);
            return Err(Error::Damaged(format!(
                "the broker skipped from {next} to {}:{} in {url}",
                to.ledger, to.entry
            )));
        }
        Ok(())
    }
}
