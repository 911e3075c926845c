//! The delete markers that bear on one column.

use seiwal_model::edit::Kind;

use crate::packed::Entry;

#[derive(Clone, Copy)]
pub(crate) struct Marker {
    pub(crate) kind: Kind,
    pub(crate) timestamp: i64,
    pub(crate) server_time: bool,
    pub(crate) rank: u32,
    /// The end of its delete window.
    pub(crate) until_ms: i64,
    /// Its index among the column's own entries, unless it is the family's.
    pub(crate) own: Option<usize>,
    /// Whether it stays past its window, together with the versions that it deletes.
    pub(crate) is_kept: bool,
}

impl Marker {
    /// Whether it covers everything up to its timestamp, and not that alone.
    pub(crate) fn is_range(&self) -> bool {
        matches!(self.kind, Kind::DeleteColumn | Kind::DeleteFamily)
    }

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

#[derive(Default)]
pub(crate) struct Markers {
    /// Of these two, a marker is dropped when another outdoes it.
    ranges: Vec<Marker>,
    /// Ascending.
    points: Vec<Marker>,
    kept: Vec<Marker>,
}

impl Markers {
    pub(crate) fn clear(&mut self) {
        self.ranges.clear();
        self.points.clear();
        self.kept.clear();
    }

    fn points_at(&self, timestamp: i64) -> std::ops::Range<usize> {
        let count_while = |test: &dyn Fn(i64) -> bool| self.points.partition_point(|marker| test(marker.timestamp));
        count_while(&|other| other < timestamp)..count_while(&|other| other <= timestamp)
    }

    pub(crate) fn add(&mut self, marker: Marker) {
        self.kept.extend(marker.is_kept.then_some(marker));
        if marker.is_range() {
            self.ranges.retain(|older| older.timestamp > marker.timestamp || !marker.outdoes(older));
            self.ranges.push(marker);
        } else {
            let same = self.points_at(marker.timestamp);
            let start = same.start;
            self.points.extract_if(same, |older| marker.outdoes(older)).for_each(drop);
            self.points.insert(start, marker);
        }
    }

    /// `None` unless they hide a put that comes after them, and then whether it is to be kept.
    pub(crate) fn hide(&self, put: &Entry<'_>) -> Option<bool> {
        let ranges = self.ranges.iter().filter(|marker| put.timestamp <= marker.timestamp);
        let covering = ranges.chain(&self.points[self.points_at(put.timestamp)]);
        covering.filter(|marker| marker.hides(put)).map(|marker| marker.is_kept).max()
    }

    /// Stops keeping those whose timestamps are before this one.
    pub(crate) fn release(&mut self, before: i64) {
        if self.kept.extract_if(.., |marker| marker.timestamp < before).count() > 0 {
            self.ranges.iter_mut().chain(&mut self.points).for_each(|one| one.is_kept &= one.timestamp >= before);
        }
    }

    pub(crate) fn kept(&self) -> &[Marker] {
        &self.kept
    }

    /// Those that can still have an effect after this time.
    pub(crate) fn standing(&self, now_ms: i64) -> impl Iterator<Item = &Marker> {
        let hiding = self.ranges.iter().chain(&self.points);
        hiding.filter(move |marker| !marker.is_kept && marker.until_ms > now_ms).chain(&self.kept)
    }
}
