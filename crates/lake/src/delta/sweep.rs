//! Deletes the data files that a Delta table has not used for a while, and the log that an old checkpoint has replaced.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use tokio::time::Instant;

use crate::place::{Place, unless_gone};

/// How long a query may go on reading a version that has been replaced.
const RETENTION: Duration = Duration::from_mins(10);
/// Tells other programs the same.
pub(super) const PROPERTIES: [(&str, &str); 2] = [
    ("delta.deletedFileRetentionDuration", "interval 10 minutes"),
    ("delta.logRetentionDuration", "interval 10 minutes"),
];

/// The data files of a table's latest version.
pub(super) struct Live {
    pub(super) place: Place,
    pub(super) files: HashSet<Path>,
}

/// Since when it has found each file to be of no use.
#[derive(Default)]
pub(super) struct Sweeper(HashMap<Path, Instant>);

fn version(file: &ObjectMeta) -> Option<u64> {
    file.location.filename()?.split_once('.')?.0.parse().ok()
}

impl Sweeper {
    pub(super) async fn sweep(&mut self, tables: &[Live]) -> Result<()> {
        let mut unused = HashMap::new();
        for Live { place, files } in tables {
            let log = place.folder("_delta_log")?.files().await?;
            let checkpoints = log.iter().filter(|file| file.location.as_ref().ends_with(".checkpoint.parquet"));
            let checkpoint = checkpoints.filter_map(version).max();
            let replaced = log.into_iter().filter(|file| version(file).is_some_and(|own| Some(own) < checkpoint));
            let data = place.files().await?.into_iter().filter(|file| file.location.extension() == Some("parquet"));
            for path in data.chain(replaced).map(|file| file.location).filter(|path| !files.contains(path)) {
                match self.0.get(&path).copied().unwrap_or_else(Instant::now) {
                    since if since.elapsed() >= RETENTION => unless_gone(place.store.delete(&path).await)?,
                    since => drop(unused.insert(path, since)),
                }
            }
        }
        self.0 = unused;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_what_has_long_been_unused_goes() {
        let place = Place { store: Arc::new(InMemory::new()), url: "memory:///t/".parse().unwrap() };
        let log = [
            "_delta_log/09.json",
            "_delta_log/10.checkpoint.parquet",
            "_delta_log/10.json",
            "_delta_log/_last_checkpoint",
        ];
        for name in ["live.parquet", "old.parquet", "README"].iter().chain(&log) {
            place.store.put(&place.path(name).unwrap(), "".into()).await.unwrap();
        }
        let tables = [Live { place: place.clone(), files: [place.path("live.parquet").unwrap()].into() }];
        let left = async || {
            let files =
                [place.files().await.unwrap(), place.folder("_delta_log").unwrap().files().await.unwrap()].concat();
            files.iter().map(|file| file.location.filename().unwrap()).collect::<Vec<_>>().join(" ")
        };
        let mut sweeper = Sweeper::default();
        sweeper.sweep(&tables).await.unwrap();
        assert_eq!(left().await.split(' ').count(), 7);
        tokio::time::advance(RETENTION).await;
        sweeper.sweep(&tables).await.unwrap();
        assert_eq!(left().await, "README live.parquet 10.checkpoint.parquet 10.json _last_checkpoint");
    }
}
