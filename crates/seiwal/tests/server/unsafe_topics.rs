//! A Kafka topic whose settings could lose records is refused, and the error names the topic and the setting.

use seiwal_testkit::{Seiwal, SeiwalOptions};
use seiwal_wire::Class;

use crate::support::requests::key;
use crate::support::{BINARY, Backend, Rig, Stranger, assert_fails, assert_names, eventually, shared_kafka};

#[test]
fn a_control_topic_with_the_brokers_defaults_stops_the_start() {
    let kafka = shared_kafka();
    Stranger::new(&kafka.bootstrap()).create("careless-control", 2);
    let options =
        SeiwalOptions { log: Some(kafka.url()), args: vec!["--cluster=careless".into()], ..Default::default() };
    let error = Seiwal::serve_with(BINARY, options).unwrap_err();
    assert_names(error, &["exit status: 1", "careless-control is unsafe", "retention.ms", "2 partitions"]);
}

#[test]
fn a_table_refuses_requests_while_its_topic_is_unsafe() {
    let mut rig = Rig::start(Backend::shared_kafka());
    rig.create("other").fill(0..1);
    rig.create("t").fill(0..10);
    let (stranger, topic) = (Stranger::new(&shared_kafka().bootstrap()), rig.log().shard("t").name);
    let assert_refused = |rig: &Rig| {
        let words = [&topic, "retention.ms is 86400000"];
        assert_fails(rig.table("t").put("refused", "f:q", "x"), Class::DoNotRetry, &words);
        rig.table("other").assert_holds(0..1);
    };

    stranger.configure(&topic, &[("retention.ms", "86400000"), ("message.timestamp.type", "LogAppendTime")]);
    eventually("the running node notices", || rig.node.log().contains(&format!("{topic} is unsafe")));
    assert_refused(&rig);
    rig.crash();
    assert_refused(&rig);

    stranger.configure(&topic, &[("retention.ms", "-1"), ("message.timestamp.type", "LogAppendTime")]);
    let mut table = rig.table("t");
    eventually("the table serves again", || table.get(&key(0)).is_ok());
    table.fill(10..20);
    table.assert_holds(0..20);
}
