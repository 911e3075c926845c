//! Appends to a topic, through whichever broker owns it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use tokio::sync::Mutex;

use super::brokers::{Brokers, Use};
use super::connection::Member;
use super::frame::{self, Body, pb};
use super::topic::Topic;
use crate::{AppendError, Error, Position, task};

#[derive(Default)]
pub(super) struct Producer(Mutex<Option<Arc<Member>>>);

impl Producer {
    /// It sends the record again after a failure, so the topic may get it twice.
    pub(super) async fn send(&self, topic: &Topic, record: &Bytes) -> Result<Position, AppendError> {
        let was_sent = AtomicBool::new(false);
        let attempt = || async {
            topic.check_known()?;
            let member = self.attach(topic).await?;
            let mut attempt = Attempt { producer: self, member: &member, has_succeeded: false };
            was_sent.store(true, Ordering::Relaxed);
            let position = publish(&member, None, record.clone()).await?;
            attempt.has_succeeded = true;
            Ok(position)
        };
        let explain = |cause: &str| format!("cannot append to {}: {cause}", topic.name.url);
        match task::persist(explain, attempt).await {
            Ok(position) => Box::pin(topic.mark_start(position)).await.map(|()| position).map_err(AppendError::Unknown),
            Err(error) if was_sent.into_inner() => Err(AppendError::Unknown(error)),
            Err(error) => Err(AppendError::Rejected(error)),
        }
    }

    async fn attach(&self, topic: &Topic) -> Result<Arc<Member>, Error> {
        let mut current = self.0.lock().await;
        match current.as_ref().filter(|member| member.is_open()) {
            Some(member) => Ok(member.clone()),
            None => Ok(current.insert(Arc::new(Box::pin(open(topic)).await?)).clone()),
        }
    }
}

/// Unless it succeeds, the next one looks for the topic's owner anew: a broker that has lost the topic need not say so.
struct Attempt<'p> {
    producer: &'p Producer,
    member: &'p Arc<Member>,
    has_succeeded: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if !self.has_succeeded
            && let Ok(mut current) = self.producer.0.try_lock()
        {
            current.take_if(|current| Arc::ptr_eq(current, self.member));
        }
    }
}

pub(super) async fn join(brokers: &Brokers, topic: &str) -> Result<Member, Error> {
    let open = |producer, request| Body::OpenProducer(pb::OpenProducer { topic: topic.to_owned(), producer, request });
    Member::join(brokers.owner(topic, Use::Writing).await?, open, Body::CloseProducer).await
}

async fn open(topic: &Topic) -> Result<Member, Error> {
    let joined = join(&topic.cluster.brokers, &topic.name.url).await;
    // Afterwards, since a topic that is deleted from then on closes the producer.
    topic.look().await.and(joined)
}

pub(super) async fn publish(member: &Member, key: Option<String>, record: Bytes) -> Result<Position, Error> {
    let sequence = member.connection.new_id();
    let label = pb::Label {
        producer_name: "seiwal".to_owned(),
        sequence,
        published_ms: UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64),
        key,
        plain_size: Some(record.len() as u32),
        batched: None,
    };
    let frame = frame::encode(Body::Publish(pb::Publish { producer: member.id, sequence }), Some((&label, record)));
    let position = match member.connection.ask(Some(member.id), sequence, frame).await? {
        Body::Receipt(receipt) => receipt.id.and_then(pb::Id::position),
        _ => None,
    };
    position.ok_or_else(|| Error::Unavailable("the broker gave the record no place".to_owned()))
}
