//! Feeds to topics.

use std::collections::BTreeSet;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::{Source, put};
use crate::support::requests::noise;
use crate::support::{Backend, Commands, HANG, Rig, Stranger, assert_names, shared_kafka, shared_pulsar};

#[test]
fn kafka_gets_every_change_through_kills_of_the_node() {
    let (mut rig, kafka) = (Rig::start(Backend::Embedded), shared_kafka());
    let source = Source::create(rig.node.rpc_address());
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", kafka.bootstrap()).set("group.id", "test");
    let admin = Stranger::new(&kafka.bootstrap());
    admin.create("fed", 1);
    admin.configure("fed", &[("max.message.bytes", "50000")]);
    source.add("out", "topic", &format!("{}/fed", kafka.url()));
    source.wait("out");
    let count = source.under_writes(|more| {
        for _ in 0..2 {
            more();
            rig.crash();
        }
        more();
    });
    source.write([
        put("large", "a", &"x".repeat(2 << 20)),
        put("medium", "a", &hex::encode(noise(1, 50_000))),
        put("last", "a", "1"),
    ]);
    source.wait("out");
    assert_names(source.run("feed rejects out"), &["'large': ", "'medium': ", "too large", "2 rows"]);

    let (consumer, mut start): (BaseConsumer, _) = (config.create().unwrap(), TopicPartitionList::new());
    start.add_partition_offset("fed", 0, Offset::Beginning).and_then(|()| consumer.assign(&start)).unwrap();
    let mut changes = BTreeSet::new();
    for _ in 0..consumer.fetch_watermarks("fed", 0, HANG).unwrap().1 {
        let message = consumer.poll(HANG).unwrap().unwrap();
        let change: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
        assert_eq!(message.key(), change["row_key"].as_str().map(str::as_bytes));
        changes.insert(change.to_string());
    }
    assert_eq!(changes.len(), count + 1);
}

#[test]
fn pulsar_gets_typed_changes_in_order() {
    let (rig, pulsar) = (Rig::start(Backend::Embedded), shared_pulsar());
    let source = Source::create(rig.node.rpc_address());
    pulsar
        .admin(
            "PUT",
            "namespaces/public/fed",
            r#"{"retention_policies": {"retentionTimeInMinutes": -1, "retentionSizeInMB": -1}}"#,
        )
        .unwrap();
    pulsar.admin("PUT", "persistent/public/fed/out", "{}").unwrap();
    let broker = pulsar.url().split('?').next().unwrap().to_owned();
    source.add("out", "topic", &format!(r#"{broker}/public/fed/out --mapping={{"columns":{{"f:a":"a:text-long"}}}}"#));
    source.wait("out");
    source.write((1..=90).map(|number| put("k", "a", &number.to_string())));
    source.wait("out");
    for number in [1, 45, 90] {
        let path =
            format!("persistent/public/fed/out/examinemessage?initialPosition=earliest&messagePosition={number}");
        let change: Value = serde_json::from_str(&pulsar.admin("GET", &path, "").unwrap()).unwrap();
        assert_eq!((&change["row_key"], &change["a"]), (&json!("k"), &json!(number)));
    }
}
