//! Follows a topic, with a client of its own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

use super::admin::ATTEMPT;
use super::ffi::{Consumer, Failure};
use super::settings;
use super::topic::Topic;
use crate::contract::position;
use crate::task::Background;
use crate::{Entry, Error, Reader};

/// How often a waiting reader checks that its topic is still there.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct KafkaReader {
    topic: Arc<Topic>,
    consumer: Background<Consumer>,
    next: u64,
    check_due: Instant,
    /// A failure that the caller has yet to see, kept here in case the future that took it is dropped.
    unreported: Option<Failure>,
    /// Why the reader can go no further.
    ended: Option<Error>,
}

impl KafkaReader {
    pub(super) async fn open(topic: Arc<Topic>, next: u64) -> Result<Self, Error> {
        let start = || {
            let (config, name) = (settings::consumer(&topic.admin.brokers), topic.name.clone());
            topic.admin.blocking(move || Consumer::start(&config, &name, next as i64, ATTEMPT).map(Background::new))
        };
        let consumer = topic.admin.persist(&format!("read topic {}", topic.name), start).await?;
        Ok(Self { topic, consumer, next, check_due: Instant::now() + CHECK_INTERVAL, unreported: None, ended: None })
    }

    async fn fetch(&mut self) -> Result<Entry, Error> {
        let failure = match &self.unreported {
            Some(failure) => failure,
            None => {
                let fetched = tokio::select! {
                    biased;
                    fetched = self.consumer.next() => fetched,
                    missing = deleted(&self.topic, &mut self.check_due) => return Err(missing),
                };
                match fetched {
                    Ok((offset, bytes)) => return self.advance(offset, bytes),
                    Err(failure) => self.unreported.insert(failure),
                }
            }
        };
        let error = self.topic.explain(&format!("read position {} of", self.next), failure).await;
        self.unreported = None;
        Err(error)
    }

    fn advance(&mut self, offset: i64, bytes: Bytes) -> Result<Entry, Error> {
        let (name, expected) = (&self.topic.name, self.next);
        if offset != expected as i64 {
            return Err(Error::Damaged(format!(
                "the Kafka topic {name} has offset {offset} where {expected} should be: it was compacted, or written \
                 to in a transaction"
            )));
        }
        self.next += 1;
        Ok(Entry { position: position(expected), bytes })
    }
}

/// Ends when the topic has been deleted or replaced, which a consumer does not report.
async fn deleted(topic: &Topic, due: &mut Instant) -> Error {
    loop {
        sleep_until(*due).await;
        *due = Instant::now() + CHECK_INTERVAL;
        if let Err(missing @ Error::Missing(_)) = topic.verify().await {
            return missing;
        }
    }
}

#[async_trait]
impl Reader for KafkaReader {
    async fn next(&mut self) -> Result<Entry, Error> {
        if let Some(error) = &self.ended {
            return Err(error.clone());
        }
        self.topic.check_known()?;
        // A replay finds a record ready every time, and would otherwise never let other tasks run.
        tokio::task::coop::consume_budget().await;
        let outcome = self.fetch().await;
        self.ended = outcome.as_ref().err().filter(|error| !matches!(error, Error::Unavailable(_))).cloned();
        outcome
    }
}
