//! Feeds. The owner of a table's first shard runs the table's feeds, so they fail over with that shard. It [reads](reading)
//! the changes from each shard's owner, and has each shard log how far the sink has come.

mod reading;
mod standing;
mod steering;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use seiwal_feeds::explain;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::{Changes, ChangesCall, FeedCursor, FeedErrand, FeedPosition, RefusedRow, Rows, TableName};
use seiwal_wire::Exception;
use tokio::time::{Instant, sleep};

use crate::duties::ROUND;
use crate::fault::Complaints;
use crate::shard::{Shard, View, not_owner};
use crate::{Fault, Node};

/// How long a call to a shard may take, through a failover or a split.
const PATIENCE: Duration = Duration::from_secs(20);
/// How many rows one errand names.
const ERRAND_ROWS: usize = 1000;

/// A feed's side of its table.
struct Tap<'n> {
    node: &'n Node,
    table: TableName,
    feed: u64,
    /// The table's first shard, and this node's tenure as its owner.
    host: Option<(Arc<Shard>, View)>,
    /// What each shard has logged.
    recorded: Mutex<BTreeMap<u64, FeedCursor>>,
    complaints: Mutex<Complaints>,
}

impl Node {
    /// Runs until the future is dropped, or this node's tenure ends.
    pub(crate) async fn run_feed(&self, first: u64, id: u64) -> Result<(), Exception> {
        let placement = self.routes.load().placement(first)?.clone();
        let (shard, schema) = (placement.owned().ok_or_else(not_owner)?, &placement.schema);
        let feed = schema.feeds.iter().find(|feed| feed.id == id).ok_or_else(not_owner)?;
        let host = Some((shard.clone(), shard.readable(Instant::now() + PATIENCE).await?));
        let tap = Tap { host, ..Tap::new(self, schema.table_name(), id) };
        let sink = (self.context.sinks)(feed, schema).map_err(|error| Exception::invalid(explain(&error)));
        let sink = sink.inspect_err(|error| seiwal_feeds::Table::report(&tap, Some(error.text.clone())))?;
        let tenure = async {
            while tap.host.iter().all(|(_, view)| view.confirm().is_ok()) {
                sleep(ROUND).await;
            }
        };
        tokio::select! {
            biased;
            () = tenure => Ok(()),
            never = seiwal_feeds::run(feed, sink, &tap) => match never {},
        }
    }
}

impl<'n> Tap<'n> {
    fn new(node: &'n Node, table: TableName, feed: u64) -> Self {
        Self { node, table, feed, host: None, recorded: Mutex::default(), complaints: Mutex::default() }
    }

    /// Repeats `attempt` while shards are changing hands or splitting.
    async fn persist<T, F: Future<Output = Result<T, Exception>>>(
        &self,
        attempt: impl Fn(Instant) -> F,
    ) -> Result<T, Fault> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match attempt(deadline).await {
                Err(error) if error.class.is_retried() && Instant::now() < deadline => sleep(ROUND).await,
                result => return Ok(result?),
            }
        }
    }

    /// Has each shard log what `errand` makes of its rows, if that is anything.
    async fn tell(&self, errand: impl Fn(u64, &Rows) -> Option<FeedErrand>) -> Result<(), Fault> {
        let errand = &errand;
        self.persist(|deadline| async move {
            let (placements, mut errands) =
                (self.node.routes.load().placements_in(&self.table, &Rows::default())?, Vec::new());
            for placement in &placements {
                let errand = errand(placement.entry.id, &placement.entry.rows());
                let errand = errand.map(|errand| Errand::Feed(FeedErrand { feed: self.feed, ..errand }));
                errands.extend(errand.map(|errand| self.node.run_errand(placement, errand, deadline)));
            }
            try_join_all(errands).await.map(drop)
        })
        .await
    }

    /// Has each shard log an errand about those of `items` whose rows it has.
    async fn tell_of<T: Clone>(
        &self,
        items: &[T],
        row: fn(&T) -> &Bytes,
        errand: fn(Vec<T>) -> FeedErrand,
    ) -> Result<(), Fault> {
        for chunk in items.chunks(ERRAND_ROWS) {
            self.tell(|_, rows| {
                let own: Vec<_> = chunk.iter().filter(|item| rows.contains(row(item))).cloned().collect();
                (!own.is_empty()).then(|| errand(own))
            })
            .await?;
        }
        Ok(())
    }

    async fn retry_rows(&self, rows: &[Bytes]) -> Result<(), Fault> {
        self.tell_of(rows, |row| row, |retries| FeedErrand { retries, ..FeedErrand::default() }).await
    }
}

