//! What every store promises through the crate's own calls. Each case has a cluster of its own, and all run at once.

use std::fs;

use prost::Message;
use seiwal_checkpoints::{Checkpoints, Error, Manifest};

use crate::support::{SHARD, assert_fails, catalog, cursor, files, read, restore, upload, upload_to};

pub(crate) async fn run(store: &Checkpoints) {
    macro_rules! run {
        ($($case:ident),*) => { tokio::join!($(Box::pin($case(store.of_cluster(stringify!($case))))),*) };
    }
    run!(
        an_empty_store_has_nothing,
        files_of_every_size_come_back,
        only_a_table_file_with_the_same_tail_is_reused,
        a_base_that_is_gone_is_not_trusted,
        the_latest_has_the_greatest_epoch_then_position,
        uploads_at_one_position_do_not_disturb_each_other,
        a_restore_repairs_its_folder,
        contents_that_differ_from_the_manifest_are_damage,
        a_bad_folder_leaves_no_checkpoint,
        a_deposed_owner_cleans_nothing_of_its_successor,
        removing_a_shard_spares_the_others,
        the_catalog_only_goes_forwards
    );
}

async fn an_empty_store_has_nothing(store: Checkpoints) {
    assert_eq!(store.latest(SHARD).await, Ok(None));
    assert_eq!(store.latest_catalog().await, Ok(None));
    assert_eq!(store.remove(SHARD).await, Ok(()));
    assert_eq!(store.probe().await, Ok(()));
}

async fn files_of_every_size_come_back(store: Checkpoints) {
    const PART: usize = 8 << 20;
    let sizes = [("LOCK", 0, 0), ("CURRENT", 1, 1), ("1.sst", 2, PART), ("2.sst", 3, PART + 1), ("3.sst", 4, 2 * PART)];
    let files = files(&sizes);
    let manifest = upload(&store, (3, 5), &files, None).await;
    assert_eq!((manifest.shard, manifest.epoch(), manifest.cursor()), (SHARD, 3, cursor(5)));
    assert_eq!(manifest.bytes(), 4 * PART as u64 + 2);
    assert_eq!(store.latest(SHARD).await, Ok(Some(manifest.clone())));
    assert!(restore(&store, &manifest).await.unwrap() == files);
}

async fn only_a_table_file_with_the_same_tail_is_reused(store: Checkpoints) {
    let old = files(&[("kept.sst", 1, 100_000), ("other.sst", 2, 100_000), ("MANIFEST", 3, 100_000), ("x.sst", 4, 9)]);
    let base = upload(&store, (1, 1), &old, None).await;

    // A changed first byte shows which files were sent again.
    let mut new = old.clone();
    new.remove("x.sst");
    new.values_mut().for_each(|bytes| bytes[0] ^= 1);
    new.get_mut("other.sst").unwrap()[99_000] ^= 1;
    let manifest = upload(&store, (1, 2), &new, Some(&base)).await;
    store.clean(&manifest, &[]).await.unwrap();
    new.insert("kept.sst".to_owned(), old["kept.sst"].clone());
    assert!(restore(&store, &manifest).await.unwrap() == new);
    assert_fails!(restore(&store, &base).await, Error::Unavailable(_), "replaced");
}

async fn a_base_that_is_gone_is_not_trusted(store: Checkpoints) {
    let files = files(&[("1.sst", 1, 100)]);
    let base = upload(&store, (1, 1), &files, None).await;
    store.remove(SHARD).await.unwrap();
    let manifest = upload(&store, (1, 2), &files, Some(&base)).await;
    assert_eq!(restore(&store, &manifest).await, Ok(files));
}

async fn the_latest_has_the_greatest_epoch_then_position(store: Checkpoints) {
    let (files, huge) = (files(&[("CURRENT", 1, 10)]), 1 << 100);
    let steps =
        [((9, 9), (9, 9)), ((9, 16), (9, 16)), ((16, 2), (16, 2)), ((9, huge), (16, 2)), ((huge, 0), (huge, 0))];
    for (at, (epoch, position)) in steps {
        upload(&store, at, &files, None).await;
        let latest = store.latest(SHARD).await.unwrap().unwrap();
        assert_eq!((latest.epoch(), latest.cursor()), (epoch, cursor(position)));
    }
}

async fn uploads_at_one_position_do_not_disturb_each_other(store: Checkpoints) {
    let (a, b) = (files(&[("1.sst", 1, 100)]), files(&[("1.sst", 2, 100)]));
    let upload = |files| upload(&store, (1, 1), files, None);
    let (first, again, other) = tokio::join!(upload(&a), upload(&a), upload(&b));
    assert_eq!(first, again);
    assert_eq!(restore(&store, &first).await.as_ref(), Ok(&a));
    assert_eq!(restore(&store, &other).await.as_ref(), Ok(&b));
}

