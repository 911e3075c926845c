//! When rows must be sent to a sink again, because a cell in them expires. A row has one reminder for each feed.
//!
//! Expiry makes no change, and compaction leaves no trace of an expired row. So whoever reads a row's image notes when that
//! will be out of date, and the shard logs the note. When it is due, a logged errand turns it into an entry of the change feed.

use bytes::Bytes;
use rocksdb::WriteBatch;
use seiwal_model::{FeedState, Reminder};

use crate::read::{Iter, Tier, View};
use crate::{Db, Error, Store, keys};

/// How many one errand takes.
const MOST_TAKEN: usize = 10_000;

/// Whether the row has a reminder for that time or an earlier one.
pub(crate) fn has(view: &View<'_>, feed: u64, Reminder { row, at_ms }: &Reminder) -> Result<bool, Error> {
    let known = view.db.get_pinned_opt(keys::reminded(feed, row), &view.options())?;
    Ok(known.is_some_and(|known| *known <= at_ms.to_be_bytes()[..]))
}

pub(crate) fn add(batch: &mut WriteBatch, feed: u64, Reminder { row, at_ms }: &Reminder, now_ms: u64) {
    let at_ms = now_ms.max(*at_ms);
    batch.put(keys::reminded(feed, row), at_ms.to_be_bytes());
    batch.put(keys::reminder(feed, at_ms, row), []);
}

/// Those for times before `now_ms`. It starts past the many that have been deleted.
fn due<'d>(db: &'d Db, state: &FeedState, feed: u64, now_ms: u64) -> Iter<'d> {
    let mut options = View::latest(db, Tier::Disk).options();
    options.set_iterate_upper_bound(keys::reminder(feed, now_ms, &[]));
    let mut iter = db.raw_iterator_opt(options);
    iter.seek(keys::reminder(feed, state.reminded_ms.get(&feed).map_or(0, |&ms| ms.min(now_ms)), &[]));
    iter
}

/// Deletes reminders that are due, and returns their rows.
pub(crate) fn take(
    db: &Db,
    batch: &mut WriteBatch,
    state: &mut FeedState,
    feed: u64,
    now_ms: u64,
) -> Result<Vec<Bytes>, Error> {
    let (mut iter, mut rows) = (due(db, state, feed, now_ms), Vec::new());
    while let Some(key) = iter.key().filter(|_| rows.len() < MOST_TAKEN) {
        let (at_ms, row) =
            keys::reminder_of(key).ok_or_else(|| Error::Damaged("a reminder's key is malformed".to_owned()))?;
        batch.delete(key);
        batch.delete(keys::reminded(feed, row));
        state.reminded_ms.insert(feed, at_ms);
        rows.push(Bytes::copy_from_slice(row));
        iter.next();
    }
    Ok(iter.status().map(|()| rows)?)
}

impl Store {
    pub fn has_due_reminder(&self, feed: u64, clock_ms: u64) -> Result<bool, Error> {
        let iter = due(&self.db, &self.state()?.feed.unwrap_or_default(), feed, self.now(clock_ms).ms() as u64);
        Ok(iter.status().map(|()| iter.valid())?)
    }
}
