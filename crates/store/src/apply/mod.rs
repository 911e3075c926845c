//! Applies log records. The result is a pure function of the log: nothing here reads a clock, a random number or a
//! setting. Each record's changes and the cursor go into one write batch, and nothing in memory changes unless that
//! batch is written.

mod draft;
mod drafted;
mod feeds;
mod fragments;
mod ingest;
mod links;
mod logged;
mod rejects;
mod repairs;
mod writers;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use rocksdb::{ReadOptions, WriteBatch, WriteOptions};
use seiwal_model::record::Body;
use seiwal_model::{Batch, Cursor, Ingest, Outcome, Record, Schema, Shard, ShardState, Stamp, envelope};

use self::draft::Draft;
pub(crate) use self::draft::has_lapsed;
pub(crate) use self::feeds::WATCH;
pub use self::ingest::Delivery;
pub use self::logged::MOST_LEAD_MS;
use self::writers::{Touched, Writers};
use crate::layout::Layout;
use crate::packed::Packed;
use crate::read::{Tier, View};
use crate::store::read_state;
use crate::tidy::{Heat, Horizon, tidy};
use crate::{Engine, Error, Store, keys};

/// What a record did.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// It took effect. A batch has an outcome for each mutation.
    Applied(Vec<Applied>),
    /// It was a logged write, with this many mutations for the shard's rows.
    Logged(usize),
    /// Its writer was no longer the owner, its claim came too late, or it is for another shard.
    Void,
    /// It is another shard's tick, or nobody's.
    Idle,
    /// Nothing has changed, not even the cursor: it must be applied again with these events.
    Wants(Ingest),
    /// The same, with the clock of the next tick in the log.
    WantsTick,
    /// It could not be applied, for this reason.
    SetAside(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    pub writer: u64,
    pub sequence: u64,
    pub outcome: Outcome,
}

/// A record of the log, and what else there is to know of it.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub position: u128,
    pub bytes: &'a Bytes,
    /// When the log took it, by the log's clock.
    pub time_ms: Option<u64>,
    /// The clock of the first tick after it, if that is known.
    pub next_tick_ms: Option<u64>,
    /// The message in those bytes, if its writer still has it.
    pub decoded: Option<&'a Record>,
    pub delivery: Option<&'a Delivery>,
    /// [`Tier::Memory`] is for a batch without errands.
    pub tier: Tier,
}

impl<'a> Arrival<'a> {
    pub fn new(position: u128, bytes: &'a Bytes) -> Self {
        Self { position, bytes, time_ms: None, next_tick_ms: None, decoded: None, delivery: None, tier: Tier::Disk }
    }
}

pub struct Applier {
    store: Arc<Store>,
    /// Only what stays the same for the shard's life is used: its id, rows and partition.
    shard: Shard,
    state: ShardState,
    writers: Writers,
    heat: Heat,
}

/// The changes of one record, before they are written.
struct Staged {
    state: ShardState,
    batch: WriteBatch,
    writers: Touched,
    layout: Option<Layout>,
    tier: Tier,
}

fn check_table(layout: &Layout, batch: &Batch) -> Result<(), String> {
    match &layout.history.schema {
        Some(schema) if schema.table == batch.table => Ok(()),
        _ => Err(format!("it is for table {}, which is not this shard's", batch.table)),
    }
}

