//! How far an origin has been heard, row by row. Two clusters' shards need not have the same bounds.

use bytes::Bytes;

use crate::progress::Stretch;
use crate::{LinkState, Progress, Rows, Shipment};

impl Progress {
    /// The same for every row.
    pub fn level(heard: u64, settled: u64) -> Self {
        Self { stretches: vec![Stretch { start: Bytes::new(), heard, settled }] }
    }

    /// The stamps `heard` and `settled` of a row.
    pub fn at(&self, row: &[u8]) -> (u64, u64) {
        let before = &self.stretches[..self.stretches.partition_point(|stretch| *stretch.start <= *row)];
        before.last().map_or((0, 0), |stretch| (stretch.heard, stretch.settled))
    }

    /// The first of `rows`, and each later one at which it changes.
    fn starts<'p>(&'p self, rows: &'p Rows) -> impl Iterator<Item = &'p Bytes> {
        let inner = self.stretches.iter().map(|stretch| &stretch.start).filter(|start| rows.is_divided_by(start));
        [&rows.start].into_iter().chain(inner)
    }

    /// The least stamps `heard` and `settled` among `rows`.
    pub fn least(&self, rows: &Rows) -> (u64, u64) {
        let all = self.starts(rows).map(|start| self.at(start));
        all.fold((u64::MAX, u64::MAX), |least, one| (least.0.min(one.0), least.1.min(one.1)))
    }

    /// The first run of `rows` that has not been heard at all.
    pub fn first_gap(&self, rows: &Rows) -> Option<Rows> {
        let mut starts = self.starts(rows).skip_while(|start| self.at(start).0 > 0);
        let start = starts.next()?.clone();
        Some(Rows { start, end: starts.find(|start| self.at(start).0 > 0).unwrap_or(&rows.end).clone() })
    }

    /// Lifts `rows` to `other` wherever that is further on.
    pub fn raise(&mut self, rows: &Rows, other: &Self) {
        let own = self.stretches.iter().map(|stretch| &stretch.start);
        let mut starts: Vec<_> = own.chain(other.starts(rows)).chain([&rows.end]).collect();
        starts.sort_unstable();
        let stretch = |start: &Bytes| {
            let (own, new) = (self.at(start), if rows.contains(start) { other.at(start) } else { (0, 0) });
            // A start may be a slice of a whole record, which it must not keep in memory.
            Stretch { start: Bytes::copy_from_slice(start), heard: own.0.max(new.0), settled: own.1.max(new.1) }
        };
        let mut stretches: Vec<_> = starts.into_iter().map(stretch).collect();
        stretches.dedup_by_key(|stretch| (stretch.heard, stretch.settled));
        self.stretches = stretches;
    }
}

impl Shipment {
    /// The greatest stamp in its progress.
    pub fn newest(&self) -> u64 {
        self.progress.values().flat_map(|progress| &progress.stretches).map(|stretch| stretch.heard).max().unwrap_or(0)
    }
}

impl LinkState {
    /// The least stamps `heard` and `settled` of an origin among `rows`.
    pub fn progress(&self, origin: u32, rows: &Rows) -> (u64, u64) {
        self.heard.get(&origin).map_or((0, 0), |progress| progress.least(rows))
    }

    /// The first run of `rows` that has yet to be seeded.
    pub fn unseeded(&self, rows: &Rows) -> Option<Rows> {
        self.seeded.as_ref().map_or_else(|| Some(rows.clone()), |seeded| seeded.first_gap(rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(start: &'static str, end: &'static str) -> Rows {
        Rows { start: start.into(), end: end.into() }
    }

    #[test]
    fn ranges_rise_apart_and_close_up() {
        let mut progress = Progress::default();
        progress.raise(&rows("c", "e"), &Progress::level(7, 3));
        progress.raise(&rows("d", ""), &Progress::level(5, 5));
        assert_eq!(["b", "c", "d", "e"].map(|row| progress.at(row.as_bytes())), [(0, 0), (7, 3), (7, 5), (5, 5)]);
        assert_eq!((progress.least(&rows("c", "")), progress.least(&rows("c", "e"))), ((5, 3), (7, 3)));
        assert_eq!(
            (progress.first_gap(&rows("a", "")), progress.first_gap(&rows("c", ""))),
            (Some(rows("a", "c")), None)
        );
        progress.raise(&Rows::default(), &Progress::level(9, 9));
        assert_eq!(progress, Progress::level(9, 9));
    }
}
