//! The native door: HBase RPC. One port offers HBase's four services, and Seiwal's own.

mod admin;
mod connection;
mod get;
mod master;
mod meta;
mod multi;
mod mutate;
mod peer;
mod registry;
mod scan;
mod scanners;
mod source;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use seiwal_model::printable;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception};
use tokio::time::Instant;

pub(crate) use self::connection::serve;
pub(crate) use self::meta::Meta;
pub(crate) use self::scanners::Scanners;
use self::source::Detours;
use crate::Node;

type Reply = Result<Payload, Exception>;

#[derive(Clone, Copy, Debug)]
enum Service {
    Client,
    Master,
    Admin,
    Registry,
    /// Its calls come from other nodes, and are not forwarded again.
    Peer,
}

/// What a client said of itself when it connected.
#[derive(Clone, Copy, Debug)]
struct Caller {
    service: Service,
    uses_cell_blocks: bool,
    /// Clients that give no version know fewer exceptions.
    has_version: bool,
}

struct Call<'n> {
    node: &'n Arc<Node>,
    caller: Caller,
    detours: &'n Detours,
    method: Bytes,
    payload: Payload,
    /// A little before the caller gives up, so that it hears why.
    deadline: Instant,
}

impl Call<'_> {
    async fn answer(self) -> Reply {
        if self.node.is_closing.load(Ordering::Relaxed) {
            return Err(Class::ServerStopped.because("the node is stopping"));
        }
        match (self.caller.service, &self.method[..]) {
            (Service::Client | Service::Peer, b"Get") => get::get(&self).await,
            (Service::Client, b"Mutate") => mutate::mutate(&self).await,
            // The larger futures are boxed, to keep that of the common calls small.
            (Service::Client, b"Multi") => Box::pin(multi::multi(&self)).await,
            (Service::Client | Service::Peer, b"Scan") => Box::pin(scan::scan(&self)).await,
            (Service::Client, b"ExecService" | b"ExecRegionServerService")
            | (Service::Master, b"ExecMasterService") => Err(coprocessors_refused()),
            (Service::Client, _) => Err(self.unknown()),
            (Service::Master, _) => Box::pin(master::answer(&self)).await,
            (Service::Admin, _) => Box::pin(admin::answer(&self)).await,
            (Service::Registry, _) => registry::answer(&self),
            (Service::Peer, _) => Box::pin(peer::answer(&self)).await,
        }
    }

    fn unknown(&self) -> Exception {
        Exception::unsupported(format_args!("the {:?} method {}", self.caller.service, printable(&self.method)))
    }
}

fn coprocessors_refused() -> Exception {
    Class::UnknownProtocol.because("coprocessors are not supported by Seiwal")
}
