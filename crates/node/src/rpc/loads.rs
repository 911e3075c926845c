//! The cluster's status, and the load of its regions.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use seiwal_model::shard_call::Order;
use seiwal_model::{Table, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::cluster_status_reply::{self, Live, RegionCounts, Status};
use seiwal_wire::{HBASE_VERSION, pb};
use tokio::time::Instant;

use super::{Call, Reply};
use crate::routes::Route;

/// A shard that takes longer to say its size counts as empty. A node gets twice as long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Of the regions that this node serves, in one table or in all.
pub(super) async fn of_regions(call: &Call<'_>, table: Option<&TableName>) -> Vec<pb::RegionLoad> {
    let (routes, deadline) = (call.node.routes.load_full(), call.deadline.min(Instant::now() + PATIENCE));
    let mut loads = Vec::new();
    for route in routes.online.iter().filter(|route| route.placement.owned().is_some()) {
        if let Some(table) = routes
            .catalog
            .tables
            .get(&route.region.table.full())
            .filter(|_| table.is_none_or(|name| *name == route.region.table))
        {
            loads.push(of_region(call, table, route, deadline));
        }
    }
    join_all(loads).await
}

async fn of_region(call: &Call<'_>, table: &Table, route: &Route, deadline: Instant) -> pb::RegionLoad {
    let (mut disk, mut memory) = (0, 0);
    for piece in route.pieces() {
        let size =
            call.node.order(&piece.placement, Order::Size(piece.region.rows()), deadline).await.unwrap_or_default();
        // A shard's regions share its write buffers.
        let begun_by = |key: &[u8]| table.regions.partition_point(|region| *region.start <= *key);
        let shard = &piece.placement.entry;
        let last = if shard.end.is_empty() { table.regions.len() } else { begun_by(&shard.end) - 1 };
        disk += size.disk_bytes;
        memory += size.memory_bytes / (last + 1).saturating_sub(begun_by(&shard.start)).max(1) as u64;
    }
    pb::RegionLoad {
        region: pb::RegionRef::named(route.name.clone()),
        families: Some(table.schema().families.len() as u32),
        // Rounded up, as tools take a size of zero for an empty region.
        disk_mb: Some(disk.div_ceil(1 << 20) as u32),
        memory_mb: Some((memory >> 20) as u32),
        reads: Some(route.counts.reads.load(Ordering::Relaxed)),
        writes: Some(route.counts.writes.load(Ordering::Relaxed)),
    }
}

pub(super) async fn of_server(call: &Call<'_>) -> pb::ServerLoad {
    let regions = of_regions(call, None).await;
    let requests = Some(regions.iter().map(|region| region.reads() + region.writes()).sum());
    pb::ServerLoad {
        requests,
        memory_mb: Some((call.node.context.config.memory_bytes >> 20) as u32),
        regions,
        ..Default::default()
    }
}

pub(super) async fn cluster_status(call: &Call<'_>) -> Reply {
    let (peers, catalog) = (&call.node.context.peers, call.node.routes.load().catalog.clone());
    let parts: pb::Scalars = call.payload.decode()?;
    let (wants_loads, deadline) = (parts.asks_for_loads(), call.deadline.min(Instant::now() + 2 * PATIENCE));
    let live = join_all(peers.live().into_iter().map(|node| async move {
        let load = match peers.get(node) {
            _ if !wants_loads => pb::ServerLoad::default(),
            Some(peer) => peer
                .call("Load", Payload::default(), true, deadline)
                .await
                .and_then(|load| load.decode())
                .unwrap_or_default(),
            None => of_server(call).await,
        };
        Live { server: peers.server_of(node), load }
    }))
    .await;
    let counts = |table: &Table| {
        let total = table.regions.len() as u32;
        let closed = if table.disabled { total } else { 0 };
        let regions = RegionCounts { open: total - closed, split: 0, closed, in_transition: 0, total };
        cluster_status_reply::Table { name: table.schema().table_name().into(), regions }
    };
    let status = Status {
        version: Some(pb::Text { value: HBASE_VERSION.to_owned() }),
        dead: peers.all().iter().filter(|peer| !peer.liveness().is_up()).map(|peer| peer.server()).collect(),
        cluster_id: Some(pb::Text { value: catalog.cluster_id.clone() }),
        master: live.first().map(|first| first.server.clone()),
        is_balancer_on: Some(!catalog.is_balancer_off),
        servers: live.iter().map(|one| one.server.clone()).collect(),
        tables: catalog.tables.values().map(counts).collect(),
        live,
    };
    Ok(Payload::of(&pb::ClusterStatusReply { status }))
}
