//! Files into a table. One thread reads and parses, and hands batches to the [`lanes`].

mod batch;
mod delimited;
mod fields;
mod json;
mod lanes;
mod layout;
mod lines;
mod options;
mod parquet;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use seiwal_client::Client;
use tokio::sync::oneshot;

use self::batch::Place;
use self::lanes::{Lanes, Load, Tally};
use self::lines::Lines;
use self::options::Options;
use crate::format::{Format, is_standard};
use crate::progress::{self, counted};
use crate::schema::Families;

#[derive(Clone, clap::Args)]
pub struct ImportJob {
    table: String,
    /// They are read in this order; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl ImportJob {
    /// Returns a summary. Setting `stop` makes it fail at the next record.
    pub async fn run(self, client: &Client, stop: Arc<AtomicBool>) -> Result<String> {
        let sizes = self.files.iter().map(|path| self.inspect(path)).collect::<Result<Vec<_>>>()?;
        let families = Families::of(client, &self.table, self.options.family.as_deref()).await?;
        let bar = progress::bar(sizes.into_iter().sum());
        let (lanes, mut load) = Lanes::start(&client.table(&self.table), bar.clone(), stop);
        let (job, (sender, receiver)) = (self.clone(), oneshot::channel());
        // Not one of the runtime's threads, since a read of standard input would hold up its shutdown.
        thread::spawn(move || {
            let result = job.files.iter().enumerate().try_for_each(|(file, path)| {
                load.place = Place { file, record: 0 };
                job.read(path, &families, &mut load)
            });
            drop(sender.send((result, load.place, load.finish())));
        });
        let (result, place, tally) = receiver.await.context("the reader has panicked")?;
        if let Some((place, error)) = lanes.first_failure().await? {
            bail!("{}: {error}\nAll before that is imported, and perhaps some of what follows.", self.name(place));
        }
        match result {
            Ok(()) => Ok(self.summary(&tally, &bar)),
            Err(error) if tally.records == 0 => bail!("{}: {error:#}\nNothing was imported.", self.name(place)),
            Err(error) => bail!(
                "{}: {error:#}\nImported the {} before that, and nothing from there on.",
                self.name(place),
                counted(tally.records, "record")
            ),
        }
    }

    /// Finds what can be found wrong before anything is written. Returns the size, unless it is a stream.
    fn inspect(&self, path: &Path) -> Result<Option<u64>> {
        let found = (!is_standard(path)).then(|| fs::metadata(path)).transpose();
        let found = found.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!found.as_ref().is_some_and(fs::Metadata::is_dir), "{} is a directory; name its files", path.display());
        self.options.check(Format::of(path, self.options.format)?)?;
        Ok(found.filter(fs::Metadata::is_file).map(|found| found.len()))
    }

    fn read(&self, path: &Path, families: &Families, load: &mut Load) -> Result<()> {
        let (options, format) = (&self.options, Format::of(path, self.options.format)?);
        let mut input: Box<dyn Read> = match is_standard(path) {
            true => Box::new(io::stdin()),
            false if format == Format::Parquet && path.is_file() => {
                return parquet::read(File::open(path)?, options, families, load);
            }
            false => Box::new(File::open(path)?),
        };
        if format == Format::Parquet {
            // It is read from its end.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut input, &mut copy).context("cannot copy it to a temporary file")?;
            return parquet::read(copy, options, families, load);
        }
        let lines = Lines::new(load.bar.wrap_read(input), options)?;
        match format.delimiter() {
            Some(usual) => delimited::read(lines, usual, options, families, load),
            None => json::read(lines, options, families, load),
        }
    }

    fn name(&self, Place { file, record }: Place) -> String {
        let path = &self.files[file];
        let name = if is_standard(path) { "standard input".to_owned() } else { path.display().to_string() };
        match Format::of(path, self.options.format) {
            _ if record == 0 => name,
            Ok(Format::Parquet) => format!("{name}, row {record}"),
            _ => format!("{name}, line {record}"),
        }
    }

    fn summary(&self, tally: &Tally, bar: &ProgressBar) -> String {
        let (records, cells) = (counted(tally.records, "record"), counted(tally.cells, "cell"));
        let warning = |&place| format!("warning: {} looks like a line of totals, and is now a row.", self.name(place));
        let mut lines: Vec<_> = tally.totals.iter().map(warning).collect();
        if tally.trimmed > 0 {
            let fields = counted(tally.trimmed, "field");
            lines.push(format!("Removed the spaces around {fields}; --keep-spaces keeps them."));
        }
        if tally.bare > 0 {
            lines.push(format!("Left out {} with a key but no value.", counted(tally.bare, "record")));
        }
        lines.push(format!("Imported {records} ({cells}) into {} in {:.1?}.", self.table, bar.elapsed()));
        lines.join("\n")
    }
}
