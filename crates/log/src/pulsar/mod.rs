//! A log in Pulsar: each partition is a topic without partitions, and each zone a namespace.
//!
//! Records go over the binary protocol, one to an entry, and a position is a ledger and an entry. All else goes through
//! the admin API.

mod access;
mod brokers;
mod connection;
mod frame;
mod labels;
mod policies;
mod producer;
mod publisher;
mod reader;
mod rehearsal;
mod rest;
mod sites;
mod stats;
mod topic;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::access::Access;
use self::brokers::Brokers;
use self::producer::Producer;
pub(crate) use self::publisher::PulsarPublisher;
use self::reader::PulsarReader;
use self::rest::Rest;
use self::stats::{HOLD, INCARNATION, Stats};
use self::topic::Topic;
use crate::contract::{self, Chain, MAX_RECORD_BYTES};
use crate::{
    AppendError, Appended, Bounds, Error, Incarnation, Log, Options, Partition, Position, Reader, Sites, task,
};

/// More than a message's label and framing take.
const FRAMING_BYTES: usize = 1024;

/// A log in a Pulsar cluster. It acknowledges a record once enough bookies have synced it.
pub struct PulsarLog {
    cluster: Arc<Cluster>,
    /// `TENANT/ZONE`.
    namespace: String,
    sites: Vec<String>,
}

/// What all zones share.
struct Cluster {
    tenant: String,
    brokers: Brokers,
    rest: Rest,
    max_record_bytes: usize,
    /// Held while a namespace is being set up.
    preparing: tokio::sync::Mutex<()>,
}

/// A topic's.
struct Name {
    namespace: String,
    /// `persistent://TENANT/ZONE/PARTITION`.
    url: String,
}

impl Name {
    fn path(&self, suffix: &str) -> String {
        self.url.replacen("://", "/", 1) + suffix
    }

    fn missing(&self) -> Error {
        Error::Missing(self.url.clone())
    }
}

impl Cluster {
    async fn ask<T: DeserializeOwned>(&self, topic: &Name, about: &str) -> Result<T, Error> {
        match self.rest.get(&topic.path(&format!("/{about}"))).await {
            Err(Error::Missing(_)) => Err(topic.missing()),
            answer => answer,
        }
    }

    /// Finishes the job of a creator that did not, since a topic has no records until both steps are done.
    async fn create_topic(&self, name: &Name) -> Result<(), Error> {
        let attempt = || async {
            let steps = async {
                self.rest.put(&name.path(""), json!({INCARNATION: Incarnation::new_v4().to_string()})).await?;
                let earliest = json!({"ledgerId": -1, "entryId": -1});
                self.rest.put(&name.path(&format!("/subscription/{HOLD}")), earliest).await
            };
            // Another broker may have yet to hear of the step before.
            steps.await.map_err(|error| {
                if let Error::Missing(_) = error { Error::Unavailable(error.to_string()) } else { error }
            })
        };
        task::persist(|cause| format!("cannot create {}: {cause}", name.url), attempt).await
    }
}

impl PulsarLog {
    /// Fails unless a broker and the admin API each answer within 10 seconds.
    ///
    /// The log runs tasks on the calling runtime, and works for as long as that does.
    pub async fn connect(url: &str, options: &Options) -> Result<Self, Error> {
        let access = Arc::new(Access::new(url, options)?);
        let (brokers, rest, tenant) =
            (Brokers::new(access.clone()), Rest::new(access.clone())?, access.address.tenant.clone());
        let connection =
            task::persist(|cause| format!("cannot reach Pulsar at {url}: {cause}"), || brokers.any()).await?;
        let servers = access.address.admins.join(",");
        rest.get::<Value>(&format!("namespaces/{tenant}")).await.map_err(|error| match error {
            Error::Missing(_) => {
                Error::Invalid(format!("Pulsar has no tenant {tenant}, or {servers} is not its admin API"))
            }
            Error::Unavailable(text) => {
                Error::Unavailable(format!("{text}; ?admin=HOST:PORT in the URL says where it is"))
            }
            other => other,
        })?;
        let max_record_bytes = connection.largest_message.saturating_sub(FRAMING_BYTES).min(MAX_RECORD_BYTES);
        let cluster = Arc::new(Cluster { tenant, brokers, rest, max_record_bytes, preparing: Default::default() });
        Ok(Self::new(cluster, "seiwal", &[]))
    }

