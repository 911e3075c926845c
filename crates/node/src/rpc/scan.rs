//! The Scan call, which opens a scanner on one region, reads its next page, renews it or closes it.

use bytes::Bytes;
use seiwal_model::page::{End, Limits, Sink};
use seiwal_model::row::Row;
use seiwal_wire::cells::Results;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

use super::meta::{self, MetaScanner};
use super::{Call, Peer, Reply};
use crate::fault::read_exception;
use crate::runtime::{clock_ms, offload};

const DEFAULT_REPLY_BYTES: u64 = 2 << 20;
const MOST_REPLY_BYTES: u64 = 100 << 20;

enum Rows {
    Meta(MetaScanner),
    Table(seiwal_store::Scanner),
}

pub(super) struct Scanner {
    rows: Rows,
    region: pb::RegionRef,
    reply_bytes: usize,
    wants_cursor: bool,
    /// The number that the next call must carry, if it carries one.
    sequence: u64,
}

pub(super) async fn scan(call: &Call<'_>) -> Reply {
    let request: pb::ScanCall = call.payload.decode()?;
    let scanners = &call.node.scanners;
    let results = request.results.unwrap_or(u32::from(!request.close()));
    let (id, mut scanner) = match request.scanner {
        None => (scanners.new_id()?, open(call, &request).await?),
        Some(id) if request.close() && results == 0 => {
            drop(scanners.take(id));
            return Ok(Payload::of(&pb::ScanReply { scanner: Some(id), more: Some(false), ..Default::default() }));
        }
        Some(id) => (id, scanners.take(id)?),
    };
    if let Some(sequence) = request.sequence {
        if sequence != scanner.sequence {
            let text = format!("scanner {id} expected call {}, not {sequence}", scanner.sequence);
            return Err(Class::OutOfOrderScan.because(text));
        }
        scanner.sequence += 1;
    }
    if !meta::is_meta(&scanner.region) {
        call.node.routes.load().find(&scanner.region)?;
    }
    let lease_ms = Some(scanners.lease.as_millis() as u32);
    let reply = pb::ScanReply {
        scanner: Some(id),
        lease_ms,
        more: Some(true),
        more_in_region: Some(true),
        ..Default::default()
    };
    if request.renew() || results == 0 {
        scanners.put(id, scanner);
        return Ok(Payload::of(&reply));
    }

    let now = Instant::now();
    let can_pause = request.takes_heartbeats() && request.takes_partials();
    let pause_at = can_pause.then(|| now + scanners.lease.min(call.deadline.saturating_duration_since(now)) / 2);
    let page =
        Page { reply, results: Results::new(call.peer.uses_cell_blocks), peer: call.peer, pause_at, rows_seen: 0 };
    let limits = Limits {
        results: results as usize,
        rows: request.row_limit.filter(|&rows| rows > 0).map_or(usize::MAX, |rows| rows as usize),
        bytes: scanner.reply_bytes,
        cut_rows: request.takes_partials(),
    };
    let is_meta = matches!(scanner.rows, Rows::Meta(_));
    let read = move || page.read(scanner, limits);
    let (payload, scanner) = if is_meta { read() } else { offload(read).await }?;
    if let Some(scanner) = scanner.filter(|_| !request.close()) {
        scanners.put(id, scanner);
    }
    Ok(payload)
}

async fn open(call: &Call<'_>, request: &pb::ScanCall) -> Result<Box<Scanner>, Exception> {
    let (Some(region), Some(scan)) = (&request.region, &request.scan) else {
        return Err(Exception::invalid("a Scan call needs a scanner's id, or a region and a scan"));
    };
    let rows = if meta::is_meta(region) {
        Rows::Meta(call.node.routes.load().meta.scan(scan)?)
    } else {
        let route = call.node.routes.load().find(region)?.clone();
        let (mut range, query) = (scan.range(), scan.query()?);
        range.clamp(&route.region.start, &route.region.end);
        let store = route.shard.readable(call.deadline).await?;
        Rows::Table(store.scan(range, query, scan.batch.map(|cells| cells as usize)).map_err(read_exception)?)
    };
    let reply_bytes =
        scan.max_bytes.filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_REPLY_BYTES).min(MOST_REPLY_BYTES) as usize;
    Ok(Box::new(Scanner { rows, region: region.clone(), reply_bytes, wants_cursor: scan.wants_cursor(), sequence: 0 }))
}

struct Page {
    reply: pb::ScanReply,
    results: Results,
    peer: Peer,
    /// When to send a heartbeat, if the client takes them.
    pause_at: Option<Instant>,
    rows_seen: u32,
}

impl Sink for Page {
    fn result(&mut self, row: &Row, cells: usize) {
        let (result, is_partial) = (self.results.add(row, cells), cells < row.len());
        if self.peer.uses_cell_blocks {
            self.reply.cell_counts.push(cells as u32);
            self.reply.partial_flags.push(is_partial);
        } else {
            self.reply.rows.push(pb::Row { partial: Some(is_partial), ..result });
        }
    }

    fn is_out_of_time(&mut self) -> bool {
        self.rows_seen = self.rows_seen.wrapping_add(1);
        self.rows_seen.is_multiple_of(8) && self.pause_at.is_some_and(|pause_at| Instant::now() >= pause_at)
    }
}

impl Page {
    /// Returns the reply, and the scanner unless it has ended.
    fn read(mut self, mut scanner: Box<Scanner>, limits: Limits) -> Result<(Payload, Option<Box<Scanner>>), Exception> {
        let (end, last_row) = match &mut scanner.rows {
            Rows::Meta(rows) => (rows.page(limits, &mut self)?, rows.last_row()),
            Rows::Table(rows) => {
                let end =
                    rows.page(limits, clock_ms(), &mut self).map_err(|error| self.failure(read_exception(error)))?;
                (end, rows.last_row())
            }
        };
        // `more` is about the whole scan, across regions. A filter ends that only with a reply that has no rows.
        let is_empty = self.results.bytes() == 0;
        self.reply.more = Some(end != End::RowLimit && !(end == End::FilterDone && is_empty));
        let goes_on = matches!(end, End::Full | End::OutOfTime);
        self.reply.more_in_region = Some(goes_on);
        if end == End::OutOfTime {
            // Without this flag the sync client would take an empty reply for the end of the region.
            self.reply.heartbeat = Some(true);
            let cursor = || pb::scan_reply::Cursor { row: Some(Bytes::copy_from_slice(last_row)) };
            self.reply.cursor = scanner.wants_cursor.then(cursor);
        }
        Ok((Payload::new(&self.reply, self.results.into_block()), goes_on.then_some(scanner)))
    }

    /// The scanner is lost, so a client that is to try again must open a new one.
    fn failure(&self, exception: Exception) -> Exception {
        match (exception.class.is_retried(), self.peer.has_version) {
            (false, _) => exception,
            (true, true) => Class::ScannerReset.because(exception.text),
            (true, false) => Class::UnknownScanner.because(exception.text),
        }
    }
}
