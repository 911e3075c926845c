//! A scan of one region, call by call.

use seiwal_wire::{Exception, pb};

use super::Connection;

/// It takes partial rows and heartbeats. A copy repeats the calls of its original.
#[derive(Clone, Copy)]
pub(crate) struct Scanner {
    id: u64,
    sequence: u64,
    pub(crate) lease_ms: u32,
}

impl Scanner {
    /// Opens it without reading a row.
    pub(crate) fn open(connection: &mut Connection, region: pb::RegionRef, scan: pb::Scan) -> Self {
        let call = pb::ScanCall { region: Some(region), scan: Some(scan), results: Some(0), ..Default::default() };
        let reply: pb::ScanReply = connection.call("Scan", &call).unwrap();
        Self { id: reply.scanner(), sequence: 0, lease_ms: reply.lease_ms() }
    }

    pub(crate) fn next(&mut self, connection: &mut Connection, results: u32) -> Result<pb::ScanReply, Exception> {
        self.call(connection, pb::ScanCall { results: Some(results), ..Default::default() })
    }

    pub(crate) fn renew(&mut self, connection: &mut Connection) -> Result<pb::ScanReply, Exception> {
        self.call(connection, pb::ScanCall { results: Some(0), renew: Some(true), ..Default::default() })
    }

    /// Asks for 1,000 rows at a time, until a page says that the region has no more.
    pub(crate) fn drain(mut self, connection: &mut Connection) -> Vec<pb::ScanReply> {
        let mut pages: Vec<pb::ScanReply> = Vec::new();
        while pages.last().is_none_or(|page| page.more_in_region.unwrap()) {
            pages.push(self.next(connection, 1000).unwrap());
        }
        pages
    }

    fn call(&mut self, connection: &mut Connection, mut call: pb::ScanCall) -> Result<pb::ScanReply, Exception> {
        (call.scanner, call.sequence) = (Some(self.id), Some(self.sequence));
        (call.takes_partials, call.takes_heartbeats) = (Some(true), Some(true));
        self.sequence += 1;
        connection.call("Scan", &call)
    }
}
