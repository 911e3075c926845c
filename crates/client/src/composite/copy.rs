//! Finds out from the first cluster what a write did there, as plain puts and deletes with timestamps.

use seiwal_wire::pb;
use seiwal_wire::pb::mutation::{Kind, Value};
use tokio::time::Instant;

use super::{is_latest, now_ms, stamp};
use crate::mutation::{COLUMN, VERSION};
use crate::{Get, Mutation, Result, Row, Select, Table};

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

    /// Gives a timestamp to each delete that has none, so that every cluster gets the same marker: that of the version
    /// it means, or else one that covers all that the first cluster has.
    pub(super) async fn stamp_deletes(&self, write: &mut Mutation, deadline: Instant) -> Result<()> {
        if !write.parts.iter().any(|part| part.kind() == Kind::Delete) {
            return Ok(());
        }
        let (clock, row) = (&self.client.shared.clock, write.row().clone());
        let mut cells = self.read_touched(write, deadline).await?.cells;
        cells.iter().for_each(|cell| clock.observe(&row, cell.timestamp));
        let timestamp = clock.next(&row);
        for part in write.parts.iter_mut().filter(|part| part.kind() == Kind::Delete) {
            for family in part.families.iter_mut().filter(|_| is_latest(part.timestamp)) {
                for marker in
                    family.values.iter_mut().filter(|one| one.delete_scope() == VERSION && is_latest(one.timestamp))
                {
                    let newest = cells
                        .iter()
                        .position(|cell| cell.family == family.name && cell.qualifier == marker.qualifier());
                    // There is no version at all, so none has the timestamp 0.
                    marker.timestamp = Some(newest.map_or(0, |newest| cells.remove(newest).timestamp as u64));
                }
            }
            stamp(part, timestamp);
        }
        // The marker must not hide what the server stamps next, even in this write.
        clock.await_time(timestamp + 1).await;
        Ok(())
    }

    /// For a command that has been applied. `None` if nothing is left of what it wrote.
    pub(super) async fn effect_of(&self, write: Mutation, deadline: Instant) -> Result<Option<Mutation>> {
        let clock = &self.client.shared.clock;
        if !write.conditions.is_empty() {
            // A write that the read misses then has a later timestamp.
            clock.await_time(now_ms() + 1).await;
        }
        let (row, mut parts) = (self.read_touched(&write, deadline).await?, Vec::new());
        for part in write.parts {
            if part.kind() == Kind::Delete {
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
        // A busy counter would otherwise run ahead of the clock.
        clock.await_time(row.cells.iter().map(|cell| cell.timestamp).max().unwrap_or(0)).await;
        Ok((!parts.is_empty()).then(|| Mutation::raw(parts, None, None)))
    }
}
