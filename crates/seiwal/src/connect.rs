//! How a command reaches a running cluster.

use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use seiwal_client::{Builder, Class, Client, Error};
use seiwal_model::Notes;
use seiwal_wire::frame::Payload;

use crate::credentials::Tls;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Connect {
    /// The HBase RPC address of any node
    #[arg(long, env = "SEIWAL_CONNECT", value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    connect: String,
    #[arg(skip)]
    client: OnceLock<Client>,
    #[command(flatten)]
    tls: Tls,
}

impl Connect {
    /// For a caller that has its own way to the node at `address`.
    pub(crate) fn through(address: String, client: Client) -> Self {
        Self { connect: address, client: client.into(), tls: Tls::default() }
    }

    /// With the credentials, and no cluster yet.
    pub(crate) fn builder(&self) -> Result<Builder> {
        Ok(Client::builder().tls(&self.tls.files())?)
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        self.builder()?.cluster(&self.connect).connect().await.map_err(|error| self.explain("server", error))
    }

    /// One that has not been tried.
    pub(crate) fn lazy_client(&self) -> Result<&Client> {
        if self.client.get().is_none() {
            let _ = self.client.set(self.builder()?.cluster(&self.connect).unconnected()?);
        }
        self.client.get().context("it has been set")
    }

    fn explain(&self, wanted: &str, error: Error) -> anyhow::Error {
        if error.class().is_some_and(|class| class != Class::FatalConnection) {
            return error.into();
        }
        let flags = if self.tls.files().is_empty() { "--connect" } else { "--connect and the --tls flags" };
        anyhow::Error::from(error).context(format!("no {wanted} answers at {} (see {flags})", self.connect))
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

    pub(crate) async fn call_within(&self, patience: Duration, method: &'static str, call: Payload) -> Result<Payload> {
        let answer = self.lazy_client()?.with_timeout(patience).raw_own_call(method, call).await;
        answer.map_err(|error| self.explain("Seiwal node", error))
    }
}
