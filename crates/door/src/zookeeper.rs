//! Just enough of ZooKeeper's protocol for stock clients to find the cluster: a read-only tree, computed on request.
//! Sessions hold no state, so any session id is taken back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut};
use seiwal_access::Origin;
use seiwal_tls::Stream;
use seiwal_wire::pb;
use seiwal_wire::region::with_magic;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::Host;

const MOST_REQUEST_BYTES: u32 = 1 << 20;
/// A client leaves a frozen node after two thirds of this.
const MOST_SESSION_MS: i32 = 6_000;

// Operations.
const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const SYNC: i32 = 9;
const PING: i32 = 11;
const GET_CHILDREN_AND_STAT: i32 = 12;
const AUTH: i32 = 100;
const SET_WATCHES: i32 = 101;
const SET_PERSISTENT_WATCHES: i32 = 105;
const CLOSE: i32 = -11;

// Errors.
const NO_NODE: i32 = -101;
const READ_ONLY: i32 = -119;

struct Znode {
    data: Vec<u8>,
    children: Vec<String>,
}

fn znode(host: &impl Host, path: &[u8]) -> Option<Znode> {
    // Some clients insist on an envelope: 0xFF, and a length and bytes that once named the writer.
    let leaf = |data: Vec<u8>| Znode { data: [&b"\xff\0\0\0\x06seiwal"[..], &data].concat(), children: Vec::new() };
    let parent =
        |children: &[&str]| Znode { data: Vec::new(), children: children.iter().map(|&name| name.into()).collect() };
    let name = |server: &pb::Server| format!("{},{},{}", server.host, server.port(), server.start_code());
    let servers: Vec<_> = host.servers().iter().map(name).collect();
    Some(match str::from_utf8(path).ok()? {
        "/" => parent(&["hbase"]),
        "/hbase" => parent(&["backup-masters", "hbaseid", "master", "meta-region-server", "rs"]),
        "/hbase/backup-masters" => parent(&[]),
        "/hbase/rs" => Znode { data: Vec::new(), children: servers },
        "/hbase/hbaseid" => leaf(with_magic(&pb::Text { value: host.cluster_id() })),
        "/hbase/master" | "/hbase/meta-region-server" => {
            leaf(with_magic(&pb::ServerZnode { server: host.front(), rpc_version: Some(0) }))
        }
        path if servers.iter().any(|name| path.strip_prefix("/hbase/rs/") == Some(name)) => parent(&[]),
        _ => return None,
    })
}

pub(crate) async fn serve(host: Arc<impl Host>, mut socket: Stream, origin: Origin) {
    // The protocol has no way to say why.
    let obstacle = origin.obstacle.map(|obstacle| obstacle.to_string());
    if let Some(cause) = obstacle.or_else(|| host.gate().access.user(&origin.name).err()) {
        tracing::warn!("closing the ZooKeeper connection from {}: {cause}", origin.from);
    } else if let Err(error) = converse(&*host, &mut socket).await {
        tracing::debug!("a ZooKeeper client left: {error}");
    }
}

async fn converse(host: &impl Host, socket: &mut Stream) -> io::Result<()> {
    let request = read(socket, Duration::from_secs(10)).await?;
    let (reply, session_ms) = handshake(&request).ok_or(io::ErrorKind::InvalidData)?;
    write(socket, &reply).await?;
    loop {
        let request = read(socket, Duration::from_millis(10 * session_ms)).await?;
        let mut request = &request[..];
        let (id, operation) = (request.try_get_i32()?, request.try_get_i32()?);
        let result = answer(host, operation, request);
        let mut reply = Vec::new();
        reply.put_i32(id);
        reply.put_i64(0);
        reply.put_i32(result.as_ref().err().copied().unwrap_or(0));
        reply.extend(result.unwrap_or_default());
        write(socket, &reply).await?;
        if operation == CLOSE {
            return Ok(());
        }
    }
}

/// Returns the reply, and the session's timeout.
fn handshake(mut request: &[u8]) -> Option<(Vec<u8>, u64)> {
    request.split_off(..12)?; // The protocol's version and the last transaction seen.
    let session_ms = request.try_get_i32().ok()?.clamp(4_000, MOST_SESSION_MS);
    let session = Some(request.try_get_i64().ok()?).filter(|&id| id != 0).unwrap_or_else(|| fastrand::i64(1..));
    take_buffer(&mut request)?;
    let mut reply = Vec::new();
    reply.put_i32(0);
    reply.put_i32(session_ms);
    reply.put_i64(session);
    put_buffer(&mut reply, &[0; 16]);
    // Newer clients add a read-only flag and expect one back. If it were set, most would refuse the server.
    reply.extend(request.first().map(|_| 0));
    Some((reply, session_ms as u64))
}

fn answer(host: &impl Host, operation: i32, mut request: &[u8]) -> Result<Vec<u8>, i32> {
    let mut reply = Vec::new();
    let path = take_buffer(&mut request).unwrap_or_default();
    match operation {
        PING | AUTH | SET_WATCHES | SET_PERSISTENT_WATCHES | CLOSE => {}
        SYNC => put_buffer(&mut reply, path),
        EXISTS | GET_DATA | GET_CHILDREN | GET_CHILDREN_AND_STAT => {
            let znode = znode(host, path).ok_or(NO_NODE)?;
            if operation == GET_DATA {
                put_buffer(&mut reply, &znode.data);
            } else if operation != EXISTS {
                reply.put_i32(znode.children.len() as i32);
                znode.children.iter().for_each(|name| put_buffer(&mut reply, name.as_bytes()));
            }
            if operation != GET_CHILDREN {
                reply.put_bytes(0, 52); // Transactions, times, versions and owner.
                reply.put_i32(znode.data.len() as i32);
                reply.put_i32(znode.children.len() as i32);
                reply.put_i64(0);
            }
        }
        _ => return Err(READ_ONLY),
    }
    Ok(reply)
}

fn take_buffer<'a>(request: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = request.try_get_i32().ok()?.max(0);
    request.split_off(..length as usize)
}

fn put_buffer(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_i32(bytes.len() as i32);
    out.extend_from_slice(bytes);
}

async fn read(socket: &mut Stream, patience: Duration) -> io::Result<Vec<u8>> {
    let read = async {
        let length = socket.read_u32().await?;
        if length > MOST_REQUEST_BYTES {
            return Err(io::Error::other(format!("a request of {length} bytes is too large")));
        }
        let mut request = vec![0; length as usize];
        socket.read_exact(&mut request).await.map(|_| request)
    };
    timeout(patience, read).await?
}

async fn write(socket: &mut Stream, reply: &[u8]) -> io::Result<()> {
    let mut frame = Vec::with_capacity(4 + reply.len());
    put_buffer(&mut frame, reply);
    socket.write_all(&frame).await?;
    socket.flush().await
}
