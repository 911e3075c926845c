//! A consumer of many topics. It has no group, so it never waits for a coordinator or makes the cluster set one up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::bindings as sys;

use super::queue::{Queue, Wake};
use super::{Client, Failure, Fetched, Owned};

/// By then a fetch that was under way has been answered or given up.
const SETTLED: Duration = Duration::from_secs(10);

/// Dropping it blocks. Its fields are in the order in which they must go.
pub(in crate::kafka) struct Consumer {
    followed: HashMap<String, Owned<sys::rd_kafka_topic_t>>,
    /// The own queues of partitions that are no longer followed, and since when.
    stopped: HashMap<String, (Owned<sys::rd_kafka_queue_t>, Instant)>,
    queue: Queue,
    client: Client,
}

impl Consumer {
    /// Blocks.
    pub(in crate::kafka) fn start(config: &ClientConfig, wake: Wake) -> Result<Self, Failure> {
        let client = Client::start(sys::rd_kafka_type_t::RD_KAFKA_CONSUMER, config.create_native_config()?)?;
        // SAFETY: the queue is dropped before the client.
        let queue = unsafe { Queue::new(&client, Arc::new(wake)) }?;
        Ok(Self { followed: HashMap::new(), stopped: HashMap::new(), queue, client })
    }

    /// Fetches partition 0 of a topic from `offset`, starting with the next request to its leader.
    pub(in crate::kafka) fn follow(&mut self, name: &str, offset: u64) -> Result<(), Failure> {
        self.unfollow(name);
        self.stopped.remove(name);
        // SAFETY: the topic is dropped before the client.
        let topic = unsafe { self.client.topic(name) }?;
        self.queue.fetch(&topic, 0, offset)?;
        self.followed.insert(name.to_owned(), topic);
        Ok(())
    }

    /// No record that was fetched for the topic so far will be polled, though [`Fetched::OutOfRange`] may be. Waits for
    /// the client's thread, but for no broker.
    pub(in crate::kafka) fn unfollow(&mut self, name: &str) {
        let Some(topic) = self.followed.remove(name) else { return };
        // SAFETY: the client, the topic and the queues are alive, and fetching was started.
        unsafe {
            let own = sys::rd_kafka_queue_get_partition(self.client.get(), sys::rd_kafka_topic_name(topic.get()), 0);
            sys::rd_kafka_consume_stop(topic.get(), 0);
            if let Ok(own) = Owned::new(own, sys::rd_kafka_queue_destroy) {
                self.stopped.insert(name.to_owned(), (own, Instant::now()));
            }
            // The answer to a fetch that was under way stays in the partition's own queue. That must not be forwarded
            // to the shared one, which librdkafka would then empty when it drops the partition.
            for (_, (own, _)) in self.stopped.extract_if(|_, (_, since)| since.elapsed() > SETTLED) {
                while Owned::new(sys::rd_kafka_consume_queue(own.get(), 0), sys::rd_kafka_message_destroy).is_ok() {}
            }
        }
    }

    pub(in crate::kafka) fn poll<T>(&self, take: impl FnOnce(&str, Fetched) -> T) -> Option<T> {
        self.queue.poll(take)
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        for topic in self.followed.values() {
            // SAFETY: the topic is alive, and fetching was started.
            unsafe { sys::rd_kafka_consume_stop(topic.get(), 0) };
        }
    }
}
