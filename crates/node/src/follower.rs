//! Keeps a state machine in step with a partition: the catalog with the control partition, a replica with its shard's.
//!
//! Whenever it reads the log it starts at the *anchor*, the last record applied, and compares that first. A log that
//! was recreated or lost its tail hands out the same positions again, and nothing else would show it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use seiwal_log::{AppendError, Bounds, Entry, Partition, Position, Reader};
use seiwal_model::{Cursor, Record, envelope};

use crate::Fault;
use crate::runtime::briefly;

/// How long to wait for a record that the log is known to hold.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How much is applied without giving other tasks a turn.
const STRETCH_BYTES: usize = 1 << 20;

pub(crate) trait Machine {
    type Effect: Send;

    fn cursor(&self) -> Cursor;

    /// Applies the record after the cursor, or fails and stays where it is. With `None` it stays too, and must be
    /// given the record again after [`prepare`](Self::prepare). If it may block, it does so [`briefly`].
    fn apply(&mut self, entry: &Entry, decoded: Option<&Record>) -> Result<Option<Self::Effect>, Fault>;

    /// Fetches what it lacks for that record. Dropping the future loses nothing.
    fn prepare(&mut self) -> impl Future<Output = Result<(), Fault>> + Send {
        async { Ok(()) }
    }

    /// Whether it wants no more records, so that catching up ends short of the log's end.
    fn has_ended(&self) -> bool {
        false
    }
}

/// A record on its way into the log, through as many attempts as it takes.
pub(crate) struct Submission<E> {
    record: Record,
    bytes: Bytes,
    may_have_landed: bool,
    /// What its first copy in the log did.
    effect: Option<E>,
}

impl<E> Submission<E> {
    pub(crate) fn new(record: Record) -> Self {
        Self { bytes: envelope::seal(&record), record, may_have_landed: false, effect: None }
    }

    /// Whether an attempt that failed could still take effect.
    pub(crate) fn may_have_landed(&self) -> bool {
        self.may_have_landed
    }
}

pub(crate) fn incarnation_bytes(partition: &dyn Partition) -> Bytes {
    Bytes::copy_from_slice(partition.incarnation().as_bytes())
}

pub(crate) fn position_of(cursor: &Cursor) -> Option<Position> {
    cursor.position.map(|position| Position(position.into()))
}

pub(crate) async fn next(reader: &mut dyn Reader) -> Result<Entry, Fault> {
    let silent = |_| Fault::Passing(format!("the log sent no record for {} s", READ_TIMEOUT.as_secs()));
    Ok(tokio::time::timeout(READ_TIMEOUT, reader.next()).await.map_err(silent)??)
}

/// Checks that the partition is safe to use, and still the one that was followed.
pub(crate) async fn check_incarnation(partition: &dyn Partition, expected: &[u8]) -> Result<(), Fault> {
    let found = partition.audit().await?;
    if found.as_bytes() != expected {
        let expected = uuid::Uuid::from_slice(expected).unwrap_or_default();
        return Err(Fault::Mismatch(format!("its log was recreated: the incarnation is {found}, not {expected}")));
    }
    Ok(())
}

/// A cursor at the end of `partition`, as if all that it holds had been applied.
pub(crate) async fn cursor_at_end(partition: &dyn Partition) -> Result<Cursor, Fault> {
    let Bounds { trimmed, last } = partition.bounds().await?;
    let checksum =
        if last > trimmed { envelope::checksum(&next(&mut *partition.read(last).await?).await?.bytes) } else { 0 };
    Ok(Cursor { incarnation: incarnation_bytes(partition), position: last.map(|last| last.0.into()), checksum })
}

struct Tail {
    reader: Box<dyn Reader>,
    /// Read, and not applied yet.
    ahead: VecDeque<Entry>,
    /// The last record that the machine has taken. A sealed one takes records without moving its cursor.
    reached: Option<Position>,
    /// The machine lacks something for the first record ahead.
    is_preparing: bool,
}

pub(crate) struct Follower<M> {
    pub(crate) partition: Arc<dyn Partition>,
    pub(crate) machine: M,
    /// At the record after the cursor. It is dropped after any fault, so that the anchor is compared again.
    tail: Option<Tail>,
    /// At its last look, the log was the one that it follows, but no longer had all that comes after the cursor.
    pub(crate) is_overtaken: bool,
    /// The record whose events were no longer to be had, if that was why.
    pub(crate) unreplayable: Option<Position>,
}

