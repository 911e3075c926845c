//! Reads a mapping as it is written, and checks it against its table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use seiwal_model::Schema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::avro::Avro;
use crate::encoding::Encoding;
use crate::time::Unit;
use crate::{Column, Mapping};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declaration<'a> {
    topic: String,
    #[serde(borrow)]
    avro: Option<&'a RawValue>,
    #[serde(borrow)]
    avro_by_id: Option<BTreeMap<u32, &'a RawValue>>,
    row: String,
    #[serde(deserialize_with = "pairs")]
    columns: Vec<(String, String)>,
    timestamp: Option<String>,
    delete: Option<Delete>,
    #[serde(default)]
    skip_lost: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Delete {
    field: String,
    equals: serde_json::Value,
}

/// A map would keep only the last of two entries for one column.
pub(crate) fn pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, String)>, D::Error> {
    struct Pairs;

    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(String, String)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(r#"columns such as {"f:name": "name"}"#)
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    deserializer.deserialize_map(Pairs)
}

pub(crate) fn topic(text: &[u8]) -> Option<String> {
    parse(text).ok().map(|declared| declared.topic)
}

fn parse(text: &[u8]) -> Result<Declaration<'_>, String> {
    let declared: Declaration<'_> =
        serde_json::from_slice(crate::value::without_bom(text)).map_err(|error| error.to_string())?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..250).contains(&declared.topic.len()) || !declared.topic.bytes().all(is_plain) {
        return Err(format!("{} is not the name of a topic", crate::quote(&declared.topic)));
    }
    Ok(declared)
}

pub(crate) fn read(text: &[u8], schema: &Schema) -> Result<Mapping, String> {
    let declared = parse(text)?;
    let avro = match (declared.avro, declared.avro_by_id) {
        (Some(_), Some(_)) => return Err("give avro or avro_by_id, not both".to_owned()),
        (Some(only), None) => Some(Avro::bare(only)?),
        (None, by_id) => by_id.map(Avro::by_id).transpose()?,
    };
    let delete = |Delete { field, equals }| {
        Ok::<_, String>((field.parse()?, equals.as_str().map_or_else(|| equals.to_string(), str::to_owned)))
    };
    Ok(Mapping {
        topic: declared.topic,
        skips_lost: declared.skip_lost,
        avro,
        row: declared.row.parse()?,
        columns: columns(&declared.columns, schema)?,
        timestamp: declared.timestamp.map(|field| crate::path::with_suffix(&field, Unit::Millis)).transpose()?,
        delete: declared.delete.map(delete).transpose()?,
    })
}

pub(crate) fn columns(declared: &[(String, String)], schema: &Schema) -> Result<Vec<Column>, String> {
    let mut names = BTreeSet::new();
    let column = |(name, field): &(String, String)| {
        let (family, qualifier) =
            name.split_once(':').ok_or_else(|| format!("the column '{name}' is not FAMILY:QUALIFIER"))?;
        let family = schema.family(family.as_bytes()).ok_or_else(|| format!("the table has no family '{family}'"))?.id;
        if !names.insert(name.clone()) {
            return Err(format!("the column '{name}' is given twice"));
        }
        let (field, encoding) = crate::path::with_suffix(field, Encoding::Text)?;
        Ok(Column { family, qualifier: qualifier.to_owned().into(), field, encoding })
    };
    let columns = declared.iter().map(column).collect::<Result<Vec<_>, String>>()?;
    if columns.is_empty() {
        return Err("there must be at least one column".to_owned());
    }
    Ok(columns)
}
