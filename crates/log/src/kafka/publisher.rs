//! Publishes keyed messages, which go to the partitions that Kafka's Java producer would choose.

use std::collections::HashSet;

use async_trait::async_trait;
use rdkafka::error::KafkaError;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::types::RDKafkaErrorCode as Code;

use super::access::Brokers;
use super::admin::ATTEMPT;
use super::settings;
use crate::task::{self, Background};
use crate::{Error, Message, Publisher};

pub(crate) struct KafkaPublisher {
    producer: Background<FutureProducer>,
    topic: String,
}

impl KafkaPublisher {
    pub(crate) async fn connect(brokers: &str, topic: &str) -> Result<Self, Error> {
        let failed = |cause: KafkaError| Error::Unavailable(cause.to_string());
        let producer: FutureProducer =
            settings::publisher(&Brokers::new(brokers, &Default::default())?).create().map_err(failed)?;
        let publisher = Self { producer: Background::new(producer), topic: topic.to_owned() };
        // A broker that creates topics on demand says at first that there is none.
        let look = || {
            let (producer, topic) = (FutureProducer::clone(&publisher.producer), topic.to_owned());
            task::blocking(move || {
                let found = producer.client().fetch_metadata(Some(&topic), ATTEMPT).map_err(failed)?;
                let refusal = found.topics().first().and_then(|found| found.error());
                refusal.map_or(Ok(()), |code| Err(failed(KafkaError::MetadataFetch(code.into()))))
            })
        };
        task::persist(|cause| format!("cannot reach the topic {topic}: {cause}"), look).await?;
        Ok(publisher)
    }

    /// Queues a message at once. The future says whether it was small enough.
    fn send(&self, Message { key, value }: &Message) -> impl Future<Output = Result<bool, Error>> {
        let record = FutureRecord::to(&self.topic).key(key).payload(&value[..]);
        let queued = self.producer.send_result(record).map_err(|(error, _)| error);
        async {
            let delivered = async { queued?.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error) };
            match delivered.await {
                Ok(_) => Ok(true),
                Err(KafkaError::MessageProduction(Code::MessageSizeTooLarge)) => Ok(false),
                Err(cause) => Err(Error::Unavailable(format!("cannot write to the topic {}: {cause}", self.topic))),
            }
        }
    }
}

#[async_trait]
impl Publisher for KafkaPublisher {
    async fn publish(&self, messages: &[Message]) -> Result<Vec<usize>, Error> {
        let (sent, mut unsure): (Vec<_>, _) = (messages.iter().map(|message| self.send(message)).collect(), Vec::new());
        for (place, sent) in sent.into_iter().enumerate() {
            unsure.extend((!sent.await?).then_some(place));
        }
        // A broker refuses a whole request for one message, so each goes again by itself, and so does what must follow it.
        let (mut oversized, mut overtaken) = (Vec::new(), HashSet::new());
        for (place, message) in messages.iter().enumerate().skip(unsure.first().map_or(messages.len(), |&first| first))
        {
            if unsure.binary_search(&place).is_ok() || overtaken.contains(&message.key) {
                match self.send(message).await? {
                    true => _ = overtaken.insert(&message.key),
                    false => oversized.push(place),
                }
            }
        }
        Ok(oversized)
    }
}
