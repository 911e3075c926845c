//! The embedded log: restarts, crashes, damage, full disks and reclaiming.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::task::{Context, Waker};

use bytes::Bytes;
use seiwal_log::AppendError::{Rejected, Unknown};
use seiwal_log::{Bounds, EmbeddedLog, EmbeddedOptions, Entry, Error, Incarnation, Log, Partition, Position};
use tempfile::tempdir;

use crate::support::{append, assert_fails, contents, eventually, fill, next, record};
use crate::syncs::Syncs;

mod conformance {
    use super::*;

    macro_rules! tests {
        ($($case:ident),*) => {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $case() {
                let dir = tempdir().unwrap();
                crate::conformance::$case(&open(dir.path(), 16 << 10)).await;
            }
        )*};
    }
    crate::conformance::with_cases!(tests);
}

fn open(dir: &Path, segment_bytes: u64) -> EmbeddedLog {
    EmbeddedLog::open_with(dir, &EmbeddedOptions { segment_bytes }).unwrap()
}

async fn reopened(dir: &Path, name: &str) -> Arc<dyn Partition> {
    EmbeddedLog::open(dir).unwrap().open(name).await.unwrap()
}

fn segments(dir: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    let mut segments: Vec<_> = files.filter(|path| path.extension().is_some_and(|kind| kind == "seg")).collect();
    segments.sort();
    segments
}

/// A file without the zeros at its end.
fn written(path: &Path) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
    bytes
}

fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// Appends `leader`, and `group` while that is being synced. Returns the segment as it was between the two.
async fn append_group(dir: &Path, partition: &Arc<dyn Partition>, leader: Bytes, group: &[Bytes]) -> Vec<u8> {
    let syncs = Syncs::watch(dir);
    let gate = syncs.gate.lock().await;
    let mut context = Context::from_waker(Waker::noop());
    let mut leader = partition.append(leader);
    assert!(leader.as_mut().poll(&mut context).is_pending());
    eventually("a sync starts", async || syncs.started() == 1).await;
    let mut group: Vec<_> = group.iter().map(|bytes| partition.append(bytes.clone())).collect();
    assert!(group.iter_mut().all(|append| append.as_mut().poll(&mut context).is_pending()));
    assert!(leader.as_mut().poll(&mut context).is_pending(), "acknowledged before the sync");
    assert_eq!(partition.bounds().await.unwrap().last, None, "visible before the sync");
    let between = written(&segments(dir)[0]);
    drop(gate);
    for append in [leader].into_iter().chain(group) {
        append.await.unwrap();
    }
    assert_eq!(syncs.started(), 2, "waiting appends share one sync");
    between
}

