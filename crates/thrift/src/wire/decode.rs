//! Reads values. Strings are slices of the request, not copies.

use std::cell::Cell;
use std::io;

use bytes::Bytes;
use thrift::protocol::{TInputProtocol, TType};
use thrift::{Result, TConfiguration};

use super::{Malformed, Pairs, Protocol, count, invalid, reading};

/// Of all a call's lists and maps together. An entry of one byte can take hundreds once it is read.
const MOST_ENTRIES: usize = 4_000_000;

pub(crate) trait Decode: Sized {
    const KIND: TType;

    fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self>;

    /// The value of a field that is left out, unless it is required.
    fn absent() -> Option<Self> {
        None
    }
}

/// The crate's reader and [`Input`] take turns at it.
struct Source<'b> {
    bytes: &'b Bytes,
    rest: Cell<&'b [u8]>,
}

impl io::Read for &Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rest = self.rest.get();
        rest.read(buffer).inspect(|_| self.rest.set(rest))
    }
}

pub(crate) struct Input<'i, R> {
    protocol: Protocol,
    reader: &'i mut R,
    bytes: &'i dyn Fn(usize) -> Option<Bytes>,
    entries: usize,
}

pub(super) fn decode<T: Decode>(protocol: Protocol, bytes: &Bytes) -> std::result::Result<T, Malformed> {
    let source = &Source { bytes, rest: Cell::new(bytes) };
    let bytes = &|length| {
        let (taken, rest) = source.rest.get().split_at_checked(length)?;
        source.rest.set(rest);
        Some(source.bytes.slice_ref(taken))
    };
    // No declared struct holds itself, and the crate limits the depth of what it skips.
    Ok(reading!(protocol, source, TConfiguration::no_limits(), |reader| {
        T::decode(&mut Input { protocol, reader, bytes, entries: 0 })
    })?)
}

impl<R: TInputProtocol> Input<'_, R> {
    /// Reads a struct. `field` is given each field's number and kind, and says whether it has read the value.
    pub(crate) fn fields(&mut self, mut field: impl FnMut(&mut Self, i16, TType) -> Result<bool>) -> Result<()> {
        self.reader.read_struct_begin()?;
        loop {
            let start = self.reader.read_field_begin()?;
            if start.field_type == TType::Stop {
                return self.reader.read_struct_end();
            }
            if !field(self, start.id.unwrap_or_default(), start.field_type)? {
                self.reader.skip(start.field_type)?;
            }
        }
    }

    /// Thrift's custom is to skip a value of the wrong kind, but a delete without its columns is of the whole row.
    pub(crate) fn value<T: Decode>(&mut self, kind: TType, name: &str) -> Result<T> {
        if kind != T::KIND {
            return Err(invalid(format!("{name} is of type {kind}, not {}", T::KIND)));
        }
        T::decode(self)
    }

    pub(crate) fn or_absent<T: Decode>(&self, value: Option<T>, name: &str) -> Result<T> {
        value.or_else(T::absent).ok_or_else(|| invalid(format!("{name} is missing")))
    }

    fn entries<T>(&mut self, size: i32, entry: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let size = count(size)?;
        self.entries += size;
        if self.entries > MOST_ENTRIES {
            return Err(invalid(format!("its lists and maps have more than {MOST_ENTRIES} entries")));
        }
        let mut entries = Vec::with_capacity(size.min(64));
        for _ in 0..size {
            entries.push(entry(self)?);
        }
        Ok(entries)
    }
}

macro_rules! plain {
    ($($type:ty: $kind:ident, $read:ident;)*) => {$(
        impl Decode for $type {
            const KIND: TType = TType::$kind;

            fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self> {
                input.reader.$read()
            }
        }
    )*};
}

plain! {
    bool: Bool, read_bool;
    i8: I08, read_i8;
    i16: I16, read_i16;
    i32: I32, read_i32;
    i64: I64, read_i64;
}

impl Decode for Bytes {
    const KIND: TType = TType::String;

    fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self> {
        let length = input.protocol.read_length(input.reader)?;
        (input.bytes)(length).ok_or_else(|| invalid(format!("it ends within a string of {length} bytes")))
    }
}

impl Decode for String {
    const KIND: TType = TType::String;

    fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self> {
        Self::from_utf8(Bytes::decode(input)?.into()).map_err(|_| invalid("a string is not UTF-8".to_owned()))
    }
}

impl<T: Decode> Decode for Option<T> {
    const KIND: TType = T::KIND;

    fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self> {
        T::decode(input).map(Some)
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

impl<T: Decode> Decode for Vec<T> {
    const KIND: TType = TType::List;

    fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self> {
        let list = input.reader.read_list_begin()?;
        input.entries(list.size, |input| input.value(list.element_type, "an entry of a list"))
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

impl<K: Decode, V: Decode> Decode for Pairs<K, V> {
    const KIND: TType = TType::Map;

    fn decode(input: &mut Input<'_, impl TInputProtocol>) -> Result<Self> {
        let map = input.reader.read_map_begin()?;
        let [key, value] = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Stop));
        let pair = |input: &mut Input<'_, _>| {
            Ok((input.value(key, "a key of a map")?, input.value(value, "a value of a map")?))
        };
        input.entries(map.size, pair).map(Self)
    }

    fn absent() -> Option<Self> {
        Some(Self::default())
    }
}
