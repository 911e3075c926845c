//! Readers that share the Kafka log's clients.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use seiwal_log::{Error, KafkaLog, Log, Position};
use tokio::time::sleep;

use crate::support::{all, append, assert_fails, eventually, fill, first_from, next, record};

/// Long enough for a reader without records to change to the consumer for quiet topics.
const LULL: Duration = Duration::from_millis(1500);

pub(crate) async fn run(log: &Arc<KafkaLog>) {
    // An open reader keeps the shared clients running from one case to the next.
    let bystander = log.create("bystander").await.unwrap();
    let mut waiting = bystander.read(None).await.unwrap();
    a_new_reader_sees_nothing_that_was_fetched_for_the_last(log).await;
    readers_that_nobody_polls_hold_up_no_other(log).await;
    a_reader_follows_bursts_and_lulls(log).await;
    a_topic_that_is_replaced_gets_new_readers_and_ends_old_ones(log).await;
    many_readers_share_few_threads(log).await;
    let entry = append(&bystander, record(0, 10)).await;
    assert_eq!(next(&mut waiting).await.unwrap(), entry);
}

async fn a_new_reader_sees_nothing_that_was_fetched_for_the_last(log: &KafkaLog) {
    let partition = log.create("reopened").await.unwrap();
    let entries = fill(&partition, 60, 50_000).await;
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let wanted = &entries[rng.usize(..entries.len())..];
        let mut reader = partition.read(Some(wanted[0].position)).await.unwrap();
        for entry in wanted.iter().take(rng.usize(..4)) {
            assert!(next(&mut reader).await.unwrap() == *entry);
        }
    }
}

async fn readers_that_nobody_polls_hold_up_no_other(log: &KafkaLog) {
    // Together they have more than all readers may fetch ahead.
    let mut idle = Vec::new();
    for i in 0..8 {
        let partition = log.create(&format!("unpolled-{i}")).await.unwrap();
        idle.push((partition.read(None).await.unwrap(), fill(&partition, 10, 900_000).await));
    }
    for (mut reader, entries) in idle.drain(..).rev() {
        for entry in entries {
            assert!(next(&mut reader).await.unwrap() == entry);
        }
    }
}

async fn a_reader_follows_bursts_and_lulls(log: &KafkaLog) {
    let partition = log.create("moody").await.unwrap();
    let mut reader = partition.read(None).await.unwrap();
    for (count, lull) in [(1, LULL), (300, Duration::from_millis(400)), (1, LULL), (300, LULL)] {
        for entry in fill(&partition, count, 20).await {
            assert_eq!(next(&mut reader).await.unwrap(), entry);
        }
        sleep(lull).await;
    }
}

async fn a_topic_that_is_replaced_gets_new_readers_and_ends_old_ones(log: &KafkaLog) {
    let old = log.create("phoenix").await.unwrap();
    let entries = fill(&old, 2, 10).await;
    assert_eq!(first_from(&old, Position(1)).await.unwrap(), entries[1]);
    log.delete("phoenix").await.unwrap();

    let new = log.create("phoenix").await.unwrap();
    let entries = fill(&new, 2, 20).await;
    let mut reader = new.read(None).await.unwrap();
    for entry in entries {
        assert_eq!(next(&mut reader).await.unwrap(), entry);
    }
    log.delete("phoenix").await.unwrap();
    log.create("phoenix").await.unwrap();
    assert_fails!(next(&mut reader).await, Error::Missing(_), "phoenix");
}

async fn many_readers_share_few_threads(log: &Arc<KafkaLog>) {
    let open = |i| {
        let log = log.clone();
        async move {
            let partition = log.create(&format!("many-{i}")).await.unwrap();
            let readers = [partition.read(None).await.unwrap(), partition.read(None).await.unwrap()];
            (i, partition, readers)
        }
    };
    let mut shards = all(0..250, open).await;
    for round in 0..4 {
        shards = all(shards, |(i, partition, mut readers)| async move {
            // Some readers change consumers while records for others are waiting.
            sleep(LULL.mul_f64(fastrand::f64())).await;
            let entry = append(&partition, record(i + round, 100)).await;
            for reader in &mut readers {
                assert_eq!(next(reader).await.unwrap(), entry);
            }
            assert_eq!(partition.audit().await.unwrap(), partition.incarnation());
            (i, partition, readers)
        })
        .await;
    }

    // Other tests of this process have clients too.
    let kafka_threads = || {
        let names = fs::read_dir("/proc/self/task").unwrap().map(|task| fs::read(task.unwrap().path().join("comm")));
        names.flatten().filter(|name| name.starts_with(b"rdk:")).count()
    };
    eventually("500 readers have under 100 threads", async || kafka_threads() < 100).await;
}
