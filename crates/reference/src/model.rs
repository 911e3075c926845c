//! The reference: mutations applied to a map one at a time, in stamp order. It keeps every marker for ever, and shares
//! no logic with the store.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use bytes::Bytes;
use seiwal_model::edit::Kind;
use seiwal_model::outcome::Verdict;
use seiwal_model::query::{Query, RowRange};
use seiwal_model::rules::Keeping;
use seiwal_model::{Edit, Family, Mutation, Rules, Step, TimeRange};

/// Row, family, qualifier, timestamp and value.
pub type Cell = (Bytes, Bytes, Bytes, i64, Bytes);

#[derive(Clone)]
struct Version {
    timestamp: i64,
    value: Bytes,
    ttl_ms: Option<u64>,
}

#[derive(Clone)]
struct Marker {
    /// `None` for the whole family.
    qualifier: Option<Bytes>,
    timestamps: std::ops::RangeInclusive<i64>,
    server_time: bool,
    until_ms: i64,
    is_kept: bool,
}

/// One family of one row. Versions are newest first.
#[derive(Clone, Default)]
struct Slice {
    columns: BTreeMap<Bytes, Vec<Version>>,
    deleted: BTreeMap<Bytes, Vec<Version>>,
    markers: Vec<Marker>,
}

impl Marker {
    fn covers(&self, qualifier: &Bytes, timestamp: i64) -> bool {
        self.qualifier.as_ref().is_none_or(|own| own == qualifier) && self.timestamps.contains(&timestamp)
    }
}

impl Slice {
    /// A column's versions as a read of `time` finds them.
    fn versions(&self, qualifier: &Bytes, time: TimeRange, rules: Rules) -> Vec<Version> {
        let mut versions = self.columns.get(qualifier).cloned().unwrap_or_default();
        for old in self.deleted.get(qualifier).into_iter().flatten().filter(|_| time.to < i64::MAX) {
            let mut known = self.markers.iter().filter(|marker| marker.is_kept && *marker.timestamps.end() < time.to);
            if !known.any(|marker| marker.covers(qualifier, old.timestamp))
                && versions.iter().all(|live| live.timestamp != old.timestamp)
            {
                versions.push(old.clone());
            }
        }
        versions.retain(|version| time.contains(version.timestamp));
        versions.sort_by_key(|version| -version.timestamp);
        versions.truncate(rules.max_versions as usize);
        versions
    }
}

fn add(versions: &mut Vec<Version>, new: Version, rules: Rules) {
    versions.retain(|version| version.timestamp != new.timestamp);
    versions.push(new);
    versions.sort_by_key(|version| -version.timestamp);
    versions.truncate(rules.max_versions as usize);
}

#[derive(Clone, Default)]
pub struct Model {
    families: BTreeMap<u32, (Bytes, Rules)>,
    slices: BTreeMap<(Bytes, u32), Slice>,
    pub now_ms: i64,
}

fn expire(versions: &mut Vec<Version>, rules: Rules, now_ms: i64) {
    let mut rank = 0;
    versions.retain(|version| {
        rank += 1;
        rank <= rules.min_versions || rules.ttl_ms.is_none_or(|ttl| version.timestamp + ttl as i64 >= now_ms)
    });
}

impl Model {
    /// Lets time pass, through each moment at which a cell's own TTL ends.
    pub fn advance(&mut self, clock_ms: u64) {
        let (before, now) = (self.now_ms, self.now_ms.max(clock_ms as i64));
        self.now_ms = now;
        for ((_, family), slice) in &mut self.slices {
            let rules = self.families[family].1;
            let end = |version: &Version| version.ttl_ms.map_or(i64::MAX, |ttl| version.timestamp + ttl as i64);
            let of_deleted =
                if rules.keeping() == Keeping::Always { rules } else { Rules { min_versions: 0, ..rules } };
            for marker in slice.markers.iter_mut().filter(|_| of_deleted.min_versions == 0) {
                marker.is_kept &= rules.ttl_ms.is_none_or(|ttl| marker.timestamps.end() + ttl as i64 >= now);
            }
            let deleted = slice.deleted.values_mut().map(|versions| (versions, of_deleted));
            for (versions, rules) in slice.columns.values_mut().map(|versions| (versions, rules)).chain(deleted) {
                while let Some(first) = versions.iter().map(end).min().filter(|&first| first < now) {
                    let moment = first.max(before - 1);
                    expire(versions, rules, moment);
                    versions.retain(|version| end(version) > moment);
                }
                expire(versions, rules, now);
            }
        }
    }

