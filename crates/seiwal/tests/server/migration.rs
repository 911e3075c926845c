//! `seiwal migrate`, from real HBase.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use seiwal_client::{
    Client, Delete, FamilySchema, Get, Increment, Mutation, Put, Row, Scan, Select, Settings, TableSchema,
};
use seiwal_testkit::{Dialogue, run};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;

use crate::cluster::Cluster;
use crate::support::requests::{key, noise};
use crate::support::{BINARY, Backend, Rig, assert_names, block_on, eventually, failure_of, shared_hbase};

fn hbase() -> Client {
    block_on(Client::connect(&shared_hbase().rpc_address().to_string())).unwrap()
}

fn migrate(to: impl ToString, args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(["migrate", "--from", &shared_hbase().rpc_address().to_string(), "--connect", &to.to_string()])
        .args(args);
    command
}

/// Every version, as it was before the timestamp `end`.
fn rows(client: &Client, table: &str, end: i64) -> Vec<Row> {
    block_on(client.table(table).scan(Scan::new().select(Select::new().versions(u32::MAX).times(0..end))).try_collect())
        .unwrap()
}

fn write(client: &Client, table: &str, writes: impl IntoIterator<Item = impl Into<Mutation>>) {
    assert!(block_on(client.table(table).write_many(writes)).iter().all(Result::is_ok));
}

/// No version is deleted by itself, since in HBase that may bring back a surplus one until the next flush.
fn any_write(rng: &mut fastrand::Rng) -> Mutation {
    let (row, qualifier) = (key(rng.usize(..2000)), [rng.u8(..3)]);
    match rng.u8(..10) {
        0 => Delete::new(row).into(),
        1 => Delete::new(row).column("f", qualifier).into(),
        2 => Delete::new(row).family("g").into(),
        3 => Increment::new(row).column("g", "n", 1).into(),
        4 => Put::new(row).column("f", "fixed", rng.u64(..).to_string()).at(1 << 50).into(),
        _ => Put::new(row).column("f", qualifier, rng.u64(..).to_string()).column("g", qualifier, "x").into(),
    }
}

#[test]
fn a_table_under_writes_and_deletes_moves_with_no_difference() {
    let (hbase, mut cluster, name) = (hbase(), Cluster::start(2, &[]), "moving:live");
    block_on(hbase.admin().create_namespace("moving", Settings::new())).unwrap();
    let schema =
        TableSchema::new(name).family(FamilySchema::new("f").set("VERSIONS", 3)).family(FamilySchema::new("g"));
    block_on(hbase.admin().create_split_table(schema, [key(500), key(1000), key(1500)])).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    write(&hbase, name, (0..5000).map(|_| any_write(&mut rng)));
    block_on(hbase.admin().flush(name)).unwrap();

    let (address, quorum) = (cluster[0].rpc_address(), cluster.quorum());
    let (is_over, written) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            let table = hbase.table(name);
            while !is_over.load(Ordering::Relaxed) && written.load(Ordering::Relaxed) < 100_000 {
                // One that is in doubt, as HBase reopens its regions, must reach Seiwal if it took effect.
                block_on(table.write_many((0..10).map(|_| any_write(&mut rng))));
                written.fetch_add(10, Ordering::Relaxed);
                thread::sleep(Duration::from_millis(20));
            }
        });
        let report = run(&mut migrate(address, &[name, "--follow", &quorum]));
        let early = migrate(address, &[name, "--finish", "--patience=5s"]).output().unwrap();
        // HBase keeps what a node fails to take, and sends it again.
        cluster[1].kill().and_then(|()| cluster[1].start()).unwrap();
        let before = written.load(Ordering::Relaxed);
        eventually("more is written", || written.load(Ordering::Relaxed) > before + 500);
        is_over.store(true, Ordering::Relaxed);
        assert_names(report.unwrap(), &["created with 4 regions", "copied", " 0 different", "--finish"]);
        assert_names(String::from_utf8_lossy(&early.stderr), &["still has edits to send"]);
    });
    assert_names(failure_of(&mut migrate(address, &[name, "--follow=127.0.0.1:1"])), &[&quorum, "127.0.0.1:1"]);
    let report = run(&mut migrate(address, &[name, "--finish"])).unwrap();
    assert_names(&report, &[" 0 different\n", "finished"]);
    assert!(!report.contains("copied"), "{report}");
    let (here, theirs) = (cluster.client(), rows(&hbase, name, i64::MAX));
    assert!(theirs.len() > 1000 && rows(&here, name, i64::MAX) == theirs);
    assert_names(failure_of(&mut migrate(address, &[name])), &[name, "exists here"]);
}