impl<M: Machine> Follower<M> {
    pub(crate) fn new(partition: Arc<dyn Partition>, machine: M) -> Self {
        Self { partition, machine, tail: None, is_overtaken: false, unreplayable: None }
    }

    /// See [`Reader::hurry`].
    pub(crate) fn hurry(&mut self, is_hurried: bool) {
        self.tail.iter_mut().for_each(|tail| tail.reader.hurry(is_hurried));
    }

    pub(crate) fn position(&self) -> Option<Position> {
        position_of(&self.machine.cursor())
    }

    pub(crate) fn is_tailing(&self) -> bool {
        self.tail.is_some()
    }

    /// For a partition's only writer, which can apply its records from memory.
    pub(crate) fn stop_tailing(&mut self) {
        self.tail = None;
    }

    /// Applies all that the log holds, and starts tailing it.
    pub(crate) async fn catch_up(&mut self) -> Result<(), Fault> {
        self.tail = None;
        let result = self.read_through(None, &mut |_, _| {}).await;
        // A trim may have come between the look at the bounds and the read.
        if result.as_ref().is_err_and(|fault| matches!(fault, Fault::OutOfRange(_))) {
            return self.read_through(None, &mut |_, _| {}).await;
        }
        result
    }

    /// Waits for records and applies them. Dropping the future loses none.
    pub(crate) async fn advance(&mut self) -> Result<(), Fault> {
        let Some(tail) = &mut self.tail else { return self.catch_up().await };
        tail.step(&mut self.machine, &mut |_, _| {}).await.inspect_err(|_| self.tail = None)
    }

    /// Makes one attempt to append a record and apply the log through it.
    pub(crate) async fn submit(&mut self, submission: &mut Submission<M::Effect>) -> Result<M::Effect, Fault> {
        let Submission { record, bytes, may_have_landed, effect } = submission;
        let watch = |effect: &mut Option<M::Effect>, entry: &Entry, found| {
            if entry.bytes == *bytes {
                effect.get_or_insert(found);
            }
        };
        if *may_have_landed {
            self.tail = None;
            self.read_through(None, &mut |entry, found| watch(effect, entry, found)).await?;
        }
        if effect.is_none() {
            let appended = self.partition.append(bytes.clone()).await;
            *may_have_landed |= !matches!(appended, Err(AppendError::Rejected(_)));
            let appended = appended.map_err(|(AppendError::Rejected(error) | AppendError::Unknown(error))| error)?;
            if self.tail.is_none() && appended.follows.is_some() && appended.follows == self.position() {
                let entry = Entry { position: appended.position, bytes: bytes.clone(), time_ms: None };
                if let Some(effect) = self.machine.apply(&entry, Some(record))? {
                    return Ok(effect);
                }
            }
            self.read_through(Some(appended.position), &mut |entry, found| watch(effect, entry, found)).await?;
        }
        effect.take().ok_or_else(|| {
            self.tail = None;
            Fault::Passing("the log lost a record just after acknowledging it".to_owned())
        })
    }

    /// Applies the log through `known`, and through its end too if it was not being tailed.
    async fn read_through(&mut self, known: Option<Position>, on_applied: Watcher<'_, M>) -> Result<(), Fault> {
        // Until it is through it does not count as tailing, even if this future is dropped.
        let (mut tail, last) = match self.tail.take() {
            Some(tail) => (tail, None),
            None => {
                let (reader, last) = self.resume().await?;
                (Tail { reader, ahead: VecDeque::new(), reached: self.position(), is_preparing: false }, last)
            }
        };
        while tail.reached < last.max(known) && !self.machine.has_ended() {
            if tail.ahead.is_empty() {
                tail.ahead.push_back(next(&mut *tail.reader).await?);
            }
            let stepped = tail.step(&mut self.machine, on_applied).await;
            if matches!(stepped, Err(Fault::Mismatch(_))) && tail.is_preparing {
                (self.is_overtaken, self.unreplayable) = (true, tail.ahead.front().map(|entry| entry.position));
            }
            stepped?;
            tokio::task::yield_now().await;
        }
        self.tail = Some(tail);
        Ok(())
    }

