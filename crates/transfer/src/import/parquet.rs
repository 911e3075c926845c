//! Parquet. It is read page by page, so no row group has to fit in memory.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use arrow::json::writer::{EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;

use super::lanes::Load;
use super::layout::Layout;
use super::options::Options;
use crate::schema::Families;

const BATCH_BYTES: i64 = 4 << 20;
const BATCH_ROWS: i64 = 1024;

pub(super) fn read(file: File, options: &Options, families: &Families, load: &mut Load) -> Result<()> {
    let metadata = open(&file).context("it is not a whole Parquet file")?;
    let names = metadata.schema().fields().iter().map(|field| Some(field.name().clone())).collect();
    let layout = Layout::fixed(names, options, families)?;
    let (start, bytes, rows) =
        (load.bar.position(), file.metadata()?.len(), metadata.metadata().file_metadata().num_rows());
    load.place.record = 1;
    for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
        let row_bytes = group.total_byte_size() / group.num_rows().max(1);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, metadata.clone())
            .with_row_groups(vec![index])
            .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS) as usize);
        for batch in batches.build()? {
            load_batch(&batch?, &layout, load)?;
            let share = (load.place.record - 1) as f64 / rows as f64;
            load.bar.set_position(start + (share * bytes as f64) as u64);
        }
    }
    Ok(())
}

fn open(file: &File) -> Result<ArrowReaderMetadata> {
    let plain = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let stored = plain.parquet_schema().root_schema().get_fields();
    let fields = plain.schema().fields().iter().zip(stored).map(|(field, stored)| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            // Views do not copy a dictionary's value for each row that has it.
            DataType::Utf8 => DataType::Utf8View,
            DataType::Binary => DataType::BinaryView,
            // As nanoseconds, Spark's times would wrap around after the year 2262.
            _ if stored.is_primitive() && stored.get_physical_type() == Type::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            other => other.clone(),
        })
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    Ok(ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?)
}

fn load_batch(batch: &RecordBatch, layout: &Layout<'_>, load: &mut Load) -> Result<()> {
    let json = EncoderOptions::default().with_explicit_nulls(true);
    let about = |field: usize| format!("the column '{}'", layout.name(field));
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).enumerate();
    let columns = columns.map(|(at, (field, array))| Column::new(field, array, &json).with_context(|| about(at)));
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        for (at, column) in columns.iter_mut().enumerate() {
            column.render(row).with_context(|| about(at))?;
        }
        layout.load(|field| columns[field].get(row), load)?;
        load.place.record += 1;
    }
    Ok(())
}

struct Column<'a> {
    array: &'a dyn Array,
    values: Values<'a>,
}

/// Those that are not bytes already come with a buffer for the current row's.
enum Values<'a> {
    Bytes(Box<dyn Fn(usize) -> &'a [u8] + 'a>),
    Text(ArrayFormatter<'a>, String),
    Json(NullableEncoder<'a>, Vec<u8>),
}

impl<'a> Column<'a> {
    fn new(field: &'a FieldRef, array: &'a dyn Array, json: &'a EncoderOptions) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Utf8View => Values::Bytes(Box::new(|row| array.as_string_view().value(row).as_bytes())),
            DataType::BinaryView => Values::Bytes(Box::new(|row| array.as_binary_view().value(row))),
            DataType::FixedSizeBinary(_) => Values::Bytes(Box::new(|row| array.as_fixed_size_binary().value(row))),
            kind if kind.is_nested() => Values::Json(make_encoder(field, array, json)?, Vec::new()),
            _ => Values::Text(ArrayFormatter::try_new(array, &FormatOptions::new())?, String::new()),
        };
        Ok(Self { array, values })
    }

    fn is_null(&self, row: usize) -> bool {
        self.array.data_type().is_null() || self.array.is_null(row)
    }

    fn render(&mut self, row: usize) -> Result<()> {
        let is_null = self.is_null(row);
        match &mut self.values {
            Values::Text(formatter, text) if !is_null => {
                text.clear();
                formatter.value(row).write(text)?;
            }
            Values::Json(encoder, text) if !is_null => {
                text.clear();
                encoder.encode(row, text);
            }
            _ => {}
        }
        Ok(())
    }

    /// The row must be the one that was rendered last.
    fn get(&self, row: usize) -> Option<&[u8]> {
        (!self.is_null(row)).then(|| match &self.values {
            Values::Bytes(value) => value(row),
            Values::Text(_, text) => text.as_bytes(),
            Values::Json(_, text) => text,
        })
    }
}
