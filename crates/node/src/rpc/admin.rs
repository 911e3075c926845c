//! AdminService: calls about single regions. They act on the region's whole shard.

use seiwal_model::Signal;
use seiwal_model::shard_call::Order;
use seiwal_wire::frame::Payload;
use seiwal_wire::region::Region;
use seiwal_wire::{Exception, pb};

use super::{Call, Reply};
use crate::routes::regions_of;

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let routes = call.node.routes.load_full();
    let subject = || routes.find(&call.payload.decode::<pb::RegionCall>()?.region);
    let order = async |make: fn(Signal) -> Order| {
        Ok::<_, Exception>(
            call.node.order(&subject()?.placement, make(Signal::default()), call.deadline).await?.is_compacting,
        )
    };
    Ok(match &call.method[..] {
        b"FlushRegion" => {
            order(Order::Flush).await?;
            Payload::of(&pb::FlushReply { time: call.node.context.peers.clock_ms(), flushed: Some(true) })
        }
        b"CompactRegion" => {
            subject()?;
            // Minor compactions run whenever there is one to do.
            if call.payload.decode::<pb::CompactCall>()?.major() {
                order(Order::Compact).await?;
            }
            Payload::of(&pb::Empty {})
        }
        b"GetRegionInfo" => {
            let compaction = Some(if order(Order::IsCompacting).await? { 2 } else { 0 });
            Payload::of(&pb::RegionReply { region: subject()?.region.info(), compaction })
        }
        b"GetOnlineRegion" => {
            let tables = routes.catalog.tables.values().filter(|table| !table.disabled);
            let regions = tables.flat_map(|table| regions_of(table, &routes.placements));
            let owned = regions.filter(|(_, placement)| placement.owned().is_some()).map(|(region, _)| region);
            let meta = call.node.context.peers.is_chief().then(Region::meta);
            Payload::of(&pb::Regions { regions: owned.chain(meta).map(|region| region.info()).collect() })
        }
        _ => return Err(call.unknown()),
    })
}
