use std::cmp::Ordering;

use bytes::Bytes;

use super::Pattern;
use crate::Relation;
use crate::query::Error;

#[derive(Clone, Debug)]
pub enum Comparator {
    Binary(Bytes),
    /// Looks at no more of the value than the operand's length.
    BinaryPrefix(Bytes),
    Long(i64),
    /// Equals no stored value.
    Null,
    /// In lower case; equals any value that contains it, in whatever case.
    Substring(String),
    /// Equals any value in which it is found.
    Regex(Box<Pattern>),
}

/// Passes the values for which `value relation operand` holds.
#[derive(Clone, Debug)]
pub struct Test {
    pub relation: Relation,
    pub comparator: Comparator,
}

impl Test {
    pub(super) fn passes(&self, value: &[u8]) -> Result<bool, Error> {
        let found = |found| if found { Ordering::Equal } else { Ordering::Less };
        let ordering = match &self.comparator {
            Comparator::Binary(operand) => value.cmp(operand),
            Comparator::BinaryPrefix(operand) => value[..value.len().min(operand.len())].cmp(operand),
            Comparator::Long(operand) => {
                let wrong = |_| Error::Comparator(format!("LongComparator met a value of {} bytes", value.len()));
                i64::from_be_bytes(value.try_into().map_err(wrong)?).cmp(operand)
            }
            Comparator::Null => found(false),
            Comparator::Substring(part) => found(String::from_utf8_lossy(value).to_lowercase().contains(part)),
            Comparator::Regex(pattern) => found(pattern.is_found_in(value).map_err(Error::Comparator)?),
        };
        Ok(self.relation.holds(ordering))
    }
}
