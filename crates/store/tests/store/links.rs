//! Two replicas of a linked table, with shipments carried by hand.

use seiwal_model::edit::Kind;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::partner::State;
use seiwal_model::{Delivered, Deliveries, Linkage, Partner, Progress, Rows, RulesChange, Shipment, Stamp};
use seiwal_reference::{Dice, Model};

use crate::harness::{DAY_MS, Harness, edit, family, mutation};

fn pair(families: &[seiwal_model::Family]) -> [Harness; 2] {
    let partners = [1, 2].map(|id| Partner { id, state: State::Active.into(), ..Partner::default() }).to_vec();
    let rules: Vec<_> =
        families.iter().map(|one| RulesChange { family: one.id, since: 0, rules: one.rules().ok() }).collect();
    [1, 2].map(|me| {
        let mut store = Harness::new(families.to_vec());
        store.linkage = Some(Linkage {
            group: 1,
            partners: partners.clone(),
            me,
            home: 1,
            rules: rules.clone(),
            ..Linkage::default()
        });
        store.alter(families.to_vec());
        store
    })
}

fn me(store: &Harness) -> u32 {
    store.linkage.as_ref().unwrap().me
}

/// What follows `after` in the feed, and the stamp that it goes up to.
fn shipment(from: &Harness, after: u64, most_bytes: usize) -> (Shipment, u64) {
    let (feed, sender) = (from.store().written(after, &Rows::default(), most_bytes).unwrap(), me(from));
    let (progress, rows) = ([(sender, Progress::level(feed.to, feed.to))].into(), Some(Rows::default()));
    (
        Shipment {
            group: 1,
            sender,
            addressee: 3 - sender,
            rows,
            after,
            progress,
            changes: feed.changes,
            ..Shipment::default()
        },
        feed.to,
    )
}

/// Returns how far the origin has been heard.
fn land(to: &mut Harness, shipment: &Shipment) -> u64 {
    to.write(Errand::Shipment(shipment.clone()).into()).landing.unwrap().heard
}

/// Carries up to `most_bytes` of what `to` lacks.
fn deliver(from: &mut Harness, to: &mut Harness, most_bytes: usize) {
    from.tick();
    let heard = to.store().state().unwrap().link.unwrap().progress(me(from), &Rows::default()).0;
    let stamp = land(to, &shipment(from, heard, most_bytes).0);
    from.write(Errand::Deliveries(Deliveries { cursors: [(me(to), Delivered { stamp, shape: 0 })].into() }).into());
}

fn add(store: &mut Harness, amount: i64) -> i64 {
    let outcome = store.write(mutation("n", vec![edit(Kind::Increment, "q", None, &amount.to_be_bytes())]));
    i64::from_be_bytes(outcome.cells[0].value[..].try_into().unwrap())
}

#[test]
fn a_shipment_that_fails_among_others_leaves_no_hole_and_none_counts_twice() {
    let [mut a, mut b] = pair(&[family(1, "f", &[])]);
    add(&mut b, 1000);
    let mut after = 0;
    let [first, second, third] = [1, 10, 100].map(|amount| {
        add(&mut a, amount);
        let one;
        (one, after) = shipment(&a, after, 1);
        one
    });
    assert_eq!([&second, &third].map(|one| land(&mut b, one)), [0, 0]);
    assert_eq!(land(&mut b, &first), second.after);
    assert_eq!(land(&mut b, &third), second.after);
    for one in [&first, &second, &second, &third, &shipment(&a, 0, usize::MAX).0, &first] {
        land(&mut b, one);
        b.crash();
    }
    assert_eq!(add(&mut b, 0), 1111);
}

