//! The Scan call, which opens a scanner on one region, reads its next page, renews it or closes it.

use std::sync::Arc;

use bytes::Bytes;
use seiwal_model::page::{End, Limits, Sink};
use seiwal_model::row::Row;
use seiwal_wire::cells::Results;
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

use super::meta::{self, MetaScanner};
use super::source::Source;
use super::{Call, Caller, Reply};
use crate::dispatch::is_miss;
use crate::fault::read_exception;
use crate::peers::Peer;
use crate::runtime::offload;

const DEFAULT_REPLY_BYTES: u64 = 2 << 20;
const MOST_REPLY_BYTES: u64 = 100 << 20;

enum Rows {
    Meta(MetaScanner),
    Table(seiwal_store::Scanner),
}

/// A scanner between calls.
pub(super) enum Open {
    Here(Box<Scanner>),
    /// It has the same id there.
    At(Arc<Peer>),
}

pub(super) struct Scanner {
    rows: Rows,
    is_stale: bool,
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
        None => match (scanners.new_id()?, open(call, &request).await?) {
            (id, Opened::Here(scanner)) => (id, scanner),
            (_, Opened::Answered(reply)) => return Ok(reply),
        },
        Some(id) if request.close() && results == 0 => {
            if let Ok(Open::At(peer)) = scanners.take(id) {
                let _ = relay(call, &request, peer).await;
            }
            return Ok(Payload::of(&pb::ScanReply { scanner: Some(id), more: Some(false), ..Default::default() }));
        }
        Some(id) => match scanners.take(id)? {
            Open::Here(scanner) => (id, scanner),
            Open::At(peer) => return relay(call, &request, peer).await,
        },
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
        stale: scanner.is_stale.then_some(true),
        ..Default::default()
    };
    if request.renew() || results == 0 {
        scanners.put(id, Open::Here(scanner));
        return Ok(Payload::of(&reply));
    }

    let now = Instant::now();
    let can_pause = request.takes_heartbeats() && request.takes_partials();
    let pause_at = can_pause.then(|| now + scanners.lease.min(call.deadline.saturating_duration_since(now)) / 2);
    let page = Page {
        reply,
        results: Results::new(call.caller.uses_cell_blocks),
        caller: call.caller,
        pause_at,
        rows_seen: 0,
    };
    let limits = Limits {
        results: results as usize,
        rows: request.row_limit.filter(|&rows| rows > 0).map_or(usize::MAX, |rows| rows as usize),
        bytes: scanner.reply_bytes,
        cut_rows: request.takes_partials(),
    };
    let is_meta = matches!(scanner.rows, Rows::Meta(_));
    let clock_ms = call.node.context.peers.clock_ms();
    let read = move || page.read(scanner, limits, clock_ms);
    let (payload, scanner) = if is_meta { read() } else { offload(read).await }?;
    if let Some(scanner) = scanner.filter(|_| !request.close()) {
        scanners.put(id, Open::Here(scanner));
    }
    Ok(payload)
}

enum Opened {
    Here(Box<Scanner>),
    /// By another node.
    Answered(Payload),
}

async fn open(call: &Call<'_>, request: &pb::ScanCall) -> Result<Opened, Exception> {
    let (Some(region), Some(scan)) = (&request.region, &request.scan) else {
        return Err(Exception::invalid("a Scan call needs a scanner's id, or a region and a scan"));
    };
    let reply_bytes =
        scan.max_bytes.filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_REPLY_BYTES).min(MOST_REPLY_BYTES) as usize;
    let here = |rows, is_stale| {
        let (region, wants_cursor) = (region.clone(), scan.wants_cursor());
        Opened::Here(Box::new(Scanner { rows, is_stale, region, reply_bytes, wants_cursor, sequence: 0 }))
    };
    if meta::is_meta(region) {
        return Ok(here(Rows::Meta(call.node.routes.load().meta.scan(scan)?), false));
    }
    let route = call.node.routes.load().find(region)?.clone();
    call.redirect(&route)?;
    let mut sources = call.sources(&route, scan.consistency());
    loop {
        let opened = match sources.next().await? {
            Source::Here(view) => {
                let (mut range, query) = (scan.range(), scan.query()?);
                range.clamp(&route.region.start, &route.region.end);
                let rows =
                    view.store.scan(range, query, scan.batch.map(|cells| cells as usize)).map_err(read_exception)?;
                view.confirm().map(|()| here(Rows::Table(rows), view.is_stale())).map_err(Exception::from)
            }
            Source::At(peer) => relay(call, request, peer).await.map(Opened::Answered),
        };
        if !is_miss(&opened) {
            return opened;
        }
    }
}

/// Passes the call on as it is, and remembers where the scanner is if that stays open.
async fn relay(call: &Call<'_>, request: &pb::ScanCall, peer: Arc<Peer>) -> Reply {
    let payload = peer.call("Scan", call.payload.clone(), call.caller.uses_cell_blocks, call.deadline).await?;
    let reply: pb::ScanReply = payload.decode()?;
    if reply.more_in_region() && !request.close() {
        call.node.scanners.put(reply.scanner(), Open::At(peer));
    }
    Ok(payload)
}

struct Page {
    reply: pb::ScanReply,
    results: Results,
    caller: Caller,
    /// When to send a heartbeat, if the client takes them.
    pause_at: Option<Instant>,
    rows_seen: u32,
}

impl Sink for Page {
    fn result(&mut self, row: &Row, cells: usize) {
        let (result, is_partial) = (self.results.add(row, cells), cells < row.len());
        if self.caller.uses_cell_blocks {
            self.reply.cell_counts.push(cells as u32);
            self.reply.partial_flags.push(is_partial);
        } else {
            self.reply.rows.push(pb::Row { partial: Some(is_partial), stale: self.reply.stale, ..result });
        }
    }

    fn is_out_of_time(&mut self) -> bool {
        self.rows_seen = self.rows_seen.wrapping_add(1);
        self.rows_seen.is_multiple_of(8) && self.pause_at.is_some_and(|pause_at| Instant::now() >= pause_at)
    }
}

impl Page {
    /// Returns the reply, and the scanner unless it has ended.
    fn read(
        mut self,
        mut scanner: Box<Scanner>,
        limits: Limits,
        clock_ms: u64,
    ) -> Result<(Payload, Option<Box<Scanner>>), Exception> {
        let (end, last_row) = match &mut scanner.rows {
            Rows::Meta(rows) => (rows.page(limits, &mut self)?, rows.last_row()),
            Rows::Table(rows) => {
                let end =
                    rows.page(limits, clock_ms, &mut self).map_err(|error| self.failure(read_exception(error)))?;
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
        match (exception.class.is_retried(), self.caller.has_version) {
            (false, _) => exception,
            (true, true) => Class::ScannerReset.because(exception.text),
            (true, false) => Class::UnknownScanner.because(exception.text),
        }
    }
}
