//! A consumer of one partition. It has no group, so it never waits for a coordinator or makes the cluster set one up.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use std::{ptr, slice};

use bytes::Bytes;
use rdkafka::ClientConfig;
use rdkafka::bindings as sys;
use tokio::sync::Notify;

use super::{Client, Failure, Owned, check, last_failure, text};

/// Dropping it blocks. Its fields are in the order in which they must go.
pub(in crate::kafka) struct Consumer {
    queue: Owned<sys::rd_kafka_queue_t>,
    topic: Owned<sys::rd_kafka_topic_t>,
    _client: Client,
    filled: Arc<Notify>,
}

impl Consumer {
    /// Starts to fetch partition 0 from `offset`. Blocks.
    pub(in crate::kafka) fn start(
        config: &ClientConfig,
        name: &str,
        offset: i64,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, filled: *mut c_void) {
            // SAFETY: `drop` removes this callback before `filled` goes.
            unsafe { &*filled.cast::<Notify>() }.notify_one();
        }

        let filled = Arc::new(Notify::new());
        let client = Client::start(sys::rd_kafka_type_t::RD_KAFKA_CONSUMER, config.create_native_config()?)?;
        // SAFETY: the queue and the topic are dropped before the client, here and in the result.
        unsafe {
            let topic = client.topic(name, timeout)?;
            let queue = Owned::new(sys::rd_kafka_queue_new(client.get()), sys::rd_kafka_queue_destroy)?;
            if sys::rd_kafka_consume_start_queue(topic.get(), 0, offset, queue.get()) != 0 {
                return Err(last_failure());
            }
            sys::rd_kafka_queue_cb_event_enable(queue.get(), Some(wake), Arc::as_ptr(&filled).cast_mut().cast());
            Ok(Self { queue, topic, _client: client, filled })
        }
    }

    /// The next record and its offset. Dropping the future loses none.
    pub(in crate::kafka) async fn next(&self) -> Result<(i64, Bytes), Failure> {
        loop {
            if let Some(outcome) = self.poll() {
                return outcome;
            }
            self.filled.notified().await;
        }
    }

    fn poll(&self) -> Option<Result<(i64, Bytes), Failure>> {
        // SAFETY: the queue is alive, the message is ours, and its payload is `len` bytes unless it is null.
        unsafe {
            let owned =
                Owned::new(sys::rd_kafka_consume_queue(self.queue.get(), 0), sys::rd_kafka_message_destroy).ok()?;
            let message = &*owned.get();
            if let Err(Failure { code, .. }) = check(message.err) {
                return Some(Err(Failure::new(code, text(sys::rd_kafka_message_errstr(message)))));
            }
            let payload: *const u8 = message.payload.cast();
            let payload = if payload.is_null() { &[] } else { slice::from_raw_parts(payload, message.len) };
            Some(Ok((message.offset, Bytes::copy_from_slice(payload))))
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // SAFETY: the queue and the topic are alive, and fetching was started.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut());
            sys::rd_kafka_consume_stop(self.topic.get(), 0);
        }
    }
}
