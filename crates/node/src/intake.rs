//! Feeds a replica the events of the topic that its table is over.
//!
//! The owner takes whatever events have come, and logs only their offsets. The others read the same offsets when they
//! come to that record, and compare a checksum, since compaction or retention may have changed the topic meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seiwal_log::{Entry, Events, Log, Polled, Survey};
use seiwal_mapping::{Event, Mapping};
use seiwal_model::{Cursor, Ingest, Record, Span};
use seiwal_store::{Applier, Arrival, Delivery, Effect};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::Fault;
use crate::follower::{Machine, READ_TIMEOUT};

/// The most that one record names.
const BATCH_BYTES: usize = 2 << 20;
/// What an event counts for beside its key and value.
const EVENT_OVERHEAD: usize = 128;
/// The pause after a record that was not full, since records are dear.
const PACE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);
/// How often the owner looks for new partitions, and for a topic that has been replaced.
const SURVEY_PERIOD: Duration = Duration::from_secs(5);

/// An applier, with the events that it needs.
pub(crate) struct Fed {
    pub(crate) applier: Applier,
    log: Arc<dyn Log>,
    reading: Option<Reading>,
    /// The events of the next record. While they are wanted, they are still coming in.
    hand: Delivery,
    is_wanted: bool,
    /// The last batch left events waiting.
    has_more: bool,
    next_batch: Instant,
}

struct Reading {
    events: Box<dyn Events>,
    survey: Survey,
    surveyed: Instant,
    /// For each partition that is being fetched, the offset behind the last span that was taken whole.
    next: BTreeMap<u32, u64>,
}

fn size(event: &Event) -> usize {
    EVENT_OVERHEAD + event.key.iter().chain(&event.value).map(Bytes::len).sum::<usize>()
}

fn checksum(events: &[Event]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for Event { offset, time_ms, key, value, .. } in events {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map(|bytes| bytes.len() as u64);
        for number in [Some(*offset), *time_ms, length(key), length(value)] {
            hasher.update(&number.unwrap_or(u64::MAX).to_be_bytes());
        }
        key.iter().chain(value).for_each(|bytes| hasher.update(bytes));
    }
    hasher.finalize()
}

fn in_partition(partition: u32, seiwal_log::Event { offset, time_ms, key, value }: seiwal_log::Event) -> Event {
    Event { partition, offset, time_ms, key, value }
}

impl Reading {
    async fn open(log: &dyn Log, topic: &str) -> Result<Self, seiwal_log::Error> {
        let survey = log.survey(topic).await?;
        let events = log.events(topic, survey.kept.len()).await?;
        Ok(Self { events, survey, surveyed: Instant::now(), next: BTreeMap::new() })
    }

    fn start(&mut self, partition: u32, offset: u64) -> Result<(), seiwal_log::Error> {
        self.next.insert(partition, offset);
        self.events.start(partition, offset)
    }
}

impl Machine for Fed {
    type Effect = Effect;

    fn cursor(&self) -> Cursor {
        self.applier.cursor()
    }

    fn apply(&mut self, entry: &Entry, decoded: Option<&Record>) -> Result<Option<Effect>, Fault> {
        let (delivery, time_ms) = (Some(&self.hand).filter(|_| !self.is_wanted), entry.time_ms);
        let effect = self.applier.apply(Arrival {
            decoded,
            delivery,
            time_ms,
            ..Arrival::new(entry.position.0, &entry.bytes)
        })?;
        match effect {
            Effect::Wants(ingest) => {
                if !self.is_wanted || self.hand.ingest != ingest {
                    self.reading.take_if(|_| self.is_wanted);
                    (self.hand, self.is_wanted) = (Delivery { ingest, events: Vec::new() }, true);
                }
                return Ok(None);
            }
            Effect::Applied(_) if !self.is_wanted => self.hand = Delivery::default(),
            _ => {}
        }
        Ok(Some(effect))
    }

    async fn prepare(&mut self) -> Result<(), Fault> {
        let Some(mapping) = self.applier.store().mapping().filter(|_| self.is_wanted) else { return Ok(()) };
        let lost = |cause: &str| {
            Fault::Mismatch(format!("events that it has yet to apply have left the topic {}: {cause}", mapping.topic))
        };
        let result = match self.gather(&mapping.topic).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(lost("it has been compacted or replaced")),
            Err(error @ (seiwal_log::Error::OutOfRange(_) | seiwal_log::Error::Missing(_))) => {
                Err(lost(&error.to_string()))
            }
            Err(error) => Err(error.into()),
        };
        self.is_wanted = false;
        result.inspect_err(|_| (self.reading, self.hand) = Default::default())
    }
}

impl Fed {
    pub(crate) fn new(applier: Applier, log: Arc<dyn Log>) -> Self {
        Self {
            applier,
            log,
            reading: None,
            hand: Delivery::default(),
            is_wanted: false,
            has_more: false,
            next_batch: Instant::now(),
        }
    }

    pub(crate) fn bytes_in_hand(&self) -> usize {
        self.hand.events.iter().map(size).sum()
    }

