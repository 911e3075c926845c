//! HBase's filters. Several keep state, so the order of the calls here is part of their meaning: for each row `reset`
//! and `rejects_key`; for each cell `judge`, then `transform` if it is included; at the end `trim_row` and `rejects_row`.

mod columns;
mod compare;
mod keys;
mod list;
mod pattern;

use std::ops::Bound;

use bytes::Bytes;

pub use self::columns::{Dependent, SingleColumn};
pub use self::compare::{Bitwise, Comparator, Test};
pub use self::keys::Keys;
pub use self::list::Member;
pub use self::pattern::Pattern;
use crate::query::Error;
use crate::row::{Cell, Row};

/// Fields that are private to a filter's progress start out as `Default` gives them.
#[derive(Clone, Debug)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Member>),
    /// Drops a row as soon as its filter passes over any cell of it.
    Skip {
        filter: Box<Filter>,
        has_skipped: bool,
    },
    /// Ends the scan at that point instead.
    While {
        filter: Box<Filter>,
        has_ended: bool,
    },
    Keys(Keys),
    Random {
        chance: f32,
        dice: fastrand::Rng,
        matches: bool,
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
    /// Ends a row after its first cell, or after the first that has one of some qualifiers.
    FirstKeyOnly {
        qualifiers: Option<Vec<Bytes>>,
        seen: bool,
    },
    /// Ends the scan in the first row that has more columns.
    ColumnCount {
        limit: usize,
        seen: usize,
    },
    /// Keeps only the versions of one column that pass.
    ColumnValue {
        family: Bytes,
        qualifier: Bytes,
        test: Test,
        seen: bool,
    },
    Dependent(Dependent),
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

/// A cell on offer, with serial numbers that change along with its family and its column.
pub(crate) struct Visit<'a> {
    pub(crate) cell: Cell<'a>,
    pub(crate) family_number: u64,
    pub(crate) column_number: u64,
    /// See [`Filter::remembers_cells`].
    pub(crate) is_remembered: bool,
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
        matches!(self, Self::Page { .. } | Self::SingleColumn(_) | Self::Dependent(_))
            || matches!(self, Self::Skip { .. } | Self::While { .. } | Self::Random { .. })
            || self.members().any(Self::judges_whole_rows)
    }

    /// Whether its verdicts may depend on which other cells it has been shown.
    pub(crate) fn remembers_cells(&self) -> bool {
        matches!(self, Self::ColumnPage { .. } | Self::ColumnCount { .. } | Self::FirstKeyOnly { .. })
            || matches!(self, Self::SingleColumn(_) | Self::Dependent(_) | Self::Skip { .. } | Self::While { .. })
            || self.members().any(Self::remembers_cells)
    }

    /// A prefix that the key of every matching row has.
    pub fn row_prefix(&self) -> Option<&Bytes> {
        match self {
            Self::Keys(keys) => keys.prefix(),
            Self::All(all) => all.iter().find_map(Self::row_prefix),
            _ => None,
        }
    }

    /// After a row: a key before which, in the order of the scan, no row can match.
    pub(crate) fn row_hint(&self, reversed: bool) -> Option<&[u8]> {
        let in_order = |one: &&[u8], other: &&[u8]| if reversed { other.cmp(one) } else { one.cmp(other) };
        let hints = self.members().filter(|member| !member.is_done()).map(|member| member.row_hint(reversed));
        match self {
            Self::Keys(keys) => keys.hint(),
            Self::All(_) => hints.flatten().max_by(in_order),
            Self::Any(_) => hints.reduce(|one, other| Some(std::cmp::min_by(one?, other?, in_order)))?,
            _ => None,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        match self {
            Self::All(all) => all.iter().any(Self::is_done),
            Self::Any(any) => !any.is_empty() && self.members().all(Self::is_done),
            Self::While { filter, has_ended } => *has_ended || filter.is_done(),
            Self::Keys(keys) => keys.is_done(),
            Self::InclusiveStop { passed, .. } => *passed,
            Self::ColumnCount { limit, seen } => seen > limit,
            Self::Page { rows_left } => *rows_left <= 0,
            _ => false,
        }
    }

    pub(crate) fn reset(&mut self) {
        match self {
            Self::All(all) => all.iter_mut().for_each(Self::reset),
            Self::Any(any) => any.iter_mut().for_each(|member| member.filter.reset()),
            Self::Skip { filter, has_skipped } => {
                *has_skipped = false;
                filter.reset();
            }
            Self::While { filter, .. } => filter.reset(),
            Self::Keys(keys) => keys.reset(),
            Self::FirstKeyOnly { seen, .. } | Self::ColumnValue { seen, .. } => *seen = false,
            Self::Row { matches, .. } | Self::Random { matches, .. } => *matches = true,
            Self::ColumnCount { limit, seen } if *seen <= *limit => *seen = 0,
            Self::Dependent(dependent) => dependent.timestamps.clear(),
            Self::ColumnPage { seen, .. } => *seen = 0,
            Self::SingleColumn(single) => single.matches = None,
            _ => {}
        }
    }

    pub(crate) fn rejects_key(&mut self, key: &[u8], reversed: bool) -> Result<bool, Error> {
        if self.is_done() {
            return Ok(true);
        }
        Ok(match self {
            // Every member sees the key, since it may act on it later.
            Self::All(all) => all.iter_mut().try_fold(false, |any, one| Ok(any | one.rejects_key(key, reversed)?))?,
            Self::Any(any) => {
                let start = !any.is_empty();
                any.iter_mut().try_fold(start, |all, one| Ok(all & one.filter.rejects_key(key, reversed)?))?
            }
            Self::While { filter, has_ended } => {
                *has_ended = filter.rejects_key(key, reversed)?;
                *has_ended
            }
            Self::Keys(keys) => !keys.visit(key, reversed),
            Self::Random { chance, dice, matches } => {
                *matches = dice.f32() < *chance;
                !*matches
            }
            Self::InclusiveStop { stop, passed } => {
                *passed = if reversed { key < *stop } else { key > *stop };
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
        let Cell { row, family, qualifier, timestamp, value, .. } = visit.cell;
        Ok(match self {
            Self::All(all) => list::judge_all(all, visit)?,
            Self::Any(any) => list::judge_any(any, visit)?,
            Self::Skip { filter, has_skipped: is_tripped } | Self::While { filter, has_ended: is_tripped } => {
                let judgement = filter.judge(visit)?;
                *is_tripped |= judgement != (true, Advance::Cell);
                judgement
            }
            Self::Keys(keys) => include_or(keys.matches(row), Advance::Family),
            Self::Row { matches, .. } | Self::Random { matches, .. } => include_or(*matches, Advance::Family),
            Self::InclusiveStop { passed, .. } => include_or(!*passed, Advance::Family),
            Self::Page { .. } | Self::KeyOnly { .. } => (true, Advance::Cell),
            Self::Family(test) => include_or(test.passes(family)?, Advance::Family),
            Self::Qualifier(test) => (test.passes(qualifier)?, Advance::Cell),
            Self::Value(test) => (test.passes(value)?, Advance::Cell),
            Self::FirstKeyOnly { seen: true, .. } => (false, Advance::Family),
            Self::FirstKeyOnly { qualifiers, seen } => {
                *seen = qualifiers.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| wanted == qualifier));
                (true, Advance::Cell)
            }
            Self::ColumnCount { limit, seen } => {
                *seen += 1;
                (*seen <= *limit, Advance::Column)
            }
            Self::ColumnValue { family: own, qualifier: wanted, test, seen }
                if own == family && wanted == qualifier =>
            {
                *seen = true;
                (test.passes(value)?, Advance::Cell)
            }
            Self::ColumnValue { seen, .. } => (false, if *seen { Advance::Family } else { Advance::Column }),
            Self::Dependent(dependent) => (dependent.includes(&visit.cell)?, Advance::Cell),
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
            Self::Skip { filter, .. } | Self::While { filter, .. } => filter.transform(value),
            Self::KeyOnly { length_as_value: true } => Some((value.len() as u32).to_be_bytes().to_vec()),
            Self::KeyOnly { length_as_value: false } => Some(Vec::new()),
            _ => None,
        }
    }

    pub(crate) fn trim_row(&self, row: &mut Row) {
        match self {
            Self::SingleColumn(single) if single.exclude => row.retain(|cell| !single.is_tested(cell)),
            Self::Dependent(dependent) => row.retain(|cell| dependent.timestamps.contains(&cell.timestamp)),
            _ => self.members().for_each(|filter| filter.trim_row(row)),
        }
    }

    pub(crate) fn rejects_row(&mut self) -> bool {
        match self {
            Self::All(all) => all.iter_mut().any(Self::rejects_row),
            Self::Any(any) => !any.is_empty() && any.iter_mut().all(|member| member.filter.rejects_row()),
            Self::Skip { has_skipped, .. } => *has_skipped,
            Self::While { filter, has_ended } => {
                let rejects = filter.rejects_row();
                *has_ended |= rejects;
                rejects
            }
            Self::Keys(keys) => keys.rejects_row(),
            Self::Row { matches, .. } | Self::Random { matches, .. } => !*matches,
            Self::Page { rows_left } => {
                *rows_left = rows_left.saturating_sub(1);
                *rows_left < 0
            }
            Self::SingleColumn(single) => single.matches.map_or(single.drop_if_missing, |matches| !matches),
            _ => false,
        }
    }
}
