//! Questions about the cluster and its topics, and a change of one setting that leaves the others alone.

use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings as sys;
use rdkafka::bindings::rd_kafka_admin_op_t as Operation;
use rdkafka::client::Client;
use uuid::Uuid;

use super::{Code, Failure, Owned, c_name, check, millis, text};
use crate::kafka::batch::Answers;

#[derive(Clone, Debug)]
pub(in crate::kafka) struct Broker {
    pub(in crate::kafka) id: i32,
    /// Empty if the broker is away, and then its rack is not told either.
    pub(in crate::kafka) host: String,
    pub(in crate::kafka) rack: String,
}

#[derive(Clone, Debug, Default)]
pub(in crate::kafka) struct Description {
    pub(in crate::kafka) id: Uuid,
    pub(in crate::kafka) partitions: usize,
    /// These three are of the first partition.
    pub(in crate::kafka) replicas: Vec<Broker>,
    pub(in crate::kafka) in_sync: Vec<Broker>,
    pub(in crate::kafka) leader: Option<Broker>,
}

/// Has `send` make one request with the options and the queue that it is given, and waits for the answer.
fn ask(
    client: &Client,
    operation: Operation,
    timeout: Duration,
    send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
) -> Result<Owned<sys::rd_kafka_event_t>, Failure> {
    let client = client.native_ptr();
    // SAFETY: the client is borrowed for the call, and the callers drop the event before they return.
    unsafe {
        let options =
            Owned::new(sys::rd_kafka_AdminOptions_new(client, operation), sys::rd_kafka_AdminOptions_destroy)?;
        let mut reason = [0; 128];
        check(sys::rd_kafka_AdminOptions_set_request_timeout(
            options.get(),
            millis(timeout),
            reason.as_mut_ptr(),
            128,
        ))?;
        let queue = Owned::new(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy)?;
        send(options.get(), queue.get());
        let event = sys::rd_kafka_queue_poll(queue.get(), millis(timeout * 2));
        let event = Owned::new(event, sys::rd_kafka_event_destroy).map_err(|_| Code::OperationTimedOut)?;
        // These requests go to the broker that poses as the controller. If that one is gone, another will name a new one.
        let find_another = |_: &Failure| drop(super::refresh(client, ptr::null_mut(), timeout));
        check(sys::rd_kafka_event_error(event.get())).inspect_err(find_another).map(|()| event)
    }
}

/// # Safety
/// `of` is null, or is alive and `getter` lists parts of it.
unsafe fn list<T, P>(
    of: *const T,
    getter: unsafe extern "C" fn(*const T, *mut usize) -> *mut *const P,
) -> Vec<*const P> {
    let mut count = 0;
    // SAFETY: the getter gives `count` pointers.
    unsafe {
        let first = if of.is_null() { ptr::null_mut() } else { getter(of, &mut count) };
        let all = if count == 0 { &[] } else { slice::from_raw_parts(first, count) };
        all.iter().copied().filter(|part| !part.is_null()).collect()
    }
}

/// The live brokers. Blocks.
pub(in crate::kafka) fn brokers(client: &Client, timeout: Duration) -> Result<Vec<Broker>, Failure> {
    // SAFETY: the client is borrowed for the call. Everything read from the answer belongs to `event`.
    unsafe {
        let send = |options: *mut _, queue| sys::rd_kafka_DescribeCluster(client.native_ptr(), options, queue);
        let event = ask(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER, timeout, send)?;
        let result = sys::rd_kafka_event_DescribeCluster_result(event.get());
        Ok(list(result, sys::rd_kafka_DescribeCluster_result_nodes).into_iter().map(|node| broker(node)).collect())
    }
}

