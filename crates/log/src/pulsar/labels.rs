//! Which site each bookie and broker is in: the region of its rack, `/SITE/RACK`, in Pulsar's map of bookies' racks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::rest::Rest;
use crate::Error;
use crate::sites::host_of;

#[derive(Deserialize)]
struct Rack {
    rack: String,
}

/// By group, and then by `HOST` or `HOST:PORT`.
#[derive(Deserialize)]
pub(super) struct Labels(BTreeMap<String, BTreeMap<String, Rack>>);

/// A site's bookies, dead ones too.
pub(super) struct Bookies {
    pub(super) count: usize,
    /// Their groups, as an affinity policy lists them. `None` if one has none, or shares it with another site.
    pub(super) groups: Option<String>,
}

impl Labels {
    pub(super) async fn load(rest: &Rest) -> Result<Self, Error> {
        rest.get("bookies/racks-info").await
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let all =
            self.0.iter().flat_map(|(group, racks)| racks.iter().map(move |(address, rack)| (group, address, rack)));
        all.map(|(group, address, Rack { rack })| (&group[..], &address[..], region(rack)))
    }

    /// Empty if it has no label. Pulsar itself goes by the host alone.
    pub(super) fn site(&self, address: &str) -> &str {
        let exact = self.entries().find(|&(_, labelled, _)| labelled == address);
        let found = exact.or_else(|| self.entries().find(|&(_, labelled, _)| host_of(labelled) == host_of(address)));
        found.map_or("", |(_, _, site)| site)
    }

    /// `all` are the ids of the cluster's bookies.
    pub(super) fn bookies(&self, all: &[String], site: &str) -> Bookies {
        let (inside, outside): (Vec<_>, Vec<_>) = all.iter().partition(|bookie| self.site(bookie) == site);
        let group =
            |bookie: &&String| self.entries().find(|&(_, labelled, _)| labelled == *bookie).map(|(group, ..)| group);
        let groups = inside.iter().map(group).collect::<Option<BTreeSet<_>>>();
        // An affinity policy shuts out only the bookies that are in another group.
        let groups =
            groups.filter(|groups| outside.iter().all(|bookie| group(bookie).is_some_and(|its| !groups.contains(its))));
        Bookies { count: inside.len(), groups: groups.map(|groups| Vec::from_iter(groups).join(",")) }
    }
}

fn region(rack: &str) -> &str {
    rack.trim_start_matches('/').split_once('/').map_or("", |(region, _)| region)
}

pub(super) async fn all_bookies(rest: &Rest) -> Result<Vec<String>, Error> {
    let all: serde_json::Value = rest.get("bookies/all").await?;
    let ids = all["bookies"].as_array().into_iter().flatten().filter_map(|bookie| bookie["bookieId"].as_str());
    Ok(ids.map(str::to_owned).collect())
}
