//! Which of a row's live cells a read returns: column selection, time ranges, version counts and the filter, in
//! HBase's order.

use std::ops::Bound;

use bytes::Bytes;

use crate::edit::Kind;
use crate::filter::{Advance, Filter, Visit};
use crate::row::{Cell, Row};
use crate::{TimeRange, limits, printable, reaches};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("column family '{0}' does not exist")]
    NoSuchFamily(String),
    #[error("row '{0}' is larger than {limit} bytes; read it in parts", limit = limits::ROW_BYTES)]
    RowTooBig(String),
    #[error("a scan with a batch size cannot use a filter that judges whole rows")]
    BatchWithRowFilter,
    /// A comparator could not judge a value.
    #[error("{0}")]
    Comparator(String),
}

/// What a get or a scan asks of each row.
#[derive(Clone, Debug)]
pub struct Query {
    /// Families and their qualifiers. No families means all of them, and so does no qualifiers.
    pub columns: Vec<(Bytes, Vec<Bytes>)>,
    pub time: TimeRange,
    /// Ranges that replace `time` for one family.
    pub family_times: Vec<(Bytes, TimeRange)>,
    pub max_versions: usize,
    /// Cells to pass over in each family of each row.
    pub family_offset: usize,
    /// Cells to return from each family of each row.
    pub family_limit: usize,
    pub filter: Option<Filter>,
    /// Whether delete markers, and the deleted versions that are kept, are cells too.
    pub is_raw: bool,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            time: TimeRange::ALL,
            family_times: Vec::new(),
            max_versions: 1,
            family_offset: 0,
            family_limit: usize::MAX,
            filter: None,
            is_raw: false,
        }
    }
}

/// The rows of a scan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowRange {
    pub low: Bound<Bytes>,
    pub high: Bound<Bytes>,
    pub reversed: bool,
}

impl RowRange {
    pub const ALL: Self = Self { low: Bound::Unbounded, high: Bound::Unbounded, reversed: false };

    /// Leaves out the rows before `start` and those from `end` on. An empty key sets no limit.
    pub fn clamp(&mut self, start: &Bytes, end: &Bytes) {
        if !start.is_empty() && !matches!(&self.low, Bound::Included(low) | Bound::Excluded(low) if low >= start) {
            self.low = Bound::Included(start.clone());
        }
        if !end.is_empty() && !matches!(&self.high, Bound::Included(high) | Bound::Excluded(high) if high < end) {
            self.high = Bound::Excluded(end.clone());
        }
    }

    /// Leaves out the rows that do not start with `prefix`.
    pub fn clamp_to_prefix(&mut self, prefix: &Bytes) {
        let mut end = prefix.to_vec();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        if let Some(last) = end.last_mut() {
            *last += 1;
        }
        self.clamp(prefix, &end.into());
    }
}

/// A family that a query reads.
#[derive(Clone, Debug)]
pub struct Selected {
    /// Its place among the table's families.
    pub index: usize,
    name: Bytes,
    /// Sorted; empty for all.
    qualifiers: Vec<Bytes>,
    time: TimeRange,
}

/// What a column has at one timestamp: a put and its value, or a delete marker.
pub type Version<'a> = (i64, Kind, &'a [u8]);

/// Where a [`Matcher`] wants to go on within a family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Column,
    /// Nothing before this qualifier is of use. A source may still offer such columns.
    Seek(Bytes),
    Family,
}

/// Runs a query over the columns that a source offers in order.
#[derive(Clone, Debug)]
pub struct Matcher {
    query: Query,
    families: Vec<Selected>,
    /// The family being read, as an index into `families`.
    current: usize,
    /// Cells of it that have passed so far.
    passed: usize,
    /// Qualifiers before this one are passed over.
    floor: Bytes,
    /// Serial numbers, by which a filter tells that the family or the column has changed.
    family_number: u64,
    column_number: u64,
    is_remembered: bool,
}

