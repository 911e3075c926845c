//! A blocking connection for HBase RPC. It names no codec, so cells travel inside messages.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream};

use bytes::BytesMut;
use prost::Message;
use seiwal_wire::frame::{self, Payload};
use seiwal_wire::{Class, Exception, pb};

use super::HANG;

pub(crate) struct Connection {
    socket: TcpStream,
    input: BytesMut,
    last_id: u32,
    /// Sent with each call.
    pub(crate) timeout_ms: Option<u32>,
    /// A call that is sent to another node is repeated here. No other call is ever repeated.
    pub(crate) ignores_moves: bool,
}

impl Connection {
    /// Connects and sends nothing.
    pub(crate) fn raw(address: SocketAddrV4) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(HANG)).unwrap();
        Self { socket, input: BytesMut::new(), last_id: 0, timeout_ms: None, ignores_moves: true }
    }

    pub(crate) fn open(address: SocketAddrV4, service: &str) -> Self {
        let (mut connection, mut hello) = (Self::raw(address), BytesMut::new());
        frame::write_hello(&mut hello, &pb::Hello { service: Some(service.to_owned()), ..Default::default() });
        connection.send_bytes(&hello);
        connection
    }

    pub(crate) fn call<R: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<R, Exception> {
        self.send(method, &Payload::of(request));
        match self.reply() {
            Err(error) if error.class == Class::RegionMoved && self.ignores_moves => self.call(method, request),
            reply => Ok(reply?.decode().unwrap()),
        }
    }

    pub(crate) fn send(&mut self, method: &str, payload: &Payload) {
        let mut call = BytesMut::new();
        self.last_id += 1;
        frame::write_call(&mut call, self.last_id, method.as_bytes(), self.timeout_ms, payload);
        self.send_bytes(&call);
    }

    pub(crate) fn send_bytes(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    /// The reply to the last call.
    pub(crate) fn reply(&mut self) -> Result<Payload, Exception> {
        let (id, reply) = self.receive().expect("the server hung up");
        assert_eq!(id, self.last_id, "{reply:?}");
        reply
    }

    /// The next reply with its call's id, or `None` if the server has hung up.
    pub(crate) fn receive(&mut self) -> Option<(u32, Result<Payload, Exception>)> {
        let mut buffer = [0; 32 << 10];
        loop {
            if let Some(frame) = frame::split(&mut self.input).unwrap() {
                return Some(frame::parse_reply(frame).unwrap());
            }
            match self.socket.read(&mut buffer).unwrap() {
                0 => return None,
                length => self.input.extend_from_slice(&buffer[..length]),
            }
        }
    }

    /// Stops sending, and waits for the server to hang up.
    pub(crate) fn finish(mut self) {
        self.socket.shutdown(Shutdown::Write).unwrap();
        while self.receive().is_some() {}
    }
}