    fn new(cluster: Arc<Cluster>, zone: &str, sites: &[String]) -> Self {
        Self { namespace: format!("{}/{zone}", cluster.tenant), cluster, sites: sites.to_vec() }
    }

    fn name(&self, partition: &str) -> Result<Name, Error> {
        contract::check_name(partition)?;
        Ok(Name { namespace: self.namespace.clone(), url: format!("persistent://{}/{partition}", self.namespace) })
    }

    /// The path of the namespace, or of one of its policies.
    fn path(&self, suffix: &str) -> String {
        format!("namespaces/{}{suffix}", self.namespace)
    }

    /// `None` if there is no such namespace yet.
    async fn policies(&self) -> Result<Option<Value>, Error> {
        crate::unless_missing(self.cluster.rest.get(&self.path("")).await)
    }

    async fn prepare(&self) -> Result<(), Error> {
        let _turn = self.cluster.preparing.lock().await;
        match self.policies().await? {
            found if !self.sites.is_empty() => self.prepare_sites(found).await,
            Some(_) => Ok(()),
            None => self.cluster.rest.put(&self.path(""), policies::new_namespace(None)).await,
        }
    }
}

#[async_trait]
impl Log for PulsarLog {
    fn is_exclusive(&self) -> bool {
        false
    }

    fn zone(self: Arc<Self>, name: &str, sites: &[String]) -> Arc<dyn Log> {
        Arc::new(Self::new(self.cluster.clone(), name, sites))
    }

    fn sites(&self) -> Option<&dyn Sites> {
        Some(self)
    }

    async fn create(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        let topic = self.name(name)?;
        match self.cluster.ask::<Stats>(&topic, "internalStats").await {
            Ok(stats) if stats.has_hold() || stats.first_ledger().is_some() || stats.incarnation().is_none() => {}
            Ok(_) | Err(Error::Missing(_)) => {
                self.prepare().await?;
                self.cluster.create_topic(&topic).await?;
            }
            Err(error) => return Err(error),
        }
        self.open(name).await
    }

    async fn open(&self, name: &str) -> Result<Arc<dyn Partition>, Error> {
        let topic = Arc::new(Topic::open(self.cluster.clone(), self.name(name)?).await?);
        Ok(Arc::new(PulsarPartition { topic, producer: Producer::default(), chain: Chain::default() }))
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.cluster.rest.delete(&self.name(name)?.path("?force=true")).await
    }
}

struct PulsarPartition {
    topic: Arc<Topic>,
    producer: Producer,
    chain: Chain,
}

#[async_trait]
impl Partition for PulsarPartition {
    fn incarnation(&self) -> Incarnation {
        self.topic.id
    }

    fn max_record_bytes(&self) -> usize {
        self.topic.cluster.max_record_bytes
    }

    async fn append(&self, record: Bytes) -> Result<Appended, AppendError> {
        contract::check_size(&self.topic.name.url, &record, self.max_record_bytes())?;
        // BookKeeper never hands out a position twice, so all time is one stretch.
        self.chain.extend(self.producer.send(&self.topic, &record).await.map(|position| (0, position.0)))
    }

    async fn bounds(&self) -> Result<Bounds, Error> {
        Ok(self.topic.look().await?.1)
    }

    async fn read(&self, from: Option<Position>) -> Result<Box<dyn Reader>, Error> {
        let bounds = self.bounds().await?;
        let from = from.unwrap_or(Position(bounds.trimmed.map_or(0, |trimmed| trimmed.0 + 1)));
        self.topic.check_start(from, bounds)?;
        Ok(Box::new(PulsarReader::start(self.topic.clone(), from)))
    }

    async fn trim(&self, keep: Position) -> Result<(), Error> {
        self.topic.trim(keep).await
    }

    async fn audit(&self) -> Result<Incarnation, Error> {
        self.topic.audit().await
    }
}