    pub fn alter(&mut self, families: &[Family]) {
        self.families.retain(|id, _| families.iter().any(|family| family.id == *id));
        self.slices.retain(|(_, family), _| self.families.contains_key(family));
        families.iter().for_each(|family| self.set_rules(family, family.rules().expect("it has its defaults")));
    }

    pub fn set_rules(&mut self, family: &Family, rules: Rules) {
        self.families.insert(family.id, (family.name.clone(), rules));
        self.slices.retain(|(_, id), _| *id != family.id || !rules.empties);
        for (_, slice) in self.slices.iter_mut().filter(|((_, id), _)| *id == family.id) {
            if rules.keeping() == Keeping::Nothing {
                slice.deleted.clear();
                slice.markers.iter_mut().for_each(|marker| marker.is_kept = false);
            }
            let lists = slice.columns.values_mut().chain(slice.deleted.values_mut());
            lists.for_each(|versions| versions.truncate(rules.max_versions as usize));
        }
        self.advance(0);
    }

    /// Applies a mutation that some cluster has accepted. An edit that does not fit what is here by now is left out.
    pub fn merge(&mut self, mutation: &Mutation) {
        for step in &mutation.steps {
            for edit in &step.edits {
                let _ = self.edit(&mutation.row, step, edit, self.now_ms);
                self.advance(0);
            }
        }
    }

    fn newest(&self, row: &Bytes, family: u32, qualifier: &Bytes, time: Option<TimeRange>) -> Option<Version> {
        let (slice, rules) = (self.slices.get(&(row.clone(), family))?, self.families[&family].1);
        slice.versions(qualifier, time.unwrap_or(TimeRange::ALL), rules).into_iter().next()
    }

    /// Returns the verdict, and the results of increments and appends.
    pub fn apply(&mut self, mutation: &Mutation) -> (Verdict, Vec<Bytes>) {
        let backup = self.slices.clone();
        self.try_apply(mutation).map(|results| (Verdict::Applied, results)).unwrap_or_else(|verdict| {
            self.slices = backup;
            (verdict, Vec::new())
        })
    }

    fn try_apply(&mut self, mutation: &Mutation) -> Result<Vec<Bytes>, Verdict> {
        let mut default_time = self.now_ms;
        if let Some(condition) = &mutation.condition {
            self.families.get(&condition.family).ok_or(Verdict::NoSuchFamily)?;
            let found = self.newest(&mutation.row, condition.family, &condition.qualifier, condition.time);
            if !condition.holds(found.as_ref().map(|version| &version.value[..])) {
                return Err(Verdict::ConditionFailed);
            }
            default_time = default_time.max(found.map_or(0, |version| version.timestamp));
        }
        let mut results = Vec::new();
        for step in &mutation.steps {
            for edit in &step.edits {
                results.extend(self.edit(&mutation.row, step, edit, default_time)?);
                self.advance(0);
            }
        }
        Ok(results)
    }

