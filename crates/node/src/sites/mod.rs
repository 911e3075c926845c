//! Keeps partitions in the sites that their tables ask for.
//!
//! The catalog holds what is asked for, and the log says what is so. A table is created only once the two agree, and
//! its replicas refuse requests while they do not.

mod doctor;
mod forecast;
mod outage;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use seiwal_log::{Log, Sites};
use seiwal_model::change::Action;
use seiwal_model::zone::PLACEMENT;
use seiwal_model::{Catalog, Schema, Zone};

pub(crate) use self::outage::rescue_catalog;
use crate::context::Context;
use crate::{Config, Fault, Node};

/// The partitions of one zone.
struct Group {
    zone: Zone,
    log: Arc<dyn Log>,
    /// By id. The control partition's is zero.
    partitions: BTreeMap<u64, String>,
}

impl Group {
    fn control(config: &Config, log: &Arc<dyn Log>, catalog: &Catalog) -> Self {
        let (zone, partitions) = (catalog.own_zone(), [(0, config.control_partition())].into());
        Self { log: config.control_log(log, &zone.sites), zone, partitions }
    }

    /// The control partition's comes first.
    fn all(context: &Context, catalog: &Catalog) -> Vec<Self> {
        let mut groups = vec![Self::control(&context.config, &context.log, catalog)];
        for shard in catalog.shards_with_partitions() {
            let known = groups.iter().skip(1).position(|group| group.zone == *shard.zone());
            let group = match known {
                Some(at) => &mut groups[at + 1],
                None => groups.push_mut(Self {
                    zone: shard.zone().clone(),
                    log: context.log_of(shard),
                    partitions: BTreeMap::new(),
                }),
            };
            group.partitions.insert(shard.partition, context.config.shard_partition(shard.partition));
        }
        groups
    }

    fn is_control(&self) -> bool {
        self.partitions.contains_key(&0)
    }

    fn names(&self) -> Vec<String> {
        self.partitions.values().cloned().collect()
    }

    fn sites(&self) -> Result<&dyn Sites, Fault> {
        sites_of(&*self.log)
    }
}

fn sites_of(log: &dyn Log) -> Result<&dyn Sites, Fault> {
    log.sites().ok_or_else(|| Fault::Lasting(format!("this log has no sites; {PLACEMENT} needs Kafka or Pulsar")))
}

/// The sites over which a new control partition is stretched: this node's and up to two more, if the brokers have the
/// same labels.
pub(crate) async fn founding_sites(log: &dyn Log, own: &str) -> Result<Vec<String>, Fault> {
    let Some(log) = log.sites().filter(|_| !own.is_empty()) else { return Ok(Vec::new()) };
    let mut others = log.brokers().await?;
    others.remove("");
    if others.remove(own).is_none() || others.is_empty() {
        return Ok(Vec::new());
    }
    let mut sites: Vec<_> = others.into_keys().take(2).chain([own.to_owned()]).collect();
    sites.sort_unstable();
    Ok(sites)
}

/// Fails unless a shard's records really go where its zone says. Otherwise it returns the site of their leader.
pub(crate) async fn check_copies(context: &Context, shard: &seiwal_model::Shard) -> Result<String, Fault> {
    let zone = shard.zone();
    if zone.sites.is_empty() {
        return Ok(String::new());
    }
    let copies = sites_of(&*context.log_of(shard))?.copies(&context.config.shard_partition(shard.partition)).await?;
    match copies.shortfall(&zone.sites) {
        Some(shortfall) => Err(Fault::Lasting(format!("its log is not {zone}: {shortfall}"))),
        None => Ok(copies.leader.unwrap_or_default()),
    }
}

impl Node {
    /// Settles where a new table goes, and writes that into its schema.
    pub(crate) async fn place_table(&self, schema: &mut Schema) -> Result<Zone, Fault> {
        self.note_catalog_sites().await?;
        let catalog = self.routes.load().catalog.clone();
        let inherited = catalog.inherited_zone(&schema.table_name().namespace);
        let zone = inherited.and_then(|outer| schema.zone(&outer)).map_err(Fault::Lasting)?;
        schema.set_zone(&zone);
        Ok(zone)
    }

    /// Fails, naming the remedy, if new partitions in the zone would lack what it promises for a cause outside them.
    pub(crate) fn check_zone(&self, catalog: &Catalog, zone: &Zone) -> Result<(), Fault> {
        let Some(first) = zone.sites.first() else { return Ok(()) };
        sites_of(&*self.context.log)?;
        let refuse = |cause: String| Err(Fault::Lasting(format!("no shard can be made {zone}: {cause}")));
        if let Some(outage) = catalog.outage.as_ref().filter(|outage| zone.admits(&outage.site)) {
            return refuse(format!("site {} is lost, or has yet to catch up", outage.site));
        }
        if catalog.up_members_in(zone).next().is_none() {
            return refuse(format!("no node runs with --site {first}"));
        }
        if zone.is_sync() && catalog.sites.is_empty() {
            return refuse(format!(
                "the catalog, in {}, would not outlast a site. Found the cluster while brokers with labels run in every \
                 site (broker.rack on Kafka, set-bookie-rack on Pulsar), or spread that partition as docs/sites.md says",
                self.context.config.control_partition()
            ));
        }
        Ok(())
    }

    /// Has the catalog say so if the control partition is acknowledged by two sites, and nodes use the same labels.
    async fn note_catalog_sites(&self) -> Result<(), Fault> {
        let (catalog, config) = (self.routes.load().catalog.clone(), &self.context.config);
        let control = Group::control(config, &self.context.log, &catalog);
        let labels = || catalog.members.values().map(|member| &member.site).filter(|site| !site.is_empty());
        let Some(log) = control.log.sites().filter(|_| labels().next().is_some()) else { return Ok(()) };
        let copies = log.copies(&config.control_partition()).await?;
        let sites: Vec<_> = copies.sites.keys().cloned().collect();
        if copies.shortfall(&sites).is_none()
            && !copies.sites.contains_key("")
            && labels().any(|site| sites.contains(site))
            && (catalog.sites.len().max(1) + 1..=3).contains(&sites.len())
        {
            let _ = self.propose(None, Action::Stretch(Zone { sites, is_automatic: false })).await?;
        }
        Ok(())
    }
}
