//! Where each region is served, as of one version of the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use foldhash::HashMap;
use seiwal_client::rpc::Numbering;
use seiwal_cluster::catalog;
use seiwal_cluster::ownership::Holders;
use seiwal_door::meta::{Listing, Locate, Location, Meta};
use seiwal_model::replicas::Replica;
use seiwal_model::{Catalog, Cursor, Mark, Position, Replicas, Rows, Schema, Table, TableName, printable};
use seiwal_wire::region::Region;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

use crate::context::Context;
use crate::fault::refused;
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
    fn location(&self) -> Location {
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

pub(crate) struct Route {
    pub(crate) region: Region,
    /// Its full name.
    pub(crate) name: Bytes,
    pub(crate) is_read_only: bool,
    pub(crate) placement: Arc<Placement>,
}

pub(crate) struct Routes {
    pub(crate) catalog: Arc<Catalog>,
    /// Where the control partition stood.
    pub(crate) cursor: Cursor,
    pub(crate) meta: Arc<Meta>,
    pub(crate) placements: Placements,
    /// When clients that write to the log will have heard of the last change that shuts them out.
    pub(crate) writers_told: Instant,
    /// The regions of enabled tables, by full and by encoded name.
    regions: HashMap<Bytes, Arc<Route>>,
}

/// A table's regions, each with its shard.
pub(crate) fn regions_of<'t>(
    table: &'t Table,
    placements: &'t Placements,
) -> impl Iterator<Item = (Region, &'t Arc<Placement>)> {
    let name = table.schema().table_name();
    let ends = table.regions.iter().skip(1).map(|next| next.start.clone()).chain([Bytes::new()]);
    table.regions.iter().zip(ends).filter_map(move |(entry, end)| {
        let region = Region { table: name.clone(), id: entry.id, start: entry.start.clone(), end, replica: 0 };
        Some((region, placements.get(&table.shard_at(&entry.start)?.id)?))
    })
}

impl Routes {
    pub(crate) fn new(catalog: Arc<Catalog>, cursor: Cursor, placements: Placements, writers_told: Instant) -> Self {
        let mut regions = HashMap::default();
        for table in catalog.tables.values().filter(|table| !table.disabled) {
            let schema = table.schema();
            let (is_read_only, listed) =
                (schema.is_read_only() || schema.mapping().is_some(), schema.listed_replicas());
            for (region, placement) in regions_of(table, &placements) {
                for replica in 0..listed as u16 {
                    let region = Region { replica, ..region.clone() };
                    let ((name, encoded), is_read_only) = (region.names(), is_read_only || replica > 0);
                    let route =
                        Arc::new(Route { region, name: name.clone(), is_read_only, placement: placement.clone() });
                    regions.extend([(name, route.clone()), (encoded, route)]);
                }
            }
        }
        let locate = |(region, placement): (Region, &Arc<Placement>)| {
            let placement = placement.clone();
            (region, Box::new(move || placement.location()) as Locate)
        };
        let listings = catalog.tables.values().map(|table| Listing {
            table: table.schema().table_name(),
            is_disabled: table.disabled,
            regions: regions_of(table, &placements).map(locate).collect(),
        });
        Self { meta: Arc::new(Meta::new(listings)), catalog, cursor, placements, writers_told, regions }
    }

    pub(crate) fn find(&self, region: &pb::RegionRef) -> Result<&Arc<Route>, Exception> {
        let missing = || Class::NotServingRegion.because(format!("{} is not online", printable(&region.name)));
        let route = self.regions.get(&region.name).ok_or_else(missing)?;
        match &route.placement.schema.linkage {
            Some(linkage) if linkage.is_joining() => {
                let home = linkage.partner(linkage.home);
                Err(Class::TooBusy.because(format!("table {} is being seeded from {home}", route.region.table)))
            }
            _ => Ok(route),
        }
    }

    /// A shard that serves rows.
    pub(crate) fn placement(&self, id: u64) -> Result<&Arc<Placement>, Exception> {
        let missing = || Class::NotServingRegion.because(format!("the shard {id:016x} has been split or removed"));
        self.placements.get(&id).filter(|placement| !placement.is_parent).ok_or_else(missing)
    }

    pub(crate) fn placements_of<'r>(&'r self, table: &'r Table) -> impl Iterator<Item = &'r Arc<Placement>> {
        table.shards.iter().filter_map(|shard| self.placements.get(&shard.id))
    }

    /// The shards of a table that have any of `rows`.
    pub(crate) fn placements_in(&self, name: &TableName, rows: &Rows) -> Result<Vec<Arc<Placement>>, Exception> {
        let all = self.placements_of(catalog::table(&self.catalog, name).map_err(refused)?);
        Ok(all.filter(|placement| placement.entry.rows().overlap(rows).is_some()).cloned().collect())
    }

    /// This node's replicas.
    pub(crate) fn shards(&self) -> impl Iterator<Item = &Arc<Shard>> {
        self.placements.values().filter_map(|placement| placement.local.as_ref())
    }
}