async fn a_restore_repairs_its_folder(store: Checkpoints) {
    let files = files(&[("intact", 1, 50), ("changed", 2, 50), ("short", 3, 50), ("folder", 4, 50), ("absent", 5, 50)]);
    let manifest = upload(&store, (1, 1), &files, None).await;
    let (dir, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let path = |name| dir.path().join(name);
    fs::write(path("intact"), &files["intact"]).unwrap();
    fs::write(&elsewhere, [0; 50]).unwrap();
    fs::hard_link(&elsewhere, path("changed")).unwrap();
    fs::write(path("short"), &files["short"][..20]).unwrap();
    fs::create_dir_all(path("folder/inside")).unwrap();
    fs::write(path("stray"), "stray").unwrap();

    store.restore(&manifest, dir.path()).await.unwrap();
    assert_eq!(read(dir.path()), files);
    assert_eq!(fs::read(&elsewhere).unwrap(), [0; 50]);
}

async fn contents_that_differ_from_the_manifest_are_damage(store: Checkpoints) {
    let files = files(&[("1.sst", 1, 100)]);
    let encoded = upload(&store, (1, 1), &files, None).await.encode_to_vec();
    let checksum = crc32fast::hash(&files["1.sst"]).to_le_bytes();
    // The object's name, the size and the checksum, each with the bytes that lead up to it.
    for (field, why) in [(&b"-1.sst"[..], "missing"), (&[3 << 3, 100], "100 bytes"), (&checksum, "checksum")] {
        let mut changed = encoded.clone();
        changed[encoded.windows(field.len()).position(|bytes| bytes == field).unwrap() + 1] ^= 1;
        assert_fails!(restore(&store, &Manifest::decode(&*changed).unwrap()).await, Error::Damaged(_), ".sst", why);
    }
}

async fn a_bad_folder_leaves_no_checkpoint(store: Checkpoints) {
    let (dir, cursor) = (tempfile::tempdir().unwrap(), cursor(1));
    assert_fails!(store.upload(SHARD, 1, &cursor, 0, dir.path(), None).await, Error::Invalid(_), "empty");
    fs::write(dir.path().join("1.sst"), "table").unwrap();
    fs::create_dir(dir.path().join("nested")).unwrap();
    assert_fails!(store.upload(SHARD, 1, &cursor, 0, dir.path(), None).await, Error::Invalid(_), "nested");
    assert_eq!(store.latest(SHARD).await, Ok(None));
}

async fn a_deposed_owner_cleans_nothing_of_its_successor(store: Checkpoints) {
    let (early, late) = (files(&[("1.sst", 1, 100), ("CURRENT", 2, 10)]), files(&[("2.sst", 3, 100)]));
    let first = upload(&store, (1, 10), &early, None).await;
    let successor = upload(&store, (2, 20), &early, Some(&first)).await;
    let deposed = upload(&store, (1, 30), &late, Some(&first)).await;

    store.clean(&deposed, &[]).await.unwrap();
    assert_fails!(restore(&store, &first).await, Error::Unavailable(_), "replaced");
    assert_eq!(restore(&store, &deposed).await, Ok(late));
    assert_eq!(restore(&store, &successor).await.as_ref(), Ok(&early));

    store.clean(&successor, &[]).await.unwrap();
    assert_fails!(restore(&store, &deposed).await, Error::Unavailable(_), "replaced");
    for stale in [&first, &deposed] {
        store.clean(stale, &[]).await.unwrap();
    }
    assert_eq!(restore(&store, &successor).await, Ok(early));
    assert_eq!(store.latest(SHARD).await, Ok(Some(successor)));
}

async fn removing_a_shard_spares_the_others(store: Checkpoints) {
    let (files, neighbour) = (files(&[("1.sst", 1, 100)]), store.of_cluster("removing"));
    let doomed = upload_to(&store, 1, (1, 1), &files, None).await;
    let other_shard = upload_to(&store, 10, (1, 1), &files, None).await;
    let other_cluster = upload_to(&neighbour, 1, (1, 1), &files, None).await;
    let (removed, again) = tokio::join!(store.remove(1), store.remove(1));
    assert_eq!((removed, again), (Ok(()), Ok(())));

    assert_eq!(store.latest(1).await, Ok(None));
    assert_fails!(restore(&store, &doomed).await, Error::Unavailable(_), "removed");
    assert_eq!(restore(&store, &other_shard).await.as_ref(), Ok(&files));
    assert_eq!(restore(&neighbour, &other_cluster).await, Ok(files));
}

/// Every node saves the catalog, so saves race with each other and with readers.
async fn the_catalog_only_goes_forwards(store: Checkpoints) {
    for (position, latest) in [(9, 9), (16, 16), (10, 16), (16, 16)] {
        store.save_catalog(&catalog(position)).await.unwrap();
        assert_eq!(store.latest_catalog().await, Ok(Some(catalog(latest))));
    }
    for position in (20..50).step_by(2) {
        let (behind, ahead) = (catalog(position), catalog(position + 1));
        let save = |catalog| store.save_catalog(catalog);
        let (a, b, c, seen) = tokio::join!(save(&behind), save(&ahead), save(&ahead), store.latest_catalog());
        assert_eq!([a, b, c], [Ok(()), Ok(()), Ok(())]);
        assert!(seen.unwrap().is_some());
        assert_eq!(store.latest_catalog().await, Ok(Some(ahead)));
    }
}
