//! A replica with a log in a vector.

use std::sync::Arc;

use bytes::Bytes;
use seiwal_model::edit::Kind;
use seiwal_model::page::{End, Limits, Sink};
use seiwal_model::query::{Query, RowRange};
use seiwal_model::record::Body;
use seiwal_model::row::Row;
use seiwal_model::{
    Batch, Claim, Cursor, Edit, Family, Feed, Linkage, Mutation, Outcome, Record, Rows, Schema, Settings, Shard,
    Signal, Step, TableName, envelope,
};
pub(crate) use seiwal_reference::{Cell, family};
use seiwal_store::{Applier, Arrival, Effect, Engine, Scanner, Store, Tier};
use tempfile::TempDir;

pub(crate) const INCARNATION: Bytes = Bytes::from_static(b"0123456789abcdef");
pub(crate) const TABLE: u64 = 1;
pub(crate) const DAY_MS: u64 = 24 * 3600 * 1000;

pub(crate) struct Harness {
    applier: Option<Applier>,
    engine: Engine,
    dir: TempDir,
    shard: Shard,
    /// Each record with the time at which the log took it.
    log: Vec<(Bytes, u64, Effect)>,
    pub(crate) settings: Option<Settings>,
    pub(crate) linkage: Option<Linkage>,
    pub(crate) feeds: Vec<Feed>,
    pub(crate) clock_ms: u64,
    sequence: u64,
    schema_version: u64,
}

/// An edit in the family with id 1.
pub(crate) fn edit(kind: Kind, qualifier: &str, timestamp: Option<i64>, value: &[u8]) -> Edit {
    let (qualifier, value) = (qualifier.to_owned().into(), value.to_vec().into());
    Edit { kind: kind.into(), family: 1, qualifier, timestamp, value }
}

pub(crate) fn mutation(row: &str, edits: Vec<Edit>) -> Mutation {
    Mutation { row: row.to_owned().into(), steps: vec![Step { edits, ..Step::default() }], ..Mutation::default() }
}

pub(crate) fn cells(row: &Row) -> impl Iterator<Item = Cell> {
    let own = Bytes::copy_from_slice;
    row.cells().map(move |cell| (own(cell.row), own(cell.family), own(cell.qualifier), cell.timestamp, own(cell.value)))
}

impl Harness {
    pub(crate) fn new(families: Vec<Family>) -> Self {
        let (engine, dir) = (Engine::new(64 << 20), TempDir::new().unwrap());
        let shard = Shard { incarnation: INCARNATION, ..Shard::default() };
        let applier = Some(Applier::open(&engine, dir.path(), &shard).unwrap());
        let mut harness = Self {
            applier,
            engine,
            dir,
            shard,
            log: Vec::new(),
            settings: None,
            linkage: None,
            feeds: Vec::new(),
            clock_ms: 100 * DAY_MS,
            sequence: 0,
            schema_version: 0,
        };
        harness.append(Body::Claim(Claim { claimant: 1, lease_ms: 500, ..Claim::default() }));
        harness.alter(families);
        harness
    }

    /// A shard that starts from these rows of this one, on a log of its own.
    pub(crate) fn child(&self, rows: &Rows) -> Self {
        let (engine, dir) = (self.engine.clone(), TempDir::new().unwrap());
        std::fs::remove_dir(dir.path()).unwrap();
        self.store().copy_to(dir.path()).unwrap();
        let shard = Shard { start: rows.start.clone(), end: rows.end.clone(), ..self.shard.clone() };
        let mut applier = Applier::open(&engine, dir.path(), &shard).unwrap();
        applier.rebase(Cursor { incarnation: INCARNATION, ..Cursor::default() }, &self.shard).unwrap();
        let mut child = Self {
            applier: Some(applier),
            engine,
            dir,
            shard,
            log: Vec::new(),
            settings: self.settings.clone(),
            linkage: self.linkage.clone(),
            feeds: self.feeds.clone(),
            ..*self
        };
        child.append(Body::Claim(Claim { claimant: 1, lease_ms: 500, ..Claim::default() }));
        child
    }

    pub(crate) fn applier(&mut self) -> &mut Applier {
        self.applier.as_mut().unwrap()
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        self.applier.as_ref().unwrap().store()
    }

    pub(crate) fn record(&mut self, body: Body) -> Record {
        Record {
            incarnation: INCARNATION,
            clock: self.clock_ms,
            epoch: self.applier().state().epoch,
            shard: 0,
            body: Some(body),
        }
    }

