//! A log in Kafka: each partition is a topic of the same name, with one partition.

mod access;
mod admin;
mod batch;
mod events;
mod ffi;
mod logging;
mod publisher;
mod reading;
mod requests;
mod settings;
mod sites;
mod topic;
mod witness;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rdkafka::types::RDKafkaErrorCode as Code;

use self::access::Brokers;
use self::admin::{ATTEMPT, Admin};
use self::ffi::{Failure, Producer, ProducerTopic};
pub(crate) use self::publisher::KafkaPublisher;
use self::reading::Readers;
use self::sites::Racks;
use self::topic::Topic;
use self::witness::{Verdict, Witness};
use crate::contract::{self, Chain};
use crate::task::PATIENCE;
use crate::{
    AppendError, Appended, Bounds, Error, Events, Incarnation, Log, Options, Partition, Position, Reader, Sites, Survey,
};

/// A broker serves one request of a connection at a time, so partitions spread over a few producers. Each costs a
/// thread per broker, and two more.
const PRODUCERS: usize = 4;
/// The same where each request waits for another site.
const STRETCHED_PRODUCERS: usize = 16;

/// A log in a Kafka cluster. It acknowledges a record once every in-sync replica has it.
#[derive(Clone)]
pub struct KafkaLog {
    admin: Arc<Admin>,
    readers: Arc<Readers>,
    racks: Arc<Racks>,
    /// By their zones' sites, so that no write queues behind one that waits for another site.
    pools: Arc<Mutex<HashMap<Vec<String>, Arc<Pool>>>>,
    /// Those of this zone.
    sites: Vec<String>,
}

impl KafkaLog {
    /// Takes a [URL](crate::URL_FORMS), whose `kafka://` may be left out. Fails if no broker answers within 10 seconds.
    ///
    /// The log runs tasks on the calling runtime, and works for as long as that does.
    pub async fn connect(url: &str, options: &Options) -> Result<Self, Error> {
        let admin = Arc::new(Admin::start(Brokers::new(url, &options.credentials)?, &options.site).await?);
        let (racks, pools, sites) = Default::default();
        let log = Self { admin, readers: Readers::start(), racks, pools, sites };
        let ping = || {
            let pool = log.pool();
            log.admin.blocking(move || pool.least_used()?.ping(ATTEMPT))
        };
        log.admin.persist("reach any broker", ping).await?;
        Ok(log)
    }

    fn pool(&self) -> Arc<Pool> {
        let size = if self.sites.len() > 1 { STRETCHED_PRODUCERS } else { PRODUCERS };
        let start = || Arc::new(Pool { brokers: self.admin.brokers.clone(), size, producers: Mutex::default() });
        self.pools.lock().entry(self.sites.clone()).or_insert_with(start).clone()
    }
}

#[async_trait]
impl Log for KafkaLog {
    fn is_exclusive(&self) -> bool {
        false
    }

    fn zone(self: Arc<Self>, _: &str, sites: &[String]) -> Arc<dyn Log> {
        Arc::new(Self { sites: sites.to_vec(), ..Self::clone(&self) })
    }

    fn sites(&self) -> Option<&dyn Sites> {
        Some(self)
    }

    async fn create(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        match self.open(name).await {
            Err(Error::Missing(_)) if self.sites.is_empty() => self.admin.create(name).await?,
            Err(Error::Missing(_)) => self.create_in_sites(name).await?,
            opened => return opened,
        }
        self.open(name).await
    }

    async fn open(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        contract::check_name(name)?;
        let found = self.admin.describe(name).await?;
        let topic = Arc::new(Topic::new(self.admin.clone(), name, found.id, self.sites.len() > 1));
        let max_record_bytes = topic.inspect(&found).await?;
        let attach = || {
            let (pool, name) = (self.pool(), topic.name.clone());
            self.admin.blocking(move || pool.least_used()?.topic(&name, ATTEMPT))
        };
        let sender = self.admin.persist(&format!("find the leader of topic {name}"), attach).await?;
        let readers = self.readers.clone();
        Ok(Arc::new(KafkaPartition { topic, sender, readers, max_record_bytes, chain: Chain::default() }))
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        contract::check_name(name)?;
        self.admin.delete(name).await
    }

