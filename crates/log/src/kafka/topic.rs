//! One incarnation of a topic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::types::RDKafkaErrorCode as Code;

use super::admin::{Admin, is_final};
use super::ffi::Failure;
use crate::contract::Extent;
use crate::{Error, Incarnation};

/// Kafka's requests name a topic, not its id, so they would silently reach a successor of the same name. This checks.
pub(super) struct Topic {
    pub(super) admin: Arc<Admin>,
    pub(super) name: Arc<str>,
    pub(super) id: Incarnation,
    gone: AtomicBool,
}

impl Topic {
    pub(super) fn new(admin: Arc<Admin>, name: &str, id: Incarnation) -> Self {
        Self { admin, name: name.into(), id, gone: AtomicBool::new(false) }
    }

    /// Fails if the latest look found the topic deleted or replaced.
    pub(super) fn check_known(&self) -> Result<(), Error> {
        if self.gone.load(Ordering::Relaxed) { Err(Error::Missing(self.name.to_string())) } else { Ok(()) }
    }

    /// Checks the settings of the topic that has the name now, and returns its id.
    pub(super) async fn audit(&self) -> Result<Incarnation, Error> {
        match self.verify().await {
            Ok(()) | Err(Error::Missing(_)) => Ok(self.admin.inspect(&self.name).await?.0),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn extent(&self) -> Result<Extent<'_>, Error> {
        self.verify().await?;
        Ok(Extent { name: &self.name, kept: self.admin.kept(&self.name).await? })
    }

    /// Turns the failure of an append or a read into an error.
    pub(super) async fn explain(&self, action: &str, failure: &Failure) -> Error {
        let unknown =
            matches!(failure.code, Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicOrPartition);
        if unknown && let Err(missing @ Error::Missing(_)) = self.verify().await {
            return missing;
        }
        let message = format!("cannot {action} topic {} (Kafka at {}): {failure}", self.name, self.admin.brokers);
        match failure.code {
            Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange => Error::OutOfRange(message),
            Code::BadMessage | Code::BadCompression | Code::InvalidMessage => Error::Damaged(message),
            code if is_final(code) => Error::Invalid(message),
            _ => Error::Unavailable(message),
        }
    }

    /// Fails unless the name still stands for this incarnation.
    pub(super) async fn verify(&self) -> Result<(), Error> {
        let gone = match self.admin.describe(&self.name).await {
            Ok(topic) => topic.id != self.id,
            Err(Error::Missing(_)) => true,
            Err(error) => return Err(error),
        };
        self.gone.store(gone, Ordering::Relaxed);
        self.check_known()
    }
}
