//! Sealing a shard, finding its middle, and starting its children.

use seiwal_model::edit::Kind;
use seiwal_model::record::Body;
use seiwal_model::{Claim, Mutation, Nonce, Rows, Signal, envelope};
use seiwal_store::Effect;

use crate::harness::{Harness, edit, family, mutation};

fn rows(start: &str, end: &str) -> Rows {
    Rows { start: start.to_owned().into(), end: end.to_owned().into() }
}

fn put(row: &str, qualifier: &str, bytes: usize) -> Mutation {
    let mut value = vec![0; bytes];
    fastrand::Rng::with_seed(envelope::checksum(row.as_bytes()).into()).fill(&mut value);
    mutation(row, vec![edit(Kind::Put, qualifier, None, &value)])
}

#[test]
fn nothing_takes_effect_after_a_seal() {
    let mut table = Harness::new(vec![family(1, "f", &[])]);
    table.append(Body::Seal(Signal::default()));
    let (time, batch) = (table.applier().state().time, table.batch(vec![put("late", "q", 1)]));
    table.clock_ms += 1000;
    for body in [Body::Batch(batch), Body::Claim(Claim { claimant: 2, lease_ms: 500, ..Claim::default() })] {
        assert_eq!(table.append(body), Effect::Void);
    }
    assert_eq!((table.applier().state().time, table.scan_all().len()), (time, 0));
}

#[test]
fn children_share_out_the_rows_and_remember_nonces() {
    let mut parent = Harness::new(vec![family(1, "f", &[])]);
    // Each row is wide enough to be spread over keys of its own, and zeros in a row's key are escaped there.
    for row in ["a", "m", "m\0", "m\0\0", "z"] {
        for qualifier in 0..40 {
            parent.write(put(row, &qualifier.to_string(), 2000));
        }
        parent.values(row);
        parent.applier().tidy().unwrap();
    }
    let increment = mutation("z", vec![edit(Kind::Increment, "n", None, &1_i64.to_be_bytes())]);
    let increment = Mutation { nonce: Some(Nonce { group: 1, nonce: 1 }), ..increment };
    let first = parent.write(increment.clone());
    parent.append(Body::Seal(Signal::default()));

    let [left, mut right] = [rows("", "m\0"), rows("m\0", "")].map(|rows| parent.child(&rows));
    assert_eq!(left.scan_all().len(), 80);
    assert_eq!([left.scan_all(), right.scan_all()].concat(), parent.scan_all());
    assert_eq!(right.write(increment), first);
    right.write(put("y", "q", 1));
    right.crash();
    assert_eq!(right.scan_all().len(), 122);
}

#[test]
fn the_middle_halves_the_bytes_of_a_range() {
    let mut table = Harness::new(vec![family(1, "f", &[])]);
    assert_eq!(table.store().middle(&Rows::default()).unwrap(), None);
    table.write(put("k0000", "q", 1));
    assert_eq!(table.store().middle(&Rows::default()).unwrap(), None);
    // The first hundred rows hold as much as the other nine hundred.
    for number in 0..1000 {
        table.write(put(&format!("k{number:04}"), "q", if number < 100 { 9000 } else { 1000 }));
    }
    for (rows, expected) in [(Rows::default(), "k0085".."k0150"), (rows("k0200", "k0400"), "k0280".."k0320")] {
        let middle = table.store().middle(&rows).unwrap().unwrap();
        assert!(expected.contains(&str::from_utf8(&middle).unwrap()), "{middle:?}");
    }
}
