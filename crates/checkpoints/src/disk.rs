//! Work on local files, kept off the runtime's workers.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::{Error, PIECE_BYTES};

/// Runs `work` on the blocking pool. A current-thread runtime runs it inline, which keeps a simulation deterministic.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
        return work();
    }
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(_) => Err(Error::Unavailable("the process is shutting down".to_owned())),
    })
}

async fn at<T: Send + 'static>(
    verb: &'static str,
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    blocking(move || work(&path).map_err(|error| Error::failed(verb, path.display(), error))).await
}

/// The sorted names in `dir`, or none if it does not exist.
pub(crate) async fn names(dir: &Path) -> Result<Vec<OsString>, Error> {
    at("list", dir.to_owned(), |dir| {
        let entries = if_found(fs::read_dir(dir))?.into_iter().flatten();
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    })
    .await
}

/// Removes whatever is at `path`.
pub(crate) async fn remove(path: PathBuf) -> Result<(), Error> {
    at("remove", path, |path| {
        let is_dir = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
        if_found(if is_dir { fs::remove_dir_all(path) } else { fs::remove_file(path) }).map(drop)
    })
    .await
}

/// Creates `dir` and its missing parents, durably.
pub(crate) async fn create_dir(dir: &Path) -> Result<(), Error> {
    at("create", dir.to_owned(), |dir| {
        let dir = std::path::absolute(dir)?;
        let missing = dir.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&dir)?;
        dir.ancestors().skip(1).take(missing.max(1)).try_for_each(|parent| File::open(parent)?.sync_all())
    })
    .await
}

/// Syncs a file or a folder.
pub(crate) async fn sync(path: PathBuf) -> Result<(), Error> {
    at("sync", path, |path| File::open(path)?.sync_all()).await
}

/// Cuts `range` into pieces of `length` bytes, the last one shorter.
pub(crate) fn pieces(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(length as usize).map(move |start| start..range.end.min(start + length))
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) struct LocalFile {
    path: PathBuf,
    file: Arc<File>,
}

impl LocalFile {
    /// Opens `path` for reading and gives its size, if it is a regular file.
    pub(crate) async fn open(path: PathBuf) -> Result<Option<(Self, u64)>, Error> {
        at("read", path, |path| {
            let Some(metadata) = if_found(fs::symlink_metadata(path))?.filter(fs::Metadata::is_file) else {
                return Ok(None);
            };
            Ok(Some((Self { path: path.to_owned(), file: Arc::new(File::open(path)?) }, metadata.len())))
        })
        .await
    }

    /// Replaces whatever is at `path` by a new file, so that no write reaches another link to the old one.
    pub(crate) async fn create(path: PathBuf) -> Result<Self, Error> {
        remove(path.clone()).await?;
        at("create", path, |path| Ok(Self { path: path.to_owned(), file: Arc::new(File::create_new(path)?) })).await
    }

    pub(crate) async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let file = self.file.clone();
        at("read", self.path.clone(), move |_| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            Ok(bytes.into())
        })
        .await
    }

    pub(crate) async fn write(&self, offset: u64, bytes: Bytes) -> Result<(), Error> {
        let file = self.file.clone();
        at("write", self.path.clone(), move |_| file.write_all_at(&bytes, offset)).await
    }

    pub(crate) async fn sync(&self) -> Result<(), Error> {
        let file = self.file.clone();
        at("sync", self.path.clone(), move |_| file.sync_all()).await
    }

    /// The CRC-32 of `range`.
    pub(crate) async fn checksum(&self, range: Range<u64>) -> Result<u32, Error> {
        let mut hasher = crc32fast::Hasher::new();
        for piece in pieces(range, PIECE_BYTES) {
            hasher.update(&self.read(piece).await?);
        }
        Ok(hasher.finalize())
    }
}
