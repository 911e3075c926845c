//! HBase's REST API. The door is a client of the cluster, and holds no state but its open scanners.
//!
//! `http` knows connections, headers and bodies, and `codec` the forms that a body can have. `routes` leads from a path
//! to its resource in `data` or `admin`.

mod admin;
mod codec;
mod data;
mod fault;
mod http;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use seiwal_access::Entrance;
use seiwal_bridge::http::Guard;
use seiwal_bridge::{Clients, Cursors, Desks};
use seiwal_client::Client;

mod bodies {
    #![allow(unreachable_pub)]
    include!(concat!(env!("OUT_DIR"), "/rest.rs"));
}

struct Port {
    doors: Desks<Door>,
    guard: Guard,
    scheme: &'static str,
}

/// The door as one user has it.
struct Door {
    client: Client,
    scanners: Cursors<data::scanners::Scanner>,
    lease: Duration,
}

/// Serves until the future is dropped. An unused scanner is kept for `lease`. `host` is what clients are told to dial.
pub async fn serve(clients: Clients, entrance: Entrance, lease: Duration, host: String) {
    // Open to a network, it may have any name.
    let name = (entrance.tls.is_none() && entrance.address().ip().is_loopback()).then_some(host);
    let port = Arc::new(Port {
        doors: Desks::new(clients, move |client| Door { client, scanners: Cursors::new(lease), lease }),
        guard: Guard { name, has_pages: false },
        scheme: if entrance.tls.is_some() { "https" } else { "http" },
    });
    entrance.serve(move |stream, origin| http::converse(port.clone(), stream, origin)).await;
}

/// Runs `work` on `bytes` of input. If they are many it gets a thread, so that the node's other tasks do not wait.
async fn offload<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> fault::Result<T> {
    const INLINE_BYTES: usize = 256 << 10;
    if bytes <= INLINE_BYTES {
        return Ok(work());
    }
    let failed = |error| fault::Fault::new(hyper::StatusCode::INTERNAL_SERVER_ERROR, error);
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
