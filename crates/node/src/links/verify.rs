//! Compares a table with its other replicas or with a linked cluster, a page at a time, while it is being written.
//!
//! Both sides hold their stable stamp, and read their rows as of one later stamp. This cluster's owner is the reference:
//! the others get a digest for each bucket of its rows, and list their own only where that differs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use seiwal_model::digest_call::Bucket;
use seiwal_model::digests::Row;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::shard_call::Order;
use seiwal_model::shipment::Kind;
use seiwal_model::verify_reply::Difference;
use seiwal_model::{
    DigestCall, Digests, ExportCall, Hold, HoldCall, Landing, Linkage, Partner, Rows, Shipment, TableName, VerifyCall,
    VerifyReply,
};
use seiwal_wire::Exception;
use tokio::time::Instant;

use super::receive::pack;
use crate::Node;
use crate::routes::Placement;
use crate::shard::{not_owner, sum};

const BUCKET_ROWS: usize = 256;
/// Each step renews it.
const HOLD_MS: u32 = 30_000;
/// Few, since a row may be large.
const REPAIR_ROWS: usize = 16;

struct Page<'p> {
    node: &'p Node,
    placement: &'p Placement,
    name: TableName,
    rows: Rows,
    /// Without one, the other side is this cluster's own replicas.
    partner: Option<(&'p Linkage, &'p Partner)>,
    stamp: u64,
    deadline: Instant,
}

impl Node {
    pub(crate) async fn hold(&self, call: &HoldCall, deadline: Instant) -> Result<Hold, Exception> {
        let (hold, rows) = (call.hold.unwrap_or_default(), call.rows.clone().unwrap_or_default());
        self.check_skew(hold.stamp)?;
        let placements = self.routes.load().placements_in(&call.table.clone().unwrap_or_default(), &rows)?;
        let outcomes =
            try_join_all(placements.iter().map(|placement| self.run_errand(placement, Errand::Hold(hold), deadline)))
                .await?;
        Ok(Hold { stamp: outcomes.iter().map(|outcome| outcome.stamp).max().unwrap_or(0), ..hold })
    }

    pub(crate) async fn digest(&self, call: &DigestCall, deadline: Instant) -> Result<Digests, Exception> {
        let bounds = |bucket: Option<&Bucket>| bucket.and_then(|bucket| bucket.rows.clone()).unwrap_or_default();
        let rows = Rows { start: bounds(call.buckets.first()).start, end: bounds(call.buckets.last()).end };
        let placements = self.routes.load().placements_in(&call.table.clone().unwrap_or_default(), &rows)?;
        let replies = try_join_all(
            placements.iter().map(|placement| self.order(placement, Order::Digest(call.clone()), deadline)),
        )
        .await?;
        let mut all = Digests::default();
        for one in replies.into_iter().filter_map(|reply| reply.digests) {
            all.ranges.extend(one.ranges);
            all.rows.extend(one.rows);
            all.stop = one.stop;
            if all.stop.is_some() {
                break;
            }
        }
        Ok(all)
    }

    pub(crate) async fn verify(
        self: &Arc<Self>,
        call: &VerifyCall,
        deadline: Instant,
    ) -> Result<VerifyReply, Exception> {
        let name = call.table.clone().unwrap_or_default();
        let placement = &*self.placement_at(&name, &call.start)?;
        let linkage = placement.schema.linkage.as_ref();
        let partner = linkage.and_then(|linkage| Some((linkage, linkage.named(&call.link)?)));
        match partner {
            None if !call.link.is_empty() => {
                return Err(Exception::invalid(format!("table {name} has no link {}", call.link)));
            }
            Some((linkage, partner)) if linkage.is_paused_to(partner) => {
                return Err(Exception::invalid("the link is paused"));
            }
            Some((linkage, _)) if call.repairs && !linkage.own().sends() => {
                return Err(Exception::invalid(
                    "the target of a one-way link cannot repair its source; ask the source",
                ));
            }
            _ => {}
        }
        let rows = Rows { start: call.start.clone(), end: placement.entry.end.clone() };
        let mut page = Page { node: self, placement, name, rows, partner, stamp: 0, deadline };
        page.stamp = page.hold().await?;
        page.hold().await?;

        let own = self
            .digest(&page.call(vec![Bucket { rows: Some(page.rows.clone()), digest: Bytes::new() }]), deadline)
            .await?;
        page.rows.end = own.stop.unwrap_or(page.rows.end);
        let others = page.ask_others(&own.rows).await?;
        page.rows.end = others.iter().filter_map(|(_, theirs)| theirs.stop.clone()).min().unwrap_or(page.rows.end);
        let mut differences = Vec::new();
        for (place, theirs) in &others {
            let rows = differing(&own.rows, theirs).into_iter().filter(|row| page.rows.contains(row));
            differences.extend(rows.map(|row| Difference { row, place: place.clone() }));
        }
        if call.repairs {
            let rows: BTreeSet<_> = differences.iter().map(|difference| difference.row.clone()).collect();
            for rows in Vec::from_iter(rows).chunks(REPAIR_ROWS) {
                page.repair(rows).await?;
            }
        }
        let rows = own.rows.iter().filter(|row| page.rows.contains(&row.row)).count() as u64;
        Ok(VerifyReply { next: page.rows.end, rows, differences })
    }
}

