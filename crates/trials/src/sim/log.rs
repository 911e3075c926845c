//! A log in memory that does all that the contract allows: it is slow, goes away, loses answers, stores a record twice,
//! and lets a record land long after its append has failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use seiwal_log::{AppendError, Appended, Bounds, Entry, Error, Incarnation, Log, Partition, Position, Reader};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::net::{Net, delay_ms};
use crate::script::Party;

/// How long a call waits for a log that it cannot reach.
const PATIENCE: Duration = Duration::from_secs(3);
/// One append in this many meets each kind of mishap.
const MISHAP: u16 = 300;

#[derive(Default)]
pub(super) struct Broker {
    pub(super) is_down: AtomicBool,
    topics: Mutex<BTreeMap<String, Arc<Topic>>>,
    /// Records that are still on their way, with the time at which each lands.
    strays: Mutex<Vec<(u64, Arc<Topic>, Bytes)>>,
}

struct Topic {
    name: String,
    incarnation: Incarnation,
    records: Mutex<Records>,
    grown: Notify,
}

#[derive(Default)]
struct Records {
    all: Vec<Bytes>,
    first_kept: usize,
    is_deleted: bool,
}

impl Broker {
    pub(super) fn land_strays(&self, now_ms: u64) {
        for (_, topic, record) in self.strays.lock().extract_if(.., |(due, ..)| *due <= now_ms) {
            let _ = topic.push(record);
        }
    }
}

impl Topic {
    fn with<T>(&self, work: impl FnOnce(&mut Records) -> Result<T, Error>) -> Result<T, Error> {
        let mut records = self.records.lock();
        if records.is_deleted { Err(Error::Missing(self.name.clone())) } else { work(&mut records) }
    }

    fn push(&self, record: Bytes) -> Result<usize, Error> {
        self.grown.notify_waiters();
        self.with(|records| {
            records.all.push(record);
            Ok(records.all.len() - 1)
        })
    }

    fn out_of_range(&self, index: usize) -> Error {
        Error::OutOfRange(format!("partition {} does not hold position {index}", self.name))
    }
}

fn position(index: usize) -> Position {
    Position(index as u128)
}

/// One node's way to the broker.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) broker: Arc<Broker>,
    pub(super) net: Arc<Net>,
    pub(super) node: Party,
}

impl Access {
    /// The trip of one message, either way.
    async fn travel(&self) -> Result<(), Error> {
        let trip = async {
            sleep(Duration::from_millis(delay_ms())).await;
            while self.broker.is_down.load(Ordering::Relaxed) || self.net.is_cut(self.node, Party::Broker(0)) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(PATIENCE, trip).await.map_err(|_| Error::Unavailable("the log does not answer".to_owned()))
    }

    async fn ask<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.travel().await?;
        let result = work();
        self.travel().await.and(result)
    }

    fn find(&self, name: &str) -> Result<Arc<Topic>, Error> {
        self.broker.topics.lock().get(name).cloned().ok_or_else(|| Error::Missing(name.to_owned()))
    }
}

#[async_trait]
impl Log for Access {
    fn is_exclusive(&self) -> bool {
        false
    }

    fn zone(self: Arc<Self>, _: &str, _: &[String]) -> Arc<dyn Log> {
        self
    }

    async fn create(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        self.travel().await?;
        self.broker.topics.lock().entry(name.to_owned()).or_insert_with(|| {
            let (incarnation, (records, grown)) = (Incarnation::from_u128(fastrand::u128(..)), Default::default());
            Arc::new(Topic { name: name.to_owned(), incarnation, records, grown })
        });
        self.open(name).await
    }

    async fn open(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        let topic = self.ask(|| self.find(name)).await?;
        Ok(Arc::new(Handle { access: self.clone(), topic, last: Mutex::default() }))
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.travel().await?;
        if let Some(topic) = self.broker.topics.lock().remove(name) {
            topic.records.lock().is_deleted = true;
            topic.grown.notify_waiters();
        }
        self.travel().await
    }
}

