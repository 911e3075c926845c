//! AdminService: calls about single regions. They act on the region's whole shard.

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use seiwal_wire::region::Region;

use super::{Call, Reply};
use crate::routes::regions_of;
use crate::runtime::clock_ms;

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let routes = call.node.routes.load_full();
    Ok(match &call.method[..] {
        b"FlushRegion" => {
            routes.find(&call.payload.decode::<pb::RegionCall>()?.region)?.shard.flush(call.deadline).await?;
            Payload::of(&pb::FlushReply { time: clock_ms(), flushed: Some(true) })
        }
        b"CompactRegion" => {
            let request: pb::CompactCall = call.payload.decode()?;
            let route = routes.find(&request.region)?;
            // Minor compactions run whenever there is one to do.
            if request.major() {
                route.shard.request_compaction();
            }
            Payload::of(&pb::Empty {})
        }
        b"GetRegionInfo" => {
            let route = routes.find(&call.payload.decode::<pb::RegionCall>()?.region)?;
            let compaction = Some(if route.shard.is_compacting() { 2 } else { 0 });
            Payload::of(&pb::RegionReply { region: route.region.info(), compaction })
        }
        b"GetOnlineRegion" => {
            let regions = routes.catalog.tables.values().filter(|table| !table.disabled).flat_map(regions_of);
            Payload::of(&pb::Regions { regions: regions.chain([Region::meta()]).map(|region| region.info()).collect() })
        }
        _ => return Err(call.unknown()),
    })
}
