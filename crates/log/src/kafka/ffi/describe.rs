//! Questions about the cluster and its topics.

use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings as sys;
use rdkafka::client::Client;
use uuid::Uuid;

use super::{Code, Failure, Owned, c_name, check, millis, text};
use crate::kafka::batch::Answers;

#[derive(Clone, Copy, Debug)]
pub(in crate::kafka) struct Description {
    pub(in crate::kafka) id: Uuid,
    pub(in crate::kafka) partitions: usize,
    /// The number of replicas of the first partition.
    pub(in crate::kafka) replicas: usize,
}

/// The number of live brokers. Blocks.
pub(in crate::kafka) fn count_brokers(client: &Client, timeout: Duration) -> Result<usize, Failure> {
    // SAFETY: the client is borrowed for the call.
    unsafe { super::refresh(client.native_ptr(), ptr::null_mut(), timeout) }
}

/// Asks a broker about topics, which must all differ. Blocks.
pub(in crate::kafka) fn describe(client: &Client, names: &[String], timeout: Duration) -> Answers<Description> {
    let client = client.native_ptr();
    let names = names.iter().map(|name| c_name(name)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the client is borrowed for the call, and the request copies its arguments. Everything read from the
    // answer belongs to `event`.
    unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy)?;
        let options =
            sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy)?;
        let mut reason = [0; 128];
        check(sys::rd_kafka_AdminOptions_set_request_timeout(
            options.get(),
            millis(timeout),
            reason.as_mut_ptr(),
            128,
        ))?;
        let queue = Owned::new(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy)?;

        sys::rd_kafka_DescribeTopics(client, topics.get(), options.get(), queue.get());
        let event = sys::rd_kafka_queue_poll(queue.get(), millis(timeout * 2));
        let event = Owned::new(event, sys::rd_kafka_event_destroy).map_err(|_| Code::OperationTimedOut)?;
        check(sys::rd_kafka_event_error(event.get()))?;

        let result = sys::rd_kafka_event_DescribeTopics_result(event.get());
        let mut count = 0;
        let topics =
            if result.is_null() { ptr::null() } else { sys::rd_kafka_DescribeTopics_result_topics(result, &mut count) };
        if count == 0 {
            return Err(Code::BadMessage.into());
        }
        let topics = slice::from_raw_parts(topics, count).iter().filter(|topic| !topic.is_null());
        Ok(topics.map(|&topic| (text(sys::rd_kafka_TopicDescription_name(topic)).into_owned(), read(topic))).collect())
    }
}

/// # Safety
/// `topic` is alive.
unsafe fn read(topic: *const sys::rd_kafka_TopicDescription_t) -> Result<Description, Failure> {
    let (mut partitions, mut replicas) = (0, 0);
    // SAFETY: everything read belongs to `topic`, and its list of partitions is checked to have an element first.
    unsafe {
        let error = sys::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            check(sys::rd_kafka_error_code(error))?;
        }
        let first = sys::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
        if partitions > 0 {
            sys::rd_kafka_TopicPartitionInfo_replicas(*first, &mut replicas);
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let (high, low) = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        Ok(Description { id: Uuid::from_u64_pair(high as u64, low as u64), partitions, replicas })
    }
}
