//! The cluster's chores. There is no master: every node runs them, most only while it is the first live member, and
//! the catalog refuses what has been done already.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use seiwal_model::change::Action;
use seiwal_model::{Catalog, Liveness, Member, NodeChange, Role};
use tokio::time::{Instant, sleep, timeout};

use crate::control::Archive;
use crate::fault::Complaints;
use crate::routes::Placement;
use crate::{Config, Fault, Node};

const ROUND: Duration = Duration::from_secs(1);
/// How long a node must be missed before it is marked down.
const DOWN_AFTER: Duration = Duration::from_secs(5);
/// The same for a node that misses most others, and may be the one that is cut off.
const DOUBTFUL_DOWN_AFTER: Duration = Duration::from_secs(60);

/// The change that makes the catalog list this node as it is, unless it does.
pub(crate) fn join(catalog: &Catalog, node: u64, config: &Config) -> Option<Action> {
    let member = config.member();
    let is_listed = catalog.members.get(&node).is_some_and(|listed| Member { joined: 0, ..listed.clone() } == member);
    (!is_listed).then_some(Action::Join(NodeChange { node, member: Some(member) }))
}

impl Node {
    pub(crate) async fn do_chores(self: &Arc<Self>, archive: Archive) {
        tokio::join!(
            self.tend_members(),
            self.tend_splits(),
            self.tend_stores(archive),
            self.split_when_due(),
            self.trim_logs(),
            self.do_duties(),
            self.tend_outage(),
            self.watch_copies()
        );
    }

    /// Returns if another process takes this one's place. This one must then stop, or the two would fight for ever.
    pub async fn displaced(&self) -> Fault {
        loop {
            if let Some(text) = self.usurper(&self.routes.load().catalog) {
                return Fault::Lasting(text);
            }
            sleep(ROUND).await;
        }
    }

    fn usurper(&self, catalog: &Catalog) -> Option<String> {
        let (me, address) = (self.context.peers.me, self.context.config.member().address());
        catalog.members.iter().filter(|(_, member)| !member.is_down).find_map(|(&id, member)| {
            match (id == me, member.address() == address) {
                (true, false) => {
                    Some(format!("the node at {} has joined with a copy of this data directory", member.address()))
                }
                (false, true) => {
                    Some(format!("another node has joined as {address}; give each its own --advertise or --port"))
                }
                _ => None,
            }
        })
    }

    async fn tend_members(&self) {
        let (peers, config) = (&self.context.peers, &self.context.config);
        let mut missed: BTreeMap<u64, (Member, Instant)> = BTreeMap::new();
        let mut complaints = Complaints::default();
        loop {
            sleep(ROUND).await;
            let catalog = self.routes.load().catalog.clone();
            if self.usurper(&catalog).is_some() {
                continue;
            }
            let mut actions = Vec::from_iter(join(&catalog, peers.me, config).filter(|_| !peers.is_leaving()));

            let is_missed = |id| peers.get(id).is_some_and(|peer| !peer.liveness().is_up());
            missed.retain(|id, (member, _)| is_missed(*id) && catalog.members.get(id) == Some(member));
            let silent = peers.all().iter().filter(|peer| peer.liveness() == Liveness::Silent).count();
            let down_after = if silent > peers.up().len() + 1 { DOUBTFUL_DOWN_AFTER } else { DOWN_AFTER };
            for (&node, member) in catalog.members.iter().filter(|&(&id, _)| is_missed(id)) {
                let missed_for = missed.entry(node).or_insert_with(|| (member.clone(), Instant::now())).1.elapsed();
                let change = NodeChange { node, member: Some(member.clone()) };
                if peers.is_chief() && missed_for >= if member.is_down { config.replace_after } else { down_after } {
                    let (action, verb): (fn(_) -> _, _) =
                        if member.is_down { (Action::Remove, "replacing") } else { (Action::MarkDown, "marking down") };
                    tracing::warn!("{verb} the node {}, which does not answer", member.address());
                    actions.push(action(change));
                }
            }
            complaints.note("cannot update the cluster's members", self.propose_all(actions).await);
        }
    }

    /// Replaces sealed shards with their children, and lets parents go once their children can do without them.
    async fn tend_splits(&self) {
        let mut complaints = Complaints::default();
        loop {
            let _ = timeout(ROUND, self.context.sealed.notified()).await;
            let routes = self.routes.load_full();
            let mut actions = Vec::new();
            for (&id, placement) in &routes.placements {
                let is_safe = |child: &Arc<Placement>| {
                    let holders = child.holders();
                    let mut assigned = holders.0.iter().filter(|holder| holder.is_assigned);
                    let is_down = |node| routes.catalog.members.get(&node).is_none_or(|member| member.is_down);
                    // Without a checkpoint, the parent's files on a node that is down are the second copy.
                    let ready = holders.0.iter().filter(|holder| holder.is_ready()).map(|holder| holder.node);
                    holders.owner().is_some()
                        && routes.catalog.is_safe_on(child.entry.zone(), ready)
                        && assigned
                            .all(|holder| holder.is_ready() || (is_down(holder.node) && holders.has_checkpoint()))
                        && (holders.has_checkpoint() || self.context.checkpoints.is_none())
                };
                if !placement.is_parent {
                    let is_sealed = placement.local.as_ref().is_some_and(|shard| shard.role() == Role::Sealed);
                    actions.extend(is_sealed.then_some(Action::FinishSplit(id)));
                } else if self.context.peers.is_chief()
                    && routes.placements.values().filter(|child| child.entry.parent == id).all(is_safe)
                {
                    actions.push(Action::RetireParent(id));
                }
            }
            complaints.note("cannot finish a split", self.propose_all(actions).await);
        }
    }

    /// Sweeps up after retired shards, and checkpoints the catalog.
    async fn tend_stores(&self, archive: Archive) {
        let (mut sweeping, mut storing) = (Complaints::default(), Complaints::default());
        let (mut stored_version, mut stored_at) = (0, Instant::now());
        loop {
            // Time for the other nodes to stop the replicas of a shard that has been retired.
            let seen = self.routes.load_full();
            sleep(ROUND).await;
            if !self.context.peers.is_chief() {
                continue;
            }
            let now_ms = self.context.peers.clock_ms();
            if seen.catalog.past.iter().any(|past| past.has_run_out(now_ms)) {
                sweeping.note("cannot give up a table's past", self.propose(None, Action::Forget(now_ms)).await);
            }
            if !seen.catalog.unswept.is_empty() {
                sweeping.note("cannot delete the log and checkpoints of a retired shard", self.sweep().await);
            }
            if seen.catalog.version != stored_version && stored_at.elapsed() >= self.context.config.flush_after {
                let holders = self.context.peers.with_catalog(seen.catalog.version);
                let result = archive.store(&seen.cursor, &seen.catalog, holders).await;
                stored_at = Instant::now();
                stored_version = if result.is_ok() { seen.catalog.version } else { stored_version };
                storing.note("cannot checkpoint the catalog", result);
            }
        }
    }

    /// A refusal means that another node came first, unless this node was refused membership.
    async fn propose_all(&self, actions: Vec<Action>) -> Result<(), Fault> {
        for action in actions {
            let is_join = matches!(action, Action::Join(_));
            if let (Err(refusal), true) = (self.propose(None, action).await?, is_join) {
                return Err(Fault::Lasting(refusal.text));
            }
        }
        Ok(())
    }
}
