//! Several batches in flight. A row's key decides its lane, and a lane sends one batch after another, so the records of
//! one row take effect in the order of the files.

use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use foldhash::quality::RandomState;
use futures_util::future::try_join_all;
use indicatif::ProgressBar;
use seiwal_client::{Error, Table};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinHandle;

use super::batch::{Batch, Place};
use crate::progress::counted;

const LANES: usize = 8;

type Failure = (Place, Error);

pub(super) struct Lanes(Vec<JoinHandle<Option<Failure>>>);

/// The reader's end of the lanes. Its calls block while a lane is behind.
pub(super) struct Load {
    /// That of the record which is being read.
    pub(super) place: Place,
    pub(super) tally: Tally,
    pub(super) bar: ProgressBar,
    lanes: Vec<(Batch, Sender<Batch>)>,
    hasher: RandomState,
    stop: Arc<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) records: u64,
    pub(super) cells: u64,
    /// Records without a cell.
    pub(super) bare: u64,
    /// Fields that had spaces around them.
    pub(super) trimmed: u64,
    /// The last lines of files, where they look like a spreadsheet's totals.
    pub(super) totals: Vec<Place>,
}

impl Lanes {
    pub(super) fn start(table: &Table, bar: ProgressBar, stop: Arc<AtomicBool>) -> (Self, Load) {
        let start = |_| {
            let (sender, batches) = mpsc::channel(1);
            (tokio::spawn(send(table.clone(), batches)), (Batch::default(), sender))
        };
        let (tasks, lanes) = (0..LANES).map(start).unzip();
        let (place, tally, hasher) = Default::default();
        (Self(tasks), Load { place, tally, bar, lanes, hasher, stop })
    }

    /// Waits for every batch. All records before the failure have been written, since the other lanes went on.
    pub(super) async fn first_failure(self) -> Result<Option<Failure>> {
        Ok(try_join_all(self.0).await?.into_iter().flatten().min_by_key(|(place, _)| *place))
    }
}

async fn send(table: Table, mut batches: Receiver<Batch>) -> Option<Failure> {
    while let Some(batch) = batches.recv().await {
        let (places, writes) = batch.into_writes();
        let mut results = places.into_iter().zip(table.write_many(writes).await);
        if let Some(failure) = results.find_map(|(place, result)| Some((place, result.err()?))) {
            return Some(failure);
        }
    }
    None
}

impl Load {
    /// Adds a record, whose cells `fill` supplies. After an error only [`finish`](Self::finish) may be called.
    pub(super) fn add(&mut self, row: &[u8], fill: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
        ensure!(!self.stop.load(Ordering::Relaxed), "interrupted");
        let (batch, sender) = &mut self.lanes[self.hasher.hash_one(row) as usize % LANES];
        fill(batch)?;
        let cells = batch.end_record(self.place);
        self.tally.cells += u64::from(cells);
        *if cells == 0 { &mut self.tally.bare } else { &mut self.tally.records } += 1;
        if batch.is_full() {
            ensure!(sender.blocking_send(mem::take(batch)).is_ok(), "a write has failed");
            self.bar.set_message(counted(self.tally.records, "record"));
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Tally {
        // A lane that has ended tells why itself.
        self.lanes.into_iter().for_each(|(batch, sender)| drop(sender.blocking_send(batch)));
        self.tally
    }
}
