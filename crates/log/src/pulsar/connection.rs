//! One connection to a broker, shared by many producers or consumers. It never reconnects or repeats anything.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use seiwal_tls::{Dialer, Stream, split_address};
use tokio::io::{AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::access::Access;
use super::frame::{self, Body, Frame, pb};
use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PING_PERIOD: Duration = Duration::from_secs(1);
/// A broker that leaves this many pings unanswered is taken for gone.
const MOST_MISSED_PINGS: u32 = 4;
/// The last version before brokers put more in front of a message's label.
const PROTOCOL: i32 = 15;
/// Permits count messages, so a run of large ones could fill memory. A consumer with this much unread is dropped.
const MOST_UNREAD_BYTES: usize = 12 << 20;

/// What a broker's error code means for the caller.
pub(super) fn refusal(code: i32, reason: &str) -> Error {
    // Not authenticated, not authorized, the topic has been terminated, its name, its schema, not allowed.
    const FINAL: [i32; 6] = [3, 4, 15, 17, 18, 22];
    if FINAL.contains(&code) { Error::Invalid(reason.to_owned()) } else { Error::Unavailable(reason.to_owned()) }
}

/// How a broker is reached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub(super) address: String,
    /// The broker's own address, if that is a proxy's. A standalone Pulsar poses as its own proxy.
    pub(super) behind: Option<String>,
}

impl Route {
    pub(super) fn direct(address: &str) -> Self {
        Self { address: address.to_owned(), behind: None }
    }
}

pub(super) struct Delivery {
    pub(super) id: pb::Id,
    pub(super) rest: Bytes,
    _room: OwnedSemaphorePermit,
}

/// Who waits for what. Requests, producers and consumers take their ids from one counter.
#[derive(Default)]
struct Waiting {
    /// Each with the member that made it, if one did.
    requests: HashMap<u64, (Option<u64>, oneshot::Sender<Body>)>,
    members: HashMap<u64, (mpsc::UnboundedSender<Delivery>, Arc<Semaphore>)>,
    why_closed: Option<String>,
}

pub(super) struct Connection {
    pub(super) largest_message: usize,
    frames: mpsc::UnboundedSender<Frame>,
    waiting: Arc<Mutex<Waiting>>,
    ids: AtomicU64,
    task: AbortHandle,
}

