//! What one record does to one family of a row, and how that is stored.

use bumpalo::Bump;
use bytes::Bytes;
use rocksdb::WriteBatch;
use seiwal_model::{RowChange, Stamp};

use crate::export::gather;
use crate::layout::Family;
use crate::packed::{Entry, Packed};
use crate::read::View;
use crate::tidy::{self, Heat, Horizon, tidy};
use crate::{Error, keys};

#[derive(Default)]
pub(super) struct Drafted<'a> {
    /// In stamp order.
    pub(super) own: Vec<Entry<'a>>,
    pub(super) is_conditional: bool,
    pub(super) imported: Vec<Entry<'a>>,
    /// What replaces the stored entries up to a stamp.
    pub(super) repair: Option<(Stamp, Vec<Entry<'a>>)>,
}

fn change(family: u32, row: &[u8], entries: &[Entry<'_>]) -> Option<RowChange> {
    let last = entries.iter().map(|entry| entry.stamp).max()?;
    let mut packed = Packed { last, whole: last, entries: entries.to_vec(), ..Packed::default() };
    packed.sort();
    Some(RowChange {
        row: Bytes::copy_from_slice(row),
        family,
        entries: packed.encode().into(),
        ..RowChange::default()
    })
}

impl Drafted<'_> {
    /// Its own entries, for the change feed.
    pub(super) fn change(&self, family: u32, row: &[u8], term: u32) -> Option<RowChange> {
        Some(RowChange { term, is_conditional: self.is_conditional, ..change(family, row, &self.own)? })
    }

    pub(super) fn import(&self, family: u32, row: &[u8]) -> Option<RowChange> {
        change(family, row, &self.imported)
    }

    pub(super) fn write(
        self,
        view: &View<'_>,
        batch: &mut WriteBatch,
        family: &Family,
        row: &[u8],
        at: Horizon,
        heat: &mut Heat,
    ) -> Result<(), Error> {
        let Self { own, imported, repair, .. } = self;
        let last = own.last().filter(|_| imported.is_empty() && repair.is_none()).map_or(at.now, |entry| entry.stamp);
        let entries = if imported.is_empty() { own } else { [own, imported].concat() };
        let mut operand = Packed { last, whole: at.stable.min(last), entries, ..Packed::default() };
        operand.sort();
        let handle = family.handle(view.db)?;
        if let Some((stamp, base)) = repair {
            let arena = Bump::new();
            let mut head = gather(view, family, row, view.get(family, &keys::head(row))?.as_deref(), &arena)?;
            head.entries.retain(|entry| entry.stamp > stamp);
            head.extend(base.into_iter().filter(|entry| entry.stamp <= stamp).chain(operand.entries));
            for first in [keys::COLUMN, keys::ARCHIVE].map(|kind| keys::first(kind, row)) {
                batch.delete_range_cf(&handle, &first, &keys::beyond(first.clone()));
            }
            tidy::write(view, batch, family, row, Packed { last, ..head }, false, at)
        } else if heat.is_due_after(family.id, row, &operand) {
            tidy(view, batch, family, row, &operand, at)
        } else {
            batch.merge_cf(&handle, keys::head(row), operand.encode());
            Ok(())
        }
    }
}
