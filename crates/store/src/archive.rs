//! Keeps a busy column quick while its history cannot be folded, as when a partner is away.
//!
//! The history moves to keys of its own, a piece at each tidying. The column's key holds a *summary*: what is left of
//! that history if nothing more arrives below it. If something does, the history is read again.

use bumpalo::Bump;
use rocksdb::WriteBatch;
use seiwal_model::Stamp;

use crate::history::Replay;
use crate::layout::Family;
use crate::packed::{Entry, Packed};
use crate::read::{Tier, View};
use crate::tidy::Horizon;
use crate::{Error, keys};

/// A column with no more entries than this is left as it is.
const FEW_ENTRIES: usize = 64;

/// One column of a spread row.
#[derive(Clone, Copy)]
pub(crate) struct Column<'c> {
    pub(crate) view: &'c View<'c>,
    pub(crate) family: &'c Family,
    pub(crate) row: &'c [u8],
    pub(crate) qualifier: &'c [u8],
    /// The family's markers in the row.
    pub(crate) markers: &'c [Entry<'c>],
}

impl Column<'_> {
    /// Whether `stored` is a summary that the `new` entries, a marker or a change of rules may have overtaken.
    pub(crate) fn is_overtaken(&self, stored: &Packed<'_>, new: &[Entry<'_>]) -> bool {
        stored.spread.is_some_and(|made| {
            new.first().is_some_and(|oldest| oldest.stamp <= made) || self.count(stored.whole, made) != stored.counted
        })
    }

    /// The markers and changes of rules after one stamp, up to another.
    fn count(&self, after: Stamp, until: Stamp) -> u64 {
        let stamps =
            self.markers.iter().map(|marker| marker.stamp).chain(self.family.rules.iter().map(|&(since, _)| since));
        stamps.filter(|&stamp| after < stamp && stamp <= until).count() as u64
    }

    /// Puts the history in place of `stored`, if that is a summary. Returns the keys that held it.
    pub(crate) fn recall<'a>(&self, stored: &mut Packed<'a>, arena: &'a Bump) -> Result<Vec<Vec<u8>>, Error> {
        let mut pieces = Vec::new();
        if stored.spread.take().is_some() {
            if self.view.tier == Tier::Memory {
                return Err(Error::NotInMemory);
            }
            stored.entries.clear();
            let mut iter = self.view.under(self.family, keys::archive(self.row, self.qualifier))?;
            while let Some((key, value)) = iter.item() {
                stored.absorb(arena.alloc_slice_copy(value))?;
                pieces.push(key.to_vec());
                iter.next();
            }
            iter.status()?;
        }
        Ok(pieces)
    }

    /// Adds to `batch` the column with its `new` entries, and says whether anything is left of it. It has no others unless
    /// the row `is_spread`.
    pub(crate) fn rewrite(
        &self,
        batch: &mut WriteBatch,
        new: &[Entry<'_>],
        is_spread: bool,
        last: Stamp,
        at: Horizon,
    ) -> Result<bool, Error> {
        let (arena, handle) = (Bump::new(), self.family.handle(self.view.db)?);
        let key = keys::column(self.row, self.qualifier);
        let value = if is_spread { self.view.get(self.family, &key)? } else { None };
        if value.as_ref().is_some_and(|value| value.len() > self.view.allowance()) {
            return Err(Error::NotInMemory);
        }
        let mut column = Packed::decode(value.as_deref())?;
        if self.is_overtaken(&column, new) || column.whole < at.stable {
            self.recall(&mut column, &arena)?.into_iter().for_each(|piece| batch.delete_cf(&handle, piece));
        }
        column.extend(new.iter().copied());
        column.last = last;
        let fold = |entries, until| {
            let mut kept = Vec::new();
            Replay::default().fold(entries, self.markers, &self.family.rules, until, &arena, &mut kept);
            kept
        };
        let entries = std::mem::take(&mut column.entries);
        let history;
        let (piece, summary) = if column.spread.is_some() {
            (new, Some(fold(&entries, at.now)))
        } else {
            (history, column.whole) = (fold(&entries, at.stable), at.stable);
            let summary = (history.len() > FEW_ENTRIES && at.stable < at.now).then(|| fold(&history, at.now));
            (&history[..], summary.filter(|summary| summary.len() * 2 < history.len()))
        };
        match summary {
            Some(summary) => {
                if !piece.is_empty() {
                    let key = [keys::archive(self.row, self.qualifier), at.now.0.to_be_bytes().into()].concat();
                    batch.put_cf(&handle, key, Packed { last, entries: piece.to_vec(), ..Packed::default() }.encode());
                }
                let (whole, counted) = (column.whole, self.count(column.whole, at.now));
                let summary = Packed { last: at.now, whole, spread: Some(at.now), counted, entries: summary };
                batch.put_cf(&handle, key, summary.encode());
            }
            None if piece.is_empty() => {
                batch.delete_cf(&handle, key);
                return Ok(false);
            }
            None => batch.put_cf(&handle, key, Packed { entries: piece.to_vec(), ..column }.encode()),
        }
        Ok(true)
    }
}
