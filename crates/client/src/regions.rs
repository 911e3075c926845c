//! Where a table's regions are, as `hbase:meta` last said.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use seiwal_model::TableName;
use seiwal_wire::region::{META_NAME, Region, without_magic};
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

use crate::client::{Shared, address_of};
use crate::retry::Failure;
use crate::rpc::Numbering;
use crate::scanner::Cursor;
use crate::{Row, owned};

pub(crate) struct Location {
    pub(crate) region: Region,
    pub(crate) name: pb::RegionRef,
    pub(crate) address: String,
    /// One for each region, so that a shard sees no gaps in the numbers.
    pub(crate) numbering: Arc<Numbering>,
}

/// In the order of their keys. While HBase moves or splits a region, there may be a hole.
#[derive(Default)]
pub(crate) struct Map(Vec<Arc<Location>>);

impl Map {
    pub(crate) fn holding(&self, row: &[u8]) -> Result<&Arc<Location>, Failure> {
        self.last_before(|start| start <= row).filter(|found| found.region.contains(row)).ok_or_else(hole)
    }

    /// The region with the rows just before `row`, or the last one if that is empty.
    pub(crate) fn preceding(&self, row: &[u8]) -> Result<&Arc<Location>, Failure> {
        let reaches = |end: &[u8]| end.is_empty() || (!row.is_empty() && end >= row);
        self.last_before(|start| row.is_empty() || start < row)
            .filter(|found| reaches(&found.region.end))
            .ok_or_else(hole)
    }

    fn last_before(&self, is_before: impl Fn(&[u8]) -> bool) -> Option<&Arc<Location>> {
        self.0[..self.0.partition_point(|location| is_before(&location.region.start))].last()
    }
}

fn hole() -> Failure {
    Failure::NotSent("hbase:meta names no server for the row".to_owned())
}

pub(crate) struct Regions {
    pub(crate) table: TableName,
    /// With whether it is still trusted.
    known: Mutex<(Arc<Map>, bool)>,
    loading: tokio::sync::Mutex<()>,
}

impl Regions {
    pub(crate) fn new(table: TableName) -> Self {
        Self { table, known: Mutex::default(), loading: tokio::sync::Mutex::default() }
    }

    pub(crate) async fn map(&self, shared: &Arc<Shared>, limit: Instant) -> Result<Arc<Map>, Failure> {
        if let (map, true) = &*self.known.lock() {
            return Ok(map.clone());
        }
        let _turn = self.loading.lock().await;
        let (old, is_trusted) = self.known.lock().clone();
        if is_trusted {
            return Ok(old);
        }
        // Whatever goes wrong here, the caller's own request has not been sent.
        let rows = self.read_meta(shared, limit).await.map_err(|failure| match failure.clone().into_cause() {
            Ok(cause) => Failure::NotSent(cause),
            Err(_) => failure,
        })?;
        let map = Arc::new(self.parse(&rows, &old)?);
        *self.known.lock() = (map.clone(), true);
        Ok(map)
    }

    /// Has the next call read `hbase:meta`, unless that has been done since `map` was read.
    pub(crate) fn distrust(&self, map: &Arc<Map>) {
        let mut known = self.known.lock();
        known.1 &= !Arc::ptr_eq(&known.0, map);
    }

    async fn read_meta(&self, shared: &Arc<Shared>, limit: Instant) -> Result<Vec<Row>, Failure> {
        let found: pb::MetaLocations = shared.discover("GetMetaRegionLocations", limit).await?;
        let primary = found.locations.iter().filter(|location| location.region.replica() == 0);
        let address =
            primary.filter_map(|location| location.server.as_ref()).map(address_of).next().ok_or_else(hole)?;
        // The table's own row sorts before those of its regions, and a name with a space after all.
        let (start, stop) = (self.table.to_string().into(), format!("{} ,,", self.table).into());
        let scan = pb::Scan { start: Some(start), stop: Some(stop), ..Default::default() };
        let mut cursor = Cursor::new(shared, address, pb::RegionRef { form: 1, name: META_NAME.into() }, scan);
        let mut rows = Vec::new();
        while !cursor.is_done() {
            rows.extend(cursor.page(None, limit).await?);
        }
        Ok(rows)
    }

    fn parse(&self, rows: &[Row], old: &Map) -> Result<Map, Exception> {
        if rows.is_empty() {
            return Err(Class::TableNotFound.because(&self.table));
        }
        let state = rows.iter().find_map(|row| row.value("table", "state")).map(|state| pb::State::decode(&state[..]));
        if state.transpose()?.is_some_and(|state| state.value == 1) {
            return Err(Class::TableNotEnabled.because(&self.table));
        }
        let locate = |row: &Row| {
            let info = without_magic::<pb::RegionInfo>(row.value("info", "regioninfo")?);
            let region = Region::from(info.filter(|info| !info.offline() && !info.split())?);
            let address = String::from_utf8_lossy(row.value("info", "server")?).into_owned();
            let name: Bytes = owned(&row.key);
            let same = old.holding(&region.start).ok().filter(|location| location.name.name == name);
            let numbering = same.map(|location| location.numbering.clone()).unwrap_or_default();
            Some(Arc::new(Location { region, name: pb::RegionRef { form: 1, name }, address, numbering }))
        };
        Ok(Map(rows.iter().filter_map(locate).collect()))
    }
}
