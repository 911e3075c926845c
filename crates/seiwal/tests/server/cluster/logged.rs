//! Writes that go straight to the log.

use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use seiwal_client::{
    Class, Delete, FamilySchema, Get, Increment, Put, ReadLevel, Scan, Table, TableSchema, WriteLevel,
};
use seiwal_model::record::Body;
use seiwal_model::{Record, now_ms};
use seiwal_testkit::{Dialogue, run};
use tempfile::tempdir;

use super::{Cluster, kafka};
use crate::support::requests::{key, noise};
use crate::support::{Backend, assert_names, block_on, eventually, failure_of, on_both_brokers, seiwal};

on_both_brokers!(
    writes_go_on_with_every_node_dead_and_all_are_there_afterwards,
    a_map_from_before_splits_stays_right_and_the_shared_partition_is_trimmed,
    a_writer_follows_changes_to_its_table_and_is_told_what_cannot_be_logged,
    a_writers_wrong_clock_is_capped_alike_on_every_replica,
);

const LOGGED: [(&str, &str); 1] = [("seiwal.logged", "true")];

fn put(number: usize) -> Put {
    Put::new(key(number)).column("f", "q", number.to_string())
}

/// Everything that has been logged so far, as `ROW FAMILY:QUALIFIER=VALUE`.
fn cells(table: &Table) -> Vec<String> {
    let rows = table.with_read_level(ReadLevel::Bounded(Duration::ZERO)).scan(Scan::new());
    let rows: Vec<_> = block_on(rows.try_collect()).unwrap();
    let cells =
        rows.iter().flat_map(|row| row.cells.iter().map(|cell| [&row.key, &cell.family, &cell.qualifier, &cell.value]));
    cells
        .map(|parts| parts.map(|part| part.escape_ascii()))
        .map(|[row, f, q, value]| format!("{row} {f}:{q}={value}"))
        .collect()
}

fn expected(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("{} f:q={number}", key(number))).collect()
}

fn writes_go_on_with_every_node_dead_and_all_are_there_afterwards(backend: Backend) {
    let mut cluster = Cluster::start_on(backend, 2, &[]);
    cluster.create(&[&key(500)], &LOGGED);
    let table = cluster.client().table("t");
    for number in 0..100 {
        block_on(table.put(put(number))).unwrap();
        assert!(block_on(table.get(Get::new(key(number)))).unwrap().is_some(), "a client must see its own write");
    }
    cluster.iter_mut().for_each(|node| node.kill().unwrap());
    // Long enough for the client to have asked for a new map in vain.
    thread::sleep(Duration::from_secs(3));
    let mut writer = table.buffered_writer();
    (100..1000).for_each(|number| block_on(writer.write(put(number))).unwrap());
    block_on(writer.flush()).unwrap();
    block_on(table.put(Put::new(key(7)).column("f", "q", "overwritten"))).unwrap();
    block_on(table.put(put(7))).unwrap();
    let token = block_on(table.delete(Delete::new(key(0)))).unwrap();

    cluster.iter_mut().for_each(|node| node.start().unwrap());
    let other = cluster.client().table("t");
    assert_eq!(block_on(other.with_read_level(ReadLevel::After(token)).get(Get::new(key(0)))), Ok(None));
    assert_eq!(cells(&other), expected(1..1000));
}

fn a_map_from_before_splits_stays_right_and_the_shared_partition_is_trimmed(backend: Backend) {
    let dir = tempdir().unwrap();
    let mut cluster =
        Cluster::start_on(backend, 3, &["--flush-after=2s", &format!("--checkpoints=file://{}", dir.path().display())]);
    let partition = cluster.create(&[], &LOGGED).shards[0].partition.clone();
    let (table, mut operator) = (cluster.client().table("t"), cluster.operator());
    thread::scope(|scope| {
        let splits =
            scope.spawn(|| [100, 50, 150].map(|number| operator.ask(&format!("split {}", key(number))).unwrap()));
        for round in 0.. {
            let is_last = splits.is_finished();
            let writes = (0..200).map(|number| {
                if is_last { put(number) } else { Put::new(key(number)).column("f", "q", round.to_string()) }
            });
            assert!(block_on(table.write_many(writes)).iter().all(Result::is_ok));
            if is_last {
                break;
            }
            thread::sleep(Duration::from_millis(20));
        }
    });
    let status = cluster.await_rest().unwrap();
    assert_eq!(
        status.shards.iter().map(|shard| (&shard.partition, shard.set_aside)).collect::<Vec<_>>(),
        [(&partition, 0); 4]
    );
    assert_eq!(cells(&table), expected(0..200));

    let log = cluster.log().partition(&format!("shard-{partition}"));
    let written = log.bounds().last;
    // Three of the shards have no part in this write.
    block_on(table.put(put(0))).unwrap();
    eventually("the log is trimmed behind all four", || log.bounds().trimmed >= written);
    assert!(block_on(table.write_many((200..210).map(put))).iter().all(Result::is_ok));
    cluster.lose_all_disks();
    assert_eq!(cells(&table), expected(0..210));
}

