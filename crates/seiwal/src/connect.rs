//! How a command reaches a running cluster.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use seiwal_client::rpc::{self, Connection};
use seiwal_client::{Class, Client, Error};
use seiwal_model::Notes;
use seiwal_wire::PEER_SERVICE;
use seiwal_wire::frame::Payload;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Connect {
    /// The HBase RPC address of any node
    #[arg(long, env = "SEIWAL_CONNECT", value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    connect: String,
}

impl Connect {
    pub(crate) fn to(address: String) -> Self {
        Self { connect: address }
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        Client::connect(&self.connect)
            .await
            .with_context(|| format!("no server answers at {} (see --connect)", self.connect))
    }

    /// Calls a method of Seiwal's own service.
    pub(crate) async fn call(&self, method: &'static str, payload: Payload) -> Result<Payload> {
        self.call_within(TIMEOUT, method, payload).await
    }

    /// Prints the notes that the method replies with.
    pub(crate) async fn tell(&self, patience: Duration, method: &'static str, call: Payload) -> Result<()> {
        let Notes { lines } = self.call_within(patience, method, call).await?.decode()?;
        Ok(lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}"))?)
    }

    pub(crate) async fn call_within(
        &self,
        patience: Duration,
        method: &'static str,
        payload: Payload,
    ) -> Result<Payload> {
        let deadline = Instant::now() + patience;
        let call = async {
            let socket = timeout(TIMEOUT, TcpStream::connect(&self.connect)).await??;
            match Connection::new(socket, PEER_SERVICE, false).call(method, payload, deadline).await {
                Err(rpc::Error::Refused(refusal)) if refusal.class != Class::FatalConnection => {
                    Ok(Err(Error::from(refusal)))
                }
                answer => anyhow::Ok(Ok(answer?)),
            }
        };
        Ok(call.await.with_context(|| format!("no Seiwal node answers at {} (see --connect)", self.connect))??)
    }
}
