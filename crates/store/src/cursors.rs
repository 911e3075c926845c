//! How far each feed has come in a shard, and the rows that it has set aside.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use seiwal_model::{FeedCall, FeedCursor, FeedPosition, FeedStanding, Position, Refusals, RefusedRow, Rows};

use crate::apply::WATCH;
use crate::{Db, Error, Store, keys};

/// How many rows that are set aside one answer lists, and counts.
const MOST_LISTED: usize = 1000;
const MOST_COUNTED: u64 = 100_000;

pub(crate) fn read_cursor(db: &Db, feed: u64) -> Result<FeedCursor, Error> {
    let stored = db.get_pinned(keys::numbered(keys::CURSOR, feed))?;
    Ok(stored.map(|value| FeedCursor::decode(&*value)).transpose()?.unwrap_or_default())
}

impl Store {
    /// Where each feed could safely start.
    pub fn feed_positions(&self) -> Result<BTreeMap<u64, FeedPosition>, Error> {
        let feeds = self.state()?.feed.unwrap_or_default().holds.into_keys().filter(|&feed| feed != WATCH);
        feeds.map(|feed| Ok((feed, read_cursor(&self.db, feed)?.safe()))).collect()
    }

    /// Whether a read of `rows` from that position would find anything.
    pub fn has_changes(&self, position: &FeedPosition, rows: &Rows) -> Result<bool, Error> {
        let feed = self.state()?.feed.unwrap_or_default();
        let is_unread = |&hold: &u64| feed.written > hold.max(position.least_read(rows));
        Ok(position.unfilled(rows).is_some() || feed.holds.get(&position.feed).is_none_or(is_unread))
    }

    /// `rows` are the shard's.
    pub fn feed_standing(&self, call: &FeedCall, rows: &Rows) -> Result<FeedStanding, Error> {
        let (cursor, state) = (read_cursor(&self.db, call.feed)?, self.state()?);
        let (feed, passed) = (state.feed.unwrap_or_default(), cursor.passed.clone().unwrap_or_default());
        let after = feed.holds.get(&call.feed).map_or(u64::MAX, |&hold| hold.max(passed.least_read(rows)));
        let is_filled = passed.unfilled(rows).is_none();
        let mut standing = FeedStanding { cursor: Some(cursor), is_filled, ..FeedStanding::default() };
        if let Some((bytes, stamp, entry)) = self.oldest_after(after)? {
            let is_own = state.cursor.is_some_and(|cursor| cursor.incarnation == entry.incarnation);
            standing.next = Some(entry.position.filter(|_| is_own).unwrap_or(Position::from(0)));
            (standing.bytes, standing.oldest) = (bytes, stamp);
        }
        if let Some(from) = &call.refused_from {
            let rows = Rows { start: from.max(&rows.start).clone(), ..rows.clone() };
            standing.refusals = Some(self.refusals(call.feed, &rows)?);
        }
        Ok(standing)
    }

    fn refusals(&self, feed: u64, rows: &Rows) -> Result<Refusals, Error> {
        let mut options = rocksdb::ReadOptions::default();
        options.set_iterate_upper_bound(match rows.end.is_empty() {
            true => keys::reminded(feed, &[]),
            false => keys::refused(feed, &rows.end),
        });
        let (mut iter, mut refusals) = (self.db.raw_iterator_opt(options), Refusals::default());
        let prefix = keys::refused(feed, &[]).len();
        iter.seek(keys::refused(feed, &rows.start));
        while let Some((key, reason)) = iter.item().filter(|_| refusals.count < MOST_COUNTED) {
            if refusals.rows.len() < MOST_LISTED {
                let reason = String::from_utf8_lossy(reason).into_owned();
                refusals.rows.push(RefusedRow { row: Bytes::copy_from_slice(&key[prefix..]), reason });
            }
            refusals.count += 1;
            iter.next();
        }
        Ok(iter.status().map(|()| refusals)?)
    }
}
