//! Who serves a shard, who claims it when nobody does, and how far its log may be trimmed.
//!
//! These judgements rest on heartbeats, so two nodes may judge differently. That can cost time, but no more: only the
//! order of claims in the log makes an owner.

use std::cmp::Ordering;
use std::time::Duration;

use seiwal_model::{Liveness, Position, Report, Role, ShardState};

/// How long a claim is trusted before heartbeats must confirm it.
const CLAIM_GRACE: Duration = Duration::from_secs(2);
/// How long a replica leaves to each one that should claim before it.
const TURN: Duration = Duration::from_millis(500);
/// The same for a new shard, whose replicas are still opening.
const FIRST_TURN: Duration = Duration::from_secs(3);

/// A member of the cluster, as regards one shard.
#[derive(Clone, Debug, Default)]
pub struct Holder {
    pub node: u64,
    pub liveness: Liveness,
    /// Of the process last heard; zero if none was.
    pub start_code: u64,
    /// The catalog version that its report is in line with.
    pub version: u64,
    pub is_assigned: bool,
    /// Present if it is up and has a replica.
    pub report: Option<Report>,
}

impl Holder {
    pub fn role(&self) -> Option<Role> {
        self.report.as_ref().map(Report::role)
    }

    /// Whether it has caught up with the log.
    pub fn is_ready(&self) -> bool {
        matches!(self.role(), Some(Role::Follower | Role::Owner))
    }

    fn position(&self, field: fn(&Report) -> Option<Position>) -> Option<u128> {
        self.report.as_ref().and_then(field).map(u128::from)
    }

    fn epoch(&self) -> Option<u128> {
        self.position(|report| report.epoch)
    }

    fn can_take_over(&self) -> bool {
        self.liveness == Liveness::Live && self.role() == Some(Role::Follower)
    }
}

/// What a follower has learnt from the log.
#[derive(Clone, Copy, Debug)]
pub struct Knowledge<'s> {
    pub state: &'s ShardState,
    /// How long ago it read the claim in force.
    pub claim_age: Duration,
    /// That claim deposed this replica, and its node has not been heard since.
    pub is_contested: bool,
}

/// Every member: the shard's replicas in the catalog's order, then the rest.
#[derive(Clone, Debug)]
pub struct Holders(pub Vec<Holder>);

impl Holders {
    /// The latest claim that any replica has applied.
    pub fn epoch(&self) -> Option<u128> {
        self.0.iter().filter_map(Holder::epoch).max()
    }

    pub fn owner(&self) -> Option<&Holder> {
        let epoch = self.epoch();
        self.0.iter().find(|holder| holder.role() == Some(Role::Owner) && holder.epoch() == epoch)
    }

    /// The owner, or else the node that should be next, or else one that can say what is wrong.
    pub fn server(&self) -> Option<&Holder> {
        let is_preparing = |holder: &&Holder| {
            holder.is_assigned && holder.liveness == Liveness::Live && holder.role() != Some(Role::Faulty)
        };
        let is_faulty = |holder: &&Holder| holder.role() == Some(Role::Faulty);
        let unready = self.0.iter().filter(is_preparing).chain(self.0.iter().filter(is_faulty));
        self.owner().into_iter().chain(self.followers()).chain(unready).next()
    }

    /// Those that could take over.
    pub fn followers(&self) -> impl Iterator<Item = &Holder> {
        self.0.iter().filter(|holder| holder.can_take_over())
    }

    /// Whether every replica in the catalog has caught up.
    pub fn are_ready(&self) -> bool {
        let mut assigned = self.0.iter().filter(|holder| holder.is_assigned).peekable();
        assigned.peek().is_some() && assigned.all(|holder| holder.liveness == Liveness::Live && holder.is_ready())
    }

    /// What the latest checkpoint covers.
    pub fn checkpoint(&self) -> Option<u128> {
        self.0.iter().filter_map(|holder| holder.position(|report| report.checkpoint)).max()
    }

    /// What the checkpoint covers from which the table's history is replayed.
    pub fn history(&self) -> Option<u128> {
        self.owner()?.position(|report| report.history)
    }

    pub fn has_checkpoint(&self) -> bool {
        self.checkpoint().is_some()
    }

