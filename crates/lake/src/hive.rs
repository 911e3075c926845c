//! Parquet files in a folder for each day.
//!
//! A batch's files are written to a hidden folder, and committed by creating the next numbered *manifest* there, which only
//! one writer can do. Then they are renamed into place, by that writer or by the next one to open the sink.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use chrono::{DateTime, TimeDelta};
use delta_kernel::arrow::datatypes::DataType;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};
use seiwal_feeds::{Sink, Table, Terms};
use seiwal_mapping::own;
use seiwal_model::changes_call::Form;
use seiwal_model::{Changes, Feed, FeedPosition, HiveManifest, RefusedRow, Schema, Stamp, envelope, now_ms};
use uuid::Uuid;

use crate::parquet::ParquetFile;
use crate::place::{Place, unless_gone};
use crate::records::{Records, Time};
use crate::{BATCH_BYTES, blocking};

/// Hive and Spark pass over names that start with an underscore.
const HIDDEN: &str = "_seiwal";
const MANIFEST: &str = ".manifest";
/// A file that has waited this long for its manifest has been abandoned.
const ABANDONED: TimeDelta = TimeDelta::days(1);

pub struct Hive {
    url: String,
    statement: String,
    records: Arc<Records>,
    place: Option<Place>,
}

fn sql_type(kind: &DataType) -> &'static str {
    match kind {
        DataType::Binary => "BINARY",
        DataType::Int64 => "BIGINT",
        DataType::Int32 => "INT",
        DataType::Float64 => "DOUBLE",
        DataType::Float32 => "FLOAT",
        DataType::Boolean => "BOOLEAN",
        DataType::List(_) => "ARRAY<STRING>",
        DataType::Map(..) => "MAP<STRING, BINARY>",
        _ => "STRING",
    }
}

fn statement(feed: &Feed, records: &Records) -> Result<String> {
    let name = feed.name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let schema = records.changes(&[], Time::Millis)?.schema();
    let columns: Vec<_> =
        schema.fields().iter().map(|field| format!("  `{}` {}", field.name(), sql_type(field.data_type()))).collect();
    let location = percent_encoding::percent_decode_str(&feed.url).decode_utf8_lossy();
    // Hadoop's name for S3.
    let location = location.strip_prefix("s3://").map_or(location.to_string(), |rest| format!("s3a://{rest}"));
    Ok(format!(
        "CREATE EXTERNAL TABLE `{name}` (\n{}\n)\nPARTITIONED BY (`{}` STRING)\nSTORED AS PARQUET\nLOCATION '{}'\n\
         TBLPROPERTIES ('discover.partitions' = 'true');\nMSCK REPAIR TABLE `{name}`;",
        columns.join(",\n"),
        own::DATE,
        location.replace('\\', "\\\\").replace('\'', "\\'")
    ))
}

/// A file for each day.
type Files = BTreeMap<String, Vec<u8>>;

fn encode(records: &Records, batch: &Changes) -> Result<(Files, Vec<RefusedRow>)> {
    let (mut days, mut refused, mut files) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), BTreeMap::new());
    for fitted in records.fit(batch.events.iter(), &mut refused) {
        let time = DateTime::from_timestamp_millis(Stamp(fitted.0.stamp).ms()).unwrap_or_default();
        days.entry(time.date_naive()).or_default().push(fitted);
    }
    for (day, fitted) in days {
        let changes = records.changes(&fitted, Time::Millis)?;
        let mut writer = ParquetFile::new(changes.schema())?;
        writer.add(&changes)?;
        files.insert(day.to_string(), writer.finish()?);
    }
    Ok((files, refused))
}

fn number(file: &ObjectMeta) -> Option<u64> {
    file.location.filename()?.strip_suffix(MANIFEST)?.parse().ok()
}

/// Moves a manifest's files into place, and deletes what is left of earlier batches among the `hidden` files.
async fn publish(place: &Place, manifest: &HiveManifest, hidden: &[ObjectMeta]) -> Result<()> {
    for (day, name) in &manifest.files {
        let (from, to) = (format!("{HIDDEN}/{name}"), format!("{}={day}/{name}", own::DATE));
        unless_gone(place.store.rename(&place.path(&from)?, &place.path(&to)?).await)?;
    }
    let batches = manifest.position.as_ref().map_or(0, |position| position.batches);
    let long_ago = DateTime::from_timestamp_millis(now_ms() as i64).unwrap_or_default() - ABANDONED;
    for file in hidden {
        let is_abandoned = file.location.extension() == Some("parquet") && file.last_modified < long_ago;
        if is_abandoned || number(file).is_some_and(|number| number < batches) {
            unless_gone(place.store.delete(&file.location).await)?;
        }
    }
    Ok(())
}

impl Hive {
    pub fn new(feed: &Feed, schema: &Schema) -> Result<Self> {
        let records = Records::new(feed, schema)?;
        Ok(Self { url: feed.url.clone(), statement: statement(feed, &records)?, records, place: None })
    }
}

#[async_trait]
impl Sink for Hive {
    fn terms(&self) -> Terms {
        let spacing = Duration::from_secs(8);
        Terms { form: Form::Events, columns: self.records.columns(), batch_bytes: BATCH_BYTES, spacing }
    }

    async fn open(&mut self, _: &dyn Table) -> Result<Option<FeedPosition>> {
        let place = self.place.insert(Place::open(&self.url).await?);
        let hidden = place.folder(HIDDEN)?.files().await?;
        let Some(last) = hidden.iter().filter(|file| number(file).is_some()).max_by_key(|file| number(file)) else {
            place.store.put(&place.path(&format!("{HIDDEN}/create.sql"))?, self.statement.clone().into()).await?;
            return Ok(Some(FeedPosition::default()));
        };
        let manifest: HiveManifest = envelope::open(&place.store.get(&last.location).await?.bytes().await?)
            .with_context(|| format!("cannot read {}", last.location))?;
        publish(place, &manifest, &hidden).await?;
        Ok(Some(manifest.position.unwrap_or_default()))
    }

    async fn write(&mut self, batch: Changes, table: &dyn Table) -> Result<()> {
        let (place, records) = (self.place.as_ref().context("it is not open")?, self.records.clone());
        let mut manifest = HiveManifest { position: batch.position.clone(), files: BTreeMap::new() };
        let (hidden, batches) = (place.folder(HIDDEN)?, batch.position.as_ref().map_or(0, |position| position.batches));
        let (files, refused) = blocking(move || encode(&records, &batch)).await?;
        table.set_aside(refused).await?;
        for (day, bytes) in files {
            let name = format!("part-{batches:010}-{}.parquet", Uuid::new_v4());
            place.store.put(&hidden.path(&name)?, bytes.into()).await?;
            manifest.files.insert(day, name);
        }
        let path = hidden.path(&format!("{batches:020}{MANIFEST}"))?;
        place.store.put_opts(&path, envelope::seal(&manifest).into(), PutMode::Create.into()).await?;
        // A number is free again once a later manifest has replaced its own.
        let hidden = hidden.files().await?;
        ensure!(hidden.iter().filter_map(number).max() == Some(batches), "another node has written to the sink");
        publish(place, &manifest, &hidden).await
    }

    fn advice(&self) -> Option<String> {
        Some(self.statement.clone())
    }
}
