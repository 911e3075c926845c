//! Connections, and what is done for every request whatever its path.

mod call;
mod gzip;
mod media;
mod reply;

use std::net::SocketAddr;
use std::sync::Arc;

use hyper::Request;
use hyper::body::Incoming;
use seiwal_access::Origin;
use seiwal_bridge::http;
use seiwal_tls::{Stream, socket_of};

pub(crate) use self::call::Call;
pub(crate) use self::media::Media;
pub(crate) use self::reply::Reply;
use crate::fault::{Fault, Result};
use crate::{Port, routes};

pub(crate) async fn converse(port: Arc<Port>, stream: Stream, origin: Origin) {
    let Ok(local) = socket_of(&stream).local_addr() else { return };
    let answer = async |request| answer(&port, &origin, local, request).await.unwrap_or_else(Reply::from);
    http::converse(stream, &origin, async |request| answer(request).await.into_response()).await;
}

async fn answer(port: &Port, origin: &Origin, local: SocketAddr, request: Request<Incoming>) -> Result<Reply> {
    let (head, body) = request.into_parts();
    let door = port.guard.admit(&port.doors, origin, &head).map_err(|(status, cause)| Fault::new(status, cause))?;
    let call = Call::read(head, body, port.scheme, local).await?;
    let reply = routes::answer(&door, &call).await?;
    if call.takes_gzip() { reply.zipped().await } else { Ok(reply) }
}
