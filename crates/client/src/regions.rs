//! Where a table's regions are, as `hbase:meta` last said.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use seiwal_model::Replicas;
use seiwal_wire::region::{BY_SHARD, META_NAME, REPLICAS_COLUMN, Region, replica_suffix, without_magic};
use seiwal_wire::{Class, Exception, pb};
use tokio::time::{Instant, timeout_at};

use crate::cluster::Server;
use crate::cursor::Cursor;
use crate::hedge::Kind;
use crate::part::Part;
use crate::retry::Failure;
use crate::rpc::Numbering;
use crate::scanner::{Assembly, whole_pages};
use crate::{Row, owned};

/// A read that any replica may serve never fails for want of one that has come or gone, so they are looked up again:
/// soon after a change, when more are likely to be starting, and then less and less often.
const FIRST_PERIOD: Duration = Duration::from_millis(250);
const LONGEST_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct Replica {
    pub(crate) server: Arc<Server>,
    /// The region, as that server knows it.
    pub(crate) name: pb::RegionRef,
    is_in_own_site: bool,
}

pub(crate) struct Location {
    pub(crate) region: Region,
    /// The first serves writes and strong reads.
    pub(crate) replicas: Vec<Replica>,
    /// The same for all regions that have replicas on the same servers.
    pub(crate) team: String,
    /// One for each region, so that a shard sees no gaps in the numbers.
    pub(crate) numbering: Arc<Numbering>,
    /// In HBase, it changes whenever the region is opened.
    pub(crate) opening: Bytes,
}

/// In the order of their keys. While HBase moves or splits a region, there may be a hole.
#[derive(Default)]
pub(crate) struct Map(pub(crate) Vec<Arc<Location>>);

