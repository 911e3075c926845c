//! One client's connection. A single task reads its calls, runs them and writes the replies, so a cached read crosses
//! no thread and one system call carries every call or reply that is ready. When the client hangs up, its calls are
//! dropped.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use prost::Message;
use seiwal_access::{Origin, Right, Scope};
use seiwal_model::printable;
use seiwal_wire::cells::{KEY_VALUE_CODEC, TAGGED_CODEC};
use seiwal_wire::compression::Compressor;
use seiwal_wire::frame::{self, NO_CALL, PREAMBLE, Payload};
use seiwal_wire::{Class, Exception, PEER_SERVICE, pb};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use crate::{Caller, Gate, Host, Meter, Reply, Request, Service, grants, registry};

const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
/// What a client may send before it is known to be a user.
const MOST_HELLO_BYTES: usize = 1 << 20;
const DEFAULT_CALL_TIMEOUT_MS: u32 = 60_000;
/// Past either of these, further calls stay in the socket.
const MOST_CALLS: usize = 1024;
const MOST_CALL_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 32 << 10;
/// A buffer that has grown past this is not kept.
const LARGE_BYTES: usize = 4 << 20;

enum Ending {
    Gone(io::Error),
    /// The client is told why, under this call id.
    Refused(u32, Exception),
}

impl From<io::Error> for Ending {
    fn from(error: io::Error) -> Self {
        Self::Gone(error)
    }
}

impl From<Exception> for Ending {
    fn from(exception: Exception) -> Self {
        Self::Refused(NO_CALL, exception)
    }
}

/// Counts a connection in its [`Gate`](crate::Gate).
struct Waiting<'n>(&'n AtomicUsize);

