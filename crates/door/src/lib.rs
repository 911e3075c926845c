//! What a node and the gateway both need in order to pass for HBase: connections, the two registries, `hbase:meta`, the
//! shape of replies, and the bookkeeping of scanners.

pub mod answers;
mod connection;
mod grants;
pub mod meta;
mod meter;
mod page;
mod registry;
mod scanners;
mod zookeeper;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use seiwal_access::{Access, Entrance};
use seiwal_model::printable;
use seiwal_wire::compression::Compressor;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::{Instant, sleep};

pub use self::connection::serve_rpc;
pub use self::meter::Meter;
pub use self::page::{Page, Terms};
pub use self::scanners::{Scanners, Subject};

pub type Reply = Result<Payload, Exception>;

/// The master's methods that describe tables and namespaces.
pub const LISTINGS: [&str; 11] = [
    "GetTableNames",
    "GetTableDescriptors",
    "ListTableNamesByNamespace",
    "ListTableDescriptorsByNamespace",
    "ListTableNamesByState",
    "ListTableDescriptorsByState",
    "GetTableState",
    "GetSchemaAlterStatus",
    "ListNamespaces",
    "ListNamespaceDescriptors",
    "GetNamespaceDescriptor",
];

/// A process that serves the doors.
pub trait Host: Send + Sync + 'static {
    /// Whether it offers Seiwal's own service and attributes.
    const IS_SEIWAL: bool;
    /// What it keeps for each connection.
    type Session: Default + Send + Sync;

    fn gate(&self) -> &Gate;
    fn cluster_id(&self) -> String;
    /// The server that a client should take for the master, and for that of `hbase:meta`.
    fn front(&self) -> pb::Server;
    /// Those that clients may be sent to.
    fn servers(&self) -> Vec<pb::Server>;
    fn clock_ms(&self) -> u64;
    /// Answers a call to any service but the registry.
    fn answer(self: &Arc<Self>, session: &Self::Session, request: &Request) -> impl Future<Output = Reply> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Client,
    Master,
    Admin,
    Registry,
    /// Seiwal's own. Its reads and writes come from other nodes, and are not forwarded again.
    Peer,
}

/// What a client said of itself when it connected.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub service: Service,
    pub uses_cell_blocks: bool,
    pub compressor: Option<Compressor>,
    /// Clients that give no version know fewer exceptions.
    pub has_version: bool,
}

#[derive(Clone)]
pub struct Request {
    pub caller: Caller,
    /// Whose grants apply.
    pub user: Arc<str>,
    pub method: Bytes,
    pub payload: Payload,
    /// A little before the caller gives up, so that it hears why.
    pub deadline: Instant,
}

impl Request {
    pub fn unknown(&self) -> Exception {
        if matches!(&self.method[..], b"ExecService" | b"ExecRegionServerService" | b"ExecMasterService") {
            return coprocessors_refused();
        }
        Exception::unsupported(format_args!("the {:?} method {}", self.caller.service, printable(&self.method)))
    }
}

pub fn coprocessors_refused() -> Exception {
    Class::UnknownProtocol.because("coprocessors are not supported by Seiwal")
}

/// What every call passes. It checks grants, keeps count, and lets a process finish its calls before it stops.
pub struct Gate {
    pub access: Arc<Access>,
    pub meter: Meter,
    /// The connections that owe a reply.
    busy: AtomicUsize,
    is_closed: AtomicBool,
}

impl Gate {
    /// Calls that take `slow_after` or longer are logged.
    pub fn new(access: Arc<Access>, slow_after: Duration) -> Self {
        Self { access, meter: Meter::new(slow_after), busy: AtomicUsize::new(0), is_closed: AtomicBool::new(false) }
    }

    /// Refuses new calls, and waits a while for the others.
    pub async fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let deadline = Instant::now() + Duration::from_secs(5);
        while self.busy.load(Ordering::SeqCst) > 0 && Instant::now() < deadline {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

/// Serves both ports until the future is dropped.
pub async fn serve(host: &Arc<impl Host>, rpc: Entrance, zookeeper: Entrance) {
    let (one, other) = (host.clone(), host.clone());
    tokio::join!(
        rpc.serve(move |stream, origin| serve_rpc(one.clone(), stream, origin)),
        zookeeper.serve(move |stream, origin| zookeeper::serve(other.clone(), stream, origin)),
    );
}