    pub(crate) fn append_bytes(&mut self, bytes: Bytes) -> Effect {
        let position = self.log.len() as u128;
        let arrival = Arrival { time_ms: Some(self.clock_ms), ..Arrival::new(position, &bytes) };
        let is_plain = |batch: &Batch| batch.mutations.iter().all(|mutation| mutation.errand.is_none());
        let may_hurry =
            matches!(envelope::open(&bytes), Ok(Record { body: Some(Body::Batch(batch)), .. }) if is_plain(&batch));
        let effect = by_tiers(|tier| {
            self.applier().apply(Arrival { tier: if may_hurry { tier } else { Tier::Disk }, ..arrival })
        });
        self.log.push((bytes, self.clock_ms, effect.clone()));
        effect
    }

    pub(crate) fn append(&mut self, body: Body) -> Effect {
        let record = self.record(body);
        self.append_bytes(envelope::seal(&record))
    }

    pub(crate) fn alter(&mut self, families: Vec<Family>) {
        self.schema_version += 1;
        let name = Some(TableName::parse("t"));
        let schema = Schema {
            table: TABLE,
            version: self.schema_version,
            name,
            families,
            settings: self.settings.clone(),
            linkage: self.linkage.clone(),
            feeds: self.feeds.clone(),
        };
        assert_eq!(self.append(Body::Schema(schema)), Effect::Applied(Vec::new()));
    }

    pub(crate) fn tick(&mut self) {
        self.append(Body::Tick(Signal::default()));
    }

    /// Gives the mutations new sequence numbers.
    pub(crate) fn batch(&mut self, mut mutations: Vec<Mutation>) -> Batch {
        for mutation in &mut mutations {
            self.sequence += 1;
            (mutation.writer, mutation.sequence) = (1, self.sequence);
        }
        Batch { table: TABLE, mutations }
    }

    pub(crate) fn apply(&mut self, batch: Batch) -> Vec<Outcome> {
        let Effect::Applied(applied) = self.append(Body::Batch(batch)) else { panic!("the batch had no effect") };
        applied.into_iter().map(|applied| applied.outcome).collect()
    }

    pub(crate) fn write(&mut self, mutation: Mutation) -> Outcome {
        let batch = self.batch(vec![mutation]);
        self.apply(batch).remove(0)
    }

    /// Loses all that was not flushed, and replays the log after the cursor. Returns the number of records replayed.
    pub(crate) fn crash(&mut self) -> usize {
        self.applier = None;
        let mut applier = Applier::open(&self.engine, self.dir.path(), &self.shard).unwrap();
        let next = applier.cursor().position.map_or(0, |position| position.low as usize + 1);
        for (position, (bytes, time_ms, effect)) in self.log.iter().enumerate().skip(next) {
            let arrival = Arrival { time_ms: Some(*time_ms), ..Arrival::new(position as u128, bytes) };
            assert_eq!(applier.apply(arrival).unwrap(), *effect, "replay differs at {position}");
        }
        self.applier = Some(applier);
        self.log.len() - next
    }

    pub(crate) fn get(&self, row: &[u8], query: Query) -> Vec<Cell> {
        cells(&by_tiers(|tier| self.store().get(row, query.clone(), self.clock_ms, tier))).collect()
    }

    /// The values of all versions in a row.
    pub(crate) fn values(&self, row: &str) -> Vec<Bytes> {
        let query = Query { max_versions: usize::MAX, ..Query::default() };
        self.get(row.as_bytes(), query).into_iter().map(|cell| cell.4).collect()
    }

    pub(crate) fn scan_all(&self) -> Vec<Cell> {
        drain(&mut self.store().scan(RowRange::ALL, Query::default(), None).unwrap(), Limits::NONE, self.clock_ms)
    }
}

/// As a node does it.
fn by_tiers<T>(mut work: impl FnMut(Tier) -> Result<T, seiwal_store::Error>) -> T {
    match work(Tier::Memory) {
        Err(seiwal_store::Error::NotInMemory) => work(Tier::Disk).unwrap(),
        result => result.unwrap(),
    }
}

#[derive(Default)]
struct Collector {
    cells: Vec<Cell>,
    /// The row of the last result, if more of it was promised.
    unfinished: Option<Vec<u8>>,
}

impl Sink for Collector {
    fn result(&mut self, row: &Row, count: usize) {
        let is_continued = self.cells.last().is_some_and(|last| last.0 == row.key());
        assert_eq!(self.unfinished.as_deref(), is_continued.then_some(row.key()), "a partial flag was wrong");
        self.unfinished = (count < row.len()).then(|| row.key().to_vec());
        self.cells.extend(cells(row).take(count));
    }

    fn is_out_of_time(&mut self) -> bool {
        self.cells.len().is_multiple_of(5)
    }
}

/// Reads a scanner to its end.
pub(crate) fn drain(scanner: &mut Scanner, limits: Limits, clock_ms: u64) -> Vec<Cell> {
    let mut collector = Collector::default();
    while by_tiers(|tier| scanner.page(limits, clock_ms, tier, &mut collector)) != End::Exhausted {}
    assert_eq!(collector.unfinished, None);
    collector.cells
}
