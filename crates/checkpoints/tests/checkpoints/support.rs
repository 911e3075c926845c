//! Helpers that all cases share.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use seiwal_checkpoints::{Checkpoints, Error, Manifest};
use seiwal_model::{Cursor, SavedCatalog};

pub(crate) const SHARD: u64 = 1;

/// A folder's contents, by name.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// Files from their names, seeds and sizes.
pub(crate) fn files(list: &[(&str, u64, usize)]) -> Files {
    let file = |&(name, seed, size): &(&str, u64, usize)| {
        let mut bytes = vec![0; size];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        (name.to_owned(), bytes)
    };
    list.iter().map(file).collect()
}

pub(crate) fn cursor(position: u128) -> Cursor {
    Cursor { incarnation: vec![9; 16].into(), position: Some(position.into()), checksum: 77 }
}

pub(crate) fn catalog(position: u128) -> SavedCatalog {
    SavedCatalog { cursor: Some(cursor(position)), catalog: Some(Default::default()) }
}

/// Uploads `files` at an epoch and a position.
pub(crate) async fn upload(store: &Checkpoints, at: (u128, u128), files: &Files, base: Option<&Manifest>) -> Manifest {
    upload_to(store, SHARD, at, files, base).await
}

pub(crate) async fn upload_to(
    store: &Checkpoints,
    shard: u64,
    (epoch, position): (u128, u128),
    files: &Files,
    base: Option<&Manifest>,
) -> Manifest {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    store.upload(shard, epoch, &cursor(position), 0, dir.path(), base).await.unwrap()
}

/// Restores into a new folder.
pub(crate) async fn restore(store: &Checkpoints, manifest: &Manifest) -> Result<Files, Error> {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("new/shard");
    store.restore(manifest, &dir).await?;
    Ok(read(&dir))
}

pub(crate) fn read(dir: &Path) -> Files {
    let file = |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
    fs::read_dir(dir).unwrap().map(Result::unwrap).map(file).collect()
}

/// Asserts that a result is an error of a pattern, whose message holds some words.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(, $word:expr)+) => {{
        let error = $result.map(drop).unwrap_err();
        assert!(matches!(error, $pattern) $(&& error.to_string().contains($word))+, "unexpected {error:?}");
    }};
}
pub(crate) use assert_fails;
