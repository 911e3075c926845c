//! The write-ahead log: named partitions of opaque records.
//!
//! The contract is written on [`Log`], [`Partition`] and [`Reader`]. One conformance suite holds every backend to it.

mod contract;
mod embedded;
mod events;
mod kafka;
mod publisher;
mod pulsar;
mod sites;
mod task;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use embedded::{EmbeddedLog, EmbeddedOptions};
pub use events::{Event, Events, Polled, Survey};
pub use kafka::KafkaLog;
pub use publisher::{Message, Publisher, publisher};
pub use pulsar::PulsarLog;
pub use sites::{Copies, Deployment, Sites, Voter, unless_missing};

/// A place in a partition. Positions are ordered, but neither dense nor comparable across incarnations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u128);

/// Pulsar's are shown as it shows them, by ledger and entry.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 >> 64 {
            0 => self.0.fmt(f),
            ledger => write!(f, "{ledger}:{}", self.0 as u64),
        }
    }
}

/// Tells a partition from an earlier or later one of the same name.
pub type Incarnation = uuid::Uuid;

/// Why the log did not do what was asked. Each message names the partition, file or setting at fault.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The log cannot be reached or written just now. Trying again may help.
    #[error("{0}")]
    Unavailable(String),
    /// There is no such partition.
    #[error("the log has no partition {0}")]
    Missing(String),
    /// The position asked for was trimmed away or lies past the end.
    #[error("{0}")]
    OutOfRange(String),
    /// A setting of the log could lose acknowledged records.
    #[error("{0}")]
    Unsafe(String),
    /// Stored bytes are damaged, or in a newer format than this program knows.
    #[error("{0}")]
    Damaged(String),
    /// The request can never succeed: a bad address or name, an oversized record, a directory in use.
    #[error("{0}")]
    Invalid(String),
}

/// How an append failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AppendError {
    /// The record is not in the log and never will be.
    #[error(transparent)]
    Rejected(Error),
    /// The record may be in the log, or may yet land there, even behind later ones.
    #[error(transparent)]
    Unknown(Error),
}

/// The acknowledgement of an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub position: Position,
    /// The position directly before `position`, given only when the backend vouches that the record there is still the
    /// one that this handle last acknowledged. It is `None` for a handle's first append, and after anything that could
    /// have cost the log its tail, such as a reconnect or a change of leader: the caller must then read and compare.
    pub follows: Option<Position>,
}

/// The extent of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The newest position that trimming has let go of. It need not be that of a record.
    pub trimmed: Option<Position>,
    /// The position of the newest record, even if it has been trimmed.
    pub last: Option<Position>,
}

/// A record as it is read back. One that another program wrote may hold anything, or nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub position: Position,
    pub bytes: Bytes,
    /// When the log took it, in milliseconds since 1970 by the log's own clock. A log that says so says the
    /// same to every reader.
    pub time_ms: Option<u64>,
}

/// A set of named partitions. Names are 1 to 200 ASCII letters, digits, `-`, `_` and `.`.
///
/// Every call here and on [`Partition`] ends within a bounded time, failing if the log does not answer.
#[async_trait]
pub trait Log: Send + Sync {
    /// Whether no other process can append to this log while this one has it open. An owner then needs no lease.
    fn is_exclusive(&self) -> bool;

    /// The same log, for the partitions whose copies are all in `sites`: in one site, or acknowledged by two of several.
    /// With none, they go wherever the log puts them. A partition must be opened in the zone that created it, and the
    /// partitions of one zone are [degraded](Sites::degrade) together.
    fn zone(self: Arc<Self>, name: &str, sites: &[String]) -> Arc<dyn Log>;

    /// `None` for a log that knows no sites, whose zones are all the same.
    fn sites(&self) -> Option<&dyn Sites> {
        None
    }

    /// Opens a partition, first creating it with safe settings if there is none.
    async fn create(&self, name: &str) -> Result<Arc<dyn Partition>, Error>;

    /// Opens a partition that exists. Unsafe settings are refused by name.
    async fn open(&self, name: &str) -> Result<Arc<dyn Partition>, Error>;

