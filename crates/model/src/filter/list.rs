//! How the members of a filter list agree on a cell.

use super::{Advance, Filter, Judgement, Visit};
use crate::query::Error;

/// A member of an "any" list. It is not shown the cells that it asked to skip, although another member may want them.
#[derive(Clone, Debug)]
pub struct Member {
    pub(super) filter: Filter,
    /// Whether it included the latest cell.
    pub(super) included: bool,
    /// Its latest request, with the numbers of the family and the column in which it made it.
    request: (Advance, u64, u64),
}

impl From<Filter> for Member {
    fn from(filter: Filter) -> Self {
        Self { filter, included: false, request: (Advance::Cell, 0, 0) }
    }
}

impl Member {
    fn is_skipping(&self, visit: &Visit<'_>) -> bool {
        let (advance, family, column) = &self.request;
        *family == visit.family_number
            && match advance {
                Advance::Cell => false,
                Advance::Column => *column == visit.column_number,
                Advance::Seek(hint) => visit.cell.qualifier < hint,
                Advance::Family => true,
            }
    }
}

pub(super) fn judge_all(filters: &mut [Filter], visit: &Visit<'_>) -> Result<Judgement, Error> {
    let (mut include, mut furthest, mut hint) = (true, Advance::Cell, None);
    for filter in filters {
        // Once the cell is out, only those are asked that may know how far to seek.
        if !include && !matches!(filter, Filter::ColumnPrefixes(_) | Filter::ColumnRange { .. }) {
            continue;
        }
        let (included, advance) = if filter.is_done() { (false, Advance::Family) } else { filter.judge(visit)? };
        if matches!(advance, Advance::Seek(_)) {
            hint = hint.max(Some(advance));
        } else if include {
            furthest = furthest.max(advance);
        }
        include &= included;
    }
    Ok((include, hint.unwrap_or(furthest)))
}

pub(super) fn judge_any(members: &mut [Member], visit: &Visit<'_>) -> Result<Judgement, Error> {
    if members.is_empty() {
        return Ok((true, Advance::Cell));
    }
    let (mut include, mut nearest, mut seeks, mut all_seek) = (false, Advance::Family, false, true);
    for member in members {
        member.included = false;
        if member.filter.is_done() {
            continue;
        }
        if !member.is_skipping(visit) {
            let (included, advance) = member.filter.judge(visit)?;
            member.included = included;
            member.request = (advance, visit.family_number, visit.column_number);
        }
        include |= member.included;
        nearest = nearest.min(member.request.0.clone());
        let is_seek = matches!(member.request.0, Advance::Seek(_));
        (seeks, all_seek) = (seeks || is_seek, all_seek && is_seek);
    }
    // HBase then goes cell by cell, which shows only to a filter that remembers what it has seen.
    Ok((include, if seeks && !all_seek && visit.is_remembered { Advance::Cell } else { nearest }))
}
