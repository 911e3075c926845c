//! Merging and dividing regions. Shards stay as they are, so a merged region may span several.

use bytes::Bytes;
use seiwal_model::refusal::Kind;
use seiwal_model::{Refusal, Region, Table};

fn changed() -> Refusal {
    Kind::Invalid.because("the region has been split, merged or removed")
}

pub(crate) fn merge(table: &mut Table, regions: &[Region], clock: u64) -> Result<(), Refusal> {
    let place = |region: &Region| table.regions.iter().position(|known| known == region).ok_or_else(changed);
    let mut places = regions.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    places.sort_unstable();
    if places.len() < 2 || places.windows(2).any(|pair| pair[0] + 1 != pair[1]) {
        return Err(Kind::Invalid.because("only two or more adjacent regions can be merged"));
    }
    table.regions.drain(places[1]..places[0] + places.len());
    table.regions[places[0]].id = regions.iter().fold(clock, |id, region| id.max(region.id + 1));
    Ok(())
}

/// `at` has the key, and the id of the region that holds it.
pub(crate) fn divide(table: &mut Table, at: &Region, clock: u64) -> Result<(), Refusal> {
    let holder = table.regions.iter().rfind(|region| region.start <= at.start);
    if holder.is_none_or(|region| region.id != at.id) || table.shards.iter().all(|shard| shard.start != at.start) {
        return Err(changed());
    }
    start_at(table, at.start.clone(), clock);
    Ok(())
}

/// Has a region start at `key`. The one that held it gets a new id too.
pub(crate) fn start_at(table: &mut Table, key: Bytes, clock: u64) {
    if let Err(after) = table.regions.binary_search_by(|region| region.start.cmp(&key)) {
        let id = clock.max(table.regions[after - 1].id + 1);
        table.regions[after - 1].id = id;
        table.regions.insert(after, Region { start: key, id });
    }
}
