//! Ways around the catalog's messages.

use std::fmt;

use crate::refusal::Kind;
use crate::{Catalog, Liveness, Member, Past, Refusal, Rows, Schema, Shard, Table, Zone};

static ANYWHERE: Zone = Zone { sites: Vec::new(), is_automatic: false };

impl Catalog {
    /// Every shard that serves rows, with its table.
    pub fn shards(&self) -> impl Iterator<Item = (&Table, &Shard)> {
        self.tables.values().flat_map(|table| table.shards.iter().map(move |shard| (table, shard)))
    }

    /// Those, their parents, and the children that a split has named.
    pub fn shards_with_partitions(&self) -> impl Iterator<Item = &Shard> {
        let shards = self.tables.values().flat_map(|table| table.shards.iter().chain(&table.parents));
        shards.flat_map(|shard| shard.children.iter().chain([shard]))
    }

    /// Those of the [up members](Self::up_members) that are in a zone.
    pub fn up_members_in(&self, zone: &Zone) -> impl Iterator<Item = u64> {
        self.up_members().filter(|node| zone.admits(&self.members[node].site))
    }

    /// The ids of the members that are not marked down.
    pub fn up_members(&self) -> impl Iterator<Item = u64> {
        self.members.iter().filter(|(_, member)| !member.is_down).map(|(&id, _)| id)
    }
}

impl Table {
    pub fn schema(&self) -> &Schema {
        static NONE: Schema = Schema {
            table: 0,
            version: 0,
            name: None,
            families: Vec::new(),
            settings: None,
            linkage: None,
            feeds: Vec::new(),
        };
        self.schema.as_ref().unwrap_or(&NONE)
    }

    /// That of all its shards.
    pub fn zone(&self) -> &Zone {
        self.shards.first().map_or(&ANYWHERE, Shard::zone)
    }

    pub fn shard_at(&self, row: &[u8]) -> Option<&Shard> {
        self.shards[..self.shards.partition_point(|shard| *shard.start <= *row)].last()
    }

    /// Whether the shard's split has begun, or it still needs its parent.
    pub fn is_splitting(&self, shard: &Shard) -> bool {
        !shard.children.is_empty() || self.parents.iter().any(|parent| parent.id == shard.parent)
    }
}

impl Past {
    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.table.iter().flat_map(|table| &table.shards)
    }

    /// Whether the table's history no longer reaches back to them.
    pub fn has_run_out(&self, now_ms: u64) -> bool {
        let history_ms = self.table.as_ref().and_then(|table| table.schema().history_ms());
        self.retired_ms + history_ms.unwrap_or(0) <= now_ms
    }
}

impl Shard {
    /// The parent of a shard that started from a snapshot's files.
    pub const RESTORED: u64 = u64::MAX;

    pub fn zone(&self) -> &Zone {
        self.zone.as_ref().unwrap_or(&ANYWHERE)
    }

    pub fn rows(&self) -> Rows {
        Rows { start: self.start.clone(), end: self.end.clone() }
    }

    /// The rows of all shards that use its partition.
    pub fn partition_rows(&self) -> Rows {
        self.partition_rows.clone().unwrap_or_else(|| self.rows())
    }
}

impl Rows {
    pub fn contains(&self, row: &[u8]) -> bool {
        crate::is_within(row, &self.start, &self.end)
    }

    /// The rows that both have, if there are any.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let start = (&self.start).max(&other.start).clone();
        let end = [&self.end, &other.end].into_iter().filter(|end| !end.is_empty()).min().cloned().unwrap_or_default();
        (end.is_empty() || start < end).then_some(Self { start, end })
    }

    /// Just this one.
    pub fn of(row: &[u8]) -> Self {
        Self { start: row.to_vec().into(), end: [row, &[0]].concat().into() }
    }

    /// Whether a split at `row` leaves a range on either side.
    pub fn is_divided_by(&self, row: &[u8]) -> bool {
        *self.start != *row && self.contains(row)
    }
}

impl Member {
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl Liveness {
    /// Whether the node answers.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Live | Self::Leaving)
    }
}

impl Kind {
    pub fn because(self, text: impl ToString) -> Refusal {
        Refusal { kind: self.into(), text: text.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
