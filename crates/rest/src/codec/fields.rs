//! The bodies that are not cells. JSON and XML are read alike, and as leniently about types as HBase reads them.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::LazyLock;

use bytes::Bytes;
use prost::Message;
use seiwal_model::printable;
use serde_json::{Map, Value};

use super::{base64, flag, number, text, xml};
use crate::fault::{Fault, Result};
use crate::http::{Call, Media};

/// Parsed, such a body takes many times its size.
const MOST_BYTES: usize = 4 << 20;

/// A protobuf message that can also be sent as JSON or XML.
pub(crate) trait Model: Message + Default {
    /// The name of its XML element.
    const ROOT: &str;

    fn from_fields(fields: Fields<'_>, media: Media) -> Result<Self>;

    fn read(call: &Call) -> Result<Self> {
        let media = call.sent(Media::MODELS)?;
        if call.body.len() > MOST_BYTES {
            return Err(Fault::too_large(format!("a {} may have {} MiB", Self::ROOT, MOST_BYTES >> 20)));
        }
        let value = match media {
            Media::Json => Fields::parse("the body", &text(&call.body)?)?,
            Media::Xml => xml::read(&text(&call.body)?, Self::ROOT)?,
            _ => return Ok(Self::decode(call.body.clone())?),
        };
        Self::from_fields(Fields::of("the body", &value)?, media)
    }
}

/// An object or an element. A member that is `null` counts as absent.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Map<String, Value>);

impl<'a> Fields<'a> {
    /// The depth is limited, so what reads the result may recurse.
    pub(crate) fn parse(what: &str, json: &str) -> Result<Value> {
        serde_json::from_str(json).map_err(|error| Fault::bad(format!("{what} is not valid JSON: {error}")))
    }

    pub(crate) fn of(what: &str, value: &'a Value) -> Result<Self> {
        static EMPTY: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        match value {
            Value::Object(members) => Ok(Self(members)),
            // An element with nothing in it.
            Value::String(text) if text.trim().is_empty() => Ok(Self(&EMPTY)),
            other => Err(Fault::not_a("an object", what, other.to_string())),
        }
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(String::as_str)
    }

    /// Refuses any other member, since it is likely to be a typo.
    pub(crate) fn allow_only(self, known: &[&str]) -> Result<()> {
        let Some(key) = self.keys().find(|key| !known.contains(key)) else { return Ok(()) };
        Err(Fault::bad(format!("there is no field '{}', only {}", printable(key.as_bytes()), known.join(", "))))
    }

    pub(crate) fn list(self, key: &str) -> &'a [Value] {
        match self.0.get(key) {
            None | Some(Value::Null) => &[],
            Some(Value::Array(items)) => items,
            Some(one) => std::slice::from_ref(one),
        }
    }

    pub(crate) fn one(self, key: &str) -> Result<Option<&'a Value>> {
        match self.list(key) {
            [_, _, ..] => Err(Fault::bad(format!("{key} may have only one value"))),
            values => Ok(values.first()),
        }
    }

    pub(crate) fn object(self, key: &str) -> Result<Option<Self>> {
        self.one(key)?.map(|value| Self::of(key, value)).transpose()
    }

    pub(crate) fn objects(self, key: &str) -> impl Iterator<Item = Result<Self>> {
        self.list(key).iter().map(move |value| Self::of(key, value))
    }

    pub(crate) fn text(self, key: &str) -> Result<Option<Cow<'a, str>>> {
        self.one(key)?.map(|value| scalar(key, value)).transpose()
    }

    pub(crate) fn texts(self, key: &str) -> impl Iterator<Item = Result<Cow<'a, str>>> {
        self.list(key).iter().map(move |value| scalar(key, value))
    }

    pub(crate) fn bytes(self, key: &str) -> Result<Option<Bytes>> {
        self.text(key)?.map(|text| base64::decode(key, text.as_bytes())).transpose()
    }

    pub(crate) fn all_bytes(self, key: &str) -> Result<Vec<Bytes>> {
        self.texts(key).map(|text| base64::decode(key, text?.as_bytes())).collect()
    }

    pub(crate) fn number<N: FromStr>(self, key: &str) -> Result<Option<N>> {
        self.text(key)?.map(|text| number(key, text.as_bytes())).transpose()
    }

    pub(crate) fn flag(self, key: &str) -> Result<Option<bool>> {
        self.text(key)?.map(|text| flag(key, text.as_bytes())).transpose()
    }

    /// A member that must be there, read by one of the methods above.
    pub(crate) fn need<T>(self, key: &str, read: fn(Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| Fault::bad(format!("{key} is missing")))
    }
}

fn scalar<'a>(key: &str, value: &'a Value) -> Result<Cow<'a, str>> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string().into()),
        other => Err(Fault::not_a("a string or a number", key, other.to_string())),
    }
}
