//! A decoded event, or a part of one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

#[derive(Debug)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    /// As it was written, so that no digit is lost.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    List(Vec<Value<'a>>),
    Record(Vec<(Cow<'a, str>, Value<'a>)>),
    /// A JSON object. Its fields are read only when they are asked for.
    Object(&'a RawValue, BTreeMap<Name<'a>, &'a RawValue>),
    Array(&'a RawValue),
}

/// Borrowed, unless it has escapes.
#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

impl std::borrow::Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Some editors and .NET producers start UTF-8 with this mark.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

impl<'a> Value<'a> {
    pub(crate) fn from_json(text: &'a [u8]) -> Result<Self, serde_json::Error> {
        Self::from_raw(serde_json::from_slice(without_bom(text))?)
    }

    fn from_raw(raw: &'a RawValue) -> Result<Self, serde_json::Error> {
        let text = raw.get();
        Ok(match text.as_bytes()[0] {
            b'{' => Self::Object(raw, serde_json::from_str(text)?),
            b'[' => Self::Array(raw),
            b'"' => Self::Text(serde_json::from_str::<Name<'a>>(text)?.0),
            b'n' => Self::Null,
            b't' | b'f' => Self::Boolean(text == "true"),
            _ => Self::Number(text.into()),
        })
    }

    /// Shows `read` what lies at the end of `steps`, unless nothing does. All fields within a null are null.
    pub(crate) fn descend<T>(
        &self,
        steps: &[String],
        read: impl FnOnce(&Value<'_>) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let (Some((step, rest)), false) = (steps.split_first(), matches!(self, Self::Null)) else {
            return read(self).map(Some);
        };
        let index = step.parse::<usize>().ok();
        let raw = match self {
            Self::Record(fields) => {
                return fields
                    .iter()
                    .rfind(|(name, _)| name == step)
                    .map_or(Ok(None), |(_, one)| one.descend(rest, read));
            }
            Self::List(items) => {
                return index.and_then(|at| items.get(at)).map_or(Ok(None), |one| one.descend(rest, read));
            }
            Self::Object(_, fields) => fields.get(&step[..]).copied(),
            Self::Array(raw) => {
                let items: Vec<&RawValue> = serde_json::from_str(raw.get()).map_err(|error| error.to_string())?;
                index.and_then(|at| items.get(at).copied())
            }
            _ => None,
        };
        raw.map_or(Ok(None), |raw| Value::from_raw(raw).map_err(|error| error.to_string())?.descend(rest, read))
    }

    /// Text and bytes as they are, and anything else as JSON.
    pub(crate) fn text(&self) -> Result<Cow<'_, [u8]>, String> {
        Ok(match self {
            Self::Number(text) | Self::Text(text) => text.as_bytes().into(),
            Self::Bytes(bytes) => bytes[..].into(),
            other => serde_json::to_vec(other).map_err(|error| error.to_string())?.into(),
        })
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Boolean(is) => is.serialize(serializer),
            Self::Number(text) => serde_json::from_str::<&RawValue>(text)
                .map_err(|_| S::Error::custom(format!("JSON has no number {text}")))?
                .serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            // A character for each byte, as in Avro's own JSON.
            Self::Bytes(bytes) => bytes.iter().map(|&byte| char::from(byte)).collect::<String>().serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Record(fields) => serializer.collect_map(fields.iter().map(|(name, value)| (name, value))),
            Self::Object(raw, _) | Self::Array(raw) => raw.serialize(serializer),
        }
    }
}
