//! Takes a request to its shard's owner, here or on another node.
//!
//! While a shard changes hands its requests are held, because a stock client answers each refusal with a longer sleep.
//! Only the first node that a request reaches holds or forwards it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use seiwal_client::rpc::{Numbering, Ticket};
use seiwal_model::shard_call::Order;
use seiwal_model::{Batch, Liveness, Mutation, Outcome, Role, Rows, ShardCall, ShardReply, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use crate::Node;
use crate::changes::pause_after;
use crate::peers::Peer;
use crate::routes::Placement;
use crate::shard::{Answer, Outcomes, Pending, Shard, not_owner};

/// After this long without an owner, the caller is told to back off.
const MOST_HOLD: Duration = Duration::from_secs(10);

pub(crate) enum Target {
    Local(Arc<Shard>),
    Remote(Arc<Peer>),
}

/// Which replicas a request may go to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The one here, if it is the owner.
    Here,
    Owner,
    /// The owner, or failing that any other.
    Any,
}

/// Whether the request did not reach an owner, so that the search goes on.
pub(crate) fn is_miss<T>(result: &Result<T, Exception>) -> bool {
    result.as_ref().is_err_and(|exception| exception.class == Class::NotServingRegion)
}

pub(crate) struct Search<'n> {
    node: &'n Node,
    placement: &'n Placement,
    reach: Reach,
    deadline: Instant,
    has_tried: bool,
    held_since: Option<Instant>,
}

impl<'n> Search<'n> {
    pub(crate) fn new(node: &'n Node, placement: &'n Placement, reach: Reach, deadline: Instant) -> Self {
        Self { node, placement, reach, deadline, has_tried: false, held_since: None }
    }

    /// The replica to try. Call it again after a miss.
    pub(crate) async fn next(&mut self) -> Result<Target, Exception> {
        match self.placement.owned().filter(|_| !self.has_tried) {
            Some(shard) => {
                self.has_tried = true;
                Ok(Target::Local(shard.clone()))
            }
            None if self.reach == Reach::Here => Err(not_owner().into()),
            None => Box::pin(self.look()).await,
        }
    }

    async fn look(&mut self) -> Result<Target, Exception> {
        let since = *self.held_since.get_or_insert_with(Instant::now);
        loop {
            if std::mem::replace(&mut self.has_tried, true) {
                sleep(pause_after(since.elapsed())).await;
            }
            let placement = self.node.routes.load().placement(self.placement.entry.id)?.clone();
            if Instant::now() >= self.deadline.min(since + MOST_HOLD) {
                let table = placement.schema.table_name();
                return Err(Class::TooBusy.because(format!("a shard of table {table} has no owner that answers")));
            }
            if let Some(shard) = placement.owned() {
                return Ok(Target::Local(shard.clone()));
            }
            let holders = placement.holders();
            let Some(server) = holders.server() else { continue };
            let peer = placement.context.peers.get(server.node);
            match (peer, &server.report) {
                (Some(peer), Some(_)) if server.is_ready() || self.reach == Reach::Any => {
                    return Ok(Target::Remote(peer));
                }
                _ if holders.0.iter().any(|holder| holder.liveness == Liveness::Unknown) => {}
                (_, Some(report)) if report.role() == Role::Faulty => {
                    let own = placement.local.as_ref().and_then(|shard| shard.excuse());
                    return Err(own.map_or_else(|| Class::TooBusy.because(&report.fault), Into::into));
                }
                _ => {}
            }
        }
    }
}

/// Numbers the mutations whose client has not, so that sending them again is safe.
fn number(numbering: &Arc<Numbering>, pending: &mut Pending) -> Ticket {
    let bare: Vec<_> = pending.mutations.iter_mut().filter(|(mutation, _)| mutation.writer == 0).collect();
    let ticket = numbering.take(bare.len());
    for (sequence, (mutation, _)) in (ticket.first..).zip(bare) {
        (mutation.writer, mutation.sequence) = (ticket.writer, sequence);
    }
    ticket
}

impl Node {
    /// The mutations are dropped unappended if the future is dropped or the deadline passes before their turn.
    pub(crate) async fn write(
        &self,
        placement: &Placement,
        mutations: Vec<Mutation>,
        reach: Reach,
        deadline: Instant,
    ) -> Result<Outcomes, Exception> {
        let mut pending = Pending::new(&self.context, mutations)?;
        let (mut search, mut ticket) = (Search::new(self, placement, reach, deadline), None);
        let outcomes = loop {
            match search.next().await? {
                Target::Local(shard) => match shard.write(pending, deadline).await? {
                    Answer::Done(outcomes) => break outcomes,
                    Answer::Declined(declined) => pending = declined,
                },
                // Its caller may have given up long ago and written something newer, which this must not overwrite.
                Target::Remote(_) if self.context.peers.has_paused() => return Err(not_owner().into()),
                Target::Remote(peer) => {
                    ticket.get_or_insert_with(|| number(&placement.numbering, &mut pending));
                    let mutations = pending.mutations.iter().map(|(mutation, _)| mutation.clone()).collect();
                    let order = Order::Write(Batch { table: placement.schema.table, mutations });
                    let result = Box::pin(self.send(&peer, placement, order, deadline)).await;
                    if !is_miss(&result) {
                        break result?.outcomes.into_iter().map(Ok).collect();
                    }
                }
            }
        };
        ticket.into_iter().for_each(Ticket::settle);
        Ok(outcomes)
    }

    pub(crate) async fn write_one(
        &self,
        placement: &Placement,
        mutation: Mutation,
        deadline: Instant,
    ) -> Result<Outcome, Exception> {
        let outcome = self.write(placement, vec![mutation], Reach::Owner, deadline).await?.pop();
        Ok(outcome.ok_or_else(|| Exception::invalid("the mutation has no outcome"))??)
    }

    /// Has the shard's owner do something that is safe to repeat.
    pub(crate) async fn order(
        &self,
        placement: &Placement,
        order: Order,
        deadline: Instant,
    ) -> Result<ShardReply, Exception> {
        let mut search = Search::new(self, placement, Reach::Owner, deadline);
        loop {
            let result = match search.next().await? {
                Target::Local(shard) => shard.obey(order.clone(), deadline).await.map_err(Exception::from),
                Target::Remote(peer) => self.send(&peer, placement, order.clone(), deadline).await,
            };
            if !is_miss(&result) {
                return result;
            }
        }
    }

    /// Has the owner of each of the table's shards carry out `order`.
    pub(crate) async fn order_all(
        &self,
        name: &TableName,
        order: Order,
        deadline: Instant,
    ) -> Result<Vec<ShardReply>, Exception> {
        let placements = self.routes.load().placements_in(name, &Rows::default())?;
        try_join_all(placements.iter().map(|placement| self.order(placement, order.clone(), deadline))).await
    }

    pub(crate) async fn send(
        &self,
        peer: &Peer,
        placement: &Placement,
        order: Order,
        deadline: Instant,
    ) -> Result<ShardReply, Exception> {
        // The owner must know the schema that the request was checked against.
        let call = ShardCall { shard: placement.entry.id, version: placement.schema.version, order: Some(order) };
        peer.call("Shard", Payload::of(&call), true, deadline).await?.decode()
    }
}
