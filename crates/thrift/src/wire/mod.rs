//! Thrift's messages. The protocols are the `thrift` crate's, but its transports and servers block, so it is only ever
//! given bytes that have already arrived.

mod boundary;
mod call;
mod declare;
mod decode;
mod dialect;
mod encode;
mod receipt;

use std::sync::LazyLock;

use thrift::TConfiguration;
use thrift::protocol::TInputProtocol;

pub(crate) use self::boundary::Splitter;
pub(crate) use self::call::Call;
pub(crate) use self::declare::{decodable, methods, structs};
pub(crate) use self::decode::{Decode, Input};
pub(crate) use self::dialect::{Dialect, Opening};
pub(crate) use self::encode::{Encode, write_field, write_struct};
pub(crate) use self::receipt::{Delivery, Receipt};

const METHOD_NAME_BYTES: usize = 255;

/// For reading a message's header. The crate allocates as much for a method's name as its length claims.
static HEADER_LIMITS: LazyLock<TConfiguration> = LazyLock::new(|| {
    let limits = TConfiguration::builder().max_string_size(Some(METHOD_NAME_BYTES)).max_message_size(None);
    limits.build().expect("they do not conflict")
});

/// A map, in the order of the wire.
pub(crate) struct Pairs<K, V>(pub(crate) Vec<(K, V)>);

impl<K, V> FromIterator<(K, V)> for Pairs<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl<K, V> Default for Pairs<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// Why some bytes are not a call.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Malformed(pub(crate) String);

impl From<thrift::Error> for Malformed {
    fn from(error: thrift::Error) -> Self {
        Self(match error {
            thrift::Error::Transport(_) => "it ends within a value".to_owned(),
            thrift::Error::Protocol(error) => error.message,
            other => other.to_string(),
        })
    }
}

fn invalid(message: String) -> thrift::Error {
    thrift::new_protocol_error(thrift::ProtocolErrorKind::InvalidData, message)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    Binary,
    Compact,
}

impl Protocol {
    /// Reads the length that starts a string, which the crate does only together with making a copy.
    fn read_length(self, reader: &mut impl TInputProtocol) -> thrift::Result<usize> {
        let number = reader.read_i32()?;
        // A compact length is not zigzagged as a compact number is, so that step is undone.
        count(if self == Self::Compact { (number << 1) ^ (number >> 31) } else { number })
    }
}

fn count(size: i32) -> thrift::Result<usize> {
    size.try_into().map_err(|_| invalid(format!("a length is {size}")))
}

/// Evaluates `$body`, which is compiled once for each protocol, with a reader of `$bytes`.
macro_rules! reading {
    ($protocol:expr, $bytes:expr, $limits:expr, |$reader:ident| $body:expr) => {
        match $protocol {
            $crate::wire::Protocol::Binary => {
                let $reader = &mut thrift::protocol::TBinaryInputProtocol::with_config($bytes, false, $limits);
                $body
            }
            $crate::wire::Protocol::Compact => {
                let $reader = &mut thrift::protocol::TCompactInputProtocol::with_config($bytes, $limits);
                $body
            }
        }
    };
}
use reading;
