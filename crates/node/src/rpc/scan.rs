//! The Scan call, which opens a scanner on one region, reads its next page, renews it or closes it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use seiwal_door::meta::MetaScanner;
use seiwal_door::{Page, Subject, Terms};
use seiwal_model::page::End;
use seiwal_store::Tier;
use seiwal_wire::frame::Payload;
use seiwal_wire::level::Freshness;
use seiwal_wire::region::BY_SHARD;
use seiwal_wire::{Exception, attribute, pb};

use super::chain::Chain;
use super::source::Source;
use super::{Call, Reply};
use crate::dispatch::is_miss;
use crate::fault::read_exception;
use crate::peers::Peer;
use crate::runtime::offload;

enum Rows {
    Meta(MetaScanner),
    Table(seiwal_store::Scanner),
}

/// A scanner between calls.
pub(crate) enum Open {
    Here(Box<Scanner>),
    /// It has the same id there.
    At(Arc<Peer>),
    Chain(Box<Chain>),
}

pub(crate) struct Scanner {
    rows: Rows,
    region: pb::RegionRef,
    terms: Terms,
}

pub(super) async fn scan(call: &Call<'_>) -> Reply {
    let request: pb::ScanCall = call.payload.decode()?;
    let scanners = &call.node.scanners;
    let (id, mut scanner) = match scanners.find(call, &request)? {
        Subject::New { id, region, scan } if let Some(chain) = Chain::new(call, region, scan) => {
            return chain.answer(call, &request, id).await;
        }
        Subject::Open(id, Open::Chain(chain)) => return chain.answer(call, &request, id).await,
        Subject::New { id, region, scan } => match open(call, &request, region, scan).await? {
            Opened::Here(scanner) => (id, scanner),
            Opened::Answered(reply) => return Ok(reply),
        },
        Subject::Open(id, Open::Here(scanner)) => (id, scanner),
        Subject::Open(_, Open::At(peer)) => return relay(call, &request, peer).await,
        Subject::Closed(open, reply) => {
            match open {
                Some(Open::At(peer)) => drop(relay(call, &request, peer).await),
                Some(Open::Chain(chain)) => chain.close(call).await,
                _ => {}
            }
            return Ok(reply);
        }
    };
    let mut page = scanner.terms.page(call, &request, id, scanners.lease)?;
    let is_meta = scanner.region.is_meta();
    let counts = if is_meta { Arc::default() } else { call.node.routes.load().find(&scanner.region)?.counts.clone() };
    if let Some(reply) = page.renewal() {
        scanners.put(call, id, Open::Here(scanner));
        return Ok(reply);
    }
    let clock_ms = call.node.context.peers.clock_ms();
    let mut end = scanner.read(&mut page, clock_ms, Tier::Memory);
    if matches!(end, Err(seiwal_store::Error::NotInMemory)) {
        (end, page, scanner) = offload(move || (scanner.read(&mut page, clock_ms, Tier::Disk), page, scanner)).await;
    }
    let end = end.map_err(|error| page.failure(read_exception(error)))?;
    counts.reads.fetch_add(page.rows_read(), Ordering::Relaxed);
    let (payload, goes_on) = page.finish(end, scanner.last_row());
    if goes_on && !request.close() {
        scanners.put(call, id, Open::Here(scanner));
    }
    Ok(payload)
}

enum Opened {
    Here(Box<Scanner>),
    /// By another node.
    Answered(Payload),
}

async fn open(
    call: &Call<'_>,
    request: &pb::ScanCall,
    region: &pb::RegionRef,
    scan: &pb::Scan,
) -> Result<Opened, Exception> {
    let here = |rows, is_stale| {
        Opened::Here(Box::new(Scanner { rows, region: region.clone(), terms: Terms::new(scan, is_stale) }))
    };
    if region.is_meta() {
        let routes = call.node.routes.load();
        let meta = if attribute(&scan.attributes, BY_SHARD).is_some() { &routes.meta_by_shard } else { &routes.meta };
        return Ok(here(Rows::Meta(meta.scan(scan)?), false));
    }
    let route = call.node.routes.load().find(region)?.clone();
    let mut sources = call.sources(&route, Freshness::read(scan.consistency(), &scan.attributes)?)?;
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
        call.node.scanners.put(call, reply.scanner(), Open::At(peer));
    }
    Ok(payload)
}

impl Scanner {
    fn read(&mut self, page: &mut Page, clock_ms: u64, tier: Tier) -> Result<End, seiwal_store::Error> {
        match &mut self.rows {
            Rows::Meta(rows) => Ok(rows.page(page.limits, page)?),
            Rows::Table(rows) => rows.page(page.limits, clock_ms, tier, page),
        }
    }

    fn last_row(&self) -> &[u8] {
        match &self.rows {
            Rows::Meta(rows) => rows.last_row(),
            Rows::Table(rows) => rows.last_row(),
        }
    }
}
