//! Finds out from the first cluster what a write did there, as plain puts and deletes with timestamps.

use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Kind, Value};
use tokio::time::Instant;

use super::{deletes_newest, is_latest, now_ms, stamp};
use crate::mutation::{COLUMN, VERSION};
use crate::{Cell, Get, Mutation, Result, Row, Select, Table};

/// Whether a delete's marker reaches a cell, timestamps aside.
fn reaches(family: &[u8], marker: &Value, cell: &Cell) -> bool {
    cell.family == family
        && (![VERSION, COLUMN].contains(&marker.delete_scope()) || cell.qualifier == marker.qualifier())
}

impl Table {
    /// Reads the cells that `write` touches: all their versions if it deletes, and otherwise the newest.
    async fn read_touched(&self, write: &Mutation, deadline: Instant) -> Result<Row> {
        let deletes = || write.parts.iter().filter(|part| part.kind() == Kind::Delete);
        let mut select = Select::new().versions(if deletes().next().is_some() { u32::MAX } else { 1 });
        for part in write.parts.iter().filter(|_| !deletes().any(|part| part.families.is_empty())) {
            for (family, value) in
                part.families.iter().flat_map(|family| family.values.iter().map(|value| (&family.name, value)))
            {
                let is_whole = part.kind() == Kind::Delete && ![VERSION, COLUMN].contains(&value.delete_scope());
                select = if is_whole { select.family(family) } else { select.column(family, value.qualifier()) };
            }
        }
        Ok(self.parts[0].get(vec![Get::new(write.row()).select(select).0], deadline).await.remove(0)?.row)
    }

    /// Gives each delete of a column's newest version that version's timestamp.
    pub(super) async fn name_newest_versions(&self, write: &mut Mutation, deadline: Instant) -> Result<()> {
        let mut places = Vec::new();
        for (at, part) in write.parts.iter().enumerate() {
            for (within, family) in part.families.iter().enumerate() {
                let found = family.values.iter().enumerate().filter(|(_, value)| deletes_newest(part, value));
                places.extend(found.map(|(index, _)| (at, within, index)));
            }
        }
        let mut cells = if places.is_empty() { Vec::new() } else { self.read_touched(write, deadline).await?.cells };
        for (at, within, index) in places {
            let family = &mut write.parts[at].families[within];
            let newest = cells.iter().position(|cell| reaches(&family.name, &family.values[index], cell));
            // There is no version at all, so none has the timestamp 0.
            family.values[index].timestamp = Some(newest.map_or(0, |newest| cells.remove(newest).timestamp as u64));
        }
        Ok(())
    }

    /// For a command that has been applied. `None` if nothing is left of what it wrote.
    pub(super) async fn effect_of(&self, write: Mutation, deadline: Instant) -> Result<Option<Mutation>> {
        let (clock, applied_by) = (&self.client.shared.clock, now_ms());
        if !write.conditions.is_empty() {
            // Whatever the read then misses has a later timestamp.
            clock.await_time(applied_by + 1).await;
        }
        let row = self.read_touched(&write, deadline).await?;
        let mut parts = Vec::new();
        for mut part in write.parts {
            if part.kind() == Kind::Delete {
                // It must spare what has been written since.
                let up_to = |reached: &mut dyn Iterator<Item = &Cell>| {
                    reached.map(|cell| cell.timestamp - 1).fold(applied_by, i64::min).max(0)
                };
                for family in part.families.iter_mut().filter(|_| is_latest(part.timestamp)) {
                    for marker in family.values.iter_mut().filter(|marker| is_latest(marker.timestamp)) {
                        let mut reached = row.cells.iter().filter(|cell| reaches(&family.name, marker, cell));
                        marker.timestamp = Some(up_to(&mut reached) as u64);
                    }
                }
                stamp(&mut part, up_to(&mut row.cells.iter()));
                clock.observe(part.row(), applied_by);
                parts.push(part);
                continue;
            }
            let mut put = pb::Mutation { row: part.row.clone(), kind: Some(Kind::Put.into()), ..Default::default() };
            put.attributes = part.attributes.iter().filter(|attribute| attribute.name == "_ttl").cloned().collect();
            for (family, value) in
                part.families.iter().flat_map(|family| family.values.iter().map(|value| (&family.name, value)))
            {
                let timestamp = value.timestamp.or(part.timestamp);
                if part.kind() == Kind::Put && !is_latest(timestamp) {
                    put.add(family, Value { timestamp, ..value.clone() });
                } else if let Some(cell) =
                    row.cells.iter().find(|cell| cell.family == family && cell.qualifier == value.qualifier())
                {
                    clock.observe(part.row(), cell.timestamp);
                    put.add(
                        family,
                        Value {
                            value: Some(cell.value.clone()),
                            timestamp: Some(cell.timestamp as u64),
                            ..value.clone()
                        },
                    );
                }
            }
            parts.extend(Some(put).filter(|put| !put.families.is_empty()));
        }
        Ok((!parts.is_empty()).then(|| Mutation::raw(parts, None, None)))
    }
}
