//! Safe wrappers for what `rdkafka` offers only as raw bindings: topic ids, racks, hooks on a producer's own threads, and a
//! consumer that needs no group. All of the crate's unsafe code is here.

#![allow(unsafe_code)]

mod admin;
mod consumer;
mod producer;
mod queue;
mod socket;
mod topic_consumer;

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::RDKafkaErrorCode as Code;

pub(super) use self::admin::{Broker, Description, brokers, describe, set_in_topics};
pub(super) use self::consumer::Consumer;
pub(super) use self::producer::{Delivery, Observer, Producer, ProducerTopic};
pub(super) use self::queue::{Fetched, Message};
pub(super) use self::socket::add_brokers;
pub(super) use self::topic_consumer::TopicConsumer;

/// An error from librdkafka.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub(super) struct Failure {
    pub(super) code: Code,
    text: String,
}

impl Failure {
    pub(super) fn new(code: Code, text: impl ToString) -> Self {
        Self { code, text: text.to_string() }
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Self::new(code, code)
    }
}

impl From<rdkafka::error::KafkaError> for Failure {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        match error {
            rdkafka::error::KafkaError::AdminOp(code) => code.into(),
            _ => Self::new(error.rdkafka_error_code().unwrap_or(Code::Fail), error),
        }
    }
}

fn check(code: sys::rd_kafka_resp_err_t) -> Result<(), Failure> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        code => Err(code.into()),
    }
}

/// Why this thread's latest call to librdkafka failed.
fn last_failure() -> Failure {
    // SAFETY: this reads a thread-local number.
    Code::from(unsafe { sys::rd_kafka_last_error() }).into()
}

/// # Safety
/// `text` is null, or a C string that lives for `'a`.
unsafe fn text<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller vouches for it.
    if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
}

fn c_name(name: &str) -> Result<CString, Failure> {
    CString::new(name).map_err(|_| Code::InvalidTopic.into())
}

fn millis(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}

/// An object of librdkafka, with its destructor.
struct Owned<T> {
    ptr: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: clients, topics and queues are thread-safe. No other kind of object outlives the call that made it.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `ptr` is null, or the caller owns it and `destroy` frees it. The result is dropped before its client.
    unsafe fn new(ptr: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self, Failure> {
        NonNull::new(ptr).map(|ptr| Self { ptr, destroy }).ok_or_else(last_failure)
    }

    fn get(&self) -> *mut T {
        self.ptr.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised this.
        unsafe { (self.destroy)(self.get()) }
    }
}

/// A client that logs from its own threads and queues no events, so nothing has to poll it.
type Client = Owned<sys::rd_kafka_t>;

impl Client {
    fn start(kind: sys::rd_kafka_type_t, config: NativeClientConfig) -> Result<Self, Failure> {
        unsafe extern "C" fn log(_: *const sys::rd_kafka_t, level: c_int, _: *const c_char, line: *const c_char) {
            // SAFETY: the line is valid during the call.
            super::logging::forward(level, &unsafe { text(line) });
        }

        let config = ManuallyDrop::new(config);
        let mut reason = [0; 512];
        // SAFETY: the client takes the configuration over, unless it fails to start and writes a C string to `reason`.
        unsafe {
            sys::rd_kafka_conf_set_log_cb(config.ptr(), Some(log));
            sys::rd_kafka_conf_set_socket_cb(config.ptr(), Some(socket::open));
            let client = sys::rd_kafka_new(kind, config.ptr(), reason.as_mut_ptr(), reason.len());
            Self::new(client, sys::rd_kafka_destroy).map_err(|failure| {
                drop(ManuallyDrop::into_inner(config));
                Failure::new(failure.code, text(reason.as_ptr()))
            })
        }
    }

    /// # Safety
    /// The topic is dropped before the client.
    unsafe fn topic(&self, name: &str) -> Result<Owned<sys::rd_kafka_topic_t>, Failure> {
        let name = c_name(name)?;
        // SAFETY: the client is alive, copies the name, and hands us a reference to the topic.
        unsafe {
            Owned::new(sys::rd_kafka_topic_new(self.get(), name.as_ptr(), ptr::null_mut()), sys::rd_kafka_topic_destroy)
        }
    }
}

/// Fetches metadata. Blocks.
///
/// # Safety
/// `client` is alive, and `topic` is null or one of its topics.
unsafe fn refresh(
    client: *mut sys::rd_kafka_t,
    topic: *mut sys::rd_kafka_topic_t,
    timeout: Duration,
) -> Result<(), Failure> {
    let mut metadata = ptr::null();
    // SAFETY: on success `metadata` is ours to free.
    unsafe {
        check(sys::rd_kafka_metadata(client, 0, topic, &mut metadata, millis(timeout)))?;
        sys::rd_kafka_metadata_destroy(metadata);
        Ok(())
    }
}
