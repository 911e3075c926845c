//! HBase's filters. Several keep state, so the order of the calls here is part of their meaning: for each row `reset`
//! and `rejects_key`; for each cell `judge`, then `transform` if it is included; at the end `trim_row` and `rejects_row`.

mod compare;
mod list;
mod pattern;

use std::ops::Bound;

use bytes::Bytes;

pub use self::compare::{Comparator, Test};
pub use self::list::Member;
pub use self::pattern::Pattern;
use crate::query::Error;
use crate::row::{Cell, Row};

/// Fields that are private to a filter's progress start out as `Default` gives them.
#[derive(Clone, Debug)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Member>),
    Prefix {
        prefix: Bytes,
        matches: bool,
        passed: bool,
    },
    InclusiveStop {
        stop: Bytes,
        passed: bool,
    },
    Page {
        rows_left: i64,
    },
    Row {
        test: Test,
        matches: bool,
    },
    Family(Test),
    Qualifier(Test),
    Value(Test),
    KeyOnly {
        length_as_value: bool,
    },
    FirstKeyOnly {
        seen: bool,
    },
    ColumnRange {
        low: Bound<Bytes>,
        high: Bound<Bytes>,
    },
    /// Sorted, and none is a prefix of another: see [`Filter::column_prefixes`].
    ColumnPrefixes(Vec<Bytes>),
    ColumnPage {
        from: Bytes,
        offset: usize,
        limit: usize,
        seen: usize,
    },
    /// Sorted.
    Timestamps(Vec<i64>),
    SingleColumn(SingleColumn),
}

/// Keeps or drops whole rows by the value of one column.
#[derive(Clone, Debug)]
pub struct SingleColumn {
    pub family: Bytes,
    pub qualifier: Bytes,
    pub test: Test,
    pub drop_if_missing: bool,
    pub newest_only: bool,
    /// Whether the tested column is left out of the result.
    pub exclude: bool,
    /// Whether the column has matched in this row, once it has been seen.
    pub matches: Option<bool>,
}

/// A cell on offer, with serial numbers that change along with its family and its column.
pub(crate) struct Visit<'a> {
    pub(crate) cell: Cell<'a>,
    pub(crate) family_number: u64,
    pub(crate) column_number: u64,
}

/// The next cell that a filter wants to see. Later variants go further.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Advance {
    Cell,
    Column,
    Seek(Bytes),
    Family,
}

/// Whether to include a cell, and where to go on.
type Judgement = (bool, Advance);

fn include_or(include: bool, otherwise: Advance) -> Judgement {
    (include, if include { Advance::Cell } else { otherwise })
}

impl Filter {
    pub fn column_prefixes(mut prefixes: Vec<Bytes>) -> Self {
        prefixes.sort_unstable();
        prefixes.dedup_by(|longer, shorter| longer.starts_with(shorter));
        Self::ColumnPrefixes(prefixes)
    }

    /// The filters that a list holds.
    fn members(&self) -> impl Iterator<Item = &Self> {
        let all = if let Self::All(all) = self { &all[..] } else { &[] };
        let any = if let Self::Any(any) = self { &any[..] } else { &[] };
        all.iter().chain(any.iter().map(|member| &member.filter))
    }

    /// Whether it needs to see all of a row before any of it is returned.
    pub fn judges_whole_rows(&self) -> bool {
        matches!(self, Self::Page { .. } | Self::SingleColumn(_)) || self.members().any(Self::judges_whole_rows)
    }

