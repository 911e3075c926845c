//! Scenarios in which similar stores have gone wrong, and the rules for records.

use bytes::Bytes;
use prost::Message;
use seiwal_model::edit::Kind;
use seiwal_model::query::Query;
use seiwal_model::record::Body;
use seiwal_model::{Claim, Fragment, Mutation, Nonce, Record, Signal, envelope};
use seiwal_store::{Effect, Error};

use crate::harness::{DAY_MS, Harness, edit, family, mutation};

const NOTHING: [&str; 0] = [];

fn table() -> Harness {
    Harness::new(vec![family(1, "f", &[])])
}

fn put(row: &str, timestamp: Option<i64>, value: &str) -> Mutation {
    mutation(row, vec![edit(Kind::Put, "q", timestamp, value.as_bytes())])
}

fn delete(row: &str, kind: Kind, timestamp: Option<i64>) -> Mutation {
    mutation(row, vec![edit(kind, "q", timestamp, b"")])
}

fn increment(row: &str, amount: i64) -> Mutation {
    mutation(row, vec![edit(Kind::Increment, "q", None, &amount.to_be_bytes())])
}

/// Things that must not change an answer.
const DISTURBANCES: [fn(&mut Harness); 4] = [
    |_| {},
    |table| table.store().flush().unwrap(),
    |table| table.store().compact().unwrap(),
    |table| _ = table.crash(),
];

/// Runs the mutations with every combination of disturbances after each, and checks the row's values.
fn assert_always(mutations: &[Mutation], expected: &[&str]) {
    let mut table = table();
    for combination in 0..DISTURBANCES.len().pow(mutations.len() as u32) {
        let row = format!("row{combination}");
        for (index, mutation) in (0..).zip(mutations) {
            table.write(Mutation { row: row.clone().into(), ..mutation.clone() });
            DISTURBANCES[combination / DISTURBANCES.len().pow(index) % DISTURBANCES.len()](&mut table);
        }
        assert_eq!(table.values(&row), expected, "{row}");
    }
}

#[test]
fn a_put_after_a_delete_is_visible_under_a_frozen_clock() {
    let mut table = table();
    for round in 0..10_000 {
        let value = round.to_string();
        table.write(delete("r", Kind::DeleteFamily, None));
        assert_eq!(table.values("r"), NOTHING);
        table.write(put("r", None, &value));
        assert_eq!(table.values("r"), [value]);
    }
}

#[test]
fn a_delete_and_a_put_in_one_batch_or_mutation_go_in_order() {
    let mut table = table();
    let batch = table.batch(vec![delete("r", Kind::DeleteFamily, None), put("r", None, "batch")]);
    table.apply(batch);
    assert_eq!(table.values("r"), ["batch"]);
    let mut both = delete("r", Kind::DeleteColumn, None);
    both.steps.extend(put("r", None, "atomic").steps);
    table.write(both);
    assert_eq!(table.values("r"), ["atomic"]);
}

#[test]
fn a_delete_wins_over_a_later_put_with_the_same_explicit_timestamp() {
    assert_always(&[delete("r", Kind::DeleteFamily, Some(5)), put("r", Some(5), "v")], &[]);
}

#[test]
fn a_pushed_out_version_never_comes_back() {
    assert_always(&[put("r", Some(1), "a"), put("r", Some(2), "b"), delete("r", Kind::DeleteVersion, Some(2))], &[]);
}

#[test]
fn no_mix_of_compactions_undoes_a_delete_or_an_overwrite() {
    let unrelated = mutation("r", vec![edit(Kind::Put, "z", None, b"z")]);
    assert_always(&[put("r", Some(5), "old"), delete("r", Kind::DeleteColumn, None), unrelated.clone()], &["z"]);
    assert_always(&[put("r", Some(5), "old"), put("r", Some(5), "new"), unrelated], &["new", "z"]);
}

#[test]
fn a_retried_increment_in_a_wide_row_gets_its_first_answer() {
    let mut table = table();
    table.write(mutation(
        "r",
        (0..20_000).map(|index| edit(Kind::Put, &format!("c{index}"), None, b"filler")).collect(),
    ));
    table.write(increment("r", 41));
    let retried = Mutation { nonce: Some(Nonce { group: 7, nonce: 8 }), ..increment("r", 1) };
    for disturb in DISTURBANCES {
        let cells = table.write(retried.clone()).cells;
        assert_eq!(
            cells.iter().map(|cell| (&cell.qualifier[..], &cell.value[..])).collect::<Vec<_>>(),
            [(&b"q"[..], &42_i64.to_be_bytes()[..])]
        );
        disturb(&mut table);
    }
    let query = Query { columns: vec![("f".into(), vec!["q".into()])], ..Query::default() };
    assert_eq!(table.get(b"r", query)[0].4, 42_i64.to_be_bytes()[..]);
}

