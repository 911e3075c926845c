//! Reads the change feed and the rows for a sink, from one snapshot.
//!
//! A backfill reads rows only from a snapshot up to which the feed has been read too. A change to a row that has yet to be
//! backfilled makes no event, since the backfill will show it; any later one does. So the two join without a gap or a
//! repeat. Every change makes an image, because a sink may hold more than its position says.

mod images;

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashSet;
use seiwal_model::changes_call::{Column, Form};
use seiwal_model::edit::Kind;
use seiwal_model::row_event::Op;
use seiwal_model::{
    Changes, ChangesCall, FedCell, FeedEntry, FeedPosition, Progress, RefusedRow, Reminder, RowChange, RowEvent, Rows,
    Stamp,
};

use self::images::{Depth, Imager, MOST_IMAGE_BYTES};
use crate::apply::WATCH;
use crate::feed::{entries, entry_at};
use crate::layout::{Family, Layout};
use crate::packed::{Entry, Packed};
use crate::read::{Iter, Tier, View};
use crate::split::span;
use crate::store::read_state;
use crate::{Error, Store, keys, reminders};

/// What an event or a cell takes in memory beside its bytes.
const OVERHEAD: usize = 96;
/// One record can touch many large rows. Past this much, the rest of them wait for the next read.
const MOST_ENTRY_BYTES: u64 = 32 << 20;
const IDLE_STEP_MS: i64 = 500;

/// How far each origin has been heard.
type Heard = BTreeMap<u32, Progress>;

fn fed(family: &Family, entry: &Entry<'_>, own: impl Fn(&[u8]) -> Bytes) -> FedCell {
    FedCell {
        kind: entry.kind.into(),
        family: family.name.clone(),
        qualifier: own(entry.qualifier),
        timestamp: entry.timestamp,
        value: own(entry.value),
        ttl_ms: entry.ttl_ms,
        is_server_time: entry.server_time,
    }
}

fn size(cell: &FedCell) -> usize {
    cell.qualifier.len() + cell.value.len() + OVERHEAD
}

/// What an entry of the feed says of a row.
enum Item<'e> {
    Change(&'e RowChange),
    Retry,
    Expiry,
}

struct Reading<'r> {
    call: &'r ChangesCall,
    /// The shard's.
    rows: &'r Rows,
    layout: &'r Layout,
    imager: Imager<'r>,
    from: &'r FeedPosition,
    /// The snapshot's shard time.
    time: u64,
    /// The rows, or single columns of them, that have an image.
    imaged: HashSet<(Bytes, Option<Column>)>,
    out: Changes,
}

impl Store {
    /// The changes to `rows`, which are the shard's, after the call's position. TTLs are judged by `clock_ms`.
    pub fn changes(&self, call: &ChangesCall, rows: &Rows, clock_ms: u64) -> Result<Changes, Error> {
        let (snapshot, layout) = (self.db.snapshot(), self.shared.layout());
        let view = View { db: &self.db, snapshot: Some(&snapshot), tier: Tier::Disk };
        let (state, from) = (read_state(&self.db, &view.options())?, call.position.clone().unwrap_or_default());
        let (feed, read) = (state.feed.clone().unwrap_or_default(), from.least_read(rows));
        let (mut position, heard) = (from.only(rows), state.link.clone().unwrap_or_default().heard);
        let hold = match feed.holds.get(&from.feed) {
            Some(_) if from.feed == WATCH && read == 0 => {
                position.advance(rows, state.time, &heard);
                return Ok(Changes { position: Some(position), ..Changes::default() });
            }
            Some(&hold) if from.feed != WATCH || hold <= read => hold,
            _ => return Err(Error::Unkept),
        };
        if feed.seeds.get(&from.feed).is_some_and(|&seed| from.least_heard(Stamp(seed).origin(), rows) < seed) {
            return Err(Error::SeededLater);
        }
        let mut reading = Reading {
            call,
            rows,
            layout: &layout,
            imager: Imager::new(&view, &layout, self.now(clock_ms)),
            from: &from,
            time: state.time,
            imaged: HashSet::default(),
            out: Changes::default(),
        };
        // An idle shard's position stays as it is, so that there is nothing to record. Partners and watchers need it to move.
        let is_old = Stamp(read).ms() + IDLE_STEP_MS < Stamp(state.time).ms();
        if feed.written > read.max(hold) || (is_old && (state.link.is_some() || from.feed == WATCH)) {
            reading.read_feed(entries(&view, read.max(hold)), &heard, &mut position)?;
        }
        while let Some(gap) = position.unfilled(rows).filter(|_| !reading.out.is_behind) {
            let filled = reading.backfill(&view, gap)?;
            position.fill(&filled);
            position.hear(&filled, state.time, &heard);
        }
        Ok(Changes { position: Some(position), ..reading.out })
    }
}

