//! A replica's place in the topic.
//!
//! A replica's task drops what it is waiting for whenever a request comes, and a survey of many partitions may take
//! longer than that. So surveys are tasks of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use seiwal_log::{Error, Events, Log, Survey};
use seiwal_mapping::Event;
use seiwal_model::ShardState;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

/// What an event counts for beside its key and value.
const EVENT_OVERHEAD: usize = 128;
/// How often the owner looks for new partitions, and for a topic that has been replaced.
const SURVEY_PERIOD: Duration = Duration::from_secs(5);

type Task<T> = JoinHandle<Result<T, Error>>;

pub(super) struct Reader {
    pub(super) open: Option<Reading>,
    /// With the shard's offsets when it began, which is what its survey may be compared with.
    opening: Option<(BTreeMap<u32, u64>, Task<Reading>)>,
    log: Arc<dyn Log>,
}

pub(super) struct Reading {
    pub(super) events: Box<dyn Events>,
    pub(super) survey: Survey,
    /// For each partition that is being fetched, the offset behind the last span that was taken whole.
    pub(super) next: BTreeMap<u32, u64>,
    /// It has served no other replica's record, so it fetches every partition or none.
    pub(super) is_owners: bool,
    log: Arc<dyn Log>,
    surveyed: Instant,
    surveying: Option<Task<Survey>>,
}

pub(super) fn size(event: &Event) -> usize {
    EVENT_OVERHEAD + event.key.iter().chain(&event.value).map(Bytes::len).sum::<usize>()
}

pub(super) fn checksum(events: &[Event]) -> u32 {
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

pub(super) fn in_partition(partition: u32, event: seiwal_log::Event) -> Event {
    let seiwal_log::Event { offset, time_ms, key, value } = event;
    Event { partition, offset, time_ms, key, value }
}

impl Reader {
    pub(super) fn new(log: Arc<dyn Log>) -> Self {
        Self { open: None, opening: None, log }
    }

    pub(super) async fn open(&mut self, topic: &str, state: &ShardState) -> Result<&mut Reading, Error> {
        if self.open.is_none() {
            self.opening.take_if(|(offsets, _)| *offsets != state.offsets);
            let start = || (state.offsets.clone(), tokio::spawn(Reading::open(self.log.clone(), topic.to_owned())));
            let opened = (&mut self.opening.get_or_insert_with(start).1).await;
            self.opening = None;
            self.open = Some(opened.map_err(|error| Error::Unavailable(error.to_string()))??);
        }
        Ok(self.open.as_mut().expect("it has just been opened"))
    }
}

impl Reading {
    async fn open(log: Arc<dyn Log>, topic: String) -> Result<Self, Error> {
        let survey = log.survey(&topic).await?;
        let events = log.events(&topic, survey.kept.len()).await?;
        Ok(Self {
            events,
            survey,
            next: BTreeMap::new(),
            is_owners: true,
            log,
            surveyed: Instant::now(),
            surveying: None,
        })
    }

    pub(super) fn start(&mut self, partition: u32, offset: u64) -> Result<(), Error> {
        self.next.insert(partition, offset);
        self.events.start(partition, offset)
    }

    /// Starts a survey if one is due, and takes its result if that has come. It fails only if the topic is gone.
    pub(super) fn keep_surveying(&mut self, topic: &str) -> Result<(), Error> {
        if self.surveying.is_none() && self.surveyed.elapsed() >= SURVEY_PERIOD {
            let (log, topic) = (self.log.clone(), topic.to_owned());
            self.surveying = Some(tokio::spawn(async move { log.survey(&topic).await }));
        }
        if let Some(done) = self.surveying.as_mut().and_then(FutureExt::now_or_never) {
            (self.surveying, self.surveyed) = (None, Instant::now());
            match done {
                Ok(Ok(survey)) => self.survey = survey,
                Ok(Err(missing @ Error::Missing(_))) => return Err(missing),
                _ => {}
            }
        }
        Ok(())
    }

    /// Waits until there may be an event or a survey's result.
    pub(super) async fn changed(&mut self) {
        let _ = timeout(SURVEY_PERIOD / 5, self.events.changed()).await;
    }
}
