//! Feeds: the loop that takes a table's changes to a [`Sink`], and the sinks for Solr, HBase and topics.
//! `docs/feeds.md` says what each promises. Nothing here knows of shards or of who owns them.

mod hbase;
pub mod json;
mod runner;
mod solr;
mod topic;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use seiwal_model::changes_call::{Column, Form};
use seiwal_model::{Changes, ChangesCall, Feed, FeedCursor, FeedPosition, RefusedRow, Schema};

pub use self::hbase::HBase;
pub use self::runner::{explain, probe, run};
pub use self::solr::Solr;
pub use self::topic::Topic;

/// Makes a feed's sink, without reaching it.
pub type Sinks = fn(&Feed, &Schema) -> Result<Box<dyn Sink>>;

/// How a sink wants its batches.
pub struct Terms {
    pub form: Form,
    /// Empty for all.
    pub columns: Vec<Column>,
    pub batch_bytes: u32,
    /// The least time between two, unless the feed is behind.
    pub spacing: Duration,
}

/// Where changes go. After any error it is opened again, and gets again all that its position lacks.
#[async_trait]
pub trait Sink: Send {
    fn terms(&self) -> Terms;

    /// A sink that commits its position with its data returns that, and so takes each change exactly once.
    async fn open(&mut self, table: &dyn Table) -> Result<Option<FeedPosition>>;

    /// `batch` is not empty, and has the position that it leads to.
    async fn write(&mut self, batch: Changes, table: &dyn Table) -> Result<()>;

    /// Called after each batch, and about once a second without one. A sink that can lose what it took says here how much
    /// is safe, and takes the position back to that after a loss.
    async fn settle(&mut self, _cursor: &mut FeedCursor, _table: &dyn Table) -> Result<()> {
        Ok(())
    }

    /// What whoever adds the feed should know.
    fn advice(&self) -> Option<String> {
        None
    }
}

/// A feed's side of its table.
#[async_trait]
pub trait Table: Send + Sync {
    /// The ids of this cluster and of those that it is linked to.
    fn clusters(&self) -> Vec<String>;

    /// Where the feed can safely start, as this cluster has recorded it.
    async fn position(&self) -> Result<FeedPosition>;

    async fn read(&self, call: ChangesCall) -> Result<Changes>;

    /// Lets the table drop what the cursor has passed.
    async fn record(&self, cursor: &FeedCursor) -> Result<()>;

    async fn set_aside(&self, rows: Vec<RefusedRow>) -> Result<()>;

    /// Has these rows come again in a later batch, as they then are.
    async fn retry(&self, rows: Vec<Bytes>) -> Result<()>;

    /// Fails if another node of this cluster may have taken the feed over.
    async fn confirm(&self) -> Result<()>;

    /// Says why the feed is stuck, or that it no longer is.
    fn report(&self, fault: Option<String>);
}
