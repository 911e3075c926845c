//! What the log holds and where: the state that synced entries add up to.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use tokio::sync::Notify;

use super::format::{Entry, Location, PartitionId, partition_id};
use crate::contract::Extent;
use crate::{Error, Incarnation};

/// Stands for a record that recovery has yet to find. Segments count from 1.
const UNFOUND: Location = Location { segment: 0, len: 0, start: 0 };

/// A record and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stored {
    pub(super) id: PartitionId,
    pub(super) offset: u64,
    pub(super) location: Location,
}

#[derive(Default)]
pub(super) struct Index {
    partitions: HashMap<PartitionId, PartitionIndex>,
    names: HashMap<String, PartitionId>,
    /// The bytes of untrimmed records in each segment.
    live: BTreeMap<u32, u64>,
}

pub(super) struct PartitionIndex {
    pub(super) name: String,
    pub(super) incarnation: Incarnation,
    /// Wakes readers after each change.
    pub(super) changed: Arc<Notify>,
    first: u64,
    records: VecDeque<Location>,
}

impl PartitionIndex {
    pub(super) fn extent(&self) -> Extent<'_> {
        Extent { name: &self.name, kept: self.first..self.first + self.records.len() as u64 }
    }

    /// The records from `from` on, which must lie within the extent or at its end.
    pub(super) fn records(&self, from: u64) -> impl Iterator<Item = Stored> {
        let id = partition_id(self.incarnation);
        let locations = self.records.range((from - self.first) as usize..);
        locations.zip(from..).map(move |(&location, offset)| Stored { id, offset, location })
    }

    fn slot(&mut self, offset: u64) -> Option<&mut Location> {
        self.records.get_mut(offset.checked_sub(self.first)?.try_into().ok()?)
    }
}

impl Index {
    pub(super) fn get(&self, id: PartitionId, name: &str) -> Result<&PartitionIndex, Error> {
        self.partitions.get(&id).ok_or_else(|| Error::Missing(name.to_owned()))
    }

    pub(super) fn named(&self, name: &str) -> Result<&PartitionIndex, Error> {
        self.names.get(name).map(|id| &self.partitions[id]).ok_or_else(|| Error::Missing(name.to_owned()))
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = &PartitionIndex> {
        self.partitions.values()
    }

    /// Applies the log's next entry. `None` means that it contradicts the earlier ones.
    #[must_use]
    pub(super) fn apply(&mut self, entry: &Entry, location: Location) -> Option<()> {
        let live = &mut self.live;
        let mut release = |gone: Location| {
            live.entry(gone.segment).and_modify(|bytes| *bytes -= u64::from(gone.len));
        };
        match *entry {
            Entry::Partition { name, incarnation, ref kept } => {
                let id = partition_id(incarnation);
                let records = vec![UNFOUND; (kept.end - kept.start).try_into().ok()?].into();
                let (name, changed) = (name.to_owned(), Arc::default());
                let new_name = self.names.insert(name.clone(), id).is_none();
                let partition = PartitionIndex { name, incarnation, changed, first: kept.start, records };
                (self.partitions.insert(id, partition).is_none() && new_name).then_some(())?;
            }
            Entry::Record { id, offset, .. } => {
                let partition = self.partitions.get_mut(&id)?;
                if offset == partition.extent().kept.end {
                    partition.records.push_back(location);
                    partition.changed.notify_waiters();
                } else {
                    release(std::mem::replace(partition.slot(offset)?, location));
                }
                *self.live.entry(location.segment).or_default() += u64::from(location.len);
            }
            Entry::Trim { id, keep } => {
                let partition = self.partitions.get_mut(&id)?;
                partition.slot(keep)?;
                partition.records.drain(..(keep - partition.first) as usize).for_each(release);
                partition.records.shrink_to(partition.records.len() * 2);
                partition.first = keep;
            }
            Entry::Delete { id } => {
                let partition = self.partitions.remove(&id)?;
                self.names.remove(&partition.name);
                partition.records.into_iter().for_each(release);
                partition.changed.notify_waiters();
            }
        }
        Some(())
    }

    /// Takes note of a record in an older segment, if it is still kept and no newer copy is known.
    pub(super) fn found(&mut self, Stored { id, offset, location }: Stored) {
        if let Some(slot) = self.partitions.get_mut(&id).and_then(|partition| partition.slot(offset))
            && *slot == UNFOUND
        {
            *slot = location;
            *self.live.entry(location.segment).or_default() += u64::from(location.len);
        }
    }

    /// The partition and offset of a record that should be there, but was not found.
    pub(super) fn lost(&self) -> Option<(&str, u64)> {
        self.partitions().find_map(|partition| {
            let lost = partition.records(partition.first).find(|record| record.location == UNFOUND)?;
            Some((partition.name.as_str(), lost.offset))
        })
    }

    pub(super) fn add_segment(&mut self, segment: u32) {
        self.live.entry(segment).or_default();
    }

    pub(super) fn remove_segment(&mut self, segment: u32) {
        self.live.remove(&segment);
    }

    /// The segments, but for the newest, with fewer than `bytes` of untrimmed records. The emptiest comes last.
    pub(super) fn sparse_segments(&self, bytes: u64) -> Vec<u32> {
        let mut sparse: Vec<_> = self.live.iter().rev().skip(1).filter(|&(_, &live)| live < bytes).collect();
        sparse.sort_by_key(|&(_, &live)| std::cmp::Reverse(live));
        sparse.into_iter().map(|(&segment, _)| segment).collect()
    }

    /// The untrimmed records in a segment, in the order in which they lie there.
    pub(super) fn records_in(&self, segment: u32) -> Vec<Stored> {
        if self.live.get(&segment).is_none_or(|&bytes| bytes == 0) {
            return Vec::new();
        }
        let all = self.partitions().flat_map(|partition| partition.records(partition.first));
        let mut records: Vec<_> = all.filter(|record| record.location.segment == segment).collect();
        records.sort_unstable_by_key(|record| record.location.start);
        records
    }
}
