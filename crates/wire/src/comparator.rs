//! Comparators, from the class names and bytes that clients send.

use bytes::Bytes;
use prost::Message;
use seiwal_model::Relation;
use seiwal_model::filter::{Bitwise, Comparator, Pattern, Test};

use crate::Exception;
use crate::filter::{inner, open};
use crate::pb::{Named, filters};

pub(crate) fn test(relation: i32, comparator: &Named) -> Result<Test, Exception> {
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
        "BigDecimalComparator" => Comparator::decimal(&operand(comparator)?)?,
        "BinaryComponentComparator" => {
            let component = filters::Operand::decode(state)?;
            Comparator::Component(component.operand, component.number as usize)
        }
        "BitComparator" => {
            let bits = filters::Operand::decode(state)?;
            let operator = match bits.number {
                1 => Bitwise::And,
                2 => Bitwise::Or,
                3 => Bitwise::Xor,
                other => return Err(Exception::invalid(format!("{other} is no operator of a BitComparator"))),
            };
            Comparator::Bits(inner(bits.operand)?, operator)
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

/// The bytes that a comparator compares with.
pub(crate) fn operand(comparator: &Named) -> Result<Bytes, Exception> {
    match open(comparator) {
        ("BinaryComparator" | "BinaryPrefixComparator" | "LongComparator" | "BigDecimalComparator", state) => {
            inner(inner(state)?)
        }
        _ => Err(unsupported_comparator(comparator)),
    }
}
