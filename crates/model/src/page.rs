//! Cuts a scan into replies: whole rows, or pieces of rows, up to a count, a size or a time.

use crate::query::{Error, Matcher};
use crate::row::Row;

/// Rows in scan order, read one part at a time.
pub trait Source {
    type Error: From<Error>;

    /// Moves to the next row and resets `row` to its key. Returns false after the last one. It may pass over the rows
    /// that come before `hint`.
    fn advance(&mut self, row: &mut Row, hint: Option<&[u8]>) -> Result<bool, Self::Error>;

    /// Offers more of the current row to `matcher`. Returns true once all of it has been offered.
    fn fill(&mut self, matcher: &mut Matcher, row: &mut Row) -> Result<bool, Self::Error>;
}

/// When a page is full.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Rows and pieces of rows.
    pub results: usize,
    /// Complete rows.
    pub rows: usize,
    pub bytes: usize,
    /// Whether a row larger than `bytes` may be cut.
    pub cut_rows: bool,
}

impl Limits {
    pub const NONE: Self = Self { results: usize::MAX, rows: usize::MAX, bytes: usize::MAX, cut_rows: false };
}

/// Why a page ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It reached its count of results or its size.
    Full,
    /// It reached its count of complete rows.
    RowLimit,
    OutOfTime,
    /// The source has no more rows.
    Exhausted,
    /// The filter wants no more rows.
    FilterDone,
}

/// Takes a page's results.
pub trait Sink {
    /// Takes the first `cells` cells of `row`. If that is not all of them, more of the row follows.
    fn result(&mut self, row: &Row, cells: usize);

    /// Told of each row that has been read to its end, and whether nothing is left of it.
    fn count_row(&mut self, _is_filtered: bool) {}

    /// Asked between rows.
    fn is_out_of_time(&mut self) -> bool;
}

#[derive(Debug)]
pub struct Pager {
    matcher: Matcher,
    reversed: bool,
    /// The most cells in one result.
    batch: usize,
    /// Cells that were read and not yet handed on.
    row: Row,
    /// Whether the source has more of that row.
    reading: bool,
    /// What the page in progress has taken.
    taken: Taken,
}

#[derive(Debug, Default)]
struct Taken {
    results: usize,
    rows: usize,
    bytes: usize,
}

impl Pager {
    pub fn new(matcher: Matcher, reversed: bool, batch: Option<usize>) -> Result<Self, Error> {
        let batch = batch.filter(|&cells| cells > 0);
        let (row, taken) = Default::default();
        let pager = Self { matcher, reversed, batch: batch.unwrap_or(usize::MAX), row, reading: false, taken };
        if batch.is_some() && pager.needs_whole_rows() {
            return Err(Error::BatchWithRowFilter);
        }
        Ok(pager)
    }

    pub fn matcher(&self) -> &Matcher {
        &self.matcher
    }

    /// The key of the row that it looked at last.
    pub fn last_row(&self) -> &[u8] {
        self.row.key()
    }

    fn needs_whole_rows(&self) -> bool {
        self.matcher.filter().is_some_and(|filter| filter.judges_whole_rows())
    }

    /// If the source fails without having moved or offered anything, another call goes on with the same page.
    pub fn page<S: Source>(&mut self, source: &mut S, limits: Limits, sink: &mut impl Sink) -> Result<End, S::Error> {
        self.fill_page(source, limits, sink).inspect(|_| self.taken = Taken::default())
    }

    fn fill_page<S: Source>(&mut self, source: &mut S, limits: Limits, sink: &mut impl Sink) -> Result<End, S::Error> {
        let cut_above = if limits.cut_rows && !self.needs_whole_rows() { limits.bytes } else { usize::MAX };
        let mut has_moved = false;
        loop {
            let Taken { results, rows, bytes } = self.taken;
            let between_rows = self.row.is_empty() && !self.reading;
            if rows >= limits.rows {
                return Ok(End::RowLimit);
            } else if between_rows && self.matcher.is_done() {
                return Ok(End::FilterDone);
            } else if results >= limits.results || bytes >= limits.bytes {
                return Ok(End::Full);
            }
            if between_rows {
                if has_moved && sink.is_out_of_time() {
                    return Ok(End::OutOfTime);
                }
                has_moved = true;
                let hint = self.matcher.filter().and_then(|filter| filter.row_hint(self.reversed));
                if !source.advance(&mut self.row, hint)? {
                    return Ok(End::Exhausted);
                }
                self.reading = self.matcher.begin_row(self.row.key(), self.reversed)?;
                if !self.reading {
                    sink.count_row(true);
                }
            }
            // A piece is cut only when a cell is left over, so that a result marked partial is always continued.
            while self.reading && self.row.len() <= self.batch && (self.row.size() <= cut_above || self.row.len() < 2) {
                if source.fill(&mut self.matcher, &mut self.row)? {
                    self.reading = false;
                    self.matcher.end_row(&mut self.row);
                    sink.count_row(self.row.is_empty());
                }
            }
            if self.row.is_empty() {
                continue;
            }
            let mut cells = (self.row.len() - usize::from(self.reading)).min(self.batch);
            if self.row.first(cells).len() > cut_above {
                cells = (1..cells).find(|&count| bytes + self.row.first(count).len() >= cut_above).unwrap_or(cells);
            }
            sink.result(&self.row, cells);
            let is_complete = cells == self.row.len();
            // Java puts a row together only if a piece that was cut for its size is the last of its page.
            let is_cut = !is_complete && cells != self.batch;
            let bytes = if is_cut { usize::MAX } else { bytes + self.row.first(cells).len() };
            self.taken = Taken { results: results + 1, rows: rows + usize::from(is_complete), bytes };
            self.row.skip(cells);
        }
    }
}
