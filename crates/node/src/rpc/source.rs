//! Where a client's read is answered, and when the client is sent to another node instead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use seiwal_wire::Exception;
use tokio::time::Instant;

use super::{Call, Service};
use crate::Fault;
use crate::dispatch::{Reach, Search, Target};
use crate::peers::Peer;
use crate::routes::Route;
use crate::shard::View;

const TIMELINE: i32 = 1;
/// How long a TIMELINE read waits for the owner's lease before it settles for what the replica has.
const TIMELINE_PATIENCE: Duration = Duration::from_millis(200);
/// How long a client's requests are forwarded before it is told of the owner, which costs it a pause.
const MOST_DETOUR: Duration = Duration::from_secs(2);

/// Since when one connection's requests have been forwarded, by shard and region.
pub(super) type Detours = Mutex<BTreeMap<(u64, Bytes), Instant>>;

pub(super) enum Source {
    Here(View),
    At(Arc<Peer>),
}

pub(super) struct Sources<'c> {
    route: &'c Route,
    search: Search<'c>,
    deadline: Instant,
    may_be_stale: bool,
}

impl Call<'_> {
    pub(super) fn sources<'c>(&'c self, route: &'c Route, consistency: i32) -> Sources<'c> {
        let may_be_stale = consistency == TIMELINE || route.region.replica > 0;
        let reach = match self.caller.service {
            Service::Peer => Reach::Here,
            _ if may_be_stale => Reach::Any,
            _ => Reach::Owner,
        };
        let search = Search::new(self.node, &route.placement, reach, self.deadline);
        Sources { route, search, deadline: self.deadline, may_be_stale }
    }

    /// Fails with the owner's address if this client has been asking the wrong node for a while.
    pub(super) fn redirect(&self, route: &Route) -> Result<(), Exception> {
        let (placement, context) = (&route.placement, &self.node.context);
        let is_listed = route.region.replica > 0 && placement.local.is_some();
        if placement.owned().is_some() || is_listed || matches!(self.caller.service, Service::Peer) {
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

impl Sources<'_> {
    /// Call it again after a miss.
    pub(super) async fn next(&mut self) -> Result<Source, Exception> {
        if std::mem::take(&mut self.may_be_stale)
            && let Some(view) = Box::pin(self.best_here()).await
        {
            return Ok(Source::Here(view));
        }
        loop {
            match self.search.next().await? {
                Target::Local(shard) => match shard.readable(self.deadline).await {
                    Err(Fault::NotOwner(_)) => {}
                    view => return Ok(Source::Here(view?)),
                },
                Target::Remote(peer) => return Ok(Source::At(peer)),
            }
        }
    }

    /// A strong view if that is quick to have, or else a stale one.
    async fn best_here(&self) -> Option<View> {
        let shard = self.route.placement.local.as_ref()?;
        if self.route.region.replica == 0
            && let Ok(view) = shard.readable(self.deadline.min(Instant::now() + TIMELINE_PATIENCE)).await
        {
            return Some(view);
        }
        shard.stale_view()
    }
}
