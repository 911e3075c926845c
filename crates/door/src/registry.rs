//! ClientMetaService, through which a client finds the cluster without ZooKeeper.

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use seiwal_wire::region::Region;

use crate::{Host, Reply, Request};

pub(crate) fn answer<H: Host>(host: &H, call: &Request) -> Reply {
    let server = host.front();
    Ok(match &call.method[..] {
        b"GetClusterId" => Payload::of(&pb::ClusterId { id: Some(host.cluster_id()), is_seiwal: Some(H::IS_SEIWAL) }),
        b"GetActiveMaster" => Payload::of(&pb::Servers { servers: vec![server] }),
        b"GetBootstrapNodes" => Payload::of(&pb::Servers { servers: host.servers() }),
        b"GetMasters" => {
            let master = |one: pb::Server| pb::masters::Master { active: one == server, server: one };
            Payload::of(&pb::Masters { masters: host.servers().into_iter().map(master).collect() })
        }
        b"GetMetaRegionLocations" => {
            let sequence = host.clock_ms() as i64;
            let location =
                pb::meta_locations::Location { region: Region::meta().info(), server: Some(server), sequence };
            Payload::of(&pb::MetaLocations { locations: vec![location] })
        }
        _ => return Err(call.unknown()),
    })
}
