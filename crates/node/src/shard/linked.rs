//! What links and comparisons ask of a replica.

use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use seiwal_model::digests::Row;
use seiwal_model::{DigestCall, Digests, ExportCall, Lag, LinkState, Linkage, RowChange, Rows, Stamp, Standing, Wait};
use tokio::time::Instant;

use super::{Shard, not_owner};
use crate::Fault;
use crate::runtime::offload;

/// One answer lists no more rows than this, and if it was asked to list all, reads for no longer than that.
const MOST_DIGESTS: usize = 50_000;
const MOST_LISTING: Duration = Duration::from_secs(5);
/// How long a comparison waits for the writes of other clusters.
const HEARING_PATIENCE: Duration = Duration::from_secs(20);

/// The digest of a bucket of rows.
pub(crate) fn sum(rows: &[Row]) -> Bytes {
    let add = |sum: u128, row: &Row| sum ^ row.digest[..].try_into().map_or(0, u128::from_be_bytes);
    rows.iter().fold(0, add).to_be_bytes().to_vec().into()
}

impl Shard {
    /// Returns once this replica has all that the origin of the stamp wrote to the rows up to it.
    pub(crate) async fn hear(&self, wait: &Wait, deadline: Instant) -> Result<(), Fault> {
        self.hear_origin(Stamp(wait.stamp).origin(), &wait.rows.clone().unwrap_or_default(), wait.stamp, deadline).await
    }

    async fn hear_origin(&self, origin: u32, rows: &Rows, stamp: u64, deadline: Instant) -> Result<(), Fault> {
        let plan = self.plan();
        let partner = plan.schema.linkage.iter().flat_map(Linkage::origins).find(|partner| partner.id == origin);
        let Some(rows) = rows.overlap(&plan.entry.rows()) else { return Ok(()) };
        let is_there = || {
            let state = self.store().ok_or_else(not_owner)?.state()?;
            Ok(stamp
                <= if partner.is_some() {
                    state.link.unwrap_or_default().progress(origin, &rows).0
                } else {
                    state.time
                })
        };
        self.await_progress(deadline, is_there).await.map_err(|fault| match (fault, partner) {
            (Fault::Passing(_), Some(partner)) => {
                Fault::Passing(format!("writes of {partner} have yet to arrive")).of(&self.name)
            }
            (fault, _) => fault,
        })
    }

    /// How far a partner has got: what this process knows, or else what the log says.
    pub(crate) fn lag(&self, link: &LinkState, partner: u32) -> Lag {
        let mut lag = self.lags.lock().get(&(link.group, partner)).cloned().unwrap_or_default();
        let (known, logged) =
            (lag.delivered.get_or_insert_default(), link.cursors.get(&partner).copied().unwrap_or_default());
        (known.stamp, known.shape) = (known.stamp.max(logged.stamp), known.shape.max(logged.shape));
        // A partner that has had a stamp answered no sooner than that.
        lag.contact_ms = if lag.contact_ms > 0 { lag.contact_ms } else { Stamp(logged.stamp).ms() as u64 };
        lag
    }

    pub(super) async fn standing(&self, deadline: Instant) -> Result<Standing, Fault> {
        self.align(deadline).await?;
        let store = self.store().ok_or_else(not_owner)?;
        let (state, usage) = (store.state()?, store.usage());
        let (rows, stored_bytes) = (Some(self.plan().entry.rows()), usage.disk_bytes + usage.memory_bytes);
        let mut standing = Standing { rows, time: state.time, stored_bytes, ..Standing::default() };
        let link = standing.link.insert(state.link.unwrap_or_default());
        for partner in store.linkage().iter().flat_map(Linkage::addressees) {
            let mut lag = self.lag(link, partner.id);
            (lag.bytes, lag.oldest) = store.backlog(lag.delivered.unwrap_or_default().stamp)?.unwrap_or_default();
            standing.lags.insert(partner.id, lag);
        }
        Ok(standing)
    }

    pub(super) async fn digests(&self, call: DigestCall, deadline: Instant) -> Result<Digests, Fault> {
        let (plan, deadline) = (self.plan(), deadline.min(Instant::now() + HEARING_PATIENCE));
        for origin in plan.schema.linkage.iter().flat_map(Linkage::origins).map(|partner| partner.id).chain([0]) {
            self.hear_origin(origin, &plan.entry.rows(), call.stamp, deadline).await?;
        }
        let (export, end) = (self.store().ok_or_else(not_owner)?.export()?, Instant::now() + MOST_LISTING);
        let compare = move || {
            let mut found = Digests::default();
            for bucket in call.buckets {
                let Some(rows) = bucket.rows.and_then(|rows| rows.overlap(&plan.entry.rows())) else { continue };
                let before = found.rows.len();
                found.stop = export.digests(&rows, Stamp(call.stamp), |row, digest| {
                    found.rows.push(Row { row: Bytes::copy_from_slice(row), digest: digest.to_vec().into() });
                    let is_enough =
                        found.rows.len() >= MOST_DIGESTS || (bucket.digest.is_empty() && Instant::now() > end);
                    if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                })?;
                if found.stop.is_none() && sum(&found.rows[before..]) == bucket.digest {
                    found.rows.truncate(before);
                    continue;
                }
                found.ranges.push(rows);
                if found.stop.is_some() {
                    break;
                }
            }
            Ok(found)
        };
        offload(compare).await
    }

    pub(super) async fn rows_as_of(&self, call: ExportCall) -> Result<Vec<RowChange>, Fault> {
        let export = self.store().ok_or_else(not_owner)?.export()?;
        let read =
            move || call.rows.iter().map(|row| export.row_as_of(row, Stamp(call.stamp))).collect::<Result<Vec<_>, _>>();
        Ok(offload(read).await?.concat())
    }
}
