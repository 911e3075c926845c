//! The change feed: what a shard's records resolved to, until every link and every feed has passed them.
//!
//! Apply writes it beside the rows, under the shard time after each record. So every replica has the same, checkpoints
//! hold it, a split's children carry it on, and the log can be trimmed however far a reader is behind.

use bytes::Bytes;
use prost::Message;
use rocksdb::WriteBatch;
use seiwal_model::{FeedEntry, FeedState, LinkState, RowChange, Rows};

use crate::read::{Iter, Tier, View};
use crate::store::read_state;
use crate::{Error, Store, keys};

/// A stretch of the shard's own writes.
pub struct Written {
    pub link: LinkState,
    pub changes: Vec<RowChange>,
    /// They are all that the shard wrote up to this stamp, and it will never write below it.
    pub to: u64,
    /// Nothing up to this stamp is kept.
    pub trimmed: u64,
}

pub(crate) fn add(batch: &mut WriteBatch, feed: &mut FeedState, time: u64, entry: FeedEntry) {
    let entry = FeedEntry { offset: feed.bytes, ..entry }.encode_to_vec();
    (feed.bytes, feed.written) = (feed.bytes + entry.len() as u64, time);
    batch.put(keys::numbered(keys::FEED, time), entry);
}

/// Drops what was written up to `stamp`.
pub(crate) fn trim(batch: &mut WriteBatch, feed: &mut FeedState, stamp: u64) {
    if feed.trimmed < feed.written && feed.trimmed < stamp {
        batch.delete_range(keys::numbered(keys::FEED, feed.trimmed), keys::numbered(keys::FEED, stamp + 1));
    }
    feed.trimmed = feed.trimmed.max(stamp);
}

pub(crate) fn entries<'d>(view: &View<'d>, after: u64) -> Iter<'d> {
    let mut options = view.options();
    options.set_iterate_upper_bound([keys::FEED + 1]);
    options.fill_cache(false);
    let mut iter = view.db.raw_iterator_opt(options);
    iter.seek(keys::numbered(keys::FEED, after.saturating_add(1)));
    iter
}

pub(crate) fn entry_at(iter: &Iter<'_>) -> Result<Option<(u64, FeedEntry)>, Error> {
    let Some((key, value)) = iter.item() else { return Ok(iter.status().map(|()| None)?) };
    let stamp = key[1..].try_into().map_err(|_| Error::Damaged("a key of the change feed is malformed".to_owned()))?;
    Ok(Some((u64::from_be_bytes(stamp), FeedEntry::decode(Bytes::copy_from_slice(value))?)))
}

impl Store {
    /// The shard's own changes to `rows` after a stamp, in the order of their records, up to about `most_bytes`.
    pub fn written(&self, after: u64, rows: &Rows, most_bytes: usize) -> Result<Written, Error> {
        let snapshot = self.db.snapshot();
        let view = View { db: &self.db, snapshot: Some(&snapshot), tier: Tier::Disk };
        let state = read_state(&self.db, &view.options())?;
        let (link, trimmed) = (state.link.unwrap_or_default(), state.feed.unwrap_or_default().trimmed);
        let mut written = Written { link, changes: Vec::new(), to: state.time, trimmed };
        if written.link.written <= after {
            return Ok(written);
        }
        let (mut iter, mut bytes) = (entries(&view, after), 0);
        while let Some((stamp, entry)) = entry_at(&iter)? {
            bytes += iter.value().map_or(0, <[u8]>::len);
            written.changes.extend(entry.changes.into_iter().filter(|change| rows.contains(&change.row)));
            if bytes >= most_bytes {
                written.to = stamp;
                break;
            }
            iter.next();
        }
        Ok(written)
    }

    /// The size of the feed after a stamp, and the stamp of its oldest part; `None` if it is empty.
    pub fn backlog(&self, after: u64) -> Result<Option<(u64, u64)>, Error> {
        Ok(self.oldest_after(after)?.map(|(bytes, stamp, _)| (bytes, stamp)))
    }

    /// The same, with that part.
    pub(crate) fn oldest_after(&self, after: u64) -> Result<Option<(u64, u64, FeedEntry)>, Error> {
        let oldest = entry_at(&entries(&View::latest(&self.db, Tier::Disk), after))?;
        let end = self.state()?.feed.unwrap_or_default().bytes;
        Ok(oldest.map(|(stamp, entry)| (end.saturating_sub(entry.offset), stamp, entry)))
    }
}
