//! Gathers a batch of changes from all of a table's shards.

use std::sync::Arc;

use futures_util::future::{select_ok, try_join_all};
use seiwal_model::changes_call::Form;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::shard_call::Order;
use seiwal_model::{Changes, ChangesCall, FeedErrand, FeedPosition, Rows};
use seiwal_wire::Exception;
use tokio::time::Instant;

use crate::Node;
use crate::routes::Placement;

/// What one read of one shard returns, beside its last row.
const LEAST_BYTES: u64 = 32 << 10;
const MOST_BYTES: u64 = 4 << 20;
const MOST_BATCH_BYTES: u32 = 64 << 20;

impl Node {
    /// Of what a caller says of its position, only how far it has read counts.
    pub(crate) async fn watch(&self, call: ChangesCall, deadline: Instant) -> Result<Changes, Exception> {
        let mut position =
            FeedPosition { read: call.position.and_then(|position| position.read), ..FeedPosition::default() };
        position.fill(&Rows::default());
        let call = ChangesCall { position: Some(position), form: Form::Events.into(), ..call };
        self.read_changes(&call, deadline).await
    }

    pub(super) async fn read_changes(&self, call: &ChangesCall, deadline: Instant) -> Result<Changes, Exception> {
        let mut shards = self.routes.load().placements_in(&call.table.clone().unwrap_or_default(), &Rows::default())?;
        let (mut batch, mut position) = (Changes::default(), call.position.clone().unwrap_or_default());
        if call.renews {
            let renew = |shard| self.run_errand(shard, Errand::Feed(FeedErrand::default()), deadline);
            try_join_all(shards.iter().map(Arc::as_ref).map(renew).collect::<Vec<_>>()).await?;
        }
        let part = |shard: &Placement, position: &FeedPosition, most_bytes: u64| ChangesCall {
            position: Some(position.only(&shard.entry.rows())),
            columns: call.columns.clone(),
            most_bytes: most_bytes as u32,
            table: None,
            ..*call
        };
        if call.patience_ms > 0 && !shards.is_empty() {
            let mut waits = Vec::new();
            for shard in &shards {
                waits.push(Box::pin(self.order(shard, Order::AwaitChanges(part(shard, &position, 0)), deadline)));
            }
            select_ok(waits).await?;
        }
        // Shards that have more share what the others leave.
        let most_bytes = u64::from(call.most_bytes.clamp(1, MOST_BATCH_BYTES));
        while !shards.is_empty() && batch.bytes < most_bytes {
            let share = ((most_bytes - batch.bytes) / shards.len() as u64).clamp(LEAST_BYTES, MOST_BYTES);
            let (mut reads, mut behind) = (Vec::new(), Vec::new());
            for shard in &shards {
                reads.push(self.order(shard, Order::Changes(part(shard, &position, share)), deadline));
            }
            for (shard, reply) in shards.iter().zip(try_join_all(reads).await?) {
                let (found, rows) = (reply.fed.unwrap_or_default(), shard.entry.rows());
                if let Some(new) = found.position.filter(|new| *new != position.only(&rows)) {
                    position.absorb(&rows, &new);
                }
                batch.events.extend(found.events);
                batch.images.extend(found.images);
                batch.refused.extend(found.refused);
                batch.reminders.extend(found.reminders);
                batch.bytes += found.bytes;
                behind.extend(found.is_behind.then(|| shard.clone()));
            }
            shards = behind;
        }
        Ok(Changes { position: Some(position), is_behind: !shards.is_empty(), ..batch })
    }
}
