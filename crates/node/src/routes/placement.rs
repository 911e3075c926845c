use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use seiwal_client::rpc::Numbering;
use seiwal_cluster::ownership::Holders;
use seiwal_door::meta::Location;
use seiwal_model::replicas::Replica;
use seiwal_model::{Mark, Position, Replicas, Schema};

use crate::context::Context;
use crate::shard::Shard;

/// A shard of the catalog, wherever it is.
pub(crate) struct Placement {
    pub(crate) context: Arc<Context>,
    pub(crate) entry: seiwal_model::Shard,
    /// That of the catalog.
    pub(crate) version: u64,
    pub(crate) schema: Arc<Schema>,
    /// It has been split or adopted, and serves nothing.
    pub(crate) is_parent: bool,
    /// This node's replica.
    pub(crate) local: Option<Arc<Shard>>,
    /// For the mutations that this node forwards.
    pub(crate) numbering: Arc<Numbering>,
    /// The schema is known to be in the shard's log.
    pub(crate) is_aligned: AtomicBool,
}

impl Placement {
    pub(crate) fn holders(&self) -> Holders {
        self.context.peers.holders(&self.entry, self.local.as_ref().map(|shard| shard.report()))
    }

    /// This node's replica, if that is the owner.
    pub(crate) fn owned(&self) -> Option<&Arc<Shard>> {
        self.local.as_ref().filter(|shard| shard.is_owner())
    }

    /// For a write at this position of its partition. `stamp` is its outcome's `written`.
    pub(crate) fn mark(&self, position: Option<Position>, stamp: u64) -> Mark {
        let (origin, incarnation) = (self.context.cluster_id.clone(), self.entry.incarnation.clone());
        let (group, rows) =
            self.schema.linkage.as_ref().map_or((0, None), |linkage| (linkage.group, Some(self.entry.rows())));
        Mark { origin, incarnation, position, version: self.entry.born, group, rows, stamp }
    }

    /// It names only nodes that answer.
    pub(super) fn location(&self) -> Location {
        let (peers, holders) = (&self.context.peers, self.holders());
        // Any node takes any request, and will hold it or say what is wrong.
        let first = holders.server().map_or(peers.me, |holder| holder.node);
        let others = holders.followers().map(|holder| holder.node).filter(|&node| node != first);
        let nodes: Vec<_> = [first].into_iter().chain(others).collect();
        let replica = |&node: &u64| {
            let member = peers.get(node).map_or_else(|| self.context.config.member(), |peer| peer.member().clone());
            Replica { address: member.address(), site: member.site }
        };
        Location {
            servers: nodes.iter().take(self.schema.listed_replicas()).map(|&node| peers.server_of(node)).collect(),
            sequence: peers.clock_ms(),
            replicas: Some(Replicas { replicas: nodes.iter().map(replica).collect() }),
        }
    }
}

/// By shard id.
pub(crate) type Placements = BTreeMap<u64, Arc<Placement>>;
