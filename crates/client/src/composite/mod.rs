//! Writes to several clusters that know nothing of each other.
//!
//! A put or a delete goes to all at once, with one timestamp, so that the order of arrival does not matter. A
//! command, whose effect depends on the row, is carried out by the first cluster alone, and its effect is
//! [copied](copy) to the others.

mod clock;
mod copy;
mod linked;

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use seiwal_wire::mutation::LATEST;
use seiwal_wire::pb;
use tokio::time::Instant;

pub(crate) use self::clock::{Clock, now_ms};
pub(crate) use self::linked::Standing;
use crate::{Mutation, Outcome, Result, Table};

pub(crate) fn is_latest(timestamp: Option<u64>) -> bool {
    timestamp.is_none_or(|timestamp| timestamp == LATEST as u64)
}

/// Gives the timestamp to the cells that have none.
fn stamp(part: &mut pb::Mutation, timestamp: i64) {
    let own = part.timestamp.filter(|&own| !is_latest(Some(own))).unwrap_or(timestamp as u64);
    part.timestamp = Some(own);
    let values = part.families.iter_mut().flat_map(|family| &mut family.values);
    values.filter(|value| is_latest(value.timestamp)).for_each(|value| value.timestamp = Some(own));
}

fn merged(outcomes: Vec<Outcome>) -> Outcome {
    let merge = |mut first: Outcome, other: Outcome| {
        first.token.merge(&other.token);
        first
    };
    outcomes.into_iter().reduce(merge).unwrap_or_default()
}

impl Table {
    async fn write_everywhere(&self, writes: Vec<Mutation>, deadline: Instant) -> Vec<Result<Outcome>> {
        let mut results = Vec::with_capacity(writes.len());
        let mut writes = writes.into_iter().peekable();
        // Run by run, which keeps the writes of one row in order.
        while writes.peek().is_some() {
            let plain: Vec<_> = std::iter::from_fn(|| writes.next_if(|write| !write.depends_on_row())).collect();
            results.extend(self.send_to_all(plain, deadline).await);
            let mut rows = HashSet::new();
            let others = std::iter::from_fn(|| {
                writes.next_if(|write| write.depends_on_row() && rows.insert(write.row().clone()))
            });
            let others: Vec<_> = others.map(|write| self.decide(write, deadline)).collect();
            results.extend(join_all(others).await);
        }
        results
    }

    async fn send_to_all(&self, mut writes: Vec<Mutation>, deadline: Instant) -> Vec<Result<Outcome>> {
        if writes.is_empty() {
            return Vec::new();
        }
        let clock = &self.client.shared.clock;
        // Puts that follow each other in a row share a timestamp, so that filling a wide row takes one millisecond.
        let (mut latest, mut shared) = (0, HashMap::new());
        for write in &mut writes {
            write.unpack();
            let row = write.row().clone();
            for part in &mut write.parts {
                let timestamp = if part.kind() == pb::mutation::Kind::Put {
                    *shared.entry(row.clone()).or_insert_with(|| clock.next(&row))
                } else {
                    shared.remove(&row);
                    clock.next(&row)
                };
                stamp(part, timestamp);
                // A marker must not hide what a server stamps next.
                latest = latest.max(timestamp + i64::from(part.kind() == pb::mutation::Kind::Delete));
            }
        }
        let sends = self.parts.iter().map(|part| part.write(writes.clone(), self.write_level, deadline));
        let mut by_cluster: Vec<_> = join_all(sends).await.into_iter().map(Vec::into_iter).collect();
        clock.await_time(latest).await;
        let join = |_| self.client.all_or_error(by_cluster.iter_mut().filter_map(Iterator::next).collect()).map(merged);
        writes.iter().map(join).collect()
    }

    async fn decide(&self, mut write: Mutation, deadline: Instant) -> Result<Outcome> {
        write.check()?;
        self.stamp_deletes(&mut write, deadline).await?;
        if !write.is_command() {
            return self.send_to_all(vec![write], deadline).await.remove(0);
        }
        // A timestamp of the client's has each new value of a counter get a later one, which its copies are ordered by.
        write.parts.iter_mut().filter(|part| part.accumulates()).for_each(|part| stamp(part, now_ms()));
        let outcome = self.parts[0].write(vec![write.clone()], self.write_level, deadline).await.remove(0)?;
        if !outcome.is_applied {
            return Ok(outcome);
        }
        let copy = &self.effect_of(write, deadline).await;
        let copies = self.parts[1..].iter().map(|part| async move {
            match copy {
                Ok(Some(copy)) => part.write(vec![copy.clone()], self.write_level, deadline).await.remove(0),
                Ok(None) => Ok(Outcome::default()),
                Err(error) => Err(error.clone()),
            }
        });
        self.client.all_or_error([vec![Ok(outcome)], join_all(copies).await].concat()).map(merged)
    }
}