fn differing(own: &[Row], theirs: &Digests) -> BTreeSet<Bytes> {
    let is_listed = |row: &&Row| {
        let before = &theirs.ranges[..theirs.ranges.partition_point(|range| range.start <= row.row)];
        before.last().is_some_and(|range| range.contains(&row.row))
    };
    let mut listed: BTreeMap<_, _> = theirs.rows.iter().map(|row| (&row.row, &row.digest)).collect();
    let changed: Vec<_> =
        own.iter().filter(is_listed).filter(|row| listed.remove(&row.row) != Some(&row.digest)).collect();
    changed.into_iter().map(|row| &row.row).chain(listed.into_keys()).cloned().collect()
}

impl Page<'_> {
    /// Returns the greatest shard time on either side.
    async fn hold(&self) -> Result<u64, Exception> {
        let hold = Some(Hold { length_ms: HOLD_MS, stamp: self.stamp });
        let call = HoldCall { table: Some(self.name.clone()), rows: Some(self.rows.clone()), hold };
        let here = self.node.hold(&call, self.deadline).await?.stamp;
        let Some((_, partner)) = self.partner else { return Ok(here) };
        Ok(here.max(self.node.ask::<Hold>(partner, "Hold", &call, self.deadline).await?.stamp))
    }

    fn call(&self, buckets: Vec<Bucket>) -> DigestCall {
        DigestCall { table: Some(self.name.clone()), stamp: self.stamp, buckets }
    }

    /// Returns what each of the others is called, and its answer.
    async fn ask_others(&self, own: &[Row]) -> Result<Vec<(String, Digests)>, Exception> {
        self.hold().await?;
        let (mut buckets, mut start, mut rest) = (Vec::new(), self.rows.start.clone(), own);
        while buckets.is_empty() || !rest.is_empty() {
            let bucket;
            (bucket, rest) = rest.split_at(rest.len().min(BUCKET_ROWS));
            let end = rest.first().map_or(&self.rows.end, |next| &next.row).clone();
            buckets.push(Bucket {
                rows: Some(Rows { start: std::mem::replace(&mut start, end.clone()), end }),
                digest: sum(bucket),
            });
        }
        let (call, node) = (self.call(buckets), self.node);
        if let Some((_, partner)) = self.partner {
            return Ok(vec![(partner.to_string(), node.ask(partner, "Digest", &call, self.deadline).await?)]);
        }
        let (owner, mut answers) = (self.placement.holders().owner().map(|owner| owner.node), Vec::new());
        for &replica in self.placement.entry.replicas.iter().filter(|&&replica| Some(replica) != owner) {
            let (order, address) = (Order::Digest(call.clone()), node.context.peers.server_of(replica).address());
            let reply = match node.context.peers.get(replica) {
                Some(peer) => node.send(&peer, self.placement, order, self.deadline).await?,
                None => self.placement.local.as_ref().ok_or_else(not_owner)?.obey(order, self.deadline).await?,
            };
            answers.push((format!("the replica at {address}"), reply.digests.unwrap_or_default()));
        }
        Ok(answers)
    }

    /// It goes through the other side's log, and so reaches every replica there.
    async fn repair(&self, rows: &[Bytes]) -> Result<(), Exception> {
        self.hold().await?;
        let order = Order::Export(ExportCall { stamp: self.stamp, rows: rows.to_vec() });
        let changes = self.node.order(self.placement, order, self.deadline).await?.changes;
        let (kind, rows) = (Kind::Repair.into(), Some(self.rows.clone()));
        let shipment = Shipment { kind, rows, after: self.stamp, changes, ..Shipment::default() };
        let Some((&Linkage { group, shape, me: sender, .. }, partner)) = self.partner else {
            return self.node.land(&self.name, shipment, self.deadline).await.map(drop);
        };
        let call = pack(self.name.clone(), &Shipment { group, shape, sender, addressee: partner.id, ..shipment })?;
        self.node.ask::<Landing>(partner, "Ship", &call, self.deadline).await.map(drop)
    }
}
