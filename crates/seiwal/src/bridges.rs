//! A node's ports for Thrift, REST and the console.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::OptionFuture;
use seiwal_access::Entrance;
use seiwal_bridge::Clients;
use seiwal_client::Client;
use seiwal_node::Node;

use crate::console;
use crate::doors::Doors;
use crate::settings::Settings;

/// How much may be on its way between a door and its own node, in each direction.
const PIPE_BYTES: usize = 1 << 20;

pub(crate) struct Bridges<P = u16> {
    /// Those for Thrift 1, Thrift 2 and REST.
    pub(crate) data: Option<[P; 3]>,
    pub(crate) console: P,
}

impl Bridges {
    pub(crate) async fn open(&self, doors: &Doors) -> Result<Bridges<Entrance>> {
        let open = async |[thrift, thrift2, rest]: [u16; 3]| {
            anyhow::Ok([
                doors.listen(thrift, "thrift-port").await?,
                doors.listen(thrift2, "thrift2-port").await?,
                doors.listen(rest, "rest-port").await?,
            ])
        };
        let data = OptionFuture::from(self.data.map(open)).await.transpose()?;
        Ok(Bridges { data, console: doors.listen(self.console, "console-port").await? })
    }
}

impl Bridges<Entrance> {
    pub(crate) fn describe(&self, host: &str) -> String {
        let at = |entrance: &Entrance| format!("{host}:{}", entrance.address().port());
        let scheme = if self.console.tls.is_some() { "https" } else { "http" };
        let data = self.data.iter().map(|all| all.each_ref().map(at)).map(|[thrift, thrift2, rest]| {
            format!("Thrift 1 is at {thrift}, Thrift 2 at {thrift2}, and REST at {scheme}://{rest}\n")
        });
        format!("{}The console is at {scheme}://{}", data.collect::<String>(), at(&self.console))
    }

    /// Returns a future that serves them until it is dropped.
    pub(crate) fn serve(
        self,
        node: Arc<Node>,
        settings: &Settings,
        readiness: console::Readiness,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let (host, lease) = (settings.node.host.clone(), settings.node.scanner_lease);
        let address = format!("{host}:{}", settings.node.port);
        let builder = Client::builder().cluster(&address).site(&settings.node.site).tls(&settings.tls)?;
        let builder = builder.shortcut(&address, move || {
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            tokio::spawn(node.clone().serve_rpc(far, "the node's Thrift, REST or console door".to_owned()));
            Box::new(near)
        });
        let clients = Clients { builder, access: settings.doors.access.clone() };
        let console = console::serve(clients.clone(), self.console, host.clone(), address, readiness);
        let data = self.data.map(async move |[thrift, thrift2, rest]| {
            tokio::join!(
                seiwal_thrift::serve(clients.clone(), thrift, thrift2, lease),
                seiwal_rest::serve(clients, rest, lease, host)
            );
        });
        Ok(async move { tokio::join!(console, OptionFuture::from(data)).0 })
    }
}
