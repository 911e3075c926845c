//! Decides the mutations of one batch, each seeing those before it, and turns them into entries.

use std::collections::hash_map::Entry as Slot;

use bumpalo::Bump;
use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use rocksdb::WriteBatch;
use seiwal_model::edit::Kind;
use seiwal_model::outcome::Verdict;
use seiwal_model::query::Next;
use seiwal_model::{Edit, Mutation, Outcome, Stamp, Step, TimeRange, printable};

use crate::history::Replay;
use crate::layout::{Family, Layout};
use crate::packed::{Entry, Packed};
use crate::read::{Tier, View, walk};
use crate::store::read_resume_point;
use crate::tidy::{Heat, tidy};
use crate::{Db, Error, keys};

/// How long a repeat of a mutation gets the first answer. It is HBase's time for nonces.
const OUTCOME_MS: i64 = 30 * 60 * 1000;
/// The same for a mutation with a source.
const SOURCE_MS: i64 = 7 * 24 * 3600 * 1000;

pub(crate) fn has_lapsed(outcome: &Outcome, now: Stamp) -> bool {
    Stamp(outcome.stamp).ms() + if outcome.has_source { SOURCE_MS } else { OUTCOME_MS } < now.ms()
}

enum Failure {
    /// The mutation changes nothing, on every replica alike.
    Refused(Verdict, String),
    Store(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

fn invalid(reason: String) -> Failure {
    Failure::Refused(Verdict::Invalid, reason)
}

pub(super) struct Draft<'a> {
    db: &'a Db,
    layout: &'a Layout,
    /// Holds the values that are read or computed.
    arena: &'a Bump,
    time: Stamp,
    clock_ms: u64,
    /// The entries of finished mutations, by family id and row, in stamp order.
    rows: HashMap<(u32, &'a [u8]), Vec<Entry<'a>>>,
    /// The entries of the mutation in hand, with their family ids.
    current: Vec<(u32, Entry<'a>)>,
    outcomes: HashMap<Vec<u8>, Outcome>,
    /// Where each source that the batch has named can resume.
    resume_points: HashMap<&'a [u8], u64>,
    /// For the entries that follow.
    pub(super) rank: u32,
}

impl<'a> Draft<'a> {
    pub(super) fn new(db: &'a Db, layout: &'a Layout, arena: &'a Bump, time: Stamp, clock_ms: u64) -> Self {
        let (rows, outcomes, resume_points) = Default::default();
        Self { db, layout, arena, time, clock_ms, rows, current: Vec::new(), outcomes, resume_points, rank: 0 }
    }

    /// `is_repeat` says that its writer and sequence number have been seen before.
    pub(super) fn apply(&mut self, mutation: &'a Mutation, is_repeat: bool) -> Result<Outcome, Error> {
        let is_named = mutation.nonce.is_some() || mutation.source.is_some();
        if is_repeat || is_named {
            let earlier = match self.earlier_outcome(keys::outcome(mutation, mutation.source.as_ref()))? {
                None if is_repeat && mutation.source.is_some() => {
                    self.earlier_outcome(keys::outcome(mutation, None))?
                }
                found => found,
            };
            match earlier {
                Some(outcome) => return Ok(outcome),
                None if self.is_replayed(mutation)? => return Ok(Outcome::default()),
                None if is_repeat && mutation.is_command() => {
                    let reason = "it was decided too long ago for its outcome to be known".to_owned();
                    return Ok(Outcome { verdict: Verdict::Invalid.into(), reason, ..Outcome::default() });
                }
                None if is_repeat => return Ok(Outcome::default()),
                None => {}
            }
        }
        self.current.clear();
        self.time = self.time.next(self.clock_ms);
        let mut outcome = match self.decide(mutation) {
            Ok(cells) => {
                self.keep_current(&mutation.row);
                Outcome { cells, ..Outcome::default() }
            }
            Err(Failure::Refused(verdict, reason)) => Outcome { verdict: verdict.into(), reason, ..Outcome::default() },
            Err(Failure::Store(error)) => return Err(error),
        };
        outcome.stamp = self.time.0;
        let is_refused = matches!(outcome.verdict(), Verdict::NoSuchFamily | Verdict::Invalid);
        // A job that has been mended must be able to replay what was refused.
        let source = mutation.source.as_ref().filter(|_| !is_refused);
        if let Some(source) = source {
            outcome.has_source = true;
            self.resume_points.entry(&source.name).and_modify(|point| *point = source.resume.max(*point));
        }
        // Nobody asks what became of an event.
        if (is_refused && self.rank == 0) || is_named || mutation.is_command() {
            self.outcomes.insert(keys::outcome(mutation, source), outcome.clone());
        }
        Ok(outcome)
    }

    /// Whether its own job has said that it was acknowledged.
    fn is_replayed(&mut self, mutation: &'a Mutation) -> Result<bool, Error> {
        let Some(source) = &mutation.source else { return Ok(false) };
        let point = match self.resume_points.entry(&source.name) {
            Slot::Occupied(known) => *known.get(),
            Slot::Vacant(slot) => *slot.insert(read_resume_point(self.db, &source.name)?),
        };
        Ok(source.offset < point)
    }

    fn earlier_outcome(&self, key: Vec<u8>) -> Result<Option<Outcome>, Error> {
        let outcome = match self.outcomes.get(&key) {
            Some(outcome) => Some(outcome.clone()),
            None => self.db.get_pinned(key)?.map(|value| Outcome::decode(&*value)).transpose()?,
        };
        Ok(outcome.filter(|outcome| !has_lapsed(outcome, self.time)))
    }

    /// Fills `current`, and returns the results of increments and appends.
    fn decide(&mut self, mutation: &'a Mutation) -> Result<Vec<Edit>, Failure> {
        mutation.check().map_err(invalid)?;
        let row = &mutation.row[..];
        // A put must not fall behind the cell that its condition looked at.
        let mut floor = 0;
        if let Some(condition) = &mutation.condition {
            let found = self.newest(self.family(condition.family)?, row, &condition.qualifier, condition.time)?;
            if !condition.holds(found.map(|entry| entry.value)) {
                return Err(Failure::Refused(Verdict::ConditionFailed, String::new()));
            }
            floor = found.map_or(0, |entry| entry.timestamp);
        }
        let mut results = Vec::new();
        for (index, step) in mutation.steps.iter().enumerate() {
            if index > 0 {
                self.time = self.time.next(self.clock_ms);
            }
            for edit in &step.edits {
                if (edit.kind(), edit.family) == (Kind::DeleteFamily, Edit::EVERY_FAMILY) {
                    for family in &self.layout.families {
                        self.current
                            .extend(self.resolve(family, row, step, edit, floor)?.map(|entry| (family.id, entry)));
                    }
                    continue;
                }
                let Some(entry) = self.resolve(self.family(edit.family)?, row, step, edit, floor)? else { continue };
                self.current.push((edit.family, entry));
                if edit.accumulates() && !step.quiet {
                    let (timestamp, value) = (Some(entry.timestamp), Bytes::copy_from_slice(entry.value));
                    results.push(Edit { kind: Kind::Put.into(), timestamp, value, ..edit.clone() });
                }
            }
        }
        Ok(results)
    }

    fn resolve(
        &self,
        family: &Family,
        row: &[u8],
        step: &Step,
        edit: &'a Edit,
        floor: i64,
    ) -> Result<Option<Entry<'a>>, Failure> {
        let now_ms = self.time.ms();
        let mut entry = Entry {
            kind: edit.kind(),
            stamp: self.time,
            timestamp: edit.timestamp.unwrap_or(now_ms.max(floor)),
            server_time: edit.timestamp.is_none(),
            ttl_ms: None,
            rank: self.rank,
            qualifier: &edit.qualifier,
            value: &[],
        };
        match entry.kind {
            Kind::Put => (entry.value, entry.ttl_ms) = (&edit.value, step.ttl_ms),
            Kind::DeleteFamily | Kind::DeleteFamilyVersion => entry.qualifier = &[],
            Kind::DeleteVersion if entry.server_time => match self.newest(family, row, entry.qualifier, None)? {
                Some(newest) => entry.timestamp = newest.timestamp,
                None => return Ok(None),
            },
            Kind::DeleteVersion | Kind::DeleteColumn => {}
            Kind::Increment | Kind::Append => {
                let old = self.newest(family, row, entry.qualifier, step.time)?;
                entry.value = self.accumulate(row, edit, old.map(|old| old.value))?;
                entry.ttl_ms = step.ttl_ms.or(old.and_then(|old| old.ttl_ms));
                entry.kind = Kind::Put;
                if let Some(old) = old {
                    // HBase always adds a millisecond, which drives a busy counter into the future, out of reach of a
                    // later put or delete. Within one millisecond the new value replaces the old one instead, unless
                    // the client minds timestamps enough to give one.
                    let is_ahead = old.timestamp > now_ms || (old.timestamp == now_ms && !entry.server_time);
                    entry.timestamp = if is_ahead { (old.timestamp + 1).min(i64::MAX - 1) } else { now_ms };
                    entry.server_time = true;
                }
            }
        }
        Ok(Some(entry))
    }

    fn accumulate(&self, row: &[u8], edit: &'a Edit, old: Option<&[u8]>) -> Result<&'a [u8], Failure> {
        let Some(old) = old else { return Ok(&edit.value) };
        if edit.kind() == Kind::Append {
            Edit::check_size(row, &edit.qualifier, old.len() + edit.value.len()).map_err(invalid)?;
            return Ok(self.arena.alloc_slice_copy(&[old, &edit.value].concat()));
        }
        let number = |bytes: &[u8]| {
            bytes.try_into().map(i64::from_be_bytes).map_err(|_| {
                let (column, length) = (printable(&edit.qualifier), bytes.len());
                invalid(format!("column '{column}' is not a long, it's {length} bytes wide"))
            })
        };
        Ok(self.arena.alloc_slice_copy(&number(old)?.wrapping_add(number(&edit.value)?).to_be_bytes()))
    }

    fn family(&self, id: u32) -> Result<&'a Family, Failure> {
        let missing = || {
            Failure::Refused(
                Verdict::NoSuchFamily,
                format!("the column family with id {id} has been deleted, or never was"),
            )
        };
        self.layout.family(id).ok_or_else(missing)
    }

    /// The newest live version of a column within `time`, drafts included. Its qualifier is left out.
    fn newest(
        &self,
        family: &Family,
        row: &[u8],
        qualifier: &[u8],
        time: Option<TimeRange>,
    ) -> Result<Option<Entry<'a>>, Error> {
        let stored = self.db.get_pinned_cf(&family.handle(self.db)?, keys::head(row))?;
        let mut head = Packed::decode(stored.as_deref())?;
        let finished = self.rows.get(&(family.id, row)).into_iter().flatten();
        let current = self.current.iter().filter(|(id, _)| *id == family.id).map(|(_, entry)| entry);
        let matters = |entry: &Entry<'_>| entry.column().is_none_or(|column| column == qualifier);
        head.entries.retain(matters);
        head.extend(finished.chain(current).copied().filter(matters));
        let mut newest = None;
        walk(&View::latest(self.db, Tier::Disk), family, row, &head, qualifier, |own| {
            if own[0].qualifier == qualifier {
                let mut replay = Replay::default();
                replay.run(own, head.split().0, &family.rules, self.time);
                let found = replay.versions(own).find(|entry| time.unwrap_or(TimeRange::ALL).contains(entry.timestamp));
                newest = found.map(|entry| Entry {
                    qualifier: &[],
                    value: self.arena.alloc_slice_copy(entry.value),
                    ..*entry
                });
            }
            Ok(Next::Family)
        })?;
        Ok(newest)
    }

    fn keep_current(&mut self, row: &'a [u8]) {
        for run in self.current.chunk_by(|one, other| one.0 == other.0) {
            let entries = self.rows.entry((run[0].0, row)).or_insert_with(|| Vec::with_capacity(run.len()));
            for (_, entry) in run {
                // A put that the next overwrites in the same millisecond leaves no trace. This keeps a counter short.
                let gist = |entry: &Entry<'a>| {
                    let Entry { kind, timestamp, server_time, ttl_ms, rank, qualifier, .. } = *entry;
                    (kind, timestamp, entry.stamp.ms(), server_time, ttl_ms, rank, qualifier)
                };
                entries.pop_if(|last| entry.kind == Kind::Put && gist(last) == gist(entry));
                entries.push(*entry);
            }
        }
    }

    /// Adds everything to `batch`, and returns the new shard time.
    pub(super) fn finish(self, batch: &mut WriteBatch, heat: &mut Heat) -> Result<Stamp, Error> {
        // In key order, since RocksDB inserts near its last place faster.
        let mut rows: Vec<_> = self.rows.into_iter().collect();
        rows.sort_unstable_by_key(|(key, _)| *key);
        for ((id, row), entries) in rows {
            let Some(family) = self.layout.family(id) else { continue };
            let last = entries.last().map_or(self.time, |entry| entry.stamp);
            let mut operand = Packed { last, spread: None, entries };
            operand.sort();
            if heat.is_due_after(id, row, &operand) {
                tidy(self.db, batch, family, row, &operand.entries, self.time)?;
            } else {
                batch.merge_cf(&family.handle(self.db)?, keys::head(row), operand.encode());
            }
        }
        for (key, outcome) in self.outcomes {
            batch.put(key, outcome.encode_to_vec());
        }
        for (source, point) in self.resume_points.into_iter().filter(|&(_, point)| point > 0) {
            batch.put(keys::resume(source), point.to_be_bytes());
        }
        Ok(self.time)
    }
}
