//! Creates, inspects, trims and deletes topics.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::ConfigResource;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::access::Brokers;
use super::batch::Batcher;
use super::ffi::{self, Description, Failure};
use super::requests::{self, Client, options};
use super::settings;
use crate::Error;
use crate::task::{self, Background};

/// The limit for one blocking call. It also bounds how long one can hold up the runtime's shutdown.
pub(super) const ATTEMPT: Duration = Duration::from_secs(3);

/// How many blocking calls run at once, so that hundreds of partitions do not take hundreds of threads.
const BLOCKING_CALLS: usize = 8;

pub(super) struct Admin {
    pub(super) brokers: Arc<Brokers>,
    /// That of this process.
    pub(super) site: String,
    pub(super) client: Client,
    blocking_calls: Semaphore,
    descriptions: Batcher<Description>,
    configs: Batcher<Arc<ConfigResource>>,
    dry_runs: Batcher<()>,
    creations: Batcher<()>,
    deletions: Batcher<()>,
}

impl Admin {
    pub(super) async fn start(brokers: Brokers, site: &str) -> Result<Self, Error> {
        let config = settings::admin(&brokers);
        let unusable = |cause| Error::Unavailable(format!("cannot start a Kafka client: {cause}"));
        let client: Client =
            Arc::new(task::blocking(move || config.create().map(Background::new).map_err(unusable)).await?);
        ffi::add_brokers(client.inner(), &brokers.list).map_err(|cause| Error::Invalid(cause.to_string()))?;
        Ok(Self {
            brokers: brokers.into(),
            site: site.to_owned(),
            blocking_calls: Semaphore::new(BLOCKING_CALLS),
            descriptions: Batcher::start(client.clone(), requests::describe),
            configs: Batcher::start(client.clone(), requests::configs),
            dry_runs: Batcher::start(client.clone(), requests::dry_run),
            creations: Batcher::start(client.clone(), requests::create),
            deletions: Batcher::start(client.clone(), requests::delete),
            client,
        })
    }

    /// Creates a topic with safe settings, unless it exists.
    pub(super) async fn create(&self, name: &str) -> Result<(), Error> {
        let create = || async { tolerate(Code::TopicAlreadyExists, self.creations.ask(name).await) };
        self.persist(&format!("create topic {name}"), create).await
    }

    pub(super) async fn delete(&self, name: &str) -> Result<(), Error> {
        self.persist(&format!("delete topic {name}"), || async {
            let Some(doomed) = self.lookup(name).await? else { return Ok(()) };
            tolerate(Code::UnknownTopicOrPartition, self.deletions.ask(name).await)?;
            // Brokers hear of it a moment after the controller.
            while self.lookup(name).await?.is_some_and(|topic| topic.id == doomed.id) {
                sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn describe(&self, name: &str) -> Result<Description, Error> {
        let topic = self.persist(&format!("describe topic {name}"), || self.lookup(name)).await?;
        topic.ok_or_else(|| Error::Missing(name.to_owned()))
    }

    pub(super) async fn settings(&self, name: &str) -> Result<Arc<ConfigResource>, Error> {
        let action = format!("read the settings of topic {name}");
        let found = self.persist(&action, || async {
            match self.configs.ask(name).await? {
                config if !config.entries.is_empty() => Ok(Some(config)),
                // `rdkafka` turns a refusal, and a broker that does not know the topic, into an empty answer.
                _ if self.lookup(name).await?.is_none() => Ok(None),
                _ => Err(Failure::new(Code::NoEnt, "the broker lists none; is DescribeConfigs allowed?")),
            }
        });
        found.await?.ok_or_else(|| Error::Missing(name.to_owned()))
    }

    /// The offsets that a partition holds.
    pub(super) async fn kept(&self, name: &str, partition: i32) -> Result<Range<u64>, Error> {
        self.persist(&format!("find the ends of topic {name}"), || async {
            let (client, name) = (self.client.clone(), name.to_owned());
            let (low, high) =
                self.blocking(move || Ok(client.inner().fetch_watermarks(&name, partition, ATTEMPT)?)).await?;
            // The two are asked for separately, so a trim in between can cross them.
            if (0..=high).contains(&low) { Ok(low as u64..high as u64) } else { Err(Code::OffsetNotAvailable.into()) }
        })
        .await
    }

    pub(super) async fn trim(&self, name: &str, keep: u64) -> Result<(), Error> {
        self.persist(&format!("trim topic {name}"), || async {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset(name, 0, Offset::Offset(keep as i64))?;
            let trimmed = self.client.delete_records(&offsets, &options()).await?;
            Ok(trimmed.find_partition(name, 0).ok_or(Code::BadMessage)?.error()?)
        })
        .await
    }

    /// A topic's description, or `None` if it surely does not exist.
    async fn lookup(&self, name: &str) -> Result<Option<Description>, Failure> {
        match self.descriptions.ask(name).await {
            Err(unknown) if unknown.code == Code::UnknownTopicOrPartition => {
                // The broker may be behind. A dry run of creating the topic asks the controller, which is not.
                match self.dry_runs.ask(name).await {
                    Err(failure) if failure.code == Code::TopicAlreadyExists => Err(unknown),
                    Err(failure) if !is_final(failure.code) => Err(failure),
                    _ => Ok(None),
                }
            }
            described => described.map(Some),
        }
    }

    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _permit = self.blocking_calls.acquire().await;
        requests::blocking(call).await
    }

    /// Repeats `attempt` until it succeeds, fails for good, or has taken [`task::PATIENCE`].
    pub(super) async fn persist<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        action: &str,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let sort = |failure: Failure| match is_final(failure.code) {
            true => Error::Invalid(failure.to_string()),
            false => Error::Unavailable(failure.to_string()),
        };
        let explain = |cause: &str| format!("cannot {action} (Kafka at {}): {cause}", self.brokers);
        task::persist(explain, || async { attempt().await.map_err(sort) }).await
    }
}

pub(super) fn tolerate(code: Code, outcome: Result<(), Failure>) -> Result<(), Failure> {
    outcome.or_else(|failure| if failure.code == code { Ok(()) } else { Err(failure) })
}

/// Whether Kafka refused a request without acting on it, and would again.
pub(super) fn is_final(code: Code) -> bool {
    matches!(
        code,
        Code::ClusterAuthorizationFailed
            | Code::TopicAuthorizationFailed
            | Code::TopicDeletionDisabled
            | Code::PolicyViolation
            | Code::InvalidTopic
            | Code::InvalidConfig
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::UnsupportedFeature
            | Code::UnsupportedVersion
    )
}
