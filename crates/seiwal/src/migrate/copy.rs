//! Copies a table's cells as HBase's scanners hand them out, several regions at a time.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use seiwal_client::rpc::{Break, Pages};
use seiwal_client::{Client, FamilySchema, Table};
use seiwal_wire::query::RAW;
use seiwal_wire::{cells, pb};
use tokio::time::{Instant, sleep, timeout};

use super::target::{Stage, Target};

const REGIONS_AT_ONCE: usize = 8;
const PAGE_BYTES: u64 = 2 << 20;
const PROGRESS_PERIOD: Duration = Duration::from_secs(2);
/// How long HBase may fail to give a page.
const PATIENCE: Duration = Duration::from_secs(300);

struct Job {
    from: Table,
    to: Table,
    scan: pb::Scan,
    /// For each range, the first row that may be missing, or `None` once it is done.
    places: Mutex<Vec<Option<Bytes>>>,
    /// Cells and bytes.
    copied: Mutex<(u64, u64)>,
}

pub(super) async fn run(source: &Client, target: &Target) -> Result<()> {
    let (Some(first), name) = (target.next()?, target.name()) else { return Ok(()) };
    if !first.is_empty() {
        println!("{name}: resuming at row '{}'", first.escape_ascii());
    }
    let later = target.starts.iter().filter(|start| **start > first).cloned();
    let starts: Vec<_> = [first.clone()].into_iter().chain(later).collect();
    // There a marker hides only what was written before it, and a scan does not tell that.
    let goes_by_order = |family: &FamilySchema| {
        family.attributes.get(&b"NEW_VERSION_BEHAVIOR"[..]).is_some_and(|value| value.eq_ignore_ascii_case(b"true"))
    };
    let is_raw = !target.schema.families.iter().any(goes_by_order);
    let scan = pb::Scan {
        attributes: vec![pb::Named::new(RAW, vec![u8::from(is_raw)])],
        max_versions: Some(i32::MAX as u32),
        max_bytes: Some(PAGE_BYTES),
        caches_blocks: Some(false),
        include_stop: Some(false),
        ..Default::default()
    };
    let places = Mutex::new(starts.iter().cloned().map(Some).collect());
    let job = Job { from: source.table(name), to: target.client.table(name), scan, places, copied: Mutex::default() };
    let ranges = stream::iter(0..starts.len()).map(|at| job.copy(at, starts.get(at + 1).cloned()));
    let mut copying = pin!(ranges.buffer_unordered(REGIONS_AT_ONCE).try_collect::<()>());
    while timeout(PROGRESS_PERIOD, &mut copying).await.ok().transpose()?.is_none() {
        let places = job.places.lock().clone();
        target
            .save(places.iter().flatten().next().map_or(Stage::Copied, |row| Stage::Copying(hex::encode(row))))
            .await?;
        let done = places.iter().filter(|place| place.is_none()).count();
        println!("{name}: {done} of {} regions, {} so far", places.len(), job.amount());
    }
    target.save(Stage::Copied).await?;
    println!("{name}: copied {}", job.amount());
    Ok(())
}

impl Job {
    fn amount(&self) -> String {
        let (cells, bytes) = *self.copied.lock();
        format!("{cells} cells, {}", ByteSize(bytes))
    }

    async fn copy(&self, range: usize, stop: Option<Bytes>) -> Result<()> {
        let ask = pb::ScanCall {
            results: Some(i32::MAX as u32),
            takes_partials: Some(true),
            takes_heartbeats: Some(true),
            ..Default::default()
        };
        // It starts with the last row again, which may have been cut.
        let open = || {
            let start = self.places.lock()[range].clone();
            Pages::new(self.from.clone(), pb::Scan { start, stop: stop.clone(), ..self.scan.clone() })
        };
        let (mut pages, mut deadline) = (open(), Instant::now() + PATIENCE);
        while !pages.is_done() {
            let page = match pages.next(&ask, deadline).await {
                Ok(page) => page,
                Err(Break::Failed(error)) => return Err(error.into()),
                Err(Break::Lost(cause)) if Instant::now() >= deadline => {
                    bail!("HBase keeps losing the scanner: {cause}")
                }
                Err(Break::Lost(_)) => {
                    sleep(Duration::from_millis(200)).await;
                    pages = open();
                    continue;
                }
            };
            if let Some(last) = cells::read(&page.cells).last().transpose()? {
                let count = page.reply.cell_counts.iter().sum();
                self.to.raw_replicate(last.cell.row, count, page.cells.clone()).await?;
                self.places.lock()[range] = Some(Bytes::copy_from_slice(last.cell.row));
                let mut copied = self.copied.lock();
                *copied = (copied.0 + u64::from(count), copied.1 + page.cells.len() as u64);
            }
            deadline = Instant::now() + PATIENCE;
        }
        self.places.lock()[range] = None;
        Ok(())
    }
}
