//! Reading one row.

use std::iter::once;
use std::ops::ControlFlow;

use bumpalo::Bump;
use bytes::Bytes;
use rocksdb::{DBPinnableSlice, DBRawIteratorWithThreadMode, ReadOptions, ReadTier, SnapshotWithThreadMode};
use seiwal_model::edit::Kind;
use seiwal_model::query::{Matcher, Next, Query};
use seiwal_model::row::Row;
use seiwal_model::{Stamp, reaches};

use crate::archive::Column;
use crate::history::{Replay, lone_version};
use crate::layout::{Family, Layout};
use crate::packed::{Entry, Packed, Wanted, is_same};
use crate::{Db, Error, Store, keys};

pub(crate) type Snapshot<'d> = SnapshotWithThreadMode<'d, Db>;
pub(crate) type Iter<'d> = DBRawIteratorWithThreadMode<'d, Db>;

/// How much a walk over columns or a scan's page may read in [`Tier::Memory`], and what each key counts for beside that.
const MOST_QUICK_BYTES: usize = 256 << 10;
pub(crate) const KEY_COST_BYTES: usize = 512;

/// How far a read, or the applying of a record, may go for its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// It never blocks or takes long: where it would, it fails with [`Error::NotInMemory`].
    Memory,
    Disk,
}

/// The database, at a snapshot or as it stands.
#[derive(Clone, Copy)]
pub(crate) struct View<'d> {
    pub(crate) db: &'d Db,
    pub(crate) snapshot: Option<&'d Snapshot<'d>>,
    pub(crate) tier: Tier,
}

impl<'d> View<'d> {
    pub(crate) fn latest(db: &'d Db, tier: Tier) -> Self {
        Self { db, snapshot: None, tier }
    }

    /// How many bytes one piece of work may read.
    pub(crate) fn allowance(&self) -> usize {
        if self.tier == Tier::Memory { MOST_QUICK_BYTES } else { usize::MAX }
    }

    pub(crate) fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        if let Some(snapshot) = self.snapshot {
            options.set_snapshot(snapshot);
        }
        if self.tier == Tier::Memory {
            options.set_read_tier(ReadTier::BlockCache);
            options.set_max_skippable_internal_keys(1000);
        }
        options
    }

    pub(crate) fn get(&self, family: &Family, key: &[u8]) -> Result<Option<DBPinnableSlice<'d>>, Error> {
        Ok(self.db.get_pinned_cf_opt(&family.handle(self.db)?, key, &self.options())?)
    }

    /// The column keys of a spread row, from the qualifier `from` on.
    pub(crate) fn columns(&self, family: &Family, row: &[u8], from: &[u8]) -> Result<Iter<'d>, Error> {
        self.between(family, &keys::column(row, from), keys::beyond(keys::column(row, &[])))
    }

    /// The keys that start with `prefix`.
    pub(crate) fn under(&self, family: &Family, prefix: Vec<u8>) -> Result<Iter<'d>, Error> {
        self.between(family, &prefix, keys::beyond(prefix.clone()))
    }

    pub(crate) fn between(&self, family: &Family, first: &[u8], end: Vec<u8>) -> Result<Iter<'d>, Error> {
        let mut options = self.options();
        options.set_iterate_upper_bound(end);
        let mut iter = self.db.raw_iterator_cf_opt(&family.handle(self.db)?, options);
        iter.seek(first);
        iter.status()?;
        Ok(iter)
    }
}

