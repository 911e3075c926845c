//! A table into a file. Scanning, encoding and writing overlap, and several chunks of rows are encoded at once.

mod form;
mod output;
mod parquet;
mod text;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use seiwal_client::{Client, Row, Rows, Scan, Table};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::form::Form;
use self::output::Output;
use crate::format::Format;
use crate::progress::{self, counted};
use crate::schema::Families;

const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_AT_ONCE: usize = 4;
const REGIONS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct ExportJob {
    table: String,
    /// - is standard output
    file: PathBuf,
    /// By default it goes by the file's extension
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write one record for each row, with the newest values of these columns, and not one for each cell
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The family of columns whose names have none; by default the table's only one
    #[arg(long, requires = "columns")]
    family: Option<String>,
    /// Read several regions at once, so that the rows are not in the order of their keys
    #[arg(long)]
    unordered: bool,
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
}

/// Writes a file in one format.
trait Writer: Send + 'static {
    type Chunk: Send + 'static;

    /// The part of the work that needs nothing of other chunks.
    fn encoder(&self) -> impl Fn(&[Row]) -> Result<Self::Chunk> + Send + Sync + use<Self>;
    fn write(&mut self, chunk: Self::Chunk) -> Result<()>;
    fn finish(self) -> Result<()>;
}

impl ExportJob {
    /// Returns a summary. Unless it succeeds, it leaves no file.
    pub async fn run(self, client: &Client) -> Result<String> {
        let format = Format::of(&self.file, self.format)?;
        let families = Families::of(client, &self.table, self.family.as_deref()).await?;
        let form = Arc::new(Form::new(&self.columns, &families)?);
        let output = Output::create(&self.file, self.overwrite, format)?;
        let bar = if output.is_terminal() { ProgressBar::hidden() } else { progress::bar(None) };
        let sink: Box<dyn Write + Send> = Box::new(bar.wrap_write(output.writer()?));
        let (mut rows, mut cells) = (0, 0);
        let chunks = self.scan(client.table(&self.table), &form).await?.inspect_ok(|chunk| {
            rows += chunk.len() as u64;
            cells += chunk.iter().map(|row| row.cells.len() as u64).sum::<u64>();
            bar.set_message(counted(rows, "row"));
        });
        let written = async {
            match format {
                Format::Parquet => pump(chunks, parquet::ParquetWriter::new(sink, form.clone())?).await,
                _ => pump(chunks, text::TextWriter::new(sink, form.clone(), format.delimiter())?).await,
            }
        };
        written.await.with_context(|| format!("cannot export to {}", output.name()))?;
        output.commit()?;
        let (rows, cells) = (counted(rows, "row"), counted(cells, "cell"));
        Ok(format!("Exported {rows} ({cells}) from {} in {:.1?}.", self.table, bar.elapsed()))
    }

    async fn scan(&self, table: Table, form: &Form) -> Result<BoxStream<'static, Result<Vec<Row>>>> {
        let whole = Scan::new().select(form.select());
        if !self.unordered {
            return Ok(chunks(table.scan(whole)));
        }
        let regions = stream::iter(table.raw_regions().await?);
        let scans = regions.map(move |(one, _)| chunks(table.scan(whole.clone().from(one.start).before(one.end))));
        Ok(scans.flatten_unordered(REGIONS_AT_ONCE).boxed())
    }
}

fn chunks(rows: Rows) -> BoxStream<'static, Result<Vec<Row>>> {
    let next = |mut rows: Rows| async {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(row) = rows.try_next().await?
        {
            let sizes = row.cells.iter().map(|cell| size_of_val(cell) + cell.qualifier.len() + cell.value.len());
            bytes += sizes.sum::<usize>() + row.cells.len() * row.key.len();
            chunk.push(row);
        }
        Ok((!chunk.is_empty()).then_some((chunk, rows)))
    };
    stream::try_unfold(rows, next).boxed()
}

async fn pump<W: Writer>(chunks: impl Stream<Item = Result<Vec<Row>>>, mut writer: W) -> Result<()> {
    let (encode, (sender, mut encodings)) = (Arc::new(writer.encoder()), mpsc::channel(CHUNKS_AT_ONCE));
    let scan = async move {
        let mut chunks = std::pin::pin!(chunks);
        while let Some(rows) = chunks.try_next().await? {
            let encode = encode.clone();
            sender.send(spawn_blocking(move || encode(&rows))).await.ok().context("the writer has ended")?;
        }
        anyhow::Ok(())
    };
    let write = async move {
        while let Some(encoding) = encodings.recv().await {
            let chunk = encoding.await??;
            writer = spawn_blocking(move || writer.write(chunk).map(|()| writer)).await??;
        }
        anyhow::Ok(writer)
    };
    let ((), writer) = futures_util::future::try_join(scan, write).await?;
    spawn_blocking(move || writer.finish()).await?
}
