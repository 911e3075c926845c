//! Scans. Pages are passed on as their servers made them, with the ends of regions hidden.

use seiwal_client::rpc::{Break, Pages};
use seiwal_door::meta::MetaScanner;
use seiwal_door::{Page, Reply, Request, Subject, Terms};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, pb};

use crate::{Gateway, exception};

enum Rows {
    Meta(Box<MetaScanner>),
    Table(Box<Pages>),
}

pub(crate) struct Scanner {
    rows: Rows,
    terms: Terms,
}

impl Gateway {
    pub(crate) async fn scan(&self, request: &Request) -> Reply {
        let call: pb::ScanCall = request.payload.decode()?;
        let (id, mut scanner) = match self.scanners.find(request, &call)? {
            Subject::New { id, region, scan } => (id, self.open(request, region, scan.clone()).await?),
            Subject::Open(id, scanner) => (id, scanner),
            Subject::Closed(_, reply) => return Ok(reply),
        };
        let mut page = scanner.terms.page(request, &call, id, self.scanners.lease)?;
        let (reply, goes_on) = match (page.renewal(), &mut scanner.rows) {
            (Some(reply), Rows::Meta(_)) => (reply, true),
            (Some(reply), Rows::Table(pages)) => {
                pages.renew(request.deadline).await;
                (reply, true)
            }
            (None, Rows::Meta(rows)) => {
                let end = rows.page(page.limits, &mut page)?;
                page.finish(end, rows.last_row())
            }
            (None, Rows::Table(pages)) => relay(request, &call, pages, page).await?,
        };
        if goes_on && !call.close() {
            self.scanners.put(request, id, scanner);
        }
        Ok(reply)
    }

    async fn open(&self, request: &Request, region: &pb::RegionRef, mut scan: pb::Scan) -> Result<Scanner, Exception> {
        let terms = Terms::new(&scan, false);
        let rows = if region.is_meta() {
            Rows::Meta(self.meta(request, scan.start(), scan.stop()).await?.scan(&scan)?.into())
        } else {
            self.set_level(&mut scan.consistency, &mut scan.attributes)?;
            Rows::Table(Pages::new(self.table(request, region)?.reading, scan).into())
        };
        Ok(Scanner { rows, terms })
    }
}

/// Returns the reply, and whether the scanner goes on.
async fn relay(
    request: &Request,
    call: &pb::ScanCall,
    pages: &mut Pages,
    page: Page,
) -> Result<(Payload, bool), Exception> {
    let ask = pb::ScanCall { region: None, scan: None, results: Some(page.limits.results as u32), ..*call };
    let mut found = loop {
        let mut found = pages.next(&ask, request.deadline).await.map_err(|cause| match cause {
            Break::Lost(cause) => page.failure(Class::TooBusy.because(cause)),
            Break::Failed(error) if call.scanner.is_some() => page.failure(exception(error, true)),
            Break::Failed(error) => exception(error, true),
        })?;
        // Without a heartbeat, an empty reply would pass for the end of the table.
        if found.reply.cell_counts.is_empty() && page.is_heartbeat_due() {
            found.reply.heartbeat = Some(true);
        }
        if !found.reply.cell_counts.is_empty() || found.reply.heartbeat() || pages.is_done() {
            break found;
        }
    };
    found.reply.more_in_region = Some(!pages.is_done());
    Ok((page.pass_on(found.reply, found.cells)?, !pages.is_done()))
}
