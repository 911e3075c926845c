//! The objects under one prefix, with errors that name them and a time limit on every request.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStoreExt};

use crate::backend::Backend;
use crate::{Error, disk};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// The most that S3 deletes in one request.
const DELETES_AT_ONCE: usize = 1000;
const READ_ATTEMPTS: usize = 5;

#[derive(Clone)]
pub(crate) struct Folder {
    backend: Arc<Backend>,
    path: Path,
}

impl Folder {
    pub(crate) fn root(backend: Arc<Backend>) -> Self {
        Self { path: backend.root.clone(), backend }
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self { backend: self.backend.clone(), path: self.path_of(name) }
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.backend
    }

    /// An object's name in a message.
    pub(crate) fn url(&self, name: &str) -> String {
        format!("{}/{}", self.backend.origin, self.path_of(name))
    }

    /// Every backend shows an object only once it is whole: a directory and HDFS by renaming it.
    pub(crate) async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Error> {
        let store = self.backend.store().await?;
        self.request("write", name, store.put(&self.path_of(name), bytes.into())).await.map(drop)
    }

    /// Like [`Self::put`], with one part in memory at a time.
    pub(crate) async fn put_parts(
        &self,
        name: &str,
        parts: impl Stream<Item = Result<Bytes, Error>>,
    ) -> Result<(), Error> {
        let store = self.backend.store().await?;
        let mut upload = self.request("write", name, store.put_multipart(&self.path_of(name))).await?;
        let written = async {
            let mut parts = std::pin::pin!(parts);
            while let Some(part) = parts.try_next().await? {
                self.request("write", name, upload.put_part(part.into())).await?;
            }
            self.request("write", name, upload.complete()).await.map(drop)
        }
        .await;
        if written.is_err() {
            // The first failure is the one to report.
            let _ = self.request("abandon", name, upload.abort()).await;
        }
        written
    }

    /// An object, or a range of it. `None` if there is no such object.
    pub(crate) async fn get(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Error> {
        let store = self.backend.store().await?;
        let options = GetOptions::default().with_range(range);
        let read = async { store.get_opts(&self.path_of(name), options).await?.bytes().await };
        self.request("read", name, async { if_found(read.await) }).await
    }

    /// The size of each object, by name.
    pub(crate) async fn list(&self) -> Result<BTreeMap<String, u64>, Error> {
        let objects = self.backend.store().await?.list(Some(&self.path));
        let sizes = objects
            .try_filter_map(|object| future::ok(object.location.filename().map(|name| (name.to_owned(), object.size))));
        self.request("list", "", sizes.try_collect()).await
    }

    /// The `wanted` object whose name sorts last, in a folder whose writers add a later one and delete the others.
    pub(crate) async fn last(&self, wanted: fn(&str) -> bool) -> Result<Option<(String, Bytes)>, Error> {
        let mut seemed_empty = false;
        for _ in 0..READ_ATTEMPTS {
            match self.list().await?.into_keys().rfind(|name| wanted(name)) {
                Some(name) => {
                    if let Some(bytes) = self.get(&name, None).await? {
                        return Ok(Some((name, bytes)));
                    }
                }
                None if seemed_empty => return Ok(None),
                // A listing is not atomic, and can miss both an object and its replacement.
                None => seemed_empty = true,
            }
        }
        Err(Error::failed("read", self.url(""), "its newest object keeps disappearing"))
    }

    /// Deletes objects, unless they are gone already.
    pub(crate) async fn delete(&self, names: &[String]) -> Result<(), Error> {
        let store = self.backend.store().await?;
        for names in names.chunks(DELETES_AT_ONCE) {
            let paths: Vec<_> = names.iter().map(|name| Ok(self.path_of(name))).collect();
            let results = store.delete_stream(stream::iter(paths).boxed()).map(if_found);
            self.request("delete from", "", results.try_for_each(|_| future::ok(()))).await?;
        }
        Ok(())
    }

    /// Deletes the `doomed` objects, and what interrupted writes of such objects left behind.
    pub(crate) async fn sweep(&self, doomed: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut names: Vec<_> = self.list().await?.into_keys().collect();
        names.retain(|name| doomed(staged_by_hdfs(name).unwrap_or(name)));
        self.delete(&names).await?;

        // The directory store stages a write as `NAME#N`, which it will neither list nor delete.
        let Some(dir) = self.backend.on_disk(&self.path) else { return Ok(()) };
        for name in disk::names(&dir).await? {
            if name.to_str().and_then(|name| name.split_once('#')).is_some_and(|(name, _)| doomed(name)) {
                disk::remove(dir.join(name)).await?;
            }
        }
        Ok(())
    }

    fn path_of(&self, name: &str) -> Path {
        if name.is_empty() { self.path.clone() } else { self.path.clone().join(name) }
    }

    async fn request<T>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Error> {
        match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
            Ok(result) => result.map_err(|error| Error::failed(verb, self.url(name), error)),
            Err(_) => Err(Error::failed(verb, self.url(name), format!("no answer in {REQUEST_TIMEOUT:?}"))),
        }
    }
}

fn if_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The HDFS store stages a write as `.NAME.tmp.N`, and lists that like any object.
fn staged_by_hdfs(name: &str) -> Option<&str> {
    Some(name.strip_prefix('.')?.rsplit_once(".tmp.")?.0)
}
