//! Two Delta tables: `history` has a record for each change, and `current` one for each live row.
//!
//! A batch goes to `current` first, where a repeat does no harm, and then to `history`, whose commit holds the position.
//! Each commit builds on the version that this writer loaded or wrote last, so of two writers one fails and starts again.

mod files;
mod sweep;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use delta_kernel::arrow::array::RecordBatch;
use seiwal_feeds::{Sink, Table, Terms};
use seiwal_mapping::as_text;
use seiwal_model::changes_call::Form;
use seiwal_model::row_event::Op;
use seiwal_model::{Changes, Feed, FeedCursor, FeedPosition, RefusedRow, Schema, envelope};
use tokio::time::Instant;

use self::sweep::Sweeper;
use self::table::DeltaTable;
use crate::place::Place;
use crate::records::{Records, Time};
use crate::{BATCH_BYTES, blocking};

const SWEEP_PERIOD: Duration = Duration::from_secs(60);

pub struct Delta {
    url: String,
    records: Arc<Records>,
    tables: Option<Tables>,
    sweeper: Sweeper,
    swept: Instant,
}

struct Tables {
    current: DeltaTable,
    history: DeltaTable,
}

struct Encoded {
    changes: RecordBatch,
    rows: RecordBatch,
    /// The keys of those rows, and of the deleted ones.
    replaced: BTreeSet<String>,
}

fn encode(records: &Records, batch: &Changes) -> Result<(Encoded, Vec<RefusedRow>)> {
    let mut refused = Vec::new();
    let mut images = records.fit(batch.latest_images(), &mut refused);
    let replaced = images.iter().map(|(image, _)| as_text(&image.row).into_owned()).collect();
    images.retain(|(image, _)| image.op() != Op::DeleteRow);
    let changes = records.changes(&records.fit(batch.events.iter(), &mut refused), Time::Timestamp)?;
    Ok((Encoded { changes, rows: records.rows(&images)?, replaced }, refused))
}

impl Delta {
    pub fn new(feed: &Feed, schema: &Schema) -> Result<Self> {
        let (url, records) = (feed.url.clone(), Records::new(feed, schema)?);
        Ok(Self { url, records, tables: None, sweeper: Sweeper::default(), swept: Instant::now() })
    }

    /// The kernel blocks. After an error the tables are gone, and must be loaded again.
    async fn with_tables<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Tables) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut tables = self.tables.take().context("it is not open")?;
        let (result, tables) = blocking(move || Ok((work(&mut tables)?, tables))).await?;
        self.tables = Some(tables);
        Ok(result)
    }
}

#[async_trait]
impl Sink for Delta {
    fn terms(&self) -> Terms {
        let spacing = Duration::from_secs(5);
        Terms { form: Form::Both, columns: self.records.columns(), batch_bytes: BATCH_BYTES, spacing }
    }

    async fn open(&mut self, _: &dyn Table) -> Result<Option<FeedPosition>> {
        let (place, records) = (Place::open(&self.url).await?, self.records.clone());
        let load = move || {
            let current = DeltaTable::open(place.folder("current")?, records.rows(&[])?.schema())?;
            let history = DeltaTable::open(place.folder("history")?, records.changes(&[], Time::Timestamp)?.schema())?;
            let position = |table: &DeltaTable| -> Result<FeedPosition> {
                let Some(text) = table.note()? else { return Ok(FeedPosition::default()) };
                Ok(envelope::open(&BASE64_STANDARD.decode(text)?.into())?)
            };
            // If `current` is behind, it has been damaged, and the feed must stop.
            let position = [position(&history)?, position(&current)?].into_iter().min_by_key(|one| one.batches);
            Ok((position, Tables { current, history }))
        };
        let (position, tables) = blocking(load).await?;
        self.tables = Some(tables);
        Ok(position)
    }

    async fn write(&mut self, batch: Changes, table: &dyn Table) -> Result<()> {
        let note = BASE64_STANDARD.encode(envelope::seal(&batch.position.clone().unwrap_or_default()));
        let records = self.records.clone();
        let (encoded, refused) = blocking(move || encode(&records, &batch)).await?;
        table.set_aside(refused).await?;
        self.with_tables(move |Tables { current, history }| {
            current.write(&encoded.replaced, encoded.rows, &note)?;
            history.write(&BTreeSet::new(), encoded.changes, &note)?;
            current.tidy().and_then(|()| history.tidy())
        })
        .await
    }

    async fn settle(&mut self, _: &mut FeedCursor, _: &dyn Table) -> Result<()> {
        if self.swept.elapsed() >= SWEEP_PERIOD {
            self.swept = Instant::now();
            let live = self.with_tables(|Tables { current, history }| Ok([current.live()?, history.live()?])).await?;
            self.sweeper.sweep(&live).await?;
        }
        Ok(())
    }
}
