//! Scans, page by page and region by region. After a failure a scan goes on behind the last whole row that it had.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, pb};
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::client::Shared;
use crate::regions::{Location, Map};
use crate::retry::Failure;
use crate::table::SERVICE;
use crate::{Result, Row, Scan, Table};

const PAGE_BYTES: u64 = 2 << 20;

/// The rows of a scan, fetched about 2 MiB at a time as they are asked for. It ends after an error.
#[must_use = "a scan does nothing until it is polled"]
pub struct Rows(BoxStream<'static, Result<Row>>);

impl Stream for Rows {
    type Item = Result<Row>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        self.0.poll_next_unpin(context)
    }
}

impl Rows {
    pub(crate) fn new(table: Table, scan: Scan) -> Self {
        let pages = stream::try_unfold(Scanner { table, left: Some(scan), open: None }, |mut scanner| async {
            Ok(scanner.page().await?.map(|rows| (stream::iter(rows).map(Ok), scanner))) as Result<_>
        });
        Self(pages.try_flatten().fuse().boxed())
    }
}

struct Scanner {
    table: Table,
    /// What has yet to be read.
    left: Option<Scan>,
    open: Option<(Cursor, Arc<Location>, Arc<Map>)>,
}

impl Scanner {
    async fn page(&mut self) -> Result<Option<Vec<Row>>> {
        let Some(scan) = self.left.take().filter(|scan| !scan.is_empty()) else { return Ok(None) };
        let mut attempts = self.table.client.attempts();
        loop {
            // A page is not worth giving up on soon: the next attempt has to open a scanner first.
            let limit = attempts.deadline.min(attempts.limit() + Duration::from_secs(4));
            match self.attempt(&scan, limit).await {
                Ok(rows) => return Ok(Some(rows)),
                Err(failure) => {
                    self.open.take().inspect(|(.., map)| self.table.regions.distrust(map));
                    attempts.after(reopening_helps(failure)).await?;
                }
            }
        }
    }

    async fn attempt(&mut self, scan: &Scan, limit: Instant) -> Result<Vec<Row>, Failure> {
        let (shared, regions) = (&self.table.client.shared, &self.table.regions);
        let (cursor, location, _) = match &mut self.open {
            Some(open) => open,
            None => {
                let (map, message) = (regions.map(shared, limit).await?, scan.message());
                let is_from_above = message.reversed() && (message.start().is_empty() || !message.include_start());
                let found = if is_from_above { map.preceding(message.start()) } else { map.holding(message.start()) };
                let location = found.inspect_err(|_| regions.distrust(&map))?.clone();
                let cursor = Cursor::new(shared, location.address.clone(), location.name.clone(), message);
                self.open.insert((cursor, location, map))
            }
        };
        let mut rows = cursor.page(scan.limit, limit).await?;
        rows.truncate(scan.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX)));
        let mut left = rows.last().map_or_else(|| scan.clone(), |row| scan.clone().past(&row.key));
        left.limit = left.limit.map(|limit| limit - rows.len() as u64);
        self.left = match cursor.end {
            None => Some(left),
            Some(End::Region) => left.beyond(&location.region.start, &location.region.end),
            Some(End::Scan) => None,
        };
        self.open.take_if(|(cursor, ..)| cursor.is_done());
        Ok(rows)
    }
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

#[derive(Clone, Copy)]
enum End {
    Region,
    Scan,
}

/// A scanner on one server. It is of no use after a failure. Dropping it closes it.
pub(crate) struct Cursor {
    shared: Arc<Shared>,
    address: String,
    next: pb::ScanCall,
    /// The start of a row whose rest is to come.
    partial: Option<Row>,
    end: Option<End>,
}

impl Cursor {
    pub(crate) fn new(shared: &Arc<Shared>, address: String, region: pb::RegionRef, scan: pb::Scan) -> Self {
        let next = pb::ScanCall {
            region: Some(region),
            scan: Some(pb::Scan { max_bytes: Some(PAGE_BYTES), ..scan }),
            results: Some(i32::MAX as u32),
            takes_partials: Some(true),
            takes_heartbeats: Some(true),
            ..Default::default()
        };
        Self { shared: shared.clone(), address, next, partial: None, end: None }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.end.is_some()
    }

    /// The next whole rows, perhaps none.
    pub(crate) async fn page(&mut self, rows_left: Option<u64>, limit: Instant) -> Result<Vec<Row>, Failure> {
        self.next.row_limit = rows_left.filter(|&rows| rows <= i32::MAX as u64).map(|rows| rows as u32);
        let mut payload = self.shared.call(&self.address, SERVICE, "Scan", Payload::of(&self.next), limit).await?;
        let reply: pb::ScanReply = payload.decode()?;
        let sequence = Some(self.next.sequence.map_or(0, |sequence| sequence + 1));
        self.next = pb::ScanCall { region: None, scan: None, scanner: reply.scanner, sequence, ..self.next.clone() };
        self.end = match (reply.more, reply.more_in_region) {
            (Some(false), _) => Some(End::Scan),
            (_, Some(false)) => Some(End::Region),
            _ => None,
        };

        let mut rows = Vec::with_capacity(reply.cell_counts.len());
        for (index, &count) in reply.cell_counts.iter().enumerate() {
            let mut piece = Row::take(&mut payload.cells, count)?;
            // A piece that may have a rest turns out to have none when another row follows.
            rows.extend(self.partial.take_if(|row| row.key != piece.key));
            self.partial
                .get_or_insert_with(|| Row { key: piece.key.clone(), cells: Vec::new() })
                .cells
                .append(&mut piece.cells);
            rows.extend(self.partial.take_if(|_| reply.partial_flags.get(index) != Some(&true)));
        }
        let is_done = self.is_done();
        rows.extend(self.partial.take_if(|_| is_done));
        Ok(rows)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let (Some(scanner), None, Ok(runtime)) = (self.next.scanner, self.end, Handle::try_current()) else { return };
        let close = Payload::of(&pb::ScanCall { scanner: Some(scanner), close: Some(true), ..Default::default() });
        let (shared, address) = (self.shared.clone(), std::mem::take(&mut self.address));
        // If this fails, the server drops the scanner when its lease ends.
        let limit = Instant::now() + Duration::from_secs(5);
        runtime.spawn(async move { shared.call(&address, SERVICE, "Scan", close, limit).await.is_ok() });
    }
}
