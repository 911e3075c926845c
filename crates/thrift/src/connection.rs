//! One client's connection. Its calls are answered one at a time, in order, and it may be idle for as long as it likes.

use std::convert::Infallible;
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use seiwal_access::Origin;
use seiwal_bridge::Desks;
use seiwal_client::Class;
use seiwal_tls::{Either, Stream, socket_of};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::Door;
use crate::fault::Fault;
use crate::wire::{Call, Delivery, Dialect, Malformed, Opening, Splitter};

/// How long a client may be silent in the middle of a call.
const STALL: Duration = Duration::from_secs(60);
/// How long a client that is being refused may go on sending.
const FAREWELL: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 16 << 10;
/// A buffer that has grown past this is not kept.
const LARGE_BYTES: usize = 1 << 20;

enum Ending {
    Gone(io::Error),
    /// The client's copy of the reason is in the output.
    Refused(String),
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Self::Gone(error)
    }
}

struct Connection {
    socket: Stream,
    input: BytesMut,
    output: Vec<u8>,
    /// That of the last reply, if it was a scanner's page and is not yet known to have been read.
    delivery: Option<Delivery>,
}

pub(crate) async fn serve(doors: Arc<Desks<Door>>, socket: Stream, origin: Origin) {
    let mut connection = Connection { socket, input: BytesMut::new(), output: Vec::new(), delivery: None };
    let (Err(ending), from) = (connection.run(&doors, &origin).await, &origin.from);
    match ending {
        Ending::Gone(error) if connection.delivery.is_some() => {
            tracing::warn!("the Thrift client at {from} left without reading a scanner's page: {error}");
        }
        Ending::Gone(error) => tracing::debug!("a Thrift client left: {error}"),
        Ending::Refused(reason) => {
            tracing::warn!("closing the Thrift connection from {from}: {reason}");
            let _ = timeout(FAREWELL, connection.refuse()).await;
        }
    }
}

impl Connection {
    async fn run(&mut self, doors: &Desks<Door>, origin: &Origin) -> Result<Infallible, Ending> {
        let door = match origin.obstacle {
            Some(obstacle) => Err((Class::FatalConnection, obstacle.to_string())),
            None => doors.of(&origin.name).map_err(|cause| (Class::AccessDenied, cause)),
        };
        let door = match door {
            Ok(door) => door,
            Err((class, cause)) => {
                let dialect = timeout(FAREWELL, self.dialect()).await.map_err(io::Error::from)??;
                let call = &mut Call::unread(dialect, &self.input, &mut self.output);
                Fault::refusal(class, &cause).undeclared().report(false, call);
                return Err(Ending::Refused(cause));
            }
        };
        let dialect = self.dialect().await?;
        let mut splitter = Splitter::new(dialect);
        loop {
            let message = self.message(dialect, &mut splitter).await?;
            self.settle();
            let (mut call, verdict) = Call::read(dialect, message, &mut self.output);
            match verdict {
                Ok(()) => door.answer(&mut call).await,
                Err(malformed) => Fault::from(malformed).report(false, &mut call),
            }
            self.delivery = { call }.delivery;
            // A client that gave up waiting would otherwise look like one that read its reply and left.
            let has_left = self.delivery.is_some() && self.has_hung_up();
            self.flush().await?;
            if has_left {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            self.delivery.iter().for_each(Delivery::written);
        }
    }

    async fn dialect(&mut self) -> Result<Dialect, Ending> {
        loop {
            match Opening::of(&self.input) {
                Some(Opening::Known(dialect)) => return Ok(dialect),
                Some(Opening::Foreign(reason, reply)) => {
                    self.output = reply;
                    return Err(Ending::Refused(reason));
                }
                None => self.read().await?,
            }
        }
    }

    async fn message(&mut self, dialect: Dialect, splitter: &mut Splitter) -> Result<Bytes, Ending> {
        loop {
            match splitter.next(&mut self.input) {
                Ok(Some(message)) => {
                    if message.len() > LARGE_BYTES {
                        self.input = BytesMut::from(&self.input[..]);
                    }
                    return Ok(message);
                }
                Ok(None) => self.read().await?,
                Err(Malformed(cause)) => {
                    let call = &mut Call::unread(dialect, &self.input, &mut self.output);
                    Fault::from(Malformed(cause.clone())).report(false, call);
                    return Err(Ending::Refused(cause));
                }
            }
        }
    }

    async fn read(&mut self) -> Result<(), Ending> {
        // Room follows what has arrived, not what a length merely claims.
        if self.input.capacity() - self.input.len() < BUFFER_BYTES / 4 {
            self.input.reserve(self.input.len().max(BUFFER_BYTES));
        }
        let count = if self.input.is_empty() {
            self.socket.read_buf(&mut self.input).await
        } else {
            let stalled = |_| Ending::Refused(format!("it sent part of a call, and then nothing for {STALL:?}"));
            timeout(STALL, self.socket.read_buf(&mut self.input)).await.map_err(stalled)?
        };
        // Many clients close without ending TLS first.
        let count =
            count.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })?;
        self.settle();
        if count == 0 { Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()) } else { Ok(()) }
    }

    fn settle(&mut self) {
        self.delivery.take().into_iter().for_each(Delivery::read);
    }

    /// It asks the kernel, since the runtime may not have heard yet. Under TLS a farewell looks like any other bytes,
    /// but a client that waits for a reply sends none.
    fn has_hung_up(&self) -> bool {
        let peeked = SockRef::from(socket_of(&self.socket)).peek(&mut [MaybeUninit::uninit()]);
        let is_tls = matches!(self.socket, Either::Right(_));
        peeked.map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |count| count == 0 || is_tls)
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.output).await?;
        self.socket.flush().await?;
        if self.output.capacity() > LARGE_BYTES {
            self.output = Vec::new();
        }
        self.output.clear();
        Ok(())
    }

    /// Closing with input unread would reset the connection, and the client might never see the reason.
    async fn refuse(&mut self) -> io::Result<()> {
        self.input = BytesMut::new();
        self.flush().await?;
        self.socket.shutdown().await?;
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}
