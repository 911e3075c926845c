//! The log stops answering.

use std::thread;

use seiwal_testkit::{Kafka, Usage};
use seiwal_wire::frame::Payload;

use super::Cluster;
use crate::support::eventually;
use crate::support::requests::{key, noise, put, value};

#[test]
fn writers_are_told_to_retry_memory_is_bounded_and_timeline_reads_go_on() {
    const CONNECTIONS: usize = 16;
    const CALLS: usize = 100;
    let mut kafka = Kafka::start(1).unwrap();
    let cluster = Cluster::start_on(super::Backend::Kafka(kafka.bootstrap()), 2, &[]);
    let [owner, follower] = cluster.holders(&cluster.create(&[], &[]).shards[0])[..] else { panic!("two replicas") };
    cluster.table(owner).fill(0..1);
    eventually("the follower has the row", || !cluster.table(follower).get_timeline(&key(0)).unwrap().cells.is_empty());

    kafka.set_frozen(0, true).unwrap();
    thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            let mut table = cluster.table(owner);
            scope.spawn(move || {
                let call = Payload::of(&table.mutate_call(put("bulk", "f:q", noise(1, 1 << 20))));
                table.connection.timeout_ms = Some(3000);
                (0..CALLS).for_each(|_| table.connection.send("Mutate", &call));
                for _ in 0..CALLS {
                    let error = table.connection.receive().unwrap().1.unwrap_err();
                    assert!(error.class.is_retried(), "{error}");
                }
            });
        }
    });
    let peak = Usage::of(cluster[owner].pid()).unwrap().peak_resident_bytes >> 20;
    assert!(peak < 600, "1,600 MiB were offered, and the node grew to {peak} MiB");

    for node in [owner, follower] {
        let row = cluster.table(node).get_timeline(&key(0)).unwrap();
        assert_eq!((value(&row), row.stale()), (&b"0"[..], true));
    }
    let mut strong = cluster.table(owner);
    strong.connection.timeout_ms = Some(500);
    assert!(strong.get(&key(0)).is_err_and(|error| error.class.is_retried()));

    kafka.set_frozen(0, false).unwrap();
    eventually("writes succeed again", || cluster.table(owner).put("k", "f:q", "x").is_ok());
}
