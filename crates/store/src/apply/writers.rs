//! Remembers which sequence numbers of each writer have been applied, so that none is applied twice.

use foldhash::HashMap;
use prost::Message;
use rocksdb::WriteBatch;
use seiwal_model::{Stamp, Writer};

use crate::{Db, Error, keys};

const DAY_MS: i64 = 24 * 3600 * 1000;
/// A silent writer is remembered for this long, which is far longer than any resends.
const MEMORY_MS: i64 = 7 * DAY_MS;

pub(super) struct Writers(HashMap<u64, Writer>);

/// The writers that one record changes; `None` for those that it forgets.
#[derive(Default)]
pub(super) struct Touched(HashMap<u64, Option<Writer>>);

impl Writers {
    pub(super) fn load(db: &Db) -> Result<Self, Error> {
        let mut writers = HashMap::default();
        let mut iter = db.raw_iterator();
        iter.seek([keys::WRITER]);
        while let Some(([keys::WRITER, id @ ..], value)) = iter.item() {
            let id = id.try_into().map_err(|_| Error::Damaged("a writer's key is malformed".to_owned()))?;
            writers.insert(u64::from_be_bytes(id), Writer::decode(value)?);
            iter.next();
        }
        iter.status()?;
        Ok(Self(writers))
    }

    /// Notes a sequence number, and says whether it is new.
    pub(super) fn admit(&self, touched: &mut Touched, id: u64, sequence: u64) -> bool {
        let writer = touched.0.entry(id).or_insert_with(|| self.0.get(&id).cloned());
        insert(&mut writer.get_or_insert_default().ranges, sequence)
    }

    /// Adds the changes to `batch`, for a record that moves shard time from `before` to `now`.
    pub(super) fn stage(&self, touched: &mut Touched, batch: &mut WriteBatch, before: Stamp, now: Stamp) {
        if before.ms() / DAY_MS != now.ms() / DAY_MS {
            for (&id, _) in self.0.iter().filter(|(_, writer)| Stamp(writer.seen).ms() + MEMORY_MS < now.ms()) {
                touched.0.entry(id).or_insert(None);
            }
        }
        for (&id, writer) in &mut touched.0 {
            match writer {
                Some(writer) => {
                    writer.seen = now.0;
                    batch.put(keys::numbered(keys::WRITER, id), writer.encode_to_vec());
                }
                None => batch.delete(keys::numbered(keys::WRITER, id)),
            }
        }
    }

    pub(super) fn commit(&mut self, touched: Touched) {
        for (id, writer) in touched.0 {
            match writer {
                Some(writer) => self.0.insert(id, writer),
                None => self.0.remove(&id),
            };
        }
    }
}

/// Adds `number` to ascending pairs of first and last. Returns false if it was there.
fn insert(ranges: &mut Vec<u64>, number: u64) -> bool {
    let after = ranges.partition_point(|&bound| bound < number);
    if after % 2 == 1 || ranges.get(after) == Some(&number) {
        return false;
    }
    let joins_previous = after > 0 && ranges[after - 1] + 1 == number;
    let joins_next = ranges.get(after).is_some_and(|&first| first - 1 == number);
    match (joins_previous, joins_next) {
        (true, true) => drop(ranges.drain(after - 1..=after)),
        (true, false) => ranges[after - 1] = number,
        (false, true) => ranges[after] = number,
        (false, false) => drop(ranges.splice(after..after, [number, number])),
    }
    true
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn ranges_behave_as_a_set_and_close_up() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut ranges, mut set) = (Vec::new(), BTreeSet::new());
        while set.len() < 100 {
            let number = rng.u64(0..100);
            assert_eq!(super::insert(&mut ranges, number), set.insert(number));
        }
        assert_eq!(ranges, [0, 99]);
    }
}
