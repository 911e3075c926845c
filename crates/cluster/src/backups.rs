//! The catalog's part in snapshots and in a table's history.

use seiwal_model::refusal::Kind;
use seiwal_model::schema::{HISTORY, check_name};
use seiwal_model::{Catalog, Refusal, Region, RestoreTable, Schema, Shard, Snapshot, Table, TableName, printable};

use crate::catalog::{check_namespace, check_unreserved};
use crate::shards;

const MOST_SNAPSHOTS: usize = 10_000;

pub fn snapshot<'c>(catalog: &'c Catalog, name: &str) -> Result<&'c Snapshot, Refusal> {
    let missing = || Kind::SnapshotNotFound.because(format!("there is no snapshot '{}'", printable(name.as_bytes())));
    catalog.snapshots.get(name).ok_or_else(missing)
}

/// Whether a snapshot of this name could be added.
pub fn check_new(catalog: &Catalog, name: &str) -> Result<(), Refusal> {
    check_name(name, &['-', '.']).map_err(|text| Kind::Invalid.because(text))?;
    match catalog.snapshots.len() {
        _ if catalog.snapshots.contains_key(name) => {
            Err(Kind::SnapshotExists.because(format!("there is a snapshot '{name}' already")))
        }
        MOST_SNAPSHOTS.. => Err(Kind::Constraint.because(format!("there are {MOST_SNAPSHOTS} snapshots; delete some"))),
        _ => Ok(()),
    }
}

/// Whether a snapshot could be restored under this name. Returns the table that it would replace.
pub fn check_target<'c>(catalog: &'c Catalog, name: &TableName) -> Result<Option<&'c Table>, Refusal> {
    check_namespace(catalog, &name.namespace)?;
    check_unreserved(&name.namespace)?;
    check_name(&name.name, &['-', '.']).map_err(|text| Kind::Invalid.because(text))?;
    let Some(table) = catalog.tables.get(&name.full()) else { return Ok(None) };
    let schema = table.schema();
    if schema.linkage.is_some() || !schema.feeds.is_empty() || schema.mapping().is_some() {
        let text = format!("table {name} has a link, a feed or a topic; restore the snapshot under another name");
        return Err(Kind::Constraint.because(text));
    }
    if !table.disabled {
        let text = format!("table {name} would lose its rows; disable it first, or restore under another name");
        return Err(Kind::TableNotDisabled.because(text));
    }
    Ok(Some(table))
}

pub(crate) fn restore(catalog: &mut Catalog, order: &RestoreTable, version: u64) -> Result<(), Refusal> {
    let mut new = order.table.clone().unwrap_or_default();
    let name = new.schema().table_name();
    let old = check_target(catalog, &name)?;
    if old.map_or(0, |old| old.schema().table) != order.replaces {
        return Err(Kind::Constraint.because(format!("table {name} has been created or replaced meanwhile")));
    }
    new.schema().check().map_err(|text| Kind::Invalid.because(text))?;
    let id = old.iter().flat_map(|old| &old.regions).fold(catalog.clock, |id, region| id.max(region.id + 1));
    new.regions.iter_mut().for_each(|region| region.id = id);
    new.shards.iter_mut().for_each(|shard| shard.born = version);
    (new.disabled, new.schema) = (old.is_some(), Some(Schema { table: version, version, ..new.schema().clone() }));
    if let Some(old) = catalog.tables.insert(name.full(), new) {
        shards::retire(catalog, old);
    }
    Ok(())
}

/// Notes the time of the change that has just been made, in the shards that it began and ended. The catalog's own clock
/// would not do, since one wrong clock can leave it ahead for good.
pub(crate) fn date(catalog: &mut Catalog, clock_ms: u64) {
    let shards = catalog.tables.values_mut().flat_map(|table| &mut table.shards);
    shards.filter(|shard| shard.born == catalog.version).for_each(|shard| shard.since_ms = clock_ms);
    catalog.past.iter_mut().filter(|past| past.retired_ms == 0).for_each(|past| past.retired_ms = clock_ms);
}

pub(crate) fn forget(catalog: &mut Catalog, now_ms: u64) {
    let gone = catalog.past.extract_if(.., |past| past.has_run_out(now_ms));
    catalog.unswept.extend(gone.flat_map(|past| past.table).flat_map(|table| table.shards));
}

/// The table that had this name at a time, with the shards that it had then. Its `parents` are all its others.
pub fn table_at(catalog: &Catalog, name: &TableName, at_ms: u64) -> Result<Table, Refusal> {
    let past = catalog.past.iter().filter_map(|past| Some((past.table.as_ref()?, past.retired_ms)));
    let tables = past.chain(catalog.tables.get(&name.full()).map(|table| (table, u64::MAX)));
    let tables: Vec<_> = tables.filter(|(table, _)| table.schema().table_name() == *name).collect();
    let all = |table: &Table| table.shards.iter().chain(&table.parents).cloned().collect::<Vec<_>>();
    let served = |&&(table, retired_ms): &&(&Table, u64)| {
        at_ms < retired_ms && all(table).iter().any(|shard| shard.since_ms <= at_ms)
    };
    let unknown = || {
        let text = format!("there was no table {name} at that time, or its {HISTORY} does not reach back so far");
        Kind::Invalid.because(text)
    };
    let id = tables.iter().rfind(served).ok_or_else(unknown)?.0.schema().table;
    let same: Vec<_> = tables.iter().filter(|(table, _)| table.schema().table == id).collect();
    let begun = |&&(table, retired_ms): &&(&Table, u64)| {
        all(table).into_iter().filter(|shard| shard.since_ms <= at_ms).map(move |shard| (shard, at_ms < retired_ms))
    };
    let begun: Vec<_> = same.iter().flat_map(begun).collect();
    let serves = |(shard, is_kept): &(Shard, bool)| *is_kept && begun.iter().all(|(other, _)| other.parent != shard.id);
    let (shards, parents): (Vec<_>, Vec<_>) = begun.iter().cloned().partition(serves);
    let [mut shards, parents] = [shards, parents].map(|list| list.into_iter().map(|(one, _)| one).collect::<Vec<_>>());
    shards.sort_by(|one, other| one.start.cmp(&other.start));
    let is_whole = shards.first().is_some_and(|first| first.start.is_empty())
        && shards.last().is_some_and(|last| last.end.is_empty())
        && shards.array_windows().all(|[one, next]| one.end == next.start);
    let latest = same.last().filter(|_| is_whole).ok_or_else(unknown)?.0;
    let mut regions = latest.regions.clone();
    regions.extend(shards.iter().map(|shard| Region { start: shard.start.clone(), id: 0 }));
    regions.sort_by(|one, other| one.start.cmp(&other.start));
    regions.dedup_by(|one, other| one.start == other.start);
    Ok(Table { shards, parents, regions, ..latest.clone() })
}
