//! What `seiwal feed` asks for.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use seiwal_cluster::feeds;
use seiwal_model::steer_feed_call::Verb;
use seiwal_model::{AddFeedCall, Feed, Schema, SteerFeedCall, Token, printable};
use seiwal_wire::Exception;
use tokio::time::{Instant, timeout_at};

use super::Tap;
use crate::Node;

impl Node {
    pub(super) fn feed_named(&self, name: &str) -> Result<(Schema, Feed), Exception> {
        let found = self.routes.load().catalog.feed(name).map(|(table, feed)| (table.schema().clone(), feed.clone()));
        found.ok_or_else(|| Exception::invalid(format!("there is no feed '{}'", printable(name.as_bytes()))))
    }

    /// It reaches the sink first, so that a mistake shows at once.
    pub(crate) async fn add_feed(
        self: &Arc<Self>,
        call: AddFeedCall,
        deadline: Instant,
    ) -> Result<Vec<String>, Exception> {
        let (table, feed) =
            (call.table.unwrap_or_default(), Feed { id: fastrand::u64(1..), ..call.feed.unwrap_or_default() });
        let added = |schema: &Schema| feeds::add(&self.routes.load().catalog, schema, &feed);
        let schema = added(&self.schema_of(&table)?).map_err(Exception::invalid)?;
        let unusable = |error: anyhow::Error| {
            Exception::invalid(format!("cannot use the sink: {}", seiwal_feeds::explain(&error)))
        };
        let (mut sink, tap) =
            ((self.context.sinks)(&feed, &schema).map_err(unusable)?, Tap::new(self, table.clone(), feed.id));
        let probe = timeout_at(deadline, seiwal_feeds::probe(&mut *sink, &tap)).await;
        probe.unwrap_or_else(|late| Err(late.into())).map_err(unusable)?;
        self.relink(&table, |schema| added(schema).map(|new| *schema = new)).await?;
        Ok(sink.advice().into_iter().collect())
    }

    pub(crate) async fn steer_feed(
        self: &Arc<Self>,
        call: SteerFeedCall,
        deadline: Instant,
    ) -> Result<Vec<String>, Exception> {
        let (schema, feed) = self.feed_named(&call.name)?;
        let (is_paused, done) = match call.verb() {
            Verb::Pause => (Some(true), "paused; changes are kept for it"),
            Verb::Resume => (Some(false), "running"),
            Verb::Remove => (None, "removed; its sink keeps what it has"),
            Verb::Retry => {
                let count = self.retry_refused(&schema, &feed, deadline).await?;
                return Ok(vec![format!("{count} rows will be sent again, as they are now.")]);
            }
            Verb::Wait => {
                return self
                    .await_feed(&schema, &feed, &Token::decode(call.token)?, deadline)
                    .await
                    .map(|()| Vec::new());
            }
        };
        self.relink(&schema.table_name(), |schema| feeds::steer(schema, feed.id, is_paused)).await?;
        Ok(vec![format!("The feed {} is {done}.", feed.name)])
    }

    /// It goes through the rows in order, so one that is refused again is not retried twice.
    async fn retry_refused(&self, schema: &Schema, feed: &Feed, deadline: Instant) -> Result<usize, Exception> {
        let (tap, mut from, mut count) = (Tap::new(self, schema.table_name(), feed.id), Bytes::new(), 0);
        loop {
            let standings = self.feed_standings(&tap.table, feed.id, Some(from), deadline).await?;
            let mut lists = standings.into_iter().filter_map(|(_, standing)| standing.refusals);
            let rows: Vec<_> =
                lists.find(|list| list.count > 0).into_iter().flat_map(|list| list.rows).map(|one| one.row).collect();
            let Some(last) = rows.last() else { return Ok(count) };
            (from, count) = ([&last[..], &[0]].concat().into(), count + rows.len());
            tap.retry_rows(&rows).await?;
        }
    }
}
