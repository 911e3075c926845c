//! Checkpoints in a directory, in S3 and in HDFS.

use std::fs;
use std::path::{Path, PathBuf};

use seiwal_testkit::{Hdfs, S3, Status};
use tempfile::tempdir;

use super::Cluster;
use crate::support::requests::{count, increment, noise};
use crate::support::{assert_names, eventually};

#[test]
fn a_cluster_that_loses_every_disk_comes_back_from_a_directory() {
    let dir = tempdir().unwrap();
    comes_back(&format!("file://{}", dir.path().display()), Vec::new());
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn a_cluster_that_loses_every_disk_comes_back_from_s3() {
    let s3 = S3::start().unwrap();
    comes_back(&format!("{}/prefix", s3.url()), s3.variables());
}

#[test]
fn a_cluster_that_loses_every_disk_comes_back_from_hdfs() {
    let hdfs = Hdfs::start().unwrap();
    comes_back(&format!("{}/seiwal", hdfs.url()), Vec::new());
}

fn comes_back(url: &str, env: Vec<(String, String)>) {
    let mut cluster =
        Cluster::start_with(super::Backend::three_kafka_brokers(), 3, &["--flush-after=3s", "--checkpoints", url], env);
    cluster.create(&["row00100", "row00200"], &[]);
    cluster.table(0).fill(0..300);
    assert_eq!(cluster.operator().ask("split row00150").unwrap(), "4 regions");
    cluster.table(0).fill(0..300);

    // Then only checkpoints have these rows, and the catalog.
    let (status, log) = (cluster.await_rest().unwrap(), cluster.log());
    for shard in &status.shards {
        let partition = log.partition(&format!("shard-{}", shard.partition));
        // The record at the checkpoint's cursor stays, to be compared, and so does the tick after it.
        eventually("an idle shard lets go of its log", || partition.records().len() <= 2);
    }
    eventually("the control partition is trimmed", || log.control().bounds().trimmed.is_some());

    // And only the log has these.
    cluster.table(1).fill(300..320);
    cluster.lose_all_disks();
    cluster.table(2).assert_holds(0..320);
    assert_eq!(cluster.status(0).unwrap().shards.len(), 4);
    assert_names(cluster[0].log(), &["restoring a checkpoint"]);
    assert_eq!(count(&cluster.table(0).mutate(increment("later", "f:q", 1)).unwrap()), 1);
}

fn files_under(dir: &Path) -> Vec<(PathBuf, u64)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let list = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_file() => vec![(entry.path(), found.len())],
        _ => files_under(&entry.path()),
    };
    entries.flat_map(list).collect()
}

#[test]
fn checkpoints_reuse_files_and_keep_none_that_nothing_refers_to() {
    const BULK: u64 = 1 << 20;
    let dir = tempdir().unwrap();
    let cluster = Cluster::start(2, &["--flush-after=1s", &format!("--checkpoints=file://{}", dir.path().display())]);
    cluster.create(&[], &[]);
    let bulk_files = || files_under(dir.path()).into_iter().filter(|(_, size)| *size > BULK).collect::<Vec<_>>();
    let write = |row, length| {
        cluster.table(0).put(row, "f:q", noise(1, length)).unwrap();
        let is_level = |status: &Status| status.shards[0].replicas.iter().all(|replica| replica.lag == Some(0));
        let owner = cluster.holders(&cluster.await_rest().unwrap().shards[0])[0];
        let written = cluster.await_status(owner, is_level).unwrap().shards[0].replicas[0].applied;
        // The record after a checkpoint is the tick that confirms it.
        cluster.await_status(0, |status| status.shards[0].checkpoint >= written).unwrap();
    };
    write("bulk", BULK as usize);
    let first = bulk_files();
    assert_eq!(first.len(), 1);
    write("small", 10);
    assert_eq!(bulk_files(), first);

    write("bulk", 10);
    let mut operator = cluster.operator();
    operator.ask("compact").unwrap();
    eventually("the overwritten value leaves the store", || bulk_files().is_empty());
    operator.ask("drop").unwrap();
    let is_of_shard = |(path, _): &(PathBuf, u64)| path.iter().any(|part| part == "shards");
    eventually("a dropped table's checkpoints go", || !files_under(dir.path()).iter().any(is_of_shard));
}
