//! Behaviour of the messages that describe a mutation.

use std::cmp::Ordering;

use crate::edit::Kind;
use crate::{Condition, Edit, Errand, Mutation, Relation, Source, TimeRange, errand, limits, printable};

impl Relation {
    /// Whether `left relation right`, given how `left` compares with `right`.
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::GreaterOrEqual => ordering.is_ge(),
            Self::Greater => ordering.is_gt(),
            Self::Never => false,
        }
    }
}

impl TimeRange {
    pub const ALL: Self = Self { from: 0, to: i64::MAX };

    #[inline]
    pub fn contains(self, timestamp: i64) -> bool {
        (self.from..self.to).contains(&timestamp)
    }
}

impl Condition {
    /// Whether it holds for a column whose newest value is `value`.
    pub fn holds(&self, value: Option<&[u8]>) -> bool {
        if self.operand.is_empty() {
            return value.is_none_or(<[u8]>::is_empty) != (self.relation() == Relation::NotEqual);
        }
        value.is_some_and(|value| self.relation().holds(self.operand[..].cmp(value)))
    }
}

impl Edit {
    /// The family id by which a delete covers the whole row.
    pub const EVERY_FAMILY: u32 = 0;

    /// Whether it yields a new value from the column's old one.
    pub fn accumulates(&self) -> bool {
        matches!(self.kind(), Kind::Increment | Kind::Append)
    }

    fn check(&self, row: &[u8]) -> Result<(), String> {
        let kind = Kind::try_from(self.kind).map_err(|_| format!("{} is no kind of edit", self.kind))?;
        let column = || printable(&self.qualifier);
        if let Some(timestamp) = self.timestamp.filter(|&timestamp| !TimeRange::ALL.contains(timestamp)) {
            return Err(format!("the timestamp {timestamp} of column '{}' is out of range", column()));
        }
        if kind == Kind::Increment && self.value.len() != 8 {
            return Err(format!("the amount for column '{}' has {} bytes instead of 8", column(), self.value.len()));
        }
        Self::check_size(row, &self.qualifier, self.value.len())
    }

    pub fn check_size(row: &[u8], qualifier: &[u8], value_bytes: usize) -> Result<(), String> {
        let size = row.len() + qualifier.len() + value_bytes;
        if size > limits::CELL_BYTES {
            let (column, limit) = (printable(qualifier), limits::CELL_BYTES);
            return Err(format!("the cell in column '{column}' with size {size} exceeds the limit of {limit} bytes"));
        }
        Ok(())
    }
}

impl From<errand::Kind> for Mutation {
    fn from(kind: errand::Kind) -> Self {
        Self { errand: Some(Box::new(Errand { kind: Some(kind) })), ..Self::default() }
    }
}

impl Mutation {
    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.steps.iter().flat_map(|step| &step.edits)
    }

    /// Whether its outcome depends on the row, so that a repeat must be given the first answer.
    pub fn is_command(&self) -> bool {
        self.condition.is_some() || self.errand.is_some() || self.edits().any(Edit::accumulates)
    }

    /// Says what is wrong with it, as far as that shows without the schema or the row.
    pub fn check(&self) -> Result<(), String> {
        if !(1..=limits::ROW_KEY_BYTES).contains(&self.row.len()) {
            return Err(format!("a row key has 1 to {} bytes, not {}", limits::ROW_KEY_BYTES, self.row.len()));
        }
        if let Some(source) =
            self.source.as_ref().filter(|one| !(1..=limits::SOURCE_NAME_BYTES).contains(&one.name.len()))
        {
            return Err(format!(
                "a source's name has 1 to {} bytes, not {}",
                limits::SOURCE_NAME_BYTES,
                source.name.len()
            ));
        }
        if let Some(Source { offset, resume, .. }) = self.source.as_ref().filter(|one| one.resume > one.offset) {
            return Err(format!(
                "the write for offset {offset} says that the source can resume behind it, at {resume}"
            ));
        }
        if let Some(condition) = &self.condition {
            Relation::try_from(condition.relation).map_err(|_| format!("{} is no comparison", condition.relation))?;
        }
        self.edits().try_for_each(|edit| edit.check(&self.row))
    }
}
