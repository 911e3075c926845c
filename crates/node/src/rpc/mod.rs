//! The native door: HBase RPC. One port offers all four services.

mod admin;
mod connection;
mod get;
mod master;
mod meta;
mod multi;
mod mutate;
mod registry;
mod scan;
mod scanners;

use std::sync::Arc;

use bytes::Bytes;
use seiwal_model::printable;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception};
use tokio::time::Instant;

pub(crate) use self::connection::serve;
pub(crate) use self::meta::Meta;
pub(crate) use self::scanners::Scanners;
use crate::Node;

type Reply = Result<Payload, Exception>;

#[derive(Clone, Copy, Debug)]
enum Service {
    Client,
    Master,
    Admin,
    Registry,
}

/// What a client said of itself when it connected.
#[derive(Clone, Copy, Debug)]
struct Peer {
    service: Service,
    uses_cell_blocks: bool,
    /// Clients that give no version know fewer exceptions.
    has_version: bool,
}

struct Call<'n> {
    node: &'n Arc<Node>,
    peer: Peer,
    method: Bytes,
    payload: Payload,
    /// A little before the caller gives up, so that it hears why.
    deadline: Instant,
}

impl Call<'_> {
    async fn answer(self) -> Reply {
        match (self.peer.service, &self.method[..]) {
            (Service::Client, b"Get") => get::get(&self).await,
            (Service::Client, b"Mutate") => mutate::mutate(&self).await,
            // The larger futures are boxed, to keep that of the common calls small.
            (Service::Client, b"Multi") => Box::pin(multi::multi(&self)).await,
            (Service::Client, b"Scan") => Box::pin(scan::scan(&self)).await,
            (Service::Client, b"ExecService" | b"ExecRegionServerService")
            | (Service::Master, b"ExecMasterService") => Err(coprocessors_refused()),
            (Service::Client, _) => Err(self.unknown()),
            (Service::Master, _) => Box::pin(master::answer(&self)).await,
            (Service::Admin, _) => Box::pin(admin::answer(&self)).await,
            (Service::Registry, _) => registry::answer(&self),
        }
    }

    fn unknown(&self) -> Exception {
        Exception::unsupported(format_args!("the {:?} method {}", self.peer.service, printable(&self.method)))
    }
}

fn coprocessors_refused() -> Exception {
    Class::UnknownProtocol.because("coprocessors are not supported by Seiwal")
}