    async fn survey(&self, topic: &str) -> Result<Survey, Error> {
        events::survey(&self.admin, topic).await
    }

    async fn events(&self, topic: &str, partitions: usize) -> Result<Box<dyn Events>, Error> {
        events::open(&self.admin, topic, partitions).await
    }
}

struct Pool {
    brokers: Arc<Brokers>,
    size: usize,
    producers: Mutex<Vec<Arc<Producer<Witness>>>>,
}

impl Pool {
    /// The producer with the fewest partitions, started now if all are in use and there is room for another. Blocks.
    fn least_used(&self) -> Result<Arc<Producer<Witness>>, Failure> {
        let mut producers = self.producers.lock();
        if let Some(producer) = producers.iter().min_by_key(|producer| Arc::strong_count(producer))
            && (Arc::strong_count(producer) == 1 || producers.len() == self.size)
        {
            return Ok(producer.clone());
        }
        let producer = Producer::start(&settings::producer(&self.brokers), Witness::default())?;
        producers.push(producer.clone());
        Ok(producer)
    }
}

struct KafkaPartition {
    topic: Arc<Topic>,
    sender: ProducerTopic<Witness>,
    readers: Arc<Readers>,
    max_record_bytes: usize,
    chain: Chain,
}

impl KafkaPartition {
    async fn send(&self, record: Bytes) -> Result<(u64, u64), AppendError> {
        contract::check_size(&self.topic.name, &record, self.max_record_bytes)?;
        self.topic.check_known().map_err(AppendError::Rejected)?;
        let (ticket, verdict) = self.sender.producer.observer().ticket();
        self.sender.send(record, ticket);
        // librdkafka gives up first, and then knows more. It looks for expired records once a second.
        let verdict = tokio::time::timeout(PATIENCE + Duration::from_secs(3), verdict).await.ok().and_then(Result::ok);
        match verdict.unwrap_or_else(|| Verdict::InDoubt(Code::MessageTimedOut.into())) {
            Verdict::Stored { stretch, offset } => Ok((stretch, offset)),
            Verdict::Refused(failure) => Err(AppendError::Rejected(self.explain(&failure).await)),
            Verdict::InDoubt(failure) => Err(AppendError::Unknown(self.explain(&failure).await)),
        }
    }

    /// Boxed, so that the future of every append does not carry room for it.
    async fn explain(&self, failure: &Failure) -> Error {
        Box::pin(self.topic.explain("append to", failure)).await
    }
}

#[async_trait]
impl Partition for KafkaPartition {
    fn incarnation(&self) -> Incarnation {
        self.topic.id
    }

    fn max_record_bytes(&self) -> usize {
        self.max_record_bytes
    }

    async fn append(&self, record: Bytes) -> Result<Appended, AppendError> {
        self.chain.extend(self.send(record).await)
    }

    async fn bounds(&self) -> Result<Bounds, Error> {
        Ok(self.topic.extent().await?.bounds())
    }

    async fn read(&self, from: Option<Position>) -> Result<Box<dyn Reader>, Error> {
        let start = self.topic.extent().await?.start(from)?;
        Ok(Box::new(self.readers.open(self.topic.clone(), start).await?))
    }

    async fn trim(&self, keep: Position) -> Result<(), Error> {
        match self.topic.extent().await?.trim(keep)? {
            Some(keep) => self.topic.admin.trim(&self.topic.name, keep).await,
            None => Ok(()),
        }
    }

    async fn audit(&self) -> Result<Incarnation, Error> {
        self.topic.audit().await
    }
}
