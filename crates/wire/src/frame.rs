//! Calls and replies on a connection. Each is a 32-bit length, a header, a message and a block of cells.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;
use seiwal_model::limits;

use crate::{Class, Exception, pb};

/// `HBas`, version 0, simple authentication.
pub const PREAMBLE: &[u8; 6] = b"HBas\0\x50";
/// Asks for the cluster's id before anything else.
pub const REGISTRY_PREAMBLE: &[u8; 6] = b"Regist";
/// Asks for the server's Kerberos principal.
pub const SECURITY_PREAMBLE: &[u8; 6] = b"Securi";
/// The call id of a reply that concerns the connection as a whole.
pub const NO_CALL: u32 = u32::MAX;

/// Takes the next frame off `buffer`, less its length, if all of it has arrived.
pub fn split(buffer: &mut BytesMut) -> Result<Option<Bytes>, Exception> {
    let Some(length) = buffer.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) else { return Ok(None) };
    if length > limits::REQUEST_BYTES {
        let limit = limits::REQUEST_BYTES;
        return Err(Class::RequestTooBig.because(format!("a request of {length} bytes exceeds the limit of {limit}")));
    }
    if buffer.len() < 4 + length {
        return Ok(None);
    }
    buffer.advance(4);
    Ok(Some(buffer.split_to(length).freeze()))
}

/// A message and its cells, still encoded.
#[derive(Clone, Debug, Default)]
pub struct Payload {
    pub message: Bytes,
    pub cells: Bytes,
}

impl Payload {
    pub fn new(message: &impl Message, cells: Vec<u8>) -> Self {
        Self { message: message.encode_to_vec().into(), cells: cells.into() }
    }

    pub fn of(message: &impl Message) -> Self {
        Self::new(message, Vec::new())
    }

    pub fn decode<M: Message + Default>(&self) -> Result<M, Exception> {
        Ok(M::decode(self.message.clone())?)
    }

    fn parse(mut rest: Bytes, has_message: bool, cells: Option<pb::CellBlockSize>) -> Result<Self, Exception> {
        let length = if has_message { prost::decode_length_delimiter(&mut rest)? } else { 0 };
        if length.checked_add(cells.unwrap_or_default().bytes() as usize) != Some(rest.len()) {
            return Err(Exception::invalid("malformed request: its parts do not add up to its length"));
        }
        Ok(Self { message: rest.split_to(length), cells: rest })
    }

    fn cell_block_size(&self) -> Option<pb::CellBlockSize> {
        (!self.cells.is_empty()).then_some(pb::CellBlockSize { bytes: Some(self.cells.len() as u32) })
    }
}

/// Writes all but the cells, and returns those.
fn write<'p>(out: &mut BytesMut, header: &impl Message, payload: Option<&'p Payload>) -> &'p [u8] {
    let (start, cells) = (out.len(), payload.map_or(&[][..], |payload| &payload.cells));
    out.put_u32(0);
    prost::encoding::encode_varint(header.encoded_len() as u64, out);
    header.encode_raw(out);
    if let Some(payload) = payload {
        prost::encoding::encode_varint(payload.message.len() as u64, out);
        out.extend_from_slice(&payload.message);
    }
    let length = (out.len() - start - 4 + cells.len()) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    cells
}

/// Writes what a client sends first.
pub fn write_hello(out: &mut BytesMut, hello: &pb::Hello) {
    out.put_slice(PREAMBLE);
    out.put_u32(hello.encoded_len() as u32);
    hello.encode_raw(out);
}

pub fn write_call(out: &mut BytesMut, id: u32, method: &[u8], timeout_ms: Option<u32>, payload: &Payload) {
    let (method, cells) = (Some(Bytes::copy_from_slice(method)), payload.cell_block_size());
    let header = pb::CallHeader { id: Some(id), method, has_request: Some(true), cells, timeout_ms };
    let cells = write(out, &header, Some(payload));
    out.extend_from_slice(cells);
}

/// Fails if the header is unreadable. A call with a good header can at least be told what is wrong with the rest.
pub fn parse_call(mut frame: Bytes) -> Result<(pb::CallHeader, Result<Payload, Exception>), Exception> {
    let header = pb::CallHeader::decode_length_delimited(&mut frame)?;
    let payload = Payload::parse(frame, header.has_request(), header.cells);
    Ok((header, payload))
}

/// Returns the reply's cells, which must follow it. A large block is better sent from where it is.
#[must_use]
pub fn write_reply<'r>(out: &mut BytesMut, id: u32, reply: &'r Result<Payload, Exception>) -> &'r [u8] {
    let exception = reply.as_ref().err().map(|exception| pb::reply_header::Exception {
        class: Some(exception.class.java_name().to_owned()),
        text: Some(exception.text.clone()),
        do_not_retry: Some(!exception.class.is_retried()),
    });
    let payload = reply.as_ref().ok();
    write(out, &pb::ReplyHeader { id: Some(id), exception, cells: payload.and_then(Payload::cell_block_size) }, payload)
}

pub fn parse_reply(mut frame: Bytes) -> Result<(u32, Result<Payload, Exception>), Exception> {
    let header = pb::ReplyHeader::decode_length_delimited(&mut frame)?;
    let reply = match &header.exception {
        Some(exception) => Err(Exception::from_java(exception.class(), exception.text())),
        None => Ok(Payload::parse(frame, true, header.cells)?),
    };
    Ok((header.id(), reply))
}