impl Connection {
    pub(super) async fn open(access: &Access, route: &Route) -> Result<Self, Error> {
        let (address, token) = (&route.address, access.token()?);
        let greeting = timeout(CONNECT_TIMEOUT, greet(access, route, token)).await;
        let (socket, welcome) = match greeting.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok((socket, Some(Body::Welcome(welcome)))) => (socket, welcome),
            Ok((_, Some(Body::Failed(failed)))) => return Err(refusal(failed.code, &failed.reason)),
            Ok(_) => return Err(Error::Unavailable(format!("{address} does not answer as a broker does"))),
            Err(cause) => return Err(Error::Unavailable(format!("{address}: {cause}"))),
        };
        let ((frames, queue), waiting) = (mpsc::unbounded_channel(), Arc::<Mutex<Waiting>>::default());
        let (own_frames, own_waiting, address) = (frames.clone(), waiting.clone(), address.to_owned());
        let task = tokio::spawn(async move {
            let Err(cause) = run(socket, &own_frames, queue, &own_waiting).await;
            *own_waiting.lock() = Waiting { why_closed: Some(format!("{address}: {cause}")), ..Waiting::default() };
        });
        let largest_message = welcome.largest_message.map_or(usize::MAX, |bytes| bytes.max(0) as usize);
        Ok(Self { largest_message, frames, waiting, ids: AtomicU64::new(1), task: task.abort_handle() })
    }

    pub(super) fn is_open(&self) -> bool {
        self.waiting.lock().why_closed.is_none()
    }

    pub(super) fn new_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn tell(&self, body: Body) {
        let _ = self.frames.send(frame::encode(body, None));
    }

    /// Sends a frame that carries `id`, and waits for its answer. It gives up if `member` is closed meanwhile.
    pub(super) async fn ask(&self, member: Option<u64>, id: u64, frame: Frame) -> Result<Body, Error> {
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            waiting.requests.retain(|_, (_, reply)| !reply.is_closed());
            if waiting.why_closed.is_none() && member.is_none_or(|member| waiting.members.contains_key(&member)) {
                waiting.requests.insert(id, (member, reply));
                let _ = self.frames.send(frame);
            } else {
                drop(reply);
            }
        }
        match answer.await.map_err(|_| self.closed())? {
            Body::Failed(pb::Failed { code, reason, .. })
            | Body::PublishFailed(pb::PublishFailed { code, reason, .. }) => Err(refusal(code, &reason)),
            body => Ok(body),
        }
    }

    pub(super) fn closed(&self) -> Error {
        Error::Unavailable(
            self.waiting.lock().why_closed.clone().unwrap_or_else(|| "the broker let go of the topic".into()),
        )
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A producer or a consumer. Dropping it closes it on the broker.
pub(super) struct Member {
    pub(super) connection: Arc<Connection>,
    pub(super) id: u64,
    /// It ends when the member is closed.
    pub(super) deliveries: mpsc::UnboundedReceiver<Delivery>,
    close: fn(pb::Close) -> Body,
}

impl Member {
    /// `open` is given the ids of the member and of the request.
    pub(super) async fn join(
        connection: Arc<Connection>,
        open: impl FnOnce(u64, u64) -> Body,
        close: fn(pb::Close) -> Body,
    ) -> Result<Self, Error> {
        let ((sink, deliveries), id, request) = (mpsc::unbounded_channel(), connection.new_id(), connection.new_id());
        connection.waiting.lock().members.insert(id, (sink, Arc::new(Semaphore::new(MOST_UNREAD_BYTES))));
        let member = Self { connection, id, deliveries, close };
        member.connection.ask(Some(id), request, frame::encode(open(id, request), None)).await?;
        Ok(member)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.deliveries.is_closed()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.connection.waiting.lock().members.remove(&self.id);
        self.connection.tell((self.close)(pb::Close { member: self.id, request: self.connection.new_id() }));
    }
}

async fn greet(access: &Access, route: &Route, token: Option<String>) -> io::Result<(Stream, Option<Body>)> {
    let Route { address, behind } = route;
    let (host, port) = split_address(address)?;
    let dialer = access.tls.clone().map(Dialer::from).unwrap_or_default();
    let mut socket = dialer.dial(host, port).await?;
    let hello = pb::Hello {
        client: concat!("seiwal-", env!("CARGO_PKG_VERSION")).to_owned(),
        protocol: Some(PROTOCOL),
        behind: behind.clone(),
        credential_kind: token.as_ref().map(|_| "token").or(access.has_certificate.then_some("tls")).map(str::to_owned),
        credential: token.map(String::into_bytes),
    };
    socket.write_all(&frame::encode(Body::Hello(hello), None).0).await?;
    socket.flush().await?;
    let (answer, _) = frame::read(&mut socket).await?;
    Ok((socket, answer))
}

async fn run(
    socket: Stream,
    frames: &mpsc::UnboundedSender<Frame>,
    mut queue: mpsc::UnboundedReceiver<Frame>,
    waiting: &Mutex<Waiting>,
) -> io::Result<std::convert::Infallible> {
    let ((input, output), missed_pings) = (tokio::io::split(socket), AtomicU32::new(0));
    let tell = |body| drop(frames.send(frame::encode(body, None)));
    let receive = async {
        let mut input = BufReader::with_capacity(64 << 10, input);
        loop {
            match frame::read(&mut input).await? {
                (Some(Body::Ping(nothing)), _) => tell(Body::Pong(nothing)),
                (Some(body), rest) => waiting.lock().hand_out(body, rest),
                (None, _) => {}
            }
            missed_pings.store(0, Ordering::Relaxed);
        }
    };
    let send = async {
        let mut output = BufWriter::with_capacity(64 << 10, output);
        loop {
            let (head, payload) = queue.recv().await.expect("this task holds a sender");
            output.write_all(&head).await?;
            output.write_all(&payload).await?;
            if queue.is_empty() {
                output.flush().await?;
            }
        }
    };
    let watch = async {
        while missed_pings.fetch_add(1, Ordering::Relaxed) < MOST_MISSED_PINGS {
            tell(Body::Ping(pb::Nothing {}));
            sleep(PING_PERIOD).await;
        }
        Err(io::Error::other("the broker does not answer"))
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
        ended = watch => ended,
    }
}

impl Waiting {
    fn hand_out(&mut self, body: Body, rest: Bytes) {
        let request = match &body {
            Body::Done(done) | Body::ProducerOpened(done) => done.request,
            Body::Failed(failed) => failed.request,
            Body::Located(located) => located.request,
            Body::Receipt(receipt) => receipt.sequence,
            Body::PublishFailed(failed) => failed.sequence,
            Body::CloseProducer(close) | Body::CloseConsumer(close) => return self.close(close.member),
            &Body::Deliver(pb::Deliver { consumer, id }) => {
                let Some((sink, room)) = self.members.get(&consumer) else { return };
                return match room.clone().try_acquire_many_owned(rest.len().min(MOST_UNREAD_BYTES) as u32) {
                    Ok(room) => drop(sink.send(Delivery { id, rest, _room: room })),
                    Err(_) => self.close(consumer),
                };
            }
            _ => return,
        };
        if let Some((_, reply)) = self.requests.remove(&request) {
            let _ = reply.send(body);
        }
    }

    fn close(&mut self, member: u64) {
        self.members.remove(&member);
        self.requests.retain(|_, (asker, _)| *asker != Some(member));
    }
}
