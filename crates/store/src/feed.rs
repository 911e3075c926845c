//! The change feed: what a shard's own writes resolved to, record by record, until every cursor has passed them.
//!
//! Apply writes it beside the rows, under the shard time after each record. So every replica has the same, checkpoints
//! hold it, a split's children carry it on, and the log can be trimmed however far a reader is behind.

use bytes::Bytes;
use prost::Message;
use rocksdb::WriteBatch;
use seiwal_model::{FeedEntry, LinkState, RowChange, Rows};

use crate::read::{Iter, Tier, View};
use crate::store::read_state;
use crate::{Error, Store, keys};

/// A stretch of the feed.
pub struct Feed {
    pub link: LinkState,
    pub changes: Vec<RowChange>,
    /// They are all that the shard wrote up to this stamp, and it will never write below it.
    pub to: u64,
}

pub(crate) fn add(batch: &mut WriteBatch, link: &mut LinkState, time: u64, changes: Vec<RowChange>) {
    let entry = FeedEntry { offset: link.fed_bytes, changes }.encode_to_vec();
    link.fed_bytes += entry.len() as u64;
    batch.put(keys::numbered(keys::FEED, time), entry);
}

/// Drops what was written up to `stamp`.
pub(crate) fn trim(batch: &mut WriteBatch, link: &mut LinkState, stamp: u64) {
    if link.trimmed < link.written && link.trimmed < stamp {
        batch.delete_range(keys::numbered(keys::FEED, link.trimmed), keys::numbered(keys::FEED, stamp + 1));
    }
    link.trimmed = link.trimmed.max(stamp);
}

fn entries<'d>(view: &View<'d>, after: u64) -> Iter<'d> {
    let mut options = view.options();
    options.set_iterate_upper_bound([keys::FEED + 1]);
    options.fill_cache(false);
    let mut iter = view.db.raw_iterator_opt(options);
    iter.seek(keys::numbered(keys::FEED, after.saturating_add(1)));
    iter
}

fn entry_at(iter: &Iter<'_>) -> Result<Option<(u64, FeedEntry)>, Error> {
    let Some((key, value)) = iter.item() else { return Ok(iter.status().map(|()| None)?) };
    let stamp = key[1..].try_into().map_err(|_| Error::Damaged("a key of the change feed is malformed".to_owned()))?;
    Ok(Some((u64::from_be_bytes(stamp), FeedEntry::decode(Bytes::copy_from_slice(value))?)))
}

impl Store {
    /// The changes to `rows` after a stamp, in the order of their records, up to about `most_bytes`. They are whole only
    /// if the feed has not been trimmed past that stamp.
    pub fn feed(&self, after: u64, rows: &Rows, most_bytes: usize) -> Result<Feed, Error> {
        let snapshot = self.db.snapshot();
        let view = View { db: &self.db, snapshot: Some(&snapshot), tier: Tier::Disk };
        let state = read_state(&self.db, &view.options())?;
        let mut feed = Feed { link: state.link.unwrap_or_default(), changes: Vec::new(), to: state.time };
        if feed.link.written <= after {
            return Ok(feed);
        }
        let (mut iter, mut bytes) = (entries(&view, after), 0);
        while let Some((stamp, entry)) = entry_at(&iter)? {
            bytes += iter.value().map_or(0, <[u8]>::len);
            feed.changes.extend(entry.changes.into_iter().filter(|change| rows.contains(&change.row)));
            if bytes >= most_bytes {
                feed.to = stamp;
                break;
            }
            iter.next();
        }
        Ok(feed)
    }

    /// The size of the feed after a stamp, and the stamp of its oldest part; `None` if it is empty.
    pub fn backlog(&self, after: u64) -> Result<Option<(u64, u64)>, Error> {
        let oldest = entry_at(&entries(&View::latest(&self.db, Tier::Disk), after))?;
        let end = self.state()?.link.unwrap_or_default().fed_bytes;
        Ok(oldest.map(|(stamp, entry)| (end.saturating_sub(entry.offset), stamp)))
    }
}
