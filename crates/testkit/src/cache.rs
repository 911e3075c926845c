//! Directories that are built once per machine and shared by every test binary.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Returns the directory for `name` and `inputs`, calling `build` to fill it if it does not exist yet.
///
/// Racing callers wait for one builder, and a build that fails or is killed leaves no entry.
pub(crate) fn entry(name: &str, inputs: impl Hash, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry_in(&root()?, name, inputs, build)
}

fn root() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let base = configured.or_else(|| Some(env::home_dir()?.join(".cache"))).context("set HOME or XDG_CACHE_HOME")?;
    Ok(base.join("seiwal"))
}

fn entry_in(root: &Path, name: &str, inputs: impl Hash, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let dir = root.join(format!("{name}-{:016x}", hasher.finish()));
    if dir.exists() {
        return Ok(dir);
    }
    fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !dir.exists() {
        let partial = root.join(format!("{name}.partial"));
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        build(&partial)?;
        fs::rename(&partial, &dir)?;
    }
    Ok(dir)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;
    use std::time::Duration;

    use anyhow::bail;

    use super::*;

    #[test]
    fn racing_callers_share_one_build() {
        let root = tempfile::tempdir().unwrap();
        let builds = AtomicUsize::new(0);
        let build = |dir: &Path| {
            builds.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(50));
            Ok(fs::write(dir.join("file"), "whole")?)
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let dir = entry_in(root.path(), "thing", 1, build).unwrap();
                    assert_eq!(fs::read_to_string(dir.join("file")).unwrap(), "whole");
                });
            }
        });
        assert_eq!(builds.load(Ordering::Relaxed), 1);
        entry_in(root.path(), "thing", 2, build).unwrap();
        assert_eq!(builds.load(Ordering::Relaxed), 2);
    }

    #[test]
    fn a_failed_build_leaves_nothing_behind_for_the_next() {
        let root = tempfile::tempdir().unwrap();
        let failed = entry_in(root.path(), "thing", 1, |dir| {
            fs::write(dir.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(failed.is_err());
        let dir = entry_in(root.path(), "thing", 1, |_| Ok(())).unwrap();
        assert!(!dir.join("half").exists());
    }
}
