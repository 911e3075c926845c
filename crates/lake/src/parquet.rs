//! Writes a Parquet file in memory.

use anyhow::{Result, ensure};
use delta_kernel::arrow::array::RecordBatch;
use delta_kernel::arrow::datatypes::SchemaRef;
use delta_kernel::parquet::arrow::ArrowWriter;
use delta_kernel::parquet::arrow::arrow_writer::ArrowWriterOptions;
use delta_kernel::parquet::basic::Compression;
use delta_kernel::parquet::file::properties::{EnabledStatistics, WriterProperties};

/// A footer ends with each column's order, as a union of empty structs in Thrift's compact form.
const ORDER_OF_TYPE: [u8; 3] = [0x1C, 0, 0];
const TOTAL_ORDER: [u8; 3] = [0x2C, 0, 0];
/// What follows those: the footer's end, its length, and the magic number.
const TAIL_BYTES: usize = 9;

/// The library gives floating-point columns a new kind of order, on which Hive's reader fails, and has no setting for that.
/// So they get no statistics, which is all that an order is for, and are then marked with the old one.
pub(crate) struct ParquetFile(ArrowWriter<Vec<u8>>);

impl ParquetFile {
    pub(crate) fn new(schema: SchemaRef) -> Result<Self> {
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for field in schema.fields().iter().filter(|field| field.data_type().is_floating()) {
            properties =
                properties.set_column_statistics_enabled(field.name().as_str().into(), EnabledStatistics::None);
        }
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        Ok(Self(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?))
    }

    pub(crate) fn add(&mut self, records: &RecordBatch) -> Result<()> {
        Ok(self.0.write(records)?)
    }

    pub(crate) fn finish(mut self) -> Result<Vec<u8>> {
        let columns = self.0.finish()?.file_metadata().schema_descr().num_columns();
        let mut bytes = std::mem::take(self.0.inner_mut());
        let end = bytes.len() - TAIL_BYTES;
        for order in bytes[..end].as_rchunks_mut().1.iter_mut().rev().take(columns) {
            ensure!(
                [ORDER_OF_TYPE, TOTAL_ORDER].contains(order),
                "the Parquet footer does not end with the columns' orders"
            );
            *order = ORDER_OF_TYPE;
        }
        Ok(bytes)
    }
}
