//! Filters, which servers apply to what a read selects.

mod language;

use std::ops::Bound;

use bytes::Bytes;
use prost::Message;
use seiwal_wire::filter::PACKAGE;
use seiwal_wire::pb::{Named, filters};

use crate::{Result, owned};

const ALL: i32 = 1;
const ANY: i32 = 2;

fn object(class: &str, state: &impl Message) -> Named {
    Named { name: format!("{PACKAGE}{class}"), value: Some(state.encode_to_vec().into()) }
}

fn wrapping(part: impl AsRef<[u8]>) -> filters::Wrapper {
    filters::Wrapper { parts: vec![owned(part)] }
}

/// How what is stored must compare with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Relation {
    Less = 0,
    LessOrEqual = 1,
    Equal = 2,
    NotEqual = 3,
    GreaterOrEqual = 4,
    Greater = 5,
}

impl Relation {
    /// The same with its sides swapped.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::GreaterOrEqual => Self::LessOrEqual,
            Self::Greater => Self::Less,
            same => same,
        }
    }
}

/// An operand, and how it is compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparator(pub(crate) Named);

impl Comparator {
    /// Compares byte by byte.
    pub fn binary(operand: impl AsRef<[u8]>) -> Self {
        Self::on_bytes("BinaryComparator", operand)
    }

    /// Compares only as many bytes as the operand has.
    pub fn prefix(operand: impl AsRef<[u8]>) -> Self {
        Self::on_bytes("BinaryPrefixComparator", operand)
    }

    /// Compares eight bytes as a signed number.
    pub fn number(operand: i64) -> Self {
        Self::on_bytes("LongComparator", operand.to_be_bytes())
    }

    /// Is equal to any text that contains it, whatever the case.
    pub fn substring(part: &str) -> Self {
        Self(object("SubstringComparator", &wrapping(part)))
    }

    /// Is equal to any UTF-8 text in which this Java regular expression finds a match.
    pub fn regex(pattern: &str) -> Self {
        const DOT_ALL: i32 = 32;
        let state = filters::Regex { source: pattern.to_owned(), flags: DOT_ALL, charset: "UTF-8".to_owned() };
        Self(object("RegexStringComparator", &state))
    }

    fn on_bytes(class: &str, operand: impl AsRef<[u8]>) -> Self {
        Self(seiwal_wire::filter::comparing(class, operand.as_ref()))
    }
}

/// Keeps some rows or cells.
///
/// ```
/// use seiwal_client::{Comparator, Filter, Relation};
///
/// let built = Filter::row_prefix("user").and(Filter::value(Relation::Equal, Comparator::substring("@")));
/// assert_eq!(Filter::parse("PrefixFilter('user') AND ValueFilter(=, 'substring:@')"), Ok(built));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Filter(pub(crate) Named);

impl Filter {
    /// Reads the filter language of HBase's shell and Thrift server.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self> {
        language::parse(text.as_ref())
    }

    /// Keeps what both keep.
    pub fn and(self, other: Self) -> Self {
        Self::list(ALL, vec![self, other])
    }

    /// Keeps what either keeps.
    pub fn or(self, other: Self) -> Self {
        Self::list(ANY, vec![self, other])
    }

    /// Keeps rows whose keys start so. [`Scan::prefix`](crate::Scan::prefix) is quicker.
    pub fn row_prefix(prefix: impl AsRef<[u8]>) -> Self {
        Self(object("PrefixFilter", &wrapping(prefix)))
    }

    /// Keeps rows by their keys.
    pub fn row(relation: Relation, comparator: Comparator) -> Self {
        Self::comparing("RowFilter", relation, comparator)
    }

    /// Keeps cells by their families.
    pub fn family(relation: Relation, comparator: Comparator) -> Self {
        Self::comparing("FamilyFilter", relation, comparator)
    }

    /// Keeps cells by their qualifiers.
    pub fn qualifier(relation: Relation, comparator: Comparator) -> Self {
        Self::comparing("QualifierFilter", relation, comparator)
    }

    /// Keeps cells by their values.
    pub fn value(relation: Relation, comparator: Comparator) -> Self {
        Self::comparing("ValueFilter", relation, comparator)
    }

    /// Keeps whole rows by the newest value of one column, which the read must select. Rows without it are dropped.
    pub fn column_value(
        family: impl AsRef<[u8]>,
        qualifier: impl AsRef<[u8]>,
        relation: Relation,
        comparator: Comparator,
    ) -> Self {
        Self::single_column((owned(family), owned(qualifier)), relation, comparator, [true, true])
    }

    /// Keeps cells whose qualifiers start with any of these.
    pub fn qualifier_prefixes(prefixes: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self(object(
            "MultipleColumnPrefixFilter",
            &filters::Wrapper { parts: prefixes.into_iter().map(owned).collect() },
        ))
    }

    /// Keeps cells whose qualifiers are in a range.
    pub fn qualifier_range(low: Bound<&[u8]>, high: Bound<&[u8]>) -> Self {
        let [(low, include_low), (high, include_high)] = [low, high].map(|bound| match bound {
            Bound::Included(key) => (Some(owned(key)), Some(true)),
            Bound::Excluded(key) => (Some(owned(key)), Some(false)),
            Bound::Unbounded => (None, None),
        });
        Self(object("ColumnRangeFilter", &filters::ColumnRange { low, include_low, high, include_high }))
    }

    /// Keeps `limit` columns of each row, after skipping `offset`.
    pub fn column_page(limit: i32, offset: i32) -> Self {
        Self(object("ColumnPaginationFilter", &filters::ColumnPage { limit, offset: Some(offset), from: None }))
    }

    /// Keeps versions with any of these timestamps.
    pub fn timestamps(timestamps: impl IntoIterator<Item = i64>) -> Self {
        Self(object("TimestampsFilter", &filters::Timestamps { values: timestamps.into_iter().collect() }))
    }

    /// Empties every value.
    pub fn keys_only() -> Self {
        Self::numbered("KeyOnlyFilter", 0)
    }

    /// Keeps the first cell of each row.
    pub fn first_cell() -> Self {
        Self(object("FirstKeyOnlyFilter", &filters::Wrapper::default()))
    }

    fn list(operator: i32, mut members: Vec<Self>) -> Self {
        if members.len() == 1 {
            return members.remove(0);
        }
        Self(object(
            "FilterList",
            &filters::List { operator, members: members.into_iter().map(|member| member.0).collect() },
        ))
    }

    fn numbered(class: &str, value: i64) -> Self {
        Self(object(class, &filters::Number { value: Some(value) }))
    }

    fn comparing(class: &str, relation: Relation, comparator: Comparator) -> Self {
        let comparison = filters::Comparison { relation: relation as i32, comparator: Some(comparator.0) };
        Self(object(class, &wrapping(comparison.encode_to_vec())))
    }

    fn single_column(column: (Bytes, Bytes), relation: Relation, comparator: Comparator, flags: [bool; 2]) -> Self {
        let ([drop_if_missing, newest_only], family, qualifier) = (flags.map(Some), Some(column.0), Some(column.1));
        let (relation, comparator) = (relation as i32, comparator.0);
        let state = filters::SingleColumn { family, qualifier, relation, comparator, drop_if_missing, newest_only };
        Self(object("SingleColumnValueFilter", &state))
    }
}
