//! Keeps heads small, so that no read has much to merge. It runs between records, with all of a row's history in view.
//!
//! A head that is still large after folding is *spread*: each column moves to a key of its own, and the head keeps the
//! family's markers and collects later writes until it is tidied again. One column of a million then costs one read of
//! the head and one of the column.

use std::hash::BuildHasher;

use rocksdb::WriteBatch;
use seiwal_model::Stamp;
use seiwal_model::query::Next;

use crate::history::{self, Replay};
use crate::layout::Family;
use crate::packed::{Entry, Packed, by_column};

use crate::read::{Tier, View, walk};
use crate::{Db, Error, keys};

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
        Self { hasher: foldhash::fast::FixedState::default(), slots: vec![Slot::default(); Self::SLOTS] }
    }

    /// Notes a write, and says whether the row is due for tidying.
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
        if is_due {
            *slot = Slot::default();
        }
        is_due
    }
}

/// Adds to `batch` a rewrite of `row`, with the entries in `new`, as of shard time `now`.
pub(crate) fn tidy(
    db: &Db,
    batch: &mut WriteBatch,
    family: &Family,
    row: &[u8],
    new: &[Entry<'_>],
    now: Stamp,
) -> Result<(), Error> {
    let (view, handle, key) = (View::latest(db, Tier::Disk), family.handle(db)?, keys::head(row));
    let stored = db.get_pinned_cf(&handle, &key)?;
    let mut head = Packed::decode(stored.as_deref())?;
    head.extend(new.iter().copied());
    if head.spread.is_none() {
        history::fold(&mut head, &family.rules, now);
    }
    if head.spread.is_some() || is_oversized(&head) {
        let has_columns = spread(&view, batch, family, row, &head, now)?;
        head.spread = has_columns.then_some(head.last);
        head.entries.retain(|entry| entry.column().is_none());
        history::fold(&mut head, &family.rules, now);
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
    now: Stamp,
) -> Result<bool, Error> {
    let handle = family.handle(view.db)?;
    let (markers, pending) = head.split();
    let mut replay = Replay::default();
    let mut has_columns = false;
    let mut rewrite = |own: &[Entry<'_>]| {
        let mut column = Packed { last: head.last, ..Packed::default() };
        replay.fold(own, markers, &family.rules, now, &mut column.entries);
        let key = keys::column(row, own[0].qualifier);
        if column.entries.is_empty() {
            batch.delete_cf(&handle, key);
        } else {
            batch.put_cf(&handle, key, column.encode());
            has_columns = true;
        }
    };
    // A new family marker touches every column, and is then free to lapse.
    if markers.iter().any(|marker| Some(marker.stamp) > head.spread) {
        walk(view, family, row, head, &[], |own| {
            rewrite(own);
            Ok(Next::Column)
        })?;
        return Ok(has_columns);
    }
    for new in by_column(pending) {
        let key = keys::column(row, new[0].qualifier);
        let stored = if head.spread.is_some() { view.db.get_pinned_cf(&handle, key)? } else { None };
        let mut column = Packed::decode(stored.as_deref())?;
        column.entries.extend_from_slice(new);
        rewrite(&column.entries);
    }
    Ok(has_columns || view.columns(family, row, &[])?.valid())
}
