//! The one thread that changes the log: it commits groups, starts segments and reclaims them.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::directory::Directory;
use super::disk::failure;
use super::format::{Entry, PartitionId, partition_id};
use super::index::Index;
use super::segment::{Purpose, Segment};
use super::{EmbeddedOptions, reader, recovery};
use crate::{AppendError, Error, Incarnation, Position};

/// A group takes no more appends once it is this large.
const GROUP_BYTES: usize = 4 << 20;

/// A segment is reclaimed when less than one part in this many is live. That bounds both the disk that trimmed records
/// take, and the bytes copied for each byte appended.
const SPARSE: u64 = 8;

pub(super) type Reply<T> = oneshot::Sender<Result<T, AppendError>>;

pub(super) enum Request {
    Append(Append),
    Create { name: String, reply: Reply<Incarnation> },
    Trim { name: Arc<str>, id: PartitionId, keep: Position, reply: Reply<()> },
    Delete { name: String, reply: Reply<()> },
}

pub(super) struct Append {
    pub(super) name: Arc<str>,
    pub(super) id: PartitionId,
    pub(super) record: Bytes,
    pub(super) reply: Reply<u64>,
}

pub(super) struct Writer {
    segment: Segment,
    pub(super) index: Arc<Mutex<Index>>,
    segment_bytes: u64,
    /// The segments that wait to be reclaimed, the next one last.
    sparse: Vec<u32>,
    /// Why the log takes no more writes.
    stopped: Option<Error>,
    pub(super) directory: Directory,
}

impl Writer {
    pub(super) fn open(directory: Directory, options: &EmbeddedOptions) -> Result<Self, Error> {
        // A draft is never part of the log, and one that is left is overwritten.
        let _ = fs::remove_file(directory.draft());
        let (index, segment) = match recovery::recover(&directory)? {
            Some(recovered) => recovered,
            None => {
                let mut index = Index::default();
                start_segment(&directory, 1, &[]).map_err(cause).map(|segment| {
                    index.add_segment(1);
                    (index, segment)
                })?
            }
        };
        let (index, segment_bytes) = (Arc::new(Mutex::new(index)), options.segment_bytes);
        let mut writer = Self { segment, index, segment_bytes, sparse: Vec::new(), stopped: None, directory };
        writer.directory.write_mark(writer.segment.mark());
        writer.find_sparse();
        Ok(writer)
    }

    /// Serves requests until every sender is gone. Reclaiming takes turns with them, a segment at a time.
    pub(super) fn run(mut self, requests: &Receiver<Request>) {
        let mut appends = Vec::new();
        loop {
            let first = match requests.try_recv() {
                Ok(request) => Some(request),
                Err(TryRecvError::Empty) if self.sparse.is_empty() => requests.recv().ok(),
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => break,
            };
            let mut bytes = 0;
            for request in first.into_iter().chain(requests.try_iter()) {
                // A caller that has gone away needs no reply.
                match request {
                    Request::Append(append) => {
                        bytes += append.record.len();
                        appends.push(append);
                        if bytes < GROUP_BYTES {
                            continue;
                        }
                    }
                    Request::Create { name, reply } => drop(reply.send(self.create(&name))),
                    Request::Trim { name, id, keep, reply } => drop(reply.send(self.trim(&name, id, keep))),
                    Request::Delete { name, reply } => drop(reply.send(self.delete(&name))),
                }
                break;
            }
            self.append(&mut appends);
            if let Some(segment) = self.sparse.pop()
                && let Err(error) = self.reclaim(segment)
            {
                tracing::warn!("cannot reclaim {} yet: {error}", self.directory.segment(segment).display());
            }
            self.directory.write_mark(self.segment.mark());
        }
        self.directory.sync_mark();
    }

    /// Commits `appends` as one group and answers each.
    fn append(&mut self, appends: &mut Vec<Append>) {
        let mut offsets = Vec::with_capacity(appends.len());
        let mut entries = Vec::with_capacity(appends.len());
        let mut ends = HashMap::new();
        let index = self.index.lock();
        for Append { name, id, record, .. } in appends.iter() {
            offsets.push(index.get(*id, name).map(|partition| {
                let offset = *ends.entry(id).and_modify(|last| *last += 1).or_insert(partition.extent().kept.end);
                entries.push(Entry::Record { id: *id, offset, bytes: record });
                offset
            }));
        }
        drop(index);
        let outcome = self.commit(&entries, Purpose::Store);
        for (append, offset) in appends.drain(..).zip(offsets) {
            let offset = offset.map_err(AppendError::Rejected);
            let _ = append.reply.send(offset.and_then(|offset| outcome.clone().map(|()| offset)));
        }
    }

    fn create(&mut self, name: &str) -> Result<Incarnation, AppendError> {
        if let Ok(partition) = self.index.lock().named(name) {
            return Ok(partition.incarnation);
        }
        let incarnation = Incarnation::new_v4();
        self.commit(&[Entry::Partition { name, incarnation, kept: 0..0 }], Purpose::Store)?;
        Ok(incarnation)
    }

