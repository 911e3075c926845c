//! Going on without a site, and getting it back.
//!
//! Only the log's own quorum says that a site is lost, and only the side that has the quorum can change the log's
//! settings. So two sites never both go on alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use seiwal_log::{Copies, Log, unless_missing};
use seiwal_model::change::Action;
use seiwal_model::shard_call::Order;
use seiwal_model::{Catalog, Outage, Role, Signal, Zone};
use tokio::time::{Instant, sleep};

use super::{Group, sites_of};
use crate::fault::Complaints;
use crate::intake::append_tick;
use crate::{Config, Fault, Node};

const ROUND: Duration = Duration::from_millis(200);
/// How often the brokers are counted while all nodes and shards are well, and during an outage.
const CALM_PERIOD: Duration = Duration::from_secs(2);
/// How long a command waits for the quorum to miss a site.
const QUORUM_PATIENCE: Duration = Duration::from_secs(45);

type Brokers = BTreeMap<String, usize>;

/// The one site of a degradable zone that has no live broker.
pub(super) fn lost_site<'z>(zone: &'z Zone, brokers: &Brokers) -> Option<&'z String> {
    match &zone.sites[..] {
        [one, other] if brokers.contains_key(one) != brokers.contains_key(other) => {
            Some(if brokers.contains_key(one) { other } else { one })
        }
        _ => None,
    }
}

impl Group {
    async fn degrade(&self, lost: &str, clock_ms: u64) -> Result<(), Fault> {
        self.sites()?.degrade(&self.names(), lost).await?;
        // Kafka shows the last records that it acknowledged only once another follows.
        let mut ticks = Vec::new();
        for name in self.partitions.values() {
            ticks.push(async move {
                let Some(partition) = unless_missing(self.log.open(name).await)? else { return Ok(()) };
                append_tick(&*partition, clock_ms).await
            });
        }
        join_all(ticks).await.into_iter().collect()
    }

    pub(super) async fn copies(&self) -> Result<Vec<(u64, Copies)>, Fault> {
        let (sites, mut asks) = (self.sites()?, Vec::new());
        for (&id, name) in &self.partitions {
            asks.push(async move { unless_missing(sites.copies(name).await.map(|copies| (id, copies))) });
        }
        Ok(try_join_all(asks).await?.into_iter().flatten().collect())
    }
}

/// For a node that cannot start, since the catalog has lost a site. Says whether that was so.
pub(crate) async fn rescue_catalog(
    config: &Config,
    log: &Arc<dyn Log>,
    catalog: &Catalog,
    clock_ms: u64,
) -> Result<bool, Fault> {
    let control = Group::control(config, log, catalog);
    if !control.zone.is_degradable() {
        return Ok(false);
    }
    let Some(lost) = lost_site(&control.zone, &control.sites()?.brokers().await?) else { return Ok(false) };
    tracing::warn!("site {lost} is lost; keeping the catalog without it, in order to start");
    control.degrade(lost, clock_ms).await.map(|()| true)
}

impl Node {
    /// Has every table that is in `site` and one other go on without it.
    pub(crate) async fn degrade_on_request(&self, site: &str, deadline: Instant) -> Result<(), Fault> {
        let groups = Group::all(&self.context, &self.routes.load().catalog);
        if !groups.iter().any(|group| group.zone.is_degradable() && group.zone.admits(site)) {
            return Err(Fault::Lasting(format!(
                "nothing is kept in site {site} and just one other, so nothing needs degrading"
            )));
        }
        let patience = deadline.min(Instant::now() + QUORUM_PATIENCE);
        loop {
            let result = match sites_of(&*self.context.log)?.brokers().await.map(|brokers| brokers.get(site).copied()) {
                Ok(None) => self.degrade(site, true).await,
                Ok(Some(_)) if Instant::now() < patience => Err(Fault::Passing(String::new())),
                Ok(Some(count)) => Err(Fault::Lasting(format!(
                    "site {site} is not lost: the log's quorum still hears {count} of its brokers. Stop them first"
                ))),
                Err(error) => Err(error.into()),
            };
            match result {
                Err(fault) if fault.is_passing() && Instant::now() < deadline => sleep(ROUND).await,
                result => return result,
            }
        }
    }

    /// The catalog goes first, so that it can record the outage before any table is touched.
    pub(super) async fn degrade(&self, site: &str, is_for_all: bool) -> Result<(), Fault> {
        let (catalog, clock_ms) = (self.routes.load().catalog.clone(), self.context.peers.clock_ms());
        let outage = Outage { site: site.to_owned(), is_for_all, is_ending: false };
        seiwal_cluster::sites::check_outage(&catalog, &outage).map_err(|refusal| Fault::Lasting(refusal.text))?;
        let control = Group::control(&self.context.config, &self.context.log, &catalog);
        if outage.degrades(&control.zone) {
            control.degrade(site, clock_ms).await?;
        }
        self.record(Action::SetOutage(outage)).await?;
        let catalog = self.routes.load().catalog.clone();
        let (groups, mut changes) = (Group::all(&self.context, &catalog), Vec::new());
        for group in groups.iter().filter(|group| !group.is_control() && catalog.outage_of(&group.zone).is_some()) {
            changes.push(group.degrade(site, clock_ms));
        }
        join_all(changes).await.into_iter().collect::<Result<(), _>>()?;
        tracing::warn!("degraded: writes are acknowledged without site {site} until it returns");
        Ok(())
    }

