//! Feeds and their positions.

use std::collections::BTreeMap;
use std::fmt;

use crate::{
    Catalog, Changes, Feed, FeedCursor, FeedPosition, Progress, RowEvent, Rows, Schema, Stamp, Table, feed, row_event,
};

impl Catalog {
    /// A feed that came with a linked table may have the name of another. One that runs here goes first.
    pub fn feed(&self, name: &str) -> Option<(&Table, &Feed)> {
        self.feeds().filter(|(_, feed)| feed.name == name).min_by_key(|(table, _)| !table.schema().is_at_home())
    }

    pub fn feeds(&self) -> impl Iterator<Item = (&Table, &Feed)> {
        self.tables.values().flat_map(|table| table.schema().feeds.iter().map(move |feed| (table, feed)))
    }
}

impl Schema {
    pub fn is_at_home(&self) -> bool {
        self.linkage.as_ref().is_none_or(|linkage| linkage.is_home())
    }
}

impl fmt::Display for feed::Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.as_str_name().to_lowercase())
    }
}

impl row_event::Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "put",
            Self::Delete => "delete",
            Self::DeleteRow => "delete_row",
            Self::Increment => "increment",
            Self::Append => "append",
            Self::Snapshot => "snapshot",
        }
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.images.is_empty()
    }

    /// The last image of each row, in the order of the rows.
    pub fn latest_images(&self) -> impl ExactSizeIterator<Item = &RowEvent> {
        self.images.iter().map(|image| (&image.row, image)).collect::<BTreeMap<_, _>>().into_values()
    }
}

impl FeedCursor {
    /// Where a feed that has lost track of its sink starts again.
    pub fn safe(&self) -> FeedPosition {
        self.kept.clone().or_else(|| self.passed.clone()).unwrap_or_default()
    }
}

impl FeedPosition {
    pub fn start(feed: u64, reader: &str) -> Self {
        Self { feed, reader: reader.to_owned(), ..Self::default() }
    }

    /// The least shard time up to which `rows` have been read.
    pub fn least_read(&self, rows: &Rows) -> u64 {
        self.read.as_ref().map_or(0, |read| read.least(rows).0)
    }

    /// The least stamp up to which `rows` have every change of an origin.
    pub fn least_heard(&self, origin: u32, rows: &Rows) -> u64 {
        self.heard.get(&origin).map_or(0, |heard| heard.least(rows).0)
    }

    /// Notes that the change feed of `rows` has been read up to a shard time, at which other origins had been `heard` so far.
    pub fn advance(&mut self, rows: &Rows, time: u64, heard: &BTreeMap<u32, Progress>) {
        self.read.get_or_insert_default().raise(rows, &Progress::level(time, 0));
        // A row that has yet to be backfilled gets what its snapshot has, perhaps in a cluster that has heard less.
        let mut rest = rows.clone();
        while let Some(gap) = self.unfilled(&rest) {
            if gap.start > rest.start {
                self.hear(&Rows { end: gap.start, ..rest.clone() }, time, heard);
            }
            if gap.end == rest.end {
                return;
            }
            rest.start = gap.end;
        }
        self.hear(&rest, time, heard);
    }

    /// Notes that `rows` have all that a shard held at its `time`.
    pub fn hear(&mut self, rows: &Rows, time: u64, heard: &BTreeMap<u32, Progress>) {
        let own = Progress::level(time, 0);
        // Origin zero is that of writes from before the table was linked.
        for (origin, progress) in heard.iter().chain([(&0, &own), (&Stamp(time).origin(), &own)]) {
            self.heard.entry(*origin).or_default().raise(rows, progress);
        }
    }

    pub fn is_filled(&self, row: &[u8]) -> bool {
        self.filled.as_ref().is_some_and(|filled| filled.at(row).0 > 0)
    }

    /// The first run of `rows` that has yet to be backfilled.
    pub fn unfilled(&self, rows: &Rows) -> Option<Rows> {
        self.filled.as_ref().map_or_else(|| Some(rows.clone()), |filled| filled.first_gap(rows))
    }

    pub fn fill(&mut self, rows: &Rows) {
        self.filled.get_or_insert_default().raise(rows, &Progress::level(1, 0));
    }

    /// Lifts `rows` to `other` wherever that is further on. Another cluster's shard times mean nothing here.
    pub fn absorb(&mut self, rows: &Rows, other: &Self) {
        if let Some(read) = other.read.as_ref().filter(|_| other.reader == self.reader) {
            self.read.get_or_insert_default().raise(rows, read);
        }
        if let Some(filled) = &other.filled {
            self.filled.get_or_insert_default().raise(rows, filled);
        }
        for (&origin, heard) in &other.heard {
            self.heard.entry(origin).or_default().raise(rows, heard);
        }
        self.batches = self.batches.max(other.batches);
    }

    #[must_use]
    pub fn only(&self, rows: &Rows) -> Self {
        let mut part = Self::start(self.feed, &self.reader);
        part.absorb(rows, self);
        part
    }

    /// Takes `rows` back to where `earlier` has them.
    pub fn rewind(&mut self, rows: &Rows, earlier: &Self) {
        let mut new = Self { batches: self.batches, ..earlier.only(rows) };
        if !rows.start.is_empty() {
            new.absorb(&Rows { end: rows.start.clone(), ..Rows::default() }, self);
        }
        if !rows.end.is_empty() {
            new.absorb(&Rows { start: rows.end.clone(), ..Rows::default() }, self);
        }
        *self = new;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(reader: &str, time: u64) -> FeedPosition {
        let level = Progress::level(time, 0);
        FeedPosition { read: Some(level.clone()), heard: [(1, level)].into(), ..FeedPosition::start(7, reader) }
    }

    #[test]
    fn only_the_rows_that_are_rewound_go_back() {
        let (mut position, rows) = (at("a", 9), Rows { start: "c".into(), end: "e".into() });
        position.fill(&Rows::default());
        position.rewind(&rows, &at("a", 4));
        let read = |row: &str| position.least_read(&Rows::of(row.as_bytes()));
        assert_eq!(["b", "c", "d", "e"].map(read), [9, 4, 4, 9]);
        assert_eq!(position.unfilled(&Rows::default()), Some(rows));
    }

    #[test]
    fn another_cluster_keeps_the_stamps_but_not_the_shard_times() {
        let mut position = FeedPosition::start(7, "b");
        position.absorb(&Rows::default(), &at("a", 9));
        assert_eq!((position.least_read(&Rows::default()), position.heard[&1].at(b"r").0), (0, 9));
    }
}
