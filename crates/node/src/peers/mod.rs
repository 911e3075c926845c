//! The other members of the cluster, as heartbeats show them.

mod clock;
mod peer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use seiwal_cluster::ownership::{Holder, Holders};
use seiwal_model::{Catalog, Liveness, Report};
use seiwal_wire::pb;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::clock::Ceiling;
pub(crate) use self::peer::{PERIOD, Peer};
use crate::{Config, World};

/// A process that stood still for this long may have been given up on.
const PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Peers {
    pub(crate) me: u64,
    /// This process, as clients know it.
    pub(crate) server: pb::Server,
    /// Told when a node comes or goes, and when a replica's role or epoch changes.
    pub(crate) changed: Arc<Notify>,
    world: Arc<dyn World>,
    others: ArcSwap<BTreeMap<u64, Arc<Peer>>>,
    ceiling: Ceiling,
    is_leaving: AtomicBool,
    have_checkpoints: AtomicBool,
    /// When this process was last seen running, and when it last woke from a pause.
    pulse: Mutex<(Instant, Option<Instant>)>,
}

impl Peers {
    pub(crate) fn new(me: u64, config: &Config, world: Arc<dyn World>) -> Self {
        let (host, port) = (config.host.clone(), Some(config.port.into()));
        Self {
            me,
            server: pb::Server { host, port, start_code: Some(world.clock_ms()) },
            changed: Arc::default(),
            world,
            others: ArcSwap::default(),
            ceiling: Ceiling::new(),
            is_leaving: AtomicBool::default(),
            have_checkpoints: AtomicBool::default(),
            pulse: Mutex::new((Instant::now(), None)),
        }
    }

    /// Starts and stops watching nodes to match the catalog.
    pub(crate) fn follow(&self, catalog: &Catalog) {
        let mut before = BTreeMap::clone(&self.others.load());
        let mut others = BTreeMap::new();
        for (&id, member) in catalog.members.iter().filter(|&(&id, _)| id != self.me) {
            let known = before
                .extract_if(id..=id, |_, peer| {
                    (peer.address(), &peer.member().site) == (member.address(), &member.site)
                })
                .next();
            let start = || Peer::watch(id, member, self.world.clone(), self.changed.clone());
            others.insert(id, known.map_or_else(start, |(_, peer)| peer));
        }
        self.others.store(Arc::new(others));
        before.values().for_each(|peer| peer.forget());
        let have_checkpoints = catalog.members.values().any(|member| !member.checkpoints.is_empty());
        self.have_checkpoints.store(have_checkpoints, Ordering::Relaxed);
    }

    /// Whether any member has a checkpoint store.
    pub(crate) fn have_checkpoints(&self) -> bool {
        self.have_checkpoints.load(Ordering::Relaxed)
    }

    pub(crate) fn get(&self, id: u64) -> Option<Arc<Peer>> {
        self.others.load().get(&id).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Peer>> {
        self.others.load().values().cloned().collect()
    }

    /// Those that answer.
    pub(crate) fn up(&self) -> Vec<Arc<Peer>> {
        self.others.load().values().filter(|peer| peer.liveness().is_up()).cloned().collect()
    }

    /// This node, and those that answer and have at least this version.
    pub(crate) fn with_catalog(&self, version: u64) -> Vec<u64> {
        self.up().iter().filter(|peer| peer.version() >= version).map(|peer| peer.id).chain([self.me]).collect()
    }

    pub(crate) fn leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.changed.notify_one();
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    /// This node's own.
    pub(crate) fn liveness(&self) -> Liveness {
        if self.is_leaving() { Liveness::Leaving } else { Liveness::Live }
    }

    /// `own` is the report of this node's replica, if it has one.
    pub(crate) fn holders(&self, shard: &seiwal_model::Shard, own: Option<Report>) -> Holders {
        let (node, liveness, start_code) = (self.me, self.liveness(), self.server.start_code());
        let mut holders = vec![Holder { node, liveness, start_code, report: own, ..Holder::default() }];
        holders.extend(self.others.load().values().map(|peer| peer.holder(shard.id)));
        let rank = |holder: &Holder| shard.replicas.iter().position(|&node| node == holder.node);
        holders.iter_mut().for_each(|holder| holder.is_assigned = rank(holder).is_some());
        holders.sort_by_key(|holder| (rank(holder).unwrap_or(usize::MAX), holder.node));
        Holders(holders)
    }

    /// A node as clients know it; this one, if there is no such other.
    pub(crate) fn server_of(&self, node: u64) -> pb::Server {
        self.get(node).map_or_else(|| self.server.clone(), |peer| peer.server())
    }

    /// The ids of the nodes that clients may be sent to, ascending. There is at least one.
    pub(crate) fn live(&self) -> Vec<u64> {
        let others = self.others.load();
        let live = others.iter().filter(|(_, peer)| peer.liveness() == Liveness::Live);
        let mut live: Vec<_> = live.map(|(&id, _)| id).collect();
        if !self.is_leaving() || live.is_empty() {
            live.insert(live.partition_point(|&id| id < self.me), self.me);
        }
        live
    }

    pub(crate) fn live_servers(&self) -> Vec<pb::Server> {
        self.live().into_iter().map(|node| self.server_of(node)).collect()
    }

    /// Whether this is the node that does the cluster's chores. For a moment two may think so, which does no harm.
    pub(crate) fn is_chief(&self) -> bool {
        self.live().first() == Some(&self.me)
    }

    /// The node that a client should take for the master and the server of `hbase:meta`. It is another than the one
    /// asked, if there is one, so that no single failure costs a client both its registry and that table.
    pub(crate) fn front(&self) -> pb::Server {
        let others: Vec<_> = self.live().into_iter().filter(|&node| node != self.me).collect();
        self.server_of(fastrand::choice(others).unwrap_or(self.me))
    }

    /// The time for stamps and TTLs: this node's wall clock, unless that is far ahead of all others.
    pub(crate) fn clock_ms(&self) -> u64 {
        self.ceiling.cap(self.world.clock_ms())
    }

    /// Call it whenever another node has been heard for the first time, and now and then.
    pub(crate) fn compare_clocks(&self) {
        let others: Vec<_> = self.others.load().values().filter_map(|peer| peer.clock_ms()).collect();
        self.ceiling.follow(self.world.clock_ms(), &others);
    }

    pub(crate) async fn take_pulse(&self) {
        let mut was_ahead = false;
        loop {
            self.compare_clocks();
            let own = self.world.clock_ms();
            let is_ahead = self.ceiling.cap(own) < own;
            if !std::mem::replace(&mut was_ahead, is_ahead) && is_ahead {
                tracing::error!("this node's clock is far ahead of all others, so it goes by theirs");
            }
            self.has_paused();
            self.pulse.lock().0 = Instant::now();
            sleep(PERIOD).await;
        }
    }

    /// Whether this process has just stood still. What it now finds in its sockets may be older than it looks.
    pub(crate) fn has_paused(&self) -> bool {
        let (mut pulse, now) = (self.pulse.lock(), Instant::now());
        if now - pulse.0 > PAUSE {
            *pulse = (now, Some(now));
        }
        pulse.1.is_some_and(|woke| now - woke < 2 * PAUSE)
    }
}
