//! What the loss of a site would do.

use std::collections::BTreeSet;

use seiwal_log::Voter;
use seiwal_model::Zone;
use seiwal_model::finding::Level;

/// What is known of the tables of one zone.
pub(super) struct Standing {
    pub(super) zone: Zone,
    pub(super) tables: String,
    /// The sites that can acknowledge a record alone, or hold the only copy of one.
    pub(super) lone_sites: BTreeSet<String>,
    /// Those of the nodes that could serve the tables.
    pub(super) node_sites: BTreeSet<String>,
}

/// Whether the log's quorum outlasts the site, and a sentence on it.
pub(super) fn of_quorum(voters: &[Voter], lost: &str) -> (bool, Level, String) {
    let others = voters.iter().filter(|voter| voter.site.as_deref() != Some(lost));
    let unknown: Vec<_> = others.clone().filter(|voter| voter.site.is_none()).map(|voter| &voter.address[..]).collect();
    let (left, all) = (others.count(), voters.len());
    let count = format!("the log's quorum keeps {left} of {all} votes");
    match () {
        () if all == 0 => (true, Level::Warning, "the log does not tell where its quorum is".to_owned()),
        () if left * 2 <= all => (false, Level::Fault, format!("{count}, too few; spread it 2+2+1 over three sites")),
        () if (left - unknown.len()) * 2 <= all => {
            (true, Level::Fine, format!("{count}, if {} is elsewhere", unknown.join(" and ")))
        }
        () => (true, Level::Fine, count),
    }
}

pub(super) fn of_tables(standing: &Standing, lost: &str, has_quorum: bool) -> (Level, String) {
    let Standing { zone, tables, lone_sites, node_sites } = standing;
    let (level, fate) = match () {
        () if zone.sites == [lost] => (Level::Fine, "gone until the site returns".to_owned()),
        () if lone_sites.contains(lost) || lone_sites.contains("") => {
            (Level::Warning, "acknowledged writes can be lost".to_owned())
        }
        () if !has_quorum => (Level::Fault, "nothing lost, but no writes until the site returns".to_owned()),
        () if node_sites.iter().all(|site| site == lost) => {
            (Level::Warning, "nothing lost, but no node is left to serve".to_owned())
        }
        () if !zone.is_degradable() || !zone.admits(lost) => (Level::Fine, "nothing lost, and writes go on".to_owned()),
        () if zone.is_automatic => (Level::Fine, "nothing lost, and writes resume unaided, in one site".to_owned()),
        () => (Level::Fine, format!("nothing lost, and writes resume after `seiwal site degrade {lost}`")),
    };
    (level, format!("{tables} (placement {zone}): {fate}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quorum_needs_a_majority_outside_the_lost_site() {
        let fate = |sites: &str, lost| {
            let voter = |site: char| Voter { address: "x:1".to_owned(), site: (site != '?').then(|| site.to_string()) };
            let (survives, _, text) = of_quorum(&sites.chars().map(voter).collect::<Vec<_>>(), lost);
            (survives, text.contains("if x:1 is elsewhere"))
        };
        assert_eq!(fate("aabbc", "a"), (true, false));
        assert_eq!(fate("aabb?", "a"), (true, true));
        assert_eq!(fate("aabb", "a"), (false, false));
        assert_eq!([fate("aab", "a"), fate("aab", "b")], [(false, false), (true, false)]);
    }
}