fn a_writer_follows_changes_to_its_table_and_is_told_what_cannot_be_logged(backend: Backend) {
    let cluster = Cluster::start_on(backend, 1, &[]);
    let (client, schema) = (cluster.client(), TableSchema::new("t").family(FamilySchema::new("f")));
    let (admin, table) = (cluster.client().admin(), client.table("t").with_write_level(WriteLevel::Logged));
    assert_eq!(block_on(table.put(put(0))).unwrap_err().class(), Some(Class::TableNotFound));
    block_on(admin.create_table(schema.clone())).unwrap();
    assert_names(block_on(table.put(put(0))).unwrap_err(), &["only with seiwal.logged"]);
    assert_names(
        block_on(admin.modify_table(schema.clone().set("seiwal.loged", true))).unwrap_err(),
        &["no attribute seiwal.loged"],
    );

    let logged = schema.clone().set("seiwal.logged", true);
    block_on(admin.modify_table(logged.clone())).unwrap();
    block_on(table.put(put(0))).unwrap();
    assert_names(block_on(admin.modify_table(schema)).unwrap_err(), &["cannot be turned off"]);
    assert_names(
        block_on(table.increment(Increment::new("n").column("f", "n", 1))).unwrap_err(),
        &["only puts and deletes"],
    );
    let large = Put::new("large").column("f", "q", noise(1, 5 << 20));
    assert_names(block_on(table.put(large.clone())).unwrap_err(), &["a logged write may have"]);
    block_on(client.table("t").put(large)).unwrap();

    let in_g = Put::new("large").column("g", "q", "x");
    assert_eq!(block_on(table.put(in_g.clone())).unwrap_err().class(), Some(Class::NoSuchFamily));
    block_on(admin.modify_table(logged.clone().family(FamilySchema::new("g")))).unwrap();
    block_on(table.put(in_g)).unwrap();
    block_on(table.delete(Delete::new("large"))).unwrap();
    assert_eq!(cells(&table), expected([0]));
    // The family that comes back has another id.
    block_on(admin.modify_table(logged.clone())).unwrap();
    block_on(admin.modify_table(logged.family(FamilySchema::new("g")))).unwrap();
    block_on(table.put(Put::new("a").column("g", "q", "x"))).unwrap();
    assert_eq!(cells(&table)[0], "a g:q=x");

    block_on(admin.disable_table("t")).unwrap();
    block_on(admin.truncate_table("t", false)).unwrap();
    block_on(table.put(put(1))).unwrap();
    assert_eq!(cells(&table), expected([1]));
    block_on(admin.disable_table("t")).unwrap();
    assert_eq!(block_on(table.put(put(1))).unwrap_err().class(), Some(Class::TableNotEnabled));
}

fn a_writers_wrong_clock_is_capped_alike_on_every_replica(backend: Backend) {
    let mut cluster = Cluster::start_on(backend, 2, &[]);
    cluster.create(&[], &LOGGED);
    let (table, log) = (cluster.client().table("t"), cluster.log().shard("t"));
    block_on(table.put(put(0))).unwrap();
    let model = log.record_of(&key(0)).record;
    cluster.iter_mut().for_each(|node| node.kill().unwrap());
    let before = now_ms() as i64;
    for (number, clock) in [(1, now_ms() + 3_600_000), (2, 0), (3, u64::MAX)] {
        let mut record = Record { clock, ..model.clone() };
        let Some(Body::Batch(batch)) = &mut record.body else { panic!("a batch") };
        (batch.mutations[0].row, batch.mutations[0].writer) = (key(number).into(), 0);
        log.append(&record);
    }
    cluster.iter_mut().for_each(|node| node.start().unwrap());
    cluster.await_rest().unwrap();
    let times = |node| {
        [1, 2, 3].map(|number| cluster.table(node).get_timeline(&key(number)).unwrap().cells[0].timestamp() as i64)
    };
    assert_eq!(times(0), times(1));
    assert!(times(0).iter().all(|time| (before..=now_ms() as i64).contains(time)), "{:?} after {before}", times(0));
}

/// `Outsider.java` knows only what `docs/records.md` says.
#[test]
fn an_ordinary_kafka_client_writes_and_reads_the_log() {
    let cluster = Cluster::start(2, &[]);
    cluster.create(&["m"], &LOGGED);
    let command = |name| seiwal(&["log", name, "t", "--connect", &cluster[0].rpc_address().to_string()]);
    let map = run(&mut command("map")).unwrap();
    let outsider = |role| {
        let mut java = kafka().java();
        java.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outsider/Outsider.java"), role, &map]);
        java
    };
    let (mut producer, table) = (Dialogue::start(&mut outsider("produce")).unwrap(), cluster.client().table("t"));
    let token = producer.ask("put a f q first").unwrap().parse().unwrap();
    let row = block_on(table.with_read_level(ReadLevel::After(token)).get(Get::new("a"))).unwrap().unwrap();
    assert_eq!(row.value("f", "q").unwrap(), "first");
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - row.cells[0].timestamp;
    assert!((0..120_000).contains(&age), "the cell is {age} ms old");

    for line in [
        "put a f q second",
        "repeat 0",
        "put z f q x",
        "put z f r y",
        "delete z f q",
        "put n f q x",
        "deleterow n",
        "put b 9 q x",
    ] {
        producer.ask(line).unwrap();
    }
    // The owner's own records, whole and in fragments.
    let large = "v".repeat(3 << 20);
    let visible = table.with_write_level(WriteLevel::Visible);
    for (row, value) in [("c", "visible"), ("y", &large)] {
        block_on(visible.put(Put::new(row).column("f", "q", value))).unwrap();
    }
    let all = ["a f:q=second", "c f:q=visible", &format!("y f:q={large}"), "z f:r=y"];
    assert!(cells(&table) == all);
    assert!(run(&mut outsider("consume")).unwrap().lines().eq(all));

    assert_names(
        run(&mut command("rejects")).unwrap(),
        &["position ", "row 'b': the column family with id 9", "\n1 set aside"],
    );
    assert_names(
        failure_of(&mut seiwal(&["log", "map", "absent", "--connect", &cluster[0].rpc_address().to_string()])),
        &["no table absent"],
    );
}