impl Reading<'_> {
    fn is_full(&self) -> bool {
        self.out.bytes >= self.call.most_bytes.max(1).into()
    }

    /// `heard` is that of the snapshot.
    fn read_feed(&mut self, mut iter: Iter<'_>, heard: &Heard, position: &mut FeedPosition) -> Result<(), Error> {
        let (by_ms, mut last) = (self.call.form() == Form::Versions, None::<(u64, FeedEntry)>);
        while let Some((time, entry)) = entry_at(&iter)? {
            let ms = Stamp(time).ms();
            let is_same_ms = by_ms && last.as_ref().is_some_and(|(last, _)| Stamp(*last).ms() == ms);
            self.out.is_behind = self.is_full() && !is_same_ms;
            if self.out.is_behind || (by_ms && ms >= Stamp(self.time).ms()) {
                break;
            }
            if let Some(end) = self.take(time, &entry)? {
                position.advance(&Rows { end, ..self.rows.clone() }, time, &entry.heard);
                self.out.is_behind = true;
                break;
            }
            // Entries for other rows count too, so that one read does not go on for ever.
            self.out.bytes += OVERHEAD as u64;
            last = Some((time, entry));
            iter.next();
        }
        match last {
            _ if !iter.valid() => position.advance(self.rows, self.time, heard),
            Some((time, entry)) => position.advance(self.rows, time, &entry.heard),
            None => {}
        }
        Ok(())
    }

    /// If the images grow far too large, it stops before a row, and returns that.
    fn take(&mut self, time: u64, entry: &FeedEntry) -> Result<Option<Bytes>, Error> {
        let (from, rows) = (self.from, self.rows);
        let changes = entry.changes.iter().chain(&entry.imports).map(|change| (&change.row, Item::Change(change)));
        let retries = entry.retries.iter().filter(|retry| retry.feed == 0 || retry.feed == from.feed);
        let mut items: Vec<_> = changes
            .chain(retries.map(|retry| (&retry.row, if retry.is_expiry { Item::Expiry } else { Item::Retry })))
            .collect();
        items.retain(|(row, _)| rows.contains(row) && from.read.as_ref().is_none_or(|read| read.at(row).0 < time));
        items.sort_by_key(|&(row, _)| row);
        let (first_event, limit) = (self.out.events.len(), self.out.bytes + MOST_ENTRY_BYTES);
        let mut end = None;
        for items in items.chunk_by(|one, other| one.0 == other.0) {
            let row = items[0].0;
            if self.out.bytes > limit {
                end = Some(row.clone());
                break;
            }
            self.take_row(
                row,
                items.iter().filter_map(|(_, item)| if let Item::Change(change) = item { Some(*change) } else { None }),
            )?;
            match items.iter().any(|(_, item)| matches!(item, Item::Retry)) {
                true => self.add_snapshot(row, true)?,
                false => self.add_image(row)?,
            }
        }
        self.out.events[first_event..].sort_by_key(|event| event.stamp);
        Ok(end)
    }

    fn take_row<'c>(&mut self, row: &Bytes, changes: impl Iterator<Item = &'c RowChange>) -> Result<(), Error> {
        let (form, from, mut cells) = (self.call.form(), self.from, Vec::new());
        if form == Form::Images || (form != Form::Versions && !from.is_filled(row)) {
            return Ok(());
        }
        // Another cluster may have given it to the sink, while that was the home.
        let is_known = |stamp: Stamp| {
            form != Form::Versions && from.heard.get(&stamp.origin()).is_some_and(|heard| stamp.0 <= heard.at(row).0)
        };
        for (change, family) in changes.filter_map(|change| Some((change, self.layout.family(change.family)?))) {
            for one in Packed::decode(Some(&change.entries))?.entries.iter().filter(|one| !is_known(one.stamp)) {
                cells.push((one.stamp, fed(family, one, |bytes| change.entries.slice_ref(bytes))));
            }
        }
        if form == Form::Versions && !self.add_live_versions(row, cells.iter().map(|(_, cell)| cell))? {
            return Ok(());
        }
        cells.sort_by_key(|&(stamp, _)| stamp);
        let mut cells = cells.into_iter().peekable();
        while let Some((stamp, first)) = cells.next() {
            let rest = std::iter::from_fn(|| cells.next_if(|next| next.0 == stamp).map(|next| next.1));
            self.add_event(row, stamp, [first].into_iter().chain(rest).collect());
        }
        Ok(())
    }

    fn add_image(&mut self, row: &Bytes) -> Result<(), Error> {
        if matches!(self.call.form(), Form::Images | Form::Both) && self.imaged.insert((row.clone(), None)) {
            let image = self.image(row, Depth::Newest, &self.call.columns)?;
            self.out.images.extend(image);
        }
        Ok(())
    }

    /// For the columns whose changes do not say all by themselves. Returns false if they are too large.
    fn add_live_versions<'c>(&mut self, row: &Bytes, cells: impl Iterator<Item = &'c FedCell>) -> Result<bool, Error> {
        for cell in cells.filter(|cell| matches!(cell.kind(), Kind::Increment | Kind::Append | Kind::DeleteVersion)) {
            let column = Column { family: cell.family.clone(), qualifier: cell.qualifier.clone() };
            if !self.imaged.contains(&(row.clone(), Some(column.clone()))) {
                let Some(image) = self.image(row, Depth::Live, std::slice::from_ref(&column))? else {
                    return Ok(false);
                };
                self.out.images.push(image);
                self.imaged.insert((row.clone(), Some(column)));
            }
        }
        Ok(true)
    }

    fn add_event(&mut self, row: &Bytes, stamp: Stamp, cells: Vec<FedCell>) {
        let has = |kind| cells.iter().any(|cell| cell.kind() == kind);
        let is_deleted =
            |family: &Family| cells.iter().any(|cell| cell.kind() == Kind::DeleteFamily && cell.family == family.name);
        let op = match () {
            () if has(Kind::Increment) => Op::Increment,
            () if has(Kind::Append) => Op::Append,
            () if has(Kind::Put) => Op::Put,
            () if self.layout.families.iter().all(is_deleted) => Op::DeleteRow,
            () => Op::Delete,
        };
        self.out.bytes += (row.len() + OVERHEAD + cells.iter().map(size).sum::<usize>()) as u64;
        self.out.events.push(RowEvent { row: row.clone(), op: op.into(), stamp: stamp.0, cells });
    }

    /// `None` if it is too large.
    fn image(&mut self, row: &Bytes, depth: Depth, only: &[Column]) -> Result<Option<RowEvent>, Error> {
        self.out.bytes += (row.len() + OVERHEAD) as u64;
        let Some(image) = self.imager.read(row, depth, only)? else {
            let reason = format!("it is larger than {} MiB", MOST_IMAGE_BYTES >> 20);
            self.out.refused.push(RefusedRow { row: row.clone(), reason });
            return Ok(None);
        };
        self.out.bytes += image.bytes as u64;
        if let Some(at_ms) = image.lasts_until.filter(|_| matches!(self.call.form(), Form::Images | Form::Both)) {
            let reminder = Reminder { row: row.clone(), at_ms };
            if !reminders::has(self.imager.view, self.from.feed, &reminder)? {
                self.out.reminders.push(reminder);
            }
        }
        let op = if image.exists { Op::Snapshot } else { Op::DeleteRow };
        Ok(Some(RowEvent { row: row.clone(), op: op.into(), stamp: self.time, cells: image.cells }))
    }

    fn add_snapshot(&mut self, row: &Bytes, even_if_gone: bool) -> Result<(), Error> {
        let form = self.call.form();
        let depth = if form == Form::Versions { Depth::Raw } else { Depth::Newest };
        let image = self.image(row, depth, &self.call.columns)?;
        if let Some(image) = image.filter(|image| even_if_gone || image.op() == Op::Snapshot) {
            match form {
                Form::Images => self.out.images.push(image),
                Form::Both => self.out.images.push(self.out.events.push_mut(image).clone()),
                Form::Events | Form::Versions => self.out.events.push(image),
            }
        }
        Ok(())
    }

    /// Returns the part of `gap` that it has read, which is never empty.
    fn backfill(&mut self, view: &View<'_>, mut gap: Rows) -> Result<Rows, Error> {
        let (first, end) = span(keys::HEAD, &gap.start, &gap.end);
        let heads = self.layout.families.iter().map(|family| view.between(family, &first, end.clone()));
        let (mut heads, mut has_begun) = (heads.collect::<Result<Vec<_>, _>>()?, false);
        while let Some(key) = heads.iter().filter_map(Iter::key).min().map(Bytes::copy_from_slice) {
            if std::mem::replace(&mut has_begun, true) && self.is_full() {
                (gap.end, self.out.is_behind) = (key.slice(1..), true);
                break;
            }
            self.add_snapshot(&key.slice(1..), false)?;
            for head in heads.iter_mut().filter(|head| head.key() == Some(&key)) {
                head.next();
                head.status()?;
            }
        }
        Ok(gap)
    }
}
