//! Random schemas, mutations and reads over a key space small enough for them to collide.

use std::ops::Bound;

use bytes::Bytes;
use fastrand::Rng;
use seiwal_model::edit::Kind;
use seiwal_model::page::Limits;
use seiwal_model::query::{Query, RowRange};
use seiwal_model::{Condition, Edit, Family, Mutation, Setting, Settings, Step, TimeRange};

const ROWS: [&[u8]; 5] = [b"\0", b"a", b"a\0", b"a\0\x01", b"\xff"];
const QUALIFIERS: [&[u8]; 5] = [b"", b"\0", b"p", b"pq", b"z"];

pub fn family(id: u32, name: &'static str, settings: &[(&'static str, String)]) -> Family {
    let attributes = settings.iter().map(|(key, value)| Setting { key: (*key).into(), value: value.clone().into() });
    let settings = Some(Settings { attributes: attributes.collect(), ..Settings::default() });
    let mut family = Family { id, name: name.into(), settings };
    family.fill_defaults();
    family
}

pub struct Dice {
    pub rng: Rng,
    /// In id order. The second family is deleted and added again from time to time, with a new id.
    pub family_ids: [u32; 2],
    /// One value in this many is large enough to get its row spread.
    large_odds: u32,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { large_odds: rng.choice([3, 30, 100_000]).unwrap(), rng, family_ids: [1, 2] }
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn families(&mut self) -> Vec<Family> {
        let mut one = |id, name| {
            let versions = self.pick(&[1, 1, 2, 3, 100]);
            let settings = [
                ("VERSIONS", versions.to_string()),
                ("MIN_VERSIONS", self.pick(&[0, 0, 1, 2]).min(versions).to_string()),
                ("TTL", self.pick(&[1, 5, i32::MAX, i32::MAX]).to_string()),
                ("NEW_VERSION_BEHAVIOR", self.one_in(4).to_string()),
                ("KEEP_DELETED_CELLS", self.pick(&["FALSE", "FALSE", "TRUE", "TRUE", "TTL"]).to_owned()),
            ];
            family(id, name, &settings)
        };
        let mut families = vec![one(1, "g"), one(0, "f")];
        families[1].id = self.family_ids[1];
        families.reverse();
        families
    }

    pub fn row(&mut self) -> Bytes {
        self.pick(&ROWS).into()
    }

    fn qualifier(&mut self) -> Bytes {
        self.pick(&QUALIFIERS).into()
    }

    fn family(&mut self) -> u32 {
        let ids = self.family_ids;
        if self.one_in(300) { 999 } else { self.pick(&ids) }
    }

    fn timestamp(&mut self, now_ms: i64) -> i64 {
        match self.rng.u32(..10) {
            0..3 => self.rng.i64(0..4),
            3..6 => now_ms - now_ms % 500 - 500 * self.rng.i64(0..4),
            _ => now_ms + self.rng.i64(-2..2),
        }
    }

    fn time_range(&mut self, now_ms: i64) -> Option<TimeRange> {
        let (one, other) = (self.timestamp(now_ms), self.timestamp(now_ms));
        self.one_in(4).then_some(TimeRange { from: one.min(other), to: one.max(other) + 1 })
    }

    fn value(&mut self) -> Bytes {
        let length = if self.one_in(self.large_odds) { 20_000 } else { self.pick(&[0, 1, 8, 8, 8]) };
        vec![self.rng.u8(..3); length].into()
    }

    fn step(&mut self, now_ms: i64) -> Step {
        let deletes = [Kind::DeleteVersion, Kind::DeleteColumn, Kind::DeleteFamilyVersion, Kind::DeleteFamily];
        let kinds =
            self.pick(&[&[Kind::Put][..], &[Kind::Put], &[Kind::Put], &deletes, &[Kind::Increment], &[Kind::Append]]);
        let edit = |_| {
            let kind = self.pick(kinds);
            let value =
                if kind == Kind::Increment { self.rng.i64(..).to_be_bytes().to_vec().into() } else { self.value() };
            let timestamp = self.rng.bool().then(|| self.timestamp(now_ms));
            Edit { kind: kind.into(), family: self.family(), qualifier: self.qualifier(), timestamp, value }
        };
        let count = if kinds.len() == 1 && kinds[0] == Kind::Put { 3 } else { 2 };
        let mut edits: Vec<_> = (0..count).map(edit).collect();
        edits.truncate(self.rng.usize(1..=count));
        let ttl_ms = self.one_in(5).then(|| self.pick(&[0, 2, 700, 3000]));
        Step { edits, ttl_ms, time: self.time_range(now_ms), quiet: false }
    }

    pub fn mutation(&mut self, now_ms: i64) -> Mutation {
        let condition = self.one_in(6).then(|| Condition {
            family: self.family(),
            qualifier: self.qualifier(),
            relation: self.rng.i32(0..6),
            operand: self.value(),
            time: self.time_range(now_ms),
            filter: None,
        });
        let steps = (0..self.pick(&[1, 1, 1, 3])).map(|_| self.step(now_ms)).collect();
        Mutation { row: self.row(), steps, condition, ..Mutation::default() }
    }

    pub fn query(&mut self, now_ms: i64) -> Query {
        let mut columns = Vec::new();
        for name in ["f", "g"] {
            if self.one_in(3) {
                columns.push((name.into(), (0..self.rng.usize(..3)).map(|_| self.qualifier()).collect()));
            }
        }
        let time = self.time_range(now_ms).unwrap_or(TimeRange::ALL);
        Query { columns, time, max_versions: self.pick(&[1, 2, usize::MAX]), ..Query::default() }
    }

    pub fn range(&mut self) -> RowRange {
        let mut bound = || match self.rng.u32(..4) {
            0 => Bound::Included(self.row()),
            1 => Bound::Excluded(self.row()),
            _ => Bound::Unbounded,
        };
        RowRange { low: bound(), high: bound(), reversed: self.rng.bool() }
    }

    /// With a batch size.
    pub fn limits(&mut self) -> (Limits, Option<usize>) {
        let (results, bytes) = (self.pick(&[1, 3, 1000]), self.pick(&[1, 100, 1 << 20]));
        (Limits { results, rows: usize::MAX, bytes, cut_rows: self.rng.bool() }, self.pick(&[None, Some(1), Some(3)]))
    }
}
