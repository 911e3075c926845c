//! Trims each partition behind what its shards still need. That falls to the owner of the first of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use seiwal_log::Position;
use tokio::time::sleep;

use crate::fault::Complaints;
use crate::follower::check_incarnation;
use crate::routes::Placement;
use crate::{Fault, Node};

const ROUND: Duration = Duration::from_secs(1);

impl Node {
    pub(crate) async fn trim_logs(&self) {
        // How far each partition has been trimmed.
        let mut trimmed = BTreeMap::<u64, u128>::new();
        let mut complaints = Complaints::default();
        loop {
            sleep(ROUND).await;
            let mut sharers = BTreeMap::<u64, Vec<Arc<Placement>>>::new();
            for placement in self.routes.load().placements.values() {
                sharers.entry(placement.entry.partition).or_default().push(placement.clone());
            }
            trimmed.retain(|partition, _| sharers.contains_key(partition));
            let mut trims = Vec::new();
            for (partition, sharers) in &sharers {
                trims.push(trim(*partition, sharers, trimmed.get(partition).copied()));
            }
            let results = join_all(trims).await;
            trimmed.extend(results.iter().flatten().flatten().copied());
            complaints.note("cannot trim the log", results.into_iter().try_for_each(|result| result.map(drop)));
        }
    }
}

/// Returns the partition and the first position kept, if that has moved on from `kept`.
async fn trim(id: u64, sharers: &[Arc<Placement>], kept: Option<u128>) -> Result<Option<(u64, u128)>, Fault> {
    let first = sharers.iter().filter(|placement| !placement.is_parent).min_by_key(|placement| &placement.entry.start);
    let Some((placement, partition)) = first.and_then(|placement| Some((placement, placement.owned()?.partition()?)))
    else {
        return Ok(None);
    };
    let Some(keep) =
        sharers.iter().map(|placement| needed_from(placement)).min().flatten().filter(|&keep| Some(keep) > kept)
    else {
        return Ok(None);
    };
    let trim = async {
        // A partition that was recreated holds records that these positions say nothing about.
        check_incarnation(&*partition, &placement.entry.incarnation).await?;
        Ok(partition.trim(Position(keep)).await?)
    };
    trim.await.map_err(|fault: Fault| fault.of(&format!("table {}", placement.schema.table_name())))?;
    Ok(Some((id, keep)))
}

/// What the shard's checkpoint lacks, and what any of its replicas would replay.
fn needed_from(placement: &Placement) -> Option<u128> {
    let (context, holders) = (&placement.context, placement.holders());
    match &context.checkpoints {
        // Its replicas may have yet to reach the seal, from which its children start.
        _ if placement.is_parent => None,
        Some(_) => holders.needed_from(true).min(holders.checkpoint()),
        // A checkpoint that another node made is of use only with the log that follows it.
        None if context.peers.have_checkpoints() => None,
        None => holders.needed_from(false),
    }
}
