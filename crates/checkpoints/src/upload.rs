use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use seiwal_model::{Cursor, envelope};

use crate::disk::{self, LocalFile};
use crate::folder::Folder;
use crate::manifest::StoredFile;
use crate::names::{self, Version};
use crate::{Checkpoints, Error, FILES_AT_ONCE, Manifest, PIECE_BYTES};

/// Covers a table file's properties, which hold the ids of the database and the session that wrote it.
const TAIL_BYTES: u64 = 64 << 10;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;

impl Checkpoints {
    /// Uploads the RocksDB checkpoint in `dir`, a flat folder, and then its manifest.
    ///
    /// A table file is not uploaded again if `base` lists it with the same name, size and tail, and its object is
    /// still there. `base` may come from another replica, whose files have the same names but other contents.
    pub async fn upload(
        &self,
        shard: u64,
        epoch: u128,
        cursor: &Cursor,
        time_ms: u64,
        dir: &Path,
        base: Option<&Manifest>,
    ) -> Result<Manifest, Error> {
        let names = disk::names(dir).await?;
        if names.is_empty() {
            return Err(Error::invalid(dir.display(), "it is missing or empty"));
        }
        let folder = self.files(shard);
        let reusable = reusable(&folder, base).await?;
        let upload = Upload { folder, version: Version::at(epoch, cursor), dir, reusable };
        let uploads = stream::iter(names).map(|name| upload.file(name));
        let mut files: Vec<_> = uploads.buffer_unordered(FILES_AT_ONCE).try_collect().await?;
        files.sort_by(|a, b| a.name.cmp(&b.name));

        let manifest = Manifest::new(shard, epoch, cursor.clone(), time_ms, files);
        self.manifests(shard).put(&manifest.name(), envelope::seal(&manifest)).await?;
        Ok(manifest)
    }
}

/// The table files of `base` that the store still has, by name.
async fn reusable(folder: &Folder, base: Option<&Manifest>) -> Result<BTreeMap<String, StoredFile>, Error> {
    let Some(base) = base else { return Ok(BTreeMap::new()) };
    let sizes = folder.list().await?;
    let files = base.files.iter().filter(|file| is_table(&file.name) && sizes.get(&file.object) == Some(&file.size));
    Ok(files.map(|file| (file.name.clone(), file.clone())).collect())
}

fn is_table(name: &str) -> bool {
    name.ends_with(".sst")
}

struct Upload<'a> {
    folder: Folder,
    version: Version,
    dir: &'a Path,
    reusable: BTreeMap<String, StoredFile>,
}

impl Upload<'_> {
    async fn file(&self, name: OsString) -> Result<StoredFile, Error> {
        let path = self.dir.join(&name);
        let invalid = || Error::invalid(path.display(), "a checkpoint holds only regular files with plain names");
        let name = name.into_string().ok().filter(|name| names::is_plain(name)).ok_or_else(invalid)?;
        let (file, size) = LocalFile::open(path.clone()).await?.ok_or_else(invalid)?;

        let from = if is_table(&name) { size.saturating_sub(TAIL_BYTES) } else { 0 };
        let fingerprint = file.checksum(from..size).await?;
        if let Some(stored) = self.reusable.get(&name)
            && (stored.size, stored.fingerprint) == (size, fingerprint)
        {
            return Ok(stored.clone());
        }
        let object = self.version.file(fingerprint, &name);
        let checksum = self.send(&file, size, &object).await?;
        Ok(StoredFile { name, object, size, checksum, fingerprint })
    }

    /// Returns the checksum of what was sent.
    async fn send(&self, file: &LocalFile, size: u64, object: &str) -> Result<u32, Error> {
        let mut hasher = crc32fast::Hasher::new();
        if size <= PIECE_BYTES {
            let bytes = file.read(0..size).await?;
            hasher.update(&bytes);
            self.folder.put(object, bytes).await?;
        } else {
            let pieces = disk::pieces(0..size, PIECE_BYTES.max(size.div_ceil(MAX_PARTS)));
            let parts = stream::iter(pieces).then(|piece| file.read(piece));
            self.folder.put_parts(object, parts.inspect_ok(|part| hasher.update(part))).await?;
        }
        Ok(hasher.finalize())
    }
}
