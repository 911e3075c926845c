//! Pulsar's frames. Numbers are big-endian.
//!
//! A frame is its length (4 bytes), a command's length (4) and the command. One with a message goes on with a magic
//! number (2), a CRC-32C of the rest (4), a label's length (4), the label and the message's bytes.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) use self::pb::command::Body;
use crate::{Error, Position};

#[allow(unreachable_pub)]
pub(super) mod pb {
    include!(concat!(env!("OUT_DIR"), "/pulsar.rs"));
}

const CHECKSUM_FOLLOWS: [u8; 2] = [0x0e, 0x01];
/// Far more than a broker sends by default. It keeps another protocol's bytes from being taken for a length.
const MOST_BYTES: u32 = 128 << 20;

/// A command, and the bytes of its message if it has one.
pub(super) type Frame = (Vec<u8>, Bytes);

impl pb::Id {
    /// A ledger's entries count from 0, and -1 stands for the place before them.
    pub(super) fn following(self) -> Position {
        Position(((self.ledger.max(0) as u128) << 64) + (self.entry + 1).max(0) as u128)
    }

    pub(super) fn position(self) -> Option<Position> {
        (self.ledger >= 0 && self.entry >= 0).then(|| Position(self.following().0 - 1))
    }

    pub(super) fn at(position: Position) -> Self {
        // Room for the broker to add one.
        let part = |part: u64| part.min(i64::MAX as u64 - 1) as i64;
        Self { ledger: part((position.0 >> 64) as u64), entry: part(position.0 as u64) }
    }
}

pub(super) fn encode(body: Body, message: Option<(&pb::Label, Bytes)>) -> Frame {
    let mut field = Vec::new();
    body.encode(&mut field);
    let (kind, _) = prost::encoding::decode_key(&mut &field[..]).expect("it has just been encoded");
    let command = [pb::Command { kind: kind as i32, body: None }.encode_to_vec(), field].concat();

    let (mut head, mut payload) = (vec![0; 4], Bytes::new());
    head.put_u32(command.len() as u32);
    head.extend(command);
    if let Some((label, bytes)) = message {
        let label = [&(label.encoded_len() as u32).to_be_bytes()[..], &label.encode_to_vec()].concat();
        head.extend(CHECKSUM_FOLLOWS);
        head.put_u32(crc32c::crc32c_append(crc32c::crc32c(&label), &bytes));
        head.extend(label);
        payload = bytes;
    }
    let length = (head.len() - 4 + payload.len()) as u32;
    head[..4].copy_from_slice(&length.to_be_bytes());
    (head, payload)
}

/// The next command, unless it is of a kind that a log has no use for, and the rest of its frame.
pub(super) async fn read(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<(Option<Body>, Bytes)> {
    let foreign = || io::Error::other("it does not speak Pulsar's binary protocol");
    let length = Some(socket.read_u32().await?).filter(|&length| length <= MOST_BYTES).ok_or_else(foreign)?;
    let mut frame = vec![0; length as usize];
    socket.read_exact(&mut frame).await?;
    let mut frame = Bytes::from(frame);
    let command = take_part(&mut frame).and_then(|command| pb::Command::decode(command).ok()).ok_or_else(foreign)?;
    Ok((command.body, frame))
}

/// Takes the rest of a frame that delivers a message.
pub(super) fn open_message(mut rest: Bytes) -> Result<(pb::Label, Bytes), Error> {
    let damaged = || Error::Damaged("a message does not match its checksum".to_owned());
    if rest.starts_with(&CHECKSUM_FOLLOWS) {
        rest.advance(CHECKSUM_FOLLOWS.len());
        rest.try_get_u32().ok().filter(|&checksum| checksum == crc32c::crc32c(&rest)).ok_or_else(damaged)?;
    }
    let label = take_part(&mut rest).and_then(|label| pb::Label::decode(label).ok()).ok_or_else(damaged)?;
    Ok((label, rest))
}

fn take_part(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u32().ok()? as usize;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
