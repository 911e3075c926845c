//! Finds where each message ends.
//!
//! An unframed message does not give its length, so it is walked value by value. The walk stops when the bytes run out
//! and later goes on from there, so each byte is looked at once however the message arrives.

use bytes::{Buf, Bytes, BytesMut};
use seiwal_model::limits::REQUEST_BYTES;
use thrift::protocol::{TInputProtocol, TType};

use super::{Dialect, HEADER_LIMITS, Malformed, count, invalid, reading};

const MOST_NESTED: usize = 64;

/// A value that the walk is within.
enum Open {
    Struct,
    /// A list, set or map. The kinds take turns, and the first is next when `left` is even.
    Items {
        kinds: [TType; 2],
        left: usize,
    },
}

pub(crate) struct Splitter {
    dialect: Dialect,
    /// How far the walk has come. Within a string, that is past what has arrived.
    at: usize,
    open: Vec<Open>,
}

fn check_size(bytes: usize) -> Result<(), Malformed> {
    if bytes > REQUEST_BYTES {
        return Err(Malformed(format!("it has at least {bytes} bytes, and the limit is {REQUEST_BYTES}")));
    }
    Ok(())
}

impl Splitter {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self { dialect, at: 0, open: Vec::new() }
    }

    /// Takes a message off the front of `input`, if all of it is there. After an error, `input` starts with as much of
    /// the message as has arrived, and nothing behind it can be found.
    pub(crate) fn next(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>, Malformed> {
        if !self.dialect.is_framed {
            return Ok(self.walk(input)?.map(|length| input.split_to(length).freeze()));
        }
        let Ok(length) = (&input[..]).try_get_u32().map(|length| length as usize) else { return Ok(None) };
        check_size(length).inspect_err(|_| input.advance(4))?;
        Ok((input.len() >= 4 + length).then(|| input.split_to(4 + length).freeze().slice(4..)))
    }

    fn walk(&mut self, input: &[u8]) -> Result<Option<usize>, Malformed> {
        loop {
            check_size(self.at)?;
            let Some(mut rest) = input.get(self.at..) else { return Ok(None) };
            if self.at > 0 && self.open.is_empty() {
                return Ok(Some(std::mem::take(&mut self.at)));
            }
            // A new reader for each step, so that one which ran out of bytes leaves nothing behind.
            match reading!(self.dialect.protocol, &mut rest, HEADER_LIMITS.clone(), |reader| self.step(reader)) {
                Ok(skipped) => self.at = input.len() - rest.len() + skipped,
                Err(thrift::Error::Transport(_)) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Reads a value, or the start or end of one, and returns how many further bytes to skip. It changes nothing until
    /// its last read has succeeded.
    fn step(&mut self, reader: &mut impl TInputProtocol) -> thrift::Result<usize> {
        let kind = match self.open.last() {
            None => reader.read_message_begin().map(|_| Some(TType::Struct))?,
            Some(Open::Struct) => Some(reader.read_field_begin()?.field_type).filter(|&kind| kind != TType::Stop),
            Some(Open::Items { kinds, left }) => (*left > 0).then_some(kinds[left % 2]),
        };
        let (inner, skipped) = match kind {
            None => {
                self.open.pop();
                return Ok(0);
            }
            Some(TType::String) => (None, self.dialect.protocol.read_length(reader)?),
            Some(TType::Struct) => (Some(Open::Struct), 0),
            // A set is written as a list is.
            Some(TType::List | TType::Set) => {
                let list = reader.read_list_begin()?;
                (Some(Open::Items { kinds: [list.element_type; 2], left: count(list.size)? }), 0)
            }
            Some(TType::Map) => {
                let map = reader.read_map_begin()?;
                let kinds = [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Stop));
                (Some(Open::Items { kinds, left: 2 * count(map.size)? }), 0)
            }
            Some(plain) => (reader.skip(plain).map(|()| None)?, 0),
        };
        if let Some(Open::Items { left, .. }) = self.open.last_mut() {
            *left -= 1;
        }
        match inner {
            Some(Open::Items { left, .. }) if left > REQUEST_BYTES => {
                Err(invalid(format!("{left} values do not fit in the limit of {REQUEST_BYTES} bytes")))
            }
            Some(_) if self.open.len() == MOST_NESTED => {
                Err(invalid(format!("it is nested more than {MOST_NESTED} deep")))
            }
            _ => {
                self.open.extend(inner);
                Ok(skipped)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Call, Decode, Pairs, Protocol, structs};

    structs! {
        Inner { 1 flag: bool, 20 text: Bytes }
        Sample { 1 inner: Vec<Inner>, 2 map: Pairs<Bytes, i64>, 3 none: Pairs<Bytes, Bytes>, 4 flags: Vec<bool> }
        Whole { 0 sample: Sample }
    }

    const DIALECTS: [Dialect; 4] = [
        Dialect { protocol: Protocol::Binary, is_framed: false },
        Dialect { protocol: Protocol::Binary, is_framed: true },
        Dialect { protocol: Protocol::Compact, is_framed: false },
        Dialect { protocol: Protocol::Compact, is_framed: true },
    ];

    fn message(dialect: Dialect) -> Vec<u8> {
        let inner = (0..20).map(|length| Inner { flag: length % 2 == 0, text: vec![7; length * 10].into() }).collect();
        let map = Pairs(vec![("a".into(), i64::MIN), ("".into(), 1)]);
        let mut output = Vec::new();
        Call::unread(dialect, &[], &mut output)
            .reply(0, &Sample { inner, map, none: Pairs::default(), flags: vec![true, false] });
        output
    }

    fn arguments<A: Decode>(dialect: Dialect, message: Bytes) -> Result<A, Malformed> {
        Call::read(dialect, message, &mut Vec::new()).0.arguments()
    }

    #[test]
    fn messages_are_found_however_they_arrive() {
        for (dialect, step) in DIALECTS.into_iter().flat_map(|dialect| [1, 7, 100_000].map(|step| (dialect, step))) {
            let (one, mut splitter, mut input, mut found) =
                (message(dialect), Splitter::new(dialect), BytesMut::new(), Vec::new());
            for piece in one.repeat(3).chunks(step) {
                input.extend_from_slice(piece);
                found.extend(std::iter::from_fn(|| splitter.next(&mut input).unwrap()));
            }
            assert_eq!(found, [&one[if dialect.is_framed { 4 } else { 0 }..]; 3], "{dialect:?}");
            let Whole { sample } = arguments(dialect, found.remove(0)).unwrap();
            assert_eq!((sample.inner[19].text.len(), sample.map.0[0].1), (190, i64::MIN));
        }
    }

    #[test]
    fn damaged_messages_are_read_or_refused() {
        let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for dialect in DIALECTS {
            let whole = message(dialect);
            for _ in 0..2000 {
                let mut input = BytesMut::from(&whole[..]);
                (0..8).for_each(|_| input[random.usize(..whole.len())] = random.u8(..));
                let found = Splitter::new(dialect).next(&mut input);
                let read = found.and_then(|found| found.map(|bytes| arguments::<Whole>(dialect, bytes)).transpose());
                refused += usize::from(read.is_err());
            }
        }
        assert!((1000..7000).contains(&refused), "{refused}");
    }
}
