//! The meaning of a column: what results from its entries, its family's markers and its family's changes of rules,
//! taken in stamp order.
//!
//! - A put replaces a version with the same timestamp, and pushes out the oldest if there are now too many.
//! - A marker removes the versions that it covers. For the delete window it also hides later puts that it covers,
//!   unless the server chose both timestamps.
//! - Among events of a topic that have one timestamp, the greater rank counts as the later, whatever their stamps.
//! - An increment or an append is a put of what it makes of the newest version, or nothing if it does not fit that.
//! - A family that keeps deleted cells keeps its markers, and as many deleted versions as it may have live ones.
//! - A version that has expired is gone from that moment, whatever the rules say later.
//!
//! Replaying only the entries that a replay leaves standing gives the same result, now and after any later entries.
//! So a folded column needs no format of its own: it is a shorter list of entries.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};

use bumpalo::Bump;
use seiwal_model::edit::Kind;
use seiwal_model::query::Version;
use seiwal_model::rules::Keeping;
use seiwal_model::{Rules, Stamp};

use crate::deltas::Deltas;
use crate::markers::{Marker, Markers};
use crate::packed::{Entry, Packed, by_column};

/// A family's rules, each with the stamp from which it holds; ascending and never empty.
pub(crate) type RulesHistory = [(Stamp, Rules)];

/// The state of one column's replay. Its buffers serve column after column.
#[derive(Default)]
pub(crate) struct Replay {
    /// Indexes of live puts, by ascending timestamp.
    versions: VecDeque<usize>,
    /// The same for deleted puts that are kept.
    deleted: VecDeque<usize>,
    /// No version's own TTL runs out before this time.
    next_expiry_ms: i64,
    markers: Markers,
    rules: Rules,
}

fn plus(ms: i64, duration_ms: u64) -> i64 {
    ms.saturating_add_unsigned(duration_ms)
}

/// A column's live version, where it has only one entry and nothing can have touched that. Most need no more replay.
#[inline]
pub(crate) fn lone_version<'o, 'a>(
    own: &'o [Entry<'a>],
    family: &[Entry<'_>],
    rules: &RulesHistory,
    until: Stamp,
) -> Option<&'o Entry<'a>> {
    let ([only], []) = (own, family) else { return None };
    let spares = |(_, rules): &(Stamp, Rules)| {
        !rules.empties && rules.ttl_ms.is_none_or(|ttl| plus(only.timestamp, ttl) >= until.max(only.stamp).ms())
    };
    (only.is_lasting() && rules.iter().all(spares)).then_some(only)
}

