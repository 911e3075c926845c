//! What a schema says about the bytes of a datum.

use std::collections::HashMap;

use serde_json::Value as Json;

const MOST_SCALE: u64 = 1000;

/// Types name each other by their places in the schema.
#[derive(Debug)]
pub(super) enum Type {
    Null,
    Boolean,
    /// An int or a long.
    Whole,
    Float,
    Double,
    Text,
    /// With a `size` it is fixed, and with a `scale` a decimal.
    Bytes {
        size: Option<usize>,
        scale: Option<u64>,
    },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(String, usize)>),
}

#[derive(Debug, Default)]
pub(crate) struct Schema {
    pub(super) types: Vec<Type>,
    pub(super) root: usize,
    /// By their full names.
    named: HashMap<String, usize>,
}

fn part<'j, T>(json: &'j Json, key: &str, read: impl FnOnce(&'j Json) -> Option<T>) -> Result<T, String> {
    read(&json[key]).ok_or_else(|| format!("'{key}' is missing or of the wrong kind"))
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') { name.to_owned() } else { format!("{namespace}.{name}") }
}

impl Schema {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (json, mut schema) = (serde_json::from_str(text).map_err(|error| error.to_string())?, Self::default());
        schema.root = schema.add(&json, "")?;
        Ok(schema)
    }

    /// Returns the type's place.
    fn add(&mut self, json: &Json, namespace: &str) -> Result<usize, String> {
        let kind = match json {
            Json::Array(branches) => {
                let branches = branches.iter().map(|branch| self.add(branch, namespace)).collect::<Result<_, _>>()?;
                return Ok(self.push(Type::Union(branches)));
            }
            Json::String(kind) => kind,
            _ => match &json["type"] {
                Json::String(kind) => kind,
                Json::Null => return Err("a type is a name, a list, or an object with 'type'".to_owned()),
                inner => return self.add(inner, namespace),
            },
        };
        let simple = match &kind[..] {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => Type::Whole,
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::Text,
            "bytes" => Type::Bytes { size: None, scale: scale_of(json)? },
            "array" => Type::Array(self.add(&json["items"], namespace)?),
            "map" => Type::Map(self.add(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" => return self.define(kind, json, namespace),
            name => {
                let found = [namespace, ""].iter().find_map(|within| self.named.get(&full_name(name, within)));
                return found.copied().ok_or_else(|| format!("the type '{name}' has not been defined"));
            }
        };
        Ok(self.push(simple))
    }

    /// It has its place before its fields are read, since they may name it.
    fn define(&mut self, kind: &str, json: &Json, namespace: &str) -> Result<usize, String> {
        let name = full_name(part(json, "name", Json::as_str)?, json["namespace"].as_str().unwrap_or(namespace));
        let (place, namespace) = (self.push(Type::Null), name.rsplit_once('.').unwrap_or_default().0);
        if self.named.insert(name.clone(), place).is_some() {
            return Err(format!("the type '{}' is defined twice", name.trim_start_matches('.')));
        }
        self.types[place] = match kind {
            "enum" => Type::Enum(part(json, "symbols", |all| serde_json::from_value(all.clone()).ok())?),
            "fixed" => Type::Bytes { size: Some(part(json, "size", Json::as_u64)? as usize), scale: scale_of(json)? },
            _ => {
                let field =
                    |field| Ok((part(field, "name", Json::as_str)?.to_owned(), self.add(&field["type"], namespace)?));
                Type::Record(part(json, "fields", Json::as_array)?.iter().map(field).collect::<Result<_, String>>()?)
            }
        };
        Ok(place)
    }

    fn push(&mut self, new: Type) -> usize {
        self.types.push(new);
        self.types.len() - 1
    }
}

/// Other logical types are read as what they are stored as.
fn scale_of(json: &Json) -> Result<Option<u64>, String> {
    match json["scale"].as_u64().unwrap_or(0) {
        _ if json["logicalType"] != "decimal" => Ok(None),
        scale @ ..=MOST_SCALE => Ok(Some(scale)),
        _ => Err(format!("a decimal's scale is at most {MOST_SCALE}")),
    }
}
