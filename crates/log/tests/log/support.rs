//! Helpers that all tests share.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seiwal_log::{Entry, Error, Partition, Position, Reader};

/// Turns a hang into a failure. Nothing is expected to come near it.
const HANG: Duration = Duration::from_secs(60);

/// Without its time, which a writer does not learn.
pub(crate) async fn next(reader: &mut Box<dyn Reader>) -> Result<Entry, Error> {
    Ok(Entry { time_ms: None, ..tokio::time::timeout(HANG, reader.next()).await.expect("the reader hangs")? })
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(HANG, wait).await.unwrap_or_else(|_| panic!("it never happened that {what}"));
}

/// Runs a task for each item, all at once, and returns the results in the order of the items.
pub(crate) async fn all<I, T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> F,
) -> Vec<T> {
    let tasks: Vec<_> = items.into_iter().map(|item| tokio::spawn(task(item))).collect();
    let mut results = Vec::new();
    for task in tasks {
        results.push(task.await.unwrap());
    }
    results
}

/// `len` bytes that depend on `seed`. None is zero.
pub(crate) fn record(seed: u64, len: usize) -> Bytes {
    let mut rng = fastrand::Rng::with_seed(seed);
    let pattern: Vec<u8> = (0..len.clamp(1, 251)).map(|_| rng.u8(1..)).collect();
    Bytes::from(pattern.repeat(len.div_ceil(pattern.len()))).slice(..len)
}

pub(crate) async fn append(partition: &Arc<dyn Partition>, bytes: Bytes) -> Entry {
    Entry { position: partition.append(bytes.clone()).await.unwrap().position, bytes, time_ms: None }
}

/// Appends `count` different records of `len` bytes.
pub(crate) async fn fill(partition: &Arc<dyn Partition>, count: u64, len: usize) -> Vec<Entry> {
    let mut entries = Vec::new();
    for seed in 0..count {
        entries.push(append(partition, record(seed, len)).await);
    }
    entries
}

/// Everything that a partition holds.
pub(crate) async fn contents(partition: &Arc<dyn Partition>) -> Vec<Entry> {
    let last = partition.bounds().await.unwrap().last;
    let mut reader = partition.read(None).await.unwrap();
    let mut entries: Vec<Entry> = Vec::new();
    while entries.last().map(|entry| entry.position) < last {
        entries.push(next(&mut reader).await.unwrap());
    }
    entries
}

pub(crate) async fn first_from(partition: &Arc<dyn Partition>, from: Position) -> Result<Entry, Error> {
    next(&mut partition.read(Some(from)).await?).await
}

#[track_caller]
pub(crate) fn error_of<T, E: Debug>(result: Result<T, E>) -> E {
    result.map(drop).unwrap_err()
}

#[track_caller]
pub(crate) fn assert_names(error: &impl Display, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} does not name all of {words:?}");
}

/// Asserts that a result is an error of a pattern, whose message holds some words.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(, $word:expr)*) => {{
        let error = $crate::support::error_of($result);
        assert!(matches!(error, $pattern), "unexpected {error:?}");
        $crate::support::assert_names(&error, &[$($word),*]);
    }};
}
pub(crate) use assert_fails;