impl Map {
    pub(crate) fn holding(&self, row: &[u8]) -> Result<&Arc<Location>, Failure> {
        self.last_before(|start| seiwal_model::reaches(row, start))
            .filter(|found| found.region.contains(row))
            .ok_or_else(hole)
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

#[derive(Default)]
pub(crate) struct Regions {
    /// With whether it is still trusted.
    known: Mutex<(Arc<Map>, bool)>,
    /// When reading it last began, and how long that will do for.
    read_at: Mutex<Option<(Instant, Duration)>>,
    loading: tokio::sync::Mutex<()>,
}

impl Regions {
    /// Has the next call read `hbase:meta`, unless that has been done since `map` was read.
    pub(crate) fn distrust(&self, map: &Arc<Map>) {
        let known = &mut *self.known.lock();
        known.1 &= !Arc::ptr_eq(&known.0, map);
    }

    fn take_refresh(&self, now: Instant) -> bool {
        let mut read_at = self.read_at.lock();
        let due = read_at.as_mut().filter(|(began, period)| now - *began > *period);
        due.map(|due| *due = (now, LONGEST_PERIOD.min(due.1 * 2))).is_some()
    }
}

impl Part {
    /// With `is_any`, for a first attempt that any replica may serve, it settles for a map that is no longer trusted.
    pub(crate) async fn map(&self, is_any: bool, limit: Instant) -> Result<Arc<Map>, Failure> {
        let usable = || {
            let (map, is_trusted) = &*self.regions.known.lock();
            (*is_trusted || (is_any && !map.0.is_empty())).then(|| map.clone())
        };
        if let Some(map) = usable() {
            return Ok(map);
        }
        let _turn = timeout_at(limit, self.regions.loading.lock())
            .await
            .map_err(|_| Failure::NotSent("hbase:meta does not answer".to_owned()))?;
        if let Some(map) = usable() {
            return Ok(map);
        }
        *self.regions.read_at.lock() = Some((Instant::now(), FIRST_PERIOD));
        Box::pin(self.load_map(limit)).await
    }

    /// Reads from the replica in the caller's own site, or any other, and hedges.
    pub(crate) async fn ask_any<'l, T, E, F: Future<Output = Result<T, E>>>(
        self: &Arc<Self>,
        kind: Kind,
        location: &'l Location,
        attempt: impl Fn(&'l Replica) -> F,
        is_final: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        let now = Instant::now();
        if self.regions.take_refresh(now) {
            let part = self.clone();
            tokio::spawn(async move { part.load_map(now + LONGEST_PERIOD).await.is_ok() });
        }
        let mut candidates: Vec<_> =
            location.replicas.iter().map(|replica| (&replica.server.health, replica)).collect();
        fastrand::shuffle(&mut candidates);
        candidates.sort_by_key(|(_, replica)| !replica.is_in_own_site);
        self.cluster.hedger.run(kind, candidates, attempt, is_final).await
    }

    /// The regions as other clients see them. Calls go by shard instead, since each has its own sequence numbers.
    pub(crate) async fn whole_regions(&self, limit: Instant) -> Result<Map, Failure> {
        Ok(self.parse(&self.read_meta(Vec::new(), limit).await?, &Map::default())?)
    }

    async fn load_map(&self, limit: Instant) -> Result<Arc<Map>, Failure> {
        let rows = self.read_meta(vec![pb::Named::new(BY_SHARD, "")], limit).await.map_err(Failure::before_sending)?;
        let old = self.regions.known.lock().0.clone();
        let map = Arc::new(self.parse(&rows, &old)?);
        *self.regions.known.lock() = (map.clone(), true);
        Ok(map)
    }

    async fn read_meta(&self, attributes: Vec<pb::Named>, limit: Instant) -> Result<Vec<Row>, Failure> {
        let found: pb::MetaLocations = self.cluster.registry("GetMetaRegionLocations", limit).await?;
        let primary = found.locations.iter().filter(|location| location.region.replica() == 0);
        let address = primary.filter_map(|location| location.server.as_ref()).next().ok_or_else(hole)?.address();
        // The table's own row sorts before those of its regions, and a name with a space after all.
        let (start, stop) = (self.name.to_string().into(), format!("{} ,,", self.name).into());
        let scan = pb::Scan { start: Some(start), stop: Some(stop), attributes, ..Default::default() };
        let mut cursor = Cursor::new(self.cluster.server(&address), pb::RegionRef::named(META_NAME), scan);
        let (mut assembly, mut rows) = (Assembly::default(), Vec::new());
        while !cursor.is_done() {
            rows.extend(assembly.add(cursor.page(&whole_pages(None), limit).await?)?);
        }
        Ok(rows)
    }

    fn parse(&self, rows: &[Row], old: &Map) -> Result<Map, Exception> {
        if rows.is_empty() {
            return Err(Class::TableNotFound.because(&self.name));
        }
        let state = rows.iter().find_map(|row| row.value("table", "state")).map(|state| pb::State::decode(&state[..]));
        if state.transpose()?.is_some_and(|state| state.value == 1) {
            return Err(Class::TableNotEnabled.because(&self.name));
        }
        let locate = |row: &Row| {
            let info = without_magic::<pb::RegionInfo>(row.value("info", "regioninfo")?);
            let region = Region::from(info.filter(|info| !info.offline() && !info.split())?);
            let replicas = self.replicas(row, &region);
            let name = &replicas.first()?.name;
            let same = old.holding(&region.start).ok().filter(|location| location.replicas[0].name == *name);
            let numbering = same.map(|location| location.numbering.clone()).unwrap_or_default();
            let mut team: Vec<_> = replicas.iter().map(|replica| &replica.server.address[..]).collect();
            team.sort_unstable();
            let opening = ["server", "serverstartcode", "seqnumDuringOpen"].map(|column| row.value("info", column));
            let opening = opening.into_iter().flatten().flatten().copied().collect();
            Some(Arc::new(Location { region, team: team.join(","), replicas, numbering, opening }))
        };
        Ok(Map(rows.iter().filter_map(locate).collect()))
    }

    fn replicas(&self, row: &Row, region: &Region) -> Vec<Replica> {
        let replica = |address: &str, name, site: &str| Replica {
            server: self.cluster.server(address),
            name: pb::RegionRef::named(name),
            is_in_own_site: !site.is_empty() && site == self.cluster.site,
        };
        if let Some(Ok(Replicas { replicas })) = row.value("info", REPLICAS_COLUMN).cloned().map(Replicas::decode) {
            return replicas.iter().map(|one| replica(&one.address, owned(&row.key), &one.site)).collect();
        }
        let listed = (0..).map_while(|number| {
            let address =
                row.value("info", format!("server{}", replica_suffix(number))).filter(|address| !address.is_empty())?;
            let name =
                if number == 0 { owned(&row.key) } else { Region { replica: number, ..region.clone() }.names().0 };
            Some(replica(&String::from_utf8_lossy(address), name, ""))
        });
        listed.collect()
    }
}
