//! A table that gets no more writes lets go of its log without a restart.

use seiwal_log::{Bounds, Position};

use crate::support::requests::{noise, value};
use crate::support::{Backend, Rig, eventually};

const FLUSH_SOON: [&str; 2] = ["--flush-after", "1s"];

#[test]
fn an_idle_topic_is_trimmed_to_its_last_record() {
    let mut rig = Rig::start_with(Backend::shared_kafka(), &FLUSH_SOON);
    rig.create("idle").fill(0..100);
    let shard = rig.log().shard("idle");
    eventually("one record is left", || {
        let Bounds { trimmed, last } = shard.bounds();
        trimmed.map(|trimmed| Position(trimmed.0 + 1)) == last
    });
    rig.crash();
    rig.table("idle").assert_holds(0..100);
}

#[test]
fn an_idle_table_keeps_no_segment_of_the_embedded_log() {
    let mut rig = Rig::start_with(Backend::Embedded, &FLUSH_SOON);
    let (mut idle, mut busy) = (rig.create("idle"), rig.create("busy"));
    // Too much for the log to copy forward, so only a trim can free the segment.
    let bulk = noise(1, 8 << 20);
    idle.put("bulk", "f:q", &bulk).unwrap();
    let first_segment = rig.node.data_dir().join("log/0000000001.seg");
    assert!(first_segment.exists());

    for row in ["a", "b", "c", "d"] {
        busy.put(row, "f:q", &bulk).unwrap();
    }
    // A table's last record stays in the log, so each gets a small one.
    idle.put("last", "f:q", "small").unwrap();
    busy.put("last", "f:q", "small").unwrap();
    eventually("the first segment is removed", || !first_segment.exists());
    rig.crash();
    assert!(value(&rig.table("idle").get("bulk").unwrap()) == bulk);
    assert!(value(&rig.table("busy").get("a").unwrap()) == bulk);
}
