//! The simulated network: ordered streams with a random delay, held up for as long as their link is cut.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use seiwal_client::rpc::Socket;
use seiwal_node::World;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::script::Party;

/// What the wall clock shows at the start.
const EPOCH_MS: u64 = 1_800_000_000_000;
const YEAR_MS: u64 = 365 * 24 * 3600 * 1000;

#[derive(Default)]
pub(super) struct Net(Mutex<State>);

#[derive(Default)]
struct State {
    now_ms: u64,
    cuts: BTreeSet<[Party; 2]>,
    misdated: Option<Party>,
    listeners: BTreeMap<String, (Party, mpsc::UnboundedSender<Stream>)>,
    pipes: Vec<Weak<Mutex<Pipe>>>,
}

/// One direction of a stream.
#[derive(Default)]
struct Pipe {
    /// `None` if one end is a client.
    link: Option<[Party; 2]>,
    /// Each with the time at which it is due. An empty piece is the end.
    travelling: VecDeque<(u64, Bytes)>,
    arrived: VecDeque<Bytes>,
    reader: Option<Waker>,
}

fn link(one: Party, other: Party) -> [Party; 2] {
    [one.min(other), one.max(other)]
}

/// Mostly short.
pub(super) fn delay_ms() -> u64 {
    fastrand::u64(..if fastrand::u8(..200) == 0 { 200 } else { 3 })
}

impl Net {
    pub(super) fn now_ms(&self) -> u64 {
        self.0.lock().now_ms
    }

    pub(super) fn set_cut(&self, one: Party, other: Party, is_cut: bool) {
        let cuts = &mut self.0.lock().cuts;
        let _ = if is_cut { cuts.insert(link(one, other)) } else { cuts.remove(&link(one, other)) };
    }

    pub(super) fn set_misdated(&self, party: Option<Party>) {
        self.0.lock().misdated = party;
    }

    pub(super) fn is_cut(&self, one: Party, other: Party) -> bool {
        self.0.lock().cuts.contains(&link(one, other))
    }

    /// Connections are refused once the receiver is dropped.
    pub(super) fn listen(&self, host: &str, party: Party) -> mpsc::UnboundedReceiver<Stream> {
        let (sender, streams) = mpsc::unbounded_channel();
        self.0.lock().listeners.insert(host.to_owned(), (party, sender));
        streams
    }

    /// Moves time on, and delivers what is due.
    pub(super) fn advance(&self, ms: u64) {
        let State { now_ms, cuts, pipes, .. } = &mut *self.0.lock();
        *now_ms += ms;
        pipes.retain(|pipe| pipe.strong_count() > 0);
        for pipe in pipes.iter().filter_map(Weak::upgrade) {
            let pipe = &mut *pipe.lock();
            while pipe.travelling.front().is_some_and(|(due, _)| due <= now_ms)
                && pipe.link.is_none_or(|link| !cuts.contains(&link))
            {
                pipe.arrived.extend(pipe.travelling.pop_front().map(|(_, bytes)| bytes));
                pipe.reader.take().into_iter().for_each(Waker::wake);
            }
        }
    }
}

/// The world as one node sees it, or the clients.
pub(super) struct Place {
    pub(super) net: Arc<Net>,
    pub(super) party: Option<Party>,
    /// How far its wall clock is ahead.
    pub(super) skew_ms: u64,
}

impl World for Place {
    fn clock_ms(&self) -> u64 {
        let is_misdated = self.party.is_some() && self.net.0.lock().misdated == self.party;
        EPOCH_MS + self.net.now_ms() + self.skew_ms + u64::from(is_misdated) * YEAR_MS
    }

    fn connect<'a>(&'a self, host: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            sleep(Duration::from_millis(delay_ms())).await;
            let (party, _) = self.net.0.lock().listeners.get(host).cloned().ok_or(io::ErrorKind::ConnectionRefused)?;
            while self.party.is_some_and(|me| self.net.is_cut(me, party)) {
                sleep(Duration::from_millis(200)).await;
            }
            let link = self.party.map(|me| link(me, party));
            let [there, back] = [(); 2].map(|()| Arc::new(Mutex::new(Pipe { link, ..Pipe::default() })));
            self.net.0.lock().pipes.extend([&there, &back].map(Arc::downgrade));
            let stream = |input: &Arc<_>, output: &Arc<_>| Stream {
                net: self.net.clone(),
                input: Arc::clone(input),
                output: Arc::clone(output),
            };
            let listener = self.net.0.lock().listeners[host].1.clone();
            listener.send(stream(&there, &back)).map_err(|_| io::ErrorKind::ConnectionRefused)?;
            Ok(Box::new(stream(&back, &there)) as Box<dyn Socket>)
        })
    }
}

pub(super) struct Stream {
    net: Arc<Net>,
    input: Arc<Mutex<Pipe>>,
    output: Arc<Mutex<Pipe>>,
}

impl Stream {
    fn send(&self, bytes: Bytes, delay_ms: u64) {
        let due = self.net.now_ms() + delay_ms;
        self.output.lock().travelling.push_back((due, bytes));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // No random delay: a runtime that shuts down drops its tasks in an order that is not repeatable.
        self.send(Bytes::new(), 0);
    }
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut pipe = self.input.lock();
        let Some(piece) = pipe.arrived.front_mut() else {
            pipe.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        let length = piece.len().min(buffer.remaining());
        buffer.put_slice(&piece[..length]);
        piece.advance(length);
        pipe.arrived.pop_front_if(|piece| length > 0 && piece.is_empty());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !bytes.is_empty() {
            self.send(Bytes::copy_from_slice(bytes), delay_ms());
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.send(Bytes::new(), 0);
        Poll::Ready(Ok(()))
    }
}