    async fn record(&self, action: Action) -> Result<(), Fault> {
        self.propose(None, action).await?.map(drop).map_err(|refusal| Fault::Lasting(refusal.text))
    }

    pub(crate) async fn tend_outage(&self) {
        let (mut complaints, mut looked) = (Complaints::default(), Instant::now());
        // The outage that this node knows the log to have taken up.
        let mut applied = None;
        loop {
            sleep(ROUND).await;
            let (routes, peers) = (self.routes.load_full(), &self.context.peers);
            let is_uneasy =
                || peers.up().len() < peers.all().len() || routes.shards().any(|shard| shard.role() == Role::Faulty);
            let is_due = match routes.catalog.outage {
                Some(_) => looked.elapsed() >= CALM_PERIOD,
                None => {
                    routes.catalog.shards().any(|(_, shard)| shard.zone().is_automatic)
                        && (looked.elapsed() >= CALM_PERIOD || is_uneasy())
                }
            };
            if is_due && peers.is_chief() {
                complaints.note("cannot follow the loss or return of a site", self.follow_outage(&mut applied).await);
                looked = Instant::now();
            }
        }
    }

    async fn follow_outage(&self, applied: &mut Option<Outage>) -> Result<(), Fault> {
        let brokers = sites_of(&*self.context.log)?.brokers().await?;
        let catalog = self.routes.load().catalog.clone();
        let lost = match &catalog.outage {
            Some(outage) if brokers.contains_key(&outage.site) => {
                return self.restore(&catalog, outage, applied).await;
            }
            Some(outage) => (catalog.outage != *applied).then_some(&outage.site),
            None => catalog
                .shards()
                .map(|(_, shard)| shard.zone())
                .filter(|zone| zone.is_automatic)
                .find_map(|zone| lost_site(zone, &brokers)),
        };
        if let Some(site) = lost {
            self.degrade(site, false).await?;
            *applied = self.routes.load().catalog.outage.clone();
        }
        Ok(())
    }

    /// Takes one step towards the end of an outage whose site has returned.
    async fn restore(&self, catalog: &Catalog, outage: &Outage, applied: &mut Option<Outage>) -> Result<(), Fault> {
        let ending = Outage { is_ending: true, ..outage.clone() };
        if !outage.is_ending {
            tracing::info!("site {} has returned", outage.site);
            self.record(Action::SetOutage(ending.clone())).await?;
        }
        // Copies that span sites do not show whether a degrading that stopped halfway has changed the log's policies.
        let was_protected = applied.take().is_some_and(|applied| applied == *outage && outage.is_ending);
        let (routes, mut is_whole) = (self.routes.load_full(), true);
        for group in Group::all(&self.context, catalog).iter().filter(|group| outage.degrades(&group.zone)) {
            let copies = if was_protected { Some(group.copies().await?) } else { None };
            let Some(copies) = copies.filter(|all| all.iter().all(|(_, copies)| copies.spans_sites())) else {
                is_whole = false;
                group.sites()?.protect(&group.names()).await?;
                continue;
            };
            // Such records go once both sites have flushed a later one. Every node has the catalog on its disk anyway.
            for (partition, _) in copies.iter().filter(|(_, copies)| copies.has_lone_records && !group.is_control()) {
                is_whole = false;
                for placement in
                    routes.placements.values().filter(|one| one.entry.partition == *partition && !one.is_parent)
                {
                    // A shard that cannot tick says why itself.
                    let _ =
                        self.order(placement, Order::Barrier(Signal::default()), Instant::now() + CALM_PERIOD).await;
                }
            }
        }
        *applied = Some(ending);
        if is_whole && self.has_second_site(catalog, &outage.site) {
            *applied = None;
            self.record(Action::EndOutage(outage.site.clone())).await?;
            tracing::info!("protected: site {} has every acknowledged write again", outage.site);
        }
        Ok(())
    }

    /// What was trimmed during the outage is only in the replicas, so one in the site must have caught up too.
    fn has_second_site(&self, catalog: &Catalog, site: &str) -> bool {
        let is_there = |node| catalog.members.get(&node).is_some_and(|member| member.site == site);
        let routes = self.routes.load();
        let mut degraded =
            routes.placements.values().filter(|one| !one.is_parent && catalog.outage_of(one.entry.zone()).is_some());
        degraded.all(|placement| placement.holders().0.iter().any(|holder| holder.is_ready() && is_there(holder.node)))
    }
}
