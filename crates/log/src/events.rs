//! Topics that other programs write, with many partitions, keys, compaction and transactions.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Error, Incarnation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    pub incarnation: Incarnation,
    /// The offsets that each partition holds.
    pub kept: Vec<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub offset: u64,
    /// Its timestamp, by its producer or its broker.
    pub time_ms: Option<u64>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Polled {
    Event(Event),
    /// There is no further event before this offset.
    Reached(u64),
    Nothing,
}

/// Reads a topic's committed events. Each partition has a queue of its own, so one that is not polled holds up no other.
#[async_trait]
pub trait Events: Send {
    /// Starts fetching a partition, once.
    fn start(&mut self, partition: u32, offset: u64) -> Result<(), Error>;

    /// It never skips: if the partition does not hold the next offset, it fails with [`Error::OutOfRange`].
    fn poll(&mut self, partition: u32) -> Result<Polled, Error>;

    /// Waits until a partition that had [nothing](Polled::Nothing) may have something.
    async fn changed(&mut self);
}

pub(crate) fn no_topics(topic: &str) -> Error {
    Error::Invalid(format!("the topic {topic} can be read only by a cluster whose log is Kafka"))
}
