//! Writes. Each changes one row, atomically.

use std::time::Duration;

use bytes::Bytes;
use seiwal_model::printable;
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Kind, Value};

use crate::composite::is_latest;
use crate::{Comparator, Error, Filter, Relation, Result, owned};

// The scope of a delete.
pub(crate) const VERSION: i32 = 0;
pub(crate) const COLUMN: i32 = 1;
const FAMILY: i32 = 2;

fn part(kind: Kind, row: impl AsRef<[u8]>) -> pb::Mutation {
    pb::Mutation { row: Some(owned(row)), kind: Some(kind.into()), ..Default::default() }
}

fn add(part: &mut pb::Mutation, family: impl AsRef<[u8]>, qualifier: impl AsRef<[u8]>, value: Value) {
    part.add(family.as_ref(), Value { qualifier: Some(owned(qualifier)), ..value });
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

/// A test of the row that is to be written.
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

    /// Holds if the filter leaves any cell of the row.
    pub fn passes(filter: Filter) -> Self {
        Self(pb::Condition { filter: Some(filter.0), ..Default::default() })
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

/// The event from which a stream job made a write. It needs Seiwal.
///
/// Of the writes that name the same event, row and kinds of change, only the first takes effect.
///
/// ```
/// use seiwal_client::{Client, FamilySchema, Get, Increment, Mutation, Source, TableSchema};
///
/// # pub async fn example(address: &str) -> Result<(), seiwal_client::Error> {
/// # let client = Client::connect(address).await?;
/// # client.admin().create_table(TableSchema::new("clicks").family(FamilySchema::new("f"))).await?;
/// let clicks = client.table("clicks");
/// // The second run is the job after a crash.
/// for _ in 0..2 {
///     for offset in clicks.resume_point("counter/clicks/0").await?..10 {
///         // One write at a time, so all those before it have been acknowledged.
///         let source = Source::new("counter/clicks/0", offset).resume_at(offset);
///         clicks.write(Mutation::from(Increment::new("home").column("f", "n", 1)).from_source(source)).await?;
///     }
/// }
/// assert_eq!(clicks.get(Get::new("home")).await?.unwrap().counter("f", "n"), Some(10));
/// # Ok(()) }
/// # let server = seiwal_testkit::Seiwal::serve_built().unwrap();
/// # tokio::runtime::Runtime::new().unwrap().block_on(example(&server.rpc_address().to_string())).unwrap();
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Source(seiwal_model::Source);

impl Source {
    /// `name` stands for one ordered sequence of events as one job reads it, such as a partition of a topic.
    pub fn new(name: &str, offset: u64) -> Self {
        Self(seiwal_model::Source { name: owned(name), offset, ..Default::default() })
    }

    /// Tells apart several writes of one kind that the event gives the same row.
    pub fn part(self, part: u32) -> Self {
        Self(seiwal_model::Source { part, ..self.0 })
    }

    /// Says that every write for a lesser offset than this has been acknowledged, as for the first offset of a batch
    /// once the batch before it is done. [`Table::resume_point`](crate::Table::resume_point) returns the greatest.
    pub fn resume_at(self, resume: u64) -> Self {
        Self(seiwal_model::Source { resume, ..self.0 })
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
    /// If it is [packed](Self::packed), the cells of its one part.
    pub(crate) cells: Bytes,
    pub(crate) conditions: Vec<pb::Condition>,
    /// That of the HBase client which chose its nonces, if one did.
    pub(crate) nonce_group: Option<u64>,
}

macro_rules! into_mutation {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Mutation {
            fn from($kind(mut part): $kind) -> Self {
                // HBase does not give a delete's timestamp to its markers.
                for value in part.families.iter_mut().flat_map(|family| &mut family.values) {
                    value.timestamp = value.timestamp.or(part.timestamp);
                }
                Self::raw(vec![part], None, None)
            }
        }
    )*};
}
into_mutation!(Put, Delete, Increment, Append);

impl Mutation {
    /// For the gateway. There is at least one part, and each has its row.
    #[doc(hidden)]
    pub fn raw(parts: Vec<pb::Mutation>, condition: Option<pb::Condition>, nonce_group: Option<u64>) -> Self {
        Self { parts, cells: Bytes::new(), conditions: condition.into_iter().collect(), nonce_group }
    }

    /// For the import: a put of `count` cells that are already as a call's block has them. No part may be added.
    #[doc(hidden)]
    pub fn packed(row: Bytes, count: u32, cells: Bytes) -> Self {
        let (row, kind) = (Some(row), Some(Kind::Put.into()));
        let part = pb::Mutation { row, kind, cells_in_block: Some(count), ..Default::default() };
        Self { cells, ..Self::raw(vec![part], None, None) }
    }

    pub(crate) fn unpack(&mut self) {
        seiwal_wire::mutation::inline(&mut self.parts[0], &mut self.cells).expect("the cells are those of its row");
    }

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

    /// Names the event that it was made from, so that a replay of that event applies nothing twice.
    pub fn from_source(mut self, source: Source) -> Self {
        self.parts[0].attributes.extend(seiwal_wire::mutation::sourced(source.0));
        self
    }

    /// The key of its row.
    pub fn row(&self) -> &Bytes {
        self.parts[0].row.as_ref().expect("every builder sets it")
    }

    /// Whether it is a command, or deletes whichever version of a column is the newest.
    #[doc(hidden)]
    pub fn depends_on_row(&self) -> bool {
        let deletes_newest = |part: &pb::Mutation| {
            let mut values = part.families.iter().flat_map(|family| &family.values);
            part.kind() == Kind::Delete
                && values.any(|one| one.delete_scope() == VERSION && is_latest(one.timestamp.or(part.timestamp)))
        };
        self.is_command() || self.parts.iter().any(deletes_newest)
    }

    /// Whether it has a condition, an increment or an append.
    pub(crate) fn is_command(&self) -> bool {
        !self.conditions.is_empty() || self.parts.iter().any(pb::Mutation::accumulates)
    }

    /// Whether HBase, by its nonce, can tell a repeat from a new write.
    pub(crate) fn has_nonce_in_hbase(&self) -> bool {
        matches!((&self.parts[..], &self.conditions[..]), ([part], []) if part.accumulates())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_bare = |part: &pb::Mutation| part.families.is_empty() && part.kind() != Kind::Delete;
        let problem = match () {
            () if self.parts.iter().any(|part| part.row.as_ref() != Some(self.row())) => "also names another row",
            () if self.conditions.len() > 1 => "has more than one condition",
            () if self.cells.is_empty() && self.parts.iter().any(is_bare) => "has no columns",
            () => return Ok(()),
        };
        Err(Error::invalid(format!("the write to row '{}' {problem}", printable(self.row()))))
    }
}
