//! Filters and comparators, from the class names and bytes that clients send.

use std::ops::Bound;

use bytes::Bytes;
use prost::Message;
use seiwal_model::Relation;
use seiwal_model::filter::{Comparator, Filter, Member, Pattern, SingleColumn, Test};

use crate::Exception;
use crate::pb::{Named, filters};
use crate::query::bound;

/// Of HBase's own filters and comparators.
pub const PACKAGE: &str = "org.apache.hadoop.hbase.filter.";
const MOST_NESTED_LISTS: usize = 64;

/// The class's simple name if it is one of HBase's own, and the object's state.
fn open(object: &Named) -> (&str, Bytes) {
    (object.name.strip_prefix(PACKAGE).unwrap_or_default(), object.value.clone().unwrap_or_default())
}

/// The first field of a state.
fn inner(state: Bytes) -> Result<Bytes, Exception> {
    Ok(filters::Wrapper::decode(state)?.parts.pop().unwrap_or_default())
}

pub fn parse(filter: &Named) -> Result<Filter, Exception> {
    parse_at(filter, 0)
}

fn parse_at(filter: &Named, depth: usize) -> Result<Filter, Exception> {
    let (class, state) = open(filter);
    Ok(match class {
        "FilterList" if depth == MOST_NESTED_LISTS => {
            return Err(Exception::invalid(format!("filter lists are nested more than {MOST_NESTED_LISTS} deep")));
        }
        "FilterList" => {
            let list = filters::List::decode(state)?;
            let members = list.members.iter().map(|member| parse_at(member, depth + 1));
            match list.operator {
                1 => Filter::All(members.collect::<Result<_, _>>()?),
                2 => Filter::Any(members.map(|member| member.map(Member::from)).collect::<Result<_, _>>()?),
                other => return Err(Exception::invalid(format!("{other} is no operator of a filter list"))),
            }
        }
        "PrefixFilter" => Filter::Prefix { prefix: inner(state)?, matches: false, passed: false },
        "InclusiveStopFilter" => Filter::InclusiveStop { stop: inner(state)?, passed: false },
        "PageFilter" => Filter::Page { rows_left: filters::Number::decode(state)?.value() },
        "RowFilter" => Filter::Row { test: comparison(state)?, matches: true },
        "FamilyFilter" => Filter::Family(comparison(state)?),
        "QualifierFilter" => Filter::Qualifier(comparison(state)?),
        "ValueFilter" => Filter::Value(comparison(state)?),
        "KeyOnlyFilter" => Filter::KeyOnly { length_as_value: filters::Number::decode(state)?.value() != 0 },
        "FirstKeyOnlyFilter" => Filter::FirstKeyOnly { seen: false },
        "ColumnPrefixFilter" | "MultipleColumnPrefixFilter" => {
            Filter::column_prefixes(filters::Wrapper::decode(state)?.parts)
        }
        "ColumnRangeFilter" => {
            let range = filters::ColumnRange::decode(state)?;
            let limit =
                |key: &Option<Bytes>, included| key.clone().map_or(Bound::Unbounded, |key| bound(key, included));
            Filter::ColumnRange {
                low: limit(&range.low, range.include_low()),
                high: limit(&range.high, range.include_high()),
            }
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
        "SingleColumnValueFilter" => single_column(state, false)?,
        "SingleColumnValueExcludeFilter" => single_column(inner(state)?, true)?,
        _ => return Err(Exception::unsupported(format_args!("the filter {}", filter.name))),
    })
}

fn single_column(state: Bytes, exclude: bool) -> Result<Filter, Exception> {
    let single = filters::SingleColumn::decode(state)?;
    Ok(Filter::SingleColumn(SingleColumn {
        test: test(single.relation, &single.comparator)?,
        drop_if_missing: single.drop_if_missing(),
        newest_only: single.newest_only(),
        family: single.family.unwrap_or_default(),
        qualifier: single.qualifier.unwrap_or_default(),
        exclude,
        matches: None,
    }))
}

fn comparison(state: Bytes) -> Result<Test, Exception> {
    let comparison = filters::Comparison::decode(inner(state)?)?;
    test(comparison.relation, &comparison.comparator.unwrap_or_default())
}

fn test(relation: i32, comparator: &Named) -> Result<Test, Exception> {
    let relation =
        Relation::try_from(relation).map_err(|_| Exception::invalid(format!("{relation} is no comparison")))?;
    let (class, state) = open(comparator);
    let comparator = match class {
        "BinaryComparator" => Comparator::Binary(operand(comparator)?),
        "BinaryPrefixComparator" => Comparator::BinaryPrefix(operand(comparator)?),
        "LongComparator" => {
            let bytes = operand(comparator)?[..].try_into().map_err(|_| Exception::invalid("a long has 8 bytes"))?;
            Comparator::Long(i64::from_be_bytes(bytes))
        }
        "NullComparator" => Comparator::Null,
        "SubstringComparator" => Comparator::Substring(String::from_utf8_lossy(&inner(state)?).to_lowercase()),
        "RegexStringComparator" => {
            let regex = filters::Regex::decode(state)?;
            Comparator::Regex(
                Pattern::new(&regex.source, regex.flags, &regex.charset).map_err(Exception::invalid)?.into(),
            )
        }
        _ => return Err(unsupported_comparator(comparator)),
    };
    Ok(Test { relation, comparator })
}

fn unsupported_comparator(comparator: &Named) -> Exception {
    Exception::unsupported(format_args!("the comparator {}", comparator.name))
}

/// A comparator of the class `name` that compares with these bytes.
pub fn comparing(name: &str, operand: &[u8]) -> Named {
    let wrap = |part: Vec<u8>| filters::Wrapper { parts: vec![part.into()] }.encode_to_vec();
    Named::new(&format!("org.apache.hadoop.hbase.filter.{name}"), wrap(wrap(operand.to_vec())))
}

/// The bytes that a comparator compares with.
pub(crate) fn operand(comparator: &Named) -> Result<Bytes, Exception> {
    match open(comparator) {
        ("BinaryComparator" | "BinaryPrefixComparator" | "LongComparator", state) => inner(inner(state)?),
        _ => Err(unsupported_comparator(comparator)),
    }
}
