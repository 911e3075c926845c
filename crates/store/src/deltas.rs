//! Increments and appends. A linked table stores them as they were asked, since another cluster's write may yet come
//! before them, and each replay works out their results.

use std::collections::BTreeMap;

use bumpalo::Bump;
use seiwal_model::edit::Kind;
use seiwal_model::limits::CELL_BYTES;

use crate::packed::Entry;

/// The put that `delta` amounts to, but for its value, given the version that it builds on.
pub(crate) fn as_put<'a>(delta: &Entry<'a>, old: Option<&Entry<'_>>) -> Entry<'a> {
    let put = Entry { kind: Kind::Put, ..*delta };
    let Some(old) = old else { return put };
    // HBase always adds a millisecond, which drives a busy counter into the future, out of reach of a later put or
    // delete. Within one millisecond the new value replaces the old one instead, unless the client minds timestamps
    // enough to give one.
    let now_ms = delta.stamp.ms();
    let is_ahead = old.timestamp > now_ms || (old.timestamp == now_ms && !delta.server_time);
    let timestamp = if is_ahead { old.timestamp.saturating_add(1).min(i64::MAX - 1) } else { now_ms };
    Entry { timestamp, server_time: true, ttl_ms: delta.ttl_ms.or(old.ttl_ms), ..put }
}

/// `None` unless both are 64-bit numbers.
pub(crate) fn sum(one: &[u8], other: &[u8]) -> Option<[u8; 8]> {
    let [one, other] = [one, other].map(|bytes| bytes.try_into().ok().map(i64::from_be_bytes));
    Some(one?.wrapping_add(other?).to_be_bytes())
}

/// The appends of one replay, by index: the entry that each continues, and its whole length. Only the values that are
/// left standing get put together, so that a run of appends costs no more than its result.
#[derive(Default)]
pub(crate) struct Deltas(BTreeMap<usize, (usize, usize)>);

impl Deltas {
    /// Turns `own[index]` into a put, unless it does not fit `own[old]`.
    pub(crate) fn resolve<'a>(
        &mut self,
        own: &mut [Entry<'a>],
        index: usize,
        old: Option<usize>,
        arena: &'a Bump,
    ) -> bool {
        let mut put = as_put(&own[index], old.map(|old| &own[old]));
        if let Some(old) = old {
            let length = self.0.get(&old).map_or(own[old].value.len(), |&(_, length)| length);
            if own[index].kind == Kind::Append && length + put.value.len() <= CELL_BYTES {
                self.0.insert(index, (old, length + put.value.len()));
            } else if own[index].kind == Kind::Increment
                && length == 8
                && let Some(sum) = sum(self.value(own, old, arena), put.value)
            {
                put.value = arena.alloc(sum);
            } else {
                return false;
            }
        }
        own[index] = put;
        true
    }

    /// Gives the `live` entries their whole values.
    pub(crate) fn finish<'a>(&mut self, own: &mut [Entry<'a>], live: impl Iterator<Item = usize>, arena: &'a Bump) {
        for index in live {
            own[index].value = self.value(own, index, arena);
            self.0.remove(&index);
        }
    }

    fn value<'a>(&self, own: &[Entry<'a>], index: usize, arena: &'a Bump) -> &'a [u8] {
        let Some(&(_, mut end)) = self.0.get(&index) else { return own[index].value };
        let whole = arena.alloc_slice_fill_copy(end, 0);
        for piece in std::iter::successors(Some(index), |index| Some(self.0.get(index)?.0)).map(|at| own[at].value) {
            whole[end - piece.len()..end].copy_from_slice(piece);
            end -= piece.len();
        }
        whole
    }
}
