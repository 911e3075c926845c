//! Where each region is served, as of one version of the catalog.

mod placement;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use foldhash::HashMap;
use seiwal_cluster::catalog;
use seiwal_door::meta::{Listing, Locate, Meta};
use seiwal_model::{Catalog, Cursor, Rows, Schema, Table, TableName, printable};
use seiwal_wire::region::Region;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

pub(crate) use self::placement::{Placement, Placements};
use crate::fault::refused;
use crate::shard::Shard;

/// Rows that clients have read and written through this node.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) reads: AtomicU64,
    pub(crate) writes: AtomicU64,
}

pub(crate) struct Route {
    pub(crate) region: Region,
    /// Its full name.
    pub(crate) name: Bytes,
    pub(crate) is_read_only: bool,
    /// That of its first row.
    pub(crate) placement: Arc<Placement>,
    /// If a merge has left it with several shards: its part in each, as a region with a name of its own.
    pieces: Vec<Arc<Route>>,
    /// It is such a region, or such a part. No one node is the right one for its clients.
    pub(crate) is_spread: bool,
    pub(crate) counts: Arc<Counts>,
}

impl Route {
    /// Its parts that each lie in one shard, in order.
    pub(crate) fn pieces(&self) -> impl DoubleEndedIterator<Item = &Self> + Clone {
        self.pieces.iter().map(Arc::as_ref).chain(self.pieces.is_empty().then_some(self))
    }

    pub(crate) fn has_pieces(&self) -> bool {
        !self.pieces.is_empty()
    }

    /// The one of those that has a row of the region.
    pub(crate) fn at(&self, row: &[u8]) -> &Self {
        self.pieces[..self.pieces.partition_point(|piece| *piece.region.start <= *row)].last().map_or(self, Arc::as_ref)
    }
}

pub(crate) struct Routes {
    pub(crate) catalog: Arc<Catalog>,
    /// Where the control partition stood.
    pub(crate) cursor: Cursor,
    pub(crate) meta: Arc<Meta>,
    /// It lists pieces in place of the regions that have them.
    pub(crate) meta_by_shard: Arc<Meta>,
    pub(crate) placements: Placements,
    /// When clients that write to the log will have heard of the last change that shuts them out.
    pub(crate) writers_told: Instant,
    /// The regions of enabled tables, without their replicas and pieces.
    pub(crate) online: Vec<Arc<Route>>,
    /// With those, by full and by encoded name.
    regions: HashMap<Bytes, Arc<Route>>,
}

/// The routes to one replica of each of a table's regions.
fn routes_of(table: &Table, replica: u16, placements: &Placements, before: Option<&Routes>) -> Vec<Arc<Route>> {
    /// Sets the ids of pieces apart from those of regions.
    const PIECE: u64 = 1 << 62;
    let schema = table.schema();
    let is_read_only = schema.is_read_only() || schema.mapping().is_some() || replica > 0;
    let route = |(entry, end): (&seiwal_model::Region, Bytes)| {
        let region = Region { table: schema.table_name(), id: entry.id, start: entry.start.clone(), end, replica };
        let (name, rows) = (region.names().0, region.rows());
        let counts =
            before.and_then(|before| before.regions.get(&name)).map(|old| old.counts.clone()).unwrap_or_default();
        let shards = &table.shards[table.shards.partition_point(|shard| shard.start <= rows.start).checked_sub(1)?..];
        let shares: Vec<_> = shards.iter().map_while(|shard| Some((shard, shard.rows().overlap(&rows)?))).collect();
        let is_spread = shares.len() > 1;
        let new = |region: Region, name, shard: u64, pieces| {
            let (placement, counts) = (placements.get(&shard)?.clone(), counts.clone());
            Some(Arc::new(Route { region, name, is_read_only, placement, pieces, is_spread, counts }))
        };
        let piece = |(shard, Rows { start, end }): (&seiwal_model::Shard, Rows)| {
            // Its name changes whenever its rows do.
            let region = Region { id: PIECE + region.id + shard.born, start, end, ..region.clone() };
            let name = region.names().0;
            new(region, name, shard.id, Vec::new())
        };
        let pieces = shares.into_iter().filter(|_| is_spread).map(piece).collect::<Option<_>>()?;
        new(region, name, shards[0].id, pieces)
    };
    let ends = table.regions.iter().skip(1).map(|next| next.start.clone()).chain([Bytes::new()]);
    table.regions.iter().zip(ends).filter_map(route).collect()
}

fn meta<'r>(catalog: &Catalog, tables: impl Iterator<Item = impl Iterator<Item = &'r Route>>) -> Arc<Meta> {
    let locate = |route: &Route| {
        let placement = route.placement.clone();
        (route.region.clone(), Box::new(move || placement.location()) as Locate)
    };
    Arc::new(Meta::new(catalog.tables.values().zip(tables).map(|(table, routes)| Listing {
        table: table.schema().table_name(),
        is_disabled: table.disabled,
        regions: routes.map(locate).collect(),
    })))
}

pub(crate) fn check_seeded(schema: &Schema) -> Result<(), Exception> {
    let Some(linkage) = schema.linkage.as_ref().filter(|linkage| linkage.is_joining()) else { return Ok(()) };
    let home = linkage.partner(linkage.home);
    Err(Class::TooBusy.because(format!("table {} is being seeded from {home}", schema.table_name())))
}

impl Routes {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        cursor: Cursor,
        placements: Placements,
        writers_told: Instant,
        before: Option<&Self>,
    ) -> Self {
        let tables: Vec<_> = catalog.tables.values().map(|table| routes_of(table, 0, &placements, before)).collect();
        let (mut regions, mut online) = (HashMap::default(), Vec::new());
        for (table, routes) in catalog.tables.values().zip(&tables).filter(|(table, _)| !table.disabled) {
            let replicas = (1..table.schema().listed_replicas() as u16)
                .flat_map(|replica| routes_of(table, replica, &placements, before));
            for whole in routes.iter().cloned().chain(replicas) {
                for route in whole.pieces.iter().chain([&whole]) {
                    regions.extend([(route.name.clone(), route.clone()), (route.region.names().1, route.clone())]);
                }
            }
            online.extend_from_slice(routes);
        }
        let whole = meta(&catalog, tables.iter().map(|routes| routes.iter().map(Arc::as_ref)));
        let meta_by_shard = match tables.iter().flatten().any(|route| route.is_spread) {
            true => meta(&catalog, tables.iter().map(|routes| routes.iter().flat_map(|route| route.pieces()))),
            false => whole.clone(),
        };
        Self { meta: whole, meta_by_shard, catalog, cursor, placements, writers_told, online, regions }
    }

    pub(crate) fn find(&self, region: &pb::RegionRef) -> Result<&Arc<Route>, Exception> {
        let missing = || Class::NotServingRegion.because(format!("{} is not online", printable(&region.name)));
        let route = self.regions.get(&region.name).ok_or_else(missing)?;
        check_seeded(&route.placement.schema).map(|()| route)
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
