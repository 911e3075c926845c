//! A consumer of one topic, with a queue for each partition. It has no group.

use std::collections::HashMap;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::bindings as sys;

use super::queue::{Queue, Wake};
use super::{Client, Failure, Fetched, Owned};

/// Dropping it blocks. Its fields are in the order in which they must go.
pub(in crate::kafka) struct TopicConsumer {
    queues: HashMap<u32, Queue>,
    topic: Owned<sys::rd_kafka_topic_t>,
    client: Client,
    wake: Arc<Wake>,
}

impl TopicConsumer {
    /// Blocks.
    pub(in crate::kafka) fn start(config: &ClientConfig, name: &str, wake: Wake) -> Result<Self, Failure> {
        let client = Client::start(sys::rd_kafka_type_t::RD_KAFKA_CONSUMER, config.create_native_config()?)?;
        // SAFETY: the topic is dropped before the client.
        let topic = unsafe { client.topic(name) }?;
        Ok(Self { queues: HashMap::new(), topic, client, wake: Arc::new(wake) })
    }

    /// A partition that is followed already stays where it is.
    pub(in crate::kafka) fn follow(&mut self, partition: u32, offset: u64) -> Result<(), Failure> {
        if !self.queues.contains_key(&partition) {
            // SAFETY: the queue is dropped before the client.
            let queue = unsafe { Queue::new(&self.client, self.wake.clone()) }?;
            queue.fetch(&self.topic, partition, offset)?;
            self.queues.insert(partition, queue);
        }
        Ok(())
    }

    pub(in crate::kafka) fn poll<T>(&self, partition: u32, take: impl FnOnce(&str, Fetched) -> T) -> Option<T> {
        self.queues.get(&partition)?.poll(take)
    }
}

impl Drop for TopicConsumer {
    fn drop(&mut self) {
        for &partition in self.queues.keys() {
            // SAFETY: the topic is alive, and fetching was started.
            unsafe { sys::rd_kafka_consume_stop(self.topic.get(), partition as i32) };
        }
    }
}