    /// For how long the shard must have been without an owner before the follower `me` claims it. `None` while it has one.
    pub fn claim_delay(&self, me: u64, knowledge: Knowledge<'_>) -> Option<Duration> {
        let Knowledge { state, claim_age, is_contested } = knowledge;
        let mut delay = Duration::ZERO;
        if let Some(claim) = state.claim.filter(|claim| claim.lease_ms > 0 && claim.node != me) {
            let is_recent = claim_age < CLAIM_GRACE;
            match self.0.iter().find(|holder| holder.node == claim.node) {
                None if is_recent => return None,
                None => {}
                Some(owner) => match (owner.liveness, claim.start_code.cmp(&owner.start_code)) {
                    (Liveness::Unknown, _) => return None,
                    // It has restarted, and this node has yet to hear of it.
                    (_, Ordering::Greater) if is_recent && owner.start_code != 0 => return None,
                    (Liveness::Silent, _) => delay = self.doubt(is_contested),
                    (Liveness::Gone, _) => {}
                    (_, Ordering::Equal) if is_recent || owner.role() == Some(Role::Owner) => return None,
                    _ => {}
                },
            }
        }
        let is_new = state.claim.is_none();
        let goes_first = |holder: &&Holder| {
            let may_come = matches!(holder.liveness, Liveness::Live | Liveness::Unknown);
            holder.can_take_over() || (is_new && holder.is_assigned && may_come && holder.role() != Some(Role::Faulty))
        };
        let named = self.followers().find(|holder| holder.node == state.successor);
        let ahead = named.into_iter().chain(&self.0).take_while(|holder| holder.node != me).filter(goes_first).count();
        Some(delay + if is_new { FIRST_TURN } else { TURN } * ahead as u32)
    }

    /// A silent owner may be well, and this node the one that is cut off. The fewer nodes it hears, the longer it waits,
    /// so that two sides of a partition do not keep taking the shard from each other.
    fn doubt(&self, is_contested: bool) -> Duration {
        let heard = self.0.iter().filter(|holder| holder.liveness.is_up()).count();
        let silent = self.0.iter().filter(|holder| holder.liveness == Liveness::Silent).count();
        Duration::from_secs(match (heard.cmp(&silent), is_contested) {
            (Ordering::Greater | Ordering::Equal, false) => 0,
            (Ordering::Greater, true) => 1,
            (Ordering::Less, false) => 3,
            (Ordering::Equal, true) => 10,
            (Ordering::Less, true) => 60,
        })
    }

    /// The node to which the owner `me` should hand over: one that comes before it and has applied `position`.
    /// An owner that is leaving comes last.
    pub fn successor(&self, me: u64, position: Option<u128>) -> Option<u64> {
        let is_leaving = self.0.iter().any(|holder| holder.node == me && holder.liveness == Liveness::Leaving);
        let mut ahead = self.0.iter().take_while(|holder| is_leaving || (holder.node != me && holder.is_assigned));
        let is_fit = |holder: &&Holder| holder.can_take_over() && holder.position(|report| report.applied) >= position;
        ahead.find(is_fit).map(|holder| holder.node)
    }

    /// The furthest position that the nodes which have flushed it hold well enough, as `is_enough` judges them.
    pub fn flushed_by(&self, is_enough: impl Fn(Vec<u64>) -> bool) -> Option<u128> {
        let durable = |holder: &Holder| holder.position(|report| report.durable);
        let reach = |position| {
            self.0.iter().filter(|holder| durable(holder) >= Some(position)).map(|holder| holder.node).collect()
        };
        self.0.iter().filter_map(durable).filter(|&position| is_enough(reach(position))).max()
    }

    /// The first position that some replica still needs. With `is_checkpointed`, those that are away or faulty do not
    /// count: they can start from the checkpoint.
    pub fn needed_from(&self, is_checkpointed: bool) -> Option<u128> {
        let counts = |holder: &&Holder| {
            let is_well =
                holder.role() != Some(Role::Faulty) && !matches!(holder.liveness, Liveness::Silent | Liveness::Gone);
            if holder.is_assigned { is_well || !is_checkpointed } else { is_well && holder.report.is_some() }
        };
        self.0.iter().filter(counts).map(|holder| holder.position(|report| report.durable)).min().flatten()
    }
}
