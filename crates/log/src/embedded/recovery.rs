//! Rebuilds the index from the segments, and tells a torn write from damage.
//!
//! A group is written only after the one before it was synced, so a crash can tear only the very last one. A bad group
//! is therefore damage if it lies in an older segment, if any group follows it, or if the mark says that it was synced.

use std::fs::File;
use std::path::Path;

use super::directory::Directory;
use super::disk::{self, BLOCK, Buffer, damaged, failure};
use super::format::{Entry, Header, Location, SEGMENT_HEADER};
use super::index::{Index, Stored};
use super::segment::Segment;
use crate::Error;

/// The index and the newest segment, or `None` for a new log. A log that is refused is left as it is.
pub(super) fn recover(directory: &Directory) -> Result<Option<(Index, Segment)>, Error> {
    let mark = directory.read_mark()?;
    let mut segments = directory.segments()?;
    if segments.last().copied().unwrap_or(0) < mark.segment {
        return Err(Error::Damaged(format!("the log file {} is missing", directory.segment(mark.segment).display())));
    }
    let Some(newest) = segments.pop() else { return Ok(None) };

    // The newest segment starts with a catalog, so it alone says which records should exist.
    let (mut index, mut buffer) = (Index::default(), Buffer::default());
    let path = directory.segment(newest);
    let scan = Scan::read(&path, newest, &mut buffer)?;
    let synced = if mark.segment == newest { mark.end } else { 0 };
    if (scan.end as u64) < synced || scan.header.has_group_in(scan.file, scan.end + 1..scan.written) {
        return Err(scan.damage(&path));
    }
    index.add_segment(newest);
    for (entry, location) in &scan.entries {
        let contradiction = || damaged(&path, location.start, "an entry contradicts the earlier ones");
        index.apply(entry, *location).ok_or_else(contradiction)?;
    }

    let mut buffer = Buffer::default();
    for &segment in segments.iter().rev() {
        add_older(&mut index, &directory.segment(segment), segment, &mut buffer)?;
    }
    if let Some((name, offset)) = index.lost() {
        return Err(Error::Damaged(format!(
            "the log in {} lacks position {offset} of partition {name}: a segment file is missing or was cut short",
            directory.path.display()
        )));
    }

    let torn = scan.written > scan.end;
    if torn {
        tracing::warn!("cutting an unfinished write off {} at offset {}", path.display(), scan.end);
    }
    let segment = Segment::resume(&path, scan.header, scan.catalog_end as u64, &scan.file[..scan.end], torn)?;
    directory.sync()?;
    Ok(Some((index, segment)))
}

fn add_older(index: &mut Index, path: &Path, segment: u32, buffer: &mut Buffer) -> Result<(), Error> {
    let scan = Scan::read(path, segment, buffer)?;
    if scan.written > scan.end {
        return Err(scan.damage(path));
    }
    index.add_segment(segment);
    for &(ref entry, location) in &scan.entries {
        if let Entry::Record { id, offset, .. } = *entry {
            index.found(Stored { id, offset, location });
        }
    }
    Ok(())
}

/// A segment, decoded up to the first group that is not intact.
struct Scan<'a> {
    file: &'a [u8],
    header: Header,
    entries: Vec<(Entry<'a>, Location)>,
    catalog_end: usize,
    /// The end of the intact groups.
    end: usize,
    /// Where decoding failed.
    fault: usize,
    /// The end of the bytes that are not zero.
    written: usize,
}

impl<'a> Scan<'a> {
    fn read(path: &Path, segment: u32, buffer: &'a mut Buffer) -> Result<Self, Error> {
        let file = disk::open(path, File::options().read(true))
            .and_then(|file| buffer.read(&file, 0..file.metadata()?.len()))
            .map_err(|cause| failure("read", path, &cause))?;
        let header = Header::decode(file).map_err(|why| damaged(path, 0, &why))?;
        if header.segment != segment {
            return Err(damaged(path, 0, &format!("it is segment {}, under another name", header.segment)));
        }
        // A segment gets its name only once its catalog is synced, so that group is never torn.
        let mut entries = Vec::new();
        let catalog_end = header
            .decode_group(file, SEGMENT_HEADER, &mut entries)
            .map_err(|fault| damaged(path, fault as u64, "its list of partitions fails its checksum"))?;
        let mut end = catalog_end;
        let fault = loop {
            match header.decode_group(file, end, &mut entries) {
                Ok(next) => end = next,
                Err(fault) => break fault,
            }
        };
        Ok(Self { file, header, entries, catalog_end, end, fault, written: without_zeros(file).len() })
    }

    fn damage(&self, path: &Path) -> Error {
        damaged(path, self.fault as u64, "data that had been synced is missing or fails its checksum")
    }
}

fn without_zeros(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_suffix(&[0; BLOCK as usize]) {
        bytes = rest;
    }
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}
