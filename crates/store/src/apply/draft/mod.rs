//! Decides the mutations of one batch, each seeing those before it, and turns them into entries.

mod reads;

use std::collections::hash_map::Entry as Slot;

use bumpalo::Bump;
use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use seiwal_model::edit::Kind;
use seiwal_model::linkage::term;
use seiwal_model::outcome::Verdict;
use seiwal_model::{
    Edit, FeedEntry, Mutation, Outcome, Retry, RowChange, ShardState, Stamp, Step, TimeRange, printable,
};

use super::Staged;
use super::drafted::Drafted;
use crate::layout::{Family, Layout};
use crate::packed::{Entry, is_same};
use crate::read::{Tier, View};
use crate::store::read_resume_point;
use crate::tidy::{Heat, Horizon};
use crate::{Db, Error, deltas, feed, keys};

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
    pub(super) view: View<'a>,
    pub(super) layout: &'a Layout,
    /// Holds the values that are read or computed.
    arena: &'a Bump,
    pub(super) time: Stamp,
    clock_ms: u64,
    /// By family id and row.
    rows: HashMap<(u32, &'a [u8]), Drafted<'a>>,
    /// The entries of the mutation in hand, with their family ids.
    current: Vec<(u32, Entry<'a>)>,
    outcomes: HashMap<Vec<u8>, Outcome>,
    /// Where each source that the batch has named can resume.
    resume_points: HashMap<&'a [u8], u64>,
    /// For the entries that follow.
    pub(super) rank: u32,
    /// Whether a standby refuses the mutations. It cannot refuse those that the log has acknowledged.
    pub(super) is_fenced: bool,
    /// Whether a feed or a watcher reads the changes.
    is_fed: bool,
    pub(super) retries: Vec<Retry>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(db: &'a Db, layout: &'a Layout, arena: &'a Bump, state: &ShardState, clock_ms: u64) -> Self {
        let (rows, outcomes, resume_points) = Default::default();
        Self {
            view: View::latest(db, Tier::Disk),
            layout,
            arena,
            time: Stamp(state.time),
            clock_ms,
            rows,
            current: Vec::new(),
            outcomes,
            resume_points,
            rank: 0,
            is_fenced: false,
            is_fed: state.feed.as_ref().is_some_and(|feed| !feed.holds.is_empty()),
            retries: Vec::new(),
        }
    }

    pub(super) fn expect_rows(&mut self, count: usize) {
        self.rows.reserve(count);
    }

    /// `is_repeat` says that its writer and sequence number have been seen before.
    pub(super) fn apply(&mut self, mutation: &'a Mutation, is_repeat: bool) -> Result<Outcome, Error> {
        let is_named = mutation.nonce.is_some() || mutation.source.is_some();
        if is_repeat || is_named {
            let mut earlier =
                self.earlier_outcome(keys::outcome(mutation, mutation.source.as_ref(), mutation.nonce))?;
            // A refusal is kept under less than all of the mutation's names.
            for nonce in [mutation.nonce, None].into_iter().filter(|_| is_repeat && is_named) {
                earlier = earlier.or(self.earlier_outcome(keys::outcome(mutation, None, nonce))?);
            }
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
                self.keep_current(mutation);
                Outcome { cells, ..Outcome::default() }
            }
            Err(Failure::Refused(verdict, reason)) => Outcome { verdict: verdict.into(), reason, ..Outcome::default() },
            Err(Failure::Store(error)) => return Err(error),
        };
        outcome.stamp = self.time.0;
        let is_refused = !matches!(outcome.verdict(), Verdict::Applied | Verdict::ConditionFailed);
        // Once this cluster is the home, a retry must be decided here.
        let nonce = mutation.nonce.filter(|_| !matches!(outcome.verdict(), Verdict::Standby | Verdict::NotHome));
        // A job that has been mended must be able to replay what was refused.
        let source = mutation.source.as_ref().filter(|_| !is_refused);
        if let Some(source) = source {
            outcome.has_source = true;
            self.resume_points.entry(&source.name).and_modify(|point| *point = source.resume.max(*point));
        }
        // Nobody asks what became of an event.
        if (is_refused && self.rank == 0) || is_named || mutation.is_command() {
            self.outcomes.insert(keys::outcome(mutation, source, nonce), outcome.clone());
        }
        Ok(outcome)
    }

    /// Whether its own job has said that it was acknowledged.
    fn is_replayed(&mut self, mutation: &'a Mutation) -> Result<bool, Error> {
        let Some(source) = &mutation.source else { return Ok(false) };
        let point = match self.resume_points.entry(&source.name) {
            Slot::Occupied(known) => *known.get(),
            Slot::Vacant(slot) => *slot.insert(read_resume_point(&self.view, &source.name)?),
        };
        Ok(source.offset < point)
    }

    fn earlier_outcome(&self, key: Vec<u8>) -> Result<Option<Outcome>, Error> {
        let outcome = match self.outcomes.get(&key) {
            Some(outcome) => Some(outcome.clone()),
            None => self
                .view
                .db
                .get_pinned_opt(key, &self.view.options())?
                .map(|value| Outcome::decode(&*value))
                .transpose()?,
        };
        Ok(outcome.filter(|outcome| !has_lapsed(outcome, self.time)))
    }

    /// Fills `current`, and returns the results of increments and appends.
    fn decide(&mut self, mutation: &'a Mutation) -> Result<Vec<Edit>, Failure> {
        mutation.check().map_err(invalid)?;
        match self.layout.linkage().filter(|_| self.is_fenced) {
            Some(linkage) if !linkage.takes_writes() => {
                return Err(Failure::Refused(Verdict::Standby, String::new()));
            }
            Some(linkage) if mutation.condition.is_some() && !linkage.decides_conditions() => {
                return Err(Failure::Refused(Verdict::NotHome, String::new()));
            }
            _ => {}
        }
        let row = &mutation.row[..];
        // A put must not fall behind the cell that its condition looked at.
        let floor = mutation.condition.as_ref().map_or(Ok(Some(0)), |condition| self.test(row, condition))?;
        let floor = floor.ok_or(Failure::Refused(Verdict::ConditionFailed, String::new()))?;
        let mut results = Vec::new();
        for (index, step) in mutation.steps.iter().enumerate() {
            if index > 0 {
                self.time = self.time.next(self.clock_ms);
            }
            for edit in &step.edits {
                if (edit.kind(), edit.family) == (Kind::DeleteFamily, Edit::EVERY_FAMILY) {
                    for family in &self.layout.families {
                        self.current
                            .extend(self.resolve(family, row, step, edit, floor)?.map(|(entry, _)| (family.id, entry)));
                    }
                    continue;
                }
                let Some((stored, entry)) = self.resolve(self.family(edit.family)?, row, step, edit, floor)? else {
                    continue;
                };
                self.current.push((edit.family, stored));
                if edit.accumulates() && !step.quiet {
                    let (timestamp, value) = (Some(entry.timestamp), Bytes::copy_from_slice(entry.value));
                    results.push(Edit { kind: Kind::Put.into(), timestamp, value, ..edit.clone() });
                }
            }
        }
        Ok(results)
    }

    /// The entry to store, and the put or marker that it amounts to now.
    fn resolve(
        &self,
        family: &Family,
        row: &[u8],
        step: &Step,
        edit: &'a Edit,
        floor: i64,
    ) -> Result<Option<(Entry<'a>, Entry<'a>)>, Failure> {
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
                (entry.value, entry.ttl_ms) = (&edit.value, step.ttl_ms);
                let value = self.accumulate(row, edit, old.map(|old| old.value))?;
                let put = Entry { value, ..deltas::as_put(&entry, old.as_ref()) };
                // A replay builds on the newest version, so one that a time range has passed over makes it a plain put.
                let is_delta = self.layout.linkage().is_some()
                    && (step.time.is_none_or(|time| time == TimeRange::ALL)
                        || old == self.newest(family, row, entry.qualifier, None)?);
                return Ok(Some((if is_delta { entry } else { put }, put)));
            }
        }
        Ok(Some((entry, entry)))
    }

    fn accumulate(&self, row: &[u8], edit: &'a Edit, old: Option<&[u8]>) -> Result<&'a [u8], Failure> {
        let Some(old) = old else { return Ok(&edit.value) };
        if edit.kind() == Kind::Append {
            Edit::check_size(row, &edit.qualifier, old.len() + edit.value.len()).map_err(invalid)?;
            return Ok(self.arena.alloc_slice_copy(&[old, &edit.value].concat()));
        }
        let misfit =
            || invalid(format!("column '{}' is not a long, it's {} bytes wide", printable(&edit.qualifier), old.len()));
        Ok(self.arena.alloc(deltas::sum(old, &edit.value).ok_or_else(misfit)?))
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

    fn keep_current(&mut self, mutation: &'a Mutation) {
        let is_alone = self.layout.linkage().is_none() && !self.is_fed;
        for run in self.current.chunk_by(|one, other| one.0 == other.0) {
            let drafted = self.rows.entry((run[0].0, &mutation.row)).or_default();
            drafted.is_conditional |= mutation.condition.is_some();
            drafted.own.reserve(run.len());
            for (_, entry) in run {
                // A put that the next overwrites in the same millisecond leaves no trace. This keeps a counter short.
                let gist = |entry: &Entry<'a>| {
                    let Entry { kind, timestamp, server_time, ttl_ms, rank, .. } = *entry;
                    (kind, timestamp, entry.stamp.ms(), server_time, ttl_ms, rank)
                };
                let is_twin = |last: &Entry<'a>| is_same(last.qualifier, entry.qualifier) && gist(last) == gist(entry);
                drafted.own.pop_if(|last| is_alone && entry.kind == Kind::Put && is_twin(last));
                drafted.own.push(*entry);
            }
        }
    }

    /// Moves shard time on, and past `stamp`.
    pub(super) fn advance(&mut self, stamp: Stamp) {
        self.time = self.time.next(self.clock_ms).past(stamp);
    }

    /// Takes another cluster's entries, of which none is later than `newest`. The batch's own mutations do not see them.
    pub(super) fn import(&mut self, change: &'a RowChange, entries: Vec<Entry<'a>>, newest: Stamp) {
        self.time = if newest < self.time { self.time } else { self.time.past(newest) };
        let imported = &mut self.rows.entry((change.family, &change.row)).or_default().imported;
        if imported.is_empty() { *imported = entries } else { imported.extend(entries) }
    }

    /// Puts `entries` in place of all that is stored for the row and family up to `stamp`.
    pub(super) fn replace(&mut self, change: &'a RowChange, entries: Vec<Entry<'a>>, stamp: Stamp) {
        self.advance(stamp);
        self.retries.push(Retry { feed: 0, row: change.row.clone(), is_expiry: false });
        self.rows.entry((change.family, &change.row)).or_default().repair = Some((stamp, entries));
    }

    /// Stages everything, with the new shard time.
    pub(super) fn finish(self, staged: &mut Staged, heat: &mut Heat) -> Result<(), Error> {
        let Staged { state, batch, .. } = staged;
        state.time = self.time.0;
        let at = Horizon::new(state.time, state.stable);
        let term = self.layout.linkage().map_or(0, |linkage| term(linkage.version));
        let mut entry =
            FeedEntry { retries: if self.is_fed { self.retries } else { Vec::new() }, ..FeedEntry::default() };
        // In key order, since RocksDB inserts near its last place faster.
        let mut rows: Vec<_> = self.rows.into_iter().collect();
        rows.sort_unstable_by_key(|(key, _)| *key);
        for ((id, row), drafted) in rows {
            let Some(family) = self.layout.family(id) else { continue };
            if state.feed.is_some() {
                entry.changes.extend(drafted.change(id, row, term));
            }
            if self.is_fed {
                entry.imports.extend(drafted.import(id, row));
            }
            drafted.write(&self.view, batch, family, row, at, heat)?;
        }
        if let Some(link) = state.link.as_mut().filter(|_| !entry.changes.is_empty()) {
            (link.written, link.changed) = (state.time, state.time);
        }
        if let Some(feed) = state.feed.as_mut().filter(|_| entry != FeedEntry::default()) {
            if let Some(cursor) = state.cursor.as_ref().filter(|_| self.is_fed) {
                (entry.incarnation, entry.position) = (cursor.incarnation.clone(), cursor.position);
                entry.heard = state.link.as_ref().map(|link| link.heard.clone()).unwrap_or_default();
            }
            feed::add(batch, feed, state.time, entry);
        }
        for (key, outcome) in self.outcomes {
            batch.put(key, outcome.encode_to_vec());
        }
        for (source, point) in self.resume_points.into_iter().filter(|&(_, point)| point > 0) {
            batch.put(keys::resume(source), point.to_be_bytes());
        }
        Ok(())
    }
}
