//! Sinks that read the change feed and the rows in small steps, among random writes, crashes and a split.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use seiwal_model::changes_call::Form;
use seiwal_model::edit::Kind;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::row_event::Op;
use seiwal_model::{Changes, ChangesCall, Feed, FeedCursor, FeedErrand, FeedPosition, Rows};
use seiwal_reference::Dice;
use seiwal_store::Error;

use crate::harness::{Cell, Harness, edit, family, mutation};

const FEED: u64 = 7;

fn read(store: &Harness, position: &FeedPosition, rows: &Rows, most_bytes: u32) -> Result<Changes, Error> {
    let call =
        ChangesCall { position: Some(position.clone()), form: Form::Both.into(), most_bytes, ..Default::default() };
    store.store().changes(&call, rows, store.clock_ms)
}

#[derive(Default)]
struct Sink {
    position: FeedPosition,
    rows: BTreeMap<Bytes, Vec<Cell>>,
    /// By row and stamp.
    history: BTreeSet<(Bytes, u64)>,
    snapshots: BTreeMap<Bytes, u64>,
}

impl Sink {
    /// With `is_lost` it takes the images and nothing else, as if it had died in between. Returns whether there is more.
    fn step(&mut self, store: &mut Harness, rows: &Rows, most_bytes: u32, is_lost: bool) -> bool {
        let batch = read(store, &self.position, rows, most_bytes).unwrap();
        for image in batch.images {
            let cells = image
                .cells
                .into_iter()
                .map(|one| (image.row.clone(), one.family, one.qualifier, one.timestamp, one.value));
            self.rows.insert(image.row.clone(), cells.collect());
        }
        if is_lost {
            return true;
        }
        for event in batch.events {
            match event.op() {
                Op::Snapshot => assert_eq!(self.snapshots.insert(event.row, event.stamp), None),
                _ => assert!(self.history.insert((event.row, event.stamp))),
            }
        }
        self.position.absorb(rows, &batch.position.unwrap());
        let cursor = Some(FeedCursor { passed: Some(self.position.only(rows)), kept: None });
        store.write(Errand::Feed(FeedErrand { feed: FEED, cursor, ..Default::default() }).into());
        batch.is_behind
    }
}

fn run(seed: u64) {
    let (mut dice, families) =
        (Dice::new(seed), vec![family(2, "f", &[("VERSIONS", "2".to_owned())]), family(1, "g", &[])]);
    let mut shards = vec![(Harness::new(families.clone()), Rows::default())];
    let mut sink = Sink { position: FeedPosition::start(FEED, "here"), ..Sink::default() };
    // Each change, and whether its row had been backfilled by then.
    let mut changes = BTreeMap::new();
    for step in 0..300 {
        if step == 40 {
            shards[0].0.feeds = vec![Feed { id: FEED, ..Feed::default() }];
            shards[0].0.alter(families.clone());
        } else if step == 50 + seed * 12 {
            let (parent, cut) = (shards.remove(0).0, Bytes::from([&dice.row()[..], b"\0"].concat()));
            let halves = [Rows { end: cut.clone(), ..Rows::default() }, Rows { start: cut, ..Rows::default() }];
            shards = halves.map(|rows| (parent.child(&rows), rows)).into();
        }
        let mut write = dice.mutation(shards[0].0.clock_ms as i64);
        // A cell that expires makes no change.
        write.steps.truncate(1);
        write.steps[0].ttl_ms = None;
        let is_sure = write.edits().all(|edit| edit.kind() != Kind::DeleteVersion);
        let (store, rows) = shards.iter_mut().find(|(_, rows)| rows.contains(&write.row)).unwrap();
        store.clock_ms += dice.rng.u64(..2);
        let (row, outcome) = (write.row.clone(), store.write(write));
        if outcome.verdict == 0 {
            changes.insert((row.clone(), outcome.stamp), is_sure && sink.position.is_filled(&row));
        }
        match dice.rng.u8(..20) {
            0 => _ = store.crash(),
            1 => store.store().flush().unwrap(),
            2..7 if step > 40 => {
                _ = sink.step(store, rows, dice.rng.choice([1, 2000, 200_000]).unwrap(), dice.one_in(4))
            }
            _ => {}
        }
    }
    for (store, rows) in &mut shards {
        while sink.step(store, rows, 2000, false) {}
        assert_eq!(store.store().backlog(0).unwrap(), None, "seed {seed}");
    }
    let table: Vec<_> = shards.iter().flat_map(|(store, _)| store.scan_all()).collect();
    assert!(sink.rows.into_values().flatten().eq(table), "seed {seed}");
    assert!(changes.iter().all(|(change, is_due)| !is_due || sink.history.contains(change)), "seed {seed}");
    let is_news =
        |change: &(Bytes, u64)| changes.contains_key(change) && sink.snapshots.get(&change.0) < Some(&change.1);
    assert!(sink.history.len() > 20 && sink.history.iter().all(is_news), "seed {seed}");
}

#[test]
fn a_backfill_and_the_changes_add_up_to_the_table() {
    (0..8).for_each(run);
}

#[test]
fn changes_are_kept_for_a_watcher_only_while_it_asks() {
    let (mut store, all) = (Harness::new(vec![family(1, "f", &[])]), Rows::default());
    let put = |store: &mut Harness| store.write(mutation("k", vec![edit(Kind::Put, "q", None, b"1")]));
    store.write(Errand::Feed(FeedErrand::default()).into());
    let start = read(&store, &FeedPosition::default(), &all, 1000).unwrap().position.unwrap();
    put(&mut store);
    assert_eq!(read(&store, &start, &all, 1000).unwrap().events.len(), 1);
    store.clock_ms += 61_000;
    put(&mut store);
    assert!(matches!(read(&store, &start, &all, 1000), Err(Error::Unkept)));
    assert_eq!((store.store().backlog(0).unwrap(), store.store().state().unwrap().feed), (None, None));
}

#[test]
fn a_record_that_touches_many_large_rows_is_read_in_parts() {
    let (families, all) = (vec![family(1, "f", &[])], Rows::default());
    let (mut store, mut sink) = (Harness::new(families.clone()), Sink::default());
    let write = |store: &mut Harness, qualifier, value: &[u8]| {
        let batch = store.batch(
            (0..6).map(|row| mutation(&row.to_string(), vec![edit(Kind::Put, qualifier, None, value)])).collect(),
        );
        store.apply(batch);
    };
    write(&mut store, "large", &vec![0; 9 << 20]);
    store.feeds = vec![Feed { id: FEED, ..Feed::default() }];
    store.alter(families);
    sink.position.feed = FEED;
    sink.position.fill(&all);
    write(&mut store, "small", b"1");
    assert_eq!((sink.step(&mut store, &all, 1000, false), sink.rows.len(), sink.history.len()), (true, 4, 4));
    assert_eq!((sink.step(&mut store, &all, 1000, false), sink.rows.len(), sink.history.len()), (false, 6, 6));
}
