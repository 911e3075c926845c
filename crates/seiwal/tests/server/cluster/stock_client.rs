//! The unmodified Java client against a cluster.

use futures_util::TryStreamExt;
use seiwal_client::{Get, Put, Scan};
use seiwal_testkit::{Dialogue, Status};

use super::Cluster;
use crate::stock_client::run_suite;
use crate::support::requests::{key, value};
use crate::support::{Load, block_on, eventually, java};

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn the_suite_passes() {
    run_suite("zookeeper", &Cluster::start(3, &[]).quorum());
}

#[test]
fn a_client_keeps_writing_through_kills_restarts_moves_and_splits() {
    let mut cluster = Cluster::start(3, &["--flush-after=2s"]);
    let (mut load, mut operator) = (Load::start(&cluster.quorum()), cluster.operator());
    for (node, split) in ["1", "5", "9"].into_iter().enumerate() {
        load.await_progress(5);
        cluster[node].kill().unwrap();
        load.await_progress(10);
        cluster[node].start().unwrap();
        cluster.await_rest().unwrap();

        let address = cluster[node].rpc_address();
        assert_eq!(operator.ask(&format!("move 3 {address}")).unwrap(), address.to_string());
        load.await_progress(5);
        assert_eq!(operator.ask(&format!("split {split}")).unwrap(), format!("{} regions", 6 + node));
        cluster.await_rest().unwrap();
    }
    for node in 0..3 {
        cluster[node].stop().and_then(|()| cluster[node].start()).unwrap();
        load.await_progress(2);
    }
    load.verify();
}

#[test]
fn a_merged_region_spans_shards_through_a_failover_and_further_splits() {
    let mut cluster = Cluster::start(3, &[]);
    let owner = cluster.holders(&cluster.create(&[&key(10), &key(20)], &[]).shards[1])[0];
    let (mut operator, table) = (cluster.operator(), cluster.client().table("t"));
    // This client knows the regions from before the merge.
    let write = |round: usize| {
        let puts = (0..30).map(|number| Put::new(key(number)).column("f", "q", format!("{round}")));
        assert!(block_on(table.write_many(puts)).iter().all(Result::is_ok));
        assert_eq!(block_on(table.scan(Scan::new().reversed()).try_collect::<Vec<_>>()).unwrap().len(), 30);
    };
    let all = (0..30).map(key).collect::<Vec<_>>().join(" ");
    write(0);
    assert_eq!(operator.ask("loads").unwrap(), "[1, 1, 1]");
    // The first split only undoes part of the merge, and the second splits a shard.
    let orders = [("merge".to_owned(), 1), (format!("split {}", key(20)), 2), (format!("split {}", key(5)), 3)];
    for (round, (order, regions)) in (1..).zip(orders) {
        assert_eq!(operator.ask(&order).unwrap(), format!("{regions} regions"));
        if round == 1 {
            assert_eq!(operator.ask("loads").unwrap(), "[0, 0, 1]");
            cluster[owner].kill().unwrap();
        }
        write(round);
        assert_eq!(operator.ask("scan").unwrap(), all);
        assert_eq!(operator.ask(&format!("get {}", key(15))).unwrap(), format!("f:q={round}"));
        assert_eq!(operator.ask(&format!("put {} f:q=java", key(16))).unwrap(), "done");
        assert_eq!(block_on(table.get(Get::new(key(16)))).unwrap().unwrap().value("f", "q").unwrap(), "java");
        if round == 1 {
            cluster[owner].start().unwrap();
            cluster.await_rest().unwrap();
        }
    }
}

#[test]
fn meta_and_both_registries_name_only_live_nodes() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.create(&["1", "2"], &[]);
    let mut operator = cluster.operator();
    let mut named = |cluster: &Cluster| {
        let mut nodes: Vec<_> = operator
            .ask(&format!("named {} {}", cluster[1].quorum(), cluster[1].rpc_address()))
            .unwrap()
            .split(' ')
            .map(|address| cluster.index_of(address).unwrap())
            .collect();
        nodes.sort_unstable();
        nodes
    };
    assert_eq!(named(&cluster), [0, 1, 2]);
    cluster[0].kill().unwrap();
    let has_noticed = |status: &Status| status.nodes.iter().any(|node| node.state == "gone");
    for node in [1, 2] {
        cluster.await_status(node, has_noticed).unwrap();
    }
    assert_eq!(named(&cluster), [1, 2]);
}

#[test]
fn replicas_serve_timeline_reads_and_do_not_trouble_a_client_that_ignores_them() {
    let mut cluster = Cluster::start(3, &[]);
    let holders = cluster.holders(&cluster.create(&[], &[("REGION_REPLICATION", "3")]).shards[0]);
    let [owner, second, third] = holders[..] else { panic!("three replicas") };

    cluster[third].set_frozen(true).unwrap();
    let mut unaware = cluster.table(owner);
    unaware.fill(0..50);
    unaware.assert_holds(0..50);
    cluster[third].set_frozen(false).unwrap();
    cluster.await_rest().unwrap();

    // The owner names another node as the server of hbase:meta, which the client may need for a replica's location.
    let mut operator = Dialogue::start(java().command("Operator").arg(cluster[owner].quorum())).unwrap();
    let timeline = format!("timeline {}", key(49));
    for node in [second, third] {
        eventually("a replica has the row", || !cluster.table(node).get_timeline(&key(49)).unwrap().cells.is_empty());
    }
    assert!(operator.ask(&timeline).unwrap().starts_with("f:q=49 "));
    eventually("a follower answers before the shard has a new owner", || {
        cluster[owner].set_frozen(true).unwrap();
        let answer = operator.ask(&timeline).unwrap();
        if answer == "f:q=49 stale" {
            return true;
        }
        assert_eq!(answer, "f:q=49 current");
        cluster[owner].set_frozen(false).and_then(|()| cluster.await_rest()).unwrap();
        false
    });

    cluster.await_owner(second);
    cluster.table(second).put(&key(49), "f:q", "new").unwrap();
    cluster[owner].set_frozen(false).unwrap();
    let row = unaware.get(&key(49)).unwrap();
    assert_eq!((value(&row), row.stale()), (&b"new"[..], false));
}