#[async_trait]
impl seiwal_feeds::Table for Tap<'_> {
    fn clusters(&self) -> Vec<String> {
        let partners = self.node.schema_of(&self.table).ok().and_then(|schema| schema.linkage).unwrap_or_default();
        partners.others().map(|partner| partner.cluster.clone()).chain([self.node.context.cluster_id.clone()]).collect()
    }

    async fn position(&self) -> Result<FeedPosition> {
        let mut position = FeedPosition::start(self.feed, &self.node.context.cluster_id);
        let standings =
            self.persist(|deadline| self.node.feed_standings(&self.table, self.feed, None, deadline)).await?;
        for (rows, standing) in standings {
            position.absorb(&rows, &standing.cursor.unwrap_or_default().safe());
        }
        Ok(position)
    }

    async fn read(&self, call: ChangesCall) -> Result<Changes> {
        let call = ChangesCall { table: Some(self.table.clone()), ..call };
        let batch = self.persist(|deadline| self.node.read_changes(&call, deadline)).await?;
        self.tell_of(&batch.reminders, |one| &one.row, |reminders| FeedErrand { reminders, ..FeedErrand::default() })
            .await?;
        Ok(batch)
    }

    async fn record(&self, cursor: &FeedCursor) -> Result<()> {
        let part = |rows: &Rows, is_counted: bool| {
            let only = |whole: &FeedPosition| FeedPosition {
                batches: whole.batches * u64::from(is_counted),
                ..whole.only(rows)
            };
            FeedCursor { passed: cursor.passed.as_ref().map(only), kept: cursor.kept.as_ref().map(only) }
        };
        // The count of batches rises for all shards, and is news only to those that had a part in one.
        let news = Mutex::new(Vec::new());
        self.tell(|shard, rows| {
            let own = Some(part(rows, false)).filter(|own| self.recorded.lock().get(&shard) != Some(own))?;
            news.lock().push((shard, own));
            Some(FeedErrand { cursor: Some(part(rows, true)), ..FeedErrand::default() })
        })
        .await?;
        self.recorded.lock().extend(news.into_inner());
        Ok(())
    }

    async fn set_aside(&self, rows: Vec<RefusedRow>) -> Result<()> {
        Ok(self.tell_of(&rows, |one| &one.row, |refused| FeedErrand { refused, ..FeedErrand::default() }).await?)
    }

    async fn retry(&self, rows: Vec<Bytes>) -> Result<()> {
        Ok(self.retry_rows(&rows).await?)
    }

    async fn confirm(&self) -> Result<()> {
        let (shard, tenure) = self.host.as_ref().context("this node does not run the feed")?;
        shard.readable(Instant::now() + PATIENCE).await?;
        let schema = self.node.schema_of(&self.table).map_err(Fault::from)?;
        let is_wanted = schema.is_at_home() && schema.feeds.iter().any(|feed| feed.id == self.feed && !feed.is_paused);
        anyhow::ensure!(is_wanted, "it is stopping");
        Ok(tenure.confirm()?)
    }

    fn report(&self, fault: Option<String>) {
        let Some((shard, _)) = &self.host else { return };
        match &fault {
            Some(fault) => shard.feed_faults.lock().insert(self.feed, fault.clone()),
            None => shard.feed_faults.lock().remove(&self.feed),
        };
        let result = fault.map_or(Ok(()), |fault| Err(Fault::Passing(fault)));
        self.complaints.lock().note(format_args!("a feed of table {}", self.table), result);
    }
}
