//! Events in Avro's binary encoding.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_avro_fast::Schema;
use serde_avro_fast::de::DeserializerState;
use serde_avro_fast::de::read::SliceRead;
use serde_json::value::RawValue;

use crate::value::Value;

#[derive(Debug)]
pub(crate) enum Avro {
    /// An event is one datum.
    Bare(Schema),
    /// An event is a zero, four bytes with the id that a registry gave its schema, and a datum.
    ById(BTreeMap<u32, Schema>),
}

fn parse(schema: &RawValue) -> Result<Schema, String> {
    schema.get().parse().map_err(|error| format!("the Avro schema is wrong: {error}"))
}

impl Avro {
    pub(crate) fn bare(schema: &RawValue) -> Result<Self, String> {
        parse(schema).map(Self::Bare)
    }

    pub(crate) fn by_id(schemas: BTreeMap<u32, &RawValue>) -> Result<Self, String> {
        schemas.into_iter().map(|(id, schema)| Ok((id, parse(schema)?))).collect::<Result<_, _>>().map(Self::ById)
    }

    pub(crate) fn decode<'e>(&self, event: &'e [u8]) -> Result<Value<'e>, String> {
        let (schema, datum) = match (self, event.split_first_chunk()) {
            (Self::Bare(schema), _) => (schema, event),
            (Self::ById(schemas), Some((&[0, a, b, c, d], datum))) => {
                let id = u32::from_be_bytes([a, b, c, d]);
                (schemas.get(&id).ok_or_else(|| format!("avro_by_id has no schema {id}"))?, datum)
            }
            (Self::ById(_), _) => return Err("it does not start with the id of a schema".to_owned()),
        };
        let mut state = DeserializerState::<SliceRead<'e>>::from_slice(datum, schema);
        // Nulls take no bytes, so a short event could claim billions.
        let allowance = Cell::new(10_000 + 4 * datum.len());
        let value = Reader(&allowance).deserialize(state.deserializer());
        let value = value.map_err(|error| format!("it does not fit the Avro schema: {error}"))?;
        match std::io::BufRead::fill_buf(&mut state.into_reader()).map_or(0, <[u8]>::len) {
            0 => Ok(value),
            left => Err(format!("it does not fit the Avro schema: {left} bytes are left over")),
        }
    }
}

/// Builds no more values than it has left.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value<'de>, D::Error> {
        self.0.set(self.0.get().checked_sub(1).ok_or_else(|| D::Error::custom("it claims too many values"))?);
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit {
    ($($method:ident($name:ident: $kind:ty) => $value:expr;)*) => {$(
        fn $method<E: Error>(self, $name: $kind) -> Result<Value<'de>, E> {
            Ok($value)
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an Avro value")
    }

    visit! {
        visit_bool(is: bool) => Value::Boolean(is);
        visit_i64(number: i64) => Value::Number(number.to_string().into());
        visit_u64(number: u64) => Value::Number(number.to_string().into());
        visit_f32(number: f32) => Value::Number(format!("{number:?}").into());
        visit_f64(number: f64) => Value::Number(format!("{number:?}").into());
        visit_borrowed_str(text: &'de str) => Value::Text(text.into());
        visit_str(text: &str) => Value::Text(text.to_owned().into());
        visit_borrowed_bytes(bytes: &'de [u8]) => Value::Bytes(bytes.into());
        visit_bytes(bytes: &[u8]) => Value::Bytes(bytes.to_vec().into());
    }

    fn visit_unit<E: Error>(self) -> Result<Value<'de>, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value<'de>, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value<'de>, A::Error> {
        let mut fields = Vec::new();
        while let Some(name) = map.next_key_seed(self)? {
            let Value::Text(name) = name else { return Err(A::Error::custom("a field's name is not text")) };
            fields.push((name, map.next_value_seed(self)?));
        }
        Ok(Value::Record(fields))
    }
}