impl Matcher {
    /// `families` are the table's, in order.
    pub fn new<'a>(mut query: Query, families: impl Iterator<Item = &'a Bytes> + Clone) -> Result<Self, Error> {
        let mut columns = std::mem::take(&mut query.columns);
        if let Some((name, _)) = columns.iter().find(|(name, _)| !families.clone().any(|family| family == name)) {
            return Err(Error::NoSuchFamily(printable(name)));
        }
        let all = columns.is_empty();
        let select = |(index, name): (usize, &Bytes)| {
            let asked = columns.iter_mut().rfind(|(family, _)| family == name);
            let mut qualifiers = if all { Vec::new() } else { std::mem::take(&mut asked?.1) };
            qualifiers.sort_unstable();
            let time = query.family_times.iter().find(|(family, _)| family == name).map_or(query.time, |pair| pair.1);
            Some(Selected { index, name: name.clone(), qualifiers, time })
        };
        let families = families.enumerate().filter_map(select).collect();
        let (floor, is_remembered) = (Bytes::new(), query.filter.as_ref().is_some_and(Filter::remembers_cells));
        Ok(Self { query, families, current: 0, passed: 0, floor, family_number: 0, column_number: 0, is_remembered })
    }

    pub fn families(&self) -> &[Selected] {
        &self.families
    }

    pub fn filter(&self) -> Option<&Filter> {
        self.query.filter.as_ref()
    }

    pub fn is_raw(&self) -> bool {
        self.query.is_raw
    }

    /// The timestamps that are wanted of the family being read.
    #[inline]
    pub fn time(&self) -> TimeRange {
        self.families[self.current].time
    }

    /// Whether only the newest version of a column can be returned, in the family being read.
    #[inline]
    pub fn wants_only_newest(&self) -> bool {
        let Query { max_versions, filter, is_raw, .. } = &self.query;
        *max_versions == 1 && filter.is_none() && !is_raw && self.time().to == TimeRange::ALL.to
    }

    /// Whether no further row can match.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.filter().is_some_and(Filter::is_done)
    }

    /// Starts on a row, and says whether it is worth reading.
    #[inline]
    pub fn begin_row(&mut self, key: &[u8], reversed: bool) -> Result<bool, Error> {
        let Some(filter) = &mut self.query.filter else { return Ok(true) };
        filter.reset();
        Ok(!filter.rejects_key(key, reversed)?)
    }

    /// Starts on one of [`families`](Self::families), and returns the first qualifier of use.
    #[inline]
    pub fn begin_family(&mut self, selected: usize) -> Bytes {
        self.current = selected;
        self.passed = 0;
        self.floor = Bytes::new();
        self.family_number += 1;
        self.families[selected].qualifiers.first().cloned().unwrap_or_default()
    }

    /// Takes a column's live versions, newest first, and adds those that match to `row`.
    pub fn column<'a>(
        &mut self,
        qualifier: &[u8],
        versions: impl Iterator<Item = Version<'a>>,
        row: &mut Row,
    ) -> Result<Next, Error> {
        if !reaches(qualifier, &self.floor) {
            return Ok(Next::Seek(self.floor.clone()));
        }
        let wanted = &self.families[self.current].qualifiers;
        if wanted.is_empty() {
            return self.versions(qualifier, versions, row);
        }
        let after = wanted.partition_point(|wanted| **wanted <= *qualifier);
        let is_wanted = wanted[..after].last().is_some_and(|wanted| wanted == qualifier);
        let following = wanted.get(after).cloned();
        let next = if is_wanted { self.versions(qualifier, versions, row)? } else { Next::Column };
        Ok(match (next, following) {
            (Next::Family, _) | (_, None) => Next::Family,
            (Next::Seek(hint), Some(following)) => Next::Seek(hint.max(following)),
            (Next::Column, Some(following)) => Next::Seek(following),
        })
    }

    fn versions<'a>(
        &mut self,
        qualifier: &[u8],
        versions: impl Iterator<Item = Version<'a>>,
        row: &mut Row,
    ) -> Result<Next, Error> {
        let family = &self.families[self.current];
        self.column_number += 1;
        let mut count = 0;
        for (timestamp, kind, value) in versions.filter(|&(timestamp, ..)| family.time.contains(timestamp)) {
            let cell = Cell { row: &[], family: &family.name, qualifier, timestamp, kind, value };
            let (include, advance) = match &mut self.query.filter {
                None if self.query.is_raw => (true, Advance::Cell),
                None => (true, if count + 1 < self.query.max_versions { Advance::Cell } else { Advance::Column }),
                Some(filter) if filter.is_done() => return Ok(Next::Family),
                Some(filter) => {
                    let cell = Cell { row: row.key(), ..cell };
                    filter.judge(&Visit {
                        cell,
                        family_number: self.family_number,
                        column_number: self.column_number,
                        is_remembered: self.is_remembered,
                    })?
                }
            };
            if include {
                // As in HBase, the filter sees the version that goes over the count, and markers count only under a filter.
                count += usize::from(kind == Kind::Put || self.query.filter.is_some());
                if count > self.query.max_versions {
                    break;
                }
                self.passed += 1;
                if self.passed > self.query.family_offset.saturating_add(self.query.family_limit) {
                    return Ok(Next::Family);
                }
                if self.passed > self.query.family_offset {
                    let changed = self.query.filter.as_ref().and_then(|filter| filter.transform(value));
                    row.push_cell(Cell { value: changed.as_deref().unwrap_or(value), ..cell });
                    if row.size() > limits::ROW_BYTES {
                        return Err(Error::RowTooBig(printable(row.key())));
                    }
                }
            }
            match advance {
                Advance::Cell => {}
                Advance::Column => break,
                Advance::Seek(hint) => {
                    self.floor = hint.clone();
                    return Ok(Next::Seek(hint));
                }
                Advance::Family => return Ok(Next::Family),
            }
        }
        Ok(Next::Column)
    }

    /// Ends a row, emptying it if the filter turns it down as a whole.
    #[inline]
    pub fn end_row(&mut self, row: &mut Row) {
        if let Some(filter) = &mut self.query.filter {
            filter.trim_row(row);
            if !row.is_empty() && filter.rejects_row() {
                row.clear();
            }
        }
    }
}