#[tokio::test]
async fn random_histories_survive_restarts() {
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let dir = tempdir().unwrap();
        let mut model: BTreeMap<String, (Incarnation, Option<Position>, Vec<Entry>)> = BTreeMap::new();
        for _ in 0..6 {
            let log = open(dir.path(), rng.u64(1..20_000));
            for _ in 0..150 {
                let name = format!("p{}", rng.u8(..5));
                let partition = log.create(&name).await.unwrap();
                let (_, trimmed, kept) = model.entry(name.clone()).or_insert((partition.incarnation(), None, vec![]));
                match rng.u8(..50) {
                    0 => {
                        log.delete(&name).await.unwrap();
                        model.remove(&name);
                    }
                    1..8 if kept.len() > 1 => {
                        *trimmed = kept.drain(..rng.usize(1..kept.len())).next_back().map(|entry| entry.position);
                        partition.trim(kept[0].position).await.unwrap();
                    }
                    8..12 => assert!(contents(&partition).await == *kept, "seed {seed}"),
                    _ => {
                        let longest = if rng.bool() { 50 } else { 6000 };
                        let entry = append(&partition, record(rng.u64(..), rng.usize(..longest))).await;
                        assert!(kept.last().is_none_or(|last| last.position < entry.position), "seed {seed}");
                        kept.push(entry);
                    }
                }
            }
            drop(log);
            let log = EmbeddedLog::open(dir.path()).unwrap();
            for name in (0..5).map(|i| format!("p{i}")) {
                let Some((incarnation, trimmed, kept)) = model.get(&name) else {
                    assert_fails!(log.open(&name).await, Error::Missing(_));
                    continue;
                };
                let partition = log.open(&name).await.unwrap();
                let bounds = Bounds { trimmed: *trimmed, last: kept.last().map(|entry| entry.position) };
                assert_eq!((partition.incarnation(), partition.bounds().await.unwrap()), (*incarnation, bounds));
                assert!(contents(&partition).await == *kept, "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn a_group_torn_at_any_byte_is_cut_whole() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let partition = EmbeddedLog::open(dir).unwrap().create("p").await.unwrap();
    let old_mark = fs::read(dir.join("SYNCED")).unwrap();
    let before = append_group(dir, &partition, record(0, 30), &[record(1, 20), record(2, 0), record(3, 20)]).await;
    let entries = contents(&partition).await;
    drop(partition);
    let path = &segments(dir)[0];
    let whole = written(path);

    // Sectors reach the disk in any order, so the start of a group can be missing as well as its end.
    let zeroed = |range: std::ops::Range<usize>| {
        let mut bytes = whole.clone();
        bytes[range].fill(0);
        bytes
    };
    for at in before.len()..whole.len() {
        for torn in [whole[..at].to_vec(), zeroed(at..whole.len()), zeroed(before.len()..at + 1)] {
            if torn == whole {
                continue;
            }
            fs::write(path, torn).unwrap();
            fs::write(dir.join("SYNCED"), &old_mark).unwrap();
            let partition = reopened(dir, "p").await;
            assert_eq!(contents(&partition).await, entries[..1], "torn at {at}");
            let new = append(&partition, record(4, 1)).await;
            drop(partition);
            assert_eq!(contents(&reopened(dir, "p").await).await, [entries[0].clone(), new], "torn at {at}");
        }
    }
}

#[tokio::test]
async fn a_torn_record_that_holds_a_copy_of_the_log_is_still_only_torn() {
    let dir = tempdir().unwrap();
    let partition = EmbeddedLog::open(dir.path()).unwrap().create("p").await.unwrap();
    let entries = fill(&partition, 2, 10).await;
    let path = &segments(dir.path())[0];
    append(&partition, written(path).into()).await;
    drop(partition);
    let whole = written(path);
    fs::write(path, &whole[..whole.len() - 1]).unwrap();
    fs::remove_file(dir.path().join("SYNCED")).unwrap();
    assert_eq!(contents(&reopened(dir.path(), "p").await).await, entries);
}

#[tokio::test]
async fn any_flipped_byte_is_damage_and_the_files_stay_as_they_are() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let partition = open(dir, 200).create("p").await.unwrap();
    let entries = fill(&partition, 5, 20).await;
    drop(partition);
    let paths = segments(dir);
    assert_eq!(paths.len(), 2);
    let last_group = 20 + 25 + 20;

    for marked in [true, false] {
        for path in &paths {
            let good = written(path);
            // Only the mark tells damage to the very last group from a torn write.
            let certain = if marked || *path == paths[0] { good.len() } else { good.len() - last_group };
            for at in 0..certain {
                let mut bad = good.clone();
                bad[at] ^= 1 << (at % 8);
                fs::write(path, &bad).unwrap();
                let Err(Error::Damaged(message)) = EmbeddedLog::open(dir) else { panic!("byte {at} of {path:?}") };
                let (file, rest) = message.split_once(" is unusable at offset ").unwrap();
                let offset: usize = rest.split_once(':').unwrap().0.parse().unwrap();
                assert!(file.ends_with(name_of(path)) && (offset..offset + 50).contains(&at), "byte {at}: {message}");
                assert_eq!(fs::read(path).unwrap(), bad);
            }
            fs::write(path, good).unwrap();
        }
        assert_eq!(contents(&open(dir, 200).open("p").await.unwrap()).await, entries);
        fs::remove_file(dir.join("SYNCED")).unwrap();
    }
}

#[tokio::test]
async fn missing_and_shortened_segments_are_damage() {
    let dir = tempdir().unwrap();
    let partition = open(dir.path(), 1000).create("p").await.unwrap();
    fill(&partition, 6, 500).await;
    drop(partition);
    assert_eq!(segments(dir.path()).len(), 3);
    for path in segments(dir.path()) {
        let good = written(&path);
        fs::remove_file(&path).unwrap();
        assert_fails!(EmbeddedLog::open(dir.path()), Error::Damaged(_), "missing");
        fs::write(&path, &good[..good.len() - (20 + 25 + 500)]).unwrap();
        assert_fails!(EmbeddedLog::open(dir.path()), Error::Damaged(_), "missing");
        fs::write(&path, good).unwrap();
    }
}

#[tokio::test]
async fn a_reader_stops_at_damage_to_an_open_log() {
    let dir = tempdir().unwrap();
    let partition = EmbeddedLog::open(dir.path()).unwrap().create("p").await.unwrap();
    let entries = fill(&partition, 2, 100).await;
    let path = &segments(dir.path())[0];
    let mut bytes = written(path);
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
    let mut reader = partition.read(None).await.unwrap();
    assert_eq!(next(&mut reader).await.unwrap(), entries[0]);
    assert_fails!(next(&mut reader).await, Error::Damaged(_), name_of(path), "offset");
}

#[test]
fn a_newer_format_is_refused() {
    let dir = tempdir().unwrap();
    drop(EmbeddedLog::open(dir.path()).unwrap());
    let path = &segments(dir.path())[0];
    fs::write(path, b"SEIWALOG\x02\0\0\0 and then anything at all").unwrap();
    assert_fails!(EmbeddedLog::open(dir.path()), Error::Damaged(_), name_of(path), "format version 2");
}

#[tokio::test]
async fn a_directory_is_locked_until_its_last_handle_goes() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("a/b");
    let partition = EmbeddedLog::open(&dir).unwrap().create("p").await.unwrap();
    let holder = format!("process {}", std::process::id());
    assert_fails!(EmbeddedLog::open(&dir), Error::Invalid(_), dir.to_str().unwrap(), &holder);
    drop(partition);
    assert!(EmbeddedLog::open(&dir).unwrap().is_exclusive());
    assert_fails!(EmbeddedLog::open(&dir.join("LOCK")), Error::Invalid(_), "LOCK");
}

#[tokio::test]
async fn a_failed_sync_is_never_success() {
    let dir = tempdir().unwrap();
    let partition = EmbeddedLog::open(dir.path()).unwrap().create("p").await.unwrap();
    let syncs = Syncs::watch(dir.path());
    let mut entries = fill(&partition, 2, 100).await;

    syncs.fail_next(libc::ENOSPC);
    assert_fails!(partition.append(record(7, 100)).await, Rejected(Error::Unavailable(_)), "No space left");
    entries.extend(fill(&partition, 1, 10).await);

    syncs.fail_next(libc::EIO);
    assert_fails!(partition.append(record(8, 100)).await, Unknown(Error::Unavailable(_)), "sync", "os error 5");
    assert_fails!(partition.append(record(9, 100)).await, Rejected(Error::Unavailable(_)), "opened again");
    assert_eq!(contents(&partition).await, entries);
    drop(partition);

    let partition = reopened(dir.path(), "p").await;
    entries.extend(fill(&partition, 1, 10).await);
    assert_eq!(contents(&partition).await, entries);
}

#[tokio::test]
async fn idle_partitions_pin_no_segments() {
    let dir = tempdir().unwrap();
    let log = open(dir.path(), 64 << 10);
    let (control, busy) = (log.create("control").await.unwrap(), log.create("busy").await.unwrap());
    let (mut decisions, mut idle) = (Vec::new(), Vec::new());
    for round in 0..20 {
        decisions.push(append(&control, record(round, 50)).await);
        idle.push(fill(&log.create(&format!("idle{round}")).await.unwrap(), 1, 100).await);
        fill(&busy, 4, 16 << 10).await;
    }
    let originals: Vec<_> = segments(dir.path()).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    assert!(originals.len() >= 20);

    let mut reader = control.read(None).await.unwrap();
    busy.trim(busy.bounds().await.unwrap().last.unwrap()).await.unwrap();
    for decision in &decisions {
        assert_eq!(&next(&mut reader).await.unwrap(), decision);
    }
    eventually("the segments are reclaimed", async || segments(dir.path()).len() <= 2).await;
    drop((log, control, busy, reader));

    // A crash can bring removed files back.
    for crashed in [false, true] {
        for (bytes, path) in originals.iter().filter(|(_, path)| crashed && !path.exists()) {
            fs::write(path, bytes).unwrap();
        }
        let log = open(dir.path(), 64 << 10);
        eventually("the segments are reclaimed", async || segments(dir.path()).len() <= 2).await;
        assert_eq!(contents(&log.open("control").await.unwrap()).await, decisions);
        for (round, entries) in idle.iter().enumerate() {
            assert_eq!(&contents(&log.open(&format!("idle{round}")).await.unwrap()).await, entries);
        }
    }
}

/// Runs itself again in a private mount namespace, on a file system of 4 MiB.
#[tokio::test]
async fn a_full_disk_loses_nothing_and_can_be_trimmed() {
    const SMALL_DISK: &str = "SEIWAL_TEST_SMALL_DISK";
    let Some(disk) = std::env::var_os(SMALL_DISK).map(PathBuf::from) else {
        let dir = tempdir().unwrap();
        let output = Command::new("unshare")
            .args(["--user", "--map-root-user", "--mount", "sh", "-c"])
            .arg(format!(r#"mount -t tmpfs -o size=4m tmpfs "${SMALL_DISK}" && exec "$0" --exact "$1""#))
            .arg(std::env::current_exe().unwrap())
            .arg("embedded::a_full_disk_loses_nothing_and_can_be_trimmed")
            .env(SMALL_DISK, dir.path())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && report.contains("1 passed"), "{report}");
        return;
    };

    let (dir, ballast) = (disk.join("log"), disk.join("ballast"));
    fs::write(&ballast, vec![1; 1 << 20]).unwrap();
    let log = open(&dir, 256 << 10);
    let (control, partition) = (log.create("control").await.unwrap(), log.create("p").await.unwrap());
    let decisions = fill(&control, 3, 100).await;
    let mut entries = Vec::new();
    let exhaust = async |partition: &Arc<dyn Partition>, entries: &mut Vec<Entry>| {
        // All zeros, so a write that stops half way can look complete.
        for bytes in [Bytes::from(vec![0; 100_000]), record(1, 3000)] {
            while let Ok(appended) = partition.append(bytes.clone()).await {
                entries.push(Entry { position: appended.position, bytes: bytes.clone(), time_ms: None });
            }
            assert_fails!(partition.append(bytes).await, Rejected(Error::Unavailable(_)), "No space left");
        }
        assert!(contents(partition).await == *entries);
    };
    exhaust(&partition, &mut entries).await;

    let before = entries.len();
    fs::remove_file(&ballast).unwrap();
    exhaust(&partition, &mut entries).await;
    assert!(entries.len() > before + 5);

    // With no block left, the log still opens, and a trim makes room.
    assert!(fs::write(&ballast, vec![1; 4 << 20]).is_err());
    drop((log, control, partition));
    let log = open(&dir, 256 << 10);
    let partition = log.open("p").await.unwrap();
    assert!(contents(&partition).await == entries);
    partition.trim(entries.last().unwrap().position).await.unwrap();
    eventually("the segments are reclaimed", async || segments(&dir).len() <= 2).await;
    fill(&partition, 10, 100_000).await;
    assert_eq!(contents(&log.open("control").await.unwrap()).await, decisions);
}
