//! The newest segment, which takes the writes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::disk::{self, BLOCK, Buffer, failure};
use super::format::{self, Entry, Header, Location, Mark};
use crate::{AppendError, Error};

/// Zeroed space that appends leave at the end of the file, so that a log on a full disk can still be trimmed.
const RESERVE: u64 = 16 << 10;

/// How much further a small write extends the file. Later ones then change no metadata, which halves their CPU.
const RUNWAY: u64 = 256 << 10;

/// Whether a write may use up the reserve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Store,
    FreeSpace,
}

pub(super) struct Segment {
    pub(super) path: PathBuf,
    file: File,
    header: Header,
    /// The end of the first group, which lists the partitions.
    catalog_end: u64,
    /// The end of the last synced group.
    end: u64,
    /// The size of the file. It holds zeros from `end` on.
    size: u64,
    /// The bytes between the last block boundary and `end`, which the next write repeats.
    tail: Vec<u8>,
    buffer: Buffer,
}

impl Segment {
    /// Writes and syncs a segment that starts with `catalog`.
    pub(super) fn create(path: PathBuf, segment: u32, catalog: &[Entry]) -> Result<Self, Error> {
        let file = disk::open(&path, File::options().write(true).create(true).truncate(true));
        let file = file.map_err(|cause| failure("create", &path, &cause))?;
        let header = Header::new(segment);
        let mut new = Self::new(path, file, header, &header.encode(), 0);
        new.write_group(catalog, RESERVE).map_err(|(action, cause)| failure(action, &new.path, &cause))?;
        new.catalog_end = new.end;
        Ok(new)
    }

    /// Continues a segment behind `intact`, the good part of its content, and syncs that: a process that was killed
    /// may have left its last group unsynced.
    pub(super) fn resume(
        path: &Path,
        header: Header,
        catalog_end: u64,
        intact: &[u8],
        torn: bool,
    ) -> Result<Self, Error> {
        let resume = || {
            let file = disk::open(path, File::options().write(true))?;
            let size = file.metadata()?.len();
            let mut segment = Self { catalog_end, ..Self::new(path.to_owned(), file, header, intact, size) };
            if torn { segment.cut() } else { segment.file.sync_data() }.map(|()| segment)
        };
        resume().map_err(|cause| failure("resume", path, &cause))
    }

    fn new(path: PathBuf, file: File, header: Header, content: &[u8], size: u64) -> Self {
        let (end, tail) = (content.len() as u64, partial_block(content).to_vec());
        Self { path, file, header, catalog_end: end, end, size, tail, buffer: Buffer::default() }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { segment: self.header.segment, end: self.end }
    }

    /// The bytes written since the catalog.
    pub(super) fn used(&self) -> u64 {
        self.end - self.catalog_end
    }

    /// Writes and syncs one group. After [`AppendError::Unknown`] the file is in doubt and must take no more writes.
    pub(super) fn commit(&mut self, entries: &[Entry], purpose: Purpose) -> Result<Vec<Location>, AppendError> {
        let reserve = if purpose == Purpose::Store { RESERVE } else { 0 };
        let (action, cause) = match self.write_group(entries, reserve) {
            Ok(locations) => return Ok(locations),
            Err(failed) => failed,
        };
        // Some file systems report a lack of space only when syncing. Any other failed sync leaves the state of the
        // device unknown, and a second sync may report success without having written anything.
        let recoverable = action != SYNC || disk::is_full(&cause);
        let error = failure(action, &self.path, &cause);
        if self.cut().is_ok() && recoverable {
            Err(AppendError::Rejected(error))
        } else {
            Err(AppendError::Unknown(error))
        }
    }

    fn write_group(&mut self, entries: &[Entry], reserve: u64) -> Result<Vec<Location>, (&'static str, io::Error)> {
        let len = format::group_len(entries);
        let end = self.end + len as u64;
        let until = if end + reserve <= self.size {
            end
        } else if reserve > 0 && (len as u64) < RUNWAY / 4 {
            end + reserve + RUNWAY.min(self.used())
        } else {
            end + reserve
        };
        let (start, until) = (self.end - self.tail.len() as u64, until.next_multiple_of(BLOCK));

        let blocks = self.buffer.take((until - start) as usize);
        let (content, padding) = blocks.split_at_mut(self.tail.len() + len);
        let (tail, group) = content.split_at_mut(self.tail.len());
        tail.copy_from_slice(&self.tail);
        let locations = self.header.encode_group(self.end, entries, group);
        padding.fill(0);
        self.file.write_all_at(blocks, start).map_err(|cause| ("write", cause))?;
        self.file.sync_data().map_err(|cause| (SYNC, cause))?;

        partial_block(&blocks[..(end - start) as usize]).clone_into(&mut self.tail);
        (self.end, self.size) = (end, self.size.max(until));
        Ok(locations)
    }

    /// Durably removes whatever lies behind the last synced group, and takes the reserve back if there is space.
    fn cut(&mut self) -> io::Result<()> {
        self.file.set_len(self.end)?;
        let (start, until) = (self.end.next_multiple_of(BLOCK), (self.end + RESERVE).next_multiple_of(BLOCK));
        let zeros = self.buffer.take((until - start) as usize);
        zeros.fill(0);
        self.size = if self.file.write_all_at(zeros, start).is_ok() { until } else { self.end };
        self.file.sync_data()
    }
}

const SYNC: &str = "sync";

/// What lies behind the last block boundary of `bytes`.
fn partial_block(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len() - bytes.len() % BLOCK as usize..]
}
