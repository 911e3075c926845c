//! Changes and typed values as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SecondsFormat};
use seiwal_mapping::{Datum, Projection, as_text, deleted_columns, own, written_cells};
use seiwal_model::{RowEvent, Stamp};
use serde::Serialize;

/// A JSON object, written field by field.
pub(crate) struct Object(Vec<u8>);

impl Object {
    pub(crate) fn new() -> Self {
        Self(Vec::with_capacity(256))
    }

    pub(crate) fn add(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.name(name);
        self.write(value);
    }

    fn name(&mut self, name: &str) {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        self.write(name);
        self.0.push(b':');
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.0, value).expect("texts, numbers and lists of them are always JSON");
    }

    fn add_datum(&mut self, name: &str, datum: &Datum<'_>) {
        // JSON has no such numbers, and Java reads these names.
        let special = |number: f64| match number {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ => "NaN",
        };
        match *datum {
            Datum::Text(text) => self.add(name, text),
            Datum::Bytes(bytes) => self.add(name, &BASE64_STANDARD.encode(bytes)),
            Datum::Long(number) => self.add(name, &number),
            Datum::Int(number) => self.add(name, &number),
            Datum::Double(number) if !number.is_finite() => self.add(name, special(number)),
            Datum::Float(number) if !number.is_finite() => self.add(name, special(number.into())),
            Datum::Double(number) => self.add(name, &number),
            Datum::Float(number) => self.add(name, &number),
            Datum::Boolean(is) => self.add(name, &is),
        }
    }

    /// Adds the fields that the event has values for, but for the one named `except`.
    pub(crate) fn add_fields(&mut self, projection: &Projection, event: &RowEvent, except: &str) -> Result<(), String> {
        for (field, value) in projection.fields.iter().zip(projection.project(event)?) {
            if let Some(value) = value.filter(|_| field.name != except) {
                self.add_datum(&field.name, &value);
            }
        }
        Ok(())
    }

    /// Without its closing brace.
    pub(crate) fn begun(&self) -> &[u8] {
        if self.0.is_empty() { b"{" } else { &self.0 }
    }

    fn finish(self) -> Vec<u8> {
        [self.begun(), b"}"].concat()
    }
}

/// One change on one line, or why it does not fit the mapping.
pub fn change(event: &RowEvent, projection: Option<&Projection>) -> Result<Vec<u8>, String> {
    let (mut object, time) = (Object::new(), DateTime::from_timestamp_millis(Stamp(event.stamp).ms()));
    object.add(own::ROW, &as_text(&event.row));
    object.add(own::OP, event.op().name());
    // As text, since many readers would round it.
    object.add(own::STAMP, &event.stamp.to_string());
    object.add(own::TIME, &time.unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true));
    let deleted: Vec<_> = deleted_columns(event).collect();
    if !deleted.is_empty() {
        object.add(own::DELETED, &deleted);
    }
    match projection {
        Some(projection) => object.add_fields(projection, event, "")?,
        None => {
            let mut cells = Object::new();
            written_cells(event).into_iter().for_each(|(column, value)| cells.add(&column, &as_text(value)));
            object.name(own::CELLS);
            object.0.extend(cells.finish());
        }
    }
    Ok(object.finish())
}
