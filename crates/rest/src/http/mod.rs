//! Connections, and what is done for every request whatever its path.

mod call;
mod guard;
mod gzip;
mod media;
mod reply;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};

pub(crate) use self::call::Call;
pub(crate) use self::guard::Guard;
pub(crate) use self::media::Media;
pub(crate) use self::reply::Reply;
use crate::fault::Result;
use crate::{Door, routes};

/// How long a client may be silent, between requests or within one.
const IDLE: Duration = Duration::from_secs(120);

pub(crate) async fn accept(door: &Arc<Door>, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(tokio::spawn(converse(door.clone(), socket))),
            Err(error) => {
                tracing::warn!("cannot accept a REST connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(door: Arc<Door>, socket: TcpStream) {
    let Ok(local) = socket.set_nodelay(true).and_then(|()| socket.local_addr()) else { return };
    let service = service_fn(async |request| {
        let reply = answer(&door, local, request).await.unwrap_or_else(Reply::from);
        Ok::<_, Infallible>(reply.into_response())
    });
    let mut options = http1::Builder::new();
    // Some clients look headers up by their usual spelling.
    options.timer(TokioTimer::new()).header_read_timeout(IDLE).title_case_headers(true).auto_date_header(false);
    if let Err(error) = options.serve_connection(TokioIo::new(socket), service).await {
        tracing::debug!("a REST connection has ended: {error}");
    }
}

async fn answer(door: &Door, local: SocketAddr, request: Request<Incoming>) -> Result<Reply> {
    let (head, body) = request.into_parts();
    door.guard.admit(&head)?;
    let call = Call::read(head, body, local).await?;
    let reply = routes::answer(door, &call).await?;
    if call.takes_gzip() { reply.zipped().await } else { Ok(reply) }
}