    fn trim(&mut self, name: &str, id: PartitionId, keep: Position) -> Result<(), AppendError> {
        let keep = self.index.lock().get(id, name).and_then(|partition| partition.extent().trim(keep));
        if let Some(keep) = keep.map_err(AppendError::Rejected)? {
            self.commit(&[Entry::Trim { id, keep }], Purpose::FreeSpace)?;
        }
        self.find_sparse();
        Ok(())
    }

    fn delete(&mut self, name: &str) -> Result<(), AppendError> {
        let Ok(id) = self.index.lock().named(name).map(|partition| partition_id(partition.incarnation)) else {
            return Ok(());
        };
        self.commit(&[Entry::Delete { id }], Purpose::FreeSpace)?;
        self.find_sparse();
        Ok(())
    }

    /// Makes `entries` durable, all or none, and then visible.
    fn commit(&mut self, entries: &[Entry], purpose: Purpose) -> Result<(), AppendError> {
        if entries.is_empty() {
            return Ok(());
        }
        self.check_running()?;
        if self.segment.used() >= self.segment_bytes
            && let Err(error) = self.roll()
        {
            // Without room for a new segment, the reserve of this one is the way to make some.
            self.check_running()?;
            if purpose == Purpose::Store {
                return Err(AppendError::Rejected(cause(error)));
            }
        }
        let locations = self.segment.commit(entries, purpose).inspect_err(|error| self.stop_if_in_doubt(error))?;
        let mut index = self.index.lock();
        for (entry, location) in entries.iter().zip(locations) {
            index.apply(entry, location).expect("entries are checked against the index before they are written");
        }
        Ok(())
    }

    fn check_running(&self) -> Result<(), AppendError> {
        self.stopped.clone().map_or(Ok(()), |why| Err(AppendError::Rejected(why)))
    }

    fn stop_if_in_doubt(&mut self, error: &AppendError) {
        if let AppendError::Unknown(cause) = error {
            let why = Error::Unavailable(format!("the log takes no writes until it is opened again: {cause}"));
            tracing::error!("{why}");
            self.stopped = Some(why);
        }
    }

    fn roll(&mut self) -> Result<(), AppendError> {
        let partitions: Vec<_> =
            self.index.lock().partitions().map(|p| (p.name.clone(), p.incarnation, p.extent().kept)).collect();
        let catalog: Vec<_> = partitions
            .iter()
            .map(|(name, incarnation, kept)| Entry::Partition { name, incarnation: *incarnation, kept: kept.clone() })
            .collect();
        let exhausted = || AppendError::Rejected(Error::Unavailable("the log has run out of segment numbers".into()));
        let number = self.segment.mark().segment.checked_add(1).ok_or_else(exhausted)?;
        self.segment = start_segment(&self.directory, number, &catalog).inspect_err(|e| self.stop_if_in_doubt(e))?;
        self.index.lock().add_segment(number);
        self.find_sparse();
        Ok(())
    }

    fn find_sparse(&mut self) {
        self.sparse = self.index.lock().sparse_segments(self.segment_bytes.div_ceil(SPARSE));
    }

    /// Copies a segment's live records forward and removes it. A crash in between leaves both, and the copies count.
    fn reclaim(&mut self, segment: u32) -> Result<(), Error> {
        let records = self.index.lock().records_in(segment);
        let mut contents = Vec::with_capacity(records.len());
        reader::fetch(&self.directory.path, &records, &mut contents)?;
        let copies: Vec<_> = records
            .iter()
            .zip(&contents)
            .map(|(record, bytes)| Entry::Record { id: record.id, offset: record.offset, bytes })
            .collect();
        self.commit(&copies, Purpose::FreeSpace).map_err(cause)?;
        let path = self.directory.segment(segment);
        fs::remove_file(&path).map_err(|cause| failure("remove", &path, &cause))?;
        self.index.lock().remove_segment(segment);
        self.sparse.retain(|&other| other != segment);
        Ok(())
    }
}

/// Adds a segment to the directory. After [`AppendError::Unknown`] it may or may not be the newest one after a crash,
/// so neither it nor its predecessor may be written to.
fn start_segment(directory: &Directory, number: u32, catalog: &[Entry]) -> Result<Segment, AppendError> {
    let (draft, path) = (directory.draft(), directory.segment(number));
    let mut segment = Segment::create(draft.clone(), number, catalog).map_err(|error| {
        let _ = fs::remove_file(&draft);
        AppendError::Rejected(error)
    })?;
    fs::rename(&draft, &path).map_err(|cause| {
        let error = failure("create", &path, &cause);
        if super::disk::is_full(&cause) { AppendError::Rejected(error) } else { AppendError::Unknown(error) }
    })?;
    directory.sync().map_err(AppendError::Unknown)?;
    segment.path = path;
    Ok(segment)
}

pub(super) fn cause((AppendError::Rejected(error) | AppendError::Unknown(error)): AppendError) -> Error {
    error
}
