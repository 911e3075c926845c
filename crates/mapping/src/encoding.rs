//! The bytes that stand for a value in a cell or a row key. The binary ones are those of HBase's class `Bytes`.

use std::str::FromStr;

use crate::projection::{Datum, Type};
use crate::quote;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Text,
    /// The same, but that a sink does not take it for text.
    Bytes,
    /// A whole number as text, and any number.
    TextLong,
    TextDouble,
    /// A whole number as text, with zeros in front up to this width.
    Padded(usize),
    Long,
    Int,
    Short,
    Double,
    Float,
    Boolean,
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match (name, name.strip_prefix('0').map(str::parse)) {
            ("text", _) => Self::Text,
            ("bytes", _) => Self::Bytes,
            ("text-long", _) => Self::TextLong,
            ("text-double", _) => Self::TextDouble,
            ("long", _) => Self::Long,
            ("int", _) => Self::Int,
            ("short", _) => Self::Short,
            ("double", _) => Self::Double,
            ("float", _) => Self::Float,
            ("boolean", _) => Self::Boolean,
            (_, Some(Ok(width @ 1..=99))) => Self::Padded(width),
            _ => {
                return Err(format!(
                    "'{name}' is none of text, bytes, text-long, text-double, long, int, short, double, float, boolean \
                     and a width such as 08"
                ));
            }
        })
    }
}

impl Encoding {
    pub fn encode_text(self, text: &[u8]) -> Result<Vec<u8>, String> {
        self.encode(&Value::Bytes(text.into()))
    }

    pub(crate) fn encode(self, value: &Value<'_>) -> Result<Vec<u8>, String> {
        let text = value.text()?;
        if matches!(self, Self::Text | Self::Bytes) {
            return Ok(text.into_owned());
        }
        let text = String::from_utf8_lossy(&text);
        // Some producers give every number a fraction.
        let whole = text
            .split_once('.')
            .filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'))
            .map_or(&*text, |(whole, _)| whole);
        let real = |is_finite: bool| is_finite || !text.contains(|c: char| c.is_ascii_digit());
        let (encoded, wanted) = match self {
            Self::Text | Self::Bytes => unreachable!("it has been returned"),
            Self::TextLong => (whole.parse().ok().map(|n: i64| n.to_string().into()), "a whole number"),
            Self::TextDouble => (text.parse::<f64>().ok().map(|_| text.as_bytes().into()), "a number"),
            Self::Padded(width) => {
                let digits = whole.parse::<u128>().ok().map(|number| format!("{number:0width$}").into_bytes());
                (
                    digits.filter(|digits| digits.len() == width),
                    "a whole number that is not negative and fits the width",
                )
            }
            Self::Long => (whole.parse().ok().map(|n: i64| n.to_be_bytes().into()), "a long"),
            Self::Int => (whole.parse().ok().map(|n: i32| n.to_be_bytes().into()), "an int"),
            Self::Short => (whole.parse().ok().map(|n: i16| n.to_be_bytes().into()), "a short"),
            Self::Double => {
                (text.parse().ok().filter(|n: &f64| real(n.is_finite())).map(|n| n.to_be_bytes().into()), "a double")
            }
            Self::Float => {
                (text.parse().ok().filter(|n: &f32| real(n.is_finite())).map(|n| n.to_be_bytes().into()), "a float")
            }
            Self::Boolean => (text.parse().ok().map(|is: bool| vec![if is { 0xFF } else { 0 }]), "true or false"),
        };
        encoded.ok_or_else(|| format!("{} is not {wanted}", quote(&text)))
    }

    pub(crate) fn kind(self) -> Type {
        match self {
            Self::Text => Type::Text,
            Self::Bytes => Type::Bytes,
            Self::TextLong | Self::Padded(_) | Self::Long => Type::Long,
            Self::Int | Self::Short => Type::Int,
            Self::TextDouble | Self::Double => Type::Double,
            Self::Float => Type::Float,
            Self::Boolean => Type::Boolean,
        }
    }

    /// How many bytes it takes, if that is always the same.
    pub(crate) fn width(self) -> Option<usize> {
        match self {
            Self::Text | Self::Bytes | Self::TextLong | Self::TextDouble => None,
            Self::Padded(width) => Some(width),
            Self::Long | Self::Double => Some(8),
            Self::Int | Self::Float => Some(4),
            Self::Short => Some(2),
            Self::Boolean => Some(1),
        }
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Datum<'_>, String> {
        let text = || str::from_utf8(bytes).ok();
        let (decoded, wanted) = match self {
            Self::Text => (text().map(Datum::Text), "text in UTF-8"),
            Self::Bytes => (Some(Datum::Bytes(bytes)), "bytes"),
            Self::TextLong | Self::Padded(_) => {
                (text().and_then(|text| text.trim().parse().ok()).map(Datum::Long), "a whole number as text")
            }
            Self::TextDouble => {
                (text().and_then(|text| text.trim().parse().ok()).map(Datum::Double), "a number as text")
            }
            Self::Long => (bytes.try_into().ok().map(i64::from_be_bytes).map(Datum::Long), "a long, of 8 bytes"),
            Self::Int => (bytes.try_into().ok().map(i32::from_be_bytes).map(Datum::Int), "an int, of 4 bytes"),
            Self::Short => {
                (bytes.try_into().ok().map(|n| Datum::Int(i16::from_be_bytes(n).into())), "a short, of 2 bytes")
            }
            Self::Double => (bytes.try_into().ok().map(f64::from_be_bytes).map(Datum::Double), "a double, of 8 bytes"),
            Self::Float => (bytes.try_into().ok().map(f32::from_be_bytes).map(Datum::Float), "a float, of 4 bytes"),
            Self::Boolean => {
                (bytes.try_into().ok().map(|[byte]: [u8; 1]| Datum::Boolean(byte != 0)), "a boolean, of 1 byte")
            }
        };
        decoded.ok_or_else(|| format!("'{}' is not {wanted}", seiwal_model::printable(bytes)))
    }
}
