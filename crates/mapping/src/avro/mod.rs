//! Events in Avro's binary encoding.
//!
//! No library reads them here: Apache's bounds neither depth nor the number of values, and the one that does brings in
//! code under the LGPL.

mod datum;
mod schema;

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use self::schema::Schema;
use crate::value::Value;

#[derive(Debug)]
pub(crate) enum Avro {
    /// An event is one datum.
    Bare(Schema),
    /// An event is a zero, four bytes with the id that a registry gave its schema, and a datum.
    ById(BTreeMap<u32, Schema>),
}

fn parse(schema: &RawValue) -> Result<Schema, String> {
    Schema::parse(schema.get()).map_err(|error| format!("the Avro schema is wrong: {error}"))
}

impl Avro {
    pub(crate) fn bare(schema: &RawValue) -> Result<Self, String> {
        parse(schema).map(Self::Bare)
    }

    pub(crate) fn by_id(schemas: BTreeMap<u32, &RawValue>) -> Result<Self, String> {
        schemas.into_iter().map(|(id, schema)| Ok((id, parse(schema)?))).collect::<Result<_, _>>().map(Self::ById)
    }

    pub(crate) fn decode<'e>(&'e self, event: &'e [u8]) -> Result<Value<'e>, String> {
        let (schema, datum) = match (self, event.split_first_chunk()) {
            (Self::Bare(schema), _) => (schema, event),
            (Self::ById(schemas), Some((&[0, a, b, c, d], datum))) => {
                let id = u32::from_be_bytes([a, b, c, d]);
                (schemas.get(&id).ok_or_else(|| format!("avro_by_id has no schema {id}"))?, datum)
            }
            (Self::ById(_), _) => return Err("it does not start with the id of a schema".to_owned()),
        };
        datum::read(schema, datum).map_err(|problem| format!("it does not fit the Avro schema: {problem}"))
    }
}
