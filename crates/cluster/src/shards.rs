//! How shards begin, split, move and end.

use seiwal_model::refusal::Kind;
use seiwal_model::{Catalog, Move, Past, Refusal, Region, Shard, Table, limits, printable};

use crate::{placement, regions};

/// Gives each of a new table's shards an equal run of its regions.
pub(crate) fn deal(shards: &[Shard], regions: &[Region], born: u64) -> Result<Vec<Shard>, Refusal> {
    if !(1..=regions.len()).contains(&shards.len()) {
        return Err(Kind::Invalid.because(format!("{} regions cannot make {} shards", regions.len(), shards.len())));
    }
    let start = |index: usize| {
        regions.get(index * regions.len() / shards.len()).map(|region| region.start.clone()).unwrap_or_default()
    };
    let place =
        |(index, shard): (_, &Shard)| Shard { start: start(index), end: start(index + 1), born, ..shard.clone() };
    Ok(shards.iter().enumerate().map(place).collect())
}

/// Ends all shards of `table`. If it has a history, their partitions and checkpoints stay.
pub(crate) fn retire(catalog: &mut Catalog, mut table: Table) {
    table.shards.append(&mut table.parents);
    let unborn: Vec<_> = table.shards.iter_mut().flat_map(|shard| std::mem::take(&mut shard.children)).collect();
    catalog.retired.extend(unborn.iter().chain(&table.shards).map(|shard| shard.id));
    catalog.unswept.extend(unborn);
    match table.schema().history_ms() {
        Some(_) => catalog.past.push(Past { table: Some(table), retired_ms: 0 }),
        None => catalog.unswept.extend(table.shards),
    }
}

/// The shard's table, and its place there.
fn find(catalog: &mut Catalog, id: u64) -> Result<(&mut Table, usize), Refusal> {
    let mut tables = catalog.tables.values_mut();
    let found = tables.find_map(|table| table.shards.iter().position(|shard| shard.id == id).map(|at| (table, at)));
    found.ok_or_else(|| Kind::Busy.because(format!("the shard {id:016x} has been split or removed")))
}

fn find_settled(catalog: &mut Catalog, id: u64) -> Result<(&mut Table, usize), Refusal> {
    let (table, at) = find(catalog, id)?;
    if table.is_splitting(&table.shards[at]) {
        return Err(Kind::Busy.because(format!("the shard {id:016x} is in the middle of a split")));
    }
    Ok((table, at))
}

pub(crate) fn begin_split(catalog: &mut Catalog, order: &Shard) -> Result<(), Refusal> {
    let (table, at) = find_settled(catalog, order.id)?;
    let (parent, is_logged) = (&table.shards[at], table.schema().allows_logged());
    let rows = parent.rows();
    let [left, right] = &order.children[..] else { return Err(Kind::Invalid.because("a split makes two shards")) };
    if !rows.is_divided_by(&right.start) || right.start.len() > limits::ROW_KEY_BYTES {
        return Err(Kind::Invalid.because(format!("the shard cannot be split at '{}'", printable(&right.start))));
    }
    // A writer with an old map goes on appending to the parent's partition.
    if order.children.iter().any(|child| (child.partition == parent.partition) != is_logged) {
        return Err(Kind::Busy.because("the table has been altered meanwhile"));
    }
    let partition_rows = is_logged.then(|| parent.partition_rows());
    table.shards[at].children = vec![
        Shard { start: rows.start, end: right.start.clone(), partition_rows: partition_rows.clone(), ..left.clone() },
        Shard { end: rows.end, partition_rows, ..right.clone() },
    ];
    Ok(())
}

pub(crate) fn finish_split(catalog: &mut Catalog, id: u64) -> Result<(), Refusal> {
    let (clock, born) = (catalog.clock, catalog.version + 1);
    let (table, at) = find(catalog, id)?;
    let children = std::mem::take(&mut table.shards[at].children);
    let key = children.last().ok_or_else(|| Kind::Invalid.because("no split has begun"))?.start.clone();
    regions::start_at(table, key, clock);
    let parent = table.shards[at].clone();
    let bear = |child| Shard { parent: id, replicas: parent.replicas.clone(), born, ..child };
    table.shards.splice(at..=at, children.into_iter().map(bear));
    table.parents.push(parent);
    Ok(())
}

/// The first replica named is the one that has the rows.
pub(crate) fn adopt(catalog: &mut Catalog, heir: &Shard) -> Result<(), Refusal> {
    let born = catalog.version + 1;
    let (table, at) = find(catalog, heir.parent)?;
    let heir = Shard { born, ..heir.clone() };
    let old = std::mem::replace(&mut table.shards[at], heir);
    // With no replicas nobody runs it, but its files stay until the heir is safe.
    table.parents.push(Shard { replicas: Vec::new(), ..old });
    Ok(())
}

pub(crate) fn retire_parent(catalog: &mut Catalog, id: u64) -> Result<(), Refusal> {
    let table = catalog.tables.values_mut().find(|table| table.parents.iter().any(|parent| parent.id == id));
    let table = table.ok_or_else(|| Kind::Constraint.because(format!("the shard {id:016x} is no parent")))?;
    let shards = table.parents.extract_if(.., |parent| parent.id == id).collect();
    let part = Table { shards, schema: table.schema.clone(), next_family: table.next_family, ..Table::default() };
    retire(catalog, part);
    placement::balance(catalog);
    Ok(())
}

/// The node becomes the first replica. If it held none, it takes the place of the one that was first.
pub(crate) fn move_to(catalog: &mut Catalog, order: &Move) -> Result<(), Refusal> {
    let zone = find(catalog, order.shard)?.0.zone().clone();
    let up: Vec<_> = catalog.up_members_in(&zone).collect();
    let (table, at) = find_settled(catalog, order.shard)?;
    let replicas = &mut table.shards[at].replicas;
    let is_wanted = |node: &u64| if order.node == 0 { Some(node) != replicas.first() } else { *node == order.node };
    let node = replicas.iter().chain(&up).copied().find(|node| is_wanted(node) && up.contains(node));
    let node = node.ok_or_else(|| {
        Kind::Constraint.because(format!("there is no such node to move the shard to, given its placement ({zone})"))
    })?;
    if !replicas.is_empty() {
        replicas.remove(replicas.iter().position(|&other| other == node).unwrap_or(0));
    }
    replicas.insert(0, node);
    Ok(())
}
