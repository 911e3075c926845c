//! A scan of a region that spans several shards. It scans the region's pieces in turn, and hides their ends.

use std::collections::VecDeque;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use seiwal_door::{Request, Terms};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;

use super::scan::{Open, scan};
use super::{Call, Reply};

pub(crate) struct Chain {
    scan: pb::Scan,
    terms: Terms,
    /// Those that have yet to be opened.
    pieces: VecDeque<pb::RegionRef>,
    /// The scanner of the current one.
    inner: Option<u64>,
}

impl Chain {
    /// `None` unless the region has pieces.
    pub(super) fn new(call: &Call<'_>, region: &pb::RegionRef, scan: &pb::Scan) -> Option<Box<Self>> {
        let routes = call.node.routes.load();
        let route = routes.find(region).ok().filter(|route| route.has_pieces())?;
        let (first, last) = if scan.reversed() { (scan.stop(), scan.start()) } else { (scan.start(), scan.stop()) };
        let low = &route.at(first.max(&route.region.start)).region.start;
        let is_wanted = |start: &[u8]| start == low || (start > low && (last.is_empty() || start <= last));
        let wanted = route.pieces().filter(|piece| is_wanted(&piece.region.start));
        let names = wanted.map(|piece| pb::RegionRef::named(piece.name.clone()));
        let pieces = if scan.reversed() { names.rev().collect() } else { names.collect() };
        Some(Box::new(Self { scan: scan.clone(), terms: Terms::new(scan, false), pieces, inner: None }))
    }

    pub(super) async fn answer(mut self: Box<Self>, call: &Call<'_>, request: &pb::ScanCall, id: u64) -> Reply {
        self.terms.page(call, request, id, call.node.scanners.lease)?;
        loop {
            let region = if self.inner.is_none() { self.pieces.pop_front() } else { None };
            let scan = region.as_ref().map(|_| self.scan.clone());
            let payload =
                ask(call, &pb::ScanCall { region, scan, scanner: self.inner, sequence: None, ..*request }).await?;
            let mut reply: pb::ScanReply = payload.decode()?;
            self.inner = reply.scanner.filter(|_| reply.more_in_region());
            let has_next = self.inner.is_none() && reply.more() && !self.pieces.is_empty();
            // An empty reply would pass for the end of the region.
            if has_next && reply.cell_counts.is_empty() && reply.rows.is_empty() {
                continue;
            }
            (reply.scanner, reply.more_in_region) = (Some(id), Some(has_next || self.inner.is_some()));
            if reply.more_in_region() && !request.close() {
                call.node.scanners.put(call, id, Open::Chain(self));
            }
            return Ok(Payload { cells: payload.cells, ..Payload::of(&reply) });
        }
    }

    pub(super) async fn close(self, call: &Call<'_>) {
        if self.inner.is_some() {
            let _ = ask(call, &pb::ScanCall { scanner: self.inner, close: Some(true), ..Default::default() }).await;
        }
    }
}

fn ask<'c>(call: &Call<'c>, inner: &pb::ScanCall) -> BoxFuture<'c, Reply> {
    let (request, node, detours) =
        (Request { payload: Payload::of(inner), ..call.request.clone() }, call.node, call.detours);
    async move { scan(&Call { node, detours, request: &request }).await }.boxed()
}
