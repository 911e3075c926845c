//! Reads: which rows, and which of their cells.

use std::ops::Range;

use bytes::Bytes;
use seiwal_wire::pb;

use crate::{Filter, owned};

/// Which cells of a row to read. By default, the newest version of every column.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Select {
    /// A family without qualifiers is read whole.
    columns: Vec<pb::Columns>,
    versions: Option<u32>,
    times: Option<pb::Times>,
    filter: Option<Filter>,
}

impl Select {
    /// Every column, until a family or a column is named.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a whole family.
    pub fn family(mut self, family: impl AsRef<[u8]>) -> Self {
        self.columns.retain(|known| known.family != family.as_ref());
        self.columns.push(pb::Columns { family: owned(family), qualifiers: Vec::new() });
        self
    }

    /// Adds a column.
    pub fn column(mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        match self.columns.iter_mut().find(|known| known.family == family.as_ref()) {
            Some(known) if known.qualifiers.is_empty() => {}
            Some(known) => known.qualifiers.push(owned(qualifier)),
            None => self.columns.push(pb::Columns { family: owned(family), qualifiers: vec![owned(qualifier)] }),
        }
        self
    }

    /// Up to this many versions of each column.
    pub fn versions(self, most: u32) -> Self {
        Self { versions: Some(most.min(i32::MAX as u32)), ..self }
    }

    /// Only versions with these timestamps.
    pub fn times(self, range: Range<i64>) -> Self {
        let [from, to] = [range.start, range.end.max(range.start)].map(|time| Some(time.max(0) as u64));
        Self { times: Some(pb::Times { from, to }), ..self }
    }

    /// Only what passes this filter, and any that was set before.
    pub fn filter(self, filter: Filter) -> Self {
        Self {
            filter: Some(self.filter.into_iter().chain([filter]).reduce(Filter::and).expect("there is one")),
            ..self
        }
    }
}

/// Reads one row.
#[derive(Clone, Debug)]
#[must_use]
pub struct Get(pub(crate) pb::Get);

impl Get {
    /// The newest version of every column.
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(pb::Get { row: owned(row), ..Default::default() })
    }

    /// Only some cells.
    pub fn select(self, Select { columns, versions, times, filter }: Select) -> Self {
        Self(pb::Get { columns, max_versions: versions, times, filter: filter.map(|filter| filter.0), ..self.0 })
    }
}

/// Reads a range of rows in the order of their keys. Each row is read atomically, but the range is no snapshot.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Scan {
    /// Empty for no bound, and otherwise with whether the row itself is in the range.
    low: (Bytes, bool),
    high: (Bytes, bool),
    is_reversed: bool,
    pub(crate) limit: Option<u64>,
    select: Select,
}

impl Scan {
    /// Every row.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this row and greater ones. Bounds narrow each other, and mean the same in a reversed scan.
    pub fn from(self, row: impl AsRef<[u8]>) -> Self {
        self.above(owned(row), true)
    }

    /// Only rows greater than this.
    pub fn after(self, row: impl AsRef<[u8]>) -> Self {
        self.above(owned(row), false)
    }

    /// Only rows less than this. An empty key is no bound.
    pub fn before(self, row: impl AsRef<[u8]>) -> Self {
        self.below(owned(row), false)
    }

    /// Only this row and lesser ones. An empty key is no bound.
    pub fn through(self, row: impl AsRef<[u8]>) -> Self {
        self.below(owned(row), true)
    }

    /// Only rows whose keys start with this.
    pub fn prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        let mut end = prefix.as_ref().to_vec();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        end.last_mut().into_iter().for_each(|byte| *byte += 1);
        self.from(prefix).before(end)
    }

    /// From the greatest key down.
    pub fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }

    /// At most this many rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Only some cells. A row that has none of them is left out.
    pub fn select(self, select: Select) -> Self {
        Self { select, ..self }
    }

    fn above(mut self, row: Bytes, is_included: bool) -> Self {
        if (&row, !is_included) >= (&self.low.0, !self.low.1) {
            self.low = (row, is_included);
        }
        self
    }

    fn below(mut self, row: Bytes, is_included: bool) -> Self {
        if !row.is_empty() && (self.high.0.is_empty() || (&row, is_included) < (&self.high.0, self.high.1)) {
            self.high = (row, is_included);
        }
        self
    }

    pub(crate) fn message(&self) -> pb::Scan {
        let (start, stop) = if self.is_reversed { (&self.high, &self.low) } else { (&self.low, &self.high) };
        let Select { columns, versions, times, filter } = self.select.clone();
        pb::Scan {
            start: Some(start.0.clone()),
            include_start: Some(start.1 || start.0.is_empty()),
            stop: Some(stop.0.clone()),
            include_stop: Some(stop.1 && !stop.0.is_empty()),
            reversed: Some(self.is_reversed),
            columns,
            max_versions: versions,
            times,
            filter: filter.map(|filter| filter.0),
            ..Default::default()
        }
    }
}