struct Handle {
    access: Access,
    topic: Arc<Topic>,
    /// Its last append, if that was acknowledged.
    last: Mutex<Option<usize>>,
}

impl Handle {
    fn stray(&self, record: &Bytes) {
        let due = self.access.net.now_ms() + fastrand::u64(..3000);
        self.access.broker.strays.lock().push((due, self.topic.clone(), record.clone()));
    }
}

#[async_trait]
impl Partition for Handle {
    fn incarnation(&self) -> Incarnation {
        self.topic.incarnation
    }

    fn max_record_bytes(&self) -> usize {
        1 << 20
    }

    async fn append(&self, record: Bytes) -> Result<Appended, AppendError> {
        let (last, mishap) = (self.last.lock().take(), fastrand::u16(..MISHAP));
        let lost = || Error::Unavailable("the connection to the log broke".to_owned());
        let was_cut = self.access.net.is_cut(self.access.node, Party::Broker(0));
        let arrived = self.access.travel().await;
        if mishap == 0 || (was_cut && arrived.is_err()) {
            return Err(AppendError::Rejected(lost()));
        }
        if arrived.is_err() || mishap == 1 {
            if fastrand::bool() {
                self.stray(&record);
            }
            return Err(AppendError::Unknown(lost()));
        }
        match mishap {
            2 => drop(self.topic.push(record.clone())),
            3 => self.stray(&record),
            _ => {}
        }
        let index = self.topic.push(record).map_err(AppendError::Rejected)?;
        if self.access.travel().await.is_err() || mishap == 4 {
            return Err(AppendError::Unknown(lost()));
        }
        *self.last.lock() = Some(index);
        Ok(Appended { position: position(index), follows: last.filter(|last| last + 1 == index).map(position) })
    }

    async fn bounds(&self) -> Result<Bounds, Error> {
        let before = |index: usize| index.checked_sub(1).map(position);
        let bounds = |kept: &mut Records| Ok(Bounds { trimmed: before(kept.first_kept), last: before(kept.all.len()) });
        self.access.ask(|| self.topic.with(bounds)).await
    }

    async fn read(&self, from: Option<Position>) -> Result<Box<dyn Reader>, Error> {
        let start = |records: &mut Records| Ok(from.map_or(records.first_kept, |from| from.0 as usize));
        let next = self.access.ask(|| self.topic.with(start)).await?;
        Ok(Box::new(Cursor { access: self.access.clone(), topic: self.topic.clone(), next, fetched: next }))
    }

    async fn trim(&self, keep: Position) -> Result<(), Error> {
        let trim = |records: &mut Records| match keep.0 as usize {
            keep if keep >= records.all.len() => Err(self.topic.out_of_range(keep)),
            keep => {
                records.first_kept = records.first_kept.max(keep);
                Ok(())
            }
        };
        self.access.ask(|| self.topic.with(trim)).await
    }

    async fn audit(&self) -> Result<Incarnation, Error> {
        Ok(self.access.ask(|| self.access.find(&self.topic.name)).await?.incarnation)
    }
}

struct Cursor {
    access: Access,
    topic: Arc<Topic>,
    next: usize,
    /// The records before this one have reached the reader.
    fetched: usize,
}

#[async_trait]
impl Reader for Cursor {
    async fn next(&mut self) -> Result<Entry, Error> {
        while self.next == self.fetched {
            if self.topic.with(|records| Ok(records.all.len() == self.next))? {
                self.topic.grown.notified().await;
            }
            sleep(Duration::from_millis(fastrand::u64(..15))).await;
            if self.access.travel().await.is_ok() {
                self.fetched = self.topic.with(|records| match records.first_kept..=records.all.len() {
                    kept if kept.contains(&self.next) => Ok(records.all.len()),
                    _ => Err(self.topic.out_of_range(self.next)),
                })?;
            }
        }
        self.next += 1;
        Ok(Entry {
            position: position(self.next - 1),
            bytes: self.topic.records.lock().all[self.next - 1].clone(),
            time_ms: None,
        })
    }
}
