//! The reply to one Scan call.

use std::time::Duration;

use bytes::Bytes;
use seiwal_model::page::{End, Limits, Sink};
use seiwal_model::row::Row;
use seiwal_wire::cells::{self, Results};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::scan_reply::Counts;
use seiwal_wire::pb::scan_reply::counts::Count;
use seiwal_wire::{Class, Exception, pb};
use tokio::time::Instant;

use crate::{Caller, Request};

const DEFAULT_REPLY_BYTES: u64 = 2 << 20;
const MOST_REPLY_BYTES: u64 = 100 << 20;

/// What holds for all of a scanner's replies.
pub struct Terms {
    is_stale: bool,
    reply_bytes: usize,
    wants_cursor: bool,
    /// The number that the next call must carry, if it carries one.
    sequence: u64,
}

impl Terms {
    pub fn new(scan: &pb::Scan, is_stale: bool) -> Self {
        let bytes = scan.max_bytes.filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_REPLY_BYTES).min(MOST_REPLY_BYTES);
        Self { is_stale, reply_bytes: bytes as usize, wants_cursor: scan.wants_cursor(), sequence: 0 }
    }

    /// Starts the reply to the scanner's next call.
    pub fn page(
        &mut self,
        request: &Request,
        call: &pb::ScanCall,
        id: u64,
        lease: Duration,
    ) -> Result<Page, Exception> {
        if let Some(sequence) = call.sequence {
            if sequence != self.sequence {
                let text = format!("scanner {id} expected call {}, not {sequence}", self.sequence);
                return Err(Class::OutOfOrderScan.because(text));
            }
            self.sequence += 1;
        }
        let reply = pb::ScanReply {
            scanner: Some(id),
            lease_ms: Some(lease.as_millis() as u32),
            more: Some(true),
            more_in_region: Some(true),
            stale: self.is_stale.then_some(true),
            ..Default::default()
        };
        let limits = Limits {
            results: if call.renew() { 0 } else { call.results.unwrap_or(u32::from(!call.close())) as usize },
            rows: call.row_limit.filter(|&rows| rows > 0).map_or(usize::MAX, |rows| rows as usize),
            bytes: self.reply_bytes,
            cut_rows: call.takes_partials(),
        };
        let (now, caller) = (Instant::now(), request.caller);
        let can_pause = call.takes_heartbeats() && call.takes_partials();
        let pause_at = can_pause.then(|| now + lease.min(request.deadline.saturating_duration_since(now)) / 2);
        let (results, wants_cursor) = (Results::new(caller.uses_cell_blocks), self.wants_cursor);
        let (counts, wants_counts) = ([0; 2], call.wants_counts());
        Ok(Page { limits, reply, results, caller, wants_cursor, pause_at, rows_seen: 0, counts, wants_counts })
    }
}

pub struct Page {
    pub limits: Limits,
    reply: pb::ScanReply,
    results: Results,
    caller: Caller,
    wants_cursor: bool,
    /// When to send a heartbeat, if the client takes them.
    pause_at: Option<Instant>,
    rows_seen: u32,
    /// The rows read and those of them left out.
    counts: [i64; 2],
    wants_counts: bool,
}

impl Sink for Page {
    fn result(&mut self, row: &Row, cells: usize) {
        if self.results.bytes() == 0 {
            // Rows tend to be alike, and a block that grows is copied.
            let (Limits { results, rows, bytes, .. }, size) = (self.limits, row.first(cells).len());
            let expected = (size + size / 8).saturating_mul(results.min(rows));
            self.results.reserve(expected.min(bytes.min(DEFAULT_REPLY_BYTES as usize) + 2 * size.min(bytes)));
        }
        let (result, is_partial) = (self.results.add(row, cells), cells < row.len());
        if self.caller.uses_cell_blocks {
            self.reply.cell_counts.push(cells as u32);
            self.reply.partial_flags.push(is_partial);
        } else {
            self.reply.rows.push(pb::Row { partial: Some(is_partial), stale: self.reply.stale, ..result });
        }
    }

    fn count_row(&mut self, is_filtered: bool) {
        self.counts = [self.counts[0] + 1, self.counts[1] + i64::from(is_filtered)];
    }

    fn is_out_of_time(&mut self) -> bool {
        self.rows_seen = self.rows_seen.wrapping_add(1);
        self.rows_seen.is_multiple_of(8) && self.is_heartbeat_due()
    }
}

impl Page {
    pub fn rows_read(&self) -> u64 {
        self.counts[0] as u64
    }

    pub fn is_heartbeat_due(&self) -> bool {
        self.pause_at.is_some_and(|pause_at| Instant::now() >= pause_at)
    }

    /// The whole reply, if the call asks for no rows and only keeps the scanner open.
    pub fn renewal(&self) -> Option<Payload> {
        (self.limits.results == 0).then(|| Payload::of(&self.reply))
    }

    /// Returns the reply, and whether the scanner goes on.
    pub fn finish(mut self, end: End, last_row: &[u8]) -> (Payload, bool) {
        // `more` is about the whole scan, across regions. A filter ends that only with a reply that has no rows.
        let is_empty = self.results.bytes() == 0;
        self.reply.more = Some(end != End::RowLimit && !(end == End::FilterDone && is_empty));
        let goes_on = matches!(end, End::Full | End::OutOfTime);
        self.reply.more_in_region = Some(goes_on);
        if end == End::OutOfTime {
            // Without this flag the sync client would take an empty reply for the end of the region.
            self.reply.heartbeat = Some(true);
            let cursor = || pb::scan_reply::Cursor { row: Some(Bytes::copy_from_slice(last_row)) };
            self.reply.cursor = self.wants_cursor.then(cursor);
        }
        self.reply.counts = self.wants_counts.then(|| {
            let count = |(name, value): (&str, _)| Count { name: Some(name.to_owned()), value: Some(value) };
            Counts { counts: ["ROWS_SCANNED", "ROWS_FILTERED"].into_iter().zip(self.counts).map(count).collect() }
        });
        (Payload::new(&self.reply, self.results.into_block()), goes_on)
    }

    /// Makes another server's reply this scanner's.
    pub fn pass_on(self, mut reply: pb::ScanReply, mut block: Bytes) -> Result<Payload, Exception> {
        (reply.scanner, reply.lease_ms) = (self.reply.scanner, self.reply.lease_ms);
        if !self.caller.uses_cell_blocks {
            let mut flags = std::mem::take(&mut reply.partial_flags).into_iter();
            for count in std::mem::take(&mut reply.cell_counts) {
                let share = cells::take(&mut block, count)?;
                let found = cells::read(&share).collect::<Result<Vec<_>, _>>()?;
                let row = cells::inline(found.into_iter().map(|found| found.cell));
                reply.rows.push(pb::Row { partial: flags.next(), stale: reply.stale, ..row });
            }
        }
        Ok(Payload { cells: block, ..Payload::of(&reply) })
    }

    /// The scanner is lost, so a client that is to try again must open a new one.
    pub fn failure(&self, exception: Exception) -> Exception {
        match (exception.class.is_retried(), self.caller.has_version) {
            (false, _) => exception,
            (true, true) => Class::ScannerReset.because(exception.text),
            (true, false) => Class::UnknownScanner.because(exception.text),
        }
    }
}
