//! The owner's part: which events the next record names.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use seiwal_log::{Error, Polled};
use seiwal_mapping::Mapping;
use seiwal_model::{Ingest, Span};
use seiwal_store::Delivery;
use tokio::time::{Instant, sleep_until};

use super::Fed;
use super::reading::{checksum, in_partition, size};
use crate::Fault;

/// The most that one record names, or else one event of each partition.
const BATCH_BYTES: usize = 2 << 20;
/// The pause after a record that was not full, since records are dear.
const PAUSE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Pace {
    not_before: Option<Instant>,
    /// The last batch left events waiting.
    has_more: bool,
    /// A partition has been seen to end too soon. It may grow again, but with other events.
    lost_tail: Option<Fault>,
}

impl Pace {
    /// Where to start fetching a partition, in which the table has come as far as `known`.
    fn start_of(
        &mut self,
        mapping: &Mapping,
        partition: u32,
        known: Option<u64>,
        kept: &Range<u64>,
    ) -> Result<u64, Fault> {
        let topic = &mapping.topic;
        match known {
            Some(next) if next > kept.end => {
                let cause =
                    format!("partition {partition} of the topic {topic} has lost offsets {} to {}", kept.end, next - 1);
                let fault =
                    Fault::Lasting(format!("{cause}, which the table has; truncate it to read the topic again"));
                Err(self.lost_tail.insert(fault).clone())
            }
            Some(next) if next < kept.start && !mapping.skips_lost => {
                let lost = format!("offsets {next} to {} of partition {partition}", kept.start - 1);
                Err(Fault::Lasting(format!(
                    "{lost} left the topic {topic} unread; set skip_lost to go on without them"
                )))
            }
            known => Ok(known.unwrap_or(0).max(kept.start)),
        }
    }
}

impl Fed {
    /// Waits for events, keeps them for the record that it returns, and never ends if the table is over no topic.
    /// Dropping the future loses none.
    pub(crate) async fn collect(&mut self) -> Result<Ingest, Fault> {
        let Some(mapping) = self.applier.store().mapping() else { return std::future::pending().await };
        if let Some(not_before) = self.pace.not_before {
            sleep_until(not_before).await;
        }
        let result = match self.pace.lost_tail.clone() {
            Some(fault) => Err(fault),
            None => self.await_events(&mapping).await,
        };
        self.pace.not_before = match &result {
            Ok(()) if std::mem::take(&mut self.pace.has_more) => None,
            Ok(()) => Some(Instant::now() + PAUSE),
            Err(_) => Some(Instant::now() + RETRY),
        };
        result.map(|()| self.hand.ingest.clone()).inspect_err(|_| self.reader.open = None)
    }

    async fn await_events(&mut self, mapping: &Mapping) -> Result<(), Fault> {
        let (state, topic) = (self.applier.state(), &mapping.topic);
        let failed = |error| match error {
            Error::Missing(_) => Fault::Lasting(format!("its topic {topic} has been deleted")),
            other => other.into(),
        };
        // The last record may not have taken effect.
        self.reader.open.take_if(|reading| {
            !reading.is_owners
                || reading.next.iter().any(|(partition, next)| state.offsets.get(partition) != Some(next))
        });
        // The first record after opening is logged even if it names no event, which shows that all is well.
        let is_due = self.reader.open.is_none();
        let reading = self.reader.open(topic, state).await.map_err(failed)?;
        (self.hand, self.wanted) = (Delivery::default(), None);
        let Delivery { ingest, events } = &mut self.hand;
        loop {
            reading.keep_surveying(topic).map_err(failed)?;
            ingest.topic = Bytes::copy_from_slice(reading.survey.incarnation.as_bytes());
            if !state.topic.is_empty() && state.topic != ingest.topic {
                return Err(Fault::Lasting(format!(
                    "its topic {topic} has been replaced; truncate the table to read the new one"
                )));
            }
            let share = BATCH_BYTES / reading.survey.kept.len().max(1);
            for (partition, kept) in (0..).zip(reading.survey.kept.clone()) {
                let known = state.offsets.get(&partition).copied();
                if !reading.next.contains_key(&partition) {
                    reading.start(partition, self.pace.start_of(mapping, partition, known, &kept)?)?;
                }
                let from = reading.next[&partition];
                let (mut span, mut bytes) = (Span { partition, from, to: from, events: 0 }, 0);
                while bytes <= share {
                    match reading.events.poll(partition)? {
                        Polled::Event(event) => {
                            (span.to, span.events) = (event.offset + 1, span.events + 1);
                            bytes += size(events.push_mut(in_partition(partition, event)));
                        }
                        Polled::Reached(offset) => span.to = span.to.max(offset),
                        Polled::Nothing => break,
                    }
                }
                self.pace.has_more |= bytes > share;
                reading.next.insert(partition, span.to);
                ingest.spans.extend((known != Some(span.to)).then_some(span));
            }
            if is_due || !ingest.spans.is_empty() {
                ingest.checksum = checksum(events);
                return Ok(());
            }
            reading.changed().await;
        }
    }
}
