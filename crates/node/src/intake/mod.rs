//! Feeds a replica what some records need: a later [tick](ticks), or the events of the topic that its table is over.
//!
//! The owner [takes](collect) whatever events have come, and logs only their offsets. The others read the same offsets
//! when they come to that record, and compare a checksum, since compaction or retention may have changed the topic
//! meanwhile.

mod collect;
mod reading;
mod ticks;

use std::sync::Arc;

use seiwal_log::{Entry, Error, Partition, Polled};
use seiwal_model::record::Body;
use seiwal_model::{Cursor, Mutation, Record};
use seiwal_store::{Applier, Arrival, Delivery, Effect, MOST_LEAD_MS, Tier};
use tokio::time::{Instant, timeout_at};

use self::collect::Pace;
use self::reading::{Reader, checksum, in_partition, size};
use self::ticks::Ticks;
pub(crate) use self::ticks::append_tick;
use crate::Fault;
use crate::context::Context;
use crate::follower::{Machine, READ_TIMEOUT};
use crate::runtime::briefly;

/// An applier, with the events that it needs.
pub(crate) struct Fed {
    pub(crate) applier: Applier,
    reader: Reader,
    /// The events of the next record.
    hand: Delivery,
    /// While they are still coming in, when the last one did.
    wanted: Option<Instant>,
    pace: Pace,
    ticks: Ticks,
    /// The last record was a logged write that the log had not timed.
    is_untimed: bool,
}

/// Whether applying it is likely to cost less than handing this thread's other tasks to another.
fn is_light(arrival: &Arrival<'_>) -> bool {
    let is_plain =
        |one: &Mutation| one.errand.is_none() && one.condition.as_ref().is_none_or(|test| test.filter.is_none());
    let Some(Record { body: Some(Body::Batch(batch)), .. }) = arrival.decoded else { return false };
    arrival.bytes.len() <= 32 << 10 && batch.mutations.iter().all(is_plain)
}

impl Machine for Fed {
    type Effect = Effect;

    fn cursor(&self) -> Cursor {
        self.applier.cursor()
    }

    fn apply(&mut self, entry: &Entry, decoded: Option<&Record>) -> Result<Option<Effect>, Fault> {
        let (delivery, time_ms) = (self.wanted.is_none().then_some(&self.hand), entry.time_ms);
        let next_tick_ms = self.ticks.after(entry.position);
        let arrival =
            Arrival { decoded, delivery, time_ms, next_tick_ms, ..Arrival::new(entry.position.0, &entry.bytes) };
        let at_once = is_light(&arrival).then(|| self.applier.apply(Arrival { tier: Tier::Memory, ..arrival }));
        let at_once = at_once.filter(|result| !matches!(result, Err(seiwal_store::Error::NotInMemory)));
        match at_once.unwrap_or_else(|| briefly(|| self.applier.apply(arrival)))? {
            Effect::Wants(ingest) => {
                if self.wanted.is_none() || self.hand.ingest != ingest {
                    self.reader.open.take_if(|_| self.wanted.is_some());
                    (self.hand, self.wanted) = (Delivery { ingest, events: Vec::new() }, Some(Instant::now()));
                }
                Ok(None)
            }
            Effect::WantsTick => {
                self.ticks.seek(entry.position);
                Ok(None)
            }
            effect => {
                self.is_untimed = time_ms.is_none() && matches!(effect, Effect::Logged(_));
                if self.wanted.is_none() && matches!(effect, Effect::Applied(_)) {
                    self.hand = Delivery::default();
                }
                Ok(Some(effect))
            }
        }
    }

    async fn prepare(&mut self) -> Result<(), Fault> {
        self.ticks.finish().await?;
        let Some(mapping) = self.applier.store().mapping().filter(|_| self.wanted.is_some()) else { return Ok(()) };
        let lost = |cause: &str| {
            Fault::Mismatch(format!("events that it has yet to apply have left the topic {}: {cause}", mapping.topic))
        };
        let result = match self.gather(&mapping.topic).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(lost("it has been compacted or replaced")),
            Err(error @ (Error::OutOfRange(_) | Error::Missing(_))) => Err(lost(&error.to_string())),
            Err(error) => Err(error.into()),
        };
        self.wanted = None;
        result.inspect_err(|_| (self.reader.open, self.hand) = Default::default())
    }
}

impl Fed {
    pub(crate) fn new(applier: Applier, context: &Arc<Context>, partition: Arc<dyn Partition>) -> Self {
        let (reader, ticks) = (Reader::new(context.log.clone()), Ticks::new(context.clone(), partition));
        Self {
            applier,
            reader,
            hand: Delivery::default(),
            wanted: None,
            pace: Pace::default(),
            ticks,
            is_untimed: false,
        }
    }

    /// Whether logged writes will soon have to wait for a tick, unless the owner appends one.
    pub(crate) fn is_tick_due(&self, clock_ms: u64) -> bool {
        self.is_untimed && clock_ms > self.applier.state().node_clock + MOST_LEAD_MS / 2
    }

    pub(crate) fn bytes_in_hand(&self) -> usize {
        self.hand.events.iter().map(size).sum()
    }

    /// Reads the events that another replica has named, and says whether they are still the same.
    async fn gather(&mut self, topic: &str) -> Result<bool, Error> {
        let Delivery { ingest, events } = &mut self.hand;
        self.reader.open.take_if(|reading| {
            ingest.spans.iter().any(|span| reading.next.get(&span.partition).is_some_and(|&next| next != span.from))
        });
        let reading = self.reader.open(topic, self.applier.state()).await?;
        reading.is_owners = false;
        let spans = ingest.spans.iter().filter(|span| span.events > 0);
        if spans.clone().next().is_some() && reading.survey.incarnation.as_bytes()[..] != ingest.topic {
            return Ok(false);
        }
        spans.clone().try_for_each(|span| reading.start(span.partition, span.from))?;
        let silent =
            |_| Error::Unavailable(format!("the topic {topic} sent no event for {} s", READ_TIMEOUT.as_secs()));
        let (last_heard, mut wanted) = (self.wanted.get_or_insert_with(Instant::now), 0);
        for span in spans {
            wanted += span.events as usize;
            while events.len() < wanted {
                match reading.events.poll(span.partition)? {
                    Polled::Event(event) if event.offset < span.to => events.push(in_partition(span.partition, event)),
                    Polled::Reached(offset) if offset < span.to => {}
                    Polled::Event(_) | Polled::Reached(_) => return Ok(false),
                    Polled::Nothing => {
                        timeout_at(*last_heard + READ_TIMEOUT, reading.events.changed()).await.map_err(silent)?;
                        *last_heard = Instant::now();
                    }
                }
            }
        }
        for span in &ingest.spans {
            reading.next.entry(span.partition).and_modify(|next| *next = span.to);
        }
        Ok(checksum(events) == ingest.checksum)
    }
}
