//! One cluster, and the connections to its servers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use prost::Message;
use seiwal_tls::{Dialer, split_address};
use seiwal_wire::cells::{KEY_VALUE_CODEC, TAGGED_CODEC};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout_at};

use crate::hedge::{Health, Hedger};
use crate::retry::Failure;
use crate::rpc::{Connection, Socket};
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 16020;
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one server is given to say where things are before the next is asked as well.
const STAGGER: Duration = Duration::from_millis(50);
/// Clusters whose round trips differ by less than this may count as equally near.
const DISTANCE_STEP: Duration = Duration::from_millis(3);
const REGISTRY: &str = "ClientMetaService";
pub(crate) const CLIENT_SERVICE: &str = "ClientService";

pub(crate) struct Cluster {
    /// Its servers, as the caller gave them.
    pub(crate) name: String,
    /// The caller's own.
    pub(crate) site: String,
    /// The client has other clusters too.
    pub(crate) has_partners: bool,
    pub(crate) nonce_group: u64,
    pub(crate) health: Health,
    /// Between replicas.
    pub(crate) hedger: Hedger,
    /// The addresses given, and then those that the cluster named.
    seeds: Mutex<Arc<[String]>>,
    servers: Mutex<HashMap<String, Arc<Server>>>,
    way: Arc<Way>,
    identity: OnceCell<Identity>,
    #[cfg(feature = "logged")]
    pub(crate) log: OnceCell<Arc<dyn seiwal_log::Log>>,
    #[cfg(feature = "logged")]
    pub(crate) log_options: seiwal_log::Options,
}

pub(crate) struct Identity {
    pub(crate) id: String,
    /// It drops a repeat of any write that carries a writer and a sequence number.
    pub(crate) is_seiwal: bool,
    round_trip: Duration,
}

type Dial = Arc<dyn Fn() -> Box<dyn Socket> + Send + Sync>;

/// The way to a server in this process.
#[derive(Clone)]
pub(crate) struct Shortcut {
    pub(crate) address: String,
    pub(crate) dial: Dial,
}

impl std::fmt::Debug for Shortcut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.address)
    }
}

/// How connections to a cluster's servers are made.
struct Way {
    dialer: Dialer,
    shortcut: Option<Shortcut>,
    codec: &'static str,
    acts_for: Option<String>,
}

type Link = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

pub(crate) struct Server {
    pub(crate) address: String,
    pub(crate) health: Health,
    way: Arc<Way>,
    /// By service.
    links: Mutex<Vec<(&'static str, Link)>>,
}

fn with_port(server: &str) -> Result<String> {
    match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
        None if !server.is_empty() => Ok(format!("{server}:{DEFAULT_PORT}")),
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(server.to_owned()),
        _ => Err(Error::invalid(format!("'{server}' is not HOST or HOST:PORT"))),
    }
}

impl Cluster {
    pub(crate) fn new(servers: &str, settings: &crate::Builder, has_partners: bool) -> Result<Self> {
        let (servers, dialer) = match servers.strip_prefix("plain://") {
            Some(servers) => (servers, Dialer::default()),
            None => (servers, settings.dialer.clone()),
        };
        let codec = if settings.wants_tags { TAGGED_CODEC } else { KEY_VALUE_CODEC };
        let way = Way { dialer, shortcut: settings.shortcut.clone(), codec, acts_for: settings.acts_for.clone() };
        Ok(Self {
            name: servers.to_owned(),
            site: settings.site.clone(),
            has_partners,
            nonce_group: fastrand::u64(1..),
            health: Health::default(),
            hedger: Hedger::new(settings.is_race),
            seeds: Mutex::new(servers.split(',').map(|server| with_port(server.trim())).collect::<Result<_>>()?),
            servers: Mutex::default(),
            way: Arc::new(way),
            identity: OnceCell::new(),
            #[cfg(feature = "logged")]
            log: OnceCell::new(),
            #[cfg(feature = "logged")]
            log_options: settings.log.clone(),
        })
    }

