//! Mends stretched partitions that have drifted, and keeps their owners in the site of their leaders.

use std::collections::BTreeMap;
use std::time::Duration;

use seiwal_log::Copies;
use seiwal_model::Leaders;
use seiwal_model::change::Action;
use tokio::time::sleep;

use super::Group;
use super::outage::lost_site;
use crate::fault::Complaints;
use crate::{Fault, Node};

const ROUND: Duration = Duration::from_secs(5);

impl Node {
    pub(crate) async fn watch_copies(&self) {
        // Creating a table looks again.
        let _ = self.note_catalog_sites().await;
        let mut complaints = BTreeMap::<String, Complaints>::new();
        loop {
            sleep(ROUND).await;
            if !self.context.peers.is_chief() {
                continue;
            }
            let catalog = self.routes.load().catalog.clone();
            for group in Group::all(&self.context, &catalog).iter().filter(|group| group.zone.is_sync()) {
                let subject = if group.is_control() { "the catalog".to_owned() } else { group.zone.name("the zone") };
                let result = self.tend_group(group).await;
                complaints.entry(subject.clone()).or_default().note(format_args!("cannot audit {subject}"), result);
            }
        }
    }

    async fn tend_group(&self, group: &Group) -> Result<(), Fault> {
        let all = group.copies().await?;
        let catalog = self.routes.load().catalog.clone();
        // A reassignment needs one more acknowledgement while it lasts, and leaves that behind.
        let has_drifted =
            |copies: &Copies| copies.sites.values().any(|&count| count >= copies.acks) || copies.acks == 4;
        if catalog.outage_of(&group.zone).is_none() && all.iter().any(|(_, copies)| has_drifted(copies)) {
            match lost_site(&group.zone, &group.sites()?.brokers().await?) {
                // A node has degraded it in order to start, or has stopped halfway.
                Some(site) if group.is_control() => self.degrade(site, false).await?,
                Some(_) => {}
                None => group.sites()?.protect(&group.names()).await?,
            }
        }
        let has_moved = |(partition, site): &(u64, String)| {
            catalog.shards().any(|(_, shard)| shard.partition == *partition && shard.leader_site != *site)
        };
        let leaders = all.into_iter().filter_map(|(partition, copies)| Some((partition, copies.leader?)));
        let sites: BTreeMap<_, _> = leaders.filter(has_moved).collect();
        if !sites.is_empty() {
            let _ = self.propose(None, Action::Lead(Leaders { sites })).await?;
        }
        Ok(())
    }
}
