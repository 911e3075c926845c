//! Two lists that a shard keeps: what it could not apply, and what a deposed home had stranded.

use prost::Message;
use rocksdb::WriteBatch;
use seiwal_model::{Reject, Rejects, StrandedList};

use super::Staged;
use crate::{Error, Store, keys};

/// How many are listed. Older ones are only counted.
const KEPT: u64 = 10_000;

/// Adds an item to the list of this kind, which has had `count` so far.
pub(super) fn list(batch: &mut WriteBatch, kind: u8, count: &mut u64, item: &impl Message) {
    batch.put(keys::numbered(kind, *count), item.encode_to_vec());
    if let Some(oldest) = count.checked_sub(KEPT) {
        batch.delete(keys::numbered(kind, oldest));
    }
    *count += 1;
}

impl Staged {
    /// `partition` is given for an event of the table's topic.
    pub(super) fn reject(&mut self, partition: Option<u32>, position: u128, reason: &str) {
        let reject = Reject { partition, position: Some(position.into()), reason: reason.to_owned() };
        list(&mut self.batch, keys::REJECT, &mut self.state.set_aside, &reject);
    }

    pub(super) fn forget_lists(&mut self) {
        [keys::REJECT, keys::STRANDED].into_iter().for_each(|kind| self.batch.delete_range([kind], [kind + 1]));
        self.state.set_aside = 0;
        self.state.link.iter_mut().for_each(|link| link.stranded = 0);
    }
}

impl Store {
    fn listed<M: Message + Default>(&self, kind: u8, count: u64) -> Result<Vec<M>, Error> {
        let mut items = Vec::new();
        for number in count.saturating_sub(KEPT)..count {
            items
                .extend(self.db.get_pinned(keys::numbered(kind, number))?.map(|value| M::decode(&*value)).transpose()?);
        }
        Ok(items)
    }

    pub fn rejects(&self) -> Result<Rejects, Error> {
        let count = self.state()?.set_aside;
        Ok(Rejects { count, rejects: self.listed(keys::REJECT, count)? })
    }

    pub fn stranded(&self) -> Result<StrandedList, Error> {
        let count = self.state()?.link.unwrap_or_default().stranded;
        Ok(StrandedList { count, latest: self.listed(keys::STRANDED, count)? })
    }
}
