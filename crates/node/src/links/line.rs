//! Connections to other clusters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use prost::Message;
use seiwal_client::rpc::{Connection, Error};
use seiwal_model::{MeetCall, MeetReply, Partner};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, PEER_SERVICE};
use tokio::time::{Instant, sleep, timeout};

use crate::Node;

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long one server is given before the next is tried as well.
const STAGGER: Duration = Duration::from_millis(300);
/// For a call that the other cluster answers from memory, or with one record.
pub(super) const BRIEF: Duration = Duration::from_secs(5);

/// A connection to one of a cluster's nodes, which has said who it is.
pub(super) struct Line {
    connection: Connection,
    address: String,
    pub(super) greeting: MeetReply,
}

/// One for each partner's cluster, shared by all calls but shipments.
#[derive(Default)]
pub(crate) struct Lines(Mutex<BTreeMap<String, Arc<Line>>>);

impl Line {
    /// A call that is not answered closes the line.
    pub(super) async fn call<R: Message + Default>(
        &self,
        method: &'static str,
        call: &impl Message,
        deadline: Instant,
    ) -> Result<R, Exception> {
        match self.connection.call(method, Payload::of(call), deadline).await {
            Ok(reply) => reply.decode(),
            Err(Error::Refused(exception)) => Err(exception),
            Err(error) => {
                self.connection.close();
                Err(Class::TooBusy.because(format!("{}: {error}", self.address)))
            }
        }
    }
}

/// The addresses by which to know a cluster. One that was given by a node's own address is reached at all its nodes;
/// any other, such as a proxy's, stays as it was given.
pub(super) fn addresses(given: &[String], advertised: &[String]) -> Vec<String> {
    let is_direct = given.is_empty() || given.iter().any(|address| advertised.contains(address));
    if is_direct { advertised } else { given }.to_vec()
}

impl Node {
    /// Takes the first server that answers, as the partner's cluster if that is known.
    pub(super) async fn dial(&self, partner: &Partner) -> Result<Line, Exception> {
        let mut servers = partner.servers.clone();
        fastrand::shuffle(&mut servers);
        let dial = |(turn, address): (u32, String)| {
            Box::pin(async move {
                sleep(STAGGER * turn.min(5)).await;
                let found =
                    timeout(DIAL_TIMEOUT, self.greet(&address)).await.unwrap_or_else(|_| Err("no answer".to_owned()));
                found.and_then(|line| match &line.greeting.cluster {
                    found if partner.cluster.is_empty() || partner.cluster == *found => Ok(line),
                    found => Err(format!("it is the cluster {found}, and not {}", partner.cluster)),
                })
            })
        };
        if servers.is_empty() {
            return Err(Exception::invalid("no address of the other cluster is known"));
        }
        let dialled = select_ok((0..).zip(servers).map(dial)).await;
        dialled
            .map(|(line, _)| line)
            .map_err(|cause| Class::TooBusy.because(format!("{partner} is out of reach: {cause}")))
    }

    async fn greet(&self, address: &str) -> Result<Line, String> {
        let (host, port) = seiwal_tls::split_address(address).map_err(|error| error.to_string())?;
        let socket = self.context.world.connect(host, port).await.map_err(|error| error.to_string())?;
        let connection = Connection::new(socket, PEER_SERVICE, false);
        let line = Line { connection, address: address.to_owned(), greeting: MeetReply::default() };
        let greeting =
            line.call("Meet", &MeetCall::default(), Instant::now() + BRIEF).await.map_err(|error| error.text)?;
        Ok(Line { greeting, ..line })
    }

    pub(super) async fn line_to(&self, partner: &Partner) -> Result<Arc<Line>, Exception> {
        let open = self.lines.0.lock().get(&partner.cluster).filter(|line| !line.connection.is_closed()).cloned();
        if let Some(line) = open {
            return Ok(line);
        }
        let line = Arc::new(self.dial(partner).await?);
        self.lines.0.lock().insert(partner.cluster.clone(), line.clone());
        Ok(line)
    }

    pub(super) async fn ask<R: Message + Default>(
        &self,
        partner: &Partner,
        method: &'static str,
        call: &impl Message,
        deadline: Instant,
    ) -> Result<R, Exception> {
        self.line_to(partner).await?.call(method, call, deadline).await
    }
}
