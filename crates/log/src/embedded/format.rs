//! The bytes of a segment file, as `docs/logs.md` describes them. Numbers are little-endian.

use std::ops::Range;

use bytes::{Buf, BufMut};

use crate::Incarnation;

const MAGIC: &[u8; 8] = b"SEIWALOG";
const VERSION: u32 = 1;
pub(super) const SEGMENT_HEADER: usize = 28;
const GROUP_HEADER: usize = 20;
const ENTRY_HEADER: usize = 25;

const PARTITION: u8 = 1;
const RECORD: u8 = 2;
const TRIM: u8 = 3;
const DELETE: u8 = 4;

/// Stands for a partition in its entries.
pub(super) type PartitionId = u64;

/// The random half of an incarnation, so an id is never used again.
pub(super) fn partition_id(incarnation: Incarnation) -> PartitionId {
    incarnation.as_u64_pair().1
}

/// One change to the log.
#[derive(Clone, Debug)]
pub(super) enum Entry<'a> {
    /// A partition exists and holds the offsets `kept`.
    Partition {
        name: &'a str,
        incarnation: Incarnation,
        kept: Range<u64>,
    },
    /// A new record, or a copy that replaces an older one.
    Record {
        id: PartitionId,
        offset: u64,
        bytes: &'a [u8],
    },
    Trim {
        id: PartitionId,
        keep: u64,
    },
    Delete {
        id: PartitionId,
    },
}

impl<'a> Entry<'a> {
    pub(super) fn encoded_len(&self) -> usize {
        ENTRY_HEADER
            + match self {
                Self::Partition { name, .. } => 24 + name.len(),
                Self::Record { bytes, .. } => bytes.len(),
                Self::Trim { .. } | Self::Delete { .. } => 0,
            }
    }

    /// Fills `out`, which is as long as the entry.
    fn encode(&self, out: &mut [u8]) {
        let (mut header, mut body) = out[4..].split_at_mut(ENTRY_HEADER - 4);
        header.put_u32_le(body.len() as u32);
        let (kind, id, offset) = match *self {
            Self::Partition { name, incarnation, ref kept } => {
                body.put_u64_le(kept.end);
                body.put_slice(incarnation.as_bytes());
                body.put_slice(name.as_bytes());
                (PARTITION, partition_id(incarnation), kept.start)
            }
            Self::Record { id, offset, bytes } => {
                body.put_slice(bytes);
                (RECORD, id, offset)
            }
            Self::Trim { id, keep } => (TRIM, id, keep),
            Self::Delete { id } => (DELETE, id, 0),
        };
        header.put_u8(kind);
        header.put_u64_le(id);
        header.put_u64_le(offset);
        stamp(out);
    }

    /// The entry at the start of `bytes`, if it is whole and intact.
    pub(super) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let len = bytes.get(4..)?.try_get_u32_le().ok()? as usize;
        let mut body = &verify(bytes.get(..ENTRY_HEADER.checked_add(len)?)?)?[4..];
        let (kind, id, offset) = (body.get_u8(), body.get_u64_le(), body.get_u64_le());
        match kind {
            PARTITION => {
                let end = body.try_get_u64_le().ok().filter(|&end| end >= offset)?;
                let incarnation = Incarnation::from_u128(body.try_get_u128().ok()?);
                Some(Self::Partition { name: str::from_utf8(body).ok()?, incarnation, kept: offset..end })
            }
            RECORD => Some(Self::Record { id, offset, bytes: body }),
            TRIM => Some(Self::Trim { id, keep: offset }),
            DELETE => Some(Self::Delete { id }),
            _ => None,
        }
    }
}

/// Sets the first four bytes to the checksum of the others.
fn stamp(bytes: &mut [u8]) {
    let (mut checksum, rest) = bytes.split_at_mut(4);
    checksum.put_u32_le(crc32fast::hash(rest));
}

/// The bytes that a [`stamp`] covers, if they still match it.
fn verify(mut bytes: &[u8]) -> Option<&[u8]> {
    let checksum = bytes.try_get_u32_le().ok()?;
    (checksum == crc32fast::hash(bytes)).then_some(bytes)
}

/// Where an entry lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub(super) segment: u32,
    pub(super) len: u32,
    pub(super) start: u64,
}

impl Location {
    pub(super) fn end(&self) -> u64 {
        self.start + u64::from(self.len)
    }
}

/// What a segment's header says. It frames the segment's groups, each the entries of one write.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) segment: u32,
    /// A random number that marks the start of each group, so that no record can pass for one.
    salt: u64,
}

impl Header {
    pub(super) fn new(segment: u32) -> Self {
        Self { segment, salt: uuid::Uuid::new_v4().as_u64_pair().1 }
    }

