//! The meaning of a column: what results from its entries, its family's markers and its family's changes of rules,
//! taken in stamp order.
//!
//! - A put replaces a version with the same timestamp, and pushes out the oldest if there are now too many.
//! - A marker removes the versions that it covers. For the delete window it also hides later puts that it covers,
//!   unless the server chose both timestamps.
//! - Among events of a topic that have one timestamp, the greater rank counts as the later, whatever their stamps.
//! - An increment or an append is a put of what it makes of the newest version, or nothing if it does not fit that.
//! - A version that has expired is gone from that moment, whatever the rules say later.
//!
//! Replaying only the entries that a replay leaves standing gives the same result, now and after any later entries.
//! So a folded column needs no format of its own: it is a shorter list of entries.

use std::borrow::Cow;
use std::collections::VecDeque;

use bumpalo::Bump;
use seiwal_model::edit::Kind;
use seiwal_model::{Rules, Stamp};

use crate::deltas::Deltas;
use crate::packed::{Entry, Packed, by_column};

/// A family's rules, each with the stamp from which it holds; ascending and never empty.
pub(crate) type RulesHistory = [(Stamp, Rules)];

#[derive(Clone, Copy)]
struct Marker {
    timestamp: i64,
    server_time: bool,
    rank: u32,
    /// The end of its delete window.
    until_ms: i64,
    /// Its index among the column's own entries, unless it is the family's.
    own: Option<usize>,
}

impl Marker {
    /// Given that it covers the put's timestamp.
    fn hides(&self, put: &Entry<'_>) -> bool {
        let is_outranked = put.timestamp == self.timestamp && (1..=put.rank).contains(&self.rank);
        put.stamp.ms() < self.until_ms && !(self.server_time && put.server_time) && !is_outranked
    }

    /// Whether it hides every later put that `older` would, given that it covers the same timestamps.
    fn outdoes(&self, older: &Self) -> bool {
        self.until_ms >= older.until_ms
            && (older.server_time || !self.server_time)
            && (self.timestamp, self.rank) >= (older.timestamp, older.rank)
    }
}

/// The state of one column's replay. Its buffers serve column after column.
#[derive(Default)]
pub(crate) struct Replay {
    /// Indexes of live puts, by ascending timestamp.
    versions: VecDeque<usize>,
    /// No version's own TTL runs out before this time.
    next_expiry_ms: i64,
    /// Markers that cover everything up to their timestamp.
    ranges: Vec<Marker>,
    /// Markers that cover one timestamp, ascending.
    points: Vec<Marker>,
    rules: Rules,
}

fn plus(ms: i64, duration_ms: u64) -> i64 {
    ms.saturating_add_unsigned(duration_ms)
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
        if let Cow::Owned(resolved) = &mut resolved {
            deltas.finish(resolved, self.versions.iter().copied(), arena);
        }
        resolved
    }

    fn clear(&mut self) {
        self.versions.clear();
        self.ranges.clear();
        self.points.clear();
        self.next_expiry_ms = i64::MAX;
    }

    fn pass_time(&mut self, own: &[Entry<'_>], changes: &mut &RulesHistory, now: Stamp) {
        while let Some(&(since, rules)) = changes.first().filter(|(since, _)| *since <= now) {
            *changes = &changes[1..];
            self.expire(own, since.ms());
            self.rules = rules;
            if rules.empties {
                self.clear();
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
            self.next_expiry_ms = self.versions.iter().map(own_end).min().unwrap_or(i64::MAX);
            if self.rules.min_versions == 0 && self.next_expiry_ms < now_ms {
                self.next_expiry_ms = now_ms - 1;
            }
        }
        self.expire_by_family(own, now_ms);
    }

    fn expire_by_family(&mut self, own: &[Entry<'_>], now_ms: i64) {
        let Some(ttl) = self.rules.ttl_ms else { return };
        while self.versions.len() > self.rules.min_versions as usize
            && self.versions.pop_front_if(|oldest| plus(own[*oldest].timestamp, ttl) < now_ms).is_some()
        {}
    }

    fn push_out(&mut self) {
        while self.versions.len() > self.rules.max_versions as usize {
            self.versions.pop_front();
        }
    }

    fn points_at(&self, timestamp: i64) -> std::ops::Range<usize> {
        let count_while = |test: &dyn Fn(i64) -> bool| self.points.partition_point(|marker| test(marker.timestamp));
        count_while(&|other| other < timestamp)..count_while(&|other| other <= timestamp)
    }

    fn put(&mut self, own: &[Entry<'_>], index: usize) {
        let put = &own[index];
        let ranges = self.ranges.iter().filter(|marker| put.timestamp <= marker.timestamp);
        if ranges.chain(&self.points[self.points_at(put.timestamp)]).any(|marker| marker.hides(put)) {
            return;
        }
        match self.versions.binary_search_by_key(&put.timestamp, |&version| own[version].timestamp) {
            Ok(same) if own[self.versions[same]].rank > put.rank => return,
            Ok(same) => self.versions[same] = index,
            Err(place) => self.versions.insert(place, index),
        }
        if let Some(ttl) = put.ttl_ms {
            // One that is born expired ends now, not in the past.
            self.next_expiry_ms = self.next_expiry_ms.min(plus(put.timestamp, ttl).max(put.stamp.ms() - 1));
        }
        self.push_out();
    }

    fn delete(&mut self, own: &[Entry<'_>], entry: &Entry<'_>, own_index: Option<usize>) {
        let Entry { timestamp, server_time, rank, .. } = *entry;
        let until_ms = plus(entry.stamp.ms(), self.rules.delete_window_ms);
        let marker = Marker { timestamp, server_time, rank, until_ms, own: own_index };
        let covered =
            self.versions.partition_point(|&version| (own[version].timestamp, own[version].rank) <= (timestamp, rank));
        if matches!(entry.kind, Kind::DeleteColumn | Kind::DeleteFamily) {
            self.versions.drain(..covered);
            self.ranges.retain(|older| older.timestamp > timestamp || !marker.outdoes(older));
            self.ranges.push(marker);
        } else {
            if covered > 0 && own[self.versions[covered - 1]].timestamp == timestamp {
                self.versions.remove(covered - 1);
            }
            let same = self.points_at(timestamp);
            let start = same.start;
            self.points.extract_if(same, |older| marker.outdoes(older)).for_each(drop);
            self.points.insert(start, marker);
        }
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
        let count = |entries: &[Entry<'_>]| entries.partition_point(|entry| entry.stamp <= until);
        let (own, later) = own.split_at(count(own));
        let own = self.run(own, &family[..count(family)], rules, until, arena);
        let markers = self.ranges.iter().chain(&self.points).filter(|marker| marker.until_ms > until.ms());
        self.versions.extend(markers.filter_map(|marker| marker.own));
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
