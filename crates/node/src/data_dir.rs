//! The directory that holds a node's files.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use seiwal_model::{SavedCatalog, envelope};

use crate::Fault;

/// Held by one process at a time.
#[derive(Debug)]
pub struct DataDir {
    root: PathBuf,
    _lock: File,
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Fault {
    move |error| Fault::Passing(format!("cannot {verb} {}: {error}", path.display()))
}

impl DataDir {
    /// Creates it if need be.
    pub fn open(root: &Path) -> Result<Self, Fault> {
        let (shards, lock_path) = (root.join("shards"), root.join("lock"));
        fs::create_dir_all(&shards).map_err(failed("create", &shards))?;
        let lock = File::create(&lock_path).map_err(failed("create", &lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { root: root.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                Err(Fault::Lasting(format!("the data directory {} is in use by another process", root.display())))
            }
            Err(TryLockError::Error(error)) => Err(failed("lock", &lock_path)(error)),
        }
    }

    /// Where the embedded log goes.
    pub fn log(&self) -> PathBuf {
        self.root.join("log")
    }

    pub(crate) fn shard(&self, id: u64) -> PathBuf {
        self.root.join("shards").join(format!("{id:016x}"))
    }

    /// Makes a shard's directory, so that it outlasts a power cut.
    pub(crate) fn create_shard(&self, id: u64) -> Result<PathBuf, Fault> {
        let path = self.shard(id);
        if !path.exists() {
            fs::create_dir(&path).and_then(|()| sync_parent(&path)).map_err(failed("create", &path))?;
        }
        Ok(path)
    }

    pub(crate) fn remove_shard(&self, id: u64) -> Result<(), Fault> {
        let path = self.shard(id);
        fs::remove_dir_all(&path).map_err(failed("remove", &path))
    }

    pub(crate) fn load_catalog(&self) -> Result<Option<SavedCatalog>, Fault> {
        let path = self.root.join("catalog");
        let unreadable = |error| Fault::Lasting(format!("cannot read {}: {error}", path.display()));
        match fs::read(&path) {
            Ok(bytes) => envelope::open(&bytes.into()).map(Some).map_err(unreadable),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed("read", &path)(error)),
        }
    }

    pub(crate) fn save_catalog(&self, saved: &SavedCatalog) -> Result<(), Fault> {
        let (path, partial) = (self.root.join("catalog"), self.root.join("catalog.partial"));
        let write = || {
            let mut file = File::create(&partial)?;
            file.write_all(&envelope::seal(saved))?;
            file.sync_all()?;
            fs::rename(&partial, &path)?;
            sync_parent(&path)
        };
        write().map_err(failed("write", &path))
    }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}
