//! Filters, from the class names and bytes that clients send.

use std::ops::Bound;

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;
use seiwal_model::filter::{Dependent, Filter, Keys, Member, SingleColumn, Test};

use crate::Exception;
use crate::comparator::test;
use crate::pb::{Named, filters};
use crate::query::bound;

/// Of HBase's own filters and comparators.
pub const PACKAGE: &str = "org.apache.hadoop.hbase.filter.";
const MOST_NESTED: usize = 64;

/// The class's simple name if it is one of HBase's own, and the object's state.
pub(crate) fn open(object: &Named) -> (&str, Bytes) {
    (object.name.strip_prefix(PACKAGE).unwrap_or_default(), object.value.clone().unwrap_or_default())
}

/// The first field of a state.
pub(crate) fn inner(state: Bytes) -> Result<Bytes, Exception> {
    Ok(filters::Wrapper::decode(state)?.parts.pop().unwrap_or_default())
}

/// `seed` decides what a filter does at random.
pub fn parse(filter: &Named, seed: u64) -> Result<Filter, Exception> {
    parse_at(filter, 0, &mut Rng::with_seed(seed))
}

/// The same for a condition's filter, as the log has it.
pub fn decode(filter: Bytes, seed: u64) -> Result<Filter, Exception> {
    parse(&Named::decode(filter)?, seed)
}

fn parse_at(filter: &Named, depth: usize, dice: &mut Rng) -> Result<Filter, Exception> {
    if depth > MOST_NESTED {
        return Err(Exception::invalid(format!("filters are nested more than {MOST_NESTED} deep")));
    }
    let (class, state) = open(filter);
    let mut wrapped = |state| parse_at(&Named::decode(inner(state)?)?, depth + 1, dice);
    Ok(match class {
        "FilterWrapper" => wrapped(state)?,
        "SkipFilter" => Filter::Skip { filter: wrapped(state)?.into(), has_skipped: false },
        "WhileMatchFilter" => Filter::While { filter: wrapped(state)?.into(), has_ended: false },
        "RandomRowFilter" | "FilterAllFilter" => {
            Filter::Random { chance: filters::Chance::decode(state)?.value, dice: dice.fork(), matches: true }
        }
        "FilterList" => {
            let list = filters::List::decode(state)?;
            let members = list.members.iter().map(|member| parse_at(member, depth + 1, dice));
            match list.operator {
                1 => Filter::All(members.collect::<Result<_, _>>()?),
                2 => Filter::Any(members.map(|member| member.map(Member::from)).collect::<Result<_, _>>()?),
                other => return Err(Exception::invalid(format!("{other} is no operator of a filter list"))),
            }
        }
        _ => return leaf(filter),
    })
}

