//! A producer that reports from the thread of each broker connection, as things happen there.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaRespErr as Status;

use super::{Client, Failure, Owned, check, last_failure};
use crate::task::Background;

const NAME: &CStr = c"seiwal";
const OK: Status = Status::RD_KAFKA_RESP_ERR_NO_ERROR;
/// The API key of a produce request.
const PRODUCE: i16 = 0;

/// What became of a record.
pub(in crate::kafka) enum Delivery {
    Stored {
        broker: i32,
        offset: i64,
    },
    /// `answered` tells whether the failure ended a request that carried the record.
    Failed {
        failure: Failure,
        answered: bool,
    },
}

/// Hears what a producer does. The calls about one broker come from one thread, in the order of events. They must
/// neither block nor call the producer.
pub(in crate::kafka) trait Observer: Send + Sync + 'static {
    type Token: Send;

    fn connection_changed(&self, broker: i32);
    /// The last byte of a produce request has gone out.
    fn request_sent(&self);
    /// A produce request was answered or given up. Its record is settled next, unless it is to be sent again.
    fn request_ended(&self, broker: i32);
    /// Called once for each record.
    fn settled(&self, token: Self::Token, delivery: Delivery);
}

pub(in crate::kafka) struct Producer<O: Observer>(Background<Running<O>>);

struct Running<O: Observer> {
    /// Dropped first, which ends the threads that use `hooks`.
    client: Client,
    hooks: Arc<Hooks<O>>,
}

struct Hooks<O: Observer> {
    observer: O,
    tickets: AtomicUsize,
    /// Keeps each record alive while librdkafka points into it.
    unsettled: Mutex<HashMap<usize, (Bytes, O::Token)>>,
}

impl<O: Observer> Producer<O> {
    pub(in crate::kafka) fn start(config: &ClientConfig, observer: O) -> Result<Arc<Self>, Failure> {
        let hooks = Arc::new(Hooks { observer, tickets: AtomicUsize::new(0), unsettled: Mutex::default() });
        let (config, opaque) = (config.create_native_config()?, Arc::as_ptr(&hooks).cast_mut().cast());
        // SAFETY: `hooks` outlives the client, and is only read through `opaque`.
        check(unsafe {
            sys::rd_kafka_conf_interceptor_add_on_new(config.ptr(), NAME.as_ptr(), Some(Hooks::<O>::install), opaque)
        })?;
        let client = Client::start(sys::rd_kafka_type_t::RD_KAFKA_PRODUCER, config)?;
        Ok(Arc::new(Self(Background::new(Running { client, hooks }))))
    }

    pub(in crate::kafka) fn observer(&self) -> &O {
        &self.0.hooks.observer
    }

    /// Blocks until a broker has answered.
    pub(in crate::kafka) fn ping(&self, timeout: Duration) -> Result<(), Failure> {
        // SAFETY: the client is alive.
        unsafe { super::refresh(self.0.client.get(), ptr::null_mut(), timeout) }
    }

    /// Blocks until the topic's leader is known.
    pub(in crate::kafka) fn topic(
        self: &Arc<Self>,
        name: &str,
        timeout: Duration,
    ) -> Result<ProducerTopic<O>, Failure> {
        // SAFETY: the result keeps the client alive for longer than the topic.
        unsafe {
            let topic = self.0.client.topic(name)?;
            super::refresh(self.0.client.get(), topic.get(), timeout)?;
            Ok(ProducerTopic { topic, producer: self.clone() })
        }
    }
}

pub(in crate::kafka) struct ProducerTopic<O: Observer> {
    topic: Owned<sys::rd_kafka_topic_t>,
    pub(in crate::kafka) producer: Arc<Producer<O>>,
}

