//! A log in local files, for one process.
//!
//! All partitions share one series of segments. One thread writes them, and syncs whatever has queued up as one group.

mod directory;
mod disk;
mod format;
mod index;
mod reader;
mod recovery;
mod segment;
mod writer;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::directory::Directory;
use self::format::{PartitionId, partition_id};
use self::index::Index;
use self::reader::EmbeddedReader;
use self::writer::{Append, Reply, Request, Writer, cause};
use crate::contract::{self, Chain, MAX_RECORD_BYTES};
use crate::{AppendError, Appended, Bounds, Error, Incarnation, Log, Partition, Position, Reader};

/// How long a caller waits for a disk that hangs.
const PATIENCE: Duration = Duration::from_secs(30);

/// Settings of an [`EmbeddedLog`]. They may differ from one opening to the next.
#[derive(Clone, Debug)]
pub struct EmbeddedOptions {
    /// The size at which a new segment is started. Disk is freed a segment at a time.
    pub segment_bytes: u64,
}

impl Default for EmbeddedOptions {
    fn default() -> Self {
        Self { segment_bytes: 32 << 20 }
    }
}

/// A log in a local directory. It acknowledges a record once that is synced to disk.
///
/// The directory stays locked until the log and all its partitions and readers are dropped. The last drop waits for
/// the write in progress.
pub struct EmbeddedLog {
    shared: Arc<Shared>,
}

impl EmbeddedLog {
    /// Opens the log in `dir`, or starts one there. Blocks while it reads and verifies every segment.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        Self::open_with(dir, &EmbeddedOptions::default())
    }

    pub fn open_with(dir: &Path, options: &EmbeddedOptions) -> Result<Self, Error> {
        if !(1..=1 << 30).contains(&options.segment_bytes) {
            return Err(Error::Invalid(format!("segment_bytes is {}, not 1 byte to 1 GiB", options.segment_bytes)));
        }
        let writer = Writer::open(Directory::open(dir)?, options)?;
        let (dir, index) = (writer.directory.path.as_path().into(), writer.index.clone());
        let (requests, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("log-writer".into()).spawn(move || writer.run(&queue));
        let thread = thread.map_err(|cause| Error::Unavailable(format!("cannot start the log's thread: {cause}")))?;
        Ok(Self { shared: Arc::new(Shared { dir, index, requests, _writer: JoinOnDrop(Some(thread)) }) })
    }

    fn handle(&self, name: &str, incarnation: Incarnation) -> Arc<dyn Partition> {
        let (shared, id) = (self.shared.clone(), partition_id(incarnation));
        Arc::new(EmbeddedPartition { shared, name: name.into(), id, incarnation, chain: Chain::default() })
    }
}

#[async_trait]
impl Log for EmbeddedLog {
    fn is_exclusive(&self) -> bool {
        true
    }

    fn zone(self: Arc<Self>, _: &str, _: &[String]) -> Arc<dyn Log> {
        self
    }

    async fn create(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        contract::check_name(name)?;
        let created = self.shared.ask(|reply| Request::Create { name: name.to_owned(), reply }).await;
        Ok(self.handle(name, created.map_err(cause)?))
    }

    async fn open(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        contract::check_name(name)?;
        Ok(self.handle(name, self.shared.incarnation(name)?))
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        contract::check_name(name)?;
        self.shared.ask(|reply| Request::Delete { name: name.to_owned(), reply }).await.map_err(cause)
    }
}

struct Shared {
    dir: Arc<Path>,
    index: Arc<Mutex<Index>>,
    /// Dropped before `_writer`, which tells the thread to end.
    requests: mpsc::Sender<Request>,
    _writer: JoinOnDrop,
}

impl Shared {
    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, AppendError> {
        let failed = |what| Error::Unavailable(format!("the log in {} {what}", self.dir.display()));
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).map_err(|_| AppendError::Rejected(failed("has lost its thread")))?;
        match tokio::time::timeout(PATIENCE, answer).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(AppendError::Unknown(failed("has lost its thread"))),
            Err(_) => Err(AppendError::Unknown(failed("is still waiting for its disk"))),
        }
    }

    fn incarnation(&self, name: &str) -> Result<Incarnation, Error> {
        Ok(self.index.lock().named(name)?.incarnation)
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // The thread itself can drop the last handle, when a reply wakes a task that has been shut down.
        if let Some(thread) = self.0.take().filter(|thread| thread.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}

struct EmbeddedPartition {
    shared: Arc<Shared>,
    name: Arc<str>,
    id: PartitionId,
    incarnation: Incarnation,
    chain: Chain,
}

#[async_trait]
impl Partition for EmbeddedPartition {
    fn incarnation(&self) -> Incarnation {
        self.incarnation
    }

    fn max_record_bytes(&self) -> usize {
        MAX_RECORD_BYTES
    }

    async fn append(&self, record: Bytes) -> Result<Appended, AppendError> {
        let offset = async {
            contract::check_size(&self.name, &record, MAX_RECORD_BYTES)?;
            let (name, id) = (self.name.clone(), self.id);
            self.shared.ask(|reply| Request::Append(Append { name, id, record, reply })).await
        };
        // An open log never loses its tail, so its whole life is one stretch.
        self.chain.extend(offset.await.map(|offset| (0, offset)))
    }

    async fn bounds(&self) -> Result<Bounds, Error> {
        Ok(self.shared.index.lock().get(self.id, &self.name)?.extent().bounds())
    }

    async fn read(&self, from: Option<Position>) -> Result<Box<dyn Reader>, Error> {
        let start = self.shared.index.lock().get(self.id, &self.name)?.extent().start(from)?;
        Ok(Box::new(EmbeddedReader::new(self.shared.clone(), self.name.clone(), self.id, start)))
    }

    async fn trim(&self, keep: Position) -> Result<(), Error> {
        let (name, id) = (self.name.clone(), self.id);
        self.shared.ask(|reply| Request::Trim { name, id, keep, reply }).await.map_err(cause)
    }

    async fn audit(&self) -> Result<Incarnation, Error> {
        self.shared.incarnation(&self.name)
    }
}
