//! RocksDB's merge operator for heads.
//!
//! It may be shown only the older part of a row's history, so it lets time pass no further than that part is whole: a
//! marker that looks long expired may still hide a put in a newer file.

use std::sync::Arc;

use rocksdb::{MergeOperands, Options};

use crate::layout::Shared;
use crate::packed::Packed;
use crate::{history, tidy};

pub(crate) fn install(options: &mut Options, shared: &Arc<Shared>, family: u32) {
    let operator = |is_whole: bool| {
        let shared = shared.clone();
        move |key: &[u8], base: Option<&[u8]>, operands: &MergeOperands| {
            merge(&shared, family, &key[1..], base, operands, is_whole)
        }
    };
    options.set_merge_operator("seiwal.heads", operator(true), operator(false));
}

/// `is_whole` says that nothing older exists. Otherwise entries can be put together, but not judged.
fn merge(
    shared: &Shared,
    family: u32,
    row: &[u8],
    base: Option<&[u8]>,
    operands: &MergeOperands,
    is_whole: bool,
) -> Option<Vec<u8>> {
    if base.is_none() && operands.len() == 1 {
        return operands.iter().next().map(<[u8]>::to_vec);
    }
    let arena = bumpalo::Bump::new();
    let mut head = Packed::decode(base).ok()?;
    operands.iter().try_for_each(|operand| head.absorb(operand)).ok()?;
    head.sort();
    if is_whole
        && head.spread.is_none()
        && let Some(family) = shared.layout().family(family)
    {
        let until = head.whole;
        history::fold(&mut head, &family.rules, until, &arena);
    }
    if (is_whole && operands.len() > tidy::MOST_OPERANDS) || tidy::is_oversized(&head) {
        shared.nominate(family, row);
    }
    Some(head.encode())
}
