//! A scan as its servers answer it: page by page and region by region. Each region is opened wherever that is quickest.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seiwal_wire::region::Region;
use seiwal_wire::{Class, pb};
use tokio::time::Instant;

use crate::cursor::{Cursor, Page};
use crate::hedge::Kind;
use crate::part::Part;
use crate::regions::{Location, Replica};
use crate::retry::{Attempts, Failure};
use crate::{Error, Result, Table};

/// A page is not worth giving up on as soon as a get: the next attempt has to open a scanner first.
const EXTRA_PATIENCE: Duration = Duration::from_secs(4);

pub struct Pages {
    table: Table,
    /// From the start of the open region, or of the next one. `None` at the end.
    left: Option<pb::Scan>,
    open: Option<(Cursor, Arc<Location>)>,
}

pub enum Break {
    /// The scanner was lost within a region. A new scan can go on behind the last row.
    Lost(String),
    Failed(Error),
}

impl Pages {
    pub fn new(table: Table, mut scan: pb::Scan) -> Self {
        // Clients older than the flag ask for a single row by giving it as both ends.
        scan.include_stop = Some(scan.include_stop.unwrap_or(scan.start == scan.stop) && !scan.stop().is_empty());
        Self { table, left: Some(scan).filter(|scan| !is_empty(scan)), open: None }
    }

    pub fn is_done(&self) -> bool {
        self.left.is_none()
    }

    /// Keeps the open scanner from expiring. If that fails, the next page shows it.
    pub async fn renew(&mut self, deadline: Instant) {
        if let Some((cursor, _)) = &mut self.open {
            let _ = cursor
                .page(&pb::ScanCall { renew: Some(true), results: Some(0), ..Default::default() }, deadline)
                .await;
        }
    }

    /// The next page, which may be empty. `ask` says how much is wanted, and in what form.
    pub async fn next(&mut self, ask: &pb::ScanCall, deadline: Instant) -> Result<Page, Break> {
        let Some(scan) = &self.left else { return Ok(Page::default()) };
        let page = match &mut self.open {
            Some((cursor, _)) => {
                let limit = page_limit(ask, &Attempts::new(deadline));
                cursor
                    .page(ask, limit)
                    .await
                    .map_err(|failure| reopening_helps(failure).into_cause().map_or_else(Break::Failed, Break::Lost))?
            }
            None => {
                let open = |at: usize| self.table.parts[at].open(scan.clone(), ask, deadline);
                let (cursor, location, page) =
                    self.table.client.first_answer(Kind::Scan, open).await.map_err(Break::Failed)?;
                self.open = Some((cursor, location));
                page
            }
        };
        if let Some((_, location)) = self.open.take_if(|_| page.is_last()) {
            let goes_on = page.reply.more != Some(false);
            self.left = self.left.take().filter(|_| goes_on).and_then(|scan| beyond(scan, &location.region));
        }
        Ok(page)
    }
}

impl Part {
    /// Opens a scanner on the region in which `scan` starts.
    async fn open(
        self: &Arc<Self>,
        scan: pb::Scan,
        ask: &pb::ScanCall,
        deadline: Instant,
    ) -> Result<(Cursor, Arc<Location>, Page)> {
        let (mut attempts, mut is_first) = (Attempts::new(deadline), true);
        loop {
            match self.try_open(scan.clone(), ask, &attempts, std::mem::take(&mut is_first)).await {
                Ok(opened) => return Ok(opened),
                Err(failure) => attempts.after(reopening_helps(failure)).await?,
            }
        }
    }

    async fn try_open(
        self: &Arc<Self>,
        mut scan: pb::Scan,
        ask: &pb::ScanCall,
        attempts: &Attempts,
        is_first: bool,
    ) -> Result<(Cursor, Arc<Location>, Page), Failure> {
        let identity = self.cluster.identity(attempts.limit()).await?;
        let is_any = self.adapt(identity, None, &mut scan.consistency, &mut scan.attributes)?;
        let map = self.map(is_any && is_first, attempts.limit()).await?;
        let opened = async {
            let is_from_above = scan.reversed() && (scan.start().is_empty() || !scan.include_start());
            let location = if is_from_above { map.preceding(scan.start()) } else { map.holding(scan.start()) }?;
            let (limit, scan) = (page_limit(ask, attempts), &scan);
            let open = |replica: &Replica| {
                let mut cursor = Cursor::new(replica.server.clone(), replica.name.clone(), scan.clone());
                async move { cursor.page(ask, limit).await.map(|page| (cursor, location.clone(), page)) }
            };
            if is_any {
                self.ask_any(Kind::Scan, location, open, Failure::is_final).await
            } else {
                open(&location.replicas[0]).await
            }
        };
        opened.await.inspect_err(|_| self.regions.distrust(&map))
    }
}

/// Without heartbeats, a server that is busy filtering cannot be told from one that is frozen.
fn page_limit(ask: &pb::ScanCall, attempts: &Attempts) -> Instant {
    let has_heartbeats = ask.takes_heartbeats() && ask.takes_partials();
    if has_heartbeats { attempts.deadline.min(attempts.limit() + EXTRA_PATIENCE) } else { attempts.deadline }
}

fn reopening_helps(failure: Failure) -> Failure {
    match failure {
        Failure::Answered(lost)
            if [Class::UnknownScanner, Class::ScannerReset, Class::OutOfOrderScan].contains(&lost.class) =>
        {
            Failure::NotSent(lost.text)
        }
        other => other,
    }
}

fn is_empty(scan: &pb::Scan) -> bool {
    let (start, stop) = (scan.start(), scan.stop());
    let is_past = if scan.reversed() { start < stop } else { start > stop };
    !start.is_empty()
        && !stop.is_empty()
        && (is_past || (start == stop && !(scan.include_start() && scan.include_stop())))
}

/// What is left of a scan once it has returned `row`.
pub(crate) fn past(scan: &pb::Scan, row: &[u8]) -> pb::Scan {
    pb::Scan { start: Some(Bytes::copy_from_slice(row)), include_start: Some(false), ..scan.clone() }
}

fn beyond(scan: pb::Scan, region: &Region) -> Option<pb::Scan> {
    let edge = Some(if scan.reversed() { &region.start } else { &region.end }).filter(|edge| !edge.is_empty())?;
    Some(pb::Scan { start: Some(edge.clone()), include_start: Some(!scan.reversed()), ..scan })
        .filter(|scan| !is_empty(scan))
}