    /// A prefix that the key of every matching row has.
    pub fn row_prefix(&self) -> Option<&Bytes> {
        match self {
            Self::Prefix { prefix, .. } => Some(prefix),
            Self::All(all) => all.iter().find_map(Self::row_prefix),
            _ => None,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        match self {
            Self::All(all) => all.iter().any(Self::is_done),
            Self::Any(any) => !any.is_empty() && self.members().all(Self::is_done),
            Self::Prefix { passed, .. } | Self::InclusiveStop { passed, .. } => *passed,
            Self::Page { rows_left } => *rows_left <= 0,
            _ => false,
        }
    }

    pub(crate) fn reset(&mut self) {
        match self {
            Self::All(all) => all.iter_mut().for_each(Self::reset),
            Self::Any(any) => any.iter_mut().for_each(|member| member.filter.reset()),
            Self::Prefix { matches: flag, .. } | Self::FirstKeyOnly { seen: flag } => *flag = false,
            Self::Row { matches, .. } => *matches = true,
            Self::ColumnPage { seen, .. } => *seen = 0,
            Self::SingleColumn(single) => single.matches = None,
            _ => {}
        }
    }

    pub(crate) fn rejects_key(&mut self, key: &[u8], reversed: bool) -> Result<bool, Error> {
        if self.is_done() {
            return Ok(true);
        }
        let is_past = |limit: &[u8]| if reversed { key < limit } else { key > limit };
        Ok(match self {
            // Every member sees the key, since it may act on it later.
            Self::All(all) => all.iter_mut().try_fold(false, |any, one| Ok(any | one.rejects_key(key, reversed)?))?,
            Self::Any(any) => {
                let start = !any.is_empty();
                any.iter_mut().try_fold(start, |all, one| Ok(all & one.filter.rejects_key(key, reversed)?))?
            }
            Self::Prefix { prefix, matches, passed } => {
                *matches = key.starts_with(prefix);
                *passed = !*matches && is_past(prefix);
                !*matches
            }
            Self::InclusiveStop { stop, passed } => {
                *passed = is_past(stop);
                *passed
            }
            Self::Row { test, matches } => {
                *matches = test.passes(key)?;
                !*matches
            }
            _ => false,
        })
    }

    pub(crate) fn judge(&mut self, visit: &Visit<'_>) -> Result<Judgement, Error> {
        let Cell { family, qualifier, timestamp, value, .. } = visit.cell;
        Ok(match self {
            Self::All(all) => list::judge_all(all, visit)?,
            Self::Any(any) => list::judge_any(any, visit)?,
            Self::Prefix { matches, .. } | Self::Row { matches, .. } => include_or(*matches, Advance::Family),
            Self::InclusiveStop { passed, .. } => include_or(!*passed, Advance::Family),
            Self::Page { .. } | Self::KeyOnly { .. } => (true, Advance::Cell),
            Self::Family(test) => include_or(test.passes(family)?, Advance::Family),
            Self::Qualifier(test) => (test.passes(qualifier)?, Advance::Cell),
            Self::Value(test) => (test.passes(value)?, Advance::Cell),
            Self::FirstKeyOnly { seen } => include_or(!std::mem::replace(seen, true), Advance::Family),
            Self::ColumnRange { low, high } => match (&*low, &*high) {
                (Bound::Included(low) | Bound::Excluded(low), _) if qualifier < low => {
                    (false, Advance::Seek(low.clone()))
                }
                (Bound::Excluded(low), _) if qualifier == low => (false, Advance::Column),
                (_, Bound::Included(high)) => include_or(qualifier <= high, Advance::Family),
                (_, Bound::Excluded(high)) => include_or(qualifier < high, Advance::Family),
                (_, Bound::Unbounded) => (true, Advance::Cell),
            },
            Self::ColumnPrefixes(prefixes) => {
                let (before, after) = prefixes.split_at(prefixes.partition_point(|prefix| **prefix <= *qualifier));
                let matches = prefixes.is_empty() || before.last().is_some_and(|prefix| qualifier.starts_with(prefix));
                include_or(matches, after.first().map_or(Advance::Family, |next| Advance::Seek(next.clone())))
            }
            Self::ColumnPage { from, offset, limit, seen } => {
                if *seen >= *offset + *limit {
                    (false, Advance::Family)
                } else if *seen == 0 && qualifier < *from {
                    (false, Advance::Seek(from.clone()))
                } else {
                    *seen += 1;
                    (*seen > *offset, Advance::Column)
                }
            }
            Self::Timestamps(wanted) => match wanted.binary_search(&timestamp) {
                Err(0) => (false, Advance::Column),
                found => (found.is_ok(), Advance::Cell),
            },
            Self::SingleColumn(single) => single.judge(&visit.cell)?,
        })
    }

    /// The value to return in place of that of the cell just included.
    pub(crate) fn transform(&self, value: &[u8]) -> Option<Vec<u8>> {
        let chain =
            |changed: Option<Vec<u8>>, filter: &Self| filter.transform(changed.as_deref().unwrap_or(value)).or(changed);
        match self {
            Self::All(all) => all.iter().fold(None, chain),
            Self::Any(any) => any.iter().filter(|one| one.included).map(|one| &one.filter).fold(None, chain),
            Self::KeyOnly { length_as_value: true } => Some((value.len() as u32).to_be_bytes().to_vec()),
            Self::KeyOnly { length_as_value: false } => Some(Vec::new()),
            _ => None,
        }
    }

    pub(crate) fn trim_row(&self, row: &mut Row) {
        match self {
            Self::SingleColumn(single) if single.exclude => row.retain(|cell| !single.is_tested(cell)),
            _ => self.members().for_each(|filter| filter.trim_row(row)),
        }
    }

    pub(crate) fn rejects_row(&mut self) -> bool {
        match self {
            Self::All(all) => all.iter_mut().any(Self::rejects_row),
            Self::Any(any) => !any.is_empty() && any.iter_mut().all(|member| member.filter.rejects_row()),
            Self::Prefix { matches, .. } | Self::Row { matches, .. } => !*matches,
            Self::Page { rows_left } => {
                *rows_left = rows_left.saturating_sub(1);
                *rows_left < 0
            }
            Self::SingleColumn(single) => single.matches.map_or(single.drop_if_missing, |matches| !matches),
            _ => false,
        }
    }
}

impl SingleColumn {
    fn is_tested(&self, cell: &Cell<'_>) -> bool {
        cell.family == self.family && cell.qualifier == self.qualifier
    }

    fn judge(&mut self, cell: &Cell<'_>) -> Result<Judgement, Error> {
        let failed = |single: &Self| single.newest_only && single.matches == Some(false);
        if self.matches != Some(true) && !failed(self) && self.is_tested(cell) {
            self.matches = Some(self.test.passes(cell.value)?);
        }
        Ok(include_or(!failed(self), Advance::Family))
    }
}