    pub(super) fn encode(&self) -> [u8; SEGMENT_HEADER] {
        let mut bytes = [0; SEGMENT_HEADER];
        let mut out = &mut bytes[..];
        out.put_slice(MAGIC);
        out.put_u32_le(VERSION);
        out.put_u32_le(0);
        out.put_u32_le(self.segment);
        out.put_u64_le(self.salt);
        stamp(&mut bytes[12..]);
        bytes
    }

    pub(super) fn decode(file: &[u8]) -> Result<Self, String> {
        let header = file.get(..SEGMENT_HEADER).and_then(|header| header.strip_prefix(MAGIC));
        let mut header = header.ok_or("it does not start like a segment")?;
        let version = header.get_u32_le();
        if version != VERSION {
            return Err(format!("it is in format version {version}, and this program reads only version {VERSION}"));
        }
        let mut header = verify(header).ok_or("its header fails its checksum")?;
        Ok(Self { segment: header.get_u32_le(), salt: header.get_u64_le() })
    }

    /// Fills `out`, of [`group_len`] bytes, with a group that will lie at `start`. Returns where its entries will lie.
    pub(super) fn encode_group(&self, start: u64, entries: &[Entry], out: &mut [u8]) -> Vec<Location> {
        let mut digest = crc32fast::Hasher::new();
        let mut locations = Vec::with_capacity(entries.len());
        let mut at = GROUP_HEADER;
        for entry in entries {
            let len = entry.encoded_len();
            entry.encode(&mut out[at..at + len]);
            digest.update(&out[at..at + 4]);
            locations.push(Location { segment: self.segment, len: len as u32, start: start + at as u64 });
            at += len;
        }
        out[..GROUP_HEADER].copy_from_slice(&self.group_header(start, at as u32, digest.finalize()));
        locations
    }

    /// Adds the entries of the group at `start` to `entries` and returns its end. Unless the whole group is intact,
    /// adds none, and returns the start of the first part that is not.
    pub(super) fn decode_group<'a>(
        &self,
        file: &'a [u8],
        start: usize,
        entries: &mut Vec<(Entry<'a>, Location)>,
    ) -> Result<usize, usize> {
        let (len, expected) = self.group_at(file, start).ok_or(start)?;
        let (end, before) = (start + len as usize, entries.len());
        let mut digest = crc32fast::Hasher::new();
        let mut at = start + GROUP_HEADER;
        while let Some(entry) = file.get(at..end.min(file.len())).and_then(Entry::decode) {
            let len = entry.encoded_len();
            digest.update(&file[at..at + 4]);
            entries.push((entry, Location { segment: self.segment, len: len as u32, start: at as u64 }));
            at += len;
        }
        if at == end && digest.finalize() == expected {
            return Ok(end);
        }
        entries.truncate(before);
        Err(if at == end { start } else { at })
    }

    /// Whether an intact group header starts anywhere in `range`.
    pub(super) fn has_group_in(&self, file: &[u8], mut range: Range<usize>) -> bool {
        let first = self.salt.to_le_bytes()[0];
        range.any(|start| file[start] == first && self.group_at(file, start).is_some())
    }

    /// The length and digest in the group header at `start`, if that is intact.
    fn group_at(&self, file: &[u8], start: usize) -> Option<(u32, u32)> {
        let header = file.get(start..start + GROUP_HEADER)?;
        let mut fields = header.strip_prefix(&self.salt.to_le_bytes())?;
        let (len, digest) = (fields.get_u32_le(), fields.get_u32_le());
        (header == self.group_header(start as u64, len, digest)).then_some((len, digest))
    }

    /// The checksum covers `start` too, so a group is valid only in its own place.
    fn group_header(&self, start: u64, len: u32, digest: u32) -> [u8; GROUP_HEADER] {
        let mut bytes = [0; GROUP_HEADER + 4];
        let mut out = &mut bytes[..];
        out.put_u64_le(self.salt);
        out.put_u32_le(len);
        out.put_u32_le(digest);
        out.put_u64_le(start);
        let checksum = crc32fast::hash(&bytes);
        (&mut bytes[16..]).put_u32_le(checksum);
        std::array::from_fn(|i| bytes[i])
    }
}

pub(super) fn group_len(entries: &[Entry]) -> usize {
    GROUP_HEADER + entries.iter().map(Entry::encoded_len).sum::<usize>()
}

/// A place up to which the log is known to have been synced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Mark {
    pub(super) segment: u32,
    pub(super) end: u64,
}

impl Mark {
    pub(super) fn encode(&self) -> [u8; 16] {
        let mut bytes = [0; 16];
        let mut out = &mut bytes[4..];
        out.put_u32_le(self.segment);
        out.put_u64_le(self.end);
        stamp(&mut bytes);
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut bytes = verify(bytes.get(..16)?)?;
        Some(Self { segment: bytes.get_u32_le(), end: bytes.get_u64_le() })
    }
}
