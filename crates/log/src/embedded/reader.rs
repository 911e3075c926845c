//! Reads records back from the segments.

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::Shared;
use super::directory::segment_path;
use super::disk::{self, Buffer, damaged, failure};
use super::format::{self, PartitionId};
use super::index::Stored;
use crate::contract::position;
use crate::{Entry, Error, Reader};

/// A reader fetches this much at a time, plus one record.
const READ_AHEAD: u64 = 2 << 20;

/// Records that lie at most this far apart are fetched with one read.
const MAX_GAP: u64 = 32 << 10;

pub(super) struct EmbeddedReader {
    shared: Arc<Shared>,
    name: Arc<str>,
    id: PartitionId,
    /// The offset of the first record in `fetched`.
    next: u64,
    fetched: VecDeque<Bytes>,
}

impl EmbeddedReader {
    pub(super) fn new(shared: Arc<Shared>, name: Arc<str>, id: PartitionId, next: u64) -> Self {
        Self { shared, name, id, next, fetched: VecDeque::new() }
    }

    /// The records to fetch next, as soon as there are any.
    async fn upcoming(&self) -> Result<Vec<Stored>, Error> {
        loop {
            let changed = {
                let index = self.shared.index.lock();
                let partition = index.get(self.id, &self.name)?;
                partition.extent().start(Some(position(self.next)))?;
                let mut bytes = 0;
                let fits = |record: &Stored| {
                    let before = bytes;
                    bytes += u64::from(record.location.len);
                    before < READ_AHEAD
                };
                let records: Vec<_> = partition.records(self.next).take_while(fits).collect();
                if !records.is_empty() {
                    return Ok(records);
                }
                // Made under the lock, so it misses no change.
                partition.changed.clone().notified_owned()
            };
            changed.await;
        }
    }
}

#[async_trait]
impl Reader for EmbeddedReader {
    async fn next(&mut self) -> Result<Entry, Error> {
        loop {
            if let Some(bytes) = self.fetched.pop_front() {
                self.next += 1;
                return Ok(Entry { position: position(self.next - 1), bytes, time_ms: None });
            }
            let records: Arc<[Stored]> = self.upcoming().await?.into();
            let (dir, wanted) = (self.shared.dir.clone(), records.clone());
            let (fetched, outcome) = crate::task::blocking(move || {
                let mut fetched = Vec::new();
                let outcome = fetch(&dir, &wanted, &mut fetched);
                Ok((fetched, outcome))
            })
            .await?;
            // The good records before a bad one come first. And a segment may just have been reclaimed, in which case
            // the index has the new place.
            if let Err(error) = outcome
                && fetched.is_empty()
                && self.upcoming().await?[0] == records[0]
            {
                return Err(error);
            }
            self.fetched = fetched.into();
        }
    }
}

/// Reads and verifies `records`, adding each to `out`, until one fails.
pub(super) fn fetch(dir: &Path, records: &[Stored], out: &mut Vec<Bytes>) -> Result<(), Error> {
    let mut buffer = Buffer::default();
    for neighbours in records.chunk_by(|a, b| a.location.segment == b.location.segment) {
        let path = segment_path(dir, neighbours[0].location.segment);
        let unreadable = |cause| failure("read", &path, &cause);
        let file = disk::open(&path, File::options().read(true)).map_err(unreadable)?;
        let close = |Stored { location: a, .. }: &Stored, Stored { location: b, .. }: &Stored| {
            (a.end()..=a.end() + MAX_GAP).contains(&b.start) && a.start / READ_AHEAD == b.start / READ_AHEAD
        };
        for run in neighbours.chunk_by(close) {
            let start = run[0].location.start;
            let span = buffer.read(&file, start..run[run.len() - 1].location.end()).map_err(unreadable)?;
            for record in run {
                match span.get((record.location.start - start) as usize..).and_then(format::Entry::decode) {
                    Some(format::Entry::Record { id, offset, bytes }) if (id, offset) == (record.id, record.offset) => {
                        out.push(Bytes::copy_from_slice(bytes));
                    }
                    _ => return Err(damaged(&path, record.location.start, "a record fails its checksum")),
                }
            }
        }
    }
    Ok(())
}
