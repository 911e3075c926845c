//! One call, and its reply.

use bytes::Bytes;
use thrift::ApplicationErrorKind;
use thrift::protocol::{
    TBinaryOutputProtocol, TCompactOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};

use super::decode::decode;
use super::{
    Decode, Delivery, Dialect, Encode, HEADER_LIMITS, Malformed, Protocol, reading, structs, write_field, write_struct,
};

pub(crate) struct Call<'o> {
    dialect: Dialect,
    header: TMessageIdentifier,
    arguments: Bytes,
    output: &'o mut Vec<u8>,
    /// For a reply that must not be lost unnoticed.
    pub(crate) delivery: Option<Delivery>,
}

structs! {
    ApplicationException { 1 message: String, 2 kind: i32 }
}

/// The struct of a method's result and its exceptions, with one of them set.
struct Outcome<'v, T>(i16, &'v T);

impl<T: Encode> Encode for Outcome<'_, T> {
    const KIND: thrift::protocol::TType = thrift::protocol::TType::Struct;

    fn encode(&self, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        write_struct(output, |output| write_field(output, self.0, self.1))
    }
}

impl<'o> Call<'o> {
    /// The reply is added to `output`. Even a message that is not a call can be [rejected](Self::reject).
    pub(crate) fn read(dialect: Dialect, message: Bytes, output: &'o mut Vec<u8>) -> (Self, Result<(), Malformed>) {
        let mut rest = &message[..];
        let header = reading!(dialect.protocol, &mut rest, HEADER_LIMITS.clone(), |reader| reader.read_message_begin());
        let (header, verdict) = match header {
            Ok(header) if header.message_type == TMessageType::Call => (header, Ok(())),
            Ok(header) => {
                let verdict = Err(Malformed(format!("it is a {} and not a Call", header.message_type)));
                (header, verdict)
            }
            Err(error) => (TMessageIdentifier::new("", TMessageType::Call, 0), Err(error.into())),
        };
        (Self { dialect, header, arguments: message.slice_ref(rest), output, delivery: None }, verdict)
    }

    /// A call of which only the `start` has arrived, to be rejected under its name if that is there.
    pub(crate) fn unread(dialect: Dialect, start: &[u8], output: &'o mut Vec<u8>) -> Self {
        Self::read(dialect, Bytes::copy_from_slice(&start[..start.len().min(512)]), output).0
    }

    pub(crate) fn method(&self) -> &str {
        &self.header.name
    }

    pub(crate) fn arguments<A: Decode>(&self) -> Result<A, Malformed> {
        let named = |Malformed(cause)| Malformed(format!("in {}, {cause}", self.method()));
        decode(self.dialect.protocol, &self.arguments).map_err(named)
    }

    /// `field` is 0 for the method's result, or else the number of one of its exceptions.
    pub(crate) fn reply(&mut self, field: i16, value: &impl Encode) {
        self.write(TMessageType::Reply, &Outcome(field, value));
    }

    pub(crate) fn reject(&mut self, kind: ApplicationErrorKind, message: String) {
        self.write(TMessageType::Exception, &ApplicationException { message, kind: kind as i32 });
    }

    fn write(&mut self, kind: TMessageType, body: &impl Encode) {
        fn message(mut to: impl TOutputProtocol, header: &TMessageIdentifier, body: &impl Encode) {
            to.write_message_begin(header).and_then(|()| body.encode(&mut to)).expect("it is written to memory");
        }
        self.header.message_type = kind;
        let start = self.output.len() + if self.dialect.is_framed { 4 } else { 0 };
        self.output.resize(start, 0);
        match self.dialect.protocol {
            Protocol::Binary => message(TBinaryOutputProtocol::new(&mut *self.output, true), &self.header, body),
            Protocol::Compact => message(TCompactOutputProtocol::new(&mut *self.output), &self.header, body),
        }
        if self.dialect.is_framed {
            let length = (self.output.len() - start) as u32;
            self.output[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
}
