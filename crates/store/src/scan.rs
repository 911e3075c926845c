//! Reading a range of rows from a snapshot, a page at a time.

use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use bytes::Bytes;
use seiwal_model::page::{End, Limits, Pager, Sink, Source};
use seiwal_model::query::{Matcher, Query, RowRange};
use seiwal_model::row::Row;

use crate::history::Replay;
use crate::layout::Layout;
use crate::packed::Packed;
use crate::read::{Iter, KEY_COST_BYTES, Reader, Snapshot, Tier, View};
use crate::{Error, Store, keys};

/// How much of a wide row is read at a time.
const FILL_BYTES: usize = 256 << 10;

self_cell::self_cell!(
    pub(crate) struct Pinned {
        owner: Arc<Store>,
        #[covariant]
        dependent: Snapshot,
    }
);

/// Between pages it holds a snapshot but no iterator, so an idle scanner pins no memtable.
pub struct Scanner {
    pinned: Pinned,
    layout: Arc<Layout>,
    pager: Pager,
    progress: Progress,
}

struct Progress {
    /// Head keys: the first in range, and the first beyond it.
    low: Vec<u8>,
    high: Vec<u8>,
    reversed: bool,
    /// The head key of the current row; empty before the first.
    current: Vec<u8>,
    /// The next of the matcher's families to read in it, and where to go on if that one has been begun.
    family: usize,
    resume: Option<Bytes>,
}

impl Store {
    /// Opens a scan of the shard as it stands now. `batch` is the most cells in one result.
    pub fn scan(self: &Arc<Self>, mut range: RowRange, query: Query, batch: Option<usize>) -> Result<Scanner, Error> {
        if let Some(prefix) = query.filter.as_ref().and_then(|filter| filter.row_prefix()) {
            range.clamp_to_prefix(prefix);
        }
        let after = |row: &[u8]| [&[keys::HEAD], row, &[0]].concat();
        let low = match &range.low {
            Bound::Included(row) => keys::head(row),
            Bound::Excluded(row) => after(row),
            Bound::Unbounded => vec![keys::HEAD],
        };
        let high = match &range.high {
            Bound::Included(row) => after(row),
            Bound::Excluded(row) => keys::head(row),
            Bound::Unbounded => vec![keys::HEAD + 1],
        };
        let pinned = Pinned::new(self.clone(), |store| store.db.snapshot());
        let layout = self.shared.layout();
        let pager = Pager::new(layout.matcher(query)?, range.reversed, batch)?;
        let progress = Progress { low, high, reversed: range.reversed, current: Vec::new(), family: 0, resume: None };
        Ok(Scanner { pinned, layout, pager, progress })
    }
}

impl Scanner {
    /// After [`Error::NotInMemory`] another call goes on with the same page. After any other error the scanner is of no
    /// further use.
    pub fn page(&mut self, limits: Limits, clock_ms: u64, tier: Tier, sink: &mut impl Sink) -> Result<End, Error> {
        if self.progress.low >= self.progress.high {
            return Ok(End::Exhausted);
        }
        let store = self.pinned.borrow_owner();
        let view = View { db: &store.db, snapshot: Some(self.pinned.borrow_dependent()), tier };
        let progress = &mut self.progress;
        let mut heads = Vec::new();
        for selected in self.pager.matcher().families() {
            let mut options = view.options();
            options.set_iterate_lower_bound(&progress.low[..]);
            options.set_iterate_upper_bound(&progress.high[..]);
            let mut iter =
                store.db.raw_iterator_cf_opt(&self.layout.families[selected.index].handle(&store.db)?, options);
            match (progress.current.is_empty(), progress.reversed) {
                (true, false) => iter.seek(&progress.low),
                (true, true) => iter.seek_to_last(),
                (false, false) => iter.seek(&progress.current),
                (false, true) => iter.seek_for_prev(&progress.current),
            }
            iter.status()?;
            heads.push(iter);
        }
        let reader = Reader { view, now: store.now(clock_ms), replay: Replay::default() };
        let allowance = view.allowance();
        self.pager.page(&mut Rows { reader, layout: &self.layout, heads, progress, allowance }, limits, sink)
    }

    /// The key of the row that it looked at last.
    pub fn last_row(&self) -> &[u8] {
        self.pager.last_row()
    }
}

struct Rows<'d> {
    reader: Reader<'d>,
    layout: &'d Layout,
    /// One for each of the matcher's families, at the current row or past it.
    heads: Vec<Iter<'d>>,
    progress: &'d mut Progress,
    allowance: usize,
}

impl Source for Rows<'_> {
    type Error = Error;

    fn advance(&mut self, row: &mut Row, hint: Option<&[u8]>) -> Result<bool, Error> {
        self.allowance = self.allowance.checked_sub(KEY_COST_BYTES).ok_or(Error::NotInMemory)?;
        let progress = &mut *self.progress;
        for iter in self.heads.iter_mut().filter(|iter| iter.key() == Some(&progress.current)) {
            if progress.reversed {
                iter.prev()
            } else {
                iter.next()
            }
            if !iter.valid() {
                iter.status()?;
            }
        }
        if let Some(target) = hint.map(keys::head) {
            for iter in &mut self.heads {
                match iter.key() {
                    Some(key) if progress.reversed && *key > *target => iter.seek_for_prev(&target),
                    Some(key) if !progress.reversed && *key < *target => iter.seek(&target),
                    _ => continue,
                }
                iter.status()?;
            }
        }
        let keys = self.heads.iter().filter_map(Iter::key);
        let Some(key) = (if progress.reversed { keys.max() } else { keys.min() }) else { return Ok(false) };
        key.clone_into(&mut progress.current);
        (progress.family, progress.resume) = (0, None);
        row.reset(&key[1..]);
        Ok(true)
    }

    fn fill(&mut self, matcher: &mut Matcher, row: &mut Row) -> Result<bool, Error> {
        let progress = &mut *self.progress;
        while let Some(iter) = self.heads.get(progress.family) {
            if let Some((_, value)) = iter.item().filter(|(key, _)| *key == progress.current) {
                let family = &self.layout.families[matcher.families()[progress.family].index];
                let head = Packed::decode(Some(value))?;
                // A walk over columns could not go on from where it failed.
                if head.spread.is_some() && self.reader.view.tier == Tier::Memory {
                    return Err(Error::NotInMemory);
                }
                self.allowance = self.allowance.saturating_sub(value.len());
                let from = progress.resume.take().unwrap_or_else(|| matcher.begin_family(progress.family));
                if let ControlFlow::Break(from) = self.reader.offer(family, &head, &from, matcher, row, FILL_BYTES)? {
                    progress.resume = Some(from);
                    return Ok(false);
                }
            }
            progress.family += 1;
        }
        Ok(true)
    }
}
