//! The value of a head or a column key: entries sorted by column and then by stamp, family markers first.
//! `docs/formats.md` gives the bytes.

use bytes::{Buf, BufMut};
use prost::encoding::{decode_varint, encode_varint};
use seiwal_model::Stamp;
use seiwal_model::edit::Kind;

use crate::Error;

const KIND: u8 = 0x07;
const SERVER_TIME: u8 = 0x08;
const HAS_TIMESTAMP: u8 = 0x10;
const HAS_TTL: u8 = 0x20;
const HAS_RANK: u8 = 0x40;
/// Before the first entry: the length of the last one follows, and that is [the newest](Packed::ends_with_newest).
const SHORTCUT: u8 = 0x80;
/// A value with no more entries than this has no shortcut.
const FEW_ENTRIES: usize = 16;
/// As many as fit the allocator's quickest blocks.
const USUAL_ENTRIES: usize = 1024 / size_of::<Entry<'static>>();

/// How much of a column a reader needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    All,
    /// Only its newest version.
    Newest,
}

/// A put or a delete marker, or in a linked table an increment or an append that has yet to be folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub(crate) kind: Kind,
    pub(crate) stamp: Stamp,
    pub(crate) timestamp: i64,
    /// Whether the server chose the timestamp.
    pub(crate) server_time: bool,
    pub(crate) ttl_ms: Option<u64>,
    /// For an event of a topic, one more than its partition. Of two entries with one timestamp the greater rank wins,
    /// and only then the later stamp.
    pub(crate) rank: u32,
    pub(crate) qualifier: &'a [u8],
    pub(crate) value: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Its column, or `None` for a marker that covers the family.
    pub(crate) fn column(&self) -> Option<&'a [u8]> {
        (!matches!(self.kind, Kind::DeleteFamily | Kind::DeleteFamilyVersion)).then_some(self.qualifier)
    }

    /// Whether it is a put without a TTL of its own.
    pub(crate) fn is_lasting(&self) -> bool {
        self.kind == Kind::Put && self.ttl_ms.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Packed<'a> {
    /// No entry's stamp is newer, and each later write to the row has a greater one here.
    pub(crate) last: Stamp,
    /// Every entry up to this stamp is in this value or an older one.
    pub(crate) whole: Stamp,
    /// In the head of a spread row: the family's markers up to this stamp have been worked into the column keys. In a
    /// column: the stamp as of which it is a [summary](crate::archive).
    pub(crate) spread: Option<Stamp>,
    /// In a summary: how many of the family's markers and changes of rules it has taken in since `whole`.
    pub(crate) counted: u64,
    pub(crate) entries: Vec<Entry<'a>>,
}

impl<'a> Packed<'a> {
    /// An absent value is an empty one.
    pub(crate) fn decode(value: Option<&'a [u8]>) -> Result<Self, Error> {
        Self::decode_for(Wanted::All, value)
    }

    /// [`Wanted::Newest`] may leave out older versions, so nothing but lasting puts may be replayed with the result.
    pub(crate) fn decode_for(wanted: Wanted, value: Option<&'a [u8]>) -> Result<Self, Error> {
        let mut packed = Self { entries: Vec::with_capacity(USUAL_ENTRIES), ..Self::default() };
        value.map_or(Some(()), |value| packed.parse(value, wanted)).ok_or_else(malformed)?;
        Ok(packed)
    }

    /// Adds the entries of a later value. They need [`sort`](Self::sort)ing afterwards.
    pub(crate) fn absorb(&mut self, value: &'a [u8]) -> Result<(), Error> {
        self.parse(value, Wanted::All).ok_or_else(malformed)
    }

    /// How much of `value` there is to decode.
    pub(crate) fn length_for(wanted: Wanted, value: &'a [u8]) -> usize {
        Self::default().parse_header(value, wanted).map_or(0, |(_, entries)| entries.len())
    }

    /// Returns the value's own last stamp, and the entries that are wanted.
    #[inline]
    fn parse_header(&mut self, mut rest: &'a [u8], wanted: Wanted) -> Option<(u64, &'a [u8])> {
        let last = rest.try_get_u64().ok()?;
        self.last = self.last.max(Stamp(last));
        self.whole = self.whole.max(Stamp(last.checked_sub(varint(&mut rest)?)?));
        if let spread @ 1.. = varint(&mut rest)? {
            (self.spread, self.counted) = (self.spread.max(Some(Stamp(spread))), varint(&mut rest)?);
        }
        if let [SHORTCUT, after @ ..] = rest {
            rest = after;
            let newest = rest.try_get_u32().ok()? as usize;
            if wanted == Wanted::Newest {
                rest = &rest[rest.len().checked_sub(newest)?..];
            }
        }
        Some((last, rest))
    }

