//! The native door: HBase RPC. One port offers HBase's services, and Seiwal's own.

mod admin;
mod chain;
mod dump;
mod feeds;
mod get;
mod links;
mod loads;
mod master;
mod multi;
mod mutate;
mod peer;
mod replicate;
mod scan;
mod source;
mod tables;

use std::ops::Deref;
use std::sync::Arc;

use seiwal_door::{Gate, Host, Reply, Request, Service};
use seiwal_wire::pb;

pub(crate) use self::scan::Open;
use self::source::Detours;
pub(crate) use self::source::{marks_abroad, position_in};
use crate::Node;

struct Call<'n> {
    node: &'n Arc<Node>,
    detours: &'n Detours,
    request: &'n Request,
}

impl Deref for Call<'_> {
    type Target = Request;

    fn deref(&self) -> &Request {
        self.request
    }
}

impl Host for Node {
    const IS_SEIWAL: bool = true;
    type Session = Detours;

    fn gate(&self) -> &Gate {
        &self.gate
    }

    fn cluster_id(&self) -> String {
        self.routes.load().catalog.cluster_id.clone()
    }

    fn front(&self) -> pb::Server {
        self.context.peers.front()
    }

    fn servers(&self) -> Vec<pb::Server> {
        self.context.peers.live_servers()
    }

    fn clock_ms(&self) -> u64 {
        self.context.peers.clock_ms()
    }

    async fn answer(self: &Arc<Self>, detours: &Detours, request: &Request) -> Reply {
        let call = Call { node: self, detours, request };
        match (call.caller.service, &call.method[..]) {
            (Service::Client | Service::Peer, b"Get") => get::get(&call).await,
            (Service::Client, b"Mutate") => mutate::mutate(&call).await,
            // The larger futures are boxed, to keep that of the common calls small.
            (Service::Client, b"Multi") => Box::pin(multi::multi(&call)).await,
            (Service::Client | Service::Peer, b"Scan") => Box::pin(scan::scan(&call)).await,
            (Service::Master, _) => Box::pin(master::answer(&call)).await,
            (Service::Admin, _) => Box::pin(admin::answer(&call)).await,
            (Service::Peer, _) => Box::pin(peer::answer(&call)).await,
            (Service::Client | Service::Registry, _) => Err(call.unknown()),
        }
    }
}
