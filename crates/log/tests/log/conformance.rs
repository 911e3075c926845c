//! The contract of the log. Each case keeps to partitions of its own, so all can share one log.

use std::task::Poll;

use bytes::Bytes;
use seiwal_log::AppendError::Rejected;
use seiwal_log::{Bounds, Error, Log, Position};
use tokio::task::JoinSet;

use crate::support::{append, assert_fails, contents, error_of, fill, first_from, next, record};

/// Calls a macro with the names of all cases.
macro_rules! with_cases {
    ($run:ident) => {
        $run! {
            partitions_are_created_once_and_kept_apart,
            bad_names_are_refused,
            records_of_every_size_come_back,
            concurrent_appends_have_one_order,
            follows_vouches_only_for_the_handles_own_record,
            readers_start_anywhere_and_wait,
            cancelled_reads_lose_nothing,
            trimming_only_goes_forwards,
            an_overtaken_reader_fails_and_never_skips,
            a_recreated_partition_is_another_one
        }
    };
}
pub(crate) use with_cases;

pub(crate) async fn run_all(log: &dyn Log) {
    macro_rules! run {
        ($($case:ident),*) => {{$(
            println!(stringify!($case));
            $case(log).await;
        )*}};
    }
    with_cases!(run);
}

pub(crate) async fn partitions_are_created_once_and_kept_apart(log: &dyn Log) {
    assert_fails!(log.open("apart-a").await, Error::Missing(_), "apart-a");
    let (a, twin) = tokio::join!(log.create("apart-a"), log.create("apart-a"));
    let (a, b) = (a.unwrap(), log.create("apart-b").await.unwrap());
    assert_eq!(a.incarnation(), twin.unwrap().incarnation());
    assert_ne!(a.incarnation(), b.incarnation());
    assert_eq!(a.audit().await.unwrap(), a.incarnation());
    assert_eq!(a.bounds().await.unwrap(), Bounds { trimmed: None, last: None });

    let (in_a, in_b) = (fill(&a, 3, 10).await, fill(&b, 2, 20).await);
    assert_eq!(contents(&log.create("apart-a").await.unwrap()).await, in_a);
    assert_eq!(contents(&log.open("apart-b").await.unwrap()).await, in_b);
}

pub(crate) async fn bad_names_are_refused(log: &dyn Log) {
    for name in ["", ".", "..", "a/b", "a b", "é", "nul\0", &"x".repeat(201)] {
        assert_fails!(log.create(name).await, Error::Invalid(_));
        assert_fails!(log.open(name).await, Error::Invalid(_));
        assert_fails!(log.delete(name).await, Error::Invalid(_));
    }
    let longest = log.create(&format!("A-z_0.9{}", "x".repeat(193))).await.unwrap();
    assert_eq!(fill(&longest, 1, 1).await, contents(&longest).await);
}

pub(crate) async fn records_of_every_size_come_back(log: &dyn Log) {
    let partition = log.create("sizes").await.unwrap();
    let limit = partition.max_record_bytes();
    assert!((1_000_000..=4 << 20).contains(&limit));
    let mut entries = Vec::new();
    for len in [0, 1, 4095, 4096, 70_000, limit, 0] {
        entries.push(append(&partition, record(len as u64, len)).await);
    }
    entries.push(append(&partition, Bytes::from(vec![0; 10_000])).await);
    assert_fails!(partition.append(record(0, limit + 1)).await, Rejected(Error::Invalid(_)), "sizes");
    assert!(contents(&partition).await == entries);
}

pub(crate) async fn concurrent_appends_have_one_order(log: &dyn Log) {
    let handles = [log.create("order").await.unwrap(), log.open("order").await.unwrap()];
    let mut writers = JoinSet::new();
    for writer in 0..8 {
        let partition = handles[writer % 2].clone();
        writers.spawn(async move { fill(&partition, 40, 100 + writer).await });
    }
    let written = writers.join_all().await;
    assert!(written.iter().all(|entries| entries.is_sorted_by(|a, b| a.position < b.position)));
    let mut all = written.concat();
    all.sort_by_key(|entry| entry.position);
    for handle in &handles {
        assert!(contents(handle).await == all);
    }
}

pub(crate) async fn follows_vouches_only_for_the_handles_own_record(log: &dyn Log) {
    let (ours, theirs) = (log.create("follows").await.unwrap(), log.open("follows").await.unwrap());
    let neighbour = log.create("follows-neighbour").await.unwrap();
    let first = ours.append(record(1, 10)).await.unwrap();
    assert_eq!(first.follows, None);
    fill(&neighbour, 1, 10).await;
    assert_eq!(ours.append(record(2, 10)).await.unwrap().follows, Some(first.position));

    assert_eq!(theirs.append(record(3, 10)).await.unwrap().follows, None);
    let after_theirs = ours.append(record(4, 10)).await.unwrap();
    assert_eq!(after_theirs.follows, None);
    let last = ours.append(record(5, 10)).await.unwrap();
    assert_eq!(last.follows, Some(after_theirs.position));

    // The outcome of a dropped append is unknown, so the handle never vouches for that record.
    let early = poll_once(ours.append(record(6, 10))).await;
    let acknowledged = if let Poll::Ready(appended) = early { appended.unwrap() } else { last };
    let after = ours.append(record(7, 10)).await.unwrap();
    assert!(after.follows.is_none_or(|follows| follows == acknowledged.position));
}

