//! Where replicas go as nodes join and leave, and as shards grow.

use std::collections::BTreeSet;

use seiwal_testkit::{Seiwal, SeiwalOptions, Status, run};

use super::Cluster;
use crate::support::requests::{key, noise, value};
use crate::support::{BINARY, HANG, Table, assert_names, eventually, failure_of, seiwal};

#[test]
fn nodes_that_join_take_their_share() {
    let mut cluster = Cluster::start(1, &[]);
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        Table::create(cluster[0].rpc_address(), name, &[]).fill(0..10);
    }
    cluster.add(&[]).and_then(|()| cluster.add(&[])).unwrap();
    let status = cluster.await_rest().unwrap();
    assert!(status.nodes.iter().all(|node| (node.owned, node.replicas) == (2, 4)), "{status:?}");
    for (node, name) in (0..3).cycle().zip(names) {
        Table::open(cluster[node].rpc_address(), name).assert_holds(0..10);
    }
}

#[test]
fn a_shards_replicas_are_in_different_sites() {
    let mut cluster = Cluster::start(0, &[]);
    for site in ["east", "east", "west"] {
        cluster.add(&["--site", site]).unwrap();
    }
    let status = cluster.create(&["1", "2", "3", "4"], &[]);
    assert_eq!(status.shards.len(), 3);
    for shard in &status.shards {
        let site = |address: &String| &status.nodes.iter().find(|node| node.address == *address).unwrap().site[..];
        let sites: BTreeSet<_> = shard.replicas.iter().map(|replica| site(&replica.node)).collect();
        assert_eq!((shard.replicas.len(), sites), (2, ["east", "west"].into()));
    }

    let address = cluster[2].rpc_address().to_string();
    let text = run(&mut seiwal(&["status", "--connect", &address])).unwrap();
    assert_names(text, &[&address, "west", "live", "owner", "follower", "LAG", "BACKLOG", &status.shards[0].id]);
    cluster[2].kill().unwrap();
    assert_names(failure_of(&mut seiwal(&["status", "--connect", &address])), &[&address, "--connect"]);
}

#[test]
fn a_lost_replica_is_copied_from_the_other_when_there_is_no_checkpoint() {
    let mut cluster = Cluster::start(3, &["--flush-after=1s", "--replace-after=1s"]);
    let [lost, other] = cluster.holders(&cluster.create(&[], &[]).shards[0])[..] else { panic!("two replicas") };
    cluster.table(lost).fill(0..100);
    let shard = cluster.log().shard("t");
    eventually("the log is trimmed", || shard.bounds().trimmed.is_some_and(|trimmed| trimmed.0 > 50));

    cluster[lost].kill().unwrap();
    cluster.table(other).fill(100..110);
    cluster.await_status(other, |status| status.nodes.len() == 2 && status.is_at_rest()).unwrap();
    let third = 3 - lost - other;
    cluster[other].kill().unwrap();
    cluster.table(third).assert_holds(0..110);
    assert_names(cluster[third].log(), &["copying it from"]);
}

#[test]
fn a_shard_that_outgrows_its_limit_splits_and_its_log_goes() {
    const ROWS: usize = 60;
    let cluster = Cluster::start(2, &["--flush-after=1s"]);
    cluster.create(&[], &[("MAX_FILESIZE", "2097152")]);
    let parent = format!("shard-{}", cluster.status(0).unwrap().shards[0].partition);
    for row in 0..ROWS {
        eventually("a put succeeds", || cluster.table(0).put(&key(row), "f:q", noise(row as u64, 100_000)).is_ok());
    }
    let has_split = |status: &Status| status.shards.len() >= 3 && status.is_at_rest();
    let status = cluster.await_status(0, has_split).unwrap();
    assert!(status.nodes.iter().all(|node| node.owned > 0), "{status:?}");
    for row in 0..ROWS {
        let holds = |found| value(&found) == noise(row as u64, 100_000);
        eventually("a row is read back", || cluster.table(1).get(&key(row)).is_ok_and(holds));
    }
    let log = cluster.log();
    eventually("the parent's topic is deleted", || !log.has(&parent));
}

#[test]
fn a_node_exits_when_a_copy_of_it_joins() {
    let mut cluster = Cluster::start(2, &[]);
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(cluster[0].data_dir().join("identity"), copy.path().join("identity")).unwrap();
    let args = cluster.log_arguments();
    let _copy =
        Seiwal::serve_with(BINARY, SeiwalOptions { data: Some(copy.path().into()), args, ..Default::default() })
            .unwrap();
    assert_eq!(cluster[0].await_exit(HANG).unwrap().code(), Some(1));
    assert_names(cluster[0].log(), &["with a copy of this data directory"]);
}

#[test]
fn adoption_leaves_alone_a_replica_that_is_merely_behind() {
    let mut cluster = Cluster::start(2, &["--flush-after=1s", "--replace-after=1s"]);
    cluster.create(&[], &[]);
    cluster[1].stop().unwrap();
    cluster.table(0).fill(0..100);
    let shard = cluster.log().shard("t");
    eventually("the log is trimmed", || shard.bounds().trimmed.is_some_and(|trimmed| trimmed.0 > 50));

    let mut adopt = seiwal(&["log", "adopt", "--data"]);
    assert_names(
        run(adopt.arg(cluster[1].data_dir()).args(cluster.log_arguments())).unwrap(),
        &["skipped table t", "--force"],
    );
    cluster[1].start().unwrap();
    cluster.await_rest().unwrap();
    cluster[0].kill().unwrap();
    cluster.table(1).assert_holds(0..100);
}
