use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::disk::{self, LocalFile};
use crate::folder::Folder;
use crate::manifest::StoredFile;
use crate::{Checkpoints, Error, FILES_AT_ONCE, Manifest, PIECE_BYTES};

impl Checkpoints {
    /// Makes `dir` hold exactly the checkpoint's files, verified and synced. Intact files that it holds already, from
    /// an earlier attempt, are kept. After an error `dir` is fit only for another attempt.
    ///
    /// A checkpoint that was cleaned away meanwhile is [`Error::Unavailable`]: ask for the latest one again.
    pub async fn restore(&self, manifest: &Manifest, dir: &Path) -> Result<(), Error> {
        let manifests = self.manifests(manifest.shard);
        manifest.check_names(&manifests)?;
        disk::create_dir(dir).await?;
        let listed: BTreeSet<_> = manifest.files.iter().map(|file| OsStr::new(&file.name)).collect();
        for name in disk::names(dir).await? {
            if !listed.contains(name.as_os_str()) {
                disk::remove(dir.join(name)).await?;
            }
        }

        let folder = self.files(manifest.shard);
        let sizes = folder.list().await?;
        // Every later checkpoint replaces the small files, so they are fetched while they are sure to be there.
        let mut order: Vec<_> = (0..manifest.files.len()).collect();
        order.sort_by_key(|&index| manifest.files[index].name.ends_with(".sst"));
        let restores = stream::iter(order).map(|index| {
            let file = &manifest.files[index];
            restore_file(&folder, file, sizes.get(&file.object).copied(), dir.join(&file.name))
        });
        let restored: Result<(), _> = restores.buffer_unordered(FILES_AT_ONCE).try_collect().await;
        if matches!(restored, Err(Error::Damaged(_))) && manifests.get(&manifest.name(), None).await?.is_none() {
            return Err(Error::failed("restore", manifests.url(&manifest.name()), "it has been replaced or removed"));
        }
        restored?;
        disk::sync(dir.to_owned()).await
    }
}

async fn restore_file(
    folder: &Folder,
    file: &StoredFile,
    object_size: Option<u64>,
    path: PathBuf,
) -> Result<(), Error> {
    if let Some((local, size)) = LocalFile::open(path.clone()).await?
        && size == file.size
        && local.checksum(0..size).await? == file.checksum
    {
        return local.sync().await;
    }

    let damaged = |why: &str| Error::damaged(folder.url(&file.object), why);
    let missing = || damaged("it is missing");
    let size = object_size.ok_or_else(missing)?;
    if size != file.size {
        return Err(damaged(&format!("it has {size} bytes instead of {}", file.size)));
    }
    let local = LocalFile::create(path).await?;
    let mut hasher = crc32fast::Hasher::new();
    for piece in disk::pieces(0..size, PIECE_BYTES) {
        let bytes = folder.get(&file.object, Some(piece.clone())).await?.ok_or_else(missing)?;
        hasher.update(&bytes);
        local.write(piece.start, bytes).await?;
    }
    if hasher.finalize() != file.checksum {
        return Err(damaged("its checksum does not match"));
    }
    local.sync().await
}
