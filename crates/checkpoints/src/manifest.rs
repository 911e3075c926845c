use std::collections::BTreeSet;

use bytes::Bytes;
use prost::Message;
use seiwal_model::{Cursor, Position, envelope};

use crate::Error;
use crate::folder::Folder;
use crate::names::{self, Version};

/// The files of one checkpoint of a shard, and the cursor that they cover.
#[derive(Clone, PartialEq, Message)]
pub struct Manifest {
    #[prost(uint64, tag = "1")]
    pub shard: u64,
    #[prost(message, required, tag = "2")]
    epoch: Position,
    #[prost(message, required, tag = "3")]
    cursor: Cursor,
    #[prost(message, repeated, tag = "4")]
    pub(crate) files: Vec<StoredFile>,
    /// Tells apart manifests of one epoch and position.
    #[prost(fixed32, tag = "5")]
    id: u32,
    /// The files' shard time is no later than this, in milliseconds.
    #[prost(uint64, tag = "6")]
    pub time_ms: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredFile {
    /// In the checkpoint's folder.
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// In the shard's `files`.
    #[prost(string, tag = "2")]
    pub(crate) object: String,
    #[prost(uint64, tag = "3")]
    pub(crate) size: u64,
    /// The CRC-32 of the whole file.
    #[prost(fixed32, tag = "4")]
    pub(crate) checksum: u32,
    /// The CRC-32 of a table file's tail, or of all of any other file.
    #[prost(fixed32, tag = "5")]
    pub(crate) fingerprint: u32,
}

impl Manifest {
    pub(crate) fn new(shard: u64, epoch: u128, cursor: Cursor, time_ms: u64, files: Vec<StoredFile>) -> Self {
        let manifest = Self { shard, epoch: epoch.into(), cursor, files, id: 0, time_ms };
        Self { id: crc32fast::hash(&manifest.encode_to_vec()), ..manifest }
    }

    /// Decodes the object `name` in the `folder` of `shard`'s manifests.
    pub(crate) fn read(folder: &Folder, shard: u64, name: &str, bytes: &Bytes) -> Result<Self, Error> {
        let manifest: Self = envelope::open(bytes).map_err(|error| Error::unreadable(folder.url(name), error))?;
        if manifest.shard != shard || manifest.name() != name {
            let why = format!("it holds the manifest {} of shard {}", manifest.name(), manifest.shard);
            return Err(Error::damaged(folder.url(name), why));
        }
        manifest.check_names(folder)?;
        Ok(manifest)
    }

    /// The uploader's epoch.
    pub fn epoch(&self) -> u128 {
        self.epoch.into()
    }

    /// The last record that the files cover.
    pub fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    /// The size of all its files, including those shared with earlier checkpoints.
    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.size))
    }

    pub(crate) fn version(&self) -> Version {
        Version::at(self.epoch(), &self.cursor)
    }

    pub(crate) fn name(&self) -> String {
        self.version().manifest(self.id)
    }

    /// Refuses names that would leave their folder, or that two files share.
    pub(crate) fn check_names(&self, folder: &Folder) -> Result<(), Error> {
        let mut seen = BTreeSet::new();
        for StoredFile { name, object, .. } in &self.files {
            if !(names::is_plain(name) && names::is_plain(object) && seen.insert(name)) {
                let why = format!("it lists {name:?} as {object:?}, but names must be plain and unique");
                return Err(Error::damaged(folder.url(&self.name()), why));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Checkpoints;

    #[tokio::test]
    async fn a_name_that_leaves_the_folder_is_refused() {
        let outer = tempfile::tempdir().unwrap();
        let absolute = outer.path().join("absolute").display().to_string();
        for name in ["../beside", absolute.as_str(), "..", "", "a/b"] {
            let checkpoints = Checkpoints::in_memory();
            let file = StoredFile { name: name.to_owned(), object: "object".to_owned(), ..StoredFile::default() };
            let manifest = Manifest::new(1, 0, Cursor::default(), 0, vec![file]);
            checkpoints.files(1).put("object", Bytes::new()).await.unwrap();
            checkpoints.manifests(1).put(&manifest.name(), envelope::seal(&manifest)).await.unwrap();

            assert!(matches!(checkpoints.latest(1).await, Err(Error::Damaged(_))), "{name}");
            let restored = checkpoints.restore(&manifest, &outer.path().join("dir")).await;
            assert!(matches!(restored, Err(Error::Damaged(_))), "{name}");
            assert_eq!(outer.path().read_dir().unwrap().count(), 0);
        }
    }
}