/// Calls `visit` with the qualifier and the entries of each column of a row, from the qualifier `from` on, wherever they are stored.
pub(crate) fn walk(
    view: &View<'_>,
    family: &Family,
    row: &[u8],
    head: &Packed<'_>,
    from: &[u8],
    wanted: Wanted,
    mut visit: impl FnMut(&[u8], &[Entry<'_>]) -> Result<Next, Error>,
) -> Result<(), Error> {
    let count_before =
        |entries: &[Entry<'_>], from: &[u8]| entries.partition_point(|entry| !reaches(entry.qualifier, from));
    let (markers, mut pending) = head.split();
    pending = &pending[count_before(pending, from)..];
    let mut stored = head.spread.map(|_| view.columns(family, row, from)).transpose()?;
    let prefix = if stored.is_some() { keys::column(row, &[]).len() } else { 0 };
    let mut allowance = view.allowance();
    loop {
        let column = stored.as_ref().and_then(Iter::item).map(|(key, value)| (&key[prefix..], value));
        let column = column.filter(|(qualifier, _)| pending.first().is_none_or(|next| *qualifier <= next.qualifier));
        let Some(qualifier) = column.map(|column| column.0).or(pending.first().map(|next| next.qualifier)) else {
            return Ok(());
        };
        let new;
        // Unless the column is a stored one, the first is known to be of it.
        let known = usize::from(column.is_none());
        let count = known + pending[known..].iter().take_while(|entry| is_same(entry.qualifier, qualifier)).count();
        (new, pending) = pending.split_at(count);
        let next = match column {
            Some((_, value)) => {
                let (arena, column) = (Bump::new(), Column { view, family, row, qualifier, markers });
                let wanted = if markers.is_empty() && new.iter().all(Entry::is_lasting) { wanted } else { Wanted::All };
                let cost = KEY_COST_BYTES + Packed::length_for(wanted, value);
                allowance = allowance.checked_sub(cost).ok_or(Error::NotInMemory)?;
                let mut own = Packed::decode_for(wanted, Some(value))?;
                if column.is_overtaken(&own, new) {
                    column.recall(&mut own, &arena)?;
                }
                own.extend(new.iter().copied());
                visit(qualifier, &own.entries)?
            }
            None => visit(qualifier, new)?,
        };
        let has_passed_stored = column.is_some();
        if let Next::Seek(hint) = &next {
            pending = &pending[count_before(pending, hint)..];
        }
        match (&mut stored, next) {
            (_, Next::Family) => return Ok(()),
            (None, _) => {}
            (Some(stored), next) => {
                if has_passed_stored {
                    stored.next();
                }
                if let Next::Seek(hint) = next
                    && stored.key().is_some_and(|key| key[prefix..] < *hint)
                {
                    stored.seek(keys::column(row, &hint));
                }
                stored.status()?;
            }
        }
    }
}

/// Offers the live cells of rows to a matcher.
pub(crate) struct Reader<'d> {
    pub(crate) view: View<'d>,
    /// The time by which TTLs are judged.
    pub(crate) now: Stamp,
    pub(crate) replay: Replay,
}

impl Reader<'_> {
    /// Offers one family of `row`, from the qualifier `from` on. If the row grows by more than `most_bytes` it breaks
    /// off, and returns the qualifier to go on from.
    pub(crate) fn offer(
        &mut self,
        family: &Family,
        head: &Packed<'_>,
        from: &[u8],
        matcher: &mut Matcher,
        row: &mut Row,
        most_bytes: usize,
    ) -> Result<ControlFlow<Bytes>, Error> {
        let (markers, _) = head.split();
        let full_at = row.size().saturating_add(most_bytes);
        let mut flow = ControlFlow::Continue(());
        // Only a spread row's columns are looked up by its key.
        let key = if head.spread.is_some() { row.key().to_vec() } else { Vec::new() };
        // In a raw scan the family's markers belong to the column that has no name.
        let mut unnamed = Vec::new();
        if matcher.is_raw() && from.is_empty() {
            self.replay.run(markers, &[], &family.rules, self.now, &Bump::new());
            self.replay.add_raw(markers, self.now, &mut unnamed);
        }
        let wanted = if matcher.wants_only_newest() { Wanted::Newest } else { Wanted::All };
        walk(&self.view, family, &key, head, from, wanted, |qualifier, own| {
            if row.size() > full_at {
                flow = ControlFlow::Break(Bytes::copy_from_slice(qualifier));
                return Ok(Next::Family);
            }
            if let Some(only) = lone_version(own, markers, &family.rules, self.now) {
                return Ok(matcher.column(qualifier, once((only.timestamp, Kind::Put, only.value)), row)?);
            }
            let arena = Bump::new();
            let own = self.replay.run(own, markers, &family.rules, self.now, &arena);
            if matcher.is_raw() {
                let mut cells = std::mem::take(&mut unnamed);
                if !qualifier.is_empty()
                    && !cells.is_empty()
                    && matcher.column(&[], cells.drain(..), row)? == Next::Family
                {
                    return Ok(Next::Family);
                }
                self.replay.add_raw(&own, self.now, &mut cells);
                return Ok(matcher.column(qualifier, cells.into_iter(), row)?);
            }
            self.replay.look_back(&own, matcher.time().to);
            let versions = self.replay.versions(&own).map(|version| (version.timestamp, Kind::Put, version.value));
            Ok(matcher.column(qualifier, versions, row)?)
        })?;
        if !unnamed.is_empty() {
            matcher.column(&[], unnamed.into_iter(), row)?;
        }
        Ok(flow)
    }
}

impl Layout {
    pub(crate) fn matcher(&self, query: Query) -> Result<Matcher, Error> {
        Ok(Matcher::new(query, self.families.iter().map(|family| &family.name))?)
    }
}

impl Store {
    /// Reads one row, judging TTLs by the later of `clock_ms` and shard time.
    pub fn get(&self, key: &[u8], query: Query, clock_ms: u64, tier: Tier) -> Result<Row, Error> {
        let layout = self.shared.layout();
        let mut matcher = layout.matcher(query)?;
        let mut row = Row::new(key);
        if !matcher.begin_row(key, false)? {
            return Ok(row);
        }
        // One head is read atomically. Several keys need a snapshot, which costs a lock.
        if matcher.families().len() > 1 || !self.read(&layout, None, tier, clock_ms, &mut matcher, &mut row)? {
            self.read(&layout, Some(&self.db.snapshot()), tier, clock_ms, &mut matcher, &mut row)?;
        }
        matcher.end_row(&mut row);
        Ok(row)
    }

    /// Returns false, having offered nothing, if it meets a spread row without a snapshot.
    fn read(
        &self,
        layout: &Layout,
        snapshot: Option<&Snapshot<'_>>,
        tier: Tier,
        clock_ms: u64,
        matcher: &mut Matcher,
        row: &mut Row,
    ) -> Result<bool, Error> {
        let view = View { db: &self.db, snapshot, tier };
        let key = keys::head(row.key());
        let mut reader = Reader { view, now: self.now(clock_ms), replay: Replay::default() };
        for selected in 0..matcher.families().len() {
            let family = &layout.families[matcher.families()[selected].index];
            let Some(value) = view.get(family, &key)? else { continue };
            let head = Packed::decode(Some(&value))?;
            if head.spread.is_some() && snapshot.is_none() {
                return Ok(false);
            }
            let from = matcher.begin_family(selected);
            let _ = reader.offer(family, &head, &from, matcher, row, usize::MAX)?;
        }
        Ok(true)
    }
}
