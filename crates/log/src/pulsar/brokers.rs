//! Finds the broker that owns a topic, and keeps the connections.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::access::Access;
use super::connection::{Connection, Route, refusal};
use super::frame::pb::located::Verdict;
use super::frame::{self, Body, pb};
use crate::Error;

const MOST_REDIRECTS: usize = 8;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Each has a connection of its own to a broker, so that no receipt waits behind a replay.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Use {
    Writing,
    Reading,
}

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

pub(super) struct Brokers {
    access: Arc<Access>,
    connections: Mutex<HashMap<(Route, Use), Slot>>,
}

impl Brokers {
    pub(super) fn new(access: Arc<Access>) -> Self {
        Self { access, connections: Mutex::default() }
    }

    /// Whichever of the brokers in the URL answers first.
    pub(super) async fn any(&self) -> Result<Arc<Connection>, Error> {
        let attempts = self
            .access
            .address
            .brokers
            .iter()
            .map(|broker| Box::pin(self.connection(Route::direct(broker), Use::Writing)));
        Ok(select_ok(attempts.collect::<Vec<_>>()).await?.0)
    }

    /// It asks all brokers in the URL at once, so that a lost site costs no wait.
    pub(super) async fn owner(&self, topic: &str, purpose: Use) -> Result<Arc<Connection>, Error> {
        let lookups = self.access.address.brokers.iter().map(|broker| Box::pin(self.look_up(broker, topic)));
        let found = timeout(LOOKUP_TIMEOUT, select_ok(lookups.collect::<Vec<_>>())).await;
        let owner = found.map_err(|_| Error::Unavailable("no broker says which one owns it".to_owned()))??.0;
        self.connection(owner, purpose).await
    }

    async fn look_up(&self, first: &str, topic: &str) -> Result<Route, Error> {
        let (mut route, mut is_authoritative) = (Route::direct(first), None);
        for _ in 0..MOST_REDIRECTS {
            let connection = self.connection(route, Use::Writing).await?;
            let request = connection.new_id();
            let lookup = Body::Lookup(pb::Lookup { topic: topic.to_owned(), request, is_authoritative });
            let Body::Located(found) = connection.ask(None, request, frame::encode(lookup, None)).await? else { break };
            if found.verdict() == Verdict::Refused {
                return Err(refusal(found.code(), found.reason()));
            }
            let url = if self.access.address.is_tls { found.tls_url() } else { found.url() };
            let unreachable = || Error::Invalid("its broker has no port for this kind of URL".to_owned());
            let broker = url.split_once("://").ok_or_else(unreachable)?.1;
            route = match found.needs_proxy() {
                true => Route { address: first.to_owned(), behind: Some(broker.to_owned()) },
                false => Route::direct(broker),
            };
            if found.verdict() == Verdict::OwnedThere {
                return Ok(route);
            }
            is_authoritative = found.is_authoritative;
        }
        Err(Error::Unavailable("the brokers do not agree on which one owns it".to_owned()))
    }

    async fn connection(&self, route: Route, purpose: Use) -> Result<Arc<Connection>, Error> {
        let slot = self.connections.lock().entry((route.clone(), purpose)).or_default().clone();
        let mut slot = slot.lock().await;
        match slot.as_ref().filter(|connection| connection.is_open()) {
            Some(connection) => Ok(connection.clone()),
            None => Ok(slot.insert(Arc::new(Connection::open(&self.access, &route).await?)).clone()),
        }
    }
}