/// Asks a broker about topics, which must all differ. Blocks.
pub(in crate::kafka) fn describe(client: &Client, names: &[String], timeout: Duration) -> Answers<Description> {
    let names = names.iter().map(|name| c_name(name)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the client is borrowed for the call, and the request copies its arguments. Everything read from the
    // answer belongs to `event`.
    unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy)?;
        let send =
            |options: *mut _, queue| sys::rd_kafka_DescribeTopics(client.native_ptr(), topics.get(), options, queue);
        let event = ask(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, timeout, send)?;
        let topics =
            list(sys::rd_kafka_event_DescribeTopics_result(event.get()), sys::rd_kafka_DescribeTopics_result_topics);
        let named = |topic| (text(sys::rd_kafka_TopicDescription_name(topic)).into_owned(), read(topic));
        Ok(topics.into_iter().map(named).collect())
    }
}

/// Gives `key` a value in each of some topics. Blocks.
pub(in crate::kafka) fn set_in_topics(
    client: &Client,
    key: &str,
    values: &[(String, usize)],
    timeout: Duration,
) -> Result<(), Failure> {
    let (key, set) = (c_name(key)?, sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET);
    // SAFETY: as in `describe`.
    unsafe {
        let mut resources = Vec::new();
        for (topic, value) in values {
            let (topic, value) = (c_name(topic)?, c_name(&value.to_string())?);
            let resource =
                sys::rd_kafka_ConfigResource_new(sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, topic.as_ptr());
            let resource = resources.push_mut(Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)?);
            let error =
                sys::rd_kafka_ConfigResource_add_incremental_config(resource.get(), key.as_ptr(), set, value.as_ptr());
            if let Ok(error) = Owned::new(error, sys::rd_kafka_error_destroy) {
                check(sys::rd_kafka_error_code(error.get()))?;
            }
        }
        let mut pointers: Vec<_> = resources.iter().map(Owned::get).collect();
        let send = |options: *mut _, queue| {
            sys::rd_kafka_IncrementalAlterConfigs(
                client.native_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                options,
                queue,
            );
        };
        let event = ask(client, Operation::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS, timeout, send)?;
        let result = sys::rd_kafka_event_IncrementalAlterConfigs_result(event.get());
        match list(result, sys::rd_kafka_IncrementalAlterConfigs_result_resources) {
            outcomes if outcomes.len() != values.len() => Err(Code::BadMessage.into()),
            outcomes => outcomes.into_iter().try_for_each(|outcome| check(sys::rd_kafka_ConfigResource_error(outcome))),
        }
    }
}

/// # Safety
/// `node` is alive.
unsafe fn broker(node: *const sys::rd_kafka_Node_t) -> Broker {
    // SAFETY: the strings belong to `node`, or are null.
    unsafe {
        let [host, rack] =
            [sys::rd_kafka_Node_host(node), sys::rd_kafka_Node_rack(node)].map(|one| text(one).into_owned());
        Broker { id: sys::rd_kafka_Node_id(node), host, rack }
    }
}

/// # Safety
/// `topic` is alive.
unsafe fn read(topic: *const sys::rd_kafka_TopicDescription_t) -> Result<Description, Failure> {
    // SAFETY: everything read belongs to `topic`.
    unsafe {
        let error = sys::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            check(sys::rd_kafka_error_code(error))?;
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let (high, low) = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        let id = Uuid::from_u64_pair(high as u64, low as u64);
        let partitions = list(topic, sys::rd_kafka_TopicDescription_partitions);
        let Some(&first) = partitions.first() else { return Ok(Description { id, ..Description::default() }) };
        let [replicas, in_sync] = [sys::rd_kafka_TopicPartitionInfo_replicas, sys::rd_kafka_TopicPartitionInfo_isr]
            .map(|getter| list(first, getter).into_iter().map(|node| broker(node)).collect());
        let leader = Some(sys::rd_kafka_TopicPartitionInfo_leader(first)).filter(|node| !node.is_null());
        let leader = leader.map(|node| broker(node)).filter(|leader| !leader.host.is_empty());
        Ok(Description { id, partitions: partitions.len(), replicas, in_sync, leader })
    }
}
