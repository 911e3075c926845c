//! Snapshots, and a table's history.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use seiwal_testkit::{Seiwal, run};
use seiwal_wire::pb;
use tempfile::{TempDir, tempdir};

use crate::cluster::Cluster;
use crate::support::requests::{delete_row, key};
use crate::support::{Backend, Commands, Connection, Rig, Table, assert_names, eventually, java, on_every_log};

on_every_log!(a_table_truncated_by_mistake_is_restored_to_the_second_before);

/// A node with checkpoints, and the table `t`.
fn with_history(backend: Backend, attributes: &[(&str, &str)]) -> (Rig, Table, TempDir) {
    let store = tempdir().unwrap();
    let rig =
        Rig::start_with(backend, &[&format!("--checkpoints=file://{}", store.path().display()), "--flush-after=1s"]);
    let table = Table::create_with(rig.node.rpc_address(), "t", &[], attributes);
    (rig, table, store)
}

/// A time that lies between the writes before the call and those after it.
fn now() -> String {
    sleep(Duration::from_millis(5));
    let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    sleep(Duration::from_millis(5));
    now
}

fn shards(node: &Seiwal) -> Vec<seiwal_testkit::ShardStatus> {
    serde_json::from_str::<seiwal_testkit::Status>(&node.run("status --json")).unwrap().shards
}

fn await_checkpoint(node: &Seiwal) {
    let applied = shards(node)[0].replicas[0].applied;
    eventually("there is a checkpoint", || shards(node)[0].checkpoint >= applied);
}

/// Makes a new table of `t` as it was.
fn as_of(node: &Seiwal, time: &str, name: &str) -> Table {
    node.run(&format!("snapshot create {name} --table=t --at={time}"));
    node.run(&format!("snapshot restore {name} --table={name}"));
    Table::open(node.rpc_address(), name)
}

fn files_in(dir: &Path) -> usize {
    let count = |entry: std::fs::DirEntry| if entry.path().is_dir() { files_in(&entry.path()) } else { 1 };
    dir.read_dir().into_iter().flatten().flatten().map(count).sum()
}

fn a_table_truncated_by_mistake_is_restored_to_the_second_before(backend: Backend) {
    let before = now();
    let (mut rig, mut table, _store) = with_history(backend, &[("seiwal.history", "1h")]);
    table.fill(0..10);
    let early = now();
    table.fill(10..20);
    await_checkpoint(&rig.node);
    table.mutate(delete_row(&key(0))).unwrap();
    table.fill(20..30);
    let last = now();
    table.fill(30..31);
    sleep(Duration::from_secs(1));
    rig.node.shell("truncate 't'");
    rig.table("t").fill(100..101);
    rig.crash();

    let url = rig.node.run(&format!("snapshot create rescue --table=t --at={last}"));
    assert_names(rig.node.refuses("snapshot restore rescue --table=t"), &["disable it first"]);
    let replaced = now();
    rig.node.shell("disable 't'\nrestore_snapshot 'rescue'\nenable 't'");
    rig.table("t").fill(40..41);
    rig.crash();
    rig.table("t").assert_holds((1..30).chain([40]));
    as_of(&rig.node, &early, "early").assert_holds(0..10);
    as_of(&rig.node, &replaced, "replaced").assert_holds([100]);
    as_of(&rig.node, &now(), "restored").assert_holds((1..30).chain([40]));
    assert_names(rig.node.refuses(&format!("snapshot create x --table=t --at={before}")), &["no table t at that time"]);

    let mut elsewhere = Rig::start(Backend::Embedded);
    elsewhere.node.run(&format!("snapshot restore {} --table=moved", url.split_whitespace().last().unwrap()));
    elsewhere.table("moved").fill(50..51);
    elsewhere.crash();
    elsewhere.table("moved").assert_holds((1..30).chain([50]));
}

