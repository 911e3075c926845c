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

use seiwal_bridge::Cursors;
use seiwal_client::Client;
use tokio::net::TcpListener;

mod bodies {
    #![allow(unreachable_pub)]
    include!(concat!(env!("OUT_DIR"), "/rest.rs"));
}

struct Door {
    client: Client,
    scanners: Cursors<data::scanners::Scanner>,
    lease: Duration,
    guard: http::Guard,
}

/// Serves until the future is dropped. An unused scanner is kept for `lease`. `host` is what clients are told to dial.
pub async fn serve(client: Client, listener: TcpListener, lease: Duration, host: String) {
    let guard = http::Guard::new(&listener, host);
    let door = Arc::new(Door { client, scanners: Cursors::new(lease), lease, guard });
    tokio::join!(http::accept(&door, listener), door.scanners.expire());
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
