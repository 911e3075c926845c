//! A folder in an object store.

use std::sync::Arc;

use anyhow::Result;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use url::Url;

#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) store: Arc<dyn ObjectStore>,
    /// It ends with a slash.
    pub(crate) url: Url,
}

impl Place {
    pub(crate) async fn open(url: &str) -> Result<Self> {
        let store = seiwal_checkpoints::object_store(url).await?;
        Ok(Self { store, url: Url::parse(&format!("{}/", url.trim_end_matches('/')))? })
    }

    pub(crate) fn folder(&self, name: &str) -> Result<Self> {
        Ok(Self { store: self.store.clone(), url: self.url.join(&format!("{name}/"))? })
    }

    /// `name` is a URL, which may be relative.
    pub(crate) fn path(&self, name: &str) -> Result<Path> {
        Ok(Path::from_url_path(self.url.join(name)?.path())?)
    }

    /// The files directly in it.
    pub(crate) async fn files(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list_with_delimiter(Some(&self.path("")?)).await?.objects)
    }
}

/// Another writer of the same feed may have done it already.
pub(crate) fn unless_gone(result: object_store::Result<()>) -> Result<()> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        other => Ok(other?),
    }
}
