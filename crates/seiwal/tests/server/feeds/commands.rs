//! `seiwal feed` and `seiwal watch`.

use seiwal_client::{Delete, FamilySchema, TableSchema};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Source, put, schema};
use crate::support::{Backend, Commands, Rig, assert_names, block_on, eventually};

#[test]
fn what_is_wrong_with_a_feed_is_named_before_it_is_added() {
    let (rig, dir) = (Rig::start(Backend::Embedded), TempDir::new().unwrap());
    let (source, dir) = (Source::create(rig.node.rpc_address()), dir.path().display());
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mapping = |rest: &str| format!(r#"--sink=delta --to={dir} --mapping={{"columns":{rest}}}"#);
    for (rest, words) in [
        (format!("--sink=solr --to=http://{closed}/solr/rows"), &["cannot use the sink", "refused"][..]),
        (format!("--sink=solr --to=http://me:secret@{closed}/solr/rows"), &["without credentials"]),
        (format!("--sink=hbase --to={}", source.address), &["that is Seiwal"]),
        (format!("--sink=topic --to=kafka://{closed}"), &["kafka://HOST:PORT[,HOST:PORT]/TOPIC"]),
        (format!("--sink=delta --to=ftp://{closed}/lake"), &["s3://BUCKET"]),
        (format!("--sink=hive --to={dir} --skip-wal"), &["only HBase"]),
        (format!("--sink=hive --to={dir} --mapping={dir}/absent.json"), &["cannot read the mapping"]),
        (mapping(r#"{"h:a":"a"}"#), &["no family 'h'"]),
        (mapping(r#"{"f:a":"a:date"}"#), &["'date' is none of"]),
        (mapping(r#"{"f:a":"a","f:b":"A"}"#), &["'A' is given twice"]),
        (mapping(r#"{"f:a":"a`b"}"#), &["must be a letter"]),
    ] {
        assert_names(source.refuses(&format!("feed add x --table=t {rest}")), words);
    }
    assert_names(source.refuses(&format!("feed add x --table=absent --sink=hive --to={dir}")), &["no table absent"]);
    assert_names(source.refuses("feed pause x"), &["no feed 'x'"]);
    assert_names(source.run("feed list"), &["no feeds"]);
}

#[test]
fn a_paused_feed_keeps_its_changes_and_guards_its_table() {
    let (rig, dir) = (Rig::start(Backend::Embedded), TempDir::new().unwrap());
    let (source, place) = (Source::create(rig.node.rpc_address()), format!("{} --every=20ms", dir.path().display()));
    source.add("lake", "hive", &place);
    assert_names(source.refuses(&format!("feed add lake --table=t --sink=delta --to {place}")), &["already"]);
    let passed = block_on(source.table.put(put("a", "q", "1"))).unwrap();
    source.run(&format!("feed wait lake --token={passed}"));

    source.run("feed pause lake");
    let unpassed = block_on(source.table.put(put("a", "q", "2"))).unwrap();
    source.run(&format!("feed wait lake --token={passed}"));
    assert_names(source.refuses(&format!("feed wait lake --token={unpassed} --timeout=1s")), &["is paused"]);
    let report = source.report("lake");
    assert!(report["bytes_behind"].as_u64() > Some(0) && report["ms_behind"].as_u64() > Some(500), "{report}");

    let admin = source.client.admin();
    block_on(admin.modify_table(schema("t").family(FamilySchema::new("h")))).unwrap();
    let shrunk = block_on(admin.modify_table(TableSchema::new("t").family(FamilySchema::new("f"))));
    block_on(admin.disable_table("t")).unwrap();
    for refused in [shrunk, block_on(admin.truncate_table("t", false)), block_on(admin.delete_table("t"))] {
        assert_names(refused.unwrap_err(), &["seiwal feed remove"]);
    }
    source.run("feed resume lake");
    source.run(&format!("feed wait lake --token={unpassed}"));
    assert_eq!(
        (&source.report("lake")["state"], &source.report("lake")["bytes_behind"]),
        (&json!("running"), &json!(0))
    );

    source.run("feed remove lake");
    assert_names(source.refuses(&format!("feed add other --table=t --sink=hive --to {place}")), &["another feed"]);
    block_on(admin.delete_table("t")).unwrap();
}

#[test]
fn a_feed_stops_when_its_sink_has_lost_what_it_took() {
    let (mut rig, dir) = (Rig::start(Backend::Embedded), TempDir::new().unwrap());
    let source = Source::create(rig.node.rpc_address());
    source.add("lake", "delta", &dir.path().display().to_string());
    source.write([put("a", "q", "1")]);
    source.wait("lake");
    rig.node.stop().unwrap();
    std::fs::remove_dir_all(dir.path().join("current")).unwrap();
    rig.node.start().unwrap();
    eventually("it fails", || source.report("lake")["state"] == "failing");
    assert_names(source.run("status"), &["Feed lake: the sink has only 0 of the 1 batches"]);
}

#[test]
fn a_watcher_sees_each_change_from_when_it_began() {
    let rig = Rig::start(Backend::Embedded);
    let source = Source::create(rig.node.rpc_address());
    source.write([put("before", "q", "1")]);
    let mut watcher = source.watch("t");
    source.write([put("é\n", "q", "one"), put("é\n", "q", "\0\\x41\"")]);
    source.write([Delete::new("é\n").column("f", "q"), Delete::new("before")]);
    let mut hear = || {
        let mut change: Value = serde_json::from_str(&watcher.hear().unwrap()).unwrap();
        change.as_object_mut().unwrap().retain(|name, _| !["change_stamp", "change_time"].contains(&&name[..]));
        change
    };
    assert_eq!(hear(), json!({"row_key": "é\n", "change_op": "put", "cells": {"f:q": "one"}}));
    assert_eq!(hear()["cells"]["f:q"], "\\x00\\x5Cx41\"");
    assert_eq!(hear(), json!({"row_key": "é\n", "change_op": "delete", "deleted_columns": ["f:q"], "cells": {}}));
    assert_eq!(hear()["change_op"], "delete_row");
    assert_names(source.refuses("watch absent"), &["no table absent"]);
}
