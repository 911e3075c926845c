//! The shipments that are on their way down one line.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use seiwal_model::{Landing, Shipment, TableName};
use seiwal_wire::Exception;
use tokio::time::Instant;

use super::line::{BRIEF, Line};
use super::receive::pack;

/// What may be on its way at one time.
const WINDOW_BYTES: usize = 8 << 20;
const WINDOW_SHIPMENTS: usize = 256;
/// A line that carries less than this in a second is taken for broken.
const LEAST_RATE: usize = 128 << 10;

/// A shipment's size, the stamp that it should bring its rows to, and what became of it.
type Sent<T> = (usize, u64, T);

pub(super) struct Flight<'f> {
    line: &'f Line,
    name: &'f TableName,
    calls: FuturesOrdered<BoxFuture<'f, Sent<Result<Landing, Exception>>>>,
    bytes: usize,
}

impl<'f> Flight<'f> {
    pub(super) fn new(line: &'f Line, name: &'f TableName) -> Self {
        Self { line, name, calls: FuturesOrdered::new(), bytes: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.calls.len() < WINDOW_SHIPMENTS && self.bytes < WINDOW_BYTES
    }

    pub(super) fn send(&mut self, shipment: &Shipment, goal: u64) -> Result<(), Exception> {
        let (call, line) = (pack(self.name.clone(), shipment)?, self.line);
        let size = call.size as usize;
        self.bytes += size;
        let deadline = Instant::now() + BRIEF + Duration::from_secs((self.bytes / LEAST_RATE) as u64);
        self.calls.push_back(async move { (size, goal, line.call("Ship", &call, deadline).await) }.boxed());
        Ok(())
    }

    /// Waits for the oldest. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Sent<Landing>, Exception> {
        let Some((size, goal, landing)) = self.calls.next().await else { return std::future::pending().await };
        self.bytes -= size;
        Ok((size, goal, landing?))
    }
}
