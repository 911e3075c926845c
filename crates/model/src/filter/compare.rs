use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;

use super::Pattern;
use crate::Relation;
use crate::query::Error;

#[derive(Clone, Debug)]
pub enum Comparator {
    Binary(Bytes),
    /// Looks at no more of the value than the operand's length.
    BinaryPrefix(Bytes),
    /// The same, from this offset in the value on.
    Component(Bytes, usize),
    Long(i64),
    Decimal(BigDecimal),
    /// Equals a value of the operand's length if any bit of the result is set.
    Bits(Bytes, Bitwise),
    /// Equals no stored value.
    Null,
    /// In lower case; equals any value that contains it, in whatever case.
    Substring(String),
    /// Equals any value in which it is found.
    Regex(Box<Pattern>),
}

#[derive(Clone, Copy, Debug)]
pub enum Bitwise {
    And,
    Or,
    Xor,
}

impl Comparator {
    pub fn decimal(operand: &[u8]) -> Result<Self, Error> {
        decimal(operand).map(Self::Decimal)
    }
}

/// A scale of four bytes, and then the digits as one signed number.
fn decimal(bytes: &[u8]) -> Result<BigDecimal, Error> {
    const MOST_BYTES: usize = 4 << 10;
    match bytes.split_first_chunk() {
        Some((scale, digits)) if (1..=MOST_BYTES).contains(&digits.len()) => {
            Ok(BigDecimal::new(BigInt::from_signed_bytes_be(digits), i32::from_be_bytes(*scale).into()))
        }
        _ => Err(Error::Comparator(format!("BigDecimalComparator met a value of {} bytes", bytes.len()))),
    }
}

/// Passes the values for which `value relation operand` holds.
#[derive(Clone, Debug)]
pub struct Test {
    pub relation: Relation,
    pub comparator: Comparator,
}

impl Test {
    pub(super) fn passes(&self, value: &[u8]) -> Result<bool, Error> {
        if self.relation == Relation::Never {
            return Ok(false);
        }
        let found = |found| if found { Ordering::Equal } else { Ordering::Less };
        let ordering = match &self.comparator {
            Comparator::Binary(operand) => value.cmp(operand),
            Comparator::BinaryPrefix(operand) => value[..value.len().min(operand.len())].cmp(operand),
            Comparator::Component(operand, offset) => value.iter().skip(*offset).take(operand.len()).cmp(operand),
            Comparator::Decimal(operand) => decimal(value)?.cmp(operand),
            Comparator::Bits(operand, operator) => {
                let is_set = |(one, other): (&u8, &u8)| match operator {
                    Bitwise::And => one & other != 0,
                    Bitwise::Or => one | other != 0,
                    Bitwise::Xor => one != other,
                };
                found(value.len() == operand.len() && value.iter().zip(operand).any(is_set))
            }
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
