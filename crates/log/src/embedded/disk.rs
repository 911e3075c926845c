//! File access in whole blocks, past the page cache where the file system allows.
//!
//! A log is written once and seldom read. Caching it would cost CPU on each append and evict the store's data.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::Error;

pub(super) const BLOCK: u64 = 4096;

pub(super) fn open(path: &Path, options: &OpenOptions) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    match std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options.clone(), libc::O_DIRECT).open(path) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => {}
        result => return result,
    }
    options.open(path)
}

pub(super) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

pub(super) fn failure(action: &str, path: &Path, cause: &io::Error) -> Error {
    Error::Unavailable(format!("cannot {action} {}: {cause}", path.display()))
}

pub(super) fn damaged(path: &Path, offset: u64, why: &str) -> Error {
    Error::Damaged(format!("the log file {} is unusable at offset {offset}: {why}", path.display()))
}

/// Reusable memory that starts on a block boundary.
#[derive(Default)]
pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    /// `len` bytes of any content.
    pub(super) fn take(&mut self, len: usize) -> &mut [u8] {
        let needed = len + BLOCK as usize;
        if self.0.len() < needed {
            self.0 = vec![0; needed + needed / 8];
        }
        let skip = self.0.as_ptr().addr().wrapping_neg() % BLOCK as usize;
        &mut self.0[skip..skip + len]
    }

    /// The bytes of `file` in `range`, or as many of them as there are.
    pub(super) fn read(&mut self, file: &File, range: Range<u64>) -> io::Result<&[u8]> {
        let start = range.start - range.start % BLOCK;
        let blocks = self.take((range.end.next_multiple_of(BLOCK) - start) as usize);
        let mut filled = 0;
        while filled < blocks.len() && filled.is_multiple_of(BLOCK as usize) {
            match file.read_at(&mut blocks[filled..], start + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let within = |offset: u64| filled.min((offset - start) as usize);
        Ok(&blocks[within(range.start)..within(range.end)])
    }
}
