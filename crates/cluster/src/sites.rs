//! What the catalog knows of the log's sites.

use seiwal_model::refusal::Kind;
use seiwal_model::{Catalog, Leaders, Outage, Refusal};

use crate::placement;

/// There is one outage at a time: the site that went on alone has writes that no other has.
pub fn check_outage(catalog: &Catalog, outage: &Outage) -> Result<(), Refusal> {
    match catalog.outage.as_ref().filter(|known| known.site != outage.site) {
        Some(known) => {
            Err(Kind::Constraint.because(format!("site {} was lost first, and has not caught up", known.site)))
        }
        None => Ok(()),
    }
}

pub(crate) fn set_outage(catalog: &mut Catalog, outage: &Outage) -> Result<(), Refusal> {
    check_outage(catalog, outage)?;
    if outage.is_ending && catalog.outage.is_none() {
        return Err(Kind::Constraint.because("the outage is over"));
    }
    let is_for_all = outage.is_for_all || catalog.outage.as_ref().is_some_and(|known| known.is_for_all);
    catalog.outage = Some(Outage { is_for_all, ..outage.clone() });
    Ok(())
}

/// It is refused if the site has been lost again meanwhile.
pub(crate) fn end_outage(catalog: &mut Catalog, site: &str) -> Result<(), Refusal> {
    let ended = catalog.outage.take_if(|outage| outage.site == site && outage.is_ending);
    ended.map(drop).ok_or_else(|| Kind::Constraint.because(format!("site {site} is not catching up")))
}

pub(crate) fn lead(catalog: &mut Catalog, leaders: &Leaders) {
    for shard in catalog.tables.values_mut().flat_map(|table| &mut table.shards) {
        if let Some(site) = leaders.sites.get(&shard.partition) {
            shard.leader_site.clone_from(site);
        }
    }
    placement::balance(catalog);
}
