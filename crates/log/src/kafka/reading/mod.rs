//! Readers, and the clients that they share.
//!
//! A [`Fetcher`] copies records from Kafka into each reader's [`Inbox`]. A client has one position in each topic and
//! remembers topics by name, so a second reader of a topic, or one of a successor of the same name, takes another
//! fetcher. A fetcher ends with its last reader.

mod fetcher;
mod inbox;
mod reader;
mod track;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;

use self::fetcher::{Command, Fetcher};
use self::inbox::{Budget, Inbox};
use self::reader::KafkaReader;
use super::topic::Topic;
use crate::{Error, Incarnation, task};

/// How often the topics that are being read are looked for. A consumer does not report one that is deleted.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// All readers of a log.
#[derive(Default)]
pub(super) struct Readers {
    groups: Mutex<Vec<Weak<Group>>>,
    budget: Arc<Budget>,
}

/// The readers that share a fetcher.
struct Group {
    fetcher: Fetcher,
    /// Every topic that the fetcher has read.
    seats: Mutex<HashMap<Arc<str>, Seat>>,
}

struct Seat {
    id: Incarnation,
    /// The topic, while it has a reader here.
    taken: Option<Arc<Topic>>,
}

/// A reader's seat, given up when it is dropped.
struct Subscription {
    name: Arc<str>,
    inbox: Arc<Inbox>,
    group: Arc<Group>,
    _readers: Arc<Readers>,
}

impl Readers {
    pub(super) fn start() -> Arc<Self> {
        let readers = Arc::<Self>::default();
        tokio::spawn(look_for_deletions(Arc::downgrade(&readers)));
        readers
    }

    pub(super) async fn open(self: &Arc<Self>, topic: Arc<Topic>, from: u64) -> Result<KafkaReader, Error> {
        let readers = self.clone();
        task::blocking(move || Ok(KafkaReader::new(readers.subscribe(&topic, from)?, topic, from))).await
    }

    /// Blocks.
    fn subscribe(self: Arc<Self>, topic: &Arc<Topic>, from: u64) -> Result<Subscription, Error> {
        let mut groups = self.groups.lock();
        groups.retain(|group| group.strong_count() > 0);
        let group = match groups.iter().filter_map(Weak::upgrade).find(|group| group.has_room_for(topic)) {
            Some(group) => group,
            None => {
                let unusable = |cause| Error::Unavailable(format!("cannot start a Kafka client: {cause}"));
                let fetcher = Fetcher::start(&topic.admin.brokers, &topic.admin.site).map_err(unusable)?;
                let group = Arc::new(Group { fetcher, seats: Mutex::default() });
                groups.push(Arc::downgrade(&group));
                group
            }
        };
        let (name, inbox) = (topic.name.clone(), Arc::new(Inbox::new(self.budget.clone())));
        group.seats.lock().insert(name.clone(), Seat { id: topic.id, taken: Some(topic.clone()) });
        group.fetcher.send(Command::Open { name: name.clone(), from, inbox: inbox.clone() });
        Ok(Subscription { name, inbox, group, _readers: self.clone() })
    }

    fn topics(&self) -> Vec<Arc<Topic>> {
        let mut topics = Vec::new();
        for group in self.groups.lock().iter().filter_map(Weak::upgrade) {
            topics.extend(group.seats.lock().values().filter_map(|seat| seat.taken.clone()));
        }
        topics
    }
}

/// The questions travel in one batch, and a topic that is found gone wakes its readers.
async fn look_for_deletions(readers: Weak<Readers>) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let Some(topics) = readers.upgrade().map(|readers| readers.topics()) else { return };
        topics.into_iter().map(|topic| async move { topic.verify().await }).collect::<JoinSet<_>>().join_all().await;
    }
}

impl Group {
    fn has_room_for(&self, topic: &Topic) -> bool {
        self.seats.lock().get(&topic.name).is_none_or(|seat| seat.id == topic.id && seat.taken.is_none())
    }
}

impl Subscription {
    fn resume(&self) {
        self.group.fetcher.send(Command::Resume(self.name.clone()));
    }

    fn hurry(&self, is_hurried: bool) {
        self.group.fetcher.send(Command::Hurry(self.name.clone(), is_hurried));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // In this order, the fetcher hears of the close before it hears of the seat's next reader.
        self.group.fetcher.send(Command::Close(self.name.clone()));
        if let Some(seat) = self.group.seats.lock().get_mut(&self.name) {
            seat.taken = None;
        }
    }
}
