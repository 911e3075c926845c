//! The bytes that stand for a value in a cell or a row key. The binary ones are those of HBase's class `Bytes`.

use std::str::FromStr;

use crate::quote;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Text,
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
            ("long", _) => Self::Long,
            ("int", _) => Self::Int,
            ("short", _) => Self::Short,
            ("double", _) => Self::Double,
            ("float", _) => Self::Float,
            ("boolean", _) => Self::Boolean,
            (_, Some(Ok(width @ 1..=99))) => Self::Padded(width),
            _ => {
                return Err(format!(
                    "'{name}' is none of text, long, int, short, double, float, boolean and a width such as 08"
                ));
            }
        })
    }
}

impl Encoding {
    pub(crate) fn encode(self, value: &Value<'_>) -> Result<Vec<u8>, String> {
        let text = value.text()?;
        if self == Self::Text {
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
            Self::Text => unreachable!("it has been returned"),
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
}
