//! Reads a batch, writes it, records it, and starts again after any failure. While it is behind, it reads the next batch
//! during the write.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::OptionFuture;
use seiwal_model::{ChangesCall, Feed, FeedCursor, FeedPosition, Rows};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Sink, Table};

const IDLE_PERIOD_MS: u32 = 1000;
const EMPTY_PAUSE: Duration = Duration::from_millis(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

struct Runner<'r> {
    feed: &'r Feed,
    sink: Box<dyn Sink>,
    table: &'r dyn Table,
    /// It outlasts a failure of the sink.
    cursor: Option<FeedCursor>,
    pause: Duration,
}

/// Runs until the future is dropped.
pub async fn run(feed: &Feed, sink: Box<dyn Sink>, table: &dyn Table) -> Infallible {
    let mut runner = Runner { feed, sink, table, cursor: None, pause: FIRST_PAUSE };
    loop {
        let Err(error) = runner.session().await;
        table.report(Some(explain(&error)));
        sleep(runner.pause).await;
        runner.pause = LONGEST_PAUSE.min(runner.pause * 2);
    }
}

/// An error with its causes. Many libraries' errors quote their own, and those are not repeated.
pub fn explain(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}

/// Fails if the sink cannot be reached, or is another feed's.
pub async fn probe(sink: &mut dyn Sink, table: &dyn Table) -> Result<()> {
    let own = sink.open(table).await?.unwrap_or_default();
    reconcile(table.position().await?, &own).map(drop)
}

/// The position of a sink that keeps its own, which is ahead of the recorded one if a node died between the two.
fn reconcile(mut recorded: FeedPosition, own: &FeedPosition) -> Result<FeedPosition> {
    ensure!(own.batches == 0 || own.feed == recorded.feed, "the sink holds what another feed wrote");
    ensure!(
        own.batches >= recorded.batches,
        "the sink has only {} of the {} batches that it took. Restore it, or remove the feed and add it anew. A directory \
         must be one that all nodes share",
        own.batches,
        recorded.batches
    );
    recorded.absorb(&Rows::default(), own);
    Ok(recorded)
}

impl Runner<'_> {
    async fn session(&mut self) -> Result<Infallible> {
        let Self { feed, sink, table, cursor, pause } = self;
        let cursor = match cursor {
            Some(cursor) => cursor,
            None => cursor.insert(FeedCursor { passed: Some(table.position().await?), kept: None }),
        };
        if let Some(own) = sink.open(*table).await? {
            cursor.passed = Some(reconcile(cursor.safe(), &own)?);
        }
        let terms = sink.terms();
        let spacing = if feed.spacing_ms > 0 { Duration::from_millis(feed.spacing_ms.into()) } else { terms.spacing };
        let (form, most_bytes) = (terms.form.into(), terms.batch_bytes);
        let mut call = ChangesCall { form, columns: terms.columns, most_bytes, ..ChangesCall::default() };
        sink.settle(cursor, *table).await?;
        let (table, mut ahead) = (*table, None);
        loop {
            // What was read ahead is of no use if the sink has taken the position back.
            let mut batch = match ahead.take().filter(|_| call.position == cursor.passed) {
                Some(batch) => batch,
                None => table.read(ChangesCall { position: cursor.passed.clone(), ..call.clone() }).await?,
            };
            let (began, is_behind, is_empty) = (Instant::now(), batch.is_behind, batch.is_empty());
            table.set_aside(std::mem::take(&mut batch.refused)).await?;
            batch.position.get_or_insert_default().batches += u64::from(!is_empty);
            (call.position, call.patience_ms) = (batch.position.clone(), if is_behind { 0 } else { IDLE_PERIOD_MS });
            if !is_empty {
                table.confirm().await?;
                let next = OptionFuture::from(is_behind.then(|| table.read(call.clone())));
                let (next, written) = tokio::join!(biased; next, sink.write(batch, table));
                ahead = written.map(|()| next.and_then(Result::ok))?;
            }
            cursor.passed = call.position.clone();
            sink.settle(cursor, table).await?;
            table.record(cursor).await?;
            table.report(None);
            *pause = FIRST_PAUSE;
            if !is_behind {
                sleep_until(began + if is_empty { EMPTY_PAUSE } else { spacing }).await;
            }
        }
    }
}
