//! Measuring and cutting a range of rows.

use bytes::Bytes;
use rocksdb::{Range, WriteBatch};
use seiwal_model::Rows;

use crate::{Error, Store, keys};

/// How many bytes of a key, past those that all rows of a range share, the search for its middle looks at.
const MIDDLE_BYTES: usize = 15;

/// The first key of this kind in `rows`, and the first beyond them.
pub(crate) fn span(kind: u8, start: &[u8], end: &[u8]) -> (Vec<u8>, Vec<u8>) {
    (keys::first(kind, start), if end.is_empty() { vec![kind + 1] } else { keys::first(kind, end) })
}

impl Store {
    pub(crate) fn delete_outside(&self, rows: &Rows, batch: &mut WriteBatch) -> Result<(), Error> {
        let outside = |kind: u8| {
            let (low, high) = span(kind, &rows.start, &rows.end);
            let below = (!rows.start.is_empty()).then(|| (vec![kind], low));
            below.into_iter().chain((!rows.end.is_empty()).then(|| (high, vec![kind + 1])))
        };
        outside(keys::OUTCOME).for_each(|(from, to)| batch.delete_range(from, to));
        for family in &self.shared.layout().families {
            let handle = family.handle(&self.db)?;
            for (from, to) in [keys::HEAD, keys::COLUMN, keys::ARCHIVE].into_iter().flat_map(outside) {
                batch.delete_range_cf(&handle, from, to);
            }
        }
        Ok(())
    }

    /// About how much of the disk the flushed part of `rows` takes.
    pub fn size_of(&self, rows: &Rows) -> Result<u64, Error> {
        self.size_between(&rows.start, &rows.end)
    }

    fn size_between(&self, start: &[u8], end: &[u8]) -> Result<u64, Error> {
        let spans = [keys::HEAD, keys::COLUMN].map(|kind| span(kind, start, end));
        let ranges = spans.each_ref().map(|(from, to)| Range::new(from, to));
        let mut total = 0;
        for family in &self.shared.layout().families {
            total += self.db.get_approximate_sizes_cf(&family.handle(&self.db)?, &ranges).iter().sum::<u64>();
        }
        Ok(total)
    }

    /// A stored row, not the first, before which lies about half of `rows`. Flushes.
    pub fn middle(&self, rows: &Rows) -> Result<Option<Bytes>, Error> {
        self.flush()?;
        let (Some(first), Some(last)) =
            (self.edge(&rows.start, &rows.end, false)?, self.edge(&rows.start, &rows.end, true)?)
        else {
            return Ok(None);
        };
        // Bisects the keys between the two, read as numbers after the bytes that they share.
        let shared = first.iter().zip(&last).take_while(|(one, other)| one == other).count();
        let number = |row: &[u8]| {
            (0..MIDDLE_BYTES).fold(0, |number, i| number << 8 | u128::from(row.get(shared + i).copied().unwrap_or(0)))
        };
        let row = |number: u128| [&last[..shared], &number.to_be_bytes()[16 - MIDDLE_BYTES..]].concat();
        let (mut low, mut high, half) = (number(&first), number(&last), self.size_of(rows)? / 2);
        while low + 1 < high {
            let guess = low.midpoint(high);
            if self.size_between(&first, &row(guess))? < half { low = guess } else { high = guess }
        }
        let found = self.edge(&row(high), &rows.end, false)?.unwrap_or(last);
        Ok((found > first).then(|| found.into()))
    }

    /// The first or the last stored row of a range.
    fn edge(&self, start: &[u8], end: &[u8], is_last: bool) -> Result<Option<Vec<u8>>, Error> {
        let (low, high) = span(keys::HEAD, start, end);
        let mut edges = Vec::new();
        for family in &self.shared.layout().families {
            let mut options = rocksdb::ReadOptions::default();
            options.set_iterate_range(&low[..]..&high[..]);
            let mut iter = self.db.raw_iterator_cf_opt(&family.handle(&self.db)?, options);
            if is_last {
                iter.seek_to_last()
            } else {
                iter.seek_to_first()
            }
            iter.status()?;
            edges.extend(iter.key().map(|key| key[1..].to_vec()));
        }
        Ok(if is_last { edges.into_iter().max() } else { edges.into_iter().min() })
    }
}
