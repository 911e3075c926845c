//! Reads a topic that others write, with a consumer of its own.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::admin::{Admin, is_final};
use super::ffi::{Failure, Fetched, TopicConsumer};
use super::settings;
use crate::task::{self, Background};
use crate::{Error, Event, Events, Polled, Survey};

pub(super) async fn survey(admin: &Arc<Admin>, topic: &str) -> Result<Survey, Error> {
    let found = admin.describe(topic).await?;
    let ask = |partition| {
        let (admin, topic) = (admin.clone(), topic.to_owned());
        tokio::spawn(async move { admin.kept(&topic, partition).await })
    };
    let mut kept = Vec::with_capacity(found.partitions);
    for asked in (0..found.partitions as i32).map(ask).collect::<Vec<_>>() {
        kept.push(asked.await.map_err(|error| Error::Unavailable(error.to_string()))??);
    }
    Ok(Survey { incarnation: found.id, kept })
}

pub(super) async fn open(admin: &Admin, topic: &str, partitions: usize) -> Result<Box<dyn Events>, Error> {
    let (config, name, changed) =
        (settings::event_consumer(&admin.brokers, &admin.site, partitions), topic.to_owned(), Arc::<Notify>::default());
    task::blocking(move || {
        let notify = changed.clone();
        let consumer = TopicConsumer::start(&config, &name, Box::new(move || notify.notify_one()));
        let consumer = consumer.map_err(|cause| Error::Unavailable(format!("cannot start a Kafka client: {cause}")))?;
        Ok(Box::new(KafkaEvents { consumer: Background::new(Mutex::new(consumer)), name, changed }) as _)
    })
    .await
}

struct KafkaEvents {
    consumer: Background<Mutex<TopicConsumer>>,
    name: String,
    changed: Arc<Notify>,
}

impl KafkaEvents {
    fn explain(&self, partition: u32, failure: &Failure) -> Error {
        let message = format!("cannot read partition {partition} of topic {}: {failure}", self.name);
        if is_final(failure.code) { Error::Invalid(message) } else { Error::Unavailable(message) }
    }
}

#[async_trait]
impl Events for KafkaEvents {
    fn start(&mut self, partition: u32, offset: u64) -> Result<(), Error> {
        self.consumer.lock().follow(partition, offset).map_err(|failure| self.explain(partition, &failure))
    }

    fn poll(&mut self, partition: u32) -> Result<Polled, Error> {
        let polled = self.consumer.lock().poll(partition, |_, fetched| match fetched {
            Fetched::Record(record) => Ok(Polled::Event(Event {
                offset: record.offset as u64,
                time_ms: record.time_ms,
                key: record.key.map(Bytes::copy_from_slice),
                value: record.value.map(Bytes::copy_from_slice),
            })),
            Fetched::End { offset } => Ok(Polled::Reached(offset)),
            Fetched::OutOfRange { offset, .. } => Err(Error::OutOfRange(format!(
                "partition {partition} of topic {} does not hold offset {offset}",
                self.name
            ))),
            Fetched::Failed(failure) => Err(self.explain(partition, &failure)),
        });
        polled.unwrap_or(Ok(Polled::Nothing))
    }

    async fn changed(&mut self) {
        self.changed.notified().await;
    }
}
