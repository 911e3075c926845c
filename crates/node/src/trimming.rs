//! Trims each partition behind what its shards still need. That falls to the owner of the first of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use seiwal_log::Position;
use seiwal_model::Catalog;
use tokio::time::sleep;

use crate::fault::Complaints;
use crate::follower::check_incarnation;
use crate::routes::Placement;
use crate::{Fault, Node};

const ROUND: Duration = Duration::from_secs(1);

impl Node {
    pub(crate) async fn trim_logs(&self) {
        // How far each partition has been trimmed, by its incarnation.
        let (mut trimmed, mut complaints) = (BTreeMap::<Bytes, Option<u128>>::new(), Complaints::default());
        loop {
            sleep(ROUND).await;
            let mut sharers = BTreeMap::<Bytes, Vec<Arc<Placement>>>::new();
            let routes = self.routes.load_full();
            for placement in routes.placements.values() {
                sharers.entry(placement.entry.incarnation.clone()).or_default().push(placement.clone());
            }
            trimmed = sharers.keys().map(|key| (key.clone(), trimmed.get(key).copied().flatten())).collect();
            let mut trims = Vec::new();
            for (sharers, kept) in sharers.values().zip(trimmed.values_mut()) {
                trims.push(trim(&routes.catalog, sharers, kept));
            }
            complaints.note("cannot trim the log", join_all(trims).await.into_iter().collect::<Result<(), _>>());
        }
    }
}

/// `kept` is the first position that it has kept so far.
async fn trim(catalog: &Catalog, sharers: &[Arc<Placement>], kept: &mut Option<u128>) -> Result<(), Fault> {
    let first = sharers.iter().filter(|placement| !placement.is_parent).min_by_key(|placement| &placement.entry.start);
    let Some((placement, partition)) = first.and_then(|placement| Some((placement, placement.owned()?.partition()?)))
    else {
        return Ok(());
    };
    let Some(keep) = sharers
        .iter()
        .map(|placement| needed_from(catalog, placement))
        .min()
        .flatten()
        .filter(|&keep| Some(keep) > *kept)
    else {
        return Ok(());
    };
    let trim = async {
        // A partition that was recreated holds records that these positions say nothing about.
        check_incarnation(&*partition, &placement.entry.incarnation).await?;
        Ok(partition.trim(Position(keep)).await?)
    };
    trim.await.map_err(|fault: Fault| fault.of(&format!("table {}", placement.schema.table_name())))?;
    *kept = Some(keep);
    Ok(())
}

/// What the shard's checkpoint lacks or its history needs, what any of its replicas would replay, and in a stretched zone what the replicas
/// of a second site have yet to flush.
fn needed_from(catalog: &Catalog, placement: &Placement) -> Option<u128> {
    let (context, holders) = (&placement.context, placement.holders());
    let needed = match &context.checkpoints {
        // Its replicas may have yet to reach the seal, from which its children start.
        _ if placement.is_parent => None,
        Some(_) => {
            let history = if placement.schema.history_ms().is_some() { holders.history() } else { Some(u128::MAX) };
            holders.needed_from(true).min(holders.checkpoint()).min(history)
        }
        // A checkpoint that another node made is of use only with the log that follows it.
        None if context.peers.have_checkpoints() => None,
        None => holders.needed_from(false),
    };
    needed.min(holders.flushed_by(|nodes| catalog.is_safe_on(placement.entry.zone(), nodes)))
}
