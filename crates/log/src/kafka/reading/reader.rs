//! Takes records from an inbox, and turns what stopped them into an error.

use std::sync::Arc;

use async_trait::async_trait;

use super::Subscription;
use crate::contract::position;
use crate::kafka::topic::Topic;
use crate::{Entry, Error, Reader};

pub(in crate::kafka) struct KafkaReader {
    /// An error once the reader can go no further.
    subscription: Result<Subscription, Error>,
    topic: Arc<Topic>,
    next: u64,
    is_hurried: bool,
}

impl KafkaReader {
    pub(super) fn new(subscription: Subscription, topic: Arc<Topic>, next: u64) -> Self {
        Self { subscription: Ok(subscription), topic, next, is_hurried: false }
    }

    async fn take(&mut self) -> Result<Entry, Error> {
        let subscription = self.subscription.as_ref().map_err(Error::clone)?;
        let inbox = &subscription.inbox;
        loop {
            self.topic.check_known()?;
            match inbox.take(|| subscription.resume()) {
                Some(Ok((bytes, time_ms))) => {
                    self.next += 1;
                    return Ok(Entry { position: position(self.next - 1), bytes, time_ms });
                }
                Some(Err(failure)) => {
                    // The inbox keeps the failure until now, in case this future is dropped.
                    let error =
                        Box::pin(self.topic.explain(&format!("read position {} of", self.next), &failure)).await;
                    inbox.forget_failure();
                    return Err(error);
                }
                None => tokio::select! {
                    biased;
                    () = inbox.changed() => {}
                    () = self.topic.found_gone() => {}
                },
            }
        }
    }
}

#[async_trait]
impl Reader for KafkaReader {
    async fn next(&mut self) -> Result<Entry, Error> {
        // A replay finds a record ready every time, and would otherwise never let other tasks run.
        tokio::task::coop::consume_budget().await;
        let outcome = self.take().await;
        match &outcome {
            Ok(_) | Err(Error::Unavailable(_)) => {}
            Err(error) => self.subscription = Err(error.clone()),
        }
        outcome
    }

    fn hurry(&mut self, is_hurried: bool) {
        if let Ok(subscription) = &self.subscription
            && std::mem::replace(&mut self.is_hurried, is_hurried) != is_hurried
        {
            subscription.hurry(is_hurried);
        }
    }
}
