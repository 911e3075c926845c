//! Counters stay exact while a topic's leader changes, although Kafka may then store a record twice.

use std::ops::Range;
use std::thread;

use seiwal_testkit::{Dialogue, Kafka};

use crate::support::requests::{count, increment};
use crate::support::{Backend, Rig, eventually};

const WRITERS: u64 = 10;
const STAGES: u64 = 10;
const INCREMENTS: u64 = 10_000;

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn ten_thousand_increments_count_once_each() {
    let mut kafka = Kafka::start(3).unwrap();
    let mut rig = Rig::start(Backend::Kafka(kafka.bootstrap()));
    // It has no nonce, so only its writer and sequence number can tell its copy from a new one.
    let mut returned = vec![count(&rig.create("t").mutate(increment("counter", "f:q", 0)).unwrap())];
    let shard = rig.log().shard("t");
    let first = shard.record_of("counter").record;
    let mut mover = Dialogue::start(&mut kafka.leader_mover(&shard.name)).unwrap();
    let mut leader: usize = mover.hear().unwrap().parse().unwrap();

    let per_stage = INCREMENTS / STAGES;
    for stage in 0..STAGES {
        returned.extend(increment_during(&rig, (stage * per_stage).max(1)..(stage + 1) * per_stage, || {
            if stage == 0 {
                shard.append(&first);
            } else if stage == STAGES - 1 {
                kafka.kill(leader - 1).unwrap();
            } else {
                let former = std::mem::replace(&mut leader, mover.ask("move").unwrap().parse().unwrap());
                assert_ne!(leader, former);
            }
        }));
    }

    returned.sort_unstable();
    assert!(returned.into_iter().eq(1..=INCREMENTS as i64), "a value was skipped or returned twice");
    assert_eq!(count(&rig.table("t").get("counter").unwrap()), INCREMENTS as i64);
    rig.crash();
    assert_eq!(count(&rig.table("t").get("counter").unwrap()), INCREMENTS as i64);
}

/// Makes an increment for each nonce, and starts `upset` once some are acknowledged. Returns their results.
fn increment_during(rig: &Rig, nonces: Range<u64>, upset: impl FnOnce()) -> Vec<i64> {
    let (started, has_started) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        let spawn = |writer| {
            let (mut table, nonces, started) = (rig.table("t"), nonces.clone(), started.clone());
            scope.spawn(move || {
                let mut returned = Vec::new();
                for nonce in nonces.filter(|nonce| nonce % WRITERS == writer) {
                    eventually("an increment is acknowledged", || {
                        let reply = table.mutate(increment("counter", "f:q", nonce));
                        let retried = reply.inspect_err(|error| assert!(error.class.is_retried(), "{error}"));
                        retried.map(|row| returned.push(count(&row))).is_ok()
                    });
                    let _ = started.send(());
                }
                returned
            })
        };
        let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
        drop(started);
        has_started.recv().unwrap();
        upset();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    })
}
