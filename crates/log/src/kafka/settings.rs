//! The settings of our clients and topics, and which topic settings are refused.

use std::str::FromStr;

use rdkafka::ClientConfig;
use rdkafka::admin::ConfigResource;
use rdkafka::config::RDKafkaLogLevel;

use super::access::Brokers;
use super::ffi::Description;
use crate::Error;
use crate::contract::MAX_RECORD_BYTES;
use crate::task::PATIENCE;

/// More than Kafka's framing adds to a batch of one record without key or headers.
const FRAMING_BYTES: usize = 128;

/// Settings that a topic must have, and what any other value could do.
const REQUIRED: [(&str, &str, &str); 5] = [
    ("cleanup.policy", "delete", "compaction removes records"),
    ("message.timestamp.type", "LogAppendTime", "a writer's wrong clock goes unchecked"),
    ("retention.ms", "-1", "the broker deletes old records that are still needed"),
    ("retention.bytes", "-1", "the broker deletes old records that are still needed"),
    ("unclean.leader.election.enable", "false", "a stale replica can become leader and drop acknowledged records"),
];

pub(super) const MIN_IN_SYNC: &str = "min.insync.replicas";

fn client(brokers: &Brokers, settings: &[(&str, &str)]) -> ClientConfig {
    let common = [
        ("bootstrap.servers", &brokers.list[..]),
        ("client.id", "seiwal"),
        ("allow.auto.create.topics", "false"),
        ("enable.metrics.push", "false"),
        ("socket.nagle.disable", "true"),
        ("socket.keepalive.enable", "true"),
        ("socket.connection.setup.timeout.ms", "1500"),
        ("socket.timeout.ms", "7000"),
        ("reconnect.backoff.ms", "20"),
        ("reconnect.backoff.max.ms", "500"),
        ("retry.backoff.ms", "10"),
        ("retry.backoff.max.ms", "200"),
        // A leader that is cut off from its cluster reports no error, so only asking finds its successor.
        ("topic.metadata.refresh.interval.ms", "5000"),
        ("topic.metadata.propagation.max.ms", "3000"),
    ];
    let mut config = ClientConfig::new();
    for &(key, value) in common.iter().chain(settings) {
        config.set(key, value);
    }
    config.extend(brokers.settings.iter().map(|(key, value)| ((*key).to_owned(), value.clone())));
    config
}

/// It is given its brokers later.
pub(super) fn admin(brokers: &Brokers) -> ClientConfig {
    // `rdkafka` queues this client's log lines and never takes them out. Its calls return their errors anyway.
    let mut config = client(brokers, &[("isolation.level", "read_uncommitted"), ("log_level", "0")]);
    config.remove("bootstrap.servers").set_log_level(RDKafkaLogLevel::Emerg);
    config
}

/// For a topic that is not a log of ours.
pub(super) fn publisher(brokers: &Brokers) -> ClientConfig {
    let settings = [
        ("enable.idempotence", "true"),
        ("allow.auto.create.topics", "true"),
        ("partitioner", "murmur2_random"),
        ("compression.type", "lz4"),
        ("linger.ms", "2"),
        ("batch.size", "262144"),
        ("message.timeout.ms", &(2 * PATIENCE).as_millis().to_string()),
        ("queue.buffering.max.messages", "0"),
        ("log_level", "0"),
    ];
    client(brokers, &settings)
}

pub(super) fn producer(brokers: &Brokers) -> ClientConfig {
    let settings = [
        ("acks", "all"),
        // Callers drop repeated records, so idempotence would only add fatal states and answers without offsets.
        ("enable.idempotence", "false"),
        // Callers fill their own records. One to a request keeps each within the topic's limit, and its fate its own.
        ("linger.ms", "0"),
        ("batch.num.messages", "1"),
        ("message.max.bytes", &(MAX_RECORD_BYTES + FRAMING_BYTES).to_string()),
        ("message.timeout.ms", &PATIENCE.as_millis().to_string()),
        ("request.timeout.ms", "5000"),
        ("queue.buffering.max.kbytes", "262144"),
    ];
    client(brokers, &settings)
}

/// The broker holds a fetch until it has gathered much, or for a short while. That paces a stream, but no replay.
pub(super) fn busy_consumer(brokers: &Brokers, site: &str) -> ClientConfig {
    consumer(brokers, site, &[("fetch.min.bytes", "262144"), ("fetch.wait.max.ms", "15")])
}

