//! A port: it bounds the number of connections, and sees to TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use seiwal_tls::{Acceptor, Either, Stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::ANONYMOUS;

/// For a handshake, and for telling a client that it cannot stay.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many clients beyond the limit are being told so at a time. Further ones are cut off.
const MOST_EXCESS: usize = 256;
/// The first byte that a TLS client sends.
const HANDSHAKE: u8 = 22;

/// Why a connection cannot be served. Each door says so in its own protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Full(usize),
    NotTls,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(most) => write!(f, "this port has {most} connections, which is its --max-connections"),
            Self::NotTls => f.write_str("this port takes only TLS"),
        }
    }
}

/// Who is at the other end of a connection.
#[derive(Clone, Debug)]
pub struct Origin {
    /// For messages.
    pub from: String,
    /// That of its certificate, or [`ANONYMOUS`].
    pub name: Arc<str>,
    pub obstacle: Option<Obstacle>,
}

pub struct Entrance {
    pub listener: TcpListener,
    pub tls: Option<Acceptor>,
    pub most_connections: usize,
}

impl From<TcpListener> for Entrance {
    fn from(listener: TcpListener) -> Self {
        Self { listener, tls: None, most_connections: Self::USUAL_CONNECTIONS }
    }
}

impl Entrance {
    pub const USUAL_CONNECTIONS: usize = 10_000;

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().expect("it has been bound")
    }

    /// Gives each connection a task. Dropping the future ends them all.
    pub async fn serve<F: Future<Output = ()> + Send>(
        self,
        door: impl Fn(Stream, Origin) -> F + Send + Sync + 'static,
    ) {
        let (door, mut served, mut excess) = (Arc::new(door), JoinSet::new(), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                biased;
                Some(_) = served.join_next() => continue,
                Some(_) = excess.join_next() => continue,
                accepted = self.listener.accept() => accepted,
            };
            let (socket, from) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection on {}: {error}", self.address());
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let obstacle = (served.len() >= self.most_connections).then_some(Obstacle::Full(self.most_connections));
            let (door, tls) = (door.clone(), self.tls.clone());
            let visit = async move {
                let origin = Origin { from: from.to_string(), name: ANONYMOUS.into(), obstacle };
                match timeout(PATIENCE, meet(socket, tls, origin)).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok((stream, origin)) if origin.obstacle.is_none() => door(stream, origin).await,
                    Ok((stream, origin)) => drop(timeout(PATIENCE, door(stream, origin)).await),
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                        tracing::warn!("TLS with {from} failed: {error}");
                    }
                    Err(error) => tracing::debug!("{from} left: {error}"),
                }
            };
            match obstacle {
                None => drop(served.spawn(visit)),
                Some(_) if excess.len() < MOST_EXCESS => drop(excess.spawn(visit)),
                Some(_) => {}
            }
        }
    }
}

async fn meet(socket: TcpStream, tls: Option<Acceptor>, origin: Origin) -> io::Result<(Stream, Origin)> {
    socket.set_nodelay(true)?;
    // Nothing else would end the connection of a client whose machine has gone.
    socket2::SockRef::from(&socket).set_keepalive(true)?;
    let Some(tls) = tls else { return Ok((Either::Left(socket), origin)) };
    let mut first = [0];
    if socket.peek(&mut first).await? == 1 && first != [HANDSHAKE] {
        return Ok((Either::Left(socket), Origin { obstacle: Some(Obstacle::NotTls), ..origin }));
    }
    let (stream, name) = tls.accept(socket).await?;
    Ok((stream, Origin { name: name.map_or(origin.name, Arc::from), ..origin }))
}
