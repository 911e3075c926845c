//! One replica of a shard: a RocksDB database with its WAL off, changed only by applying log records.
//!
//! Each family is a column family, in which a row is a *head*: its puts and delete markers with their stamps, packed
//! into one value ([`packed`]). A write adds a merge operand to the head without reading it. What a read sees is
//! decided in one place, [`history`], by replaying a column's entries in stamp order. Everything else that touches
//! stored entries only drops those that such a replay shows to be of no further effect, so no answer depends on when
//! it ran:
//!
//! - [`merge`] folds operands for RocksDB;
//! - [`tidy`] rewrites busy heads, and spreads a large row over one key per column;
//! - [`sweep`] removes what has expired, during compaction.
//!
//! In a linked table other clusters' entries arrive late, so all three stop at the *stable stamp*. Changes wait
//! in the shard's [`feed`] until every partner and every sink has them.

mod apply;
mod archive;
mod changes;
mod cursors;
mod deltas;
mod engine;
mod export;
mod feed;
mod history;
mod keys;
mod layout;
mod markers;
mod merge;
mod packed;
mod read;
mod reminders;
mod scan;
mod split;
mod store;
mod sweep;
mod tidy;

pub use apply::{Applied, Applier, Arrival, Delivery, Effect, MOST_LEAD_MS};
pub use engine::Engine;
pub use export::Export;
pub use feed::Written;
pub use read::Tier;
pub use scan::Scanner;
use seiwal_model::{envelope, query};
pub use store::{Store, Usage};

type Db = rocksdb::DBWithThreadMode<rocksdb::MultiThreaded>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] query::Error),
    /// Work of [`Tier::Memory`] needs the disk, or would take long.
    #[error("the data is not in memory")]
    NotInMemory,
    /// The disk failed or is full. Nothing was changed, and trying again may help.
    #[error("storage failed: {0}")]
    Io(rocksdb::Error),
    #[error("stored data cannot be read: {0}")]
    Damaged(String),
    #[error("the rows can no longer be read as of that stamp")]
    Folded,
    #[error("the changes are no longer kept: the feed was removed, or the watcher fell behind")]
    Unkept,
    #[error(
        "this cluster was seeded after the last change that the feed had sent. Promote the old home until the feed has caught \
         up, or remove the feed and add it anew"
    )]
    SeededLater,
    /// A log record may hold acknowledged writes but cannot be read, so the shard must not go past it.
    #[error("the log record at position {position} cannot be read: {cause}")]
    UnreadableRecord { position: u128, cause: envelope::Error },
}

impl From<rocksdb::Error> for Error {
    fn from(error: rocksdb::Error) -> Self {
        match error.kind() {
            rocksdb::ErrorKind::Incomplete => Self::NotInMemory,
            rocksdb::ErrorKind::Corruption => Self::Damaged(error.into_string()),
            _ => Self::Io(error),
        }
    }
}

impl From<envelope::Error> for Error {
    fn from(error: envelope::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}
