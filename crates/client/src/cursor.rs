//! A scanner on one server.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::cluster::{CLIENT_SERVICE, Server};
use crate::retry::Failure;

/// One reply of a scanner, with its cells still in their block.
#[derive(Default)]
pub struct Page {
    pub reply: pb::ScanReply,
    pub cells: Bytes,
}

impl Page {
    /// Whether the region has no more rows for the scan.
    pub(crate) fn is_last(&self) -> bool {
        self.reply.more == Some(false) || self.reply.more_in_region == Some(false)
    }
}

/// It is of no use after a failure. Dropping it closes it.
pub(crate) struct Cursor {
    server: Arc<Server>,
    /// What the next call must say of the scanner.
    next: pb::ScanCall,
    is_done: bool,
}

impl Cursor {
    pub(crate) fn new(server: Arc<Server>, region: pb::RegionRef, scan: pb::Scan) -> Self {
        Self {
            server,
            next: pb::ScanCall { region: Some(region), scan: Some(scan), ..Default::default() },
            is_done: false,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.is_done
    }

    /// `ask` says how much is wanted, and in what form.
    pub(crate) async fn page(&mut self, ask: &pb::ScanCall, limit: Instant) -> Result<Page, Failure> {
        let pb::ScanCall { region, scan, scanner, sequence, .. } = self.next.clone();
        let call = Payload::of(&pb::ScanCall { region, scan, scanner, sequence, close: None, ..*ask });
        let is_opening = scanner.is_none();
        let mut opening = Opening { server: is_opening.then(|| self.server.clone()), call: None };
        let (server, reply) = (self.server.clone(), &mut opening.call);
        let payload =
            reply.insert(Box::pin(async move { server.call(CLIENT_SERVICE, "Scan", call, limit).await })).await;
        opening.server = None;
        let payload = payload?;
        let page = Page { reply: payload.decode()?, cells: payload.cells };
        let sequence = Some(sequence.map_or(0, |sequence| sequence + 1));
        self.next = pb::ScanCall { scanner: page.reply.scanner.or(scanner), sequence, ..Default::default() };
        self.is_done = page.is_last() && !ask.renew();
        Ok(page)
    }
}

type Call = futures_util::future::BoxFuture<'static, Result<Payload, Failure>>;

/// A call that may open a scanner. If it loses a race, that scanner is closed as soon as its id is known.
struct Opening {
    /// `None` once there is nothing to clear up.
    server: Option<Arc<Server>>,
    call: Option<Call>,
}

impl Drop for Opening {
    fn drop(&mut self) {
        let (Some(server), Some(call), Ok(runtime)) = (self.server.take(), self.call.take(), Handle::try_current())
        else {
            return;
        };
        runtime.spawn(async move {
            let page = Page { reply: call.await.ok()?.decode().ok()?, cells: Bytes::new() };
            close(&server, page.reply.scanner.filter(|_| !page.is_last())?).await
        });
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let (Some(scanner), false, Ok(runtime)) = (self.next.scanner, self.is_done, Handle::try_current()) else {
            return;
        };
        let server = self.server.clone();
        runtime.spawn(async move { close(&server, scanner).await });
    }
}

/// If this fails, the server drops the scanner when its lease ends.
async fn close(server: &Server, scanner: u64) -> Option<Payload> {
    let call = Payload::of(&pb::ScanCall { scanner: Some(scanner), close: Some(true), ..Default::default() });
    server.call(CLIENT_SERVICE, "Scan", call, Instant::now() + Duration::from_secs(5)).await.ok()
}