    /// Removes a partition and its records. Removing one that is absent succeeds.
    async fn delete(&self, name: &str) -> Result<(), Error>;

    /// Looks at a topic that others write. Nothing here ever changes such a topic.
    async fn survey(&self, topic: &str) -> Result<Survey, Error> {
        Err(events::no_topics(topic))
    }

    /// Prepares to read that many partitions of it.
    async fn events(&self, topic: &str, _partitions: usize) -> Result<Box<dyn Events>, Error> {
        Err(events::no_topics(topic))
    }
}

/// The forms of URL that [`connect`] takes.
pub const URL_FORMS: &str = "kafka[+ssl]://HOST:PORT[,HOST:PORT][?sasl=MECHANISM] or \
     pulsar[+ssl]://HOST:PORT[,HOST:PORT][/TENANT][?admin=HOST:PORT]";

/// What one process needs beside the URL, which all share.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// It reads from brokers in this site, where the log can do that.
    pub site: String,
    pub credentials: Credentials,
}

/// What brokers may ask for.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// For a URL with `+ssl`.
    pub tls: seiwal_tls::Files,
    /// For Kafka's SASL.
    pub user: Option<String>,
    /// Holds that user's password, or a token for Pulsar. A token is read for each new connection and request, so it
    /// can be replaced.
    pub secret_file: Option<PathBuf>,
}

impl Credentials {
    /// Refuses files that would go unused, since the caller counts on TLS.
    fn check_tls(&self, is_tls: bool, scheme: &str) -> Result<(), Error> {
        if is_tls || self.tls.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!("a CA file or a certificate needs a {scheme}+ssl:// URL")))
    }
}

/// Connects to the brokers that a [URL](URL_FORMS) names.
pub async fn connect(url: &str, options: &Options) -> Result<Arc<dyn Log>, Error> {
    match url.split_once("://") {
        Some(("kafka" | "kafka+ssl", _)) => Ok(Arc::new(KafkaLog::connect(url, options).await?)),
        Some(("pulsar" | "pulsar+ssl", _)) => Ok(Arc::new(PulsarLog::connect(url, options).await?)),
        _ => Err(Error::Invalid(format!("{url:?} is not {URL_FORMS}"))),
    }
}

/// A totally ordered sequence of records.
///
/// - **Order.** Every reader sees the same records at the same positions. An append that starts after another was
///   acknowledged gets a greater position.
/// - **Durability.** An acknowledged record is as safe as the backend can make it, and stays until it is trimmed.
/// - **No fencing and no deduplication.** Anyone may append, and a record may be stored twice. Records carry what
///   their reader needs to drop stale and repeated ones.
#[async_trait]
pub trait Partition: Send + Sync {
    fn incarnation(&self) -> Incarnation;

    /// The size of the largest record that [`append`](Self::append) takes.
    fn max_record_bytes(&self) -> usize;

    /// Appends one record. Dropping the future leaves the outcome unknown.
    async fn append(&self, record: Bytes) -> Result<Appended, AppendError>;

    /// Where the partition starts and ends. A deposed broker may answer with an old end, so this is no read barrier:
    /// only an append is.
    async fn bounds(&self) -> Result<Bounds, Error>;

    /// Reads from the first record at or after `from`, or from the oldest one kept if `from` is `None`.
    async fn read(&self, from: Option<Position>) -> Result<Box<dyn Reader>, Error>;

    /// Lets go of the records before `keep`, which must not lie past the last record. Trimming never goes backwards.
    async fn trim(&self, keep: Position) -> Result<(), Error>;

    /// Checks that the partition still exists and that its settings are still safe, and returns its incarnation now.
    async fn audit(&self) -> Result<Incarnation, Error>;
}

/// Follows a partition in order.
#[async_trait]
pub trait Reader: Send {
    /// The next record, waiting for one if need be; dropping the future loses none. A reader never skips: if it starts
    /// at a trimmed position, or the log drops a record before it gets there, it fails with [`Error::OutOfRange`], here
    /// or when it is opened.
    async fn next(&mut self) -> Result<Entry, Error>;

    /// In a hurry, it fetches each record as soon as there is one, where otherwise it may let them gather.
    fn hurry(&mut self, _is_hurried: bool) {}
}
