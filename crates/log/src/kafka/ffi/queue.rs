//! A queue that a consumer fetches into.

use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use rdkafka::bindings as sys;

use super::{Client, Code, Failure, Owned, last_failure, text};

/// Called when a queue has something new after it had nothing. It must not block.
pub(in crate::kafka) type Wake = Box<dyn Fn() + Send + Sync>;

#[derive(Clone, Copy, Default)]
pub(in crate::kafka) struct Message<'a> {
    pub(in crate::kafka) offset: i64,
    /// That of the leader that wrote it.
    pub(in crate::kafka) epoch: i32,
    pub(in crate::kafka) time_ms: Option<u64>,
    /// The broker chose that time.
    pub(in crate::kafka) is_append_time: bool,
    pub(in crate::kafka) key: Option<&'a [u8]>,
    pub(in crate::kafka) value: Option<&'a [u8]>,
}

pub(in crate::kafka) enum Fetched<'a> {
    Record(Message<'a>),
    /// The partition has no more records for now.
    End {
        offset: u64,
    },
    /// The consumer has stopped fetching the partition, because the broker does not have `offset`.
    OutOfRange {
        offset: u64,
        failure: Failure,
    },
    Failed(Failure),
}

pub(super) struct Queue {
    queue: Owned<sys::rd_kafka_queue_t>,
    _wake: Arc<Wake>,
}

impl Queue {
    /// # Safety
    /// It is dropped before the client.
    pub(super) unsafe fn new(client: &Client, wake: Arc<Wake>) -> Result<Self, Failure> {
        unsafe extern "C" fn call(_: *mut sys::rd_kafka_t, wake: *mut c_void) {
            // SAFETY: `drop` removes this callback before `wake` goes.
            (unsafe { &*wake.cast::<Wake>() })();
        }

        // SAFETY: the client is alive, and the caller keeps it so.
        unsafe {
            let queue = Owned::new(sys::rd_kafka_queue_new(client.get()), sys::rd_kafka_queue_destroy)?;
            sys::rd_kafka_queue_cb_event_enable(queue.get(), Some(call), Arc::as_ptr(&wake).cast_mut().cast());
            Ok(Self { queue, _wake: wake })
        }
    }

    /// Starts fetching a partition into this queue. The caller stops that before it drops the topic.
    pub(super) fn fetch(
        &self,
        topic: &Owned<sys::rd_kafka_topic_t>,
        partition: u32,
        offset: u64,
    ) -> Result<(), Failure> {
        // SAFETY: the topic and the queue are alive.
        match unsafe {
            sys::rd_kafka_consume_start_queue(topic.get(), partition as i32, offset as i64, self.queue.get())
        } {
            0 => Ok(()),
            _ => Err(last_failure()),
        }
    }

    /// Shows what comes next to `take`, with its topic's name. `None` if nothing does.
    ///
    /// A record is only lent, because it keeps the whole answer that brought it in memory.
    pub(super) fn poll<T>(&self, take: impl FnOnce(&str, Fetched) -> T) -> Option<T> {
        // SAFETY: the queue is alive, the message is ours, and its key and payload are null or as long as it says.
        unsafe {
            let owned =
                Owned::new(sys::rd_kafka_consume_queue(self.queue.get(), 0), sys::rd_kafka_message_destroy).ok()?;
            let message = &*owned.get();
            let name = text(if message.rkt.is_null() { ptr::null() } else { sys::rd_kafka_topic_name(message.rkt) });
            let failure = |code| Failure::new(code, text(sys::rd_kafka_message_errstr(message)));
            let bytes = |start: *mut c_void, len| (!start.is_null()).then(|| slice::from_raw_parts(start.cast(), len));
            let fetched = match (Code::from(message.err), u64::try_from(message.offset)) {
                (Code::NoError, _) => {
                    let mut kind = sys::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
                    Fetched::Record(Message {
                        offset: message.offset,
                        epoch: sys::rd_kafka_message_leader_epoch(message),
                        time_ms: sys::rd_kafka_message_timestamp(message, &mut kind).try_into().ok(),
                        is_append_time: kind == sys::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME,
                        key: bytes(message.key, message.key_len),
                        value: bytes(message.payload, message.len),
                    })
                }
                (Code::PartitionEOF, offset) => Fetched::End { offset: offset.unwrap_or(0) },
                (code @ Code::AutoOffsetReset, Ok(offset)) => Fetched::OutOfRange { offset, failure: failure(code) },
                (code, _) => Fetched::Failed(failure(code)),
            };
            Some(take(&name, fetched))
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is alive.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut()) }
    }
}
