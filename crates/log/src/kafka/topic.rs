//! One incarnation of a topic.

use std::sync::Arc;

use rdkafka::types::RDKafkaErrorCode as Code;
use tokio::sync::watch;

use super::admin::{Admin, is_final};
use super::ffi::{Description, Failure};
use super::settings;
use crate::contract::Extent;
use crate::{Error, Incarnation};

/// Kafka's requests name a topic, not its id, so they would silently reach a successor of the same name. This checks.
pub(super) struct Topic {
    pub(super) admin: Arc<Admin>,
    pub(super) name: Arc<str>,
    pub(super) id: Incarnation,
    /// Its zone has several sites.
    is_stretched: bool,
    gone: watch::Sender<bool>,
}

impl Topic {
    pub(super) fn new(admin: Arc<Admin>, name: &str, id: Incarnation, is_stretched: bool) -> Self {
        Self { admin, name: name.into(), id, is_stretched, gone: watch::Sender::new(false) }
    }

    /// Fails if the latest look found the topic deleted or replaced.
    pub(super) fn check_known(&self) -> Result<(), Error> {
        if *self.gone.borrow() { Err(Error::Missing(self.name.to_string())) } else { Ok(()) }
    }

    /// Ends when a look finds the topic deleted or replaced.
    pub(super) async fn found_gone(&self) {
        // This fails only without a sender.
        let _ = self.gone.subscribe().wait_for(|gone| *gone).await;
    }

    /// Checks the settings of the topic that has the name now, and returns its id.
    pub(super) async fn audit(&self) -> Result<Incarnation, Error> {
        let current = self.look().await?;
        self.inspect(&current).await.map(|_| current.id)
    }

    /// Refuses a described topic that is unsafe. Returns the size of the largest record that it takes.
    pub(super) async fn inspect(&self, found: &Description) -> Result<usize, Error> {
        settings::check_topic(&self.name, found, &*self.admin.settings(&self.name).await?, self.is_stretched)
    }

    pub(super) async fn extent(&self) -> Result<Extent<'_>, Error> {
        self.verify().await?;
        Ok(Extent { name: &self.name, kept: self.admin.kept(&self.name, 0).await? })
    }

    /// Turns the failure of an append or a read into an error.
    pub(super) async fn explain(&self, action: &str, failure: &Failure) -> Error {
        let unknown =
            matches!(failure.code, Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicOrPartition);
        let out_of_range = matches!(failure.code, Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange);
        if (unknown || out_of_range)
            && let Err(missing @ Error::Missing(_)) = self.verify().await
        {
            return missing;
        }
        let message = format!("cannot {action} topic {} (Kafka at {}): {failure}", self.name, self.admin.brokers);
        match failure.code {
            _ if out_of_range => Error::OutOfRange(message),
            Code::BadMessage | Code::BadCompression | Code::InvalidMessage => Error::Damaged(message),
            code if is_final(code) => Error::Invalid(message),
            _ => Error::Unavailable(message),
        }
    }

    /// Fails unless the name still stands for this incarnation.
    pub(super) async fn verify(&self) -> Result<(), Error> {
        self.look().await?;
        self.check_known()
    }

    /// Describes the topic that has the name now, and notes whether it is this one.
    async fn look(&self) -> Result<Description, Error> {
        let current = self.admin.describe(&self.name).await;
        let gone = match &current {
            Ok(topic) => topic.id != self.id,
            Err(Error::Missing(_)) => true,
            Err(_) => return current,
        };
        self.gone.send_if_modified(|known| std::mem::replace(known, gone) != gone);
        current
    }
}