    /// Reads the events that another replica has named, and says whether they are still the same.
    async fn gather(&mut self, topic: &str) -> Result<bool, seiwal_log::Error> {
        let Delivery { ingest, events } = &mut self.hand;
        let is_astray = |reading: &mut Reading| {
            ingest.spans.iter().any(|span| reading.next.get(&span.partition).is_some_and(|&next| next != span.from))
        };
        self.reading.take_if(is_astray);
        let reading = match &mut self.reading {
            Some(reading) => reading,
            None => self.reading.insert(Reading::open(&*self.log, topic).await?),
        };
        let spans = ingest.spans.iter().filter(|span| span.events > 0);
        if spans.clone().next().is_some() && reading.survey.incarnation.as_bytes()[..] != ingest.topic {
            return Ok(false);
        }
        spans.clone().try_for_each(|span| reading.start(span.partition, span.from))?;
        let mut wanted = 0;
        for span in spans {
            wanted += span.events as usize;
            while events.len() < wanted {
                match reading.events.poll(span.partition)? {
                    Polled::Event(event) if event.offset < span.to => events.push(in_partition(span.partition, event)),
                    Polled::Reached(offset) if offset < span.to => {}
                    Polled::Event(_) | Polled::Reached(_) => return Ok(false),
                    Polled::Nothing => timeout(READ_TIMEOUT, reading.events.changed()).await.map_err(|_| {
                        seiwal_log::Error::Unavailable(format!(
                            "the topic {topic} sent no event for {} s",
                            READ_TIMEOUT.as_secs()
                        ))
                    })?,
                }
            }
        }
        for span in &ingest.spans {
            reading.next.entry(span.partition).and_modify(|next| *next = span.to);
        }
        Ok(checksum(events) == ingest.checksum)
    }

    /// For the owner: waits for events, keeps them for the record that it returns, and never ends if the table is over
    /// no topic. Dropping the future loses none.
    pub(crate) async fn collect(&mut self) -> Result<Ingest, Fault> {
        let Some(mapping) = self.applier.store().mapping() else { return std::future::pending().await };
        if self.next_batch > Instant::now() {
            sleep_until(self.next_batch).await;
        }
        let result = self.await_events(&mapping).await;
        let pause = match &result {
            Ok(()) if std::mem::take(&mut self.has_more) => Duration::ZERO,
            Ok(()) => PACE,
            Err(_) => RETRY,
        };
        self.next_batch = Instant::now() + pause;
        result.map(|()| self.hand.ingest.clone()).inspect_err(|_| self.reading = None)
    }

    async fn await_events(&mut self, mapping: &Mapping) -> Result<(), Fault> {
        let (state, topic) = (self.applier.state(), &mapping.topic);
        let failed = |error| match error {
            seiwal_log::Error::Missing(_) => Fault::Lasting(format!("its topic {topic} has been deleted")),
            other => other.into(),
        };
        // The last record may not have taken effect.
        let is_astray = |reading: &mut Reading| {
            reading.next.iter().any(|(partition, next)| state.offsets.get(partition) != Some(next))
        };
        self.reading.take_if(|reading| self.is_wanted || is_astray(reading));
        // The first record after opening is logged even if it names no event, which shows that all is well.
        let is_due = self.reading.is_none();
        let reading = match &mut self.reading {
            Some(reading) => reading,
            None => self.reading.insert(Reading::open(&*self.log, topic).await.map_err(failed)?),
        };
        (self.hand, self.is_wanted) = (Delivery::default(), false);
        let Delivery { ingest, events } = &mut self.hand;
        loop {
            if reading.surveyed.elapsed() >= SURVEY_PERIOD {
                (reading.survey, reading.surveyed) = (self.log.survey(topic).await.map_err(failed)?, Instant::now());
            }
            ingest.topic = Bytes::copy_from_slice(reading.survey.incarnation.as_bytes());
            if !state.topic.is_empty() && state.topic != ingest.topic {
                return Err(Fault::Lasting(format!(
                    "its topic {topic} has been replaced; truncate the table to read the new one"
                )));
            }
            let partitions = reading.survey.kept.len();
            for (partition, kept) in (0..).zip(reading.survey.kept.clone()) {
                let known = state.offsets.get(&partition).copied();
                let from = match (reading.next.get(&partition), known) {
                    (Some(&next), _) => next,
                    (None, Some(next)) if next < kept.start && !mapping.skips_lost => {
                        let lost = format!("offsets {next} to {} of partition {partition}", kept.start - 1);
                        return Err(Fault::Lasting(format!(
                            "{lost} left the topic {topic} unread; set skip_lost to go on without them"
                        )));
                    }
                    (None, next) => {
                        let from = next.unwrap_or(0).max(kept.start);
                        reading.start(partition, from)?;
                        from
                    }
                };
                let (mut span, mut bytes) = (Span { partition, from, to: from, events: 0 }, 0);
                // Each partition gets an equal share, and at least one event.
                while bytes <= BATCH_BYTES / partitions {
                    match reading.events.poll(partition).map_err(|error| lost_tail(error, from > kept.end))? {
                        Polled::Event(event) => {
                            (span.to, span.events) = (event.offset + 1, span.events + 1);
                            events.push(in_partition(partition, event));
                            bytes += events.last().map_or(0, size);
                        }
                        Polled::Reached(offset) => span.to = span.to.max(offset),
                        Polled::Nothing => break,
                    }
                }
                self.has_more |= bytes > BATCH_BYTES / partitions;
                reading.next.insert(partition, span.to);
                ingest.spans.extend((known != Some(span.to)).then_some(span));
            }
            if is_due || !ingest.spans.is_empty() {
                ingest.checksum = checksum(events);
                return Ok(());
            }
            let _ = timeout_at(reading.surveyed + SURVEY_PERIOD, reading.events.changed()).await;
        }
    }
}

/// A partition that ends before the offset asked for has lost events that the table has.
fn lost_tail(error: seiwal_log::Error, is_past_the_end: bool) -> Fault {
    match error {
        seiwal_log::Error::OutOfRange(text) if is_past_the_end => {
            Fault::Lasting(format!("{text}, having lost its tail; truncate the table to read it again"))
        }
        other => other.into(),
    }
}
