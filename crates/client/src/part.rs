//! A table, as one cluster has it.

use std::sync::Arc;

use seiwal_model::{Mark, TableName};
use seiwal_wire::level::{Freshness, Level};
use seiwal_wire::{Exception, pb};
use tokio::time::Instant;

use crate::batch::{self, Action};
use crate::cluster::{Cluster, Identity};
use crate::composite::Standing;
use crate::logged::Logs;
use crate::regions::Regions;
use crate::{Mutation, Outcome, Result, WriteLevel};

pub(crate) struct Part {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) name: TableName,
    pub(crate) regions: Regions,
    pub(crate) logs: Logs,
    pub(crate) standing: Standing,
}

impl Part {
    pub(crate) fn new(cluster: &Arc<Cluster>, name: TableName) -> Arc<Self> {
        let (regions, logs, standing) = Default::default();
        Arc::new(Self { cluster: cluster.clone(), name, regions, logs, standing })
    }

    pub(crate) async fn get(self: &Arc<Self>, gets: Vec<pb::Get>, deadline: Instant) -> Vec<Result<Outcome>> {
        batch::run(self, gets.into_iter().map(Action::Get).collect(), deadline).await
    }

    pub(crate) async fn write(
        self: &Arc<Self>,
        writes: Vec<Mutation>,
        level: WriteLevel,
        deadline: Instant,
    ) -> Vec<Result<Outcome>> {
        match self.log_first(&writes, level, deadline).await {
            Some(results) => results,
            None => batch::run(self, writes.into_iter().map(Action::Write).collect(), deadline).await,
        }
    }

    /// Turns the level that a read asks for into one that this cluster understands, and says whether any replica will do.
    /// `row` is `None` for a scan.
    pub(crate) fn adapt(
        &self,
        identity: &Identity,
        row: Option<&[u8]>,
        consistency: &mut Option<i32>,
        attributes: &mut Vec<pb::Named>,
    ) -> Result<bool, Exception> {
        let Freshness { mut level, mut after } = Freshness::read(consistency.unwrap_or_default(), attributes)?;
        let is_own = |mark: &Mark| mark.origin == identity.id || (mark.group != 0 && identity.is_seiwal);
        let is_foreign = !after.marks.is_empty() && !after.marks.iter().any(is_own);
        if (is_foreign && self.cluster.has_partners)
            || (!identity.is_seiwal && (is_foreign || matches!(level, Level::Bounded(_))))
        {
            (level, after) = Default::default();
        }
        match level {
            // The node will refuse the token, unless marks of its own are added.
            Level::Strong if is_foreign && !after.marks.is_empty() => {}
            Level::Strong => {
                self.logs.add_own_writes(row, &mut after);
                self.standing.add_own_writes(row, &mut after);
            }
            // The owner is no better than another for a client that hedges.
            Level::Timeline => level = Level::Any,
            Level::Any | Level::Bounded(_) => {}
        }
        Freshness { level, after }.write(consistency, attributes);
        Ok(level != Level::Strong)
    }
}
