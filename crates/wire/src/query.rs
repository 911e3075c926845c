//! What gets and scans ask for.

use std::ops::Bound;

use bytes::Bytes;
use seiwal_model::TimeRange;
use seiwal_model::query::{Query, RowRange};

use crate::{Exception, attribute, filter, pb};

/// The attribute that makes a scan raw, unless its one byte is zero.
pub const RAW: &str = "_raw_";

impl From<pb::Times> for TimeRange {
    fn from(times: pb::Times) -> Self {
        let clamp = |time: u64| time.try_into().unwrap_or(i64::MAX);
        Self { from: clamp(times.from()), to: times.to.map_or(i64::MAX, clamp) }
    }
}

pub(crate) fn bound(key: Bytes, is_included: bool) -> Bound<Bytes> {
    if is_included { Bound::Included(key) } else { Bound::Excluded(key) }
}

/// A get and a scan have these fields in common, under different numbers.
macro_rules! query_of {
    ($read:expr) => {{
        let columns = $read.columns.iter().map(|one| (one.family.clone(), one.qualifiers.clone()));
        Ok(Query {
            columns: columns.collect(),
            time: $read.times.map_or(TimeRange::ALL, Into::into),
            family_times: $read.family_times.iter().map(|one| (one.family.clone(), one.times.into())).collect(),
            max_versions: $read.max_versions() as usize,
            family_offset: $read.family_offset() as usize,
            family_limit: $read.family_limit.map_or(usize::MAX, |limit| limit as usize),
            filter: $read.filter.as_ref().map(|one| filter::parse(one, fastrand::u64(..))).transpose()?,
            is_raw: false,
        })
    }};
}

impl pb::Get {
    pub fn query(&self) -> Result<Query, Exception> {
        if self.closest_row_before() {
            // asynchbase takes this class as its cue to use a reversed scan.
            return Err(crate::Class::UnknownProtocol.because("closest-row-before gets are not supported by Seiwal"));
        }
        query_of!(self)
    }
}

impl pb::Scan {
    pub fn query(&self) -> Result<Query, Exception> {
        let is_raw = attribute(&self.attributes, RAW).is_some_and(|raw| raw != [0]);
        if is_raw && self.columns.iter().any(|family| !family.qualifiers.is_empty()) {
            return Err(Exception::invalid("a raw scan can name families, but no columns"));
        }
        query_of!(self).map(|query| Query { is_raw, ..query })
    }

    pub fn range(&self) -> RowRange {
        let limit = |key: &Option<Bytes>, is_included| {
            key.clone().filter(|key| !key.is_empty()).map_or(Bound::Unbounded, |key| bound(key, is_included))
        };
        // Clients older than the flag ask for a single row by giving it as both ends.
        let include_stop = self.include_stop.unwrap_or(self.start == self.stop);
        let (start, stop) = (limit(&self.start, self.include_start()), limit(&self.stop, include_stop));
        let (low, high) = if self.reversed() { (stop, start) } else { (start, stop) };
        RowRange { low, high, reversed: self.reversed() }
    }
}
