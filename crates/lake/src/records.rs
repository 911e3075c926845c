//! Changes and rows as Arrow records.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use delta_kernel::arrow::array::{
    ArrayRef, BinaryArray, BinaryBuilder, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array,
    ListBuilder, MapBuilder, MapFieldNames, RecordBatch, StringArray, StringBuilder, TimestampMicrosecondArray,
};
use delta_kernel::arrow::datatypes::{DataType, Field};
use seiwal_mapping::{Datum, Projection, Type, as_text, deleted_columns, own, written_cells};
use seiwal_model::changes_call::Column;
use seiwal_model::{Feed, RefusedRow, RowEvent, Schema, Stamp};

/// Turns events into records. The first column is the row key.
pub(crate) struct Records(Option<Projection>);

/// An event, and the values of its fields.
pub(crate) type Fitted<'e> = (&'e RowEvent, Vec<Option<Datum<'e>>>);

/// The type of a change's time.
#[derive(Clone, Copy)]
pub(crate) enum Time {
    Timestamp,
    /// Before release 4, Hive cannot read Parquet's timestamps.
    Millis,
}

impl Records {
    pub(crate) fn new(feed: &Feed, schema: &Schema) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Projection::of(feed, schema).map_err(|problem| anyhow!(problem))?)))
    }

    pub(crate) fn columns(&self) -> Vec<Column> {
        self.0.as_ref().map(Projection::columns).unwrap_or_default()
    }

    /// Adds those that do not fit the mapping to `refused`.
    pub(crate) fn fit<'e>(
        &self,
        events: impl Iterator<Item = &'e RowEvent>,
        refused: &mut Vec<RefusedRow>,
    ) -> Vec<Fitted<'e>> {
        let fit = |event: &'e RowEvent| match self.0.as_ref().map(|projection| projection.project(event)).transpose() {
            Ok(values) => Some((event, values.unwrap_or_default())),
            Err(reason) => {
                refused.push(RefusedRow { row: event.row.clone(), reason });
                None
            }
        };
        events.filter_map(fit).collect()
    }

    pub(crate) fn changes(&self, fitted: &[Fitted<'_>], time: Time) -> Result<RecordBatch> {
        let events = || fitted.iter().map(|(event, _)| event);
        let mut deleted =
            ListBuilder::new(StringBuilder::new()).with_field(Field::new("element", DataType::Utf8, true));
        events().for_each(|event| deleted.append_value(deleted_columns(event).map(Some)));
        let ms = events().map(|event| Stamp(event.stamp).ms());
        let times: ArrayRef = match time {
            Time::Millis => Arc::new(Int64Array::from_iter_values(ms)),
            Time::Timestamp => {
                Arc::new(TimestampMicrosecondArray::from_iter_values(ms.map(|ms| ms * 1000)).with_timezone("UTC"))
            }
        };
        let extra: [(_, ArrayRef); _] = [
            (own::OP, Arc::new(StringArray::from_iter_values(events().map(|event| event.op().name())))),
            (own::STAMP, Arc::new(Int64Array::from_iter_values(events().map(|event| event.stamp as i64)))),
            (own::TIME, times),
            (own::DELETED, Arc::new(deleted.finish())),
        ];
        self.build(fitted, extra.into())
    }

    pub(crate) fn rows(&self, fitted: &[Fitted<'_>]) -> Result<RecordBatch> {
        self.build(fitted, Vec::new())
    }

    fn build(&self, fitted: &[Fitted<'_>], extra: Vec<(&str, ArrayRef)>) -> Result<RecordBatch> {
        let keys = StringArray::from_iter_values(fitted.iter().map(|(event, _)| as_text(&event.row)));
        let mut columns = [vec![(own::ROW, Arc::new(keys) as ArrayRef)], extra].concat();
        match &self.0 {
            Some(projection) => {
                let fields = projection.fields.iter().enumerate();
                columns.extend(fields.map(|(place, field)| (&field.name[..], typed(field.kind, fitted, place))));
            }
            None => columns.push((own::CELLS, cells(fitted)?)),
        }
        Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))?)
    }
}

fn typed(kind: Type, fitted: &[Fitted<'_>], place: usize) -> ArrayRef {
    macro_rules! collect {
        ($array:ty, $variant:ident) => {{
            let value = |(_, values): &Fitted<'_>| {
                if let Some(Datum::$variant(value)) = values[place] { Some(value.to_owned()) } else { None }
            };
            Arc::new(fitted.iter().map(value).collect::<$array>())
        }};
    }
    match kind {
        Type::Text => collect!(StringArray, Text),
        Type::Bytes => collect!(BinaryArray, Bytes),
        Type::Long => collect!(Int64Array, Long),
        Type::Int => collect!(Int32Array, Int),
        Type::Double => collect!(Float64Array, Double),
        Type::Float => collect!(Float32Array, Float),
        Type::Boolean => collect!(BooleanArray, Boolean),
    }
}

fn cells(fitted: &[Fitted<'_>]) -> Result<ArrayRef> {
    let names = MapFieldNames { entry: "key_value".to_owned(), key: "key".to_owned(), value: "value".to_owned() };
    let mut map = MapBuilder::new(Some(names), StringBuilder::new(), BinaryBuilder::new());
    for (event, _) in fitted {
        for (column, value) in written_cells(event) {
            map.keys().append_value(column);
            map.values().append_value(value);
        }
        map.append(true)?;
    }
    Ok(Arc::new(map.finish()))
}
