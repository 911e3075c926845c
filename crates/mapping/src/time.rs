//! An event's time, from one of its fields.

use std::str::FromStr;

use chrono::{DateTime, FixedOffset};

use crate::quote;
use crate::value::Value;

/// The start of the year 3000. A later time is surely in another unit, and its cells would outlast every later event.
const END_MS: i64 = 32_503_680_000_000;

/// That of a number. Text is read as RFC 3339, where the zone may lack its colon.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "seconds" => Ok(Self::Seconds),
            "millis" => Ok(Self::Millis),
            "micros" => Ok(Self::Micros),
            "nanos" => Ok(Self::Nanos),
            _ => Err(format!("'{name}' is none of seconds, millis, micros and nanos")),
        }
    }
}

impl Unit {
    pub(crate) fn write(self, ms: i64) -> i64 {
        match self {
            Self::Seconds => ms / 1000,
            Self::Millis => ms,
            Self::Micros => ms.saturating_mul(1000),
            Self::Nanos => ms.saturating_mul(1_000_000),
        }
    }

    /// Milliseconds since 1970.
    pub(crate) fn read(self, value: &Value<'_>) -> Result<i64, String> {
        let text = value.text()?;
        let text = String::from_utf8_lossy(&text);
        let ms = match (text.parse::<i64>(), text.parse::<f64>().ok().filter(|number| number.is_finite()), self) {
            (Ok(whole), _, Self::Micros) => whole.div_euclid(1000),
            (Ok(whole), _, Self::Nanos) => whole.div_euclid(1_000_000),
            (_, Some(number), Self::Seconds) => (number * 1e3).round() as i64,
            (_, Some(number), Self::Millis) => number.floor() as i64,
            (_, Some(number), Self::Micros) => (number / 1e3).floor() as i64,
            (_, Some(number), Self::Nanos) => (number / 1e6).floor() as i64,
            (_, None, _) => {
                text.parse::<DateTime<FixedOffset>>().map(|time| time.timestamp_millis()).map_err(|_| {
                    format!("{} is neither a number nor a time with a zone, such as 2027-01-04T09:30:00Z", quote(&text))
                })?
            }
        };
        if !(0..END_MS).contains(&ms) {
            return Err(format!("{} is not between the years 1970 and 3000; is its unit right?", quote(&text)));
        }
        Ok(ms)
    }
}