/// The broker holds a fetch until the first record, or for long.
pub(super) fn quiet_consumer(brokers: &Brokers, site: &str) -> ClientConfig {
    consumer(brokers, site, &[("fetch.min.bytes", "1"), ("fetch.wait.max.ms", "500"), ("enable.partition.eof", "true")])
}

/// For a topic that others write. Each partition is fetched ahead by itself, so the more there are, the less each gets.
pub(super) fn event_consumer(brokers: &Brokers, site: &str, partitions: usize) -> ClientConfig {
    let share = ((16 << 20) / partitions.max(1)).clamp(64 << 10, 2 << 20);
    let settings = [
        ("isolation.level", "read_committed"),
        ("enable.partition.eof", "true"),
        ("fetch.min.bytes", "262144"),
        ("fetch.wait.max.ms", "50"),
        ("max.partition.fetch.bytes", &share.to_string()),
        ("queued.max.messages.kbytes", &(share >> 10).to_string()),
    ];
    consumer(brokers, site, &settings)
}

fn consumer(brokers: &Brokers, site: &str, pace: &[(&str, &str)]) -> ClientConfig {
    let settings = [
        ("client.rack", site),
        ("auto.offset.reset", "error"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("isolation.level", "read_uncommitted"),
        ("check.crcs", "true"),
        ("fetch.error.backoff.ms", "50"),
        ("fetch.queue.backoff.ms", "2"),
        ("fetch.max.bytes", "4194304"),
        // Above a topic's default limit. A larger record comes only when its topic is the first with data in a fetch.
        ("max.partition.fetch.bytes", "1049600"),
        ("queued.max.messages.kbytes", "2048"),
        ("queued.min.messages", "10000"),
    ];
    client(brokers, &[&settings, pace].concat())
}

/// How many of a topic's replicas must hold a record before it is acknowledged.
pub(super) fn least_in_sync(replicas: usize) -> usize {
    replicas.min(2)
}

pub(super) fn new_topic(in_sync: usize) -> Vec<(&'static str, String)> {
    let mut settings: Vec<_> = REQUIRED.iter().map(|&(key, value, _)| (key, value.to_owned())).collect();
    settings.push((MIN_IN_SYNC, in_sync.to_string()));
    // A broker frees disk by whole segments.
    settings.push(("segment.bytes", (64 << 20).to_string()));
    settings
}

/// A setting of a topic or a broker.
pub(super) fn get<T: FromStr>(config: &ConfigResource, key: &str) -> Result<T, Error> {
    let value = config.get(key).and_then(|entry| entry.value.as_deref()?.parse().ok());
    value.ok_or_else(|| Error::Unavailable(format!("Kafka does not tell the setting {key} of {:?}", config.specifier)))
}

/// Refuses an unsafe topic, naming every fault. Returns the size of the largest record that it takes. A stretched one
/// may have been degraded to a single copy, which is for the caller to judge.
pub(super) fn check_topic(
    name: &str,
    topic: &Description,
    config: &ConfigResource,
    is_stretched: bool,
) -> Result<usize, Error> {
    if topic.id.is_nil() {
        return Err(Error::Unsafe(format!("the Kafka topic {name} has no id, which takes Kafka 2.8 or later")));
    }
    let number = |key| get::<usize>(config, key);
    let mut faults = Vec::new();
    if topic.partitions != 1 {
        faults.push(format!("it has {} partitions and must have 1", topic.partitions));
    }
    for (key, required, danger) in REQUIRED {
        let value: String = get(config, key)?;
        if value != required {
            faults.push(format!("{key} is {value} and must be {required}, or {danger}"));
        }
    }
    let (in_sync, replicas) = (number(MIN_IN_SYNC)?, topic.replicas.len());
    if in_sync < least_in_sync(replicas) && !is_stretched {
        faults.push(format!("{MIN_IN_SYNC} is {in_sync}, so only one of {replicas} replicas may hold a record"));
    } else if in_sync > replicas {
        faults.push(format!("{MIN_IN_SYNC} is {in_sync}, which a replication factor of {replicas} cannot meet"));
    }
    if !faults.is_empty() {
        return Err(Error::Unsafe(format!("the Kafka topic {name} is unsafe as a log: {}", faults.join("; "))));
    }
    let batch = number("max.message.bytes")?.min(number("segment.bytes")?);
    Ok(batch.saturating_sub(FRAMING_BYTES).min(MAX_RECORD_BYTES))
}
