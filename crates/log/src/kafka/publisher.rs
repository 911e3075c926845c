//! Publishes keyed messages, which go to the partitions that Kafka's Java producer would choose.

use async_trait::async_trait;
use rdkafka::error::KafkaError;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::types::RDKafkaErrorCode as Code;

use super::settings;
use crate::task::{self, Background, PATIENCE};
use crate::{Error, Message, Publisher};

pub(crate) struct KafkaPublisher {
    producer: Background<FutureProducer>,
    topic: String,
}

impl KafkaPublisher {
    pub(crate) async fn connect(brokers: &str, topic: &str) -> Result<Self, Error> {
        let (config, topic) = (settings::publisher(brokers), topic.to_owned());
        task::blocking(move || {
            let failed = |cause: KafkaError| Error::Unavailable(format!("cannot reach the topic {topic}: {cause}"));
            let producer: FutureProducer = config.create().map_err(failed)?;
            let found = producer.client().fetch_metadata(Some(&topic), PATIENCE).map_err(failed)?;
            if let Some(code) = found.topics().first().and_then(|found| found.error()).map(Code::from) {
                return Err(failed(KafkaError::MetadataFetch(code)));
            }
            Ok(Self { producer: Background::new(producer), topic })
        })
        .await
    }
}

#[async_trait]
impl Publisher for KafkaPublisher {
    async fn publish(&self, messages: &[Message]) -> Result<Vec<usize>, Error> {
        let send = |Message { key, value }: &Message| {
            let record = FutureRecord::to(&self.topic).key(key).payload(&value[..]);
            self.producer.send_result(record).map_err(|(error, _)| error)
        };
        let (sent, mut oversized): (Vec<_>, _) = (messages.iter().map(send).collect(), Vec::new());
        let failed =
            |cause: KafkaError| Error::Unavailable(format!("cannot write to the topic {}: {cause}", self.topic));
        for (place, sent) in sent.into_iter().enumerate() {
            match sent {
                Ok(delivery) => {
                    let delivery = delivery.await.map_err(|_| failed(KafkaError::Canceled))?;
                    delivery.map_err(|(error, _)| failed(error))?;
                }
                Err(KafkaError::MessageProduction(Code::MessageSizeTooLarge)) => oversized.push(place),
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(oversized)
    }
}
