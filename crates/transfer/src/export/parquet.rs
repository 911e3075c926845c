//! Parquet. Bytes are stored as they are, so nothing is escaped.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Int64Builder, LargeBinaryBuilder, RecordBatch};
use arrow::datatypes::{self, DataType, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use seiwal_client::Row;

use super::Writer;
use super::form::{Field, Form};
use crate::format::own;

/// A row group is held in memory until it is whole.
const GROUP_BYTES: usize = 32 << 20;

pub(super) struct ParquetWriter {
    file: ArrowWriter<Box<dyn Write + Send>>,
    form: Arc<Form>,
    schema: SchemaRef,
}

impl ParquetWriter {
    pub(super) fn new(sink: Box<dyn Write + Send>, form: Arc<Form>) -> Result<Self> {
        let field = |name: Vec<u8>| {
            let kind = if name == own::TIMESTAMP.as_bytes() { DataType::Int64 } else { DataType::LargeBinary };
            datatypes::Field::new(String::from_utf8_lossy(&name), kind, true)
        };
        let schema = Arc::new(Schema::new(form.names(own::ROW).into_iter().map(field).collect::<Vec<_>>()));
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_max_row_group_bytes(Some(GROUP_BYTES));
        let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true).with_properties(properties.build());
        Ok(Self { file: ArrowWriter::try_new_with_options(sink, schema.clone(), options)?, form, schema })
    }
}

impl Writer for ParquetWriter {
    type Chunk = RecordBatch;

    fn encoder(&self) -> impl Fn(&[Row]) -> Result<RecordBatch> + Send + Sync + use<> {
        let (form, schema) = (self.form.clone(), self.schema.clone());
        move |rows| {
            let mut columns: Vec<_> = schema.fields().iter().map(|_| LargeBinaryBuilder::new()).collect();
            let mut timestamps = Int64Builder::new();
            form.records(rows, |_, fields| {
                for (column, field) in columns.iter_mut().zip(fields) {
                    match *field {
                        Field::Bytes(bytes) => column.append_value(bytes),
                        Field::Number(number) => timestamps.append_value(number),
                        Field::Absent => column.append_null(),
                    }
                }
                Ok(())
            })?;
            let arrays = columns.iter_mut().zip(schema.fields()).map(|(column, field)| match field.data_type() {
                DataType::Int64 => Arc::new(timestamps.finish()) as ArrayRef,
                _ => Arc::new(column.finish()),
            });
            Ok(RecordBatch::try_new(schema.clone(), arrays.collect())?)
        }
    }

    fn write(&mut self, records: RecordBatch) -> Result<()> {
        Ok(self.file.write(&records)?)
    }

    fn finish(self) -> Result<()> {
        Ok(self.file.into_inner()?.flush()?)
    }
}
