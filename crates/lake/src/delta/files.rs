//! A Delta table's data files. Every call blocks.

use std::collections::BTreeSet;
use std::ops::Bound::Included;

use anyhow::{Context, Result};
use bytes::Bytes;
use delta_kernel::FileMeta;
use delta_kernel::arrow::array::{AsArray, BooleanArray, RecordBatch, StringArray};
use delta_kernel::arrow::compute::filter_record_batch;
use delta_kernel::arrow::datatypes::SchemaRef;
use delta_kernel::parquet::arrow::ProjectionMask;
use delta_kernel::parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use delta_kernel::transaction::Transaction;
use delta_kernel_default_engine::build_add_file_metadata;
use delta_kernel_default_engine::parquet::DataFileMetadata;
use delta_kernel_default_engine::stats::FileStatsAccumulator;
use object_store::ObjectStoreExt;
use seiwal_model::now_ms;
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::parquet::ParquetFile;
use crate::place::Place;

/// The least and the greatest row key of a file.
pub(super) struct Span(String, String);

impl Span {
    pub(super) fn may_have(&self, keys: &BTreeSet<String>) -> bool {
        keys.range::<str, _>((Included(&self.0[..]), Included(&self.1[..]))).next().is_some()
    }
}

pub(super) struct DataFile {
    bytes: Bytes,
    schema: SchemaRef,
}

fn keys_of(records: &RecordBatch) -> &StringArray {
    records.column(0).as_string()
}

impl DataFile {
    pub(super) fn fetch(place: &Place, name: &str, schema: &SchemaRef) -> Result<Self> {
        let path = place.path(name)?;
        let bytes = Handle::current().block_on(async { place.store.get(&path).await?.bytes().await })?;
        Ok(Self { bytes, schema: schema.clone() })
    }

    fn reader(&self) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
        let options = ArrowReaderOptions::new().with_schema(self.schema.clone());
        Ok(ParquetRecordBatchReaderBuilder::try_new_with_options(self.bytes.clone(), options)?)
    }

    /// Its span, unless it is empty, and whether it has any of the keys.
    pub(super) fn look_for(&self, keys: &BTreeSet<String>) -> Result<(Option<Span>, bool)> {
        let (reader, mut span, mut has_any) = (self.reader()?, None::<Span>, false);
        let first_column = ProjectionMask::roots(reader.parquet_schema(), [0]);
        for records in reader.with_projection(first_column).build()? {
            for key in keys_of(&records?).iter().flatten() {
                let Span(least, greatest) = span.get_or_insert_with(|| Span(key.to_owned(), key.to_owned()));
                match key {
                    _ if *key < **least => key.clone_into(least),
                    _ if *key > **greatest => key.clone_into(greatest),
                    _ => {}
                }
                has_any = has_any || keys.contains(key);
            }
        }
        Ok((span, has_any))
    }

    pub(super) fn records(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        Ok(self.reader()?.build()?.map(|records| Ok(records?)))
    }

    pub(super) fn without(&self, keys: &BTreeSet<String>) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        Ok(self.records()?.map(|records| {
            let records = records?;
            let stay = keys_of(&records).iter().map(|key| Some(key.is_none_or(|key| !keys.contains(key))));
            Ok(filter_record_batch(&records, &stay.collect::<BooleanArray>())?)
        }))
    }
}

/// Writes the records as one file of the transaction, unless there are none.
pub(super) fn add(
    place: &Place,
    transaction: &mut Transaction,
    schema: &SchemaRef,
    parts: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    let context = transaction.write_state()?.write_context_builder().build()?;
    let mut stats = FileStatsAccumulator::new(context.stats_columns(), context.physical_data_schema());
    let (mut writer, mut count) = (ParquetFile::new(schema.clone())?, 0);
    for records in parts {
        let records = records?;
        stats.merge(&records)?;
        writer.add(&records)?;
        count += records.num_rows();
    }
    if count > 0 {
        let (name, bytes) = (format!("{}.parquet", Uuid::new_v4()), writer.finish()?);
        let file = FileMeta::new(place.url.join(&name)?, now_ms() as i64, bytes.len() as u64);
        Handle::current().block_on(place.store.put(&place.path(&name)?, bytes.into()))?;
        let stats = stats.finish()?.context("the file has no statistics")?;
        transaction.add_files(build_add_file_metadata(DataFileMetadata::new(file, stats), &context)?);
    }
    Ok(())
}
