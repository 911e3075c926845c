//! A client of the unframed binary protocol that can send anything. It shares no code with the server.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::ops::Index;

use crate::support::{HANG, assert_names};

/// The fields of a reply that hold exceptions, and a number for Thrift's own.
pub(super) const IO_ERROR: i16 = 1;
pub(super) const ILLEGAL_ARGUMENT: i16 = 2;
pub(super) const APPLICATION: i16 = -1;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Flag(bool),
    Int(i32),
    Long(i64),
    Text(Vec<u8>),
    Struct(Vec<(i16, Value)>),
    Map(Vec<(Value, Value)>),
    List(Vec<Value>),
}

pub(super) fn text(bytes: impl AsRef<[u8]>) -> Value {
    Value::Text(bytes.as_ref().to_vec())
}

/// A struct whose fields are numbered from 1.
pub(super) fn fields(values: impl IntoIterator<Item = Value>) -> Value {
    Value::Struct((1..).zip(values).collect())
}

impl Value {
    /// Adds a field to a struct.
    pub(super) fn with(self, id: i16, value: Value) -> Self {
        let Self::Struct(fields) = self else { panic!("{self:?} is no struct") };
        Self::Struct([fields, vec![(id, value)]].concat())
    }

    pub(super) fn items(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { panic!("{self:?} is no list") }
    }

    pub(super) fn string(&self) -> String {
        if let Self::Text(bytes) = self { String::from_utf8_lossy(bytes).into() } else { panic!("{self:?} is no text") }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Flag(_) => 2,
            Self::Int(_) => 8,
            Self::Long(_) => 10,
            Self::Text(_) => 11,
            Self::Struct(_) => 12,
            Self::Map(_) => 13,
            Self::List(_) => 15,
        }
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        let counted = |kinds: &[u8], count: usize, rest: &[u8]| [kinds, &(count as u32).to_be_bytes(), rest].concat();
        let joined = |parts: &mut dyn Iterator<Item = Vec<u8>>| parts.collect::<Vec<_>>().concat();
        match self {
            Self::Flag(flag) => vec![(*flag).into()],
            Self::Int(number) => number.to_be_bytes().into(),
            Self::Long(number) => number.to_be_bytes().into(),
            Self::Text(bytes) => counted(&[], bytes.len(), bytes),
            Self::Struct(fields) => {
                let field =
                    |(id, value): &(i16, Self)| [&[value.kind()][..], &id.to_be_bytes(), &value.bytes()].concat();
                joined(&mut fields.iter().map(field).chain([vec![0]]))
            }
            Self::Map(pairs) => {
                let rest = joined(&mut pairs.iter().flat_map(|(key, value)| [key.bytes(), value.bytes()]));
                counted(&[pairs[0].0.kind(), pairs[0].1.kind()], pairs.len(), &rest)
            }
            Self::List(items) => counted(&[items[0].kind()], items.len(), &joined(&mut items.iter().map(Self::bytes))),
        }
    }
}

impl Index<i16> for Value {
    type Output = Value;

    fn index(&self, id: i16) -> &Value {
        let Self::Struct(fields) = self else { panic!("{self:?} is no struct") };
        &fields.iter().find(|field| field.0 == id).unwrap_or_else(|| panic!("{self:?} has no field {id}")).1
    }
}

/// The start of a call, up to its arguments.
pub(super) fn header(method: &str) -> Vec<u8> {
    [&[0x80, 1, 0, 1][..], &text(method).bytes(), &[0, 0, 0, 7]].concat()
}

/// A result, or an exception and the number of its field.
pub(super) type Reply = Result<Value, (i16, Value)>;

/// Returns the exception.
#[track_caller]
pub(super) fn assert_throws(reply: Reply, field: i16, words: &[&str]) -> Value {
    let Err((found, exception)) = reply else { panic!("the call succeeded instead of failing with {words:?}") };
    assert_names(exception[1].string(), words);
    assert_eq!(found, field, "{}", exception[1].string());
    exception
}

pub(super) struct Caller(pub(super) BufReader<TcpStream>);

impl Caller {
    pub(super) fn connect(address: SocketAddrV4) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(HANG)).unwrap();
        Self(BufReader::new(socket))
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.get_mut().write_all(bytes).unwrap();
        self
    }

    /// Sends a call, and does not wait.
    pub(super) fn start(&mut self, method: &str, arguments: impl IntoIterator<Item = Value>) -> &mut Self {
        self.send(&[header(method), fields(arguments).bytes()].concat())
    }

    pub(super) fn call(&mut self, method: &str, arguments: impl IntoIterator<Item = Value>) -> Reply {
        self.start(method, arguments).reply()
    }

    pub(super) fn reply(&mut self) -> Reply {
        let ([0x80, 1, 0, kind], _name, _sequence) = (self.take(), self.read(11), self.read(8)) else {
            panic!("the reply is not binary")
        };
        match self.read(12) {
            exception if kind == 3 => Err((APPLICATION, exception)),
            Value::Struct(mut fields) => match fields.pop() {
                None => Ok(Value::Struct(fields)),
                Some((0, result)) => Ok(result),
                Some(exception) => Err(exception),
            },
            _ => unreachable!(),
        }
    }

    pub(super) fn framed_reply(&mut self) -> Reply {
        self.take::<4>();
        self.reply()
    }

    /// All that the server sends before it closes the connection.
    pub(super) fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        String::from_utf8_lossy(&rest).into()
    }

    fn take<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    fn count(&mut self) -> usize {
        u32::from_be_bytes(self.take()) as usize
    }

    fn read(&mut self, kind: u8) -> Value {
        match kind {
            2 => Value::Flag(self.take() != [0]),
            3 => Value::Int(i8::from_be_bytes(self.take()).into()),
            8 => Value::Int(i32::from_be_bytes(self.take())),
            10 => Value::Long(i64::from_be_bytes(self.take())),
            11 => {
                let mut bytes = vec![0; self.count()];
                self.0.read_exact(&mut bytes).unwrap();
                Value::Text(bytes)
            }
            12 => {
                let field = || {
                    let [kind @ 1..=255] = self.take() else { return None };
                    Some((i16::from_be_bytes(self.take()), self.read(kind)))
                };
                Value::Struct(std::iter::from_fn(field).collect())
            }
            13 => {
                let [key, value] = self.take();
                Value::Map((0..self.count()).map(|_| (self.read(key), self.read(value))).collect())
            }
            15 => {
                let [kind] = self.take();
                Value::List((0..self.count()).map(|_| self.read(kind)).collect())
            }
            _ => panic!("no reply has a value of type {kind}"),
        }
    }
}