impl Applier {
    /// Opens the replica in `dir`, or starts an empty one.
    pub fn open(engine: &Engine, dir: &Path, shard: &Shard) -> Result<Self, Error> {
        let store = Arc::new(Store::open(engine, dir)?);
        let mut state = read_state(&store.db, &ReadOptions::default())?;
        state.cursor.get_or_insert_with(|| Cursor { incarnation: shard.incarnation.clone(), ..Cursor::default() });
        Ok(Self { writers: Writers::load(&store.db)?, store, shard: shard.clone(), state, heat: Heat::new() })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn state(&self) -> &ShardState {
        &self.state
    }

    pub fn cursor(&self) -> Cursor {
        self.state.cursor.clone().unwrap_or_default()
    }

    /// Applies the record that follows the cursor. The cursor stays at a seal.
    pub fn apply(&mut self, arrival: Arrival<'_>) -> Result<Effect, Error> {
        let Arrival { position, bytes, .. } = arrival;
        if self.state.is_sealed {
            return Ok(Effect::Void);
        }
        let cursor = Cursor { position: Some(position.into()), checksum: envelope::checksum(bytes), ..self.cursor() };
        let mut staged = Staged { tier: arrival.tier, ..self.stage(cursor, bytes.len()) };
        staged.state.records += 1;
        let effect = match arrival.decoded {
            Some(record) => self.run(&mut staged, arrival, record)?,
            None => match envelope::open(bytes) {
                Ok(record) => self.run(&mut staged, arrival, &record)?,
                Err(cause @ (envelope::Error::Foreign | envelope::Error::Malformed(_))) => {
                    Effect::SetAside(cause.to_string())
                }
                // There the owner acknowledges only what it has read back, so this is some other writer's mistake.
                Err(cause @ envelope::Error::Damaged) if self.store.allows_logged() => {
                    Effect::SetAside(cause.to_string())
                }
                Err(cause) => return Err(Error::UnreadableRecord { position, cause }),
            },
        };
        match &effect {
            Effect::Wants(_) | Effect::WantsTick => return Ok(effect),
            Effect::SetAside(reason) if self.is_first_of_partition() => staged.reject(None, position, reason),
            _ => {}
        }
        self.commit(staged).map(|()| effect)
    }

    /// Of the shards that share a partition, only this one lists what concerns none of them.
    fn is_first_of_partition(&self) -> bool {
        self.shard.partition_rows.as_ref().is_none_or(|rows| rows.start == self.shard.start)
    }

    /// Turns a [copy](Store::copy_to) of `parent` into the start of this shard, which follows its log from `cursor` and
    /// keeps only its own rows. Flushes.
    pub fn rebase(&mut self, cursor: Cursor, parent: &Shard) -> Result<(), Error> {
        let mut staged = self.stage(cursor, 0);
        fragments::abandon(&mut staged);
        if self.shard.start != parent.start {
            staged.forget_lists();
        }
        let ShardState { cursor, time, set_aside, topic, offsets, stable, link, feed, .. } =
            std::mem::take(&mut staged.state);
        // Only a replica that started empty has no shard time.
        staged.state = ShardState {
            cursor,
            time: time.max(1),
            set_aside,
            topic,
            offsets,
            stable,
            link,
            feed,
            ..ShardState::default()
        };
        self.store.delete_outside(&self.shard.rows(), &mut staged.batch)?;
        self.commit(staged)?;
        self.store.flush()
    }

    /// Rewrites rows that have become slow to read. No answer changes.
    pub fn tidy(&mut self) -> Result<(), Error> {
        let layout = self.store.shared.layout();
        for (family, row) in self.store.shared.take_nominated() {
            let Some(family) = layout.family(family) else { continue };
            let mut batch = WriteBatch::default();
            tidy(
                &View::latest(&self.store.db, Tier::Disk),
                &mut batch,
                family,
                &row,
                &Packed::default(),
                Horizon::new(self.state.time, self.state.stable),
            )?;
            self.store.db.write_without_wal(batch)?;
        }
        Ok(())
    }

    fn stage(&self, cursor: Cursor, bytes: usize) -> Staged {
        let state = ShardState { cursor: Some(cursor), ..self.state.clone() };
        let batch = WriteBatch::with_capacity_bytes(bytes + 256);
        Staged { state, batch, writers: Touched::default(), layout: None, tier: Tier::Disk }
    }

    fn run(&mut self, staged: &mut Staged, arrival: Arrival<'_>, record: &Record) -> Result<Effect, Error> {
        let set_aside = |reason: &str| Ok(Effect::SetAside(reason.to_owned()));
        if record.incarnation != self.cursor().incarnation {
            return set_aside("it was written for another partition");
        }
        let is_released = self.state.claim.is_none_or(|claim| claim.lease_ms == 0);
        let is_fenced = (record.epoch != self.state.epoch || is_released) && !cfg!(feature = "without-fencing");
        if record.epoch.is_some() || matches!(record.body, Some(Body::Tick(_))) {
            staged.state.node_clock = record.clock;
        }
        match &record.body {
            Some(Body::Tick(_)) if record.epoch.is_none() => return Ok(Effect::Idle),
            body if record.shard != 0 && record.shard != self.shard.id => {
                return Ok(if matches!(body, Some(Body::Tick(_))) { Effect::Idle } else { Effect::Void });
            }
            None | Some(Body::Change(_)) => return set_aside("it holds nothing that a shard applies"),
            Some(Body::Claim(claim)) if record.epoch == self.state.epoch => {
                (staged.state.epoch, staged.state.claim) = (Some(arrival.position.into()), Some(*claim));
                staged.state.successor = 0;
                fragments::abandon(staged);
            }
            Some(Body::Claim(_)) => return Ok(Effect::Void),
            Some(Body::Batch(batch)) if record.epoch.is_none() && self.store.allows_logged() => {
                return self.run_logged(staged, arrival, batch, record.clock);
            }
            Some(Body::Batch(_)) if record.epoch.is_none() => {
                return set_aside("the table does not allow logged writes");
            }
            _ if record.epoch.is_none() => return set_aside("only the owner may write such a record"),
            _ if is_fenced => return Ok(Effect::Void),
            Some(Body::Batch(batch)) => return self.run_batch(staged, batch, record.clock),
            Some(Body::Fragment(fragment)) => match fragments::collect(&self.store.db, staged, fragment)? {
                Some(Ok(batch)) => return self.run_batch(staged, &batch, record.clock),
                Some(Err(reason)) => return Ok(Effect::SetAside(reason)),
                None => {}
            },
            Some(Body::Ingest(ingest)) => return self.run_ingest(staged, ingest, arrival.delivery, record.clock),
            Some(Body::Schema(schema)) => {
                if let Err(reason) = self.alter(staged, schema, record.clock) {
                    return Ok(Effect::SetAside(reason));
                }
            }
            Some(Body::Release(release)) => {
                staged.state.claim.get_or_insert_default().lease_ms = 0;
                staged.state.successor = release.successor;
            }
            Some(Body::Seal(_)) => staged.state.is_sealed = true,
            Some(Body::Tick(_)) => {}
        }
        staged.state.time = Stamp(staged.state.time).next(record.clock).0;
        Ok(Effect::Applied(Vec::new()))
    }

    fn alter(&self, staged: &mut Staged, schema: &Schema, clock_ms: u64) -> Result<(), String> {
        let layout = self.store.shared.layout();
        match &layout.history.schema {
            // Files from a snapshot are of no table yet.
            Some(current) if ![0, schema.table].contains(&current.table) => {
                return Err("it is another table's schema".to_owned());
            }
            Some(current) if current.version >= schema.version => {}
            _ => {
                let since = Stamp(staged.state.time).next(clock_ms);
                (staged.layout, staged.state.time) = (Some(layout.altered(schema, since)?), since.0);
                links::follow(staged, schema.linkage.as_ref());
                feeds::follow(staged, schema);
            }
        }
        Ok(())
    }

    fn run_batch(&mut self, staged: &mut Staged, batch: &Batch, clock_ms: u64) -> Result<Effect, Error> {
        let layout = self.store.shared.layout();
        if let Err(reason) = check_table(&layout, batch) {
            return Ok(Effect::SetAside(reason));
        }
        let arena = bumpalo::Bump::new();
        let mut draft = Draft::new(&self.store.db, &layout, &arena, &staged.state, clock_ms);
        (draft.is_fenced, draft.view.tier) = (true, staged.tier);
        draft.expect_rows(batch.mutations.len());
        let mut applied = Vec::with_capacity(batch.mutations.len());
        for mutation in &batch.mutations {
            let is_repeat = !self.writers.admit(&mut staged.writers, mutation.writer, mutation.sequence);
            let outcome = match mutation.errand.as_ref().and_then(|errand| errand.kind.as_ref()) {
                Some(errand) => links::run(staged, &mut draft, errand, &self.shard.rows())?,
                None => draft.apply(mutation, is_repeat)?,
            };
            applied.push(Applied { writer: mutation.writer, sequence: mutation.sequence, outcome });
        }
        draft.finish(staged, &mut self.heat)?;
        if let Some(link) = &staged.state.link {
            applied.iter_mut().for_each(|applied| applied.outcome.written = link.written);
        }
        Ok(Effect::Applied(applied))
    }

    fn commit(&mut self, mut staged: Staged) -> Result<(), Error> {
        let (layout, previous) = (staged.layout.take(), self.store.shared.layout());
        links::stabilise(&mut staged, layout.as_ref().unwrap_or(&previous), &self.shard.rows());
        feeds::expire(&mut staged, layout.as_ref().unwrap_or(&previous).linkage());
        let Staged { state, mut batch, mut writers, tier, .. } = staged;
        self.writers.stage(&mut writers, &mut batch, Stamp(self.state.time), Stamp(state.time));
        batch.put(keys::STATE, envelope::seal(&state));
        let is_altered = layout.is_some();
        if let Some(layout) = layout {
            self.store.prepare(&layout)?;
            batch.put(keys::SCHEMA, envelope::seal(&layout.history));
            // Before the write, so that no compaction sees the new shard time with the old rules.
            *self.store.shared.layout.write() = Arc::new(layout);
        }
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        options.set_no_slowdown(tier == Tier::Memory);
        if let Err(error) = self.store.db.write_opt(batch, &options) {
            *self.store.shared.layout.write() = previous;
            return Err(error.into());
        }
        self.store.time.store(state.time, Ordering::Relaxed);
        self.state = state;
        self.writers.commit(writers);
        self.heat.cool();
        if is_altered && let Err(error) = self.drop_families(&previous) {
            tracing::warn!("the files of a deleted family stay until the next start: {error}");
        }
        Ok(())
    }

    /// Removes the families that `previous` had and the schema has lost.
    fn drop_families(&self, previous: &Layout) -> Result<(), Error> {
        let layout = self.store.shared.layout();
        let lost = previous.families.iter().filter(|family| layout.family(family.id).is_none());
        let names: Vec<_> = lost.map(|family| family.storage.clone()).collect();
        if !names.is_empty() {
            // Until the schema is on disk, a restart would replay conditions that read those families.
            self.store.flush()?;
        }
        self.store.drop_unused(&names)
    }
}
