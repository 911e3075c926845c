//! ClientMetaService, through which a client finds the cluster without ZooKeeper.

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use seiwal_wire::region::Region;

use super::{Call, Reply};

pub(super) fn answer(call: &Call<'_>) -> Reply {
    let (context, server) = (&call.node.context, call.node.context.peers.front());
    Ok(match &call.method[..] {
        b"GetClusterId" => Payload::of(&pb::ClusterId {
            id: Some(call.node.routes.load().catalog.cluster_id.clone()),
            is_seiwal: Some(true),
        }),
        b"GetActiveMaster" => Payload::of(&pb::Servers { servers: vec![server] }),
        b"GetBootstrapNodes" => Payload::of(&pb::Servers { servers: context.peers.live_servers() }),
        b"GetMasters" => {
            let master = |one: pb::Server| pb::masters::Master { active: one == server, server: one };
            Payload::of(&pb::Masters { masters: context.peers.live_servers().into_iter().map(master).collect() })
        }
        b"GetMetaRegionLocations" => {
            let sequence = context.peers.clock_ms() as i64;
            let location =
                pb::meta_locations::Location { region: Region::meta().info(), server: Some(server), sequence };
            Payload::of(&pb::MetaLocations { locations: vec![location] })
        }
        _ => return Err(call.unknown()),
    })
}
