//! A snapshot is a store of its own, with a checkpoint of each shard and a description, which is written last.

use seiwal_model::{SavedSnapshot, envelope};

use crate::{Checkpoints, Error};

const DESCRIPTION: &str = "description";

impl Checkpoints {
    /// One of this cluster's snapshots. [`Self::open`] gives the same for its [URL](Self::url).
    pub fn snapshot(&self, folder: &str) -> Self {
        Self { root: self.root.clone(), cluster: self.cluster.child("snapshots").child(folder) }
    }

    pub fn url(&self) -> String {
        self.cluster.url("")
    }

    pub async fn describe(&self, saved: &SavedSnapshot) -> Result<(), Error> {
        self.cluster.put(DESCRIPTION, envelope::seal(saved)).await
    }

    pub async fn description(&self) -> Result<SavedSnapshot, Error> {
        let missing = || Error::invalid(self.url(), "it holds no finished snapshot");
        let bytes = self.cluster.get(DESCRIPTION, None).await?.ok_or_else(missing)?;
        envelope::open(&bytes).map_err(|error| Error::unreadable(self.cluster.url(DESCRIPTION), error))
    }

    /// Deletes the snapshot, which has these shards.
    pub async fn discard(&self, shards: &[u64]) -> Result<(), Error> {
        self.cluster.delete(&[DESCRIPTION.to_owned()]).await?;
        for &shard in shards {
            self.remove(shard).await?;
        }
        Ok(())
    }
}
