//! AdminService: calls about single regions. They act on the region's whole shards.

use seiwal_model::shard_call::Order;
use seiwal_model::{Signal, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::region::Region;
use seiwal_wire::{Exception, pb};

use super::{Call, Reply, loads, replicate};

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let routes = call.node.routes.load_full();
    let subject = || routes.find(&call.payload.decode::<pb::RegionCall>()?.region);
    let order = async |make: fn(Signal) -> Order| {
        let mut is_compacting = false;
        for placement in subject()?.pieces().map(|piece| piece.placement.clone()).collect::<Vec<_>>() {
            is_compacting |= call.node.order(&placement, make(Signal::default()), call.deadline).await?.is_compacting;
        }
        Ok::<_, Exception>(is_compacting)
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
            let owned = routes.online.iter().filter(|route| route.placement.owned().is_some());
            let owned = owned.map(|route| route.region.clone());
            let meta = call.node.context.peers.is_chief().then(Region::meta);
            Payload::of(&pb::Regions { regions: owned.chain(meta).map(|region| region.info()).collect() })
        }
        b"GetRegionLoad" => {
            let table = call.payload.decode::<pb::TableNames>()?.names.pop().map(TableName::from);
            Payload::of(&pb::RegionLoads { regions: loads::of_regions(call, table.as_ref()).await })
        }
        b"GetServerInfo" => Payload::of(&pb::ServerReply {
            info: pb::server_reply::Info { server: call.node.context.peers.server.clone() },
        }),
        b"ReplicateWALEntry" => replicate::replicate(call).await?,
        _ => return Err(call.unknown()),
    })
}
