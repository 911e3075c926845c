//! The list of what a shard could not apply.

use prost::Message;
use seiwal_model::{Reject, Rejects};

use super::Staged;
use crate::{Error, Store, keys};

/// How many are listed. Older ones are only counted.
const KEPT: u64 = 10_000;

impl Staged {
    /// `partition` is given for an event of the table's topic.
    pub(super) fn reject(&mut self, partition: Option<u32>, position: u128, reason: &str) {
        let reject = Reject { partition, position: Some(position.into()), reason: reason.to_owned() };
        self.batch.put(keys::reject(self.state.set_aside), reject.encode_to_vec());
        if let Some(oldest) = self.state.set_aside.checked_sub(KEPT) {
            self.batch.delete(keys::reject(oldest));
        }
        self.state.set_aside += 1;
    }

    pub(super) fn forget_rejects(&mut self) {
        self.batch.delete_range([keys::REJECT], [keys::REJECT + 1]);
        self.state.set_aside = 0;
    }
}

impl Store {
    pub fn rejects(&self) -> Result<Rejects, Error> {
        let count = self.state()?.set_aside;
        let mut rejects = Vec::new();
        for number in count.saturating_sub(KEPT)..count {
            rejects.extend(self.db.get_pinned(keys::reject(number))?.map(|value| Reject::decode(&*value)).transpose()?);
        }
        Ok(Rejects { count, rejects })
    }
}
