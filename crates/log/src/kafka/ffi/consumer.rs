//! A consumer of many topics. It has no group, so it never waits for a coordinator or makes the cluster set one up.

use std::collections::HashMap;
use std::ffi::c_void;
use std::time::{Duration, Instant};
use std::{ptr, slice};

use rdkafka::ClientConfig;
use rdkafka::bindings as sys;

use super::{Client, Code, Failure, Owned, last_failure, text};

/// By then a fetch that was under way has been answered or given up.
const SETTLED: Duration = Duration::from_secs(10);

type Wake = Box<dyn Fn() + Send + Sync>;

/// Dropping it blocks. Its fields are in the order in which they must go.
pub(in crate::kafka) struct Consumer {
    followed: HashMap<String, Owned<sys::rd_kafka_topic_t>>,
    /// The own queues of partitions that are no longer followed, and since when.
    stopped: HashMap<String, (Owned<sys::rd_kafka_queue_t>, Instant)>,
    queue: Owned<sys::rd_kafka_queue_t>,
    client: Client,
    /// Boxed twice, so that a thin pointer reaches it.
    _wake: Box<Wake>,
}

pub(in crate::kafka) enum Fetched<'a> {
    /// `epoch` is that of the leader that wrote it.
    Record {
        offset: i64,
        epoch: i32,
        bytes: &'a [u8],
    },
    /// The topic has no more records for now.
    End,
    /// The consumer has stopped fetching the topic, because the broker does not have `offset`.
    OutOfRange {
        offset: u64,
        failure: Failure,
    },
    Failed(Failure),
}

impl Consumer {
    /// `wake` is called when [`Self::poll`] has something new after it had nothing. It must not block. Blocks.
    pub(in crate::kafka) fn start(config: &ClientConfig, wake: Wake) -> Result<Self, Failure> {
        unsafe extern "C" fn call(_: *mut sys::rd_kafka_t, wake: *mut c_void) {
            // SAFETY: `drop` removes this callback before `wake` goes.
            (unsafe { &*wake.cast::<Wake>() })();
        }

        let wake = Box::new(wake);
        let client = Client::start(sys::rd_kafka_type_t::RD_KAFKA_CONSUMER, config.create_native_config()?)?;
        // SAFETY: the queue is dropped before the client.
        unsafe {
            let queue = Owned::new(sys::rd_kafka_queue_new(client.get()), sys::rd_kafka_queue_destroy)?;
            sys::rd_kafka_queue_cb_event_enable(queue.get(), Some(call), ptr::from_ref(&*wake).cast_mut().cast());
            Ok(Self { followed: HashMap::new(), stopped: HashMap::new(), queue, client, _wake: wake })
        }
    }

    /// Fetches partition 0 of a topic from `offset`, starting with the next request to its leader.
    pub(in crate::kafka) fn follow(&mut self, name: &str, offset: u64) -> Result<(), Failure> {
        self.unfollow(name);
        self.stopped.remove(name);
        // SAFETY: the topic is dropped before the client, and the queue is alive.
        unsafe {
            let topic = self.client.topic(name)?;
            if sys::rd_kafka_consume_start_queue(topic.get(), 0, offset as i64, self.queue.get()) != 0 {
                return Err(last_failure());
            }
            self.followed.insert(name.to_owned(), topic);
        }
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

    /// Shows what comes next to `take`, with its topic's name. `None` if nothing does.
    ///
    /// A record is only lent, because it keeps the whole answer that brought it in memory.
    pub(in crate::kafka) fn poll<T>(&self, take: impl FnOnce(&str, Fetched) -> T) -> Option<T> {
        // SAFETY: the queue is alive, the message is ours, and its payload is `len` bytes unless it is null.
        unsafe {
            let owned =
                Owned::new(sys::rd_kafka_consume_queue(self.queue.get(), 0), sys::rd_kafka_message_destroy).ok()?;
            let message = &*owned.get();
            let name = text(if message.rkt.is_null() { ptr::null() } else { sys::rd_kafka_topic_name(message.rkt) });
            let failure = |code| Failure::new(code, text(sys::rd_kafka_message_errstr(message)));
            let fetched = match (Code::from(message.err), u64::try_from(message.offset)) {
                (Code::NoError, _) => {
                    let payload: *const u8 = message.payload.cast();
                    let bytes = if payload.is_null() { &[] } else { slice::from_raw_parts(payload, message.len) };
                    Fetched::Record {
                        offset: message.offset,
                        epoch: sys::rd_kafka_message_leader_epoch(message),
                        bytes,
                    }
                }
                (Code::PartitionEOF, _) => Fetched::End,
                (code @ Code::AutoOffsetReset, Ok(offset)) => Fetched::OutOfRange { offset, failure: failure(code) },
                (code, _) => Fetched::Failed(failure(code)),
            };
            Some(take(&name, fetched))
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // SAFETY: the queue and the topics are alive, and fetching was started.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut());
            for topic in self.followed.values() {
                sys::rd_kafka_consume_stop(topic.get(), 0);
            }
        }
    }
}
