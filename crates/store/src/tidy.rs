//! Keeps heads small, so that no read has much to merge. It runs between records, with all of a row's history in view.
//!
//! A head that is still large after folding is *spread*: each column moves to a key of its own, and the head keeps the
//! family's markers and collects later writes until it is tidied again. One column of a million then costs one read of
//! the head and one of the column.

use std::hash::BuildHasher;

use bumpalo::Bump;
use rocksdb::WriteBatch;
use seiwal_model::Stamp;
use seiwal_model::query::Next;
use seiwal_model::rules::Keeping;

use crate::archive::Column;
use crate::history::{self, Replay};
use crate::layout::Family;
use crate::packed::{Entry, Packed, Wanted, by_column};
use crate::read::{View, walk};
use crate::{Error, keys};

/// Merge operands on one head, past which it is rewritten.
pub(crate) const MOST_OPERANDS: usize = 16;
const MOST_HEAD_BYTES: usize = 32 << 10;

pub(crate) fn is_oversized(head: &Packed<'_>) -> bool {
    head.split().1.len() > 1 && head.size() > MOST_HEAD_BYTES
}

/// Counts recent writes to a sample of rows. A row is forgotten when another takes its slot, so only busy ones add up.
pub(crate) struct Heat {
    hasher: foldhash::fast::FixedState,
    slots: Vec<Slot>,
    /// The slots of rows whose tidying has yet to be written.
    tidied: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u64,
    operands: u32,
    bytes: u32,
}

impl Heat {
    const SLOTS: usize = 2048;

    pub(crate) fn new() -> Self {
        Self {
            hasher: foldhash::fast::FixedState::default(),
            slots: vec![Slot::default(); Self::SLOTS],
            tidied: Vec::new(),
        }
    }

    /// Notes a write, and says whether the row is due for tidying. It stays so until [`cool`](Self::cool).
    pub(crate) fn is_due_after(&mut self, family: u32, row: &[u8], operand: &Packed<'_>) -> bool {
        let hash = self.hasher.hash_one((family, row));
        let slot = &mut self.slots[hash as usize % Self::SLOTS];
        if slot.hash != hash {
            *slot = Slot { hash, ..Slot::default() };
        }
        slot.operands += 1;
        slot.bytes = slot.bytes.saturating_add(operand.size() as u32);
        let has_several = slot.operands > 1 || operand.entries.len() > 1;
        let is_due = slot.operands as usize >= MOST_OPERANDS || (has_several && slot.bytes as usize > MOST_HEAD_BYTES);
        self.tidied.extend(is_due.then_some(hash as usize % Self::SLOTS));
        is_due
    }

    /// The rows that were due have been written.
    pub(crate) fn cool(&mut self) {
        self.tidied.drain(..).for_each(|slot| self.slots[slot] = Slot::default());
    }
}

/// Shard time, and the stamp up to which nothing more can arrive.
#[derive(Clone, Copy)]
pub(crate) struct Horizon {
    pub(crate) now: Stamp,
    pub(crate) stable: Stamp,
}

impl Horizon {
    /// `stable` is as a shard's state has it.
    pub(crate) fn new(now: u64, stable: Option<u64>) -> Self {
        Self { now: Stamp(now), stable: Stamp(stable.unwrap_or(now)) }
    }
}

/// Adds to `batch` a rewrite of `row`, with the entries of `new`.
pub(crate) fn tidy(
    view: &View<'_>,
    batch: &mut WriteBatch,
    family: &Family,
    row: &[u8],
    new: &Packed<'_>,
    at: Horizon,
) -> Result<(), Error> {
    let stored = view.get(family, &keys::head(row))?;
    let mut head = Packed::decode(stored.as_deref())?;
    head.extend(new.entries.iter().copied());
    head.last = head.last.max(new.last);
    write(view, batch, family, row, head, new.entries.is_empty(), at)
}

/// Stores `head`, folded or spread. With `is_thorough` it looks for summaries that have had their day, too.
pub(crate) fn write(
    view: &View<'_>,
    batch: &mut WriteBatch,
    family: &Family,
    row: &[u8],
    head: Packed<'_>,
    is_thorough: bool,
    at: Horizon,
) -> Result<(), Error> {
    let (arena, handle, key) = (Bump::new(), family.handle(view.db)?, keys::head(row));
    let mut head = Packed { whole: at.stable.min(head.last), ..head };
    if head.spread.is_none() {
        history::fold(&mut head, &family.rules, at.stable, &arena);
    }
    if head.spread.is_some() || is_oversized(&head) {
        let has_columns = spread(view, batch, family, row, &head, is_thorough, at)?;
        // Zero would say that the row is not spread.
        head.spread = has_columns.then_some(head.whole.max(Stamp(1)));
        head.entries.retain(|entry| entry.column().is_none());
        history::fold(&mut head, &family.rules, at.stable, &arena);
    }
    if head.entries.is_empty() && head.spread.is_none() {
        batch.delete_cf(&handle, key);
    } else {
        batch.put_cf(&handle, key, head.encode());
    }
    Ok(())
}

/// Works the head's entries into the column keys, and says whether the row may have any such keys afterwards.
fn spread(
    view: &View<'_>,
    batch: &mut WriteBatch,
    family: &Family,
    row: &[u8],
    head: &Packed<'_>,
    is_thorough: bool,
    at: Horizon,
) -> Result<bool, Error> {
    let (markers, pending) = head.split();
    let mut has_columns = false;
    let mut rewrite = |qualifier: &[u8], new: &[Entry<'_>]| {
        let column = Column { view, family, row, qualifier, markers };
        column.rewrite(batch, new, head.spread.is_some(), head.last, at).map(|is_left| has_columns |= is_left)
    };
    // A family marker that has become stable touches every column, and is then free to lapse. One that was kept does so
    // again when it goes, since the versions that it deleted are still there.
    let drops_kept_marker = family.rules.iter().any(|(_, rules)| rules.keeping() != Keeping::Nothing) && {
        let (arena, mut standing) = (Bump::new(), Vec::new());
        Replay::default().fold(markers, &[], &family.rules, at.stable, &arena, &mut standing);
        standing.len() < markers.len()
    };
    if drops_kept_marker
        || markers.iter().any(|marker| Some(marker.stamp) > head.spread && marker.stamp <= at.stable)
        || (is_thorough && view.under(family, keys::first(keys::ARCHIVE, row))?.valid())
    {
        walk(view, family, row, head, &[], Wanted::All, |qualifier, _| {
            let count = |is_before: fn(&[u8], &[u8]) -> bool| {
                pending.partition_point(|new| is_before(new.qualifier, qualifier))
            };
            rewrite(qualifier, &pending[count(<[u8]>::lt)..count(<[u8]>::le)])?;
            Ok(Next::Column)
        })?;
        return Ok(has_columns);
    }
    by_column(pending).try_for_each(|new| rewrite(new[0].qualifier, new))?;
    Ok(has_columns || (head.spread.is_some() && view.columns(family, row, &[])?.valid()))
}
