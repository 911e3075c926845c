//! Writes messages to a topic that is not a log of ours.

use async_trait::async_trait;
use bytes::Bytes;

use crate::kafka::KafkaPublisher;
use crate::pulsar::PulsarPublisher;
use crate::{Error, contract};

const FORMS: &str =
    "kafka://HOST:PORT[,HOST:PORT]/TOPIC or pulsar[+ssl]://HOST:PORT[,HOST:PORT]/TENANT/NAMESPACE/TOPIC";

pub struct Message {
    pub key: String,
    pub value: Bytes,
}

#[async_trait]
pub trait Publisher: Send + Sync {
    /// Messages with one key keep their order. Returns the places of those that are too large for the topic; after an
    /// error, any of the others may be there.
    async fn publish(&self, messages: &[Message]) -> Result<Vec<usize>, Error>;
}

/// Fails unless a broker answers for the topic.
pub async fn publisher(url: &str) -> Result<Box<dyn Publisher>, Error> {
    let invalid = || Error::Invalid(format!("a topic's URL is {FORMS}"));
    let (scheme, rest) = url.split_once("://").ok_or_else(invalid)?;
    let (brokers, path) = rest.split_once('/').ok_or_else(invalid)?;
    if !brokers.split(',').all(contract::is_address) || path.split('/').any(|name| contract::check_name(name).is_err())
    {
        return Err(invalid());
    }
    match (scheme, path.split('/').count()) {
        ("kafka", 1) => Ok(Box::new(KafkaPublisher::connect(brokers, path).await?)),
        ("pulsar" | "pulsar+ssl", 3) => {
            Ok(Box::new(PulsarPublisher::connect(&format!("{scheme}://{brokers}"), path).await?))
        }
        _ => Err(invalid()),
    }
}
