//! Compares every version of every row. A row that differs is looked at again, since its edits may be on their way.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::TryStreamExt;
use seiwal_client::{Client, Get, Row, Scan, Select, Table};
use tokio::time::{Instant, sleep};

/// With this many rows in doubt, the scan waits for them.
const MOST_SUSPECTS: usize = 10_000;
const MOST_LISTED: u64 = 20;
const ROWS_PER_GET: usize = 100;
const PAUSE: Duration = Duration::from_millis(250);
/// A row that changes this often in HBase without ever being seen alike is too busy to judge.
const MOST_CHANGES: usize = 8;
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Tally {
    rows: u64,
    /// They stood still in HBase, and are otherwise here.
    pub(super) different: u64,
    /// They were written in HBase too often to be judged.
    pub(super) changing: u64,
}

struct Suspect {
    key: Bytes,
    /// Of what HBase has had, oldest first.
    digests: Vec<u64>,
}

struct Comparison<'n> {
    name: &'n str,
    tables: [Table; 2],
    patience: Duration,
    suspects: Vec<Suspect>,
    tally: Tally,
}

fn everything() -> Select {
    Select::new().versions(u32::MAX)
}

fn digest(row: Option<&Row>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for cell in row.iter().flat_map(|row| &row.cells) {
        (&cell.family, &cell.qualifier, cell.timestamp, &cell.value).hash(&mut hasher);
    }
    hasher.finish()
}

pub(super) async fn run(source: &Client, here: &Client, name: &str, patience: Duration) -> Result<Tally> {
    let tables = [source.table(name), here.table(name)];
    let [mut theirs, mut ours] = tables.each_ref().map(|table| table.scan(Scan::new().select(everything())));
    let mut comparison = Comparison { name, tables, patience, suspects: Vec::new(), tally: Tally::default() };
    let ((mut their, mut our), mut told) = (tokio::try_join!(theirs.try_next(), ours.try_next())?, Instant::now());
    loop {
        let order = match (&their, &our) {
            (Some(their), Some(our)) => their.key.cmp(&our.key),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => break,
        };
        let expected = if order.is_le() { std::mem::replace(&mut their, theirs.try_next().await?) } else { None };
        let found = if order.is_ge() { std::mem::replace(&mut our, ours.try_next().await?) } else { None };
        comparison.tally.rows += 1;
        if let Some(row) = expected.as_ref().or(found.as_ref()).filter(|_| expected != found) {
            let key = Bytes::copy_from_slice(&row.key);
            comparison.suspects.push(Suspect { key, digests: vec![digest(expected.as_ref())] });
        }
        if comparison.suspects.len() >= MOST_SUSPECTS {
            comparison.settle().await?;
        }
        if told.elapsed() > PROGRESS_PERIOD {
            println!("{name}: {} rows compared so far", comparison.tally.rows);
            told = Instant::now();
        }
    }
    comparison.settle().await?;
    let Tally { rows, different, changing } = comparison.tally;
    let busy = if changing > 0 { format!(", {changing} being written") } else { String::new() };
    println!("{name}: {rows} rows compared, {different} different{busy}");
    Ok(comparison.tally)
}

impl Comparison<'_> {
    /// Looks at the suspects until none is left, or none has been cleared for a while.
    async fn settle(&mut self) -> Result<()> {
        let mut deadline = Instant::now() + self.patience;
        loop {
            let before = self.suspects.len();
            self.look_again().await?;
            if self.suspects.len() < before {
                deadline = Instant::now() + self.patience;
            }
            if self.suspects.is_empty() || Instant::now() >= deadline {
                break;
            }
            sleep(PAUSE).await;
        }
        for Suspect { key, .. } in self.suspects.drain(..) {
            self.tally.different += 1;
            if self.tally.different <= MOST_LISTED {
                println!("{}: row '{}' differs", self.name, key.escape_ascii());
            }
            // The run has failed, and need not wait for the rest.
            self.patience = Duration::ZERO;
        }
        Ok(())
    }

    async fn look_again(&mut self) -> Result<()> {
        let mut left = std::mem::take(&mut self.suspects);
        while !left.is_empty() {
            let some = left.split_off(left.len().saturating_sub(ROWS_PER_GET));
            let gets = || some.iter().map(|suspect| Get::new(&suspect.key).select(everything()));
            let (theirs, ours) = (self.tables[0].get_many(gets()).await?, self.tables[1].get_many(gets()).await?);
            for (mut suspect, (their, our)) in some.into_iter().zip(theirs.iter().zip(&ours)) {
                suspect.digests.push(digest(their.as_ref()));
                suspect.digests.dedup();
                let changes = suspect.digests.len() - 1;
                match their == our {
                    true => {}
                    false if changes >= MOST_CHANGES => self.tally.changing += 1,
                    false => self.suspects.push(suspect),
                }
            }
        }
        Ok(())
    }
}
