//! Applies what comes of feeds: their cursors, and the rows that they set aside. It trims the change feed.

use std::collections::BTreeMap;

use prost::Message;
use seiwal_model::{FeedCursor, FeedErrand, FeedPosition, FeedState, Linkage, Retry, Rows, Schema, Stamp};

use super::Staged;
use super::draft::Draft;
use crate::cursors::read_cursor;
use crate::{Db, Error, feed, keys, reminders};

/// In place of a feed's id.
pub(crate) const WATCH: u64 = 0;
/// How long changes are recorded after a watcher has asked, and how far behind it may be when one asks again.
const WATCH_MS: u64 = 60_000;
const WATCH_LAG_MS: u64 = 30_000;

/// Makes the state follow the feeds of a schema that is being applied.
pub(super) fn follow(staged: &mut Staged, schema: &Schema) {
    let Staged { state, batch, .. } = staged;
    let feed = state.feed.get_or_insert_default();
    // The target of a one-way link can never be promoted to run them.
    let can_run = schema.linkage.as_ref().is_none_or(|linkage| linkage.own().sends());
    let mut old = std::mem::take(&mut feed.holds);
    let ids =
        schema.feeds.iter().filter(|_| can_run).map(|one| one.id).chain(old.contains_key(&WATCH).then_some(WATCH));
    for id in ids.collect::<Vec<_>>() {
        feed.holds.insert(id, old.remove(&id).unwrap_or(feed.trimmed));
    }
    for id in old.into_keys() {
        feed.seeds.remove(&id);
        feed.reminded_ms.remove(&id);
        batch.delete(keys::numbered(keys::CURSOR, id));
        batch.delete_range(keys::refused(id, &[]), keys::listed(id, keys::List::End, &[]));
    }
    trim(staged, schema.linkage.as_ref());
}

/// Drops the changes that every partner and every feed has.
pub(super) fn trim(Staged { state, batch, .. }: &mut Staged, linkage: Option<&Linkage>) {
    let Some(feed) = &mut state.feed else { return };
    let cursor = |id| state.link.as_ref().and_then(|link| link.cursors.get(&id)).map_or(0, |cursor| cursor.stamp);
    let partners = linkage.into_iter().flat_map(Linkage::receivers).map(|partner| cursor(partner.id));
    let passed = partners.chain(feed.holds.values().copied()).min();
    feed::trim(batch, feed, passed.unwrap_or(state.time));
    state.feed.take_if(|_| passed.is_none());
}

/// Ends a watch that nobody has renewed.
pub(super) fn expire(staged: &mut Staged, linkage: Option<&Linkage>) {
    let now_ms = Stamp(staged.state.time).ms() as u64;
    let lapsed = staged.state.feed.as_mut().filter(|feed| feed.watched_until < now_ms);
    if lapsed.and_then(|feed| feed.holds.remove(&WATCH)).is_some() {
        trim(staged, linkage);
    }
}

/// Returns false if the shard keeps nothing for that feed. `rows` are the shard's.
pub(super) fn run(staged: &mut Staged, draft: &mut Draft<'_>, errand: &FeedErrand, rows: &Rows) -> Result<bool, Error> {
    let Staged { state, batch, .. } = staged;
    if errand.feed == WATCH {
        let (feed, now_ms) = (state.feed.get_or_insert_default(), draft.time.ms() as u64);
        let hold = feed.holds.entry(WATCH).or_insert(state.time);
        *hold = Stamp::from_ms(now_ms.saturating_sub(WATCH_LAG_MS)).0.max(*hold);
        feed.watched_until = now_ms + WATCH_MS;
    }
    let Some(feed) = &mut state.feed else { return Ok(false) };
    let Some(hold) = feed.holds.get_mut(&errand.feed) else { return Ok(false) };
    if let Some(cursor) = &errand.cursor {
        let least = cursor.passed.iter().chain(&cursor.kept).map(|position| position.least_read(rows)).min();
        *hold = least.unwrap_or(0).min(state.time).max(*hold);
        batch.put(keys::numbered(keys::CURSOR, errand.feed), cursor.encode_to_vec());
    }
    for refused in &errand.refused {
        batch.put(keys::refused(errand.feed, &refused.row), &refused.reason);
    }
    for row in &errand.retries {
        batch.delete(keys::refused(errand.feed, row));
        draft.retries.push(Retry { feed: errand.feed, row: row.clone(), is_expiry: false });
    }
    let now_ms = draft.time.ms() as u64;
    if errand.reminds {
        let due = reminders::take(draft.view.db, batch, feed, errand.feed, now_ms)?;
        draft.retries.extend(due.into_iter().map(|row| Retry { feed: errand.feed, row, is_expiry: true }));
    }
    errand.reminders.iter().for_each(|reminder| reminders::add(batch, errand.feed, reminder, now_ms));
    trim(staged, draft.layout.linkage());
    Ok(true)
}

/// Takes note that rows have been seeded as of `stamp`.
pub(super) fn seed(feed: &mut FeedState, stamp: u64) {
    for &id in feed.holds.keys().filter(|&&id| id != WATCH) {
        let seed = feed.seeds.entry(id).or_default();
        *seed = stamp.max(*seed);
    }
}

/// Takes note of how far the home's feeds have come in `shipped`, so that this cluster could carry them on.
pub(super) fn hear(
    db: &Db,
    staged: &mut Staged,
    linkage: &Linkage,
    positions: &BTreeMap<u64, FeedPosition>,
    shipped: &Rows,
    rows: &Rows,
) -> Result<(), Error> {
    let Staged { state, batch, .. } = staged;
    for (&id, position) in positions {
        let Some(hold) = state.feed.as_mut().and_then(|feed| feed.holds.get_mut(&id)) else { continue };
        let mut known = FeedPosition { read: None, reader: String::new(), ..read_cursor(db, id)?.safe() };
        known.absorb(shipped, position);
        // A change is stored at a shard time that is no less than its stamp.
        let origins = linkage.origins().map(|origin| origin.id).chain([linkage.me]);
        let least = origins.map(|origin| known.least_heard(origin, rows)).min();
        *hold = least.unwrap_or(0).min(state.time).max(*hold);
        batch.put(keys::numbered(keys::CURSOR, id), FeedCursor { passed: Some(known), kept: None }.encode_to_vec());
    }
    trim(staged, Some(linkage));
    Ok(())
}