impl<'n> Waiting<'n> {
    fn new(count: &'n AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::SeqCst);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

struct Connection<S> {
    socket: S,
    input: BytesMut,
    output: BytesMut,
}

/// Serves HBase RPC on one connection.
pub async fn serve_rpc(host: Arc<impl Host>, socket: impl AsyncRead + AsyncWrite + Unpin, origin: Origin) {
    let mut connection = Connection { socket, input: BytesMut::new(), output: BytesMut::new() };
    match connection.run(&host, &origin).await {
        Ok(()) => {}
        Err(Ending::Gone(error)) => tracing::debug!("a client left: {error}"),
        Err(Ending::Refused(id, exception)) => {
            tracing::warn!("closing the connection from {}: {}", origin.from, exception.text);
            let _ = timeout(Duration::from_secs(5), connection.refuse(id, exception)).await;
        }
    }
}

async fn answer<H: Host>(host: &Arc<H>, session: &H::Session, request: &Request) -> Reply {
    if host.gate().is_closed.load(Ordering::Relaxed) {
        return Err(Class::ServerStopped.because("the server is stopping"));
    }
    if let Some(user) = host.gate().access.user(&request.user).map_err(|text| Class::AccessDenied.because(text))? {
        grants::check(&user, request)?;
    }
    if request.caller.service == Service::Registry {
        return registry::answer(&**host, request);
    }
    let compressor = request.caller.compressor;
    let mut reply = host.answer(session, request).await?;
    if let Some(compressor) = compressor {
        recode(&mut reply.cells, move |block| Ok(compressor.compress(block))).await?;
    }
    Ok(reply)
}

/// A block that is not small is compressed or expanded on another thread.
async fn recode(
    block: &mut Bytes,
    work: impl FnOnce(&[u8]) -> Result<Bytes, Exception> + Send + 'static,
) -> Result<(), Exception> {
    *block = match std::mem::take(block) {
        empty if empty.is_empty() => empty,
        small if small.len() < 4 << 10 => work(&small)?,
        large => tokio::task::spawn_blocking(move || work(&large)).await.map_err(Exception::invalid)??,
    };
    Ok(())
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    async fn run<H: Host>(&mut self, host: &Arc<H>, origin: &Origin) -> Result<(), Ending> {
        let greeting = timeout(HELLO_TIMEOUT, self.greet(&**host, origin)).await.map_err(io::Error::from)??;
        let Some((caller, user)) = greeting else { return Ok(()) };
        let session = &H::Session::default();
        let mut calls = FuturesUnordered::new();
        let (mut call_bytes, mut waiting) = (0, None);
        loop {
            let now = Instant::now();
            let has_room = |calls: usize, bytes: usize| calls < MOST_CALLS && bytes < MOST_CALL_BYTES;
            while has_room(calls.len(), call_bytes)
                && let Some(frame) = self.next_frame()?
            {
                let mut bytes = frame.len();
                let (header, mut payload) =
                    frame::parse_call(frame).map_err(|error| Class::FatalConnection.because(error.text))?;
                if let (Some(compressor), Ok(Payload { cells, .. })) = (caller.compressor, &mut payload) {
                    match recode(cells, move |block| compressor.expand(block)).await {
                        Ok(()) => bytes += cells.len(),
                        Err(exception) => payload = Err(exception),
                    }
                }
                let timeout_ms = header.timeout_ms.filter(|&ms| ms > 0).unwrap_or(DEFAULT_CALL_TIMEOUT_MS);
                let deadline = now + Duration::from_millis(timeout_ms.into()) * 19 / 20;
                let (id, method, user) = (header.id(), header.method.unwrap_or_default(), user.clone());
                let answer = async move {
                    let request = Request { caller, user, method, payload: payload?, deadline };
                    let reply = answer(host, session, &request).await;
                    if let Some(kind) = Meter::kind(&request) {
                        host.gate().meter.note(kind, &request, &origin.from, &reply, now.elapsed());
                    }
                    reply
                };
                let mut call = Box::pin(answer.map(move |reply: Reply| (id, bytes, reply)));
                match (&mut call).now_or_never() {
                    Some((.., reply)) => self.reply(id, &reply).await?,
                    None => {
                        calls.push(call);
                        call_bytes += bytes;
                        waiting.get_or_insert_with(|| Waiting::new(&host.gate().busy));
                    }
                }
            }
            let mut finished = calls.next().now_or_never().flatten();
            if finished.is_none() {
                self.flush().await?;
                waiting.take_if(|_| calls.is_empty());
                finished = tokio::select! {
                    biased;
                    Some(finished) = calls.next() => Some(finished),
                    read = self.read(), if has_room(calls.len(), call_bytes) => read.map(|()| None)?,
                };
            }
            while let Some((id, bytes, reply)) = finished {
                call_bytes -= bytes;
                self.reply(id, &reply).await?;
                finished = calls.next().now_or_never().flatten();
            }
        }
    }

    /// Reads the preamble and the connection's header, and returns the user too. `None` if the client wanted only the
    /// cluster's id.
    async fn greet(&mut self, host: &impl Host, origin: &Origin) -> Result<Option<(Caller, Arc<str>)>, Ending> {
        if let Some(obstacle) = origin.obstacle {
            return Err(Class::FatalConnection.because(obstacle).into());
        }
        loop {
            while self.input.len() < PREAMBLE.len() {
                self.read().await?;
            }
            let preamble = self.input.split_to(PREAMBLE.len());
            let refusal = match &preamble[..] {
                found if found == PREAMBLE => break,
                found if found == frame::REGISTRY_PREAMBLE => {
                    let id = pb::Text { value: host.cluster_id() };
                    self.reply(NO_CALL, &Ok(Payload::of(&id))).await?;
                    return Ok(self.flush().await.map(|()| None)?);
                }
                found if found == frame::SECURITY_PREAMBLE => {
                    self.reply(NO_CALL, &Err(Class::SecurityNotEnabled.because("no Kerberos"))).await?;
                    self.flush().await?;
                    continue;
                }
                [b'H', b'B', b'a', b's', 0, _] => Class::BadAuth.because("SASL is not supported by Seiwal"),
                [b'H', b'B', b'a', b's', version, _] => {
                    Class::WrongVersion.because(format!("RPC version {version} is not 0"))
                }
                // Clients recognise this error by its first words.
                other => {
                    Class::FatalConnection.because(format!("Expected HEADER=HBas but received {}", printable(other)))
                }
            };
            return Err(refusal.into());
        }
        let fatal = |text| Class::FatalConnection.because(text);
        let (caller, acts_for) = loop {
            match frame::split(&mut self.input)? {
                Some(hello) => break parse_hello(hello).map_err(fatal)?,
                None if self.input.len() < MOST_HELLO_BYTES => self.read().await?,
                None => return Err(fatal("the connection header is too large".to_owned()).into()),
            }
        };
        match identify(host.gate(), origin, acts_for) {
            Ok(user) => Ok(Some((caller, user))),
            Err(text) => {
                // Java shows this class of error only as the answer to a call.
                while self.next_call().is_none() && self.input.len() < MOST_HELLO_BYTES {
                    self.read().await?;
                }
                Err(Ending::Refused(self.next_call().unwrap_or(NO_CALL), Class::AccessDenied.because(text)))
            }
        }
    }

    /// The id of the call that has begun to arrive.
    fn next_call(&self) -> Option<u32> {
        Some(pb::CallHeader::decode_length_delimited(self.input.get(4..)?).ok()?.id())
    }

    fn next_frame(&mut self) -> Result<Option<Bytes>, Ending> {
        let frame = frame::split(&mut self.input);
        let frame = frame.map_err(|too_big| Ending::Refused(self.next_call().unwrap_or(NO_CALL), too_big))?;
        if frame.as_ref().is_some_and(|frame| frame.len() > LARGE_BYTES) {
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(frame)
    }

    async fn read(&mut self) -> io::Result<()> {
        // Room follows what has arrived, not what a frame's length merely claims.
        let claimed = (&self.input[..]).try_get_u32().map_or(0, |length| length as usize + 4);
        let missing = claimed.saturating_sub(self.input.len()).min(self.input.len().max(LARGE_BYTES));
        if self.input.capacity() - self.input.len() < BUFFER_BYTES / 8 {
            self.input.reserve(missing + BUFFER_BYTES);
        }
        match self.socket.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    async fn reply(&mut self, id: u32, reply: &Reply) -> io::Result<()> {
        let cells = frame::write_reply(&mut self.output, id, reply);
        if cells.len() > BUFFER_BYTES {
            self.socket.write_all_buf(&mut Buf::chain(&mut self.output, cells)).await?;
        } else {
            self.output.extend_from_slice(cells);
        }
        if self.output.len() > 8 * BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.output).await?;
        self.socket.flush().await?;
        if self.output.capacity() > LARGE_BYTES {
            self.output = BytesMut::new();
        }
        self.output.clear();
        Ok(())
    }

    /// Closing with input unread would reset the connection, and the client might never see the reason.
    async fn refuse(&mut self, id: u32, exception: Exception) -> io::Result<()> {
        self.reply(id, &Err(exception)).await?;
        self.flush().await?;
        self.socket.shutdown().await?;
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}

/// The user whose grants apply to a connection.
fn identify(gate: &Gate, origin: &Origin, acts_for: Option<String>) -> Result<Arc<str>, String> {
    match (gate.access.user(&origin.name)?, acts_for) {
        (Some(user), Some(other)) => user.check(Right::Admin, &Scope::Cluster).map(|()| other.into()),
        _ => Ok(origin.name.clone()),
    }
}

/// Returns the user whom the caller acts for too.
fn parse_hello(frame: Bytes) -> Result<(Caller, Option<String>), String> {
    let hello = pb::Hello::decode(frame).map_err(|error| format!("malformed connection header: {error}"))?;
    let refuse =
        |kind: &str, name: &str| Err(format!("the {kind} {} is not supported by Seiwal", printable(name.as_bytes())));
    let service = match hello.service() {
        "ClientService" => Service::Client,
        "MasterService" => Service::Master,
        "AdminService" => Service::Admin,
        "ClientMetaService" => Service::Registry,
        PEER_SERVICE => Service::Peer,
        other => return refuse("service", other),
    };
    let compressor = Compressor::named(hello.compressor());
    match (hello.codec(), hello.compressor()) {
        (_, name) if compressor.is_none() && !name.is_empty() => refuse("cell block compressor", name),
        (codec @ ("" | KEY_VALUE_CODEC | TAGGED_CODEC), _) => {
            let (uses_cell_blocks, has_version) = (!codec.is_empty(), hello.version.is_some());
            Ok((Caller { service, uses_cell_blocks, compressor, has_version }, hello.acts_for.clone()))
        }
        (codec, _) => refuse("cell codec", codec),
    }
}