pub(crate) async fn readers_start_anywhere_and_wait(log: &dyn Log) {
    let partition = log.create("readers").await.unwrap();
    let mut early = partition.read(None).await.unwrap();
    let entries = fill(&partition, 4, 50).await;
    for entry in &entries {
        assert_eq!(&next(&mut early).await.unwrap(), entry);
        assert_eq!(&first_from(&partition, entry.position).await.unwrap(), entry);
    }

    let end = Position(entries[3].position.0 + 1);
    let mut late = partition.read(Some(end)).await.unwrap();
    let (early, late, new) = tokio::join!(next(&mut early), next(&mut late), append(&partition, record(9, 9)));
    assert_eq!((early.unwrap(), late.unwrap()), (new.clone(), new));
    for beyond in [Position(end.0 + 1000), Position(u128::MAX), Position(end.0 + (1 << 64))] {
        assert_fails!(first_from(&partition, beyond).await, Error::OutOfRange(_), "readers");
    }
}

pub(crate) async fn cancelled_reads_lose_nothing(log: &dyn Log) {
    let partition = log.create("cancel").await.unwrap();
    let mut reader = partition.read(None).await.unwrap();
    for seed in 0..50 {
        assert!(poll_once(reader.next()).await.is_pending());
        let entry = append(&partition, record(seed, 30)).await;
        let read = match poll_once(reader.next()).await {
            Poll::Ready(read) => read.map(|entry| seiwal_log::Entry { time_ms: None, ..entry }),
            Poll::Pending => next(&mut reader).await,
        };
        assert_eq!(read.unwrap(), entry);
    }
}

pub(crate) async fn trimming_only_goes_forwards(log: &dyn Log) {
    let partition = log.create("trim").await.unwrap();
    assert_fails!(partition.trim(Position(0)).await, Error::OutOfRange(_), "trim");
    let entries = fill(&partition, 10, 100).await;
    let at = |i: usize| entries[i].position;
    for keep in [4, 4, 2, 0] {
        partition.trim(at(keep)).await.unwrap();
        assert_eq!(partition.bounds().await.unwrap(), Bounds { trimmed: Some(at(3)), last: Some(at(9)) });
    }
    assert_eq!(contents(&partition).await, entries[4..]);
    assert_fails!(first_from(&partition, at(3)).await, Error::OutOfRange(_), "trim");
    assert_fails!(partition.trim(Position(at(9).0 + 1)).await, Error::OutOfRange(_), "trim");

    partition.trim(at(9)).await.unwrap();
    let new = append(&partition, record(0, 1)).await;
    assert_eq!(contents(&partition).await, [entries[9].clone(), new]);
}

pub(crate) async fn an_overtaken_reader_fails_and_never_skips(log: &dyn Log) {
    let partition = log.create("overtaken").await.unwrap();
    // Far more than a reader may fetch ahead.
    let entries = fill(&partition, 40, 1_000_000).await;
    let mut reader = partition.read(None).await.unwrap();
    assert!(next(&mut reader).await.unwrap() == entries[0]);
    partition.trim(entries[39].position).await.unwrap();
    for entry in &entries[1..39] {
        let Ok(read) = next(&mut reader).await else { break };
        assert!(read == *entry);
    }
    assert_fails!(next(&mut reader).await, Error::OutOfRange(_), "overtaken");
}

pub(crate) async fn a_recreated_partition_is_another_one(log: &dyn Log) {
    log.delete("reborn").await.unwrap();
    let old = log.create("reborn").await.unwrap();
    let last = fill(&old, 3, 10).await[2].position;
    let mut waiting = old.read(Some(Position(last.0 + 1))).await.unwrap();
    log.delete("reborn").await.unwrap();
    // Pulsar deletes a topic's subscriptions first, and the reader may have looked in between.
    assert_fails!(next(&mut waiting).await, Error::Missing(_) | Error::Unsafe(_), "reborn");
    assert_fails!(log.open("reborn").await, Error::Missing(_));
    assert_fails!(old.audit().await, Error::Missing(_));

    let new = log.create("reborn").await.unwrap();
    assert_ne!(new.incarnation(), old.incarnation());
    assert_eq!(new.bounds().await.unwrap().last, None);
    let entries = fill(&new, 5, 20).await;
    assert_eq!(old.audit().await.unwrap(), new.incarnation());
    assert_fails!(old.append(record(0, 1)).await, Rejected(Error::Missing(_)));
    for error in [error_of(old.trim(last).await), error_of(old.read(None).await), error_of(old.bounds().await)] {
        assert!(matches!(error, Error::Missing(_)), "{error:?}");
    }
    assert_eq!(contents(&new).await, entries);
}

/// Starts a future and drops it.
async fn poll_once<F: Future>(future: F) -> Poll<F::Output> {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await
}
