//! The conformance suite on every kind of store.

mod conformance;
mod objects;
mod support;

use std::sync::Arc;

use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use seiwal_checkpoints::{Checkpoints, Error};
use seiwal_testkit::{Hdfs, S3};

use crate::support::assert_fails;

/// Nothing but the crate reaches this store's objects, so the cases of [`objects`] have no counterpart here.
#[tokio::test]
async fn in_memory() {
    conformance::run(&Checkpoints::in_memory()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_directory() {
    let dir = tempfile::tempdir().unwrap();
    let store = Checkpoints::open(&format!("file://{}/a/b", dir.path().display())).unwrap();
    conformance::run(&store).await;
    let raw = LocalFileSystem::new_with_prefix(dir.path().join("a/b")).unwrap();
    objects::run(&store, Arc::new(raw)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_s3() {
    let s3 = S3::start().unwrap();
    let store = Checkpoints::open_with(&format!("{}/a/b", s3.url()), s3.variables()).unwrap();
    conformance::run(&store).await;
    let configure = |builder: AmazonS3Builder, (name, value): (String, String)| {
        builder.with_config(name.to_lowercase().parse().unwrap(), value)
    };
    let raw = s3.variables().into_iter().fold(AmazonS3Builder::new(), configure);
    let raw = raw.with_url(s3.url()).with_allow_http(true).build().unwrap();
    objects::run(&store, Arc::new(PrefixStore::new(raw, "a/b"))).await;

    let mistyped = [("AWS_SECRET_ACCESS_KEY".to_owned(), "mistyped".to_owned())];
    let refused = Checkpoints::open_with(&s3.url(), s3.variables().into_iter().chain(mistyped)).unwrap();
    assert_fails!(refused.probe().await, Error::Unavailable(_), "SignatureDoesNotMatch");
    assert_fails!(refused.latest(1).await, Error::Unavailable(_), "SignatureDoesNotMatch");
    // A mistyped bucket must not pass for one without checkpoints.
    let absent = Checkpoints::open_with("s3://absent", s3.variables()).unwrap();
    assert_fails!(absent.latest(1).await, Error::Unavailable(_), "s3://absent", "NoSuchBucket");
}

#[tokio::test(flavor = "multi_thread")]
async fn in_hdfs() {
    let hdfs = Hdfs::start().unwrap();
    let store = Checkpoints::open(&format!("{}/a/b", hdfs.url())).unwrap();
    conformance::run(&store).await;
    let raw = HdfsObjectStoreBuilder::new().with_url(hdfs.url()).build().unwrap();
    objects::run(&store, Arc::new(PrefixStore::new(raw, "a/b"))).await;

    drop(hdfs);
    assert_fails!(store.latest(1).await, Error::Unavailable(_), "hdfs://", "refused");
}

#[test]
fn bad_urls_are_refused_without_being_quoted() {
    for url in ["", "/dir", "file://host/dir", "s3:///x", "hdfs:///x", "gs://b", "s3://k:hush@b", "s3://b?key=hush"] {
        let error = Checkpoints::open_with(url, []).map(drop).unwrap_err();
        assert!(matches!(&error, Error::Invalid(message) if !message.contains("hush")), "{url}: {error:?}");
    }
}
