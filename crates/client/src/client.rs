//! A cluster, and the connections to its servers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use prost::Message;
use seiwal_model::TableName;
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout_at};

use crate::regions::Regions;
use crate::retry::{Attempts, Failure};
use crate::rpc::Connection;
use crate::{Admin, Error, Result, Table};

const DEFAULT_PORT: u16 = 16020;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one server is given to say where things are before the next is asked as well.
const STAGGER: Duration = Duration::from_millis(50);
const REGISTRY: &str = "ClientMetaService";

/// A connection to a cluster. Clones are cheap, and share their sockets and what they know of regions.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) timeout: Duration,
}

type Link = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

#[derive(Default)]
pub(crate) struct Shared {
    /// The addresses given, and then those that the cluster named.
    seeds: Vec<String>,
    links: Mutex<HashMap<(String, &'static str), Link>>,
    tables: Mutex<HashMap<String, Arc<Regions>>>,
    /// It drops a repeat of any write that carries a writer and a sequence number.
    pub(crate) is_seiwal: bool,
    pub(crate) nonce_group: u64,
}

impl Client {
    /// Connects through any of `servers`: `HOST[:PORT]`, separated by commas. The port is that of HBase RPC, by default
    /// 16020, on a Seiwal node or an HBase region server. It fails if none answers within five seconds.
    pub async fn connect(servers: &str) -> Result<Self> {
        let seeds = servers.split(',').map(|server| with_port(server.trim())).collect::<Result<_>>()?;
        let mut shared = Shared { seeds, nonce_group: fastrand::u64(1..), ..Shared::default() };
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        let unreachable = |failure: Failure| failure.into_cause().map_or_else(|error| error, Error::Unavailable);
        shared.is_seiwal =
            shared.discover::<pb::ClusterId>("GetClusterId", deadline).await.map_err(unreachable)?.is_seiwal();
        let named = shared.discover::<pb::Servers>("GetBootstrapNodes", deadline).await.map_err(unreachable)?;
        let others: Vec<_> = named.servers.iter().map(address_of).filter(|one| !shared.seeds.contains(one)).collect();
        shared.seeds.extend(others);
        Ok(Self { shared: Arc::new(shared), timeout: DEFAULT_TIMEOUT })
    }

    /// A clone whose calls may each take this long, retries included. For a scan that is the wait for each page. The
    /// default is 60 seconds.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        Self { shared: self.shared.clone(), timeout: timeout.min(A_YEAR) }
    }

    /// The table `name` or `namespace:name`. Whether it exists shows at the first call.
    pub fn table(&self, name: &str) -> Table {
        let name = TableName::parse(name);
        let regions =
            self.shared.tables.lock().entry(name.full()).or_insert_with(|| Arc::new(Regions::new(name))).clone();
        Table { client: self.clone(), regions }
    }

    /// Creates, changes and lists tables and namespaces.
    pub fn admin(&self) -> Admin {
        Admin { client: self.clone() }
    }

    pub(crate) fn attempts(&self) -> Attempts {
        Attempts::new(self.timeout)
    }
}

fn with_port(server: &str) -> Result<String> {
    match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
        None if !server.is_empty() => Ok(format!("{server}:{DEFAULT_PORT}")),
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(server.to_owned()),
        _ => Err(Error::invalid(format!("'{server}' is not HOST or HOST:PORT"))),
    }
}

pub(crate) fn address_of(server: &pb::Server) -> String {
    format!("{}:{}", server.host, server.port())
}

impl Shared {
    /// Asks the servers in turn, without waiting long for any, and takes the first answer.
    pub(crate) async fn discover<R: Message + Default>(
        &self,
        method: &'static str,
        limit: Instant,
    ) -> Result<R, Failure> {
        let asks = (0..).zip(&self.seeds).map(|(turn, seed)| {
            Box::pin(async move {
                if turn > 0 {
                    sleep(STAGGER * turn.min(10)).await;
                }
                Ok::<R, Failure>(self.call(seed, REGISTRY, method, Payload::default(), limit).await?.decode()?)
            })
        });
        select_ok(asks).await.map(|(answer, _)| answer)
    }

    pub(crate) async fn call(
        &self,
        address: &str,
        service: &'static str,
        method: &'static str,
        payload: Payload,
        limit: Instant,
    ) -> Result<Payload, Failure> {
        let connect = timeout_at(limit.min(Instant::now() + CONNECT_TIMEOUT), self.connection(address, service));
        let connection = connect.await.unwrap_or_else(|late| Err(late.into()));
        let connection =
            connection.map_err(|error| Failure::NotSent(format!("cannot connect to {address}: {error}")))?;
        connection.call(method, payload, limit).await.map_err(|error| Failure::of(address, error))
    }

    async fn connection(&self, address: &str, service: &'static str) -> std::io::Result<Arc<Connection>> {
        let link = self.links.lock().entry((address.to_owned(), service)).or_default().clone();
        let mut link = link.lock().await;
        if let Some(connection) = link.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(connection.clone());
        }
        // The port follows the last colon, whether or not an IPv6 address has brackets.
        let (host, port) = address.rsplit_once(':').unwrap_or_default();
        let socket = TcpStream::connect((host.trim_matches(['[', ']']), port.parse().unwrap_or(DEFAULT_PORT))).await?;
        socket.set_nodelay(true)?;
        Ok(link.insert(Arc::new(Connection::new(socket, service, true))).clone())
    }
}
