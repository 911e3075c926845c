//! Tables over topics that others write.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use seiwal_client::{Client, FamilySchema, Put, ReadLevel, Scan, Table, TableSchema};
use seiwal_testkit::run;
use serde_json::{Value, json};

use super::{Cluster, kafka};
use crate::support::{HANG, Stranger, assert_names, block_on, eventually, seiwal};

struct Topic {
    name: String,
    admin: Stranger,
    producer: BaseProducer,
}

impl Topic {
    fn create(cluster: &Cluster, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let (name, admin) = (format!("{}-events", cluster.name), Stranger::new(&kafka().bootstrap()));
        admin.create(&name, partitions);
        Self { name, admin, producer: Self::producer(settings) }
    }

    fn producer(settings: &[(&str, &str)]) -> BaseProducer {
        let mut config = rdkafka::ClientConfig::new();
        config.set("bootstrap.servers", kafka().bootstrap()).set("enable.idempotence", "true");
        config.extend(settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        config.create().unwrap()
    }

    fn send(&self, partition: i32, key: &str, value: Option<&[u8]>) {
        let record = BaseRecord { payload: value, ..BaseRecord::to(&self.name).partition(partition).key(key) };
        self.producer.send(record).map_err(|(error, _)| error).unwrap();
    }

    fn send_json(&self, partition: i32, key: &str, value: &Value) {
        self.send(partition, key, Some(value.to_string().as_bytes()));
    }

    fn schema(&self, mut mapping: Value) -> TableSchema {
        mapping["topic"] = self.name.clone().into();
        TableSchema::new("t").family(FamilySchema::new("f")).set("seiwal.topic", mapping)
    }

    /// The rows once the table has every event that has been sent, as `ROW QUALIFIER=VALUE...`.
    fn rows(&self, client: &Client) -> seiwal_client::Result<Vec<String>> {
        self.producer.flush(HANG).unwrap();
        rows(&client.table("t").with_read_level(ReadLevel::Bounded(Duration::ZERO)))
    }
}

fn rows(table: &Table) -> seiwal_client::Result<Vec<String>> {
    let show = |row: seiwal_client::Row| {
        let cells =
            row.cells.iter().map(|cell| format!(" {}={}", cell.qualifier.escape_ascii(), cell.value.escape_ascii()));
        format!("{}{}", row.key.escape_ascii(), cells.collect::<String>())
    };
    block_on(table.scan(Scan::new()).map_ok(show).try_collect())
}

fn rejects(cluster: &Cluster) -> String {
    run(&mut seiwal(&["log", "rejects", "t", "--connect", &cluster[0].rpc_address().to_string()])).unwrap()
}

#[test]
fn json_events_become_rows_and_those_that_do_not_map_are_listed() {
    let cluster = Cluster::start(2, &[]);
    let (topic, client) = (Topic::create(&cluster, 2, &[("compression.type", "zstd")]), cluster.client());
    let mapping = json!({"row": "{$key}", "columns": {"f:name": "user.name", "f:n": "n:short"}, "timestamp": "at", "delete": {"field": "op", "equals": "d"}});
    let absent = TableSchema::new("t")
        .family(FamilySchema::new("f"))
        .set("seiwal.topic", r#"{"topic": "absent", "row": "{a}", "columns": {"f:a": "a"}}"#);
    assert_names(block_on(client.admin().create_table(absent)).unwrap_err(), &["there is no topic absent"]);

    topic.send_json(0, "a", &json!({"at": 20, "user": {"name": "new"}, "n": 1}));
    topic.send_json(1, "a", &json!({"at": 10, "user": {"name": "old"}}));
    topic.send(1, "b", Some(b"{not json"));
    topic.send_json(0, "z", &json!({"at": "1970-01-01T01:00:00.030+01:00", "user": {"name": "Zo\u{eb}"}, "n": 2}));
    topic.producer.flush(HANG).unwrap();
    block_on(client.admin().create_split_table(topic.schema(mapping.clone()), ["m"])).unwrap();
    assert_eq!(topic.rows(&client).unwrap(), [r"a n=\x00\x01 name=new", r"z n=\x00\x02 name=Zo\xc3\xab"]);

    topic.send_json(1, "a", &json!({"at": 21, "n": null}));
    topic.send_json(0, "c", &json!({"at": 1, "n": 70_000}));
    topic.send_json(0, "z", &json!({"at": 30, "op": "d"}));
    topic.send_json(0, "y", &json!({"at": 5, "n": 3}));
    topic.send(1, "y", None);
    assert_eq!(topic.rows(&client).unwrap(), ["a name=new"]);
    assert_names(
        rejects(&cluster),
        &[
            "partition 1 offset 1: it is not JSON",
            "partition 0 offset 2: the field 'n': '70000' is not a short",
            "\n2 set aside",
        ],
    );

    topic.admin.add_partitions(&topic.name, 3);
    let topic = Topic { producer: Topic::producer(&[]), ..topic };
    topic.send_json(2, "n", &json!({"at": 1, "n": 4}));
    eventually("the new partition is read", || topic.rows(&client).unwrap().len() == 2);

    assert_names(block_on(client.table("t").put(Put::new("a").column("f", "q", "x"))).unwrap_err(), &["over a topic"]);
    assert_names(
        block_on(client.admin().modify_table(TableSchema::new("t").family(FamilySchema::new("f")))).unwrap_err(),
        &["when the table is created"],
    );
    block_on(client.admin().disable_table("t")).and_then(|()| block_on(client.admin().delete_table("t"))).unwrap();
    assert_eq!(topic.producer.client().fetch_watermarks(&topic.name, 1, HANG).unwrap(), (0, 4));
}

#[test]
fn replicas_agree_with_the_topic_through_failover_split_and_lost_disks() {
    let mut cluster = Cluster::start(2, &[]);
    let (topic, client) = (Topic::create(&cluster, 4, &[]), cluster.client());
    let mapping = json!({"row": "{id:03}", "columns": {"f:v": "v"}, "timestamp": "at", "delete": {"field": "gone", "equals": true}});
    block_on(client.admin().create_table(topic.schema(mapping))).unwrap();
    let (mut rng, mut newest, mut count) = (fastrand::Rng::with_seed(1), BTreeMap::new(), 0);
    let mut send_more = |cluster: &mut Cluster, strike: &mut dyn FnMut(&mut Cluster)| {
        for turn in 0..2000 {
            // There are few timestamps, so most events tie with others.
            let (id, at, partition, is_delete) =
                (rng.u32(..200), count / 2000 + rng.u32(..3), rng.i32(0..4), rng.u8(..4) == 0);
            topic.send_json(partition, "", &json!({"id": id, "at": at, "v": count, "gone": is_delete}));
            let last = newest.entry(id).or_insert((0, 0, 0, true));
            *last = (at, partition, count, is_delete).max(*last);
            count += 1;
            if turn == 1000 {
                strike(cluster);
            }
        }
        let live = newest.iter().filter(|(_, last)| !last.3);
        let expected: Vec<_> = live.map(|(id, last)| format!("{id:03} v={}", last.2)).collect();
        assert_eq!(topic.rows(&client).unwrap(), expected);
    };
    send_more(&mut cluster, &mut |_| {});
    for _ in 0..2 {
        let owner = cluster.holders(&cluster.await_rest().unwrap().shards[0])[0];
        send_more(&mut cluster, &mut |cluster| cluster[owner].kill().unwrap());
        send_more(&mut cluster, &mut |cluster| cluster[owner].start().unwrap());
    }
    send_more(&mut cluster, &mut |cluster| assert_eq!(cluster.operator().ask("split 100").unwrap(), "2 regions"));
    cluster.await_rest().unwrap();
    for node in 0..2 {
        send_more(&mut cluster, &mut |cluster| cluster[node].kill().unwrap());
        std::fs::remove_dir_all(cluster[node].data_dir()).unwrap();
        cluster[node].start().and_then(|()| cluster.await_rest()).unwrap();
    }
    assert_names(rejects(&cluster), &["0 set aside"]);
}

#[test]
fn avro_events_of_committed_transactions_are_read_by_their_schema() {
    let cluster = Cluster::start(2, &[]);
    let (topic, client) = (Topic::create(&cluster, 1, &[("transactional.id", &cluster.name)]), cluster.client());
    let record = json!({"type": "record", "name": "User", "fields": [{"name": "id", "type": "long"}, {"name": "city", "type": ["null", "string"]}]});
    let mapping = json!({"avro_by_id": {"7": record}, "row": "u{id}", "columns": {"f:city": "city"}});
    block_on(client.admin().create_table(topic.schema(mapping))).unwrap();
    topic.producer.init_transactions(HANG).unwrap();
    let events: [(&[u8], _); 3] = [
        (b"\0\0\0\0\x07\x02\x02\x08Oslo", true),
        (b"\0\0\0\0\x07\x04\x02\x08Rome", false),
        (b"\0\0\0\0\x08\x06\0", true),
    ];
    for (event, is_committed) in events {
        topic.producer.begin_transaction().unwrap();
        topic.send(0, "", Some(event));
        topic.producer.flush(HANG).unwrap();
        if is_committed { topic.producer.commit_transaction(HANG) } else { topic.producer.abort_transaction(HANG) }
            .unwrap();
    }
    for _ in 0..10 {
        assert_eq!(topic.rows(&client).unwrap(), ["u1 city=Oslo"]);
    }
    assert_names(rejects(&cluster), &["offset 4: avro_by_id has no schema 8", "\n1 set aside"]);
}

#[test]
fn events_that_leave_the_topic_unread_stop_the_table_until_it_may_skip_them() {
    let mut cluster = Cluster::start(1, &[]);
    let (topic, client) = (Topic::create(&cluster, 1, &[]), cluster.client());
    let mapping =
        |skip_lost| topic.schema(json!({"row": "{$key}", "columns": {"f:v": "$value"}, "skip_lost": skip_lost}));
    block_on(client.admin().create_table(mapping(false))).unwrap();
    topic.send_json(0, "a", &json!(1));
    assert_eq!(topic.rows(&client).unwrap(), ["a v=1"]);

    cluster[0].stop().unwrap();
    topic.send_json(0, "lost", &json!(2));
    topic.producer.flush(HANG).unwrap();
    topic.admin.expire(&topic.name);
    topic.send_json(0, "c", &json!(3));
    cluster[0].start().unwrap();
    let words = ["offsets 1 to 1 of partition 0 left the topic", "skip_lost"];
    let status = cluster.await_status(0, |status| status.shards[0].replicas[0].fault.is_some()).unwrap();
    assert_names(status.shards[0].replicas[0].fault.as_ref().unwrap(), &words);
    assert_names(rows(&client.table("t")).unwrap_err(), &words);
    assert_eq!(rows(&client.table("t").with_read_level(ReadLevel::Any)).unwrap(), ["a v=1"]);

    block_on(client.admin().modify_table(mapping(true))).unwrap();
    eventually("it goes on", || topic.rows(&client).is_ok_and(|rows| rows == ["a v=1", "c v=3"]));
    assert_names(rejects(&cluster), &["offset 1: offsets 1 to 1 had left the topic"]);

    // A crash makes it replay events that are gone.
    topic.admin.expire(&topic.name);
    cluster[0].kill().and_then(|()| cluster[0].start()).unwrap();
    assert_names(rows(&client.table("t")).unwrap_err(), &["have left the topic", "seiwal log adopt"]);
    cluster[0].stop().unwrap();
    run(seiwal(&["log", "adopt", "--data"]).arg(cluster[0].data_dir()).args(cluster.log_arguments())).unwrap();
    cluster[0].start().unwrap();
    topic.send_json(0, "d", &json!(4));
    assert_eq!(topic.rows(&client).unwrap(), ["a v=1", "d v=4"]);
}
