//! How far feeds have come: for operators, and for callers who wait.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use seiwal_model::shard_call::Order;
use seiwal_model::{
    Feed, FeedCall, FeedReport, FeedReports, FeedStanding, Refusals, Rows, Schema, Signal, Stamp, TableName, Token,
};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use crate::changes::pause_after;
use crate::routes::Placement;
use crate::rpc::{marks_abroad, position_in};
use crate::{Fault, Node};

/// How long a report waits for a shard.
const BRIEF: Duration = Duration::from_secs(3);

impl Node {
    async fn feed_standing(
        &self,
        shard: &Placement,
        call: FeedCall,
        deadline: Instant,
    ) -> Result<FeedStanding, Exception> {
        Ok(self.order(shard, Order::Feed(call), deadline).await?.feed.unwrap_or_default())
    }

    /// That of each shard, with its rows.
    pub(super) async fn feed_standings(
        &self,
        table: &TableName,
        feed: u64,
        refused_from: Option<Bytes>,
        deadline: Instant,
    ) -> Result<Vec<(Rows, FeedStanding)>, Exception> {
        let (shards, mut asks) = (self.routes.load().placements_in(table, &Rows::default())?, Vec::new());
        for shard in &shards {
            asks.push(self.feed_standing(shard, FeedCall { feed, refused_from: refused_from.clone() }, deadline));
        }
        let standings = try_join_all(asks).await?;
        Ok(shards.iter().map(|shard| shard.entry.rows()).zip(standings).collect())
    }

    pub(crate) async fn refusals(&self, name: &str, deadline: Instant) -> Result<Refusals, Exception> {
        let ((schema, feed), mut all) = (self.feed_named(name)?, Refusals::default());
        for (_, standing) in self.feed_standings(&schema.table_name(), feed.id, Some(Bytes::new()), deadline).await? {
            let Refusals { count, rows } = standing.refusals.unwrap_or_default();
            all.count += count;
            all.rows.extend(rows);
        }
        Ok(all)
    }

    pub(crate) async fn feed_reports(&self, deadline: Instant) -> FeedReports {
        let (catalog, mut reports) = (self.routes.load().catalog.clone(), Vec::new());
        for (table, feed) in catalog.feeds() {
            reports.push(self.feed_report(table.schema(), feed, deadline.min(Instant::now() + BRIEF)));
        }
        FeedReports { reports: join_all(reports).await }
    }

    async fn feed_report(&self, schema: &Schema, feed: &Feed, deadline: Instant) -> FeedReport {
        let mut report = FeedReport { table: schema.name.clone(), feed: Some(feed.clone()), ..FeedReport::default() };
        let standings = match self.feed_standings(&schema.table_name(), feed.id, Some(Bytes::new()), deadline).await {
            Ok(standings) => standings,
            Err(error) => {
                return FeedReport { state: "unknown".to_owned(), fault: Fault::from(error).to_string(), ..report };
            }
        };
        for (_, standing) in &standings {
            let age = self.context.peers.clock_ms().saturating_sub(Stamp(standing.oldest).ms() as u64);
            report.ms_behind = report.ms_behind.max(if standing.next.is_some() { age } else { 0 });
            report.bytes_behind += standing.bytes;
            report.set_aside += standing.refusals.as_ref().map_or(0, |refusals| refusals.count);
        }
        let fault = standings.first().map_or("", |(_, first)| &first.fault);
        let (state, fault) = match () {
            () if feed.is_paused => ("paused", ""),
            () if !schema.is_at_home() => ("elsewhere", ""),
            () if !fault.is_empty() => ("failing", fault),
            () if standings.iter().any(|(_, standing)| !standing.is_filled) => ("backfilling", ""),
            () => ("running", ""),
        };
        FeedReport { state: state.to_owned(), fault: fault.to_owned(), ..report }
    }

    /// Returns once the sink has the writes of the token, or if that is empty, all that were made before the call.
    pub(super) async fn await_feed(
        &self,
        schema: &Schema,
        feed: &Feed,
        token: &Token,
        deadline: Instant,
    ) -> Result<(), Exception> {
        let shards = self.routes.load().placements_in(&schema.table_name(), &Rows::default())?;
        // With time left to say why.
        let limit = deadline - (deadline.saturating_duration_since(Instant::now()) / 10).min(BRIEF);
        let mut waits = Vec::new();
        for shard in shards.iter().map(Arc::as_ref) {
            waits.push(self.await_shard(shard, feed.id, token, limit));
        }
        if try_join_all(waits).await?.into_iter().all(|has_passed| has_passed) {
            return Ok(());
        }
        let FeedReport { state, fault, .. } = self.feed_report(schema, feed, deadline).await;
        let cause = if fault.is_empty() { state } else { format!("{state}: {fault}") };
        Err(Class::TooBusy.because(format!("the feed {} has not come that far, and is {cause}", feed.name)))
    }

    async fn await_shard(
        &self,
        shard: &Placement,
        feed: u64,
        token: &Token,
        deadline: Instant,
    ) -> Result<bool, Exception> {
        // The shard may have yet to apply a logged write.
        let head = self.order(shard, Order::Head(Signal::default()), deadline).await?.head.map(u128::from);
        let mut goal = if token.marks.is_empty() { head } else { position_in(shard, token)? };
        for mark in marks_abroad(shard, token.clone())? {
            for wait in self.waits_for(shard, &mark, deadline).await? {
                goal = goal.max(self.order(shard, Order::Hear(wait), deadline).await?.head.map(u128::from));
            }
        }
        let start = Instant::now();
        while Instant::now() < deadline {
            let standing = self.feed_standing(shard, FeedCall { feed, refused_from: None }, deadline + BRIEF).await?;
            if standing.is_filled && standing.next.is_none_or(|next| u128::from(next) > goal.unwrap_or(0)) {
                return Ok(true);
            }
            sleep(pause_after(start.elapsed())).await;
        }
        Ok(false)
    }
}
