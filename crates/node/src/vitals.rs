//! What a node counts, for metrics and the console.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use seiwal_model::{AllVitals, Takeover, Vitals};
use seiwal_wire::frame::Payload;
use tokio::time::Instant;

use crate::Node;
use crate::routes::Routes;
use crate::runtime::offload;

const MOST_TAKEOVERS: usize = 100;
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Tallies(Mutex<Totals>);

#[derive(Default)]
struct Totals {
    takeovers: VecDeque<Takeover>,
    failovers: u64,
    /// Rows read and written by table, and what each region had when they were last added up. A region's own counts end
    /// when it splits.
    rows: [BTreeMap<String, u64>; 2],
    regions: BTreeMap<Bytes, [u64; 2]>,
}

impl Tallies {
    pub(crate) fn note(&self, takeover: Takeover, is_own: bool) {
        let mut totals = self.0.lock();
        totals.failovers += u64::from(is_own && !takeover.was_handed_over);
        if totals.takeovers.len() == MOST_TAKEOVERS {
            totals.takeovers.pop_front();
        }
        totals.takeovers.push_back(takeover);
    }
}

impl Totals {
    fn add_up(&mut self, routes: &Routes) {
        let (earlier, known) = (std::mem::take(&mut self.regions), std::mem::take(&mut self.rows));
        for route in &routes.online {
            let (table, now) = (route.region.table.to_string(), [&route.counts.reads, &route.counts.writes]);
            let (now, before) = (now.map(|count| count.load(Relaxed)), earlier.get(&route.name).copied());
            for kind in 0..2 {
                let total = self.rows[kind].entry(table.clone()).or_insert(*known[kind].get(&table).unwrap_or(&0));
                *total += now[kind].saturating_sub(before.unwrap_or_default()[kind]);
            }
            self.regions.insert(route.name.clone(), now);
        }
    }
}

impl Node {
    pub(crate) async fn vitals(&self) -> Vitals {
        let (context, routes) = (&self.context, self.routes.load_full());
        let stores = routes.placements.iter().filter_map(|(&id, one)| Some((id, one.local.as_ref()?.store()?)));
        let stores: Vec<_> = stores.collect();
        let usage: Vec<_> = offload(move || stores.iter().map(|(id, store)| (*id, store.usage())).collect()).await;
        let mut totals = context.tallies.0.lock();
        totals.add_up(&routes);
        let [rows_read, rows_written] = totals.rows.clone();
        Vitals {
            node: context.peers.me,
            calls: self.gate.meter.read(),
            rows_read,
            rows_written,
            disk_bytes: usage.iter().map(|(id, usage)| (*id, usage.disk_bytes)).collect(),
            buffer_bytes: usage.iter().map(|(_, usage)| usage.memory_bytes).sum(),
            queued_bytes: context.queued_bytes.load(Relaxed) as u64,
            scanners: self.scanners.count() as u64,
            takeovers: totals.takeovers.iter().cloned().collect(),
            failovers: totals.failovers,
            clock_ms: context.world.clock_ms(),
        }
    }

    pub(crate) async fn all_vitals(&self) -> AllVitals {
        let (peers, deadline) = (self.context.peers.up(), Instant::now() + PATIENCE);
        let others = join_all(peers.iter().map(|peer| peer.call("Vitals", Payload::default(), true, deadline)));
        let (own, others) = tokio::join!(self.vitals(), others);
        AllVitals { nodes: others.into_iter().flatten().flat_map(|reply| reply.decode()).chain([own]).collect() }
    }
}