#[test]
fn history_markers_and_ttls_come_along_and_a_difference_is_named() {
    let (hbase, rig, name) = (hbase(), Rig::start(Backend::Embedded), "history");
    let (address, family) = (rig.node.rpc_address(), FamilySchema::new("f").set("VERSIONS", 5));
    let schema = TableSchema::new(name).family(family.set("KEEP_DELETED_CELLS", "TRUE"));
    block_on(hbase.admin().create_table(schema.clone())).unwrap();
    write(&hbase, name, (1..=4).map(|time| Put::new("a").column("f", "q", time.to_string()).at(time)));
    write(&hbase, name, [Delete::new("a").up_to(3), Delete::new("marked").up_to(9)]);
    write(&hbase, name, [Put::new("brief").column("f", "q", "x").ttl(Duration::from_secs(8))]);
    block_on(hbase.admin().modify_table(schema.set("READONLY", true))).unwrap();

    assert_names(failure_of(&mut migrate(address, &["absent"])), &["absent", "no such table"]);
    assert_names(failure_of(&mut migrate(address, &[name, "--finish"])), &["has not been copied"]);
    assert_names(failure_of(&mut migrate(address, &[name, "--follow=nowhere"])), &["--follow", "nowhere"]);
    assert_names(run(&mut migrate(address, &[name])).unwrap(), &[" 0 different"]);
    let here = block_on(Client::connect(&address.to_string())).unwrap();
    assert_eq!(rows(&here, name, 3)[0].cells.len(), 2);
    eventually("the cell expires", || block_on(here.table(name).get(Get::new("brief"))).unwrap().is_none());

    let schema = block_on(here.admin().describe(name)).unwrap().unwrap();
    block_on(here.admin().modify_table(schema.set("READONLY", false))).unwrap();
    write(&here, name, ["marked", "stray"].map(|row| Put::new(row).column("f", "q", "x").at(5)));
    let output = migrate(address, &[name, "--finish"]).output().unwrap();
    assert_names(String::from_utf8_lossy(&output.stdout), &["row 'stray' differs", " 1 different"]);
    assert!(!output.status.success());
}

#[test]
fn an_interrupted_copy_resumes() {
    let (hbase, rig, name) = (hbase(), Rig::start(Backend::Embedded), "large");
    block_on(hbase.admin().create_split_table(TableSchema::new(name).family(FamilySchema::new("f")), [key(30)]))
        .unwrap();
    // Each row takes more than a page.
    let put = |number| {
        (0..3).fold(Put::new(key(number)), |put, column| put.column("f", [column], noise(column.into(), 1 << 20)))
    };
    write(&hbase, name, (27..32).map(put));
    let second = block_on(hbase.table(name).raw_regions()).unwrap().remove(1).0;
    let order = |method| {
        let call = pb::RegionCall { region: pb::RegionRef::named(second.names().0) };
        block_on(hbase.admin().raw_ask(method, Payload::of(&call)))
    };

    // The copy cannot end while HBase has that region closed.
    // If HBase is slow, the client asks again and is refused.
    let _ = order("UnassignRegion");
    let last = || block_on(hbase.with_timeout(Duration::from_millis(500)).table(name).get(Get::new(key(39))));
    eventually("it is closed", || last().is_err_and(|error| error.to_string().contains("not online")));
    let mut first = Dialogue::start(&mut migrate(rig.node.rpc_address(), &[name])).unwrap();
    while !first.hear().unwrap().contains("1 of 2 regions") {}
    drop(first);
    eventually("it is opened", || order("AssignRegion").is_ok() || last().is_ok());
    let report = run(&mut migrate(rig.node.rpc_address(), &[name])).unwrap();
    assert_names(
        report,
        &[&format!("resuming at row '{}'", key(30)), "copied 6 cells", "5 rows compared, 0 different"],
    );
}
