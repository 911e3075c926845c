//! Holds the store to the model, with flushes, compactions, tidying and crashes at random points.

use std::ops::Bound;

use seiwal_model::query::{Query, RowRange};
use seiwal_model::{Batch, Nonce, Outcome};
use seiwal_reference::{Dice, Model};

use crate::harness::{Cell, DAY_MS, Harness, drain};

const STEPS: usize = 400;

/// `SEIWAL_SEEDS=FIRST..END` runs other seeds.
#[test]
fn the_store_agrees_with_the_model() {
    let seeds = std::env::var("SEIWAL_SEEDS").unwrap_or_else(|_| "0..24".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        Run::new(seed).run();
    }
}

struct Run {
    dice: Dice,
    store: Harness,
    model: Model,
    /// The latest batch and its outcomes, to be sent again.
    latest: Option<(Batch, Vec<Outcome>)>,
}

fn assert_same(found: &[Cell], expected: &[Cell], what: &dyn std::fmt::Debug) {
    let brief = |cell: &Cell| {
        (cell.0.clone(), cell.1.clone(), cell.2.clone(), cell.3, cell.4.slice(..cell.4.len().min(8)), cell.4.len())
    };
    assert_eq!(found.iter().map(brief).collect::<Vec<_>>(), expected.iter().map(brief).collect::<Vec<_>>(), "{what:?}");
    assert!(found == expected, "{what:?}");
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let families = dice.families();
        let (store, mut model) = (Harness::new(families.clone()), Model::default());
        model.advance(store.clock_ms);
        model.alter(&families);
        Self { dice, store, model, latest: None }
    }

    fn run(mut self) {
        for _ in 0..STEPS {
            match self.dice.rng.u32(..100) {
                0..55 => self.write(),
                55..58 => self.repeat(),
                58..76 => self.move_clock(),
                76..82 => self.scan(),
                82..84 => self.alter(),
                84..91 => self.store.store().flush().unwrap(),
                91..94 => self.store.store().compact().unwrap(),
                94..98 => self.store.applier().tidy().unwrap(),
                _ => drop(self.store.crash()),
            }
            self.get();
        }
        self.store.store().compact().unwrap();
        let query = Query { max_versions: usize::MAX, ..Query::default() };
        for _ in 0..20 {
            self.compare_row(query.clone());
        }
    }

    fn write(&mut self) {
        let count = if self.dice.one_in(10) { 12 } else { 1 };
        let mut mutations: Vec<_> = (0..count).map(|_| self.dice.mutation(self.model.now_ms)).collect();
        for mutation in &mut mutations {
            mutation.nonce = self.dice.one_in(3).then(|| Nonce { group: 1, nonce: self.dice.rng.u64(..) });
        }
        let batch = self.store.batch(mutations);
        let outcomes = self.store.apply(batch.clone());
        for (mutation, outcome) in batch.mutations.iter().zip(&outcomes) {
            let results = outcome.cells.iter().map(|cell| cell.value.clone()).collect();
            assert!((outcome.verdict(), results) == self.model.apply(mutation), "{:?}", outcome.verdict());
        }
        self.latest = Some((batch, outcomes));
    }

    /// The log stores the record twice, or a client retries with its nonces. Neither changes anything.
    fn repeat(&mut self) {
        let Some((mut batch, mut outcomes)) = self.latest.take() else { return };
        if self.dice.rng.bool() {
            let with_nonces =
                batch.mutations.into_iter().zip(outcomes).filter(|(mutation, _)| mutation.nonce.is_some());
            let mutations;
            (mutations, outcomes) = with_nonces.unzip();
            batch = self.store.batch(mutations);
        }
        let gist =
            |outcomes: Vec<Outcome>| outcomes.into_iter().map(|one| (one.verdict, one.cells)).collect::<Vec<_>>();
        assert!(gist(self.store.apply(batch)) == gist(outcomes));
    }

    fn move_clock(&mut self) {
        let jump = match self.dice.rng.u32(..40) {
            0 => 8 * DAY_MS,
            1 => 4 * DAY_MS,
            2..12 => self.dice.rng.u64(..1500),
            _ => 1,
        };
        if jump > DAY_MS {
            self.latest = None;
        }
        self.store.clock_ms += jump;
        self.model.advance(self.store.clock_ms);
        if self.dice.rng.bool() {
            self.store.tick();
        }
    }

    fn alter(&mut self) {
        self.dice.family_ids[1] += u32::from(self.dice.one_in(5));
        let families = self.dice.families();
        self.model.alter(&families);
        self.store.alter(families);
    }

    fn get(&mut self) {
        let query = self.dice.query(self.model.now_ms);
        self.compare_row(query);
    }

    fn compare_row(&mut self, query: Query) {
        let row = self.dice.row();
        let range = RowRange { low: Bound::Included(row.clone()), high: Bound::Included(row.clone()), reversed: false };
        assert_same(&self.store.get(&row, query.clone()), &self.model.read(&range, &query), &(row, query));
    }

    /// A scanner keeps its snapshot through later writes and compactions.
    fn scan(&mut self) {
        let (range, query, (limits, batch)) =
            (self.dice.range(), self.dice.query(self.model.now_ms), self.dice.limits());
        let expected = self.model.read(&range, &query);
        let mut scanner = self.store.store().scan(range.clone(), query.clone(), batch).unwrap();
        for _ in 0..self.dice.rng.u32(..4) {
            self.write();
        }
        if self.dice.one_in(4) {
            self.store.applier().tidy().unwrap();
            self.store.store().compact().unwrap();
        }
        assert_same(&drain(&mut scanner, limits, self.store.clock_ms), &expected, &(range, query, limits, batch));
    }
}
