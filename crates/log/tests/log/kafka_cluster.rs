//! The Kafka log, against three real brokers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};
use seiwal_log::{Entry, KafkaLog, Log, Partition};
use seiwal_testkit::{Kafka, KafkaOptions};
use tokio::sync::watch;

use crate::support::{append, contents, eventually, fill, next, record};

/// A topic's leader, counted from 0, and how many replicas it has.
fn placement(kafka: &Kafka, name: &str) -> (usize, usize) {
    let client: BaseProducer = ClientConfig::new().set("bootstrap.servers", kafka.bootstrap()).create().unwrap();
    let metadata = client.client().fetch_metadata(None, Duration::from_secs(60)).unwrap();
    let partition = &metadata.topics().iter().find(|topic| topic.name() == name).unwrap().partitions()[0];
    (partition.leader() as usize - 1, partition.replicas().len())
}

/// Appends until told to stop, and returns what was acknowledged.
async fn write(partition: Arc<dyn Partition>, count: Arc<AtomicU64>, stop: watch::Receiver<bool>) -> Vec<Entry> {
    let mut acknowledged = Vec::new();
    while !*stop.borrow() {
        let bytes = record(fastrand::u64(..), 100);
        if let Ok(appended) = partition.append(bytes.clone()).await {
            acknowledged.push(Entry { position: appended.position, bytes, time_ms: None });
            count.fetch_add(1, Ordering::Relaxed);
        }
    }
    acknowledged
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_leader_loses_no_acknowledged_record_and_no_reader() {
    let settings = ["broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500"].map(String::from).into();
    let mut kafka = Kafka::start_with(KafkaOptions { brokers: 3, settings, ..KafkaOptions::default() }).unwrap();
    let log = KafkaLog::connect(&kafka.bootstrap(), &Default::default()).await.unwrap();
    let busy = log.create("busy").await.unwrap();
    let (leader, replicas) = placement(&kafka, "busy");
    assert_eq!(replicas, 3);

    // Topics that stay idle until their leader, the same one, is gone.
    let mut calm = Vec::new();
    for i in 0.. {
        let name = format!("calm-{i}");
        let partition = log.create(&name).await.unwrap();
        let mut reader = partition.read(None).await.unwrap();
        let entry = append(&partition, record(i, 10)).await;
        assert_eq!(next(&mut reader).await.unwrap(), entry);
        calm.push((partition, reader));
        if i >= 2 && placement(&kafka, &name).0 == leader {
            break;
        }
    }

    let mut reader = busy.read(None).await.unwrap();
    let follower = tokio::spawn(async move {
        let mut read: Vec<Entry> = Vec::new();
        while read.last().is_none_or(|entry| entry.bytes != "end") {
            read.push(next(&mut reader).await.unwrap());
        }
        read
    });
    let (count, (stop, stopped)) = (Arc::new(AtomicU64::new(0)), watch::channel(false));
    let writers: Vec<_> = (0..4).map(|_| tokio::spawn(write(busy.clone(), count.clone(), stopped.clone()))).collect();
    let progress = async || {
        let goal = count.load(Ordering::Relaxed) + 300;
        eventually("appends succeed", async || count.load(Ordering::Relaxed) >= goal).await;
    };
    progress().await;
    kafka.kill(leader).unwrap();
    progress().await;
    stop.send_replace(true);

    let mut acknowledged = Vec::new();
    for writer in writers {
        acknowledged.extend(writer.await.unwrap());
    }
    append(&busy, "end".into()).await;
    let read = follower.await.unwrap();
    assert!(acknowledged.iter().all(|entry| read[entry.position.0 as usize] == *entry));
    assert!(contents(&busy).await == read);
    assert_eq!(busy.audit().await.unwrap(), busy.incarnation());
    for (partition, reader) in &mut calm {
        for entry in fill(partition, 2, 10).await {
            assert_eq!(next(reader).await.unwrap(), entry);
        }
    }
}
