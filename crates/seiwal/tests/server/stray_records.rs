//! The log holds records that the node did not mean to write: foreign ones, and repeated or orphaned fragments.

use bytes::Bytes;
use prost::Message;
use seiwal_model::record::Body;
use seiwal_model::{Batch, Fragment, Record};

use crate::support::requests::{bytes, noise, show, value};
use crate::support::{Backend, Partition, Rig, assert_names, on_every_log};

const LARGE: usize = 9 << 20;

on_every_log!(
    foreign_records_are_reported_and_passed_over,
    a_repeated_fragment_leaves_the_cell_intact,
    a_write_without_its_last_fragment_never_shows,
);

fn foreign_records_are_reported_and_passed_over(backend: Backend) {
    let mut rig = Rig::start(backend);
    rig.create("other").fill(0..1);
    rig.create("t").fill(1..2);

    // On a broker they arrive while the node runs.
    if rig.backend == Backend::Embedded {
        rig.node.kill().unwrap();
    }
    let log = rig.log();
    let append = |partition: Partition| ["", "a line of text\n"].map(|text| partition.append_bytes(text));
    let (in_shard, in_control) = (append(log.shard("t")), append(log.control()));
    drop(log);
    if rig.backend == Backend::Embedded {
        rig.node.start().unwrap();
    }

    rig.table("t").fill(2..3);
    rig.create("later").fill(3..4);
    let output = rig.node.log();
    let reports = |subject| output.lines().filter(|line| line.contains(subject)).collect::<Vec<_>>().join("\n");
    for (subject, positions) in [("table t ", in_shard), ("control partition", in_control)] {
        for position in positions {
            assert_names(reports(subject), &["set aside", &format!("position {position}")]);
        }
    }
    rig.crash();
    for (table, rows) in [("other", 0..1), ("t", 1..3), ("later", 3..4)] {
        rig.table(table).assert_holds(rows);
    }
}

/// Puts a large cell into the row `first` and kills the node. Returns the records that carried the cell.
fn killed_after_a_large_put(backend: Backend) -> (Rig, Vec<Record>) {
    let mut rig = Rig::start(backend);
    rig.create("t").put("first", "f:q", noise(1, LARGE)).unwrap();
    rig.node.kill().unwrap();
    let records = rig.log().shard("t").records().into_iter().map(|written| written.record);
    let fragments: Vec<_> = records.filter(|record| matches!(record.body, Some(Body::Fragment(_)))).collect();
    assert!(fragments.len() >= 3, "{} fragments have no middle", fragments.len());
    (rig, fragments)
}

/// The records that the same process would have written next, had it put the same cell into `row`.
fn next_write(records: &[Record], row: &str) -> Vec<Record> {
    let part = |record: &Record| match &record.body {
        Some(Body::Fragment(fragment)) => fragment.bytes.clone(),
        _ => unreachable!(),
    };
    let mut batch = Batch::decode(Bytes::from(records.iter().map(part).collect::<Vec<_>>().concat())).unwrap();
    batch.mutations[0].row = bytes(row);
    batch.mutations[0].sequence += 1;
    let encoded = batch.encode_to_vec();
    let parts = encoded.chunks(part(&records[0]).len());
    let count = parts.len() as u32;
    let fragment = |(index, part)| Body::Fragment(Fragment { id: 1, index, count, bytes: bytes(part) });
    (0..).zip(parts).map(|part| Record { body: Some(fragment(part)), ..records[0].clone() }).collect()
}

fn append_all<'a>(rig: &Rig, records: impl IntoIterator<Item = &'a Record>) {
    let shard = rig.log().shard("t");
    for record in records {
        shard.append(record);
    }
}

/// Requires that another large put works, and that it and `rows` are whole after a crash.
fn assert_whole_after_more_writes(rig: &mut Rig, rows: &[&str]) {
    rig.table("t").put("later", "f:q", noise(2, LARGE)).unwrap();
    rig.crash();
    let mut table = rig.table("t");
    assert!(value(&table.get("later").unwrap()) == noise(2, LARGE));
    for row in rows {
        assert!(value(&table.get(row).unwrap()) == noise(1, LARGE), "{row} is damaged");
    }
}

fn a_repeated_fragment_leaves_the_cell_intact(backend: Backend) {
    let (mut rig, first) = killed_after_a_large_put(backend);
    let mut second = next_write(&first, "second");
    second.insert(1, second[1].clone());
    // One repeat comes after its write was complete, and the other before.
    append_all(&rig, [&first[1]].into_iter().chain(&second));
    rig.node.start().unwrap();
    assert_whole_after_more_writes(&mut rig, &["first", "second"]);
}

fn a_write_without_its_last_fragment_never_shows(backend: Backend) {
    let (mut rig, first) = killed_after_a_large_put(backend);
    let mut second = next_write(&first, "second");
    let last = second.pop().unwrap();
    append_all(&rig, &second);
    rig.node.start().unwrap();
    assert_eq!(show(&rig.table("t").get("second").unwrap()), "");

    // A reader has been told that the row is absent, so a straggler from the dead process must not complete it.
    rig.node.stop().unwrap();
    append_all(&rig, [&last]);
    rig.node.start().unwrap();
    assert_whole_after_more_writes(&mut rig, &["first"]);
    assert_eq!(show(&rig.table("t").get("second").unwrap()), "");
}
