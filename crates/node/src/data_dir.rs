//! The directory that holds a node's files.
//!
//! A replica is made in `scratch` and then renamed to `shards/ID-LIFE`, so one that is there is whole. A replica that
//! takes another's place has a later life: a scanner may keep the old database open, and RocksDB deletes files by path.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use prost::Message;
use seiwal_checkpoints::Checkpoints;
use seiwal_model::{Identity, SavedCatalog, envelope};

use crate::Fault;

/// Held by one process at a time.
#[derive(Debug)]
pub struct DataDir {
    root: PathBuf,
    node: u64,
    /// The life of each shard's replica.
    replicas: Mutex<BTreeMap<u64, u64>>,
    /// For lives and scratch directories.
    next_number: AtomicU64,
    _lock: File,
}

/// A path for a directory that is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn create(&self) -> Result<(), Fault> {
        fs::create_dir(&self.0).map_err(failed("create", &self.0))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Large files take a while. What is left goes at the next start.
        let path = std::mem::take(&mut self.0);
        let _ = std::thread::Builder::new().spawn(|| fs::remove_dir_all(path));
    }
}

pub(crate) fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Fault {
    move |error| Fault::Passing(format!("cannot {verb} {}: {error}", path.display()))
}

impl DataDir {
    /// Creates it if need be.
    pub fn open(root: &Path) -> Result<Self, Fault> {
        let (shards, scratch, lock_path) = (root.join("shards"), root.join("scratch"), root.join("lock"));
        [&shards, &scratch].into_iter().try_for_each(|dir| fs::create_dir_all(dir).map_err(failed("create", dir)))?;
        let lock = File::create(&lock_path).map_err(failed("create", &lock_path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Fault::Lasting(format!("the data directory {} is in use by another process", root.display()))
            }
            TryLockError::Error(error) => failed("lock", &lock_path)(error),
        })?;
        let mut dir =
            Self { root: root.to_owned(), node: 0, replicas: Mutex::default(), next_number: 0.into(), _lock: lock };
        dir.node = match dir.load("identity")? {
            Some(Identity { node }) => node,
            None => {
                let node = fastrand::u64(1..);
                dir.save("identity", &Identity { node }).map(|()| node)?
            }
        };
        let parse = |name: &String| {
            let (id, life) = name.split_once('-')?;
            u64::from_str_radix(id, 16).ok().zip(life.parse::<u64>().ok())
        };
        let leftovers = names(&scratch)?;
        let mut replicas: Vec<_> = names(&shards)?.iter().filter_map(parse).collect();
        let numbers =
            replicas.iter().map(|&(_, life)| life).chain(leftovers.iter().filter_map(|name| name.parse().ok()));
        dir.next_number = numbers.max().map_or(0, |last| last + 1).into();
        leftovers.iter().for_each(|name| drop(Scratch(scratch.join(name))));
        replicas.sort_unstable();
        replicas.into_iter().try_for_each(|(id, life)| dir.set_life(id, Some(life)))?;
        Ok(dir)
    }

    /// The id under which the node is a member of its cluster.
    pub(crate) fn node(&self) -> u64 {
        self.node
    }

    /// Where the embedded log goes.
    pub fn log(&self) -> PathBuf {
        self.root.join("log")
    }

    /// Where snapshots go if there is nowhere better.
    pub(crate) fn backups(&self) -> Option<Checkpoints> {
        let url = url::Url::from_file_path(fs::canonicalize(&self.root).ok()?.join("backups")).ok()?;
        Checkpoints::open(url.as_str()).ok()
    }

    /// Moves the shard's replica to where it is no longer used, and returns that place.
    pub(crate) fn set_aside(&self, id: u64) -> Result<Option<PathBuf>, Fault> {
        let Some(path) = self.replica(id) else { return Ok(None) };
        let place = self.root.join("set-aside").join(format!("{id:016x}-{}", seiwal_model::now_ms()));
        let rename = || fs::create_dir_all(self.root.join("set-aside")).and_then(|()| fs::rename(&path, &place));
        rename().and_then(|()| sync(&self.root.join("shards"))).map_err(failed("move", &path))?;
        self.replicas.lock().remove(&id);
        Ok(Some(place))
    }

    pub(crate) fn replica(&self, id: u64) -> Option<PathBuf> {
        self.replicas.lock().get(&id).map(|&life| self.replica_path(id, life))
    }

    /// Nothing is there yet.
    pub(crate) fn scratch(&self) -> Scratch {
        Scratch(self.root.join("scratch").join(self.next_number.fetch_add(1, Ordering::Relaxed).to_string()))
    }

    /// Makes `files`, which must have been synced, the shard's replica.
    pub(crate) fn install(&self, id: u64, files: &Scratch) -> Result<PathBuf, Fault> {
        let life = self.next_number.fetch_add(1, Ordering::Relaxed);
        let path = self.replica_path(id, life);
        let rename = || sync(files.path()).and_then(|()| fs::rename(files.path(), &path));
        rename().and_then(|()| sync(&self.root.join("shards"))).map_err(failed("create", &path))?;
        self.set_life(id, Some(life)).map(|()| path)
    }

    pub(crate) fn remove_replica(&self, id: u64) -> Result<(), Fault> {
        self.set_life(id, None)
    }

    /// Removes the replica that the shard had.
    fn set_life(&self, id: u64, life: Option<u64>) -> Result<(), Fault> {
        let mut replicas = self.replicas.lock();
        let old = if let Some(life) = life { replicas.insert(id, life) } else { replicas.remove(&id) };
        drop(replicas);
        let Some(path) = old.map(|old| self.replica_path(id, old)) else { return Ok(()) };
        fs::rename(&path, self.scratch().path()).map_err(failed("remove", &path))
    }

    fn replica_path(&self, id: u64, life: u64) -> PathBuf {
        self.root.join("shards").join(format!("{id:016x}-{life}"))
    }

    pub(crate) fn load_catalog(&self) -> Result<Option<SavedCatalog>, Fault> {
        self.load("catalog")
    }

    pub(crate) fn save_catalog(&self, saved: &SavedCatalog) -> Result<(), Fault> {
        self.save("catalog", saved)
    }

    fn load<M: Message + Default>(&self, name: &str) -> Result<Option<M>, Fault> {
        let path = self.root.join(name);
        let unreadable = |error| Fault::Lasting(format!("cannot read {}: {error}", path.display()));
        match fs::read(&path) {
            Ok(bytes) => envelope::open(&bytes.into()).map(Some).map_err(unreadable),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed("read", &path)(error)),
        }
    }

    fn save(&self, name: &str, message: &impl Message) -> Result<(), Fault> {
        let (path, partial) = (self.root.join(name), self.root.join(format!("{name}.partial")));
        let write = || {
            let mut file = File::create(&partial)?;
            file.write_all(&envelope::seal(message))?;
            file.sync_all()?;
            fs::rename(&partial, &path)?;
            sync(&self.root)
        };
        write().map_err(failed("write", &path))
    }
}

/// The names in a directory, sorted.
pub(crate) fn names(dir: &Path) -> Result<Vec<String>, Fault> {
    let list = || {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<io::Result<_>>()
    };
    let mut names: Vec<String> = list().map_err(failed("read", dir))?;
    names.sort_unstable();
    Ok(names)
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
