//! A row as it stands, for a sink.

use bumpalo::Bump;
use bytes::Bytes;
use seiwal_model::changes_call::Column;
use seiwal_model::query::Next;
use seiwal_model::{FedCell, Stamp};

use super::{fed, size};
use crate::history::Replay;
use crate::layout::{Family, Layout};
use crate::packed::{Packed, Wanted};
use crate::read::{View, walk};
use crate::{Error, keys};

pub(super) const MOST_IMAGE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Newest,
    /// Every live version, the newest first.
    Live,
    /// All that can still have an effect, markers too, in stamp order.
    Raw,
}

#[derive(Default)]
pub(super) struct Image {
    /// The row has a cell, whether or not that was asked for.
    pub(super) exists: bool,
    pub(super) cells: Vec<FedCell>,
    pub(super) bytes: usize,
    /// The last millisecond in which all its newest cells live.
    pub(super) lasts_until: Option<u64>,
}

pub(super) struct Imager<'v> {
    pub(super) view: &'v View<'v>,
    layout: &'v Layout,
    now: Stamp,
    replay: Replay,
}

impl<'v> Imager<'v> {
    pub(super) fn new(view: &'v View<'v>, layout: &'v Layout, now: Stamp) -> Self {
        Self { view, layout, now, replay: Replay::default() }
    }

    /// `only` is ascending, or empty for every column. Returns `None` for a row that is too large.
    pub(super) fn read(&mut self, row: &[u8], depth: Depth, only: &[Column]) -> Result<Option<Image>, Error> {
        let (mut image, options, key) = (Image::default(), self.view.options(), keys::head(row));
        for family in &self.layout.families {
            let start = only.partition_point(|column| column.family < family.name);
            let own = &only[start..only.partition_point(|column| column.family <= family.name)];
            let wanted = (!only.is_empty()).then_some(own);
            if let Some(head) = self.view.db.get_pinned_cf_opt(&family.handle(self.view.db)?, &key, &options)? {
                self.add_family(&mut image, family, row, &Bytes::copy_from_slice(&head), depth, wanted)?;
            }
        }
        Ok((image.bytes <= MOST_IMAGE_BYTES).then_some(image))
    }

    fn add_family(
        &mut self,
        image: &mut Image,
        family: &Family,
        row: &[u8],
        stored: &Bytes,
        depth: Depth,
        wanted: Option<&[Column]>,
    ) -> Result<(), Error> {
        let (head, mut stamped) = (Packed::decode(Some(stored))?, Vec::new());
        let (markers, rules, now, replay) = (head.split().0, &family.rules, self.now, &mut self.replay);
        let within = stored.as_ptr_range();
        let own = |bytes: &[u8]| match within.contains(&bytes.as_ptr()) {
            true => stored.slice_ref(bytes),
            false => Bytes::copy_from_slice(bytes),
        };
        if depth == Depth::Raw {
            let (arena, mut kept) = (Bump::new(), Vec::new());
            replay.fold(markers, &[], rules, now, &arena, &mut kept);
            stamped.extend(kept.iter().map(|marker| (marker.stamp, fed(family, marker, own))));
        }
        walk(self.view, family, row, &head, &[], Wanted::All, |qualifier, entries| {
            let next = wanted.map(|all| all.get(all.partition_point(|column| *column.qualifier < *qualifier)));
            let is_wanted = next.is_none_or(|next| next.is_some_and(|column| column.qualifier == qualifier));
            if image.exists && !is_wanted {
                return Ok(next.flatten().map_or(Next::Family, |column| Next::Seek(column.qualifier.clone())));
            }
            let (arena, mut kept, before) = (Bump::new(), Vec::new(), stamped.len());
            if depth == Depth::Raw {
                replay.fold(entries, markers, rules, now, &arena, &mut kept);
                stamped.extend(kept.iter().map(|entry| (entry.stamp, fed(family, entry, own))));
            } else {
                let resolved = replay.run(entries, markers, rules, now, &arena);
                let versions = replay.versions(&resolved).take(if depth == Depth::Newest { 1 } else { usize::MAX });
                for version in versions {
                    let family_ttl =
                        rules.last().filter(|(_, rules)| rules.min_versions == 0).and_then(|(_, rules)| rules.ttl_ms);
                    let ends = version
                        .ttl_ms
                        .into_iter()
                        .chain(family_ttl)
                        .map(|ttl| ttl.saturating_add(version.timestamp as u64));
                    (image.exists, image.lasts_until) = (true, ends.chain(image.lasts_until).min());
                    stamped.extend(is_wanted.then(|| (version.stamp, fed(family, version, own))));
                }
            }
            image.bytes += stamped[before..].iter().map(|(_, cell)| size(cell)).sum::<usize>();
            Ok(if image.bytes > MOST_IMAGE_BYTES { Next::Family } else { Next::Column })
        })?;
        if depth == Depth::Raw {
            image.exists |= !stamped.is_empty();
            stamped.sort_by_key(|&(stamp, _)| stamp);
        }
        image.cells.extend(stamped.into_iter().map(|(_, cell)| cell));
        Ok(())
    }
}
