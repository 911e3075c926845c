//! The log is trimmed, deleted or replaced behind a node's back. The node never skips ahead unless it is told to.

use seiwal_log::Position;
use seiwal_wire::Class;

use crate::support::requests::key;
use crate::support::{
    Backend, Partition, Rig, Stranger, assert_fails, assert_names, eventually, on_every_log, shared_pulsar,
};

const REMEDY: &str = "seiwal log adopt";

on_every_log!(
    expiry_of_flushed_records_loses_nothing,
    expiry_of_unflushed_records_stops_the_table,
    a_recreated_partition_stops_the_table,
    a_deleted_partition_stops_the_table,
    a_log_that_is_gone_whole_stops_the_node,
);

/// Table `t` has 100 flushed rows, and `other` has one that is not flushed.
fn with_flushed_rows(backend: Backend) -> Rig {
    let rig = Rig::start(backend);
    rig.create("other").fill(0..1);
    let mut table = rig.create("t");
    table.fill(0..100);
    table.flush().unwrap();
    rig
}

/// Trims as far as the log allows, and returns the last position that went.
fn expire(rig: &Rig, shard: &Partition) -> Position {
    match &rig.backend {
        Backend::Embedded => shard.trim(),
        Backend::Kafka(brokers) => Stranger::new(brokers).expire(&shard.name),
        Backend::Pulsar(_) => {
            let path = format!("persistent/public/{}/{}/subscription/seiwal-hold/skip_all", rig.cluster, shard.name);
            shared_pulsar().admin("POST", &path, "").unwrap();
        }
    }
    shard.bounds().trimmed.unwrap()
}

/// Starts the node, requires that only `t` refuses to serve, and returns the reason.
fn start_and_be_refused(rig: &mut Rig, words: &[&str]) -> String {
    let words = [words, &["table t ", REMEDY]].concat();
    rig.node.start().unwrap();
    let mut table = rig.table("t");
    let reason = assert_fails(table.get(&key(0)), Class::DoNotRetry, &words);
    assert_fails(table.put("refused", "f:q", "x"), Class::DoNotRetry, &words);
    assert_names(rig.node.log(), &[&reason]);
    rig.table("other").assert_holds(0..1);
    reason
}

/// Requires that adoption keeps the flushed rows of `t`, and that later writes are durable.
fn adopt_and_go_on(rig: &mut Rig) {
    if rig.node.is_running() {
        rig.node.stop().unwrap();
    }
    assert_names(rig.adopt(), &["adopted table t:"]);
    assert_names(rig.adopt(), &["nothing to adopt"]);
    rig.node.start().unwrap();
    rig.table("t").fill(200..210);
    rig.crash();
    rig.table("t").assert_holds((0..100).chain(200..210));
    rig.table("other").assert_holds(0..1);
}

fn expiry_of_flushed_records_loses_nothing(backend: Backend) {
    let mut rig = with_flushed_rows(backend);
    rig.node.stop().unwrap();
    assert!(expire(&rig, &rig.log().shard("t")) > Position(100));
    rig.node.start().unwrap();
    rig.table("t").assert_holds(0..100);
    rig.table("t").fill(100..110);
    rig.crash();
    rig.table("t").assert_holds(0..110);
}

fn expiry_of_unflushed_records_stops_the_table(backend: Backend) {
    let mut rig = with_flushed_rows(backend);
    rig.table("t").fill(100..110);
    rig.node.kill().unwrap();
    let shard = rig.log().shard("t");
    let [flushed, unflushed] = [99, 100].map(|number| shard.record_of(&key(number)).position.0);
    let (trimmed, name) = (expire(&rig, &shard), shard.name.clone());
    drop(shard);

    let reason = start_and_be_refused(&mut rig, &[&name]);
    // A tick may lie between the two rows, on either side of the flush.
    let names_gap = |first| reason.contains(&format!("positions {} to {trimmed} were trimmed", Position(first)));
    assert!((flushed + 1..=unflushed).any(names_gap), "{reason}");
    adopt_and_go_on(&mut rig);
}

fn a_recreated_partition_stops_the_table(backend: Backend) {
    let mut rig = with_flushed_rows(backend);
    rig.node.stop().unwrap();
    let shard = rig.log().shard("t");
    let old = shard.records();
    let shard = shard.recreate();
    // Copies of the old records, so that even the one at the cursor is what it was.
    for written in old.iter().cycle().take(150) {
        shard.append(&written.record);
    }
    drop(shard);
    start_and_be_refused(&mut rig, &["recreated"]);
    adopt_and_go_on(&mut rig);
}

fn a_deleted_partition_stops_the_table(backend: Backend) {
    let mut rig = with_flushed_rows(backend);
    rig.node.stop().unwrap();
    rig.log().shard("t").delete();
    start_and_be_refused(&mut rig, &["no partition"]);
    adopt_and_go_on(&mut rig);
}

fn a_log_that_is_gone_whole_stops_the_node(backend: Backend) {
    let mut rig = with_flushed_rows(backend);
    rig.node.stop().unwrap();
    let log = rig.log();
    log.shards().values().for_each(Partition::delete);
    log.control().delete();
    drop(log);
    assert_names(rig.node.start().unwrap_err(), &["exit status: 1", &format!("{}-control", rig.cluster), REMEDY]);
    adopt_and_go_on(&mut rig);
}

#[test]
fn no_write_is_acknowledged_into_a_topic_that_was_recreated_under_a_running_node() {
    let mut rig = with_flushed_rows(Backend::shared_kafka());
    rig.log().shard("t").recreate();
    let mut table = rig.table("t");
    table.connection.timeout_ms = Some(1000);
    eventually("the table names the remedy", || table.put("refused", "f:q", "x").unwrap_err().text.contains(REMEDY));
    assert_fails(table.get(&key(0)), Class::DoNotRetry, &["table t ", REMEDY]);
    adopt_and_go_on(&mut rig);
}
