//! The gateway: it passes for an HBase cluster of one server, and carries out each call with the Rust client.
//!
//! It shows every table as one region, served by itself. So nothing that happens to the real regions reaches its
//! callers, and it keeps nothing that it could not learn again.

mod data;
mod master;
mod meta;
mod scan;

use std::sync::Arc;
use std::time::Duration;

use seiwal_access::{Access, Entrance};
use seiwal_client::{Client, Error, ReadLevel, Table, WriteLevel};
use seiwal_door::{Gate, Host, Reply, Request, Scanners, Service};
use seiwal_model::now_ms;
use seiwal_wire::level::Freshness;
use seiwal_wire::region::meta_order;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

const SCANNER_LEASE: Duration = Duration::from_secs(60);
const SLOW_AFTER: Duration = Duration::from_secs(1);

pub struct Config {
    /// The host and port at which callers reach its HBase RPC.
    pub host: String,
    pub port: u16,
    /// For reads that ask for no level of their own.
    pub reads: ReadLevel,
    pub writes: WriteLevel,
    /// Answers gets and scans in place of the gateway's own client.
    pub reader: Option<Client>,
    pub access: Arc<Access>,
}

pub struct Gateway {
    client: Client,
    reader: Option<Client>,
    server: pb::Server,
    reads: Freshness,
    writes: WriteLevel,
    tables: meta::Tables,
    scanners: Scanners<scan::Scanner>,
    gate: Gate,
}

/// A table, for reads and for writes.
#[derive(Clone)]
struct Sides {
    reading: Table,
    writing: Table,
}

impl Gateway {
    pub fn new(client: Client, Config { host, port, reads, writes, reader, access }: Config) -> Arc<Self> {
        Arc::new(Self {
            client,
            reader,
            server: pb::Server { host, port: Some(port.into()), start_code: Some(now_ms()) },
            reads: reads.into(),
            writes,
            tables: meta::Tables::default(),
            scanners: Scanners::new(SCANNER_LEASE),
            gate: Gate::new(access, SLOW_AFTER),
        })
    }

    /// Serves until the future is dropped.
    pub async fn serve(self: &Arc<Self>, rpc: Entrance, zookeeper: Entrance) {
        let expire_scanners = async {
            loop {
                self.scanners.expired().await;
            }
        };
        tokio::join!(seiwal_door::serve(self, rpc, zookeeper), expire_scanners);
    }

    /// Finishes the calls in progress. It must be served meanwhile.
    pub async fn leave(&self) {
        self.gate.close().await;
    }

    /// The client, for what is left of a call's time.
    fn client_for(&self, request: &Request) -> Client {
        self.client.with_timeout(request.deadline.saturating_duration_since(Instant::now()))
    }

    fn table(&self, request: &Request, region: &pb::RegionRef) -> Result<Sides, Exception> {
        let (name, Some([]), Some(_)) = meta_order(&region.name) else {
            return Err(Class::NotServingRegion.because("the gateway shows each table as one region"));
        };
        let (name, time) = (String::from_utf8_lossy(name), request.deadline.saturating_duration_since(Instant::now()));
        let writing = self.client.with_timeout(time).table(&name).with_write_level(self.writes);
        let reading =
            self.reader.as_ref().map_or_else(|| writing.clone(), |reader| reader.with_timeout(time).table(&name));
        Ok(Sides { reading, writing })
    }

    /// Gives a read the gateway's level, unless it has asked for one.
    fn set_level(&self, consistency: &mut Option<i32>, attributes: &mut Vec<pb::Named>) -> Result<(), Exception> {
        if Freshness::read(consistency.unwrap_or_default(), attributes)? == Freshness::default() {
            self.reads.write(consistency, attributes);
        }
        Ok(())
    }
}

/// `is_repeatable` says whether the caller may send again what may have taken effect.
fn exception(error: Error, is_repeatable: bool) -> Exception {
    match error {
        Error::Refused { class, message } => class.because(message),
        Error::Unavailable(_) => Class::TooBusy.because(error),
        Error::InDoubt(_) if is_repeatable => Class::TooBusy.because(error),
        _ => Exception::invalid(error),
    }
}

impl Host for Gateway {
    const IS_SEIWAL: bool = false;
    type Session = ();

    fn gate(&self) -> &Gate {
        &self.gate
    }

    fn cluster_id(&self) -> String {
        format!("seiwal-gateway-{}", self.server.address())
    }

    fn front(&self) -> pb::Server {
        self.server.clone()
    }

    fn servers(&self) -> Vec<pb::Server> {
        vec![self.front()]
    }

    fn clock_ms(&self) -> u64 {
        now_ms()
    }

    async fn answer(self: &Arc<Self>, (): &(), request: &Request) -> Reply {
        match (request.caller.service, &request.method[..]) {
            (Service::Client, b"Get") => self.get(request).await,
            (Service::Client, b"Mutate") => Box::pin(self.mutate(request)).await,
            (Service::Client, b"Multi") => Box::pin(self.multi(request)).await,
            (Service::Client, b"Scan") => Box::pin(self.scan(request)).await,
            (Service::Master, _) => Box::pin(self.call_master(request)).await,
            (Service::Client, _) => Err(request.unknown()),
            _ => Err(master::not_here(request)),
        }
    }
}