#[test]
fn history_reaches_across_a_split_and_a_drop() {
    for is_logged in ["false", "true"] {
        let (rig, mut table, _store) =
            with_history(Backend::Embedded, &[("seiwal.history", "1h"), ("seiwal.logged", is_logged)]);
        table.fill(0..10);
        let whole = now();
        table.fill(10..20);
        let client = crate::support::block_on(seiwal_client::Client::connect(&rig.node.address())).unwrap();
        let region = crate::support::block_on(client.table("t").raw_regions()).unwrap()[0].0.info();
        let split = pb::SplitCall { region, row: Some(key(5).into()) };
        Connection::open(rig.node.rpc_address(), "MasterService").call::<pb::Scalar>("SplitRegion", &split).unwrap();
        rig.table("t").fill(20..25);
        let halved = now();
        rig.table("t").fill(25..30);
        eventually("the parent is retired", || shards(&rig.node).iter().all(|shard| !shard.is_splitting));
        rig.node.shell("alter 't', 'delete' => 'f'\ndisable 't'\ndrop 't'");
        let gone = now();

        as_of(&rig.node, &whole, "whole").assert_holds(0..10);
        as_of(&rig.node, &halved, "halved").assert_holds(0..25);
        assert_names(rig.node.refuses(&format!("snapshot create x --table=t --at={gone}")), &["no table t"]);
    }
}

#[test]
fn what_is_past_the_history_is_freed_and_refused() {
    let (rig, mut table, store) = with_history(Backend::Embedded, &[("seiwal.history", "2s")]);
    table.fill(0..10);
    let early = now();
    table.fill(10..20);
    eventually("the log is trimmed", || !rig.node.run("log dump t").contains(&key(18)));
    assert_names(rig.node.refuses(&format!("snapshot create x --table=t --at={early}")), &["does not reach back"]);
    let recent = humantime::format_rfc3339_millis(SystemTime::now() - Duration::from_millis(100)).to_string();
    as_of(&rig.node, &recent, "recent").assert_holds(0..20);

    rig.node.shell("delete_snapshot 'recent'\ndisable 'recent'\ndrop 'recent'\ndisable 't'\ndrop 't'");
    eventually("only the catalog is stored", || files_in(store.path()) == 1);
}

#[test]
fn admin_takes_clones_and_restores_snapshots_on_a_lone_node() {
    let rig = Rig::start(Backend::Embedded);
    run(java().command("Snapshots").arg(rig.node.quorum())).unwrap();
    assert_eq!(files_in(&rig.node.data_dir().join("backups")), 0);
    for (line, words) in [
        ("snapshot create x --table=sync --at=2027-01-01T10:00:00", "with its zone"),
        ("snapshot create x --table=sync --at=2999-01-01T10:00:00Z", "yet to come"),
        ("snapshot create ../x --table=sync", "not a legal name"),
        ("snapshot restore absent --table=u", "no snapshot 'absent'"),
    ] {
        assert_names(rig.node.refuses(line), &[words]);
    }
    let schema = seiwal_client::TableSchema::new("u").family(seiwal_client::FamilySchema::new("f"));
    let create = async {
        seiwal_client::Client::connect(&rig.node.address())
            .await?
            .admin()
            .create_table(schema.set("seiwal.history", "1h"))
            .await
    };
    assert_names(crate::support::block_on(create).unwrap_err(), &["seiwal.history", "--checkpoints"]);
}

#[test]
fn a_clusters_snapshot_is_restored_with_a_checkpoint_store_or_without() {
    let store = tempdir().unwrap();
    let stored = Cluster::start(2, &[&format!("--checkpoints=file://{}", store.path().display())]);
    Table::create(stored[0].rpc_address(), "t", &[&key(10)]).fill(0..20);
    let listed = stored[1].run("snapshot create both --table=t");
    let bare = Cluster::start(3, &[]);
    bare[0].shell("create 't', 'f'");
    assert_names(bare[0].refuses("snapshot create x --table=t"), &["--checkpoints"]);

    for mut cluster in [stored, bare] {
        cluster[0].run(&format!("snapshot restore {} --table=u", listed.split_whitespace().last().unwrap()));
        cluster.await_rest().unwrap();
        cluster[0].kill().unwrap();
        eventually("the others serve", || {
            shards(&cluster[1])
                .iter()
                .all(|shard| shard.owner.as_ref().is_some_and(|owner| *owner != cluster[0].address()))
        });
        Table::open(cluster[1].rpc_address(), "u").assert_holds(0..20);
    }
}