#[test]
fn a_marker_outlasts_its_window_until_every_partner_has_been_heard() {
    let [mut a, mut b] = pair(&[family(1, "f", &[])]);
    a.write(mutation("k", vec![edit(Kind::Put, "q", None, b"1")]));
    b.clock_ms += 1;
    b.write(mutation("k", vec![edit(Kind::DeleteFamily, "", None, b"")]));
    [&mut a, &mut b].into_iter().for_each(|store| store.clock_ms += 30 * DAY_MS);
    b.tick();
    b.store().compact().unwrap();
    b.applier().tidy().unwrap();
    deliver(&mut a, &mut b, usize::MAX);
    deliver(&mut b, &mut a, usize::MAX);
    deliver(&mut a, &mut b, usize::MAX);
    for store in [&mut a, &mut b] {
        store.store().compact().unwrap();
        assert_eq!((store.scan_all(), store.store().backlog(0).unwrap()), (Vec::new(), None));
        assert_eq!(store.store().export().unwrap().copy(&Rows::default(), None, 1).unwrap(), (Vec::new(), None));
    }
}

#[test]
fn the_feed_follows_a_split() {
    let [mut a, _] = pair(&[family(1, "f", &[])]);
    let put = |row| mutation(row, vec![edit(Kind::Put, "q", None, b"1")]);
    ["a", "z"].into_iter().for_each(|row| drop(a.write(put(row))));
    let rows = Rows { start: "m".into(), ..Rows::default() };
    let mut child = a.child(&rows);
    child.write(put("n"));
    let fed = child.store().written(0, &rows, usize::MAX).unwrap().changes;
    assert_eq!(fed.iter().map(|change| &change.row[..]).collect::<Vec<_>>(), [b"z", b"n"]);
}

/// Long cuts on one busy row, so that its columns are archived, overtaken and folded again.
#[test]
fn busy_rows_agree_with_the_model_whatever_is_delivered_when() {
    for seed in 0..6 {
        let mut dice = Dice::new(seed);
        let families = dice.families();
        let (mut stores, mut acknowledged) = (pair(&families), Vec::new());
        for _ in 0..4000 {
            stores.iter_mut().for_each(|store| store.clock_ms += dice.rng.u64(..3));
            if dice.rng.bool() {
                stores.reverse();
            }
            let [one, other] = &mut stores;
            let mut write = dice.mutation(one.clock_ms as i64);
            (write.row, write.condition) = ("n".into(), None);
            write.steps.iter_mut().for_each(|step| step.time = None);
            let markers = write
                .steps
                .iter_mut()
                .flat_map(|step| &mut step.edits)
                .filter(|edit| edit.kind() == Kind::DeleteVersion);
            markers.for_each(|marker| marker.timestamp = marker.timestamp.or(Some(one.clock_ms as i64)));
            match dice.rng.u32(..1000) {
                0..3 => deliver(one, other, dice.rng.usize(..100_000)),
                3..6 => one.store().flush().unwrap(),
                6 => one.store().compact().unwrap(),
                7 => drop(one.crash()),
                8..20 => one.applier().tidy().unwrap(),
                20..100 => {}
                100..500 => write = mutation("n", vec![edit(Kind::Increment, "hot", None, &1_i64.to_be_bytes())]),
                500..700 => write = mutation("n", vec![edit(Kind::Append, "text", None, &[dice.rng.u8(..)])]),
                _ => write = mutation("n", vec![edit(Kind::Put, "p", None, &[dice.rng.u8(..); 300])]),
            }
            let outcome = one.write(write.clone());
            acknowledged.extend((outcome.verdict == 0).then_some((outcome.stamp, write)));
        }
        acknowledged.sort_by_key(|(stamp, _)| *stamp);
        let mut model = Model::default();
        model.alter(&families);
        for (stamp, write) in &acknowledged {
            model.advance(Stamp(*stamp).ms() as u64);
            model.merge(write);
        }
        let end = stores[0].clock_ms.max(stores[1].clock_ms) + 100;
        model.advance(end);
        let query = seiwal_model::query::Query { max_versions: usize::MAX, ..Default::default() };
        let expected = model.read(&seiwal_model::query::RowRange::ALL, &query);
        let [a, b] = &mut stores;
        deliver(a, b, usize::MAX);
        deliver(b, a, usize::MAX);
        for _ in 0..2 {
            for store in &mut stores {
                store.clock_ms = end;
                assert!(store.get(b"n", query.clone()) == expected, "seed {seed}");
                store.store().compact().unwrap();
                store.applier().tidy().unwrap();
            }
        }
    }
}
