//! Tells from a connection's first bytes which transport and protocol its client has.

use super::Protocol;

const BINARY: u8 = 0x80;
const COMPACT: u8 = 0x82;
const SASL_START: u8 = 1;
const SASL_BAD: u8 = 3;
const ADVICE: &str = "Seiwal takes Thrift's binary and compact protocols over plain TCP, framed or not";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub(super) protocol: Protocol,
    pub(super) is_framed: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    Known(Dialect),
    /// Why it is refused, and the same in a form that the client may understand.
    Foreign(String, Vec<u8>),
}

impl Opening {
    /// `None` if more bytes are needed.
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        let known = |protocol, is_framed| Self::Known(Dialect { protocol, is_framed });
        let foreign = |what: &str, reply: fn(&str) -> Vec<u8>| {
            let reason = format!("{what} is not supported; {ADVICE}");
            Self::Foreign(reason.clone(), reply(&reason))
        };
        Some(match start {
            [BINARY, ..] => known(Protocol::Binary, false),
            [COMPACT, ..] => known(Protocol::Compact, false),
            _ if start.len() < 5 => return None,
            // The binary protocol's older header starts with the length of the method's name.
            [0, 0, 0, _, b'A'..=b'Z' | b'a'..=b'z', ..] => known(Protocol::Binary, false),
            [b'P', b'O', b'S', b'T', ..] | [b'G', b'E', b'T', b' ', ..] => foreign("HTTP", http_refusal),
            [SASL_START, 0, 0, 0, 1..=20, ..] => foreign("SASL", sasl_refusal),
            [0x16, 3, ..] => foreign("TLS", |_| Vec::new()),
            [_, _, _, _, BINARY | 0, ..] => known(Protocol::Binary, true),
            [_, _, _, _, COMPACT, ..] => known(Protocol::Compact, true),
            _ => foreign("this protocol", |reason| format!("{reason}\n").into()),
        })
    }
}

fn http_refusal(reason: &str) -> Vec<u8> {
    format!("HTTP/1.1 501 Not Implemented\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reason}", reason.len())
        .into()
}

fn sasl_refusal(reason: &str) -> Vec<u8> {
    [&[SASL_BAD][..], &(reason.len() as u32).to_be_bytes(), reason.as_bytes()].concat()
}
