//! The cases that look at a store's objects, or change them, through a client of their own.

use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use seiwal_checkpoints::{Checkpoints, Error};

use crate::support::{SHARD, assert_fails, catalog, files, restore, upload};

pub(crate) async fn run(store: &Checkpoints, raw: Arc<dyn ObjectStore>) {
    let objects = |cluster: &str| Objects(PrefixStore::new(raw.clone(), cluster));
    macro_rules! run {
        ($($case:ident),*) => {
            tokio::join!($(Box::pin($case(store.of_cluster(stringify!($case)), objects(stringify!($case))))),*)
        };
    }
    run!(
        only_what_is_needed_stays,
        a_damaged_file_is_named,
        a_damaged_manifest_or_catalog_is_not_passed_over,
        an_interrupted_upload_is_cleaned_only_once_overtaken
    );
}

/// One cluster's objects.
struct Objects(PrefixStore<Arc<dyn ObjectStore>>);

impl Objects {
    async fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.list(None).map_ok(|meta| meta.location.to_string()).try_collect().await.unwrap();
        names.sort();
        names
    }

    /// The last object whose name holds `text`, and its contents.
    async fn find(&self, text: &str) -> (String, Vec<u8>) {
        let name = self.names().await.into_iter().rfind(|name| name.contains(text)).unwrap();
        let bytes = self.0.get(&Path::from(&*name)).await.unwrap().bytes().await.unwrap();
        (name, bytes.into())
    }

    async fn put(&self, name: &str, bytes: &[u8]) {
        self.0.put(&Path::from(name), bytes.to_vec().into()).await.unwrap();
    }
}

fn flipped(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    bytes
}

async fn only_what_is_needed_stays(store: Checkpoints, objects: Objects) {
    store.probe().await.unwrap();
    let old = files(&[("1.sst", 1, 100), ("2.sst", 2, 100), ("CURRENT", 3, 10)]);
    let new = files(&[("1.sst", 1, 100), ("CURRENT", 3, 10)]);
    let base = upload(&store, (1, 10), &old, None).await;
    store.clean(&upload(&store, (2, 20), &new, Some(&base)).await, &[]).await.unwrap();
    for position in [1, 255] {
        store.save_catalog(&catalog(position)).await.unwrap();
    }

    let file = |epoch: u8, position: u8, name: &str| {
        format!("shards/1/files/{epoch:032x}-{position:032x}-{:08x}-{name}", crc32fast::hash(&new[name]))
    };
    let (catalog, manifest) = (format!("catalog/{:032x}", 255), objects.find("manifests/").await.0);
    assert!(manifest.starts_with(&format!("shards/1/manifests/{:032x}-{:032x}-", 2, 20)));
    assert_eq!(objects.names().await, [catalog.clone(), file(1, 10, "1.sst"), file(2, 20, "CURRENT"), manifest]);
    store.remove(SHARD).await.unwrap();
    assert_eq!(objects.names().await, [catalog]);
}

async fn a_damaged_file_is_named(store: Checkpoints, objects: Objects) {
    let files = files(&[("1.sst", 1, 1000), ("CURRENT", 2, 10)]);
    let manifest = upload(&store, (1, 1), &files, None).await;
    let (name, bytes) = objects.find("1.sst").await;
    objects.put(&name, &flipped(&bytes)).await;
    assert_fails!(restore(&store, &manifest).await, Error::Damaged(_), &name, "checksum");
    objects.put(&name, &bytes[1..]).await;
    assert_fails!(restore(&store, &manifest).await, Error::Damaged(_), &name, "999 bytes");
    let healed = upload(&store, (1, 2), &files, Some(&manifest)).await;
    objects.0.delete(&Path::from(&*name)).await.unwrap();
    assert_fails!(restore(&store, &manifest).await, Error::Damaged(_), &name, "missing");
    assert_eq!(restore(&store, &healed).await, Ok(files));
}

async fn a_damaged_manifest_or_catalog_is_not_passed_over(store: Checkpoints, objects: Objects) {
    let files = files(&[("1.sst", 1, 100)]);
    let older = upload(&store, (1, 1), &files, None).await;
    let (_, older_bytes) = objects.find("manifests/").await;
    upload(&store, (1, 2), &files, Some(&older)).await;
    let (name, bytes) = objects.find("manifests/").await;
    for damaged in [flipped(&bytes), Vec::new(), older_bytes] {
        objects.put(&name, &damaged).await;
        assert_fails!(store.latest(SHARD).await, Error::Damaged(_), &name);
        assert_fails!(store.clean(&older, &[]).await, Error::Damaged(_), &name);
    }

    store.save_catalog(&catalog(1)).await.unwrap();
    let (name, bytes) = objects.find("catalog/").await;
    objects.put(&name, &flipped(&bytes)).await;
    assert_fails!(store.latest_catalog().await, Error::Damaged(_), &name);
}

async fn an_interrupted_upload_is_cleaned_only_once_overtaken(store: Checkpoints, objects: Objects) {
    let files = files(&[("CURRENT", 1, 10)]);
    let orphan = format!("shards/1/files/{:032x}-{:032x}-00000000-1.sst", 2, 5);
    objects.put(&orphan, b"no manifest lists this").await;
    let mut unfinished = objects.0.put_multipart(&Path::from(orphan.replace("1.sst", "2.sst"))).await.unwrap();
    unfinished.put_part(vec![0; 1000].into()).await.unwrap();
    objects.put("shards/1/manifests/README", b"not ours").await;

    store.clean(&upload(&store, (1, 9), &files, None).await, &[]).await.unwrap();
    assert!(objects.names().await.contains(&orphan));
    let manifest = upload(&store, (2, 6), &files, None).await;
    store.clean(&manifest, &[]).await.unwrap();
    let names = objects.names().await;
    assert!(names.len() == 3 && names[0].ends_with("CURRENT") && names[2].ends_with("README"), "{names:?}");
    assert_eq!(store.latest(SHARD).await, Ok(Some(manifest)));
}
