//! Puts together a batch that was too large for one record. Its parts are stored as they come, so the cursor may stop
//! between two of them; they may come twice and in any order.

use bytes::BytesMut;
use prost::Message;
use seiwal_model::{Assembly, Batch, Fragment};

use super::Staged;
use crate::{Db, Error, keys};

/// An owner writes one batch at a time, so all but the newest few are leftovers.
const MOST_ASSEMBLIES: usize = 8;

/// Takes a part. If it was the last one missing, returns the batch or what is wrong with it.
pub(super) fn collect(db: &Db, staged: &mut Staged, part: &Fragment) -> Result<Option<Result<Batch, String>>, Error> {
    let assemblies = &mut staged.state.assemblies;
    let place = assemblies.iter().position(|assembly| assembly.id == part.id).unwrap_or_else(|| {
        assemblies.push(Assembly { id: part.id, count: part.count, arrived: Vec::new() });
        assemblies.len() - 1
    });
    let assembly = &mut assemblies[place];
    if part.count != assembly.count || part.index >= part.count {
        return Ok(Some(Err(format!("it is part {} of {}, in a batch of {}", part.index, part.count, assembly.count))));
    }
    if let Err(place) = assembly.arrived.binary_search(&part.index) {
        assembly.arrived.insert(place, part.index);
    }
    if assembly.arrived.len() < assembly.count as usize {
        staged.batch.put(keys::fragment(part.id, part.index), &part.bytes);
        if staged.state.assemblies.len() > MOST_ASSEMBLIES {
            forget(staged, 0);
        }
        return Ok(None);
    }
    let mut bytes = BytesMut::new();
    for index in 0..part.count {
        if index == part.index {
            bytes.extend_from_slice(&part.bytes);
        } else {
            let stored = db.get_pinned(keys::fragment(part.id, index))?;
            bytes.extend_from_slice(&stored.ok_or_else(|| Error::Damaged("a fragment is missing".to_owned()))?);
        }
    }
    forget(staged, place);
    Ok(Some(Batch::decode(bytes.freeze()).map_err(|error| format!("its parts make no batch: {error}"))))
}

fn forget(staged: &mut Staged, place: usize) {
    let assembly = staged.state.assemblies.remove(place);
    for index in assembly.arrived {
        staged.batch.delete(keys::fragment(assembly.id, index));
    }
}

/// Forgets every unfinished batch.
pub(super) fn abandon(staged: &mut Staged) {
    while !staged.state.assemblies.is_empty() {
        forget(staged, 0);
    }
}