#[test]
fn a_restart_replays_only_what_follows_the_flush() {
    let mut table = table();
    table.write(increment("r", 1));
    table.store().flush().unwrap();
    table.write(increment("r", 1));
    assert_eq!(table.crash(), 1);
    assert_eq!(table.values("r"), [&2_i64.to_be_bytes()[..]]);
}

#[test]
fn fragments_apply_once_and_only_when_all_have_come() {
    let mut table = table();
    let value = "v".repeat(9 << 20);
    let parts = |table: &mut Harness, id, row| -> Vec<Body> {
        let encoded = Bytes::from(table.batch(vec![put(row, None, &value)]).encode_to_vec());
        let part = |(index, part)| Body::Fragment(Fragment { id, index, count: 10, bytes: encoded.slice_ref(part) });
        (0..).zip(encoded.chunks(1 << 20)).map(part).collect()
    };
    let mut repeated = parts(&mut table, 1, "whole");
    repeated.insert(6, repeated[4].clone());
    repeated.push(repeated[2].clone());
    let mut unfinished = parts(&mut table, 2, "cut");
    unfinished.pop();
    for (index, part) in repeated.into_iter().chain(unfinished).enumerate() {
        table.append(part);
        if index % 7 == 3 {
            table.store().flush().unwrap();
            table.crash();
        }
    }
    table.append(Body::Claim(Claim { claimant: 2, lease_ms: 500, ..Claim::default() }));
    table.write(put("later", None, "works"));
    assert!(table.values("whole") == [value]);
    assert_eq!((table.values("cut"), table.values("later")), (vec![], vec!["works".into()]));
    assert_eq!(table.applier().state().assemblies, []);
}

#[test]
fn records_of_an_older_epoch_are_void() {
    let mut table = table();
    let batch = table.batch(vec![put("r", None, "old")]);
    let late = [Body::Batch(batch), Body::Claim(Claim { claimant: 3, lease_ms: 500, ..Claim::default() })]
        .map(|body| table.record(body));
    table.append(Body::Claim(Claim { claimant: 2, lease_ms: 500, ..Claim::default() }));
    table.write(put("r", None, "new"));
    for record in late {
        assert_eq!(table.append_bytes(envelope::seal(&record)), Effect::Void);
    }
    table.crash();
    assert_eq!(table.values("r"), ["new"]);
}

#[test]
fn foreign_records_are_set_aside_and_damaged_ones_stop_the_shard() {
    let mut table = table();
    let tick = table.record(Body::Tick(Signal::default()));
    let elsewhere = envelope::seal(&Record { incarnation: "another".into(), ..tick.clone() });
    for bytes in [Bytes::new(), "a line of text\n".into(), elsewhere] {
        assert!(matches!(table.append_bytes(bytes), Effect::SetAside(_)));
    }
    assert_eq!(table.applier().state().set_aside, 3);
    let (mut damaged, before) = (envelope::seal(&tick).to_vec(), table.applier().cursor());
    damaged[12] ^= 1;
    assert!(matches!(
        table.applier().apply(seiwal_store::Arrival::new(99, &damaged.into())),
        Err(Error::UnreadableRecord { position: 99, .. })
    ));
    assert_eq!(table.applier().cursor(), before);
}

#[test]
fn what_has_expired_leaves_the_disk() {
    let mut table = Harness::new(vec![family(1, "f", &[("TTL", "60".to_owned())])]);
    let mut rng = fastrand::Rng::with_seed(1);
    for row in 0..200 {
        let mut noise = |length| (0..length).map(|_| rng.u8(..)).collect::<Vec<_>>();
        let width = if row % 20 == 0 { 100 } else { 2 };
        let edits = (0..width).map(|column| edit(Kind::Put, &column.to_string(), None, &noise(1000))).collect();
        table.write(mutation(&format!("row{row}"), edits));
        table.write(delete(&format!("gone{row}"), Kind::DeleteFamily, None));
    }
    table.store().compact().unwrap();
    assert!(table.store().usage().disk_bytes > 1_000_000);
    table.clock_ms += 8 * DAY_MS;
    table.tick();
    table.store().compact().unwrap();
    table.applier().tidy().unwrap();
    table.store().compact().unwrap();
    assert!(table.store().usage().disk_bytes < 3_000, "{:?}", table.store().usage());
    assert_eq!(table.scan_all(), []);
}
