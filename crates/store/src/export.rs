//! Rows with their stamps, for another cluster or replica: to seed it, to compare it, or to repair it.

use std::ops::ControlFlow;
use std::sync::Arc;

use bumpalo::Bump;
use bytes::Bytes;
use md5::{Digest, Md5};
use seiwal_model::edit::Kind;
use seiwal_model::{RowChange, Rows, ShardState, Stamp};

use crate::archive::Column;
use crate::layout::{Family, Layout};
use crate::packed::Packed;
use crate::read::{Iter, Tier, View};
use crate::scan::Pinned;
use crate::split::span;
use crate::store::read_state;
use crate::tidy::Horizon;
use crate::{Error, Store, history, keys};

/// A snapshot of a shard.
pub struct Export {
    pinned: Pinned,
    layout: Arc<Layout>,
    pub state: ShardState,
}

/// One family of a row.
type Slice<'a> = (&'a Family, Packed<'a>);

/// Every entry that is stored for the family of a row whose head is `head`, as a head that is not spread.
pub(crate) fn gather<'a>(
    view: &View<'_>,
    family: &Family,
    row: &[u8],
    head: Option<&[u8]>,
    arena: &'a Bump,
) -> Result<Packed<'a>, Error> {
    let mut whole = Packed::decode(head.map(|head| &*arena.alloc_slice_copy(head)))?;
    if whole.spread.take().is_some() {
        let (mut columns, prefix) = (view.columns(family, row, &[])?, keys::column(row, &[]).len());
        while let Some((key, value)) = columns.item() {
            let mut column = Packed::decode(Some(arena.alloc_slice_copy(value)))?;
            Column { view, family, row, qualifier: &key[prefix..], markers: &[] }.recall(&mut column, arena)?;
            whole.entries.extend(column.entries);
            columns.next();
        }
        columns.status()?;
        whole.sort();
    }
    Ok(whole)
}

fn change(row: &[u8], (family, packed): &Slice<'_>) -> RowChange {
    RowChange {
        row: Bytes::copy_from_slice(row),
        family: family.id,
        entries: packed.encode().into(),
        ..RowChange::default()
    }
}

impl Store {
    pub fn export(self: &Arc<Self>) -> Result<Export, Error> {
        let pinned = Pinned::new(self.clone(), |store| store.db.snapshot());
        let mut export = Export { pinned, layout: self.shared.layout(), state: ShardState::default() };
        export.state = read_state(&self.db, &export.view().options())?;
        Ok(export)
    }
}

impl Export {
    fn view(&self) -> View<'_> {
        View { db: &self.pinned.borrow_owner().db, snapshot: Some(self.pinned.borrow_dependent()), tier: Tier::Disk }
    }

    fn stable(&self) -> Stamp {
        Horizon::new(self.state.time, self.state.stable).stable
    }

    /// Shows `visit` each stored row, folded up to `until`. If that breaks off, returns the first row not shown.
    fn rows(
        &self,
        rows: &Rows,
        until: Stamp,
        mut visit: impl FnMut(&[u8], Vec<Slice<'_>>) -> ControlFlow<()>,
    ) -> Result<Option<Bytes>, Error> {
        if until < self.stable() {
            return Err(Error::Folded);
        }
        let (view, (first, end), families) =
            (self.view(), span(keys::HEAD, &rows.start, &rows.end), &self.layout.families);
        let heads = families.iter().map(|family| view.between(family, &first, end.clone()));
        let (mut heads, mut arena, mut is_over) = (heads.collect::<Result<Vec<_>, _>>()?, Bump::new(), false);
        while let Some(key) = heads.iter().filter_map(Iter::key).min().map(<[u8]>::to_vec) {
            if is_over {
                return Ok(Some(Bytes::from(key).slice(1..)));
            }
            let mut slices = Vec::new();
            for (family, head) in families.iter().zip(&mut heads).filter(|(_, head)| head.key() == Some(&key)) {
                let mut packed = gather(&view, family, &key[1..], head.value(), &arena)?;
                history::fold(&mut packed, &family.rules, until, &arena);
                slices.push((family, packed));
                head.next();
                head.status()?;
            }
            is_over = visit(&key[1..], slices).is_break();
            arena.reset();
        }
        Ok(None)
    }

    /// Reads about `most_bytes` from the start of `rows`, and returns them with the row to go on from. With `origin` it
    /// returns only those entries of that origin which are not stable.
    pub fn copy(
        &self,
        rows: &Rows,
        origin: Option<u32>,
        most_bytes: usize,
    ) -> Result<(Vec<RowChange>, Option<Bytes>), Error> {
        let (mut changes, mut bytes, stable) = (Vec::new(), 0, self.stable());
        let next = self.rows(rows, stable, |row, slices| {
            for mut slice in slices {
                bytes += row.len() + slice.1.size();
                slice
                    .1
                    .entries
                    .retain(|entry| origin.is_none_or(|origin| entry.stamp.origin() == origin && entry.stamp > stable));
                changes.extend((!slice.1.entries.is_empty()).then(|| change(row, &slice)));
            }
            if bytes >= most_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok((changes, next))
    }

    /// Every family of a row as of `stamp`, the empty ones too.
    pub fn row_as_of(&self, row: &[u8], stamp: Stamp) -> Result<Vec<RowChange>, Error> {
        let mut changes: Vec<_> =
            self.layout.families.iter().map(|family| change(row, &(family, Packed::default()))).collect();
        self.rows(&Rows::of(row), stamp, |row, slices| {
            for mut slice in slices {
                slice.1.entries.retain(|entry| entry.stamp <= stamp);
                changes.iter_mut().filter(|one| one.family == slice.0.id).for_each(|one| *one = change(row, &slice));
            }
            ControlFlow::Break(())
        })?;
        Ok(changes)
    }

    /// Shows `visit` a digest of each row that had cells as of `stamp`. If that breaks off, returns the row to go on from.
    pub fn digests(
        &self,
        rows: &Rows,
        stamp: Stamp,
        mut visit: impl FnMut(&[u8], [u8; 16]) -> ControlFlow<()>,
    ) -> Result<Option<Bytes>, Error> {
        self.rows(rows, stamp, |row, slices| {
            let mut digest = None;
            for (family, packed) in &slices {
                for cell in packed.entries.iter().filter(|entry| entry.kind == Kind::Put && entry.stamp <= stamp) {
                    let digest = digest.get_or_insert_with(|| Md5::new_with_prefix(row));
                    let lengths = [cell.qualifier.len() as u64, cell.value.len() as u64];
                    let numbers = [family.id.into(), cell.timestamp as u64, cell.ttl_ms.unwrap_or(u64::MAX)];
                    numbers.into_iter().chain(lengths).for_each(|number| digest.update(number.to_be_bytes()));
                    digest.update(cell.qualifier);
                    digest.update(cell.value);
                }
            }
            digest.map_or(ControlFlow::Continue(()), |digest| visit(row, digest.finalize().into()))
        })
    }
}
