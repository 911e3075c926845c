//! One connection to one service, shared by any number of calls.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use seiwal_wire::cells::KEY_VALUE_CODEC;
use seiwal_wire::frame::{self, NO_CALL, Payload};
use seiwal_wire::{Exception, pb};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout, timeout_at};

const BUFFER_BYTES: usize = 64 << 10;
/// A server that reads nothing for this long is given up, together with the calls that have piled up for it.
const MOST_STALL: Duration = Duration::from_secs(30);

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for S {}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server's answer.
    #[error("{}", .0.text)]
    Refused(Exception),
    /// The call may or may not have taken effect.
    #[error("the connection was lost")]
    Lost,
    /// The call may or may not have taken effect.
    #[error("no answer came in time")]
    TimedOut,
}

type Reply = oneshot::Sender<Result<Payload, Exception>>;
type Pending = Mutex<BTreeMap<u32, Reply>>;

struct Call {
    method: &'static str,
    payload: Payload,
    deadline: Instant,
    reply: Reply,
}

/// Dropping it closes the socket. It never reconnects.
pub struct Connection {
    calls: mpsc::UnboundedSender<Call>,
    task: AbortHandle,
}

impl Connection {
    /// Without `uses_cell_blocks`, the cells of replies come inside their messages.
    pub fn new(socket: impl Socket, service: &str, uses_cell_blocks: bool) -> Self {
        Self::open(socket, service, uses_cell_blocks.then_some(KEY_VALUE_CODEC), None)
    }

    pub(crate) fn open(socket: impl Socket, service: &str, codec: Option<&str>, acts_for: Option<String>) -> Self {
        let codec = codec.map(str::to_owned);
        let user = Some(pb::hello::User { name: "seiwal".to_owned() });
        let hello = pb::Hello { user, service: Some(service.to_owned()), codec, acts_for, ..pb::Hello::default() };
        let (calls, queue) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let ((input, output), pending) = (tokio::io::split(socket), Pending::default());
            tokio::select! {
                biased;
                _ = receive(input, &pending) => {}
                _ = send(output, &hello, queue, &pending) => {}
            }
        });
        Self { calls, task: task.abort_handle() }
    }

    /// The server is told the deadline. A call whose future is dropped before its turn is not sent.
    pub async fn call(&self, method: &'static str, payload: Payload, deadline: Instant) -> Result<Payload, Error> {
        let (reply, answer) = oneshot::channel();
        self.calls.send(Call { method, payload, deadline, reply }).map_err(|_| Error::Lost)?;
        let answer = timeout_at(deadline, answer).await.map_err(|_| Error::TimedOut)?;
        answer.map_err(|_| Error::Lost)?.map_err(Error::Refused)
    }

    /// Fails every call in progress.
    pub fn close(&self) {
        self.task.abort();
    }

    pub fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    pub async fn closed(&self) {
        self.calls.closed().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

async fn send(
    mut socket: impl AsyncWrite + Unpin,
    hello: &pb::Hello,
    mut queue: mpsc::UnboundedReceiver<Call>,
    pending: &Pending,
) -> io::Result<()> {
    let (mut output, mut id) = (BytesMut::new(), 0);
    frame::write_hello(&mut output, hello);
    while let Some(Call { method, payload, deadline, reply }) = queue.recv().await {
        if !reply.is_closed() {
            let left = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
            id = (id + 1) % i32::MAX as u32;
            frame::write_call(&mut output, id, method.as_bytes(), left.as_millis().try_into().ok(), &payload);
            pending.lock().insert(id, reply);
        }
        if queue.is_empty() || output.len() > BUFFER_BYTES {
            let mut rest = output.split();
            while !rest.is_empty() {
                if timeout(MOST_STALL, socket.write_buf(&mut rest)).await?? == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
            }
            timeout(MOST_STALL, socket.flush()).await??;
        }
    }
    Ok(())
}

async fn receive(mut socket: impl AsyncRead + Unpin, pending: &Pending) -> io::Result<Infallible> {
    let mut input = BytesMut::new();
    loop {
        while let Some(frame) = frame::split(&mut input).map_err(io::Error::other)? {
            let (id, answer) = frame::parse_reply(frame).map_err(io::Error::other)?;
            let mut pending = pending.lock();
            if id == NO_CALL {
                std::mem::take(&mut *pending).into_values().for_each(|reply| drop(reply.send(answer.clone())));
            } else if let Some(reply) = pending.remove(&id) {
                let _ = reply.send(answer);
            }
        }
        if input.capacity() - input.len() < BUFFER_BYTES / 8 {
            input.reserve(BUFFER_BYTES.max(input.len()));
        }
        if socket.read_buf(&mut input).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
