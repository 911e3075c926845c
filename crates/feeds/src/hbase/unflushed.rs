//! Stands in for HBase's WAL. What a region has taken is safe once the region has been flushed without having been opened
//! anew in between. A region that has been opened anew gets again all since its last such flush.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::try_join_all;
use seiwal_client::Table;
use seiwal_model::FeedCursor;
use seiwal_wire::region::Region;
use tokio::time::Instant;

const LOOK_PERIOD: Duration = Duration::from_secs(1);

struct Known {
    region: Region,
    /// Differs whenever the region has been opened again.
    opening: Bytes,
    has_unflushed: bool,
}

pub(super) struct Unflushed {
    period: Duration,
    /// Ascending.
    regions: Vec<Known>,
    looked: Option<Instant>,
    flushed: Instant,
}

impl Unflushed {
    pub(super) fn new(period: Duration) -> Self {
        Self { period, regions: Vec::new(), looked: None, flushed: Instant::now() }
    }

    pub(super) fn note_write(&mut self, row: &[u8]) {
        let after = self.regions.partition_point(|known| *known.region.start <= *row);
        self.regions[..after].last_mut().into_iter().for_each(|known| known.has_unflushed = true);
    }

    pub(super) async fn settle(&mut self, cursor: &mut FeedCursor, target: &Table) -> Result<()> {
        cursor.kept = Some(cursor.safe());
        if self.looked.is_none_or(|looked| looked.elapsed() >= LOOK_PERIOD) {
            self.look(cursor, target).await?;
        }
        if self.flushed.elapsed() >= self.period {
            self.flush(cursor, target).await?;
        }
        Ok(())
    }

    async fn look(&mut self, cursor: &mut FeedCursor, target: &Table) -> Result<()> {
        let (openings, kept) = (target.raw_openings().await?, cursor.safe());
        let old = std::mem::take(&mut self.regions);
        for (region, opening) in openings {
            let same = old.binary_search_by(|known| known.region.start.cmp(&region.start)).ok().map(|at| &old[at]);
            let same = same.filter(|known| known.region.id == region.id && known.opening == opening);
            if same.is_none() {
                cursor.passed.get_or_insert_default().rewind(&region.rows(), &kept);
            }
            self.regions.push(Known { region, opening, has_unflushed: same.is_some_and(|known| known.has_unflushed) });
        }
        self.looked = Some(Instant::now());
        Ok(())
    }

    async fn flush(&mut self, cursor: &mut FeedCursor, target: &Table) -> Result<()> {
        self.flushed = Instant::now();
        let due: Vec<_> =
            self.regions.iter().filter(|known| known.has_unflushed).map(|known| known.region.clone()).collect();
        let answers = try_join_all(due.iter().map(|region| target.raw_flush(region))).await?;
        self.look(cursor, target).await?;
        let (mut passed, mut kept) = (cursor.passed.clone().unwrap_or_default(), cursor.safe());
        // HBase says the same of a flush that is under way as of one that there was no need for.
        due.iter()
            .zip(answers)
            .filter(|(_, is_flushed)| !is_flushed)
            .for_each(|(region, _)| passed.rewind(&region.rows(), &kept));
        for known in &mut self.regions {
            kept.absorb(&known.region.rows(), &passed);
            known.has_unflushed = false;
        }
        *cursor = FeedCursor { passed: Some(passed), kept: Some(kept) };
        Ok(())
    }
}
