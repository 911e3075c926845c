//! Quick ways to an answer, against the long ones.

use seiwal_model::edit::Kind;
use seiwal_model::page::Limits;
use seiwal_model::query::{Query, RowRange};

use crate::harness::{Harness, drain, edit, family, mutation};

#[test]
fn the_newest_of_many_versions_is_the_first_of_all() {
    for seed in 0..8 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let ttl = if seed % 2 == 0 { "2147483647" } else { "3" };
        let mut table = Harness::new(vec![family(1, "f", &[("VERSIONS", "100".to_owned()), ("TTL", ttl.to_owned())])]);
        for round in 0..400 {
            table.clock_ms += dice.u64(..100);
            let (now, is_odd) = (table.clock_ms as i64, round > 60 && dice.u8(..8) == 0);
            let kinds = [Kind::Put, Kind::Put, Kind::DeleteVersion, Kind::DeleteVersion, Kind::DeleteFamilyVersion];
            let kind = if is_odd { kinds[dice.usize(..kinds.len())] } else { Kind::Put };
            let newest = table.get(b"r", Query::default()).first().map_or(now, |cell| cell.3);
            let timestamp = is_odd.then(|| [newest, newest - 500, now + 300][dice.usize(..3)]);
            let mut write = mutation("r", vec![edit(kind, "q", timestamp, &vec![round as u8; 2000])]);
            write.steps[0].ttl_ms = (is_odd && dice.bool()).then_some(150);
            table.write(write);
            let all = table.get(b"r", Query { max_versions: usize::MAX, ..Query::default() });
            assert!(table.get(b"r", Query::default()).first() == all.first(), "seed {seed}, round {round}");
        }
    }
}

#[test]
fn a_page_that_outgrows_memory_goes_on_where_it_was() {
    let mut table = Harness::new(vec![family(1, "f", &[])]);
    let keys: Vec<_> = (0..3000).map(|number| format!("{number:04}")).collect();
    let columns = |key: &str| if key.ends_with("500") { 400 } else { 1 };
    let write = |key: &String| {
        mutation(key, (0..columns(key)).map(|n| edit(Kind::Put, &format!("{n:03}"), None, &[7; 200])).collect())
    };
    let batch = table.batch(keys.iter().map(write).collect());
    table.apply(batch);
    table.store().flush().unwrap();
    for (reversed, is_cold) in [(false, false), (true, false), (false, true), (true, true)] {
        if is_cold {
            table.crash();
        }
        let mut scanner = table.store().scan(RowRange { reversed, ..RowRange::ALL }, Query::default(), None).unwrap();
        let found = drain(&mut scanner, Limits { results: 1000, ..Limits::NONE }, table.clock_ms);
        let mut expected: Vec<_> = keys.iter().flat_map(|key| vec![key.as_bytes(); columns(key)]).collect();
        if reversed {
            expected.reverse();
        }
        assert!(found.iter().map(|cell| &cell.0[..]).eq(expected), "reversed: {reversed}, cold: {is_cold}");
    }
}
