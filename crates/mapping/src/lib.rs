//! Turns the events of a topic into mutations, and rows into the typed fields of a feed's sink, as a mapping declares.
//! `docs/topics.md` gives the language.
//!
//! The result depends on nothing but the event and the mapping, since every replica works it out for itself.

mod avro;
mod declaration;
mod encoding;
mod path;
mod projection;
mod template;
mod time;
mod value;

use bytes::Bytes;
use seiwal_model::edit::Kind;
use seiwal_model::schema::TOPIC;
use seiwal_model::{Edit, Mutation, Schema, Step, printable};

use self::avro::Avro;
pub use self::encoding::Encoding;
use self::path::{Fields, Path};
pub use self::projection::{Datum, Field, Projection, Type, as_text, deleted_columns, from_text, own, written_cells};
use self::template::Template;
use self::time::Unit;
use self::value::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub partition: u32,
    pub offset: u64,
    /// The topic's own timestamp.
    pub time_ms: Option<u64>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

#[derive(Debug)]
pub struct Mapping {
    pub topic: String,
    /// Whether the table goes on when events have left the topic unread.
    pub skips_lost: bool,
    /// `None` for JSON.
    avro: Option<Avro>,
    row: Template,
    columns: Vec<Column>,
    timestamp: Option<(Path, Unit)>,
    /// The field that marks a delete, and the text that it then has.
    delete: Option<(Path, String)>,
}

#[derive(Debug)]
struct Column {
    family: u32,
    qualifier: Bytes,
    field: Path,
    encoding: Encoding,
}

impl Mapping {
    /// The table's mapping if it has one, or what is wrong with that.
    pub fn of(schema: &Schema) -> Result<Option<Self>, String> {
        let read = |text| declaration::read(text, schema).map_err(|problem| format!("{TOPIC}: {problem}"));
        schema.mapping().map(read).transpose()
    }

    /// The topic that a table is to be over, whatever else is wrong with its mapping.
    pub fn topic_of(schema: &Schema) -> Option<String> {
        declaration::topic(schema.mapping()?)
    }

    /// The put or delete that an event stands for, or why there is none.
    pub fn map(&self, event: &Event) -> Result<Mutation, String> {
        let value = event.value.as_deref().map(|bytes| match &self.avro {
            Some(avro) => avro.decode(bytes),
            None => Value::from_json(bytes).map_err(|error| format!("it is not JSON: {error}")),
        });
        let fields = Fields { event, value: value.transpose()?.unwrap_or(Value::Null) };
        let has_value = !matches!(fields.value, Value::Null);
        let row = self.row.render(&fields).map_err(|problem| match has_value {
            true => format!("its row: {problem}"),
            false => format!("it has no value, so its row must come from $key: {problem}"),
        })?;
        let timestamp = Some(match self.timestamp.as_ref().filter(|(path, _)| has_value || !path.is_in_value()) {
            Some((path, unit)) => fields.require(path, |value| unit.read(value))?,
            None => event.time_ms.and_then(|ms| ms.try_into().ok()).ok_or("it has no timestamp")?,
        });
        let edits = if !has_value || self.is_marked_deleted(&fields)? {
            vec![Edit { kind: Kind::DeleteFamily.into(), family: Edit::EVERY_FAMILY, timestamp, ..Edit::default() }]
        } else {
            self.edits(&fields, timestamp)?
        };
        let mutation =
            Mutation { row: row.into(), steps: vec![Step { edits, ..Step::default() }], ..Mutation::default() };
        mutation.check().map(|()| mutation)
    }

    fn is_marked_deleted(&self, fields: &Fields<'_>) -> Result<bool, String> {
        let Some((path, mark)) = &self.delete else { return Ok(false) };
        let is_mark = |value: &Value<'_>| Ok(Encoding::Text.encode(value).is_ok_and(|text| text == mark.as_bytes()));
        Ok(fields.read(path, is_mark)?.unwrap_or(false))
    }

    fn edits(&self, fields: &Fields<'_>, timestamp: Option<i64>) -> Result<Vec<Edit>, String> {
        let mut edits = Vec::with_capacity(self.columns.len());
        for Column { family, qualifier, field, encoding } in &self.columns {
            let found = fields.read(field, |value| match value {
                Value::Null => Ok((Kind::DeleteColumn, Bytes::new())),
                value => Ok((Kind::Put, encoding.encode(value)?.into())),
            })?;
            let (family, qualifier) = (*family, qualifier.clone());
            edits.extend(found.map(|(kind, value)| Edit { kind: kind.into(), family, qualifier, timestamp, value }));
        }
        if edits.is_empty() {
            return Err(format!("it has none of the fields of the columns, such as {}", self.columns[0].field));
        }
        Ok(edits)
    }
}

/// A piece of an event, for a message.
fn quote(text: &str) -> String {
    format!("'{}'", printable(text.as_bytes()))
}
