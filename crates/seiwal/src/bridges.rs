//! A node's ports for Thrift and REST.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use seiwal_client::Client;
use seiwal_node::{Config, Node};
use tokio::net::TcpListener;

use crate::doors::listen;

/// How much may be on its way between a door and its own node, in each direction.
const PIPE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Bridges<P = SocketAddr> {
    pub(crate) thrift: P,
    pub(crate) thrift2: P,
    pub(crate) rest: P,
}

impl Bridges {
    pub(crate) async fn open(self) -> Result<Bridges<TcpListener>> {
        Ok(Bridges {
            thrift: listen(self.thrift, "thrift-port").await?,
            thrift2: listen(self.thrift2, "thrift2-port").await?,
            rest: listen(self.rest, "rest-port").await?,
        })
    }
}

impl Bridges<TcpListener> {
    pub(crate) fn describe(&self, host: &str) -> Result<String> {
        let [thrift, thrift2, rest] =
            [&self.thrift, &self.thrift2, &self.rest].map(|listener| listener.local_addr().map(|at| at.port()));
        Ok(format!(
            "Thrift 1 is at {host}:{}, Thrift 2 at {host}:{}, and REST at http://{host}:{}",
            thrift?, thrift2?, rest?
        ))
    }

    /// Returns a future that serves them until it is dropped.
    pub(crate) fn serve(self, node: Arc<Node>, config: &Config) -> Result<impl Future<Output = ()> + use<>> {
        let (address, lease) = (format!("{}:{}", config.host, config.port), config.scanner_lease);
        let builder = Client::builder().cluster(&address).site(&config.site).shortcut(&address, move || {
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            tokio::spawn(node.clone().serve_rpc(far, "the node's own Thrift and REST doors".to_owned()));
            Box::new(near)
        });
        let (client, host) = (builder.unconnected()?, config.host.clone());
        Ok(async move {
            tokio::join!(
                seiwal_thrift::serve(client.clone(), self.thrift, self.thrift2, lease),
                seiwal_rest::serve(client, self.rest, lease, host)
            );
        })
    }
}