    fn parse(&mut self, value: &'a [u8], wanted: Wanted) -> Option<()> {
        let (last, mut rest) = self.parse_header(value, wanted)?;
        while let Ok(flags) = rest.try_get_u8() {
            if flags & !(KIND | SERVER_TIME | HAS_TIMESTAMP | HAS_TTL | HAS_RANK) != 0 {
                return None;
            }
            let stamp = Stamp(last.checked_sub(varint(&mut rest)?)?);
            let timestamp = if flags & HAS_TIMESTAMP == 0 { stamp.ms() } else { varint(&mut rest)? as i64 };
            let ttl_ms = if flags & HAS_TTL == 0 { None } else { Some(varint(&mut rest)?) };
            let rank = if flags & HAS_RANK == 0 { 0 } else { varint(&mut rest)?.try_into().ok()? };
            let mut field = || {
                let length = varint(&mut rest)?;
                rest.split_off(..usize::try_from(length).ok()?)
            };
            let (qualifier, value) = (field()?, field()?);
            let kind = Kind::try_from(i32::from(flags & KIND)).ok()?;
            let server_time = flags & SERVER_TIME != 0;
            self.entries.push(Entry { kind, stamp, timestamp, server_time, ttl_ms, rank, qualifier, value });
        }
        Some(())
    }

    /// Adds entries that were written later, and restores the order.
    pub(crate) fn extend(&mut self, entries: impl IntoIterator<Item = Entry<'a>>) {
        let before = self.entries.len();
        self.entries.extend(entries);
        if let Some(last) = self.entries[before..].iter().map(|entry| entry.stamp).max() {
            self.last = self.last.max(last);
            self.sort();
        }
    }

    /// The sort is stable, so of two entries for one column in one step the later stays later.
    pub(crate) fn sort(&mut self) {
        self.entries.sort_by_key(|entry| (entry.column(), entry.stamp));
    }

    /// The family's markers, and the entries of columns.
    pub(crate) fn split(&self) -> (&[Entry<'a>], &[Entry<'a>]) {
        self.entries.split_at(self.entries.iter().take_while(|entry| entry.column().is_none()).count())
    }

    /// Roughly the length of its encoding.
    pub(crate) fn size(&self) -> usize {
        self.entries.iter().map(|entry| entry.qualifier.len() + entry.value.len() + 12).sum::<usize>() + 18
    }

    /// Whether it holds only versions of one column, of which the last hides the others for as long as they live.
    fn ends_with_newest(&self) -> bool {
        self.entries.split_last().is_some_and(|(last, others)| {
            let is_older = |other: &Entry<'_>| {
                other.qualifier == last.qualifier && other.kind == Kind::Put && other.timestamp < last.timestamp
            };
            last.is_lasting() && others.iter().all(is_older)
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.size());
        out.put_u64(self.last.0);
        encode_varint(self.last.0.saturating_sub(self.whole.0), &mut out);
        encode_varint(self.spread.unwrap_or_default().0, &mut out);
        self.spread.inspect(|_| encode_varint(self.counted, &mut out));
        let (shortcut, mut newest) =
            ((self.entries.len() > FEW_ENTRIES && self.ends_with_newest()).then_some(out.len()), 0);
        shortcut.inspect(|_| out.extend([SHORTCUT, 0, 0, 0, 0]));
        for entry in &self.entries {
            newest = out.len();
            let timestamp = Some(entry.timestamp).filter(|&timestamp| timestamp != entry.stamp.ms());
            let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
            let rank = (entry.rank > 0).then_some(entry.rank.into());
            let optional = flag(HAS_TIMESTAMP, timestamp.is_some())
                | flag(HAS_TTL, entry.ttl_ms.is_some())
                | flag(HAS_RANK, rank.is_some());
            out.put_u8(entry.kind as u8 | flag(SERVER_TIME, entry.server_time) | optional);
            encode_varint(self.last.0 - entry.stamp.0, &mut out);
            for number in timestamp.map(|timestamp| timestamp as u64).into_iter().chain(entry.ttl_ms).chain(rank) {
                encode_varint(number, &mut out);
            }
            for field in [entry.qualifier, entry.value] {
                encode_varint(field.len() as u64, &mut out);
                out.extend_from_slice(field);
            }
        }
        if let Some(place) = shortcut {
            let length = (out.len() - newest) as u32;
            out[place + 1..][..4].copy_from_slice(&length.to_be_bytes());
        }
        out
    }
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Option<u64> {
    if let [small @ ..0x80, after @ ..] = *rest {
        *rest = after;
        return Some((*small).into());
    }
    let mut copy = *rest;
    decode_varint(&mut copy).ok().inspect(|_| *rest = copy)
}

/// Neighbouring qualifiers tend to differ at their ends, which shows without a call to `memcmp`.
#[inline]
pub(crate) fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.last() == other.last() && (one.is_empty() || one == other)
}

fn malformed() -> Error {
    Error::Damaged("a packed row is malformed".to_owned())
}

/// Sorted entries of columns, one column at a time.
pub(crate) fn by_column<'s, 'a>(entries: &'s [Entry<'a>]) -> impl Iterator<Item = &'s [Entry<'a>]> {
    entries.chunk_by(|one, other| is_same(one.qualifier, other.qualifier))
}
