//! Writes. Each changes one row, atomically.

use std::time::Duration;

use bytes::Bytes;
use seiwal_model::printable;
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Family, Kind, Value};

use crate::{Comparator, Error, Relation, Result, owned};

// The scope of a delete.
const VERSION: i32 = 0;
const COLUMN: i32 = 1;
const FAMILY: i32 = 2;

fn part(kind: Kind, row: impl AsRef<[u8]>) -> pb::Mutation {
    pb::Mutation { row: Some(owned(row)), kind: Some(kind.into()), ..Default::default() }
}

fn add(part: &mut pb::Mutation, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: Value) {
    let value = Value { qualifier: Some(owned(qualifier)), ..value };
    match part.families.iter_mut().find(|known| known.name == family.as_ref()) {
        Some(known) => known.values.push(value),
        None => part.families.push(Family { name: owned(family), values: vec![value] }),
    }
}

fn holding(value: impl AsRef<[u8]>) -> Value {
    Value { value: Some(owned(value)), ..Default::default() }
}

/// Writes cells.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Put(pb::Mutation);

impl Put {
    /// It needs at least one column.
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(part(Kind::Put, row))
    }

    /// Adds a cell.
    pub fn column(mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        add(&mut self.0, family, qualifier, holding(value));
        self
    }

    /// Gives all its cells this timestamp instead of the server's time.
    pub fn at(mut self, timestamp: i64) -> Self {
        self.0.timestamp = Some(timestamp as u64);
        self
    }

    /// Its cells expire this long after their timestamp, or sooner if their family's TTL says so.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        let ms = i64::try_from(ttl.as_millis()).unwrap_or(i64::MAX);
        self.0.attributes = vec![pb::Named { name: "_ttl".to_owned(), value: Some(owned(ms.to_be_bytes())) }];
        self
    }
}

/// Deletes a whole row, or only the families and columns that are named.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Delete(pb::Mutation);

impl Delete {
    /// With nothing added, it deletes the whole row.
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(part(Kind::Delete, row))
    }

    /// Deletes every column of a family.
    pub fn family(self, family: impl AsRef<[u8]>) -> Self {
        self.mark(family, [], FAMILY, None)
    }

    /// Deletes every version of a column.
    pub fn column(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        self.mark(family, qualifier, COLUMN, None)
    }

    /// Deletes the version with a timestamp, or without one the newest.
    pub fn version(self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, timestamp: Option<i64>) -> Self {
        self.mark(family, qualifier, VERSION, Some(timestamp.unwrap_or(i64::MAX) as u64))
    }

    /// Spares the versions of its row, families and columns that are newer than this.
    pub fn up_to(mut self, timestamp: i64) -> Self {
        self.0.timestamp = Some(timestamp as u64);
        self
    }

    fn mark(
        mut self,
        family: impl AsRef<[u8]>,
        qualifier: impl AsRef<[u8]>,
        scope: i32,
        timestamp: Option<u64>,
    ) -> Self {
        add(&mut self.0, family, qualifier, Value { delete_scope: Some(scope), timestamp, ..Default::default() });
        self
    }
}

/// Adds to counters, which are eight bytes and big-endian. A missing one counts as 0.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Increment(pb::Mutation);

impl Increment {
    /// It needs at least one column.
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(part(Kind::Increment, row))
    }

    /// Adds `amount`, which may be negative, to a counter.
    pub fn column(mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, amount: i64) -> Self {
        add(&mut self.0, family, qualifier, holding(amount.to_be_bytes()));
        self
    }
}

/// Adds bytes to the end of values.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Append(pb::Mutation);

impl Append {
    /// It needs at least one column.
    pub fn new(row: impl AsRef<[u8]>) -> Self {
        Self(part(Kind::Append, row))
    }

    /// Adds `suffix` to a column's value.
    pub fn column(mut self, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, suffix: impl AsRef<[u8]>) -> Self {
        add(&mut self.0, family, qualifier, holding(suffix));
        self
    }
}

/// A test of one column's newest value, in the row that is to be written.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Condition(pb::Condition);

impl Condition {
    /// Holds if the stored value is in that relation to `operand`, byte by byte. A missing value is in no relation to
    /// an operand that is not empty.
    pub fn new(
        family: impl AsRef<[u8]>,
        qualifier: impl AsRef<[u8]>,
        relation: Relation,
        operand: impl AsRef<[u8]>,
    ) -> Self {
        Self(pb::Condition {
            family: Some(owned(family)),
            qualifier: Some(owned(qualifier)),
            // On the wire the operand comes first.
            relation: Some(relation.mirrored() as i32),
            comparator: Some(Comparator::binary(operand).0),
            ..Default::default()
        })
    }

    /// Holds if the column has this value.
    pub fn equals(family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self::new(family, qualifier, Relation::Equal, value)
    }

    /// Holds if the column is missing or empty.
    pub fn is_absent(family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>) -> Self {
        Self::equals(family, qualifier, [])
    }
}

/// Any write: a [`Put`], [`Delete`], [`Increment`] or [`Append`], or several of one row, perhaps under a [`Condition`].
///
/// ```
/// use seiwal_client::{Condition, Delete, Mutation, Put};
///
/// let handover = Mutation::from(Put::new("lock").column("f", "holder", "b"))
///     .and(Delete::new("lock").column("f", "waiting"))
///     .only_if(Condition::equals("f", "holder", "a"));
/// assert_eq!(handover.row(), "lock");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Mutation {
    pub(crate) parts: Vec<pb::Mutation>,
    pub(crate) conditions: Vec<pb::Condition>,
}

macro_rules! into_mutation {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Mutation {
            fn from($kind(mut part): $kind) -> Self {
                // HBase does not give a delete's timestamp to its markers.
                for value in part.families.iter_mut().flat_map(|family| &mut family.values) {
                    value.timestamp = value.timestamp.or(part.timestamp);
                }
                Self { parts: vec![part], conditions: Vec::new() }
            }
        }
    )*};
}
into_mutation!(Put, Delete, Increment, Append);

impl Mutation {
    /// Adds another write of the same row. All take effect, or none.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.parts.extend(other.parts);
        self.conditions.extend(other.conditions);
        self
    }

    /// It takes effect only if `condition` holds. It can have one at most.
    pub fn only_if(mut self, condition: Condition) -> Self {
        self.conditions.push(pb::Condition { row: self.row().clone(), ..condition.0 });
        self
    }

    /// The key of its row.
    pub fn row(&self) -> &Bytes {
        self.parts[0].row.as_ref().expect("every builder sets it")
    }

    /// Whether HBase, by its nonce, can tell a repeat from a new write.
    pub(crate) fn has_nonce_in_hbase(&self) -> bool {
        matches!((&self.parts[..], &self.conditions[..]), ([part], []) if accumulates(part))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let problem = match () {
            () if self.parts.iter().any(|part| part.row.as_ref() != Some(self.row())) => "also names another row",
            () if self.conditions.len() > 1 => "has more than one condition",
            () if self.parts.iter().any(|part| part.families.is_empty() && part.kind() != Kind::Delete) => {
                "has no columns"
            }
            () => return Ok(()),
        };
        Err(Error::invalid(format!("the write to row '{}' {problem}", printable(self.row()))))
    }
}

pub(crate) fn accumulates(part: &pb::Mutation) -> bool {
    matches!(part.kind(), Kind::Increment | Kind::Append)
}
