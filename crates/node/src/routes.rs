//! Where each region is served, as of one version of the catalog.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use seiwal_model::{Catalog, Schema, Table, printable};
use seiwal_wire::region::Region;
use seiwal_wire::{Class, Exception, pb};

use crate::rpc::Meta;
use crate::shard::Shard;

pub(crate) struct Route {
    pub(crate) region: Region,
    pub(crate) schema: Arc<Schema>,
    pub(crate) is_read_only: bool,
    pub(crate) shard: Arc<Shard>,
}

pub(crate) struct Routes {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) meta: Arc<Meta>,
    pub(crate) shards: HashMap<u64, Arc<Shard>>,
    /// The regions of enabled tables, by full and by encoded name.
    regions: HashMap<Bytes, Arc<Route>>,
}

pub(crate) fn regions_of(table: &Table) -> impl Iterator<Item = Region> {
    let ends = || table.splits.iter().cloned();
    let (name, id) = (table.schema().table_name(), table.region_id);
    let ranges = [Bytes::new()].into_iter().chain(ends()).zip(ends().chain([Bytes::new()]));
    ranges.map(move |(start, end)| Region { table: name.clone(), id, start, end })
}

impl Routes {
    pub(crate) fn new(catalog: Arc<Catalog>, shards: HashMap<u64, Arc<Shard>>, server: &pb::Server) -> Self {
        let mut regions = HashMap::default();
        for table in catalog.tables.values().filter(|table| !table.disabled) {
            let Some(shard) = table.shard.as_ref().and_then(|shard| shards.get(&shard.id)) else { continue };
            let schema = Arc::new(table.schema().clone());
            for region in regions_of(table) {
                let (full, encoded) = region.names();
                let route =
                    Route { region, schema: schema.clone(), is_read_only: schema.is_read_only(), shard: shard.clone() };
                let route = Arc::new(route);
                regions.extend([(full, route.clone()), (encoded, route)]);
            }
        }
        Self { meta: Arc::new(Meta::new(&catalog, server)), catalog, shards, regions }
    }

    pub(crate) fn find(&self, region: &pb::RegionRef) -> Result<&Arc<Route>, Exception> {
        let missing = || Class::NotServingRegion.because(format!("{} is not online", printable(&region.name)));
        self.regions.get(&region.name).ok_or_else(missing)
    }

    pub(crate) fn shard_of(&self, table: &Table) -> Option<&Arc<Shard>> {
        self.shards.get(&table.shard.as_ref()?.id)
    }
}
