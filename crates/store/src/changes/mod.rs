//! Reads the change feed and the rows for a sink, from one snapshot.
//!
//! A backfill reads rows only from a snapshot up to which the feed has been read too. A change to a row that has yet to be
//! backfilled makes no event, since the backfill will show it; any later one does. So the two join without a gap or a
//! repeat. Every change makes an image, because a sink may hold more than its position says.

mod images;

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashSet;
use seiwal_model::changes_call::Form;
use seiwal_model::edit::Kind;
use seiwal_model::row_event::Op;
use seiwal_model::{
    Changes, ChangesCall, FedCell, FeedEntry, FeedPosition, Progress, RefusedRow, RowEvent, Rows, ShardState, Stamp,
    changes_call,
};

use self::images::{Depth, Imager, MOST_IMAGE_BYTES};
use crate::apply::WATCH;
use crate::feed::{entries, entry_at};
use crate::layout::{Family, Layout};
use crate::packed::{Entry, Packed};
use crate::read::{Iter, Tier, View};
use crate::split::span;
use crate::store::read_state;
use crate::{Error, Store, keys};

/// What an event or a cell takes in memory beside its bytes.
const OVERHEAD: usize = 96;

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

struct Reading<'r> {
    call: &'r ChangesCall,
    /// The shard's.
    rows: &'r Rows,
    layout: &'r Layout,
    imager: Imager<'r>,
    from: &'r FeedPosition,
    /// The snapshot's shard time.
    time: u64,
    imaged: HashSet<Bytes>,
    /// The columns whose live versions are wanted, by row.
    unsettled: BTreeMap<Bytes, Vec<changes_call::Column>>,
    out: Changes,
}

impl Store {
    /// The changes to `rows`, which are the shard's, after the call's position. TTLs are judged by `clock_ms`.
    pub fn changes(&self, call: &ChangesCall, rows: &Rows, clock_ms: u64) -> Result<Changes, Error> {
        let (snapshot, layout) = (self.db.snapshot(), self.shared.layout());
        let view = View { db: &self.db, snapshot: Some(&snapshot), tier: Tier::Disk };
        let (state, from) = (read_state(&self.db, &view.options())?, call.position.clone().unwrap_or_default());
        let (feed, read) = (state.feed.clone().unwrap_or_default(), from.least_read(rows));
        let mut position = from.only(rows);
        let hold = match feed.holds.get(&from.feed) {
            Some(_) if from.feed == WATCH && read == 0 => {
                position.fill(rows);
                advance(&mut position, rows, state.time, &BTreeMap::new());
                return Ok(Changes { position: Some(position), ..Changes::default() });
            }
            Some(&hold) if from.feed != WATCH || hold <= read => hold,
            _ => return Err(Error::Unkept),
        };
        let mut reading = Reading {
            call,
            rows,
            layout: &layout,
            imager: Imager::new(&view, &layout, self.now(clock_ms)),
            from: &from,
            time: state.time,
            imaged: HashSet::default(),
            unsettled: BTreeMap::new(),
            out: Changes::default(),
        };
        // An idle table's position stays as it is, so that there is nothing to record.
        if feed.written > read.max(hold) || state.link.is_some() || from.feed == WATCH {
            reading.read_feed(entries(&view, read.max(hold)), &state, &mut position)?;
        }
        while let Some(gap) = position.unfilled(rows).filter(|_| !reading.out.is_behind) {
            position.fill(&reading.backfill(&view, gap)?);
        }
        Ok(Changes { position: Some(position), ..reading.out })
    }
}

/// Notes that the feed has been read up to shard time `to`, at which other origins had been `heard` so far.
fn advance(position: &mut FeedPosition, rows: &Rows, to: u64, heard: &BTreeMap<u32, Progress>) {
    let level = Progress::level(to, 0);
    position.read.get_or_insert_default().raise(rows, &level);
    // Origin zero is that of writes from before the table was linked.
    for (origin, progress) in heard.iter().chain([(&0, &level), (&Stamp(to).origin(), &level)]) {
        position.heard.entry(*origin).or_default().raise(rows, progress);
    }
}