/// Adds a put to a list of versions, in place of any with the same timestamp that does not outrank it.
fn insert(list: &mut VecDeque<usize>, own: &[Entry<'_>], index: usize) {
    if list.back().is_none_or(|&newest| own[newest].timestamp < own[index].timestamp) {
        return list.push_back(index);
    }
    match list.binary_search_by_key(&own[index].timestamp, |&version| own[version].timestamp) {
        Ok(same) if own[list[same]].rank > own[index].rank => {}
        Ok(same) => list[same] = index,
        Err(place) => list.insert(place, index),
    }
}

impl Replay {
    /// Replays `own`, one column's entries, among the `family`'s markers, and lets time pass `until`. Returns `own` with
    /// each increment and append that is left standing turned into a put.
    pub(crate) fn run<'o, 'a>(
        &mut self,
        own: &'o [Entry<'a>],
        mut family: &[Entry<'_>],
        rules: &RulesHistory,
        until: Stamp,
        arena: &'a Bump,
    ) -> Cow<'o, [Entry<'a>]> {
        let (mut resolved, mut deltas) = (Cow::Borrowed(own), Deltas::default());
        self.clear();
        self.rules = rules[0].1;
        let mut changes = &rules[1..];
        let mut index = 0;
        loop {
            let (entry, own_index) = match (own.get(index), family.first()) {
                (Some(entry), marker) if marker.is_none_or(|marker| entry.stamp < marker.stamp) => {
                    index += 1;
                    (entry, Some(index - 1))
                }
                (_, Some(marker)) => {
                    family = &family[1..];
                    (marker, None)
                }
                _ => break,
            };
            self.pass_time(&resolved, &mut changes, entry.stamp);
            match (own_index, entry.kind) {
                (Some(index), Kind::Put) => self.put(&resolved, index),
                (Some(index), Kind::Increment | Kind::Append) => {
                    if deltas.resolve(resolved.to_mut(), index, self.versions.back().copied(), arena) {
                        self.put(&resolved, index);
                    }
                }
                _ => self.delete(&resolved, entry, own_index),
            }
        }
        self.pass_time(&resolved, &mut changes, until);
        self.release_markers(until.ms());
        if let Cow::Owned(resolved) = &mut resolved {
            deltas.finish(resolved, self.deleted.iter().chain(&self.versions).copied(), arena);
        }
        resolved
    }

    fn clear(&mut self) {
        self.versions.clear();
        self.deleted.clear();
        self.markers.clear();
        self.next_expiry_ms = i64::MAX;
    }

    fn pass_time(&mut self, own: &[Entry<'_>], changes: &mut &RulesHistory, now: Stamp) {
        while let Some(&(since, rules)) = changes.first().filter(|(since, _)| *since <= now) {
            *changes = &changes[1..];
            self.expire(own, since.ms());
            self.release_markers(since.ms());
            self.rules = rules;
            if rules.empties {
                self.clear();
            } else if rules.keeping() == Keeping::Nothing {
                self.deleted.clear();
                self.markers.release(i64::MAX);
            }
            self.push_out();
        }
        self.expire(own, now.ms());
    }

    fn expire(&mut self, own: &[Entry<'_>], now_ms: i64) {
        let own_end = |index: &usize| own[*index].ttl_ms.map_or(i64::MAX, |ttl| plus(own[*index].timestamp, ttl));
        // Versions end one at a time, since MIN_VERSIONS protects an old one only if the newer ones went first.
        while self.next_expiry_ms < now_ms {
            let end = self.next_expiry_ms;
            self.expire_by_family(own, end);
            self.versions.retain(|index| own_end(index) > end);
            self.deleted.retain(|index| own_end(index) > end);
            self.next_expiry_ms = self.versions.iter().chain(&self.deleted).map(own_end).min().unwrap_or(i64::MAX);
            if self.rules.min_versions == 0 && self.next_expiry_ms < now_ms {
                self.next_expiry_ms = now_ms - 1;
            }
        }
        self.expire_by_family(own, now_ms);
    }

    /// How many deleted versions outlive the family's TTL.
    fn min_deleted(&self) -> u32 {
        if self.rules.keeping() == Keeping::Always { self.rules.min_versions } else { 0 }
    }

    fn expire_by_family(&mut self, own: &[Entry<'_>], now_ms: i64) {
        let Some(ttl) = self.rules.ttl_ms else { return };
        for (least, list) in [(self.min_deleted(), &mut self.deleted), (self.rules.min_versions, &mut self.versions)] {
            while list.len() > least as usize
                && list.pop_front_if(|oldest| plus(own[*oldest].timestamp, ttl) < now_ms).is_some()
            {}
        }
    }

    /// A marker is kept until all that it can have deleted has expired.
    fn release_markers(&mut self, now_ms: i64) {
        if let Some(ttl) = self.rules.ttl_ms.filter(|_| self.min_deleted() == 0) {
            self.markers.release(now_ms.saturating_sub_unsigned(ttl));
        }
    }

    fn push_out(&mut self) {
        for list in [&mut self.versions, &mut self.deleted] {
            while list.len() > self.rules.max_versions as usize {
                list.pop_front();
            }
        }
    }

    fn put(&mut self, own: &[Entry<'_>], index: usize) {
        let put = &own[index];
        match self.markers.hide(put) {
            None => insert(&mut self.versions, own, index),
            Some(true) => insert(&mut self.deleted, own, index),
            Some(false) => return,
        }
        if let Some(ttl) = put.ttl_ms {
            // One that is born expired ends now, not in the past.
            self.next_expiry_ms = self.next_expiry_ms.min(plus(put.timestamp, ttl).max(put.stamp.ms() - 1));
        }
        self.push_out();
    }

    fn delete(&mut self, own: &[Entry<'_>], entry: &Entry<'_>, own_index: Option<usize>) {
        let Entry { kind, timestamp, server_time, rank, .. } = *entry;
        let until_ms = plus(entry.stamp.ms(), self.rules.delete_window_ms);
        let is_kept = self.rules.keeping() != Keeping::Nothing;
        let marker = Marker { kind, timestamp, server_time, rank, until_ms, own: own_index, is_kept };
        let end =
            self.versions.partition_point(|&version| (own[version].timestamp, own[version].rank) <= (timestamp, rank));
        let start = if marker.is_range() {
            0
        } else {
            self.versions.partition_point(|&version| own[version].timestamp < timestamp)
        };
        for index in self.versions.drain(start..end).filter(|_| is_kept) {
            insert(&mut self.deleted, own, index);
        }
        self.markers.add(marker);
        self.push_out();
    }

    /// After a run: brings back the kept versions that no marker before the timestamp `end` has deleted.
    pub(crate) fn look_back(&mut self, own: &[Entry<'_>], end: i64) {
        if self.deleted.is_empty() || end == i64::MAX {
            return;
        }
        let markers = self.markers.kept().iter().filter(|marker| marker.timestamp < end);
        let floor = markers.clone().filter(|marker| marker.is_range()).map(|marker| marker.timestamp).max();
        let points: HashSet<_> = markers.map(|marker| marker.timestamp).collect();
        let timestamp = |index: &usize| own[*index].timestamp;
        let is_back = |index: &usize| Some(timestamp(index)) > floor && !points.contains(&timestamp(index));
        let mut all: Vec<_> = self.versions.drain(..).chain(self.deleted.drain(..).filter(is_back)).collect();
        all.retain(|index| timestamp(index) < end);
        all.sort_by_key(timestamp);
        all.dedup_by_key(|index| timestamp(index));
        self.versions.extend(all);
        self.push_out();
    }

    /// After a run until `now`: adds to `cells` the column's own markers and all its versions, live or deleted.
    pub(crate) fn add_raw<'a>(&self, own: &[Entry<'a>], now: Stamp, cells: &mut Vec<Version<'a>>) {
        let markers = self.markers.standing(now.ms()).filter_map(|marker| marker.own);
        let entries = markers.chain(self.versions.iter().chain(&self.deleted).copied()).map(|index| &own[index]);
        cells.extend(entries.map(|entry| (entry.timestamp, entry.kind, entry.value)));
        // HBase's order: the newest first, and then the widest marker.
        let width = |kind| {
            [Kind::DeleteVersion, Kind::DeleteFamilyVersion, Kind::DeleteColumn, Kind::DeleteFamily]
                .iter()
                .position(|&marker| marker == kind)
        };
        cells.sort_by_key(|&(timestamp, kind, _)| Reverse((timestamp, width(kind))));
        cells.dedup_by_key(|&mut (timestamp, kind, _)| (timestamp, kind));
    }

    /// The live versions, newest first.
    pub(crate) fn versions<'s, 'a>(&'s self, own: &'s [Entry<'a>]) -> impl Iterator<Item = &'s Entry<'a>> {
        self.versions.iter().rev().map(|&index| &own[index])
    }

    /// Appends to `kept` those of `own` that can still have an effect after `until`, and all that came later.
    pub(crate) fn fold<'a>(
        &mut self,
        own: &[Entry<'a>],
        family: &[Entry<'_>],
        rules: &RulesHistory,
        until: Stamp,
        arena: &'a Bump,
        kept: &mut Vec<Entry<'a>>,
    ) {
        if let Some(only) = lone_version(own, family, rules, until) {
            return kept.push(*only);
        }
        let count = |entries: &[Entry<'_>]| entries.partition_point(|entry| entry.stamp <= until);
        let (own, later) = own.split_at(count(own));
        let own = self.run(own, &family[..count(family)], rules, until, arena);
        let markers = self.markers.standing(until.ms()).filter_map(|marker| marker.own);
        self.versions.extend(markers.chain(self.deleted.drain(..)));
        self.versions.make_contiguous().sort_unstable();
        kept.extend(self.versions.iter().map(|&index| own[index]).chain(later.iter().copied()));
    }
}

/// Drops the entries that can have no effect after `until`. `packed` must hold every entry up to then for its columns.
pub(crate) fn fold<'a>(packed: &mut Packed<'a>, rules: &RulesHistory, until: Stamp, arena: &'a Bump) {
    let (family, columns) = packed.split();
    let mut kept = Vec::with_capacity(packed.entries.len());
    let mut replay = Replay::default();
    replay.fold(family, &[], rules, until, arena, &mut kept);
    for own in by_column(columns) {
        replay.fold(own, family, rules, until, arena, &mut kept);
    }
    packed.entries = kept;
}