impl<O: Observer> ProducerTopic<O> {
    /// Queues a record for partition 0, without copying it or blocking.
    pub(in crate::kafka) fn send(&self, record: Bytes, token: O::Token) {
        let hooks = &self.producer.0.hooks;
        let ticket = hooks.tickets.fetch_add(1, Ordering::Relaxed);
        let (payload, len) = (record.as_ptr().cast_mut().cast(), record.len());
        hooks.unsettled.lock().insert(ticket, (record, token));
        let opaque = ptr::without_provenance_mut(ticket);
        // SAFETY: librdkafka only reads the payload, and only until it settles the record or is destroyed.
        if unsafe { sys::rd_kafka_produce(self.topic.get(), 0, 0, payload, len, ptr::null(), 0, opaque) } != 0 {
            hooks.settle(ticket, Delivery::Failed { failure: last_failure(), answered: false });
        }
    }
}

/// In each callback, `opaque` is the pointer that [`Producer::start`] registered.
impl<O: Observer> Hooks<O> {
    /// Ignores a second call: a record that cannot be queued is reported both to the hook and to the sender.
    fn settle(&self, ticket: usize, delivery: Delivery) {
        let unsettled = self.unsettled.lock().remove(&ticket);
        if let Some((_, token)) = unsettled {
            self.observer.settled(token, delivery);
        }
    }

    unsafe extern "C" fn install(
        client: *mut sys::rd_kafka_t,
        _: *const sys::rd_kafka_conf_t,
        opaque: *mut c_void,
        _: *mut c_char,
        _: usize,
    ) -> Status {
        let name = NAME.as_ptr();
        // SAFETY: hooks may be added during this callback. That fails only for a name that is taken.
        unsafe {
            sys::rd_kafka_interceptor_add_on_broker_state_change(client, name, Some(Self::on_state), opaque);
            sys::rd_kafka_interceptor_add_on_request_sent(client, name, Some(Self::on_request), opaque);
            sys::rd_kafka_interceptor_add_on_response_received(client, name, Some(Self::on_response), opaque);
            sys::rd_kafka_interceptor_add_on_acknowledgement(client, name, Some(Self::on_delivery), opaque)
        }
    }

    unsafe extern "C" fn on_state(
        _: *mut sys::rd_kafka_t,
        broker: i32,
        _: *const c_char,
        _: *const c_char,
        _: c_int,
        _: *const c_char,
        opaque: *mut c_void,
    ) -> Status {
        // SAFETY: the hooks outlive the client.
        unsafe { &*opaque.cast::<Self>() }.observer.connection_changed(broker);
        OK
    }

    unsafe extern "C" fn on_request(
        _: *mut sys::rd_kafka_t,
        _: c_int,
        _: *const c_char,
        _: i32,
        api: i16,
        _: i16,
        _: i32,
        _: usize,
        opaque: *mut c_void,
    ) -> Status {
        if api == PRODUCE {
            // SAFETY: the hooks outlive the client.
            unsafe { &*opaque.cast::<Self>() }.observer.request_sent();
        }
        OK
    }

    unsafe extern "C" fn on_response(
        _: *mut sys::rd_kafka_t,
        _: c_int,
        _: *const c_char,
        broker: i32,
        api: i16,
        _: i16,
        _: i32,
        _: usize,
        _: i64,
        _: Status,
        opaque: *mut c_void,
    ) -> Status {
        if api == PRODUCE {
            // SAFETY: the hooks outlive the client.
            unsafe { &*opaque.cast::<Self>() }.observer.request_ended(broker);
        }
        OK
    }

    unsafe extern "C" fn on_delivery(
        _: *mut sys::rd_kafka_t,
        message: *mut sys::rd_kafka_message_t,
        opaque: *mut c_void,
    ) -> Status {
        // SAFETY: the hooks outlive the client, and the message is valid during the call.
        let (hooks, broker, message) =
            unsafe { (&*opaque.cast::<Self>(), sys::rd_kafka_message_broker_id(message), &*message) };
        let delivery = match check(message.err) {
            Ok(()) => Delivery::Stored { broker, offset: message.offset },
            Err(failure) => Delivery::Failed { failure, answered: broker >= 0 },
        };
        hooks.settle(message._private.addr(), delivery);
        OK
    }
}
