//! Publishes keyed messages to a topic without partitions.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::access::Access;
use super::brokers::Brokers;
use super::connection::Member;
use super::{FRAMING_BYTES, producer};
use crate::task::{self, PATIENCE};
use crate::{Error, Message, Options, Publisher};

/// A broker stops reading from a connection that has 1,000 messages unanswered.
const IN_FLIGHT: usize = 256;

pub(crate) struct PulsarPublisher(Member);

impl PulsarPublisher {
    /// `topic` is `TENANT/NAMESPACE/TOPIC`.
    pub(crate) async fn connect(url: &str, topic: &str) -> Result<Self, Error> {
        let (brokers, topic) =
            (Brokers::new(Arc::new(Access::new(url, &Options::default())?)), format!("persistent://{topic}"));
        task::persist(|cause| format!("cannot reach {topic}: {cause}"), || producer::join(&brokers, &topic))
            .await
            .map(Self)
    }
}

#[async_trait]
impl Publisher for PulsarPublisher {
    async fn publish(&self, messages: &[Message]) -> Result<Vec<usize>, Error> {
        let fits = |one: &Message| one.key.len() + one.value.len() + FRAMING_BYTES <= self.0.connection.largest_message;
        for chunk in messages.chunks(IN_FLIGHT) {
            let mut sends = Vec::with_capacity(chunk.len());
            for message in chunk.iter().filter(|message| fits(message)) {
                sends.push(producer::publish(&self.0, Some(message.key.clone()), message.value.clone()));
            }
            let late = |_| Error::Unavailable("the broker does not acknowledge messages".to_owned());
            timeout(PATIENCE, try_join_all(sends)).await.map_err(late)??;
        }
        Ok((0..messages.len()).filter(|&place| !fits(&messages[place])).collect())
    }
}
