//! Takes another cluster's shipment to the shards that have its rows.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use prost::Message;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::limits::REQUEST_BYTES;
use seiwal_model::outcome::Verdict;
use seiwal_model::{Landing, Outcome, ShipCall, Shipment, Stamp, TableName};
use seiwal_wire::Exception;
use tokio::time::Instant;

use crate::Node;
use crate::routes::Placement;

/// How far another cluster's stamps may be ahead of the clock here. They would move shard time, and so expire cells.
const MOST_SKEW: Duration = Duration::from_secs(60);
/// With room for the call around it, and for bytes that compression makes longer.
const MOST_BYTES: usize = REQUEST_BYTES - (2 << 20);

pub(super) fn pack(table: TableName, shipment: &Shipment) -> Result<ShipCall, Exception> {
    let size = shipment.encoded_len();
    if size > MOST_BYTES {
        return Err(Exception::invalid(format!(
            "a row or a write has {size} bytes, and a link carries at most {MOST_BYTES}"
        )));
    }
    Ok(ShipCall {
        table: Some(table),
        shipment: lz4_flex::block::compress(&shipment.encode_to_vec()).into(),
        size: size as u32,
    })
}

impl Node {
    pub(crate) async fn receive(&self, call: ShipCall, deadline: Instant) -> Result<Landing, Exception> {
        let bytes = lz4_flex::block::decompress(&call.shipment, (call.size as usize).min(MOST_BYTES));
        let bytes = bytes.map_err(|error| Exception::invalid(format!("the shipment is malformed: {error}")))?;
        self.land(&call.table.unwrap_or_default(), Shipment::decode(Bytes::from(bytes))?, deadline).await
    }

    /// Nothing here waits before the parts are queued, so shipments reach a shard in the order of their calls.
    pub(super) async fn land(
        &self,
        name: &TableName,
        mut shipment: Shipment,
        deadline: Instant,
    ) -> Result<Landing, Exception> {
        self.check_skew(shipment.newest())?;
        let placements = self.routes.load().placements_in(name, &shipment.rows.clone().unwrap_or_default())?;
        let mut shares = vec![Vec::new(); placements.len()];
        for change in std::mem::take(&mut shipment.changes) {
            let after = placements.partition_point(|placement| placement.entry.start <= change.row);
            shares[..after]
                .last_mut()
                .ok_or_else(|| Exception::invalid("a change is outside its shipment's rows"))?
                .push(change);
        }
        let mut errands = Vec::new();
        for (placement, changes) in placements.iter().zip(shares) {
            errands.push(self.run_errand(
                placement,
                Errand::Shipment(Shipment { changes, ..shipment.clone() }),
                deadline,
            ));
        }
        let landings = try_join_all(errands).await?.into_iter().filter_map(|outcome| outcome.landing).map(|one| *one);
        let join = |one: Landing, next: Landing| Landing {
            heard: one.heard.min(next.heard),
            unseeded: one.unseeded.or(next.unseeded),
            shape: one.shape.max(next.shape),
        };
        Ok(landings.reduce(join).unwrap_or_default())
    }

    pub(super) fn check_skew(&self, stamp: u64) -> Result<(), Exception> {
        match Duration::from_millis((Stamp(stamp).ms() as u64).saturating_sub(self.context.peers.clock_ms())) {
            lead if lead > MOST_SKEW => {
                Err(Exception::invalid(format!("the sender's clock is {} s ahead of the receiver's", lead.as_secs())))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn run_errand(
        &self,
        placement: &Placement,
        errand: Errand,
        deadline: Instant,
    ) -> Result<Outcome, Exception> {
        match self.write_one(placement, errand.into(), deadline).await? {
            outcome if outcome.verdict() == Verdict::Applied => Ok(outcome),
            outcome => Err(Exception::invalid(outcome.reason)),
        }
    }
}
