//! Feeds to Delta Lake and Hive.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use seiwal_client::{Delete, FamilySchema, Increment, Put};
use seiwal_testkit::{Hdfs, Python, S3, SeiwalOptions, run, spark_sql};
use seiwal_wire::frame::Payload;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Contents, Source, put};
use crate::cluster::Cluster;
use crate::support::requests::key;
use crate::support::{Backend, Commands, Proxy, Rig, assert_names, block_on, eventually};

/// Sinks, and the names of the feeds to them.
const BOTH: [&str; 2] = ["delta", "hive"];

/// The records, and the number of files that hold them.
fn read_with(variables: &[(String, String)], kind: &str, url: &str) -> (Vec<Value>, u64) {
    let mut python =
        Python::with_deltalake().unwrap().command(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lake/read.py"));
    let mut found: Value =
        serde_json::from_str(&run(python.args([kind, url]).envs(variables.to_vec())).unwrap()).unwrap();
    (serde_json::from_value(found["records"].take()).unwrap(), found["files"].as_u64().unwrap())
}

fn read(kind: &str, dir: &Path) -> Vec<Value> {
    read_with(&[], kind, dir.to_str().unwrap()).0
}

fn row_of(record: &Value) -> String {
    record["row_key"].as_str().unwrap().to_owned()
}

fn cells_of(record: &Value) -> impl Iterator<Item = (String, Vec<u8>)> {
    let bytes = |text: &Value| text.as_str().unwrap().chars().map(|character| character as u8).collect();
    record["cells"].as_object().unwrap().iter().map(move |(column, value)| (column.clone(), bytes(value)))
}

#[track_caller]
fn assert_current(records: &[Value], expected: &Contents) {
    assert_eq!(records.len(), expected.len());
    assert!(
        records.iter().map(|record| (row_of(record), cells_of(record).collect())).collect::<Contents>() == *expected
    );
}

/// Requires that no change stands twice, and that they lead to `expected`. Returns how many are not of a backfill.
#[track_caller]
fn assert_history(mut records: Vec<Value>, expected: &Contents) -> usize {
    records.sort_by_key(|record| record["change_stamp"].as_u64().unwrap());
    let distinct: BTreeSet<_> =
        records.iter().map(|record| (row_of(record), record["change_stamp"].as_u64())).collect();
    assert_eq!(distinct.len(), records.len());
    let mut contents = Contents::new();
    for record in &records {
        let cells = contents.entry(row_of(record)).or_default();
        for deleted in record["deleted_columns"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
            cells.retain(|column, _| column != deleted && column.split(':').next() != Some(deleted));
        }
        for (column, value) in cells_of(record) {
            let number = |bytes: &[u8]| i64::from_be_bytes(bytes.try_into().unwrap());
            let old = cells.get(&column).filter(|_| record["change_op"] == "increment");
            cells.insert(
                column.clone(),
                old.map_or(value.clone(), |old| (number(old) + number(&value)).to_be_bytes().into()),
            );
        }
    }
    contents.retain(|_, cells| !cells.is_empty());
    assert!(contents == *expected, "the history does not lead to the table");
    records.iter().filter(|record| record["change_op"] != "snapshot").count()
}

fn add_both(source: &Source, dir: &Path) {
    for sink in BOTH {
        source.add(sink, sink, &format!("{}/{sink} --every=50ms", dir.display()));
    }
}

/// Returns how many changes both have beside their backfills.
#[track_caller]
fn assert_both(source: &Source, dir: &Path) -> [usize; 2] {
    BOTH.iter().for_each(|name| source.wait(name));
    let contents = source.contents();
    assert_current(&read("delta", &dir.join("delta/current")), &contents);
    [read("delta", &dir.join("delta/history")), read("hive", &dir.join("hive"))]
        .map(|found| assert_history(found, &contents))
}

#[test]
fn every_change_arrives_once_through_failovers_and_a_split() {
    let (mut cluster, dir) = (Cluster::start(2, &[]), TempDir::new().unwrap());
    let source = Source::create(cluster.servers());
    add_both(&source, dir.path());
    BOTH.iter().for_each(|name| source.wait(name));
    let count = source.under_writes(|more| {
        for _ in 0..3 {
            more();
            let owner = cluster.holders(&cluster.await_rest().unwrap().shards[0])[0];
            cluster[owner].kill().unwrap();
            more();
            cluster[owner].start().unwrap();
        }
        cluster.await_rest().unwrap();
        let region = block_on(source.table.raw_regions()).unwrap().remove(0).0;
        let split = seiwal_wire::pb::SplitCall { region: region.info(), row: Some(key(50).into()) };
        block_on(source.client.admin().raw_change("SplitRegion", Payload::of(&split))).unwrap();
        more();
    });
    assert_eq!(assert_both(&source, dir.path()), [count; 2]);
    let history = dir.path().join("delta/history");
    let log: Vec<_> =
        std::fs::read_dir(history.join("_delta_log")).unwrap().map(|file| file.unwrap().file_name()).collect();
    let count = |suffix: &str| log.iter().filter(|name| name.to_string_lossy().ends_with(suffix)).count() as u64;
    let files = read_with(&[], "delta", history.to_str().unwrap()).1;
    assert!(count(".checkpoint.parquet") > 0 && files < count(".json").min(25), "{files} files, and {log:?}");
}

#[test]
fn a_backfill_joins_the_changes_and_a_promoted_standby_carries_on() {
    let (mut rigs, dir) = ([(); 2].map(|()| Rig::start(Backend::Embedded)), TempDir::new().unwrap());
    let (a, b) = (Source::create(rigs[0].node.rpc_address()), Source::at(rigs[1].node.rpc_address()));
    let [to_a, to_b] = rigs.each_ref().map(|rig| Proxy::to(rig.node.rpc_address()));
    a.under_writes(|more| {
        more();
        add_both(&a, dir.path());
        more();
        a.run(&format!("link add dr --table=t --mode=failover --peer={} --here={}", to_b.address, to_a.address));
        more();
    });
    let before = assert_both(&a, dir.path());
    assert_eq!(b.report("delta")["state"], "elsewhere");
    assert_names(b.refuses("feed pause delta"), &["at its home"]);

    // One change reaches only the standby, and another only the sinks.
    a.run("feed pause hive");
    a.write([put("shipped", "a", "1")]);
    eventually("it is shipped", || b.contents().contains_key("shipped"));
    [&to_a, &to_b].iter().for_each(|proxy| proxy.set_cut(true));
    a.write([put("stranded", "a", "1")]);
    a.wait("delta");
    rigs[0].node.kill().unwrap();
    b.run("promote --force");
    b.run("feed resume hive");
    let mut count = 2 + b.under_writes(|more| more());
    b.write([put("stranded", "b", "2")]);
    b.wait("delta");

    rigs[0].node.start().unwrap();
    [&to_a, &to_b].iter().for_each(|proxy| proxy.set_cut(false));
    eventually("the tail has merged", || {
        b.contents()["stranded"].len() == 2 && a.report("delta")["state"] == "elsewhere"
    });
    a.run("promote");
    count += 1 + a.under_writes(|more| more());
    assert_eq!(assert_both(&a, dir.path()), before.map(|before| before + count));
}

#[test]
fn a_standby_that_was_seeded_past_a_feed_leaves_that_to_the_old_home() {
    let (rigs, dir) = ([(); 2].map(|()| Rig::start(Backend::Embedded)), TempDir::new().unwrap());
    let (a, b) = (Source::create(rigs[0].node.rpc_address()), Source::at(rigs[1].node.rpc_address()));
    a.add("hive", "hive", &format!("{} --every=50ms", dir.path().display()));
    a.wait("hive");
    a.run("feed pause hive");
    a.write(["1", "2"].map(|value| put("k", "a", value)));
    a.run(&format!("link add dr --table=t --mode=failover --peer={}", b.address));
    b.run("promote");
    b.run("feed resume hive");
    eventually("it stops", || b.report("hive")["fault"].as_str().is_some_and(|fault| fault.contains("seeded after")));
    b.write([put("k", "a", "3")]);
    a.run("promote");
    a.wait("hive");
    assert_eq!(assert_history(read("hive", dir.path()), &a.contents()), 3);
}

/// Field case 30.
#[test]
fn a_commit_whose_progress_was_never_recorded_is_not_made_again() {
    let (mut rig, dir) = (Rig::start(Backend::Embedded), TempDir::new().unwrap());
    let (source, earlier) = (Source::create(rig.node.rpc_address()), dir.path().join("earlier"));
    add_both(&source, dir.path());
    let steer = |verbs: [&str; 2]| verbs.map(|verb| BOTH.map(|name| source.run(&format!("feed {verb} {name}"))));
    steer(["wait", "pause"]);
    source.write((0..1000).map(|number| put(&key(number), "a", "1")));
    rig.node.stop().unwrap();
    run(Command::new("cp").arg("-a").arg(rig.node.data_dir()).arg(&earlier)).unwrap();
    rig.node.start().unwrap();
    steer(["resume", "wait"]);

    // The node goes back to before it recorded anything, and Hive's file to before it was renamed.
    rig.node.kill().unwrap();
    std::fs::remove_dir_all(rig.node.data_dir()).unwrap();
    std::fs::rename(&earlier, rig.node.data_dir()).unwrap();
    let days = std::fs::read_dir(dir.path().join("hive")).unwrap().map(|day| day.unwrap().path());
    for file in days.filter(|day| !day.ends_with("_seiwal")).flat_map(|day| std::fs::read_dir(day).unwrap().flatten()) {
        std::fs::rename(file.path(), dir.path().join("hive/_seiwal").join(file.file_name())).unwrap();
    }
    rig.node.start().unwrap();
    source.write((0..100).map(|number| put(&key(number), "a", "2")));
    source.write((100..150).map(|number| Delete::new(key(number))));
    steer(["resume", "wait"]);
    assert_eq!((assert_both(&source, dir.path()), source.contents().len()), ([1150; 2], 950));
}

#[test]
fn what_expires_leaves_the_current_table() {
    let (mut rig, dir) = (Rig::start(Backend::Embedded), TempDir::new().unwrap());
    let source = Source::at(rig.node.rpc_address());
    block_on(source.client.admin().create_table(super::schema("t").family(FamilySchema::new("brief").set("TTL", 5))))
        .unwrap();
    source.write([Put::new("backfilled").column("brief", "a", "1"), put("kept", "a", "1").column("brief", "a", "1")]);
    source.add("delta", "delta", &format!("{} --every=50ms", dir.path().display()));
    source.write([
        put("twice", "a", "1").ttl(Duration::from_secs(3)),
        put("twice", "b", "1").ttl(Duration::from_secs(6)),
    ]);
    source.wait("delta");
    rig.crash();
    eventually("all has expired", || source.contents().len() == 1);
    eventually("the sink follows", || read("delta", &dir.path().join("current")).len() == 1);
    assert_current(&read("delta", &dir.path().join("current")), &source.contents());
}

const MAPPING: &str = r#"{"row":"{customer:04}#{order}","timestamp":"at","columns":{"f:a":"name","f:b":"raw:bytes","f:c":"price:double","f:d":"paid:boolean","f:e":"size:short","f:f":"weight:float","g:n":"views:long"}}"#;

/// Returns what `add` prints.
fn add_typed(source: &Source, sink: &str, place: &str) -> String {
    let put =
        Put::new("0042#a#b").column("f", "a", "né").column("f", "b", b"A").column("f", "c", 1.5_f64.to_be_bytes());
    let put =
        put.column("f", "d", [0xFF]).column("f", "e", (-2_i16).to_be_bytes()).column("f", "f", 0.25_f32.to_be_bytes());
    source.write([put.at(77), super::put("0043#x", "c", "dear")]);
    let printed = source.add("typed", sink, &format!("{place} --every=50ms --mapping={MAPPING}"));
    source.wait("typed");
    printed
}

#[test]
fn a_mapping_gives_typed_columns() {
    let (rig, dir) = (Rig::start(Backend::Embedded), TempDir::with_prefix("a'é").unwrap());
    let source = Source::create(rig.node.rpc_address());
    add_typed(&source, "delta", dir.path().to_str().unwrap());
    let mut expected = json!({"row_key": "0042#a#b", "customer": 42, "order": "a#b", "name": "né", "raw": "A", "price": 1.5,
        "paid": true, "size": -2, "weight": 0.25, "views": null, "at": 77});
    assert_eq!(read("delta", &dir.path().join("current")), [expected.clone()]);
    assert_names(source.run("feed rejects typed"), &["'0043#x': the column 'f:c': 'dear' is not a double"]);
    source.write([Increment::new("0042#a#b").column("g", "n", 5)]);
    source.wait("typed");
    let found = read("delta", &dir.path().join("current"));
    (expected["views"], expected["at"]) = (json!(5), found[0]["at"].clone());
    assert_eq!(found, [expected]);
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn delta_on_s3_survives_kills_of_both() {
    let mut s3 = S3::start().unwrap();
    let mut rig = Rig::start_from(Backend::Embedded, SeiwalOptions { env: s3.variables(), ..Default::default() });
    let (source, url) = (Source::create(rig.node.rpc_address()), format!("{}/lake", s3.url()));
    source.add("delta", "delta", &format!("{url} --every=10ms"));
    source.wait("delta");
    let count = source.under_writes(|more| {
        for round in 0..10 {
            more();
            if round % 3 == 2 { s3.crash().unwrap() } else { rig.crash() }
        }
        more();
    });
    source.wait("delta");
    let [current, history] =
        ["current", "history"].map(|name| read_with(&s3.variables(), "delta", &format!("{url}/{name}")).0);
    assert_current(&current, &source.contents());
    assert_eq!(assert_history(history, &source.contents()), count);
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn spark_and_hive_read_the_printed_table_on_hdfs_after_kills_of_both() {
    let (mut hdfs, mut rig) = (Hdfs::start().unwrap(), Rig::start(Backend::Embedded));
    let source = Source::create(rig.node.rpc_address());
    let plain = source.add("plain", "hive", &format!("{}/plain --every=10ms", hdfs.url()));
    source.wait("plain");
    let count = source.under_writes(|more| {
        for round in 0..4 {
            more();
            if round == 2 { hdfs.crash().unwrap() } else { rig.crash() }
        }
        more();
    });
    source.wait("plain");
    let query = |printed: &str, select: &str, is_native| {
        spark_sql(&printed.trim().split_terminator(';').chain([select]).collect::<Vec<_>>(), is_native).unwrap()
    };
    let select = "SELECT row_key, change_op, change_stamp, deleted_columns, \
        transform_values(cells, (k, v) -> decode(v, 'ISO-8859-1')) AS cells FROM plain \
        WHERE change_date = CAST(date_from_unix_date(CAST(change_time DIV 86400000 AS INT)) AS STRING)";
    for is_native in [true, false] {
        assert_eq!(assert_history(query(&plain, select, is_native), &source.contents()), count);
    }

    let typed = add_typed(&source, "hive", &format!("{}/typed", hdfs.url()));
    let select = "SELECT customer, `order`, name, raw, price, paid, size, weight, `at` FROM typed";
    let expected = json!({"customer": 42, "order": "a#b", "name": "né", "raw": "QQ==", "price": 1.5, "paid": true,
        "size": -2, "weight": 0.25, "at": 77});
    assert_eq!(query(&typed, select, false), [expected]);
}
