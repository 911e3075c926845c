//! What a mutation reads of its row: the stored entries, and those that the batch has drafted.

use bumpalo::Bump;
use bytes::Bytes;
use seiwal_model::filter::Filter;
use seiwal_model::query::{Next, Query};
use seiwal_model::row::Row;
use seiwal_model::{Condition, TimeRange};

use super::{Draft, Failure, invalid};
use crate::history::Replay;
use crate::layout::Family;
use crate::packed::{Entry, Packed, Wanted};
use crate::read::{Reader, walk};
use crate::{Error, keys};

impl<'a> Draft<'a> {
    /// If the condition holds, the timestamp of the cell that it went by, or else 0.
    pub(super) fn test(&self, row: &[u8], condition: &Condition) -> Result<Option<i64>, Failure> {
        let Some(filter) = &condition.filter else {
            let found = self.newest(self.family(condition.family)?, row, &condition.qualifier, condition.time)?;
            return Ok(condition
                .holds(found.map(|entry| entry.value))
                .then(|| found.map_or(0, |entry| entry.timestamp)));
        };
        let filter =
            seiwal_wire::filter::decode(Bytes::clone(filter), self.time.0).map_err(|error| invalid(error.text))?;
        let query = Query { filter: Some(filter), time: condition.time.unwrap_or(TimeRange::ALL), ..Query::default() };
        match self.get(row, query) {
            Ok(found) => Ok(found.cells().next().map(|cell| cell.timestamp)),
            Err(Error::Query(error)) => Err(invalid(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// It reads no further than it must to know the first cell.
    fn get(&self, key: &[u8], query: Query) -> Result<Row, Error> {
        let (mut matcher, mut row) = (self.layout.matcher(query)?, Row::new(key));
        if matcher.begin_row(key, false)? {
            let mut reader = Reader { view: self.view, now: self.time, replay: Replay::default() };
            let enough = if matcher.filter().is_some_and(Filter::judges_whole_rows) { usize::MAX } else { 0 };
            for (selected, family) in self.layout.families.iter().enumerate() {
                let from = matcher.begin_family(selected);
                let offer = |head: &Packed<'_>| reader.offer(family, head, &from, &mut matcher, &mut row, enough);
                let _ = self.with_head(family, key, |_| true, offer)?;
                if row.size() > enough {
                    break;
                }
            }
            matcher.end_row(&mut row);
        }
        Ok(row)
    }

    /// The newest live version of a column within `time`. Its qualifier is left out.
    pub(super) fn newest(
        &self,
        family: &Family,
        row: &[u8],
        qualifier: &[u8],
        time: Option<TimeRange>,
    ) -> Result<Option<Entry<'a>>, Error> {
        let (time, mut newest) = (time.unwrap_or(TimeRange::ALL), None);
        let matters = |entry: &Entry<'_>| entry.column().is_none_or(|column| column == qualifier);
        let wanted = if time.to == TimeRange::ALL.to { Wanted::Newest } else { Wanted::All };
        self.with_head(family, row, matters, |head| {
            walk(&self.view, family, row, head, qualifier, wanted, |found, own| {
                if found == qualifier {
                    let (mut replay, arena) = (Replay::default(), Bump::new());
                    let own = replay.run(own, head.split().0, &family.rules, self.time, &arena);
                    replay.look_back(&own, time.to);
                    newest = replay.versions(&own).find(|entry| time.contains(entry.timestamp)).map(|entry| Entry {
                        qualifier: &[],
                        value: self.arena.alloc_slice_copy(entry.value),
                        ..*entry
                    });
                }
                Ok(Next::Family)
            })
        })?;
        Ok(newest)
    }

    fn with_head<T>(
        &self,
        family: &Family,
        row: &[u8],
        matters: impl Fn(&Entry<'_>) -> bool,
        read: impl FnOnce(&Packed<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let stored = self.view.get(family, &keys::head(row))?;
        let mut head = Packed::decode(stored.as_deref())?;
        let finished = self.rows.get(&(family.id, row)).into_iter().flat_map(|drafted| &drafted.own);
        let current = self.current.iter().filter(|(id, _)| *id == family.id).map(|(_, entry)| entry);
        head.entries.retain(&matters);
        head.extend(finished.chain(current).copied().filter(&matters));
        read(&head)
    }
}