    /// What it said of itself when it first answered.
    pub(crate) async fn identity(&self, limit: Instant) -> Result<&Identity, Failure> {
        if let Some(known) = self.identity.get() {
            return Ok(known);
        }
        let identify = async {
            let named: pb::Servers = self.discover(REGISTRY, "GetBootstrapNodes", Payload::default(), limit).await?;
            let (mut found, mut round_trip) = (pb::ClusterId::default(), Duration::MAX);
            for _ in 0..if self.has_partners { 3 } else { 1 } {
                let start = Instant::now();
                found = self.registry("GetClusterId", limit).await?;
                round_trip = round_trip.min(start.elapsed());
            }
            let mut seeds = self.seeds.lock();
            let others = named.servers.iter().map(pb::Server::address).filter(|one| !seeds.contains(one));
            *seeds = seeds.iter().cloned().chain(others).collect();
            Ok(Identity { is_seiwal: found.is_seiwal(), id: found.id.unwrap_or_default(), round_trip })
        };
        let identity = Box::pin(identify).await.map_err(Failure::before_sending)?;
        Ok(self.identity.get_or_init(async || identity).await)
    }

    /// The server that the caller named first.
    pub(crate) fn first_server(&self) -> Arc<Server> {
        let seeds = self.seeds.lock().clone();
        self.server(&seeds[0])
    }

    /// For ordering clusters. One that has never answered is the furthest.
    pub(crate) fn distance(&self) -> u128 {
        self.identity.get().map_or(u128::MAX, |identity| identity.round_trip.as_micros() / DISTANCE_STEP.as_micros())
    }

    pub(crate) async fn registry<R: Message + Default>(
        &self,
        method: &'static str,
        limit: Instant,
    ) -> Result<R, Failure> {
        self.discover(REGISTRY, method, Payload::default(), limit).await
    }

    /// Asks the servers in turn, without waiting long for any, and takes the first answer.
    pub(crate) async fn discover<R: Message + Default>(
        &self,
        service: &'static str,
        method: &'static str,
        payload: Payload,
        limit: Instant,
    ) -> Result<R, Failure> {
        let (seeds, payload) = (self.seeds.lock().clone(), &payload);
        let mut asks = Vec::new();
        for (turn, seed) in (0..).zip(seeds.iter()) {
            asks.push(Box::pin(async move {
                if turn > 0 {
                    sleep(STAGGER * turn.min(10)).await;
                }
                match self.server(seed).call(service, method, payload.clone(), limit).await {
                    Err(Failure::Answered(refusal)) if !refusal.class.is_retried() => Ok(Err(refusal)),
                    answer => answer.map(|payload| payload.decode::<R>()),
                }
            }));
        }
        Ok(select_ok(asks).await?.0?)
    }

    pub(crate) fn server(&self, address: &str) -> Arc<Server> {
        let new = || {
            let (health, links) = Default::default();
            Arc::new(Server { address: address.to_owned(), health, way: self.way.clone(), links })
        };
        self.servers.lock().entry(address.to_owned()).or_insert_with(new).clone()
    }
}

impl Server {
    pub(crate) async fn call(
        &self,
        service: &'static str,
        method: &'static str,
        payload: Payload,
        limit: Instant,
    ) -> Result<Payload, Failure> {
        let link = {
            let mut links = self.links.lock();
            if !links.iter().any(|(known, _)| *known == service) {
                links.push((service, Link::default()));
            }
            links.iter().find(|(known, _)| *known == service).map(|(_, link)| link.clone()).unwrap_or_default()
        };
        let open = link.try_lock().ok().and_then(|link| link.clone()).filter(|connection| !connection.is_closed());
        let connection = match open {
            Some(connection) => connection,
            None => {
                let connect =
                    timeout_at(limit.min(Instant::now() + CONNECT_TIMEOUT), Box::pin(self.connect(&link, service)));
                let connection = connect.await.unwrap_or_else(|late| Err(late.into()));
                connection.map_err(|error| Failure::NotSent(format!("cannot connect to {}: {error}", self.address)))?
            }
        };
        connection.call(method, payload, limit).await.map_err(|error| Failure::of(&self.address, error))
    }

    async fn connect(&self, link: &Link, service: &'static str) -> std::io::Result<Arc<Connection>> {
        let mut link = link.lock().await;
        if let Some(connection) = link.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(connection.clone());
        }
        let Way { dialer, shortcut, codec, acts_for } = &*self.way;
        let (host, port) = split_address(&self.address)?;
        let socket = match shortcut.as_ref().filter(|to| to.address == self.address) {
            Some(shortcut) => (shortcut.dial)(),
            None => Box::new(dialer.dial(host, port).await?),
        };
        Ok(link.insert(Arc::new(Connection::open(socket, service, Some(codec), acts_for.clone()))).clone())
    }
}