    fn edit(&mut self, row: &Bytes, step: &Step, edit: &Edit, default_time: i64) -> Result<Option<Bytes>, Verdict> {
        let rules = self.families.get(&edit.family).ok_or(Verdict::NoSuchFamily)?.1;
        let (kind, now) = (edit.kind(), self.now_ms);
        let old = self.newest(row, edit.family, &edit.qualifier, step.time.filter(|_| edit.accumulates()));
        let slice = self.slices.entry((row.clone(), edit.family)).or_default();
        let mut server_time = edit.timestamp.is_none();
        let mut new = Version {
            timestamp: edit.timestamp.unwrap_or(default_time),
            value: edit.value.clone(),
            ttl_ms: step.ttl_ms,
        };
        match (kind, old) {
            (Kind::Increment | Kind::Append, Some(old)) => {
                let number = |bytes: &Bytes| bytes[..].try_into().map(i64::from_be_bytes).map_err(|_| Verdict::Invalid);
                new.value = match kind {
                    Kind::Append => [old.value, new.value].concat().into(),
                    _ => number(&old.value)?.wrapping_add(number(&new.value)?).to_be_bytes().to_vec().into(),
                };
                new.timestamp = if old.timestamp + i64::from(!server_time) > now { old.timestamp + 1 } else { now };
                (new.ttl_ms, server_time) = (new.ttl_ms.or(old.ttl_ms), true);
            }
            (Kind::DeleteVersion, Some(old)) if server_time => new.timestamp = old.timestamp,
            (Kind::DeleteVersion, None) if server_time => return Ok(None),
            _ => {}
        }
        if matches!(kind, Kind::Put | Kind::Increment | Kind::Append) {
            let is_active = |marker: &&Marker| now < marker.until_ms && !(marker.server_time && server_time);
            let mut hiding =
                slice.markers.iter().filter(is_active).filter(|one| one.covers(&edit.qualifier, new.timestamp));
            let live = slice.columns.entry(edit.qualifier.clone()).or_default();
            if hiding.clone().count() == 0 {
                add(live, new.clone(), rules);
            } else if hiding.any(|marker| marker.is_kept) {
                add(slice.deleted.entry(edit.qualifier.clone()).or_default(), new.clone(), rules);
            }
            return Ok(edit.accumulates().then_some(new.value));
        }
        let oldest = if matches!(kind, Kind::DeleteColumn | Kind::DeleteFamily) { 0 } else { new.timestamp };
        let marker = Marker {
            qualifier: matches!(kind, Kind::DeleteColumn | Kind::DeleteVersion).then(|| edit.qualifier.clone()),
            timestamps: oldest..=new.timestamp,
            server_time,
            until_ms: now + rules.delete_window_ms as i64,
            is_kept: rules.keeping() != Keeping::Nothing,
        };
        for (qualifier, versions) in &mut slice.columns {
            let covered = versions.extract_if(.., |version| marker.covers(qualifier, version.timestamp));
            for version in covered.filter(|_| marker.is_kept) {
                add(slice.deleted.entry(qualifier.clone()).or_default(), version, rules);
            }
        }
        slice.markers.push(marker);
        Ok(None)
    }

    pub fn read(&self, range: &RowRange, query: &Query) -> Vec<Cell> {
        let mut cells = Vec::new();
        for ((row, family), slice) in &self.slices {
            let (name, rules) = &self.families[family];
            let asked = query.columns.iter().find(|(family, _)| family == name).map(|(_, qualifiers)| qualifiers);
            if !(range.low.clone(), range.high.clone()).contains(row) || (asked.is_none() && !query.columns.is_empty())
            {
                continue;
            }
            for qualifier in slice.columns.keys() {
                if asked.is_none_or(|asked| asked.is_empty() || asked.contains(qualifier)) {
                    let found = slice.versions(qualifier, query.time, *rules).into_iter().take(query.max_versions);
                    cells.extend(
                        found.map(|one| {
                            (row.clone(), name.clone(), qualifier.clone(), one.timestamp, one.value.clone())
                        }),
                    );
                }
            }
        }
        cells.sort_by(|one, other| {
            let rows = if range.reversed { other.0.cmp(&one.0) } else { one.0.cmp(&other.0) };
            rows.then(one.1.cmp(&other.1))
        });
        cells
    }
}
