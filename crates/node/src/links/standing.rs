//! How far a table's links have come: for tokens, for the home, and for operators.

use std::time::Duration;

use futures_util::future::join_all;
use seiwal_model::partner::State;
use seiwal_model::shard_call::Order;
use seiwal_model::{
    LinkReport, LinkReports, Linkage, Mark, Partner, Signal, Stamp, Standing, Standings, StandingsCall, TableName, Wait,
};
use seiwal_wire::Exception;
use tokio::time::Instant;

use super::line::BRIEF;
use crate::routes::Placement;
use crate::{Fault, Node};

/// A partner that has not answered for this long is down. It is asked about once a second.
const DOWN_AFTER: Duration = Duration::from_secs(3);

impl Node {
    pub(crate) async fn standings(&self, call: &StandingsCall, deadline: Instant) -> Result<Standings, Exception> {
        let name = call.table.clone().unwrap_or_default();
        if call.is_fresh {
            self.order_all(&name, Order::Head(Signal::default()), deadline).await?;
        }
        let replies = self.order_all(&name, Order::Standing(Signal::default()), deadline).await?;
        Ok(Standings { shards: replies.into_iter().filter_map(|reply| reply.standing).collect() })
    }

    /// What a shard must have heard to hold the writes of another cluster's mark. A logged write does not know its
    /// stamp, so its cluster is asked how far it has written.
    pub(crate) async fn waits_for(
        &self,
        placement: &Placement,
        mark: &Mark,
        deadline: Instant,
    ) -> Result<Vec<Wait>, Exception> {
        let mut origins = placement.schema.linkage.iter().flat_map(Linkage::origins);
        let Some(partner) = origins.find(|partner| partner.cluster == mark.origin && mark.stamp == 0) else {
            return Ok(vec![Wait { rows: mark.rows.clone(), stamp: mark.stamp }]);
        };
        let call = StandingsCall { table: placement.schema.name.clone(), is_fresh: true };
        let Standings { shards } = self.ask(partner, "Standings", &call, deadline.max(Instant::now() + BRIEF)).await?;
        let wait = |shard: Standing| {
            Some(Wait { rows: Some(shard.rows?.overlap(mark.rows.as_ref()?)?), stamp: shard.link?.written })
        };
        Ok(shards.into_iter().filter_map(wait).collect())
    }

    pub(crate) async fn link_reports(&self, deadline: Instant) -> LinkReports {
        let (catalog, mut tables) = (self.routes.load().catalog.clone(), Vec::new());
        for schema in catalog.tables.values().map(|table| table.schema()) {
            tables
                .extend(schema.linkage.as_ref().map(|linkage| self.reports_of(schema.table_name(), linkage, deadline)));
        }
        LinkReports { reports: join_all(tables).await.concat() }
    }

    pub(super) async fn reports_of(&self, name: TableName, linkage: &Linkage, deadline: Instant) -> Vec<LinkReport> {
        let call = StandingsCall { table: Some(name.clone()), is_fresh: false };
        let standings = self.standings(&call, deadline.min(Instant::now() + BRIEF)).await;
        let (shards, now_ms) = (standings.as_ref().map_or(&[][..], |all| &all.shards), self.context.peers.clock_ms());
        let report = |partner| {
            let mut report = LinkReport { table: Some(name.clone()), ..report(linkage, partner, shards, now_ms) };
            if let Err(error) = &standings {
                (report.state, report.fault) = ("unknown".to_owned(), Fault::from(error.clone()).to_string());
            }
            report
        };
        linkage.others().filter(|partner| partner.sends() || linkage.own().sends()).map(report).collect()
    }
}

/// Each figure is that of the shard which is worst off.
fn report(linkage: &Linkage, partner: &Partner, shards: &[Standing], now_ms: u64) -> LinkReport {
    let lags = || shards.iter().filter_map(|shard| shard.lags.get(&partner.id));
    let links = || shards.iter().filter_map(|shard| shard.link.as_ref().zip(shard.rows.as_ref()));
    let age = |ms: u64| (ms > 0).then(|| now_ms.saturating_sub(ms));
    let heard = links().map(|(link, rows)| link.progress(partner.id, rows).0).min().unwrap_or(0);
    let ms_since_heard = age(Stamp(heard).ms() as u64);
    let ms_since_contact = lags().map(|lag| lag.contact_ms).min().map_or(ms_since_heard, age);
    let fault = lags().map(|lag| lag.fault.clone()).max().unwrap_or_default();
    let is_silent = ms_since_contact.is_none_or(|ms| ms > DOWN_AFTER.as_millis() as u64);
    let state = match (partner.state(), partner.is_evicted) {
        (State::Leaving | State::Gone, true) => "evicted",
        (State::Leaving | State::Gone, false) => "removed",
        _ if linkage.is_paused_to(partner) => "paused",
        (State::Joining, _) => "seeding",
        _ if linkage.is_joining() => "seeding",
        _ if is_silent || !fault.is_empty() => "down",
        _ if linkage.heir == partner.id || linkage.heir == linkage.me => "promoting",
        _ => "up",
    };
    let link = linkage.link_to(partner).cloned().unwrap_or_default();
    LinkReport {
        table: None,
        name: link.name,
        mode: link.mode,
        partner: Some(partner.clone()),
        is_partner_home: partner.id == linkage.home,
        is_here_home: linkage.is_home(),
        state: state.to_owned(),
        bytes_behind: lags().map(|lag| lag.bytes).sum(),
        ms_behind: lags().filter_map(|lag| age(Stamp(lag.oldest).ms() as u64)).max().unwrap_or(0),
        ms_since_contact,
        ms_since_heard,
        seeded_bytes: match linkage.is_joining() {
            true => links().map(|(link, _)| link.seeded_bytes).sum(),
            false => lags().map(|lag| lag.seeded_bytes).sum(),
        },
        stored_bytes: shards.iter().map(|shard| shard.stored_bytes).sum(),
        fault,
        stranded: links().map(|(link, _)| link.stranded).sum(),
    }
}
