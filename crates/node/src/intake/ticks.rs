//! The time of logged writes, in a log that has no clock of its own.
//!
//! A write whose clock is far past that of the nodes' last record cannot be stamped yet: either its writer's clock is
//! wrong, or the nodes have been silent. The next tick in the log settles that, the same way for every replica.

use std::sync::Arc;

use seiwal_log::{AppendError, Partition, Position};
use seiwal_model::record::Body;
use seiwal_model::{Record, Signal, envelope};
use tokio::task::JoinSet;

use crate::Fault;
use crate::context::Context;
use crate::follower::{incarnation_bytes, next};

/// Appends a tick that belongs to no owner. It only tells the time, and so is safe in any partition.
pub(crate) async fn append_tick(partition: &dyn Partition, clock: u64) -> Result<(), Fault> {
    let body = Some(Body::Tick(Signal::default()));
    let record = Record { incarnation: incarnation_bytes(partition), clock, body, ..Record::default() };
    let appended = partition.append(envelope::seal(&record)).await;
    appended.map(drop).map_err(|(AppendError::Rejected(error) | AppendError::Unknown(error))| error.into())
}

pub(super) struct Ticks {
    context: Arc<Context>,
    partition: Arc<dyn Partition>,
    /// A tick's position and clock. There is no other between it and the record for which it was sought.
    found: Option<(Position, u64)>,
    /// At most one. It is a task of its own, so that it goes on when its caller is interrupted.
    search: JoinSet<Result<(Position, u64), Fault>>,
}

impl Ticks {
    pub(super) fn new(context: Arc<Context>, partition: Arc<dyn Partition>) -> Self {
        Self { context, partition, found: None, search: JoinSet::new() }
    }

    /// The clock of the first tick after a record, if that is known.
    pub(super) fn after(&self, position: Position) -> Option<u64> {
        self.found.filter(|&(at, _)| at > position).map(|(_, clock)| clock)
    }

    /// Starts looking for the first tick after a record, and appends one if there is none.
    pub(super) fn seek(&mut self, from: Position) {
        if self.search.is_empty() {
            self.search.spawn(search(self.context.clone(), self.partition.clone(), from));
        }
    }

    /// Waits for the search, if there is one. Dropping the future loses nothing.
    pub(super) async fn finish(&mut self) -> Result<(), Fault> {
        if let Some(ended) = self.search.join_next().await {
            self.found = Some(ended.map_err(|error| Fault::Passing(error.to_string()))??);
        }
        Ok(())
    }
}

async fn search(
    context: Arc<Context>,
    partition: Arc<dyn Partition>,
    from: Position,
) -> Result<(Position, u64), Fault> {
    let (bounds, mut reader) = tokio::try_join!(partition.bounds(), partition.read(Some(from)))?;
    let mut end = Some(bounds.last.map_or(from, |last| last.max(from)));
    loop {
        let entry = next(&mut *reader).await?;
        if let Ok(Record { incarnation, clock, body: Some(Body::Tick(_)), .. }) = envelope::open(&entry.bytes)
            && incarnation == incarnation_bytes(&*partition)
        {
            return Ok((entry.position, clock));
        }
        if end.take_if(|end| *end <= entry.position).is_some() {
            append_tick(&*partition, context.peers.clock_ms()).await?;
        }
    }
}