    /// Returns a reader at the record after the cursor, and the log's last position.
    async fn resume(&mut self) -> Result<(Box<dyn Reader>, Option<Position>), Fault> {
        let cursor = self.machine.cursor();
        (self.is_overtaken, self.unreplayable) = (false, None);
        check_incarnation(&*self.partition, &cursor.incarnation).await?;
        let applied = position_of(&cursor);
        let Bounds { trimmed, last } = self.partition.bounds().await?;
        // Never "the oldest record kept": the log may be trimmed before the reader opens.
        let first = applied.map_or(Position(0), |applied| Position(applied.0 + 1));
        if let Some(trimmed) = trimmed.filter(|&trimmed| Some(trimmed) > applied) {
            self.is_overtaken = true;
            return Err(Fault::Mismatch(format!("positions {first} to {trimmed} were trimmed from its log unapplied")));
        }
        let Some(anchor) = applied.filter(|_| applied > trimmed) else {
            return Ok((self.partition.read(Some(first)).await?, last));
        };
        if last < applied {
            return Err(Fault::Mismatch(format!("its log has lost its tail: it no longer reaches position {anchor}")));
        }
        let mut reader = self.partition.read(applied).await?;
        let entry = next(&mut *reader).await?;
        if entry.position != anchor || envelope::checksum(&entry.bytes) != cursor.checksum {
            return Err(Fault::Mismatch(format!("the record at position {anchor} of its log is not the one applied")));
        }
        Ok((reader, last))
    }
}

type Watcher<'w, M> = &'w mut (dyn FnMut(&Entry, <M as Machine>::Effect) + Send);

impl Tail {
    /// Applies the next record and those that have arrived behind it, in one stretch of blocking. Dropping the future
    /// loses none.
    async fn step<M: Machine>(&mut self, machine: &mut M, on_applied: Watcher<'_, M>) -> Result<(), Fault> {
        let mut result = Ok(());
        if self.is_preparing {
            machine.prepare().await?;
            self.is_preparing = false;
        } else {
            if self.ahead.is_empty() {
                self.ahead.push_back(self.reader.next().await?);
            }
            let mut bytes = self.ahead[0].bytes.len();
            while bytes < STRETCH_BYTES
                && result.is_ok()
                && let Some(next) = self.reader.next().now_or_never()
            {
                bytes += next.as_ref().map_or(0, |entry| entry.bytes.len() + 1024);
                result = next.map(|entry| self.ahead.push_back(entry));
            }
        }
        briefly(|| {
            while let Some(entry) = self.ahead.front() {
                let Some(effect) = machine.apply(entry, None)? else {
                    self.is_preparing = true;
                    break;
                };
                on_applied(entry, effect);
                self.reached = self.ahead.pop_front().map(|entry| entry.position);
            }
            Ok(result?)
        })
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use seiwal_log::{Appended, EmbeddedLog, Error, Incarnation, Log};

    use super::*;

    /// Is trimmed just after it has told its bounds.
    struct Racing(Arc<dyn Partition>);

    #[async_trait]
    impl Partition for Racing {
        fn incarnation(&self) -> Incarnation {
            self.0.incarnation()
        }
        fn max_record_bytes(&self) -> usize {
            self.0.max_record_bytes()
        }
        async fn append(&self, record: Bytes) -> Result<Appended, AppendError> {
            self.0.append(record).await
        }
        async fn bounds(&self) -> Result<Bounds, Error> {
            let bounds = self.0.bounds().await?;
            self.trim(bounds.last.unwrap()).await.map(|()| bounds)
        }
        async fn read(&self, from: Option<Position>) -> Result<Box<dyn Reader>, Error> {
            self.0.read(from).await
        }
        async fn trim(&self, keep: Position) -> Result<(), Error> {
            self.0.trim(keep).await
        }
        async fn audit(&self) -> Result<Incarnation, Error> {
            self.0.audit().await
        }
    }

    impl Machine for Cursor {
        type Effect = ();

        fn cursor(&self) -> Cursor {
            self.clone()
        }
        fn apply(&mut self, entry: &Entry, _: Option<&Record>) -> Result<Option<()>, Fault> {
            self.position = Some(entry.position.0.into());
            Ok(Some(()))
        }
    }

    #[tokio::test]
    async fn a_new_follower_does_not_skip_what_is_trimmed_while_it_starts() {
        let dir = tempfile::tempdir().unwrap();
        let partition = EmbeddedLog::open(dir.path()).unwrap().create("p").await.unwrap();
        for record in ["one", "two"] {
            partition.append(record.into()).await.unwrap();
        }
        let cursor = Cursor { incarnation: incarnation_bytes(&*partition), ..Cursor::default() };
        let mut follower = Follower::new(Arc::new(Racing(partition)), cursor);
        assert!(follower.catch_up().await.is_err() && follower.is_overtaken);
        assert_eq!(follower.position(), None);
    }
}
