//! Checkpoints of shards and of the catalog, kept in a directory, in S3 or in HDFS.
//!
//! ```text
//! URL/CLUSTER/catalog/POSITION
//! URL/CLUSTER/shards/SHARD/manifests/EPOCH-POSITION-ID
//! URL/CLUSTER/shards/SHARD/files/EPOCH-POSITION-FINGERPRINT-NAME
//! URL/CLUSTER/snapshots/FOLDER/description
//! URL/CLUSTER/snapshots/FOLDER/shards/...
//! ```
//!
//! A manifest is written after its files and deleted before them. `ID` and `FINGERPRINT` follow from the contents,
//! so a second upload at the same epoch and position cannot change what the first one stored.
//!
//! Every call needs a Tokio runtime with its timer on. On a current-thread runtime [`Checkpoints::in_memory`] is
//! deterministic.

mod backend;
mod catalog;
mod clean;
mod disk;
mod error;
mod folder;
mod manifest;
mod names;
mod restore;
mod snapshots;
mod upload;

use std::env;
use std::sync::Arc;

use bytes::Bytes;

use crate::backend::Backend;
pub use crate::error::Error;
use crate::folder::Folder;
pub use crate::manifest::Manifest;

/// How many files one upload or restore moves at a time. Each holds one piece in memory.
const FILES_AT_ONCE: usize = 4;
/// Above the 5 MiB that S3 demands of every part but the last.
const PIECE_BYTES: u64 = 8 << 20;

/// A place that holds checkpoints. Clones share their connections.
#[derive(Clone)]
pub struct Checkpoints {
    root: Folder,
    cluster: Folder,
}

impl Checkpoints {
    /// Takes `file:///DIR`, `s3://BUCKET/PREFIX` or `hdfs://NAMENODE/DIR`, and does no IO.
    ///
    /// S3 is configured by the `AWS_*` variables, and HDFS by the files in `HADOOP_CONF_DIR`.
    pub fn open(url: &str) -> Result<Self, Error> {
        Self::open_with(url, variables())
    }

    /// Like [`Self::open`], but takes the `AWS_*` variables from `variables` instead of the environment.
    pub fn open_with(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        Ok(Self::on(Backend::parse(url, variables)?))
    }

    /// An empty store in this process's memory, which its clones share.
    pub fn in_memory() -> Self {
        Self::on(Backend::in_memory())
    }

    fn on(backend: Backend) -> Self {
        let root = Folder::root(Arc::new(backend));
        Self { cluster: root.clone(), root }
    }

    /// The part of the store under `URL/cluster_id/`.
    pub fn of_cluster(&self, cluster_id: &str) -> Self {
        Self { root: self.root.clone(), cluster: self.root.child(cluster_id) }
    }

    /// Writes, reads and deletes a small object.
    pub async fn probe(&self) -> Result<(), Error> {
        let name = format!("probe-{:016x}", self.root.backend().next_probe());
        let written = Bytes::from(name.clone());
        self.cluster.put(&name, written.clone()).await?;
        let read = self.cluster.get(&name, None).await;
        let deleted = self.cluster.delete(std::slice::from_ref(&name)).await;
        if read? != Some(written) {
            return Err(Error::damaged(self.cluster.url(&name), "it does not read back as it was written"));
        }
        deleted
    }

    /// The shard's checkpoint with the greatest epoch and, within that epoch, the greatest position.
    pub async fn latest(&self, shard: u64) -> Result<Option<Manifest>, Error> {
        let folder = self.manifests(shard);
        let Some((name, bytes)) = folder.last(names::is_manifest).await? else { return Ok(None) };
        Manifest::read(&folder, shard, &name, &bytes).map(Some)
    }

    /// All of the shard's checkpoints, the latest last.
    pub async fn all(&self, shard: u64) -> Result<Vec<Manifest>, Error> {
        let (folder, mut all) = (self.manifests(shard), Vec::new());
        for name in folder.list().await?.into_keys().filter(|name| names::is_manifest(name)) {
            if let Some(bytes) = folder.get(&name, None).await? {
                all.push(Manifest::read(&folder, shard, &name, &bytes)?);
            }
        }
        Ok(all)
    }

    fn manifests(&self, shard: u64) -> Folder {
        self.shard(shard).child("manifests")
    }

    fn files(&self, shard: u64) -> Folder {
        self.shard(shard).child("files")
    }

    fn shard(&self, shard: u64) -> Folder {
        self.cluster.child("shards").child(&shard.to_string())
    }
}

fn variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// The whole store behind a URL that [`Checkpoints::open`] would take.
pub async fn object_store(url: &str) -> Result<Arc<dyn object_store::ObjectStore>, Error> {
    Backend::parse(url, variables())?.store().await.cloned()
}