fn leaf(filter: &Named) -> Result<Filter, Exception> {
    let (class, state) = open(filter);
    Ok(match class {
        "PrefixFilter" => Filter::Keys(Keys::with_prefix(inner(state)?)),
        "FuzzyRowFilter" => Filter::Keys(fuzzy(state)?),
        "MultiRowRangeFilter" => {
            let mut ranges = filters::RowRanges::decode(state)?.ranges;
            ranges.iter_mut().for_each(|range| drop(range.high.take_if(|key| key.is_empty())));
            Filter::Keys(Keys::in_ranges(ranges.iter().map(column_range)))
        }
        "InclusiveStopFilter" => Filter::InclusiveStop { stop: inner(state)?, passed: false },
        "PageFilter" => Filter::Page { rows_left: filters::Number::decode(state)?.value() },
        "RowFilter" => Filter::Row { test: comparison(state)?, matches: true },
        "FamilyFilter" => Filter::Family(comparison(state)?),
        "QualifierFilter" => Filter::Qualifier(comparison(state)?),
        "ValueFilter" => Filter::Value(comparison(state)?),
        "KeyOnlyFilter" => Filter::KeyOnly { length_as_value: filters::Number::decode(state)?.value() != 0 },
        "FirstKeyOnlyFilter" => Filter::FirstKeyOnly { qualifiers: None, seen: false },
        "FirstKeyValueMatchingQualifiersFilter" => {
            Filter::FirstKeyOnly { qualifiers: Some(filters::Wrapper::decode(state)?.parts), seen: false }
        }
        "ColumnCountGetFilter" => {
            Filter::ColumnCount { limit: filters::Number::decode(state)?.value().max(0) as usize, seen: 0 }
        }
        "ColumnPrefixFilter" | "MultipleColumnPrefixFilter" => {
            Filter::column_prefixes(filters::Wrapper::decode(state)?.parts)
        }
        "ColumnRangeFilter" => {
            let (low, high) = column_range(&filters::ColumnRange::decode(state)?);
            Filter::ColumnRange { low, high }
        }
        "ColumnPaginationFilter" => {
            let page = filters::ColumnPage::decode(state)?;
            let (offset, limit) = (page.offset().max(0) as usize, page.limit.max(0) as usize);
            Filter::ColumnPage { from: page.from.unwrap_or_default(), offset, limit, seen: 0 }
        }
        "TimestampsFilter" => {
            let mut timestamps = filters::Timestamps::decode(state)?.values;
            timestamps.sort_unstable();
            Filter::Timestamps(timestamps)
        }
        "SingleColumnValueFilter" => Filter::SingleColumn(single_column(state, false)?),
        "SingleColumnValueExcludeFilter" => Filter::SingleColumn(single_column(inner(state)?, true)?),
        "ColumnValueFilter" => {
            let SingleColumn { family, qualifier, test, .. } = single_column(state, false)?;
            Filter::ColumnValue { family, qualifier, test, seen: false }
        }
        "DependentColumnFilter" => {
            let filters::Dependent { comparison, family, qualifier, exclude } = Message::decode(state)?;
            Filter::Dependent(Dependent {
                test: comparison.comparator.map(|comparator| test(comparison.relation, &comparator)).transpose()?,
                family: family.unwrap_or_default(),
                qualifier: qualifier.unwrap_or_default(),
                exclude: exclude.unwrap_or_default(),
                timestamps: Default::default(),
            })
        }
        _ => return Err(Exception::unsupported(format_args!("the filter {}", filter.name))),
    })
}

fn single_column(state: Bytes, exclude: bool) -> Result<SingleColumn, Exception> {
    let single = filters::SingleColumn::decode(state)?;
    Ok(SingleColumn {
        test: test(single.relation, &single.comparator)?,
        drop_if_missing: single.drop_if_missing(),
        newest_only: single.newest_only(),
        family: single.family.unwrap_or_default(),
        qualifier: single.qualifier.unwrap_or_default(),
        exclude,
        matches: None,
    })
}

fn comparison(state: Bytes) -> Result<Test, Exception> {
    let comparison = filters::Comparison::decode(inner(state)?)?;
    test(comparison.relation, &comparison.comparator.unwrap_or_default())
}

fn column_range(range: &filters::ColumnRange) -> (Bound<Bytes>, Bound<Bytes>) {
    let limit = |key: &Option<Bytes>, included| key.clone().map_or(Bound::Unbounded, |key| bound(key, included));
    (limit(&range.low, range.include_low()), limit(&range.high, range.include_high()))
}

/// A mask has 0 for a fixed byte and 1 for any. Most clients turn those into 0xFF, and into 2 or in the first form 0.
/// Only the 2.x releases flag the second form.
fn fuzzy(state: Bytes) -> Result<Keys, Exception> {
    let fuzzy = filters::Fuzzy::decode(state)?;
    let free = if fuzzy.is_second_form() { 2 } else { 0 };
    let pattern = |filters::fuzzy::Pattern { key, mask }: &filters::fuzzy::Pattern| {
        let fixed = match () {
            () if key.len() != mask.len() => None,
            () if mask.iter().all(|&byte| [u8::MAX, 2, free].contains(&byte)) => Some(u8::MAX),
            () => mask.iter().all(|&byte| byte <= 1).then_some(0),
        };
        let wrong = "each mask of a FuzzyRowFilter must be as long as its key, and have only 0 and 1";
        let fixed = fixed.ok_or_else(|| Exception::invalid(wrong))?;
        Ok(key.iter().zip(mask).map(|(&byte, &mask)| (mask == fixed).then_some(byte)).collect())
    };
    Ok(Keys::like(fuzzy.patterns.iter().map(pattern).collect::<Result<_, Exception>>()?))
}

/// A comparator of the class `name` that compares with these bytes.
pub fn comparing(name: &str, operand: &[u8]) -> Named {
    let wrap = |part: Vec<u8>| filters::Wrapper { parts: vec![part.into()] }.encode_to_vec();
    Named::new(&format!("org.apache.hadoop.hbase.filter.{name}"), wrap(wrap(operand.to_vec())))
}