impl Reading<'_> {
    fn is_full(&self) -> bool {
        self.out.bytes >= self.call.most_bytes.max(1).into()
    }

    fn read_feed(&mut self, mut iter: Iter<'_>, state: &ShardState, position: &mut FeedPosition) -> Result<(), Error> {
        let by_ms = self.call.form() == Form::Versions;
        let (mut to, mut heard) = (None, BTreeMap::new());
        loop {
            let Some((time, mut entry)) = entry_at(&iter)? else {
                (to, heard) = (Some(state.time), state.link.clone().unwrap_or_default().heard);
                break;
            };
            let ms = Stamp(time).ms();
            self.out.is_behind = self.is_full() && !(by_ms && to.is_some_and(|to| Stamp(to).ms() == ms));
            if self.out.is_behind || (by_ms && ms >= Stamp(state.time).ms()) {
                break;
            }
            if !entry.heard.is_empty() {
                heard = std::mem::take(&mut entry.heard);
            }
            self.take(time, &entry)?;
            // Entries for other rows count too, so that one read does not go on for ever.
            self.out.bytes += OVERHEAD as u64;
            to = Some(time);
            iter.next();
        }
        to.into_iter().for_each(|to| advance(position, self.rows, to, &heard));
        for (row, mut columns) in std::mem::take(&mut self.unsettled) {
            columns
                .sort_unstable_by(|one, other| (&one.family, &one.qualifier).cmp(&(&other.family, &other.qualifier)));
            if let Some(image) = self.image(&row, Depth::Live, &columns)? {
                self.out.images.push(image);
            }
        }
        Ok(())
    }

    fn take(&mut self, time: u64, entry: &FeedEntry) -> Result<(), Error> {
        let (form, from, rows) = (self.call.form(), self.from, self.rows);
        let is_new = |row: &[u8]| rows.contains(row) && from.read.as_ref().is_none_or(|read| read.at(row).0 < time);
        let mut cells = Vec::new();
        for change in entry.changes.iter().chain(&entry.imports).filter(|change| is_new(&change.row)) {
            let Some(family) = self.layout.family(change.family) else { continue };
            if matches!(form, Form::Images | Form::Both) && self.imaged.insert(change.row.clone()) {
                let image = self.image(&change.row, Depth::Newest, &self.call.columns)?;
                self.out.images.extend(image);
            }
            if form == Form::Images || (form != Form::Versions && !from.is_filled(&change.row)) {
                continue;
            }
            // Another cluster may have given it to the sink, while that was the home.
            let is_known = |stamp: Stamp| {
                let heard = from.heard.get(&stamp.origin());
                form != Form::Versions && heard.is_some_and(|heard| stamp.0 <= heard.at(&change.row).0)
            };
            for one in Packed::decode(Some(&change.entries))?.entries.iter().filter(|one| !is_known(one.stamp)) {
                cells.push((one.stamp, &change.row, fed(family, one, |bytes| change.entries.slice_ref(bytes))));
            }
        }
        cells.sort_by_key(|&(stamp, row, _)| (stamp, row));
        let mut cells = cells.into_iter().peekable();
        while let Some((stamp, row, first)) = cells.next() {
            let rest = std::iter::from_fn(|| cells.next_if(|next| (next.0, next.1) == (stamp, row)).map(|next| next.2));
            self.add_event(row, stamp, [first].into_iter().chain(rest).collect());
        }
        for retry in entry.retries.iter().filter(|retry| retry.feed == 0 || retry.feed == from.feed) {
            if is_new(&retry.row) {
                self.add_snapshot(&retry.row, true)?;
            }
        }
        Ok(())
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
        if self.call.form() == Form::Versions {
            for cell in &cells {
                if matches!(cell.kind(), Kind::Increment | Kind::Append | Kind::DeleteVersion) {
                    let (family, qualifier) = (cell.family.clone(), cell.qualifier.clone());
                    self.unsettled.entry(row.clone()).or_default().push(changes_call::Column { family, qualifier });
                }
            }
        }
        self.out.bytes += (row.len() + OVERHEAD + cells.iter().map(size).sum::<usize>()) as u64;
        self.out.events.push(RowEvent { row: row.clone(), op: op.into(), stamp: stamp.0, cells });
    }

    /// `None` if it is too large.
    fn image(&mut self, row: &Bytes, depth: Depth, only: &[changes_call::Column]) -> Result<Option<RowEvent>, Error> {
        self.out.bytes += (row.len() + OVERHEAD) as u64;
        let Some(image) = self.imager.read(row, depth, only)? else {
            let reason = format!("it is larger than {} MiB", MOST_IMAGE_BYTES >> 20);
            self.out.refused.push(RefusedRow { row: row.clone(), reason });
            return Ok(None);
        };
        self.out.bytes += image.bytes as u64;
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
