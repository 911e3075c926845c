//! Stands in for the C library's `fdatasync` in this test binary, so that tests can count, hold and fail syncs.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

static WATCHED: Mutex<Vec<Arc<Syncs>>> = Mutex::new(Vec::new());

/// The syncs of the files in one directory.
#[derive(Default)]
pub(crate) struct Syncs {
    dir: PathBuf,
    started: AtomicUsize,
    errno: AtomicI32,
    /// Syncs wait while this is locked.
    pub(crate) gate: tokio::sync::Mutex<()>,
}

impl Syncs {
    pub(crate) fn watch(dir: &Path) -> Arc<Self> {
        let syncs = Arc::new(Self { dir: dir.canonicalize().unwrap(), ..Self::default() });
        WATCHED.lock().push(syncs.clone());
        syncs
    }

    pub(crate) fn started(&self) -> usize {
        self.started.load(SeqCst)
    }

    pub(crate) fn fail_next(&self, errno: c_int) {
        self.errno.store(errno, SeqCst);
    }
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    let path = std::fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
    let watched = WATCHED.lock().iter().find(|syncs| path.starts_with(&syncs.dir)).cloned();
    if let Some(syncs) = watched {
        syncs.started.fetch_add(1, SeqCst);
        while syncs.gate.try_lock().is_err() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        if let errno @ 1.. = syncs.errno.swap(0, SeqCst) {
            // SAFETY: the pointer is to this thread's errno.
            unsafe { *libc::__errno_location() = errno };
            return -1;
        }
    }
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_fdatasync, fd) as c_int }
}
