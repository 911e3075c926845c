//! Scans that stay open between requests.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use seiwal_client::{Cell, Class, Error, Result, Row, Rows, Table};
use seiwal_wire::pb;
use tokio::time::Instant;

/// Each holds up to a page of cells.
const MOST_CURSORS: usize = 20_000;

/// A scan that is read a few results at a time. A result is a row, or with a batch size a piece of one.
pub struct Cursor {
    rows: Rows,
    batch: usize,
    /// The rest of the row being handed out.
    pieces: VecDeque<Row>,
    /// It is repeated, so that it cannot pass for the end.
    failure: Option<Error>,
}

impl Cursor {
    /// `limit` counts rows.
    pub fn new(table: &Table, scan: pb::Scan, limit: Option<u64>) -> Self {
        let batch = scan.batch.filter(|&cells| cells > 0).map_or(usize::MAX, |cells| cells as usize);
        Self { rows: table.raw_scan(scan, limit), batch, pieces: VecDeque::new(), failure: None }
    }

    /// `None` only at the real end.
    pub async fn next(&mut self) -> Result<Option<Row>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.pieces.is_empty() {
            let row = self.rows.try_next().await.inspect_err(|error| self.failure = Some(error.clone()))?;
            let Some(Row { key, cells }) = row.as_ref().filter(|row| row.cells.len() > self.batch) else {
                return Ok(row);
            };
            let piece = |cells: &[Cell]| Row { key: key.clone(), cells: cells.to_vec() };
            self.pieces.extend(cells.chunks(self.batch).map(piece));
        }
        Ok(self.pieces.pop_front())
    }
}

type Shared<S> = Arc<tokio::sync::Mutex<S>>;
/// With the time at which each was last asked for.
type Open<S> = Mutex<HashMap<i32, (Shared<S>, Instant)>>;

/// One user's open scans by their ids, which are positive.
pub struct Cursors<S = Cursor> {
    open: Arc<Open<S>>,
}

impl<S: Send + 'static> Cursors<S> {
    /// One that is unused for `lease` is dropped.
    pub fn new(lease: Duration) -> Self {
        let open = Arc::default();
        tokio::spawn(expire(Arc::downgrade(&open), lease));
        Self { open }
    }

    pub fn add(&self, cursor: S) -> Result<i32> {
        let mut open = self.open.lock();
        if open.len() >= MOST_CURSORS {
            return Err(Error::Refused { class: Class::TooBusy, message: format!("{MOST_CURSORS} scanners are open") });
        }
        // Random, so that one from before a restart is not mistaken for it.
        let id =
            std::iter::repeat_with(|| fastrand::i32(1..)).find(|id| !open.contains_key(id)).expect("it is endless");
        open.insert(id, (Arc::new(cursor.into()), Instant::now()));
        Ok(id)
    }

    /// Renews its lease. `None` if it was closed, has expired or never existed.
    pub fn get(&self, id: i32) -> Option<Shared<S>> {
        let mut open = self.open.lock();
        let (cursor, used) = open.get_mut(&id)?;
        *used = Instant::now();
        Some(cursor.clone())
    }

    /// Whether it was open.
    pub fn close(&self, id: i32) -> bool {
        self.open.lock().remove(&id).is_some()
    }
}

/// Drops those whose leases run out, for as long as there can be any.
async fn expire<S>(open: Weak<Open<S>>, lease: Duration) {
    loop {
        tokio::time::sleep(lease / 4).await;
        let (Some(open), now) = (open.upgrade(), Instant::now()) else { return };
        open.lock().retain(|_, (cursor, used)| {
            if Arc::strong_count(cursor) > 1 {
                *used = now;
            }
            now - *used < lease
        });
    }
}
