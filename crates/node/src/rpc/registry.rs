//! ClientMetaService, through which a client finds the cluster without ZooKeeper.

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use seiwal_wire::region::Region;

use super::{Call, Reply};

pub(super) fn answer(call: &Call<'_>) -> Reply {
    let server = call.node.server.clone();
    Ok(match &call.method[..] {
        b"GetClusterId" => Payload::of(&pb::Text { value: call.node.routes.load().catalog.cluster_id.clone() }),
        b"GetActiveMaster" | b"GetBootstrapNodes" => Payload::of(&pb::Servers { servers: vec![server] }),
        b"GetMasters" => Payload::of(&pb::Masters { masters: vec![pb::masters::Master { server, active: true }] }),
        b"GetMetaRegionLocations" => {
            let sequence = server.start_code() as i64;
            let location =
                pb::meta_locations::Location { region: Region::meta().info(), server: Some(server), sequence };
            Payload::of(&pb::MetaLocations { locations: vec![location] })
        }
        _ => return Err(call.unknown()),
    })
}
