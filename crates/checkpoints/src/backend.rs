//! From a URL to an object store.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};
use tokio::sync::OnceCell;
use url::Url;

use crate::{Error, disk};

const FORMS: &str = "write file:///DIR, s3://BUCKET/PREFIX or hdfs://NAMENODE:PORT/DIR";

pub(crate) struct Backend {
    /// The URL's scheme and authority.
    pub(crate) origin: String,
    pub(crate) root: Path,
    kind: Kind,
    /// Built on first use, because that reads certificates or settings, and binds HDFS to the caller's runtime.
    store: OnceCell<Arc<dyn ObjectStore>>,
    probes: AtomicU64,
}

#[derive(Clone)]
enum Kind {
    Memory,
    Directory,
    S3(Box<AmazonS3Builder>),
    Hdfs,
}

impl Backend {
    pub(crate) fn in_memory() -> Self {
        Self::new("memory://".to_owned(), Path::default(), Kind::Memory, 0)
    }

    pub(crate) fn parse(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        // The URL is not quoted, since it may hold a password.
        let invalid = |why: &str| Error::invalid("the URL", why);
        let url = Url::parse(url).map_err(|error| invalid(&format!("{error}; {FORMS}")))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
            return Err(invalid("it takes no credentials, query or fragment; S3 reads the AWS_* variables"));
        }
        let kind = match (url.scheme(), url.host_str()) {
            ("file", None) => Kind::Directory,
            ("s3", Some(bucket)) if url.port().is_none() => Kind::S3(Box::new(s3(bucket, variables)?)),
            ("hdfs", Some(_)) => Kind::Hdfs,
            _ => return Err(invalid(FORMS)),
        };
        let root = Path::from_url_path(url.path()).map_err(|error| invalid(&error.to_string()))?;
        let origin = format!("{}://{}", url.scheme(), url.authority());
        Ok(Self::new(origin, root, kind, RandomState::new().hash_one(())))
    }

    fn new(origin: String, root: Path, kind: Kind, first_probe: u64) -> Self {
        Self { origin, root, kind, store: OnceCell::new(), probes: AtomicU64::new(first_probe) }
    }

    pub(crate) async fn store(&self) -> Result<&Arc<dyn ObjectStore>, Error> {
        let build = || {
            let (kind, origin) = (self.kind.clone(), self.origin.clone());
            disk::blocking(move || kind.build(&origin).map_err(|error| Error::invalid(&origin, error)))
        };
        self.store.get_or_try_init(build).await
    }

    /// Where `path` is on this machine, if the store is a directory.
    pub(crate) fn on_disk(&self, path: &Path) -> Option<PathBuf> {
        matches!(self.kind, Kind::Directory).then(|| PathBuf::from(format!("/{path}")))
    }

    /// A number that no other probe of this store uses, from any node.
    pub(crate) fn next_probe(&self) -> u64 {
        self.probes.fetch_add(1, Ordering::Relaxed)
    }
}

impl Kind {
    fn build(self, origin: &str) -> object_store::Result<Arc<dyn ObjectStore>> {
        Ok(match self {
            Self::Memory => Arc::new(InMemory::new()),
            Self::Directory => Arc::new(LocalFileSystem::new().with_fsync(true)),
            Self::S3(builder) => Arc::new(builder.build()?),
            Self::Hdfs => {
                // By default a name node that is down is tried for minutes, and the request times out without the cause.
                let retry = [("dfs.client.failover.max.attempts", "4")];
                Arc::new(HdfsObjectStoreBuilder::new().with_url(origin).with_config(retry).build()?)
            }
        })
    }
}

fn s3(bucket: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<AmazonS3Builder, Error> {
    let mut builder = AmazonS3Builder::new();
    for (name, value) in variables.into_iter().filter(|(name, _)| name.starts_with("AWS_")) {
        let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
        if matches!(key, AmazonS3ConfigKey::Endpoint | AmazonS3ConfigKey::S3Endpoint) {
            let plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
            if !Url::parse(&value).is_ok_and(|url| plain(&url)) {
                return Err(Error::invalid(name, "write http://HOST:PORT or https://HOST:PORT, without credentials"));
            }
        }
        builder = builder.with_config(key, value);
    }
    let retry = RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    // Only an endpoint that is spelled `http://` is reached without TLS.
    Ok(builder.with_bucket_name(bucket).with_allow_http(true).with_retry(retry))
}
