//! Where a client's read is answered, and when the client is sent to another node instead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use seiwal_door::Service;
use seiwal_model::{Linkage, Mark, Token};
use seiwal_wire::level::{Freshness, Level};
use seiwal_wire::{Class, Exception};
use tokio::time::Instant;

use super::Call;
use crate::dispatch::{Reach, Search, Target, is_miss};
use crate::peers::Peer;
use crate::routes::{Placement, Route};
use crate::shard::{Shard, View};

/// How long a TIMELINE read waits for the owner's lease before it settles for what the replica has.
const TIMELINE_PATIENCE: Duration = Duration::from_millis(200);
/// How long a read waits for the replica here to catch up before it goes to the owner.
const LAG_PATIENCE: Duration = Duration::from_millis(500);
/// How long a client's requests are forwarded before it is told of the owner, which costs it a pause.
const MOST_DETOUR: Duration = Duration::from_secs(2);

/// Since when one connection's requests have been forwarded, by shard and region.
pub(super) type Detours = Mutex<BTreeMap<(u64, Bytes), Instant>>;

pub(super) enum Source {
    Here(View),
    At(Arc<Peer>),
}

pub(super) struct Sources<'c> {
    call: &'c Call<'c>,
    route: &'c Route,
    search: Search<'c>,
    level: Level,
    /// The position that the replica must have applied.
    after: Option<u128>,
    /// The token's writes to the shard's rows in linked clusters.
    abroad: Vec<Mark>,
    is_first: bool,
}

impl Call<'_> {
    pub(super) fn sources<'c>(&'c self, route: &'c Route, freshness: Freshness) -> Result<Sources<'c>, Exception> {
        let level = match freshness.level {
            Level::Strong | Level::Timeline if route.region.replica > 0 => Level::Any,
            level => level,
        };
        let reach = match (self.caller.service, level) {
            (Service::Peer, _) => Reach::Here,
            (_, Level::Strong) => Reach::Owner,
            _ => Reach::Any,
        };
        let search = Search::new(self.node, &route.placement, reach, self.deadline);
        let after = position_in(&route.placement, &freshness.after)?;
        let abroad = marks_abroad(&route.placement, freshness.after)?;
        Ok(Sources { call: self, route, search, level, after, abroad, is_first: true })
    }

    /// Fails with the owner's address if this client has been asking the wrong node for a while.
    pub(super) fn redirect(&self, route: &Route) -> Result<(), Exception> {
        let (placement, context) = (&route.placement, &self.node.context);
        if placement.owned().is_some() || route.is_spread || self.caller.service == Service::Peer {
            return Ok(());
        }
        let (mut detours, key) = (self.detours.lock(), (placement.entry.id, route.name.clone()));
        let detour = detours.entry(key.clone()).or_insert_with(Instant::now).elapsed();
        if detour < MOST_DETOUR {
            return Ok(());
        }
        detours.remove(&key);
        match placement.holders().owner() {
            Some(owner) if route.region.replica == 0 => {
                Err(Exception::moved(&context.peers.server_of(owner.node), context.peers.clock_ms()))
            }
            Some(_) => Err(crate::shard::not_owner().into()),
            None => Ok(()),
        }
    }
}

/// How far the shard must have come to hold the token's writes.
///
/// A write in any other partition was to other rows, or to a shard that this one started from, provided that the
/// catalog here knows of that partition. Otherwise it may have been to a child of this one.
pub(crate) fn position_in(placement: &Placement, token: &Token) -> Result<Option<u128>, Exception> {
    let marks = token.marks.iter().filter(|mark| mark.origin == placement.context.cluster_id);
    if marks.clone().any(|mark| mark.version > placement.version) {
        return Err(Class::NotServingRegion.because("this node's catalog is behind the token"));
    }
    Ok(marks
        .filter(|mark| mark.incarnation == placement.entry.incarnation)
        .filter_map(|mark| mark.position.map(u128::from))
        .max())
}

/// Fails if the token has no mark of this cluster, nor of one whose writes to the table come here.
pub(crate) fn marks_abroad(placement: &Placement, mut token: Token) -> Result<Vec<Mark>, Exception> {
    let (own, linkage) = (&placement.context.cluster_id, placement.schema.linkage.as_ref());
    let is_heard =
        |mark: &Mark| linkage.into_iter().flat_map(Linkage::origins).any(|partner| partner.cluster == mark.origin);
    if let Some(first) =
        token.marks.first().filter(|_| !token.marks.iter().any(|mark| mark.origin == *own || is_heard(mark)))
    {
        return Err(Exception::invalid(format!("the token is from another cluster, {}", first.origin.escape_debug())));
    }
    token.marks.retain_mut(|mark| {
        let (rows, is_same) = (placement.entry.rows(), linkage.is_some_and(|linkage| linkage.group == mark.group));
        // A mark without a stamp may be for this table all the same, from before it was linked.
        mark.rows = if is_same {
            mark.rows.as_ref().and_then(|own| own.overlap(&rows))
        } else {
            (mark.stamp == 0).then_some(rows)
        };
        is_heard(mark) && mark.rows.is_some()
    });
    Ok(token.marks)
}

impl Sources<'_> {
    /// Call it again after a miss.
    pub(super) async fn next(&mut self) -> Result<Source, Exception> {
        if std::mem::take(&mut self.is_first) {
            match self.route.placement.local.as_ref().filter(|_| self.level != Level::Strong) {
                Some(shard) if let Some(view) = Box::pin(self.best_here(shard)).await? => {
                    return Ok(Source::Here(view));
                }
                Some(_) => {}
                None => self.call.redirect(self.route)?,
            }
        }
        loop {
            match self.search.next().await? {
                Target::Local(shard) => {
                    let view = async {
                        if self.after.is_some() || !self.abroad.is_empty() || self.level != Level::Strong {
                            Box::pin(self.catch_up(&shard, self.call.deadline)).await?;
                        }
                        Ok(shard.readable(self.call.deadline).await?)
                    };
                    let view = view.await;
                    if !is_miss(&view) {
                        return view.map(Source::Here);
                    }
                }
                Target::Remote(peer) => return Ok(Source::At(peer)),
            }
        }
    }

    /// What the replica here has, if that will do.
    async fn best_here(&self, shard: &Arc<Shard>) -> Result<Option<View>, Exception> {
        if self.level == Level::Timeline
            && let Ok(view) = shard.readable(self.call.deadline.min(Instant::now() + TIMELINE_PATIENCE)).await
        {
            return Ok(Some(view));
        }
        if shard.stale_view().is_none() {
            return Ok(None);
        }
        match self.catch_up(shard, self.call.deadline.min(Instant::now() + LAG_PATIENCE)).await {
            Err(behind) if behind.class.is_retried() => Ok(None),
            caught_up => caught_up.map(|()| shard.leased_view().or_else(|| shard.stale_view())),
        }
    }

    async fn catch_up(&self, shard: &Arc<Shard>, deadline: Instant) -> Result<(), Exception> {
        if let Level::Bounded(age) = self.level {
            self.call.node.freshen(&self.route.placement, shard, age, deadline).await?;
        }
        for mark in &self.abroad {
            for wait in self.call.node.waits_for(&self.route.placement, mark, deadline).await? {
                shard.hear(&wait, deadline).await?;
            }
        }
        Ok(shard.reach(self.after, deadline).await?)
    }
}
