//! Seiwal's own service: heartbeats, forwarded requests, copies of replicas, and what clients and commands ask.

use prost::Message;
use seiwal_model::shard_call::Order;
use seiwal_model::{
    Catalog, Heartbeat, HeartbeatCall, OpenCopyCall, Outage, Report, ShardCall, ShardReply, Status, SyncCall, envelope,
    status,
};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};

use super::{Call, Reply, tables};
use crate::changes::wait_until;
use crate::dispatch::Reach;
use crate::routes::Routes;
use crate::shard::not_owner;
use crate::{Fault, Node};

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let node = call.node;
    Ok(match &call.method[..] {
        b"Heartbeat" => Payload::of(&heartbeat(node, call.payload.decode::<HeartbeatCall>()?.digest)),
        b"Shard" => Payload::of(&obey(call, call.payload.decode()?).await?),
        b"Sync" => sync(call, call.payload.decode::<SyncCall>()?.version).await.map(|()| Payload::of(&pb::Empty {}))?,
        b"OpenCopy" => {
            let id = call.payload.decode::<OpenCopyCall>()?.shard;
            let store = node.routes.load().placements.get(&id).and_then(|placement| placement.local.as_ref()?.store());
            let store = store.ok_or_else(|| Class::TooBusy.because("this node has no replica of it"))?;
            Payload::of(&node.copies.open(&node.context.dir, store).await?)
        }
        b"ReadCopy" => Payload::new(&pb::Empty {}, node.copies.read(call.payload.decode()?).await?),
        b"LogMap" => Payload::of(&tables::log_map(call, &call.payload.decode()?).await?),
        b"Rejects" => Payload::of(&tables::rejects(call, &call.payload.decode()?).await?),
        b"Load" => Payload::of(&super::loads::of_server(call).await),
        b"Doctor" => Payload::of(&node.diagnose().await),
        b"Degrade" => {
            node.degrade_on_request(&call.payload.decode::<Outage>()?.site, call.deadline).await?;
            Payload::of(&pb::Empty {})
        }
        b"Vitals" => Payload::of(&node.vitals().await),
        b"AllVitals" => Payload::of(&node.all_vitals().await),
        b"Dump" => Payload::of(&super::dump::dump(node, call.payload.decode()?).await?),
        b"Status" => Payload::of(&status(node)),
        _ => return super::feeds::answer(call).await,
    })
}

fn reports(routes: &Routes) -> Vec<Report> {
    routes.shards().map(|shard| shard.report()).collect()
}

fn heartbeat(node: &Node, known: u64) -> Heartbeat {
    let (routes, peers) = (node.routes.load(), &node.context.peers);
    let mut heartbeat = Heartbeat { reports: reports(&routes), ..Heartbeat::default() };
    // Never zero, which stands for knowing nothing.
    let digest = 1 << 32 | u64::from(envelope::checksum(&heartbeat.encode_to_vec()));
    if digest == known {
        heartbeat.reports.clear();
    }
    let (start_code, is_leaving) = (peers.server.start_code(), peers.is_leaving());
    let clock = node.context.world.clock_ms();
    Heartbeat { node: peers.me, start_code, is_leaving, version: routes.catalog.version, digest, clock, ..heartbeat }
}

async fn sync(call: &Call<'_>, version: u64) -> Result<(), Exception> {
    let is_there = wait_until(call.deadline, || call.node.routes.load().catalog.version >= version).await;
    if is_there { Ok(()) } else { Err(Class::TooBusy.because("this node's catalog is behind")) }
}

async fn obey(call: &Call<'_>, request: ShardCall) -> Result<ShardReply, Exception> {
    sync(call, request.version).await?;
    let placement = call.node.routes.load().placement(request.shard)?.clone();
    match request.order.ok_or_else(|| Exception::unsupported("this order"))? {
        Order::Write(batch) => {
            let outcomes = call.node.write(&placement, batch.mutations, Reach::Here, call.deadline).await?;
            let has_begun = outcomes.first().is_some_and(Result::is_ok);
            // As a miss, a batch that was cut short is sent again under the same numbers, and keeps its first answers.
            let again =
                |fault: Fault| if has_begun && fault.is_passing() { Fault::NotOwner(fault.to_string()) } else { fault };
            Ok(ShardReply {
                outcomes: outcomes.into_iter().collect::<Result<_, _>>().map_err(again)?,
                ..ShardReply::default()
            })
        }
        order @ (Order::Digest(_) | Order::Export(_)) => {
            Ok(placement.local.as_ref().ok_or_else(not_owner)?.obey(order, call.deadline).await?)
        }
        order => Ok(placement.owned().ok_or_else(not_owner)?.obey(order, call.deadline).await?),
    }
}

fn status(node: &Node) -> Status {
    let (routes, peers) = (node.routes.load(), &node.context.peers);
    let own = (peers.me, status::Node { liveness: peers.liveness().into(), reports: reports(&routes) });
    let others = peers
        .all()
        .into_iter()
        .map(|peer| (peer.id, status::Node { liveness: peer.liveness().into(), reports: peer.reports() }));
    let owners = routes.placements.iter().filter_map(|(&id, placement)| Some((id, placement.holders().owner()?.node)));
    Status {
        catalog: Some(Catalog { receipts: Vec::new(), retired: Vec::new(), ..Catalog::clone(&routes.catalog) }),
        nodes: others.chain([own]).collect(),
        owners: owners.collect(),
    }
}
