//! The log's directory: its lock, its mark and the names of its segments.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::disk::failure;
use super::format::Mark;
use crate::Error;

const LOCK: &str = "LOCK";
const MARK: &str = "SYNCED";

pub(super) fn segment_path(dir: &Path, segment: u32) -> PathBuf {
    dir.join(format!("{segment:010}.seg"))
}

/// A directory that this process alone has open.
pub(super) struct Directory {
    pub(super) path: PathBuf,
    handle: File,
    mark: File,
    lock: Lock,
}

struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child process shares the lock between its fork and its exec.
        let _ = self.0.unlock();
    }
}

impl Directory {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let unusable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory | io::ErrorKind::PermissionDenied => {
                Error::Invalid(format!("cannot keep a log in {}: {cause}", path.display()))
            }
            _ => failure("keep a log in", path, &cause),
        };
        let path = std::path::absolute(path).map_err(unusable)?;
        create_durably(&path).map_err(unusable)?;
        let open = |name| File::options().read(true).write(true).create(true).truncate(false).open(path.join(name));

        let lock = open(LOCK).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(in_use(&path)),
            Err(TryLockError::Error(cause)) => return Err(failure("lock", &path.join(LOCK), &cause)),
        }
        let lock = Lock(lock);
        let (mark, handle) = (open(MARK).map_err(unusable)?, File::open(&path).map_err(unusable)?);
        let directory = Self { path, handle, mark, lock };
        // The process id only improves a message, so a full disk may go without.
        let _ = directory.lock.0.write_all_at(format!("{:<10}\n", std::process::id()).as_bytes(), 0);
        Ok(directory)
    }

    pub(super) fn segment(&self, segment: u32) -> PathBuf {
        segment_path(&self.path, segment)
    }

    /// Where a segment is prepared, before it gets its name.
    pub(super) fn draft(&self) -> PathBuf {
        self.path.join("next.tmp")
    }

    /// The numbers of the segments, oldest first.
    pub(super) fn segments(&self) -> Result<Vec<u32>, Error> {
        let names = fs::read_dir(&self.path).and_then(|all| all.map(|file| Ok(file?.file_name())).collect());
        let names: Vec<_> = names.map_err(|cause| failure("list", &self.path, &cause))?;
        let number = |name: &std::ffi::OsString| {
            let number = name.to_str()?.strip_suffix(".seg")?.parse().ok()?;
            self.segment(number).ends_with(name).then_some(number)
        };
        let mut segments: Vec<u32> = names.iter().filter_map(number).collect();
        segments.sort_unstable();
        Ok(segments)
    }

    pub(super) fn sync(&self) -> Result<(), Error> {
        self.handle.sync_all().map_err(|cause| failure("sync", &self.path, &cause))
    }

    /// The saved mark. Without one, nothing is known to have been synced.
    pub(super) fn read_mark(&self) -> Result<Mark, Error> {
        let (path, mut bytes) = (self.path.join(MARK), Vec::new());
        (&self.mark).take(64).read_to_end(&mut bytes).map_err(|cause| failure("read", &path, &cause))?;
        let mark = Mark::decode(&bytes);
        if mark.is_none() && !bytes.is_empty() {
            tracing::warn!("ignoring {}, which fails its checksum", path.display());
        }
        Ok(mark.unwrap_or_default())
    }

    /// Saves a mark without syncing it. An old mark is still true, so a failure here loses nothing.
    pub(super) fn write_mark(&self, mark: Mark) {
        let _ = self.mark.write_all_at(&mark.encode(), 0);
    }

    pub(super) fn sync_mark(&self) {
        if let Err(cause) = self.mark.sync_data() {
            tracing::warn!("{}", failure("sync", &self.path.join(MARK), &cause));
        }
    }
}

fn create_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    fs::create_dir_all(path)?;
    File::open(parent)?.sync_all()
}

fn in_use(dir: &Path) -> Error {
    let lock = dir.join(LOCK);
    let pid = fs::read_to_string(&lock).ok().and_then(|text| text.trim().parse::<u32>().ok());
    let holder = pid.map_or("another process".to_owned(), |pid| format!("process {pid}"));
    Error::Invalid(format!("the log in {} is in use by {holder}, which holds {}", dir.display(), lock.display()))
}
