//! A scan as a stream of whole rows. After a failure it goes on behind the last one that it had.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use seiwal_wire::{Exception, pb};

use crate::cursor::Page;
use crate::pages::{Break, Pages, past};
use crate::retry::{Attempts, Failure};
use crate::{Result, Row, Table};

const PAGE_BYTES: u64 = 2 << 20;

/// The rows of a scan, fetched about 2 MiB at a time as they are asked for. It ends after an error.
#[must_use = "a scan does nothing until it is polled"]
pub struct Rows(BoxStream<'static, Result<Row>>);

impl Stream for Rows {
    type Item = Result<Row>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        self.0.poll_next_unpin(context)
    }
}

impl Rows {
    pub(crate) fn new(table: Table, scan: pb::Scan, rows_left: Option<u64>) -> Self {
        let left = pb::Scan { max_bytes: Some(PAGE_BYTES), ..scan };
        let scanner = Scanner {
            pages: Pages::new(table.clone(), left.clone()),
            table,
            left,
            rows_left,
            assembly: Assembly::default(),
        };
        let pages = stream::try_unfold(scanner, |mut scanner| async {
            Ok(scanner.page().await?.map(|rows| (stream::iter(rows).map(Ok), scanner))) as Result<_>
        });
        Self(pages.try_flatten().fuse().boxed())
    }
}

/// Asks for as many rows as fit in a page.
pub(crate) fn whole_pages(rows_left: Option<u64>) -> pb::ScanCall {
    pb::ScanCall {
        results: Some(i32::MAX as u32),
        row_limit: rows_left.filter(|&rows| rows <= i32::MAX as u64).map(|rows| rows as u32),
        takes_partials: Some(true),
        takes_heartbeats: Some(true),
        ..Default::default()
    }
}

struct Scanner {
    table: Table,
    pages: Pages,
    assembly: Assembly,
    /// What has yet to be returned.
    left: pb::Scan,
    rows_left: Option<u64>,
}

impl Scanner {
    async fn page(&mut self) -> Result<Option<Vec<Row>>> {
        let mut attempts = Attempts::new(self.table.client.deadline());
        while !self.pages.is_done() && self.rows_left != Some(0) {
            let mut ask = whole_pages(self.rows_left);
            ask.results = self.left.caching.map(|rows| rows.clamp(1, ask.results())).or(ask.results);
            match self.pages.next(&ask, attempts.deadline).await {
                Ok(page) => {
                    // A reader that goes on is soon given whole pages.
                    self.left.caching = ask.results.map(|rows| rows.saturating_mul(4));
                    let mut rows = self.assembly.add(page)?;
                    if let Some(rows_left) = &mut self.rows_left {
                        rows.truncate((*rows_left).try_into().unwrap_or(usize::MAX));
                        *rows_left -= rows.len() as u64;
                    }
                    rows.last().inspect(|row| self.left = past(&self.left, &row.key));
                    return Ok(Some(rows));
                }
                Err(Break::Failed(error)) => return Err(error),
                Err(Break::Lost(cause)) => {
                    attempts.after(Failure::NotSent(cause)).await?;
                    (self.pages, self.assembly) =
                        (Pages::new(self.table.clone(), self.left.clone()), Assembly::default());
                }
            }
        }
        Ok(None)
    }
}

/// Puts rows together from their pieces. It holds the start of one whose rest is to come.
#[derive(Default)]
pub(crate) struct Assembly(Option<Row>);

impl Assembly {
    /// Returns the rows that are now whole.
    pub(crate) fn add(&mut self, mut page: Page) -> Result<Vec<Row>, Exception> {
        let mut rows = Vec::with_capacity(page.reply.cell_counts.len());
        for (index, &count) in page.reply.cell_counts.iter().enumerate() {
            let mut piece = Row::take(&mut page.cells, count)?;
            // A piece that may have a rest turns out to have none when another row follows.
            rows.extend(self.0.take_if(|row| row.key != piece.key));
            match &mut self.0 {
                Some(row) => row.cells.append(&mut piece.cells),
                None => self.0 = Some(piece),
            }
            rows.extend(self.0.take_if(|_| page.reply.partial_flags.get(index) != Some(&true)));
        }
        rows.extend(self.0.take_if(|_| page.is_last()));
        Ok(rows)
    }
}
