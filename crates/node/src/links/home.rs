//! What a table's home carries through: new rules get their stamp, partners join and leave, and the home moves.
//!
//! Each step follows from the linkage and from what the shards have logged, so any node can take it up.

use std::sync::Arc;

use seiwal_cluster::links;
use seiwal_model::partner::State;
use seiwal_model::shard_call::Order;
use seiwal_model::{Linkage, Partner, Signal, Standing, Standings, StandingsCall, Table, TableName};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep, sleep_until};

use super::ROUND;
use super::line::BRIEF;
use crate::changes::wait_until;
use crate::fault::Complaints;
use crate::{Fault, Node};

impl Node {
    pub(crate) async fn preside(self: &Arc<Self>, name: &TableName) {
        let mut complaints = Complaints::default();
        while let Some(linkage) = self.linkage_of(name).ok().filter(Linkage::is_home) {
            let result = self.take_step(name, &linkage).await.map_err(Fault::from);
            complaints.note(format_args!("table {name}: a change to its links is held up"), result);
            sleep(ROUND).await;
        }
    }

    async fn take_step(self: &Arc<Self>, name: &TableName, known: &Linkage) -> Result<(), Exception> {
        if !known.unstamped.is_empty() || known.heir != 0 {
            // Clients that append to the log have then heard that it takes no more writes.
            sleep_until(self.routes.load_full().writers_told).await;
            self.order_all(name, Order::Head(Signal::default()), Instant::now() + BRIEF).await?;
            let shards = self.standings_of(name, known, known.own()).await?;
            let is_drained = |shard: &Standing| {
                let delivered = shard.lags.get(&known.heir).and_then(|lag| lag.delivered).unwrap_or_default();
                shard.link.as_ref().is_some_and(|link| {
                    delivered.stamp >= link.altered && (delivered.stamp >= link.written || !known.is_standby())
                })
            };
            if !shards.iter().all(|shard| shard.link.as_ref().is_some_and(|link| link.version == known.version)) {
                return Ok(());
            } else if !known.unstamped.is_empty() {
                let since = shards.iter().map(|shard| shard.time).max().unwrap_or(0) + 1;
                return self.revise(name, known, |linkage| links::stamp(linkage, since)).await;
            } else if shards.iter().all(is_drained) {
                return self.revise(name, known, |linkage| links::crown(linkage, known.heir)).await;
            }
        }
        let mut result = Ok(());
        for partner in known.others() {
            let (is_done, next) = match partner.state() {
                State::Joining => (self.is_seeded(name, known, partner).await, State::Active),
                State::Leaving => (self.is_passed_on(name, known, partner).await, State::Gone),
                State::Active | State::Gone => continue,
            };
            if is_done == Ok(true) {
                let advance = |linkage: &mut Linkage| {
                    links::edit(linkage, partner.id, |partner| partner.set_state(next));
                    links::bump(linkage, false);
                };
                return self.revise(name, known, advance).await;
            }
            result = result.and(is_done.map(drop));
        }
        result
    }

    async fn standings_of(
        &self,
        name: &TableName,
        linkage: &Linkage,
        partner: &Partner,
    ) -> Result<Vec<Standing>, Exception> {
        let (call, deadline) = (StandingsCall { table: Some(name.clone()), is_fresh: false }, Instant::now() + BRIEF);
        let Standings { shards } = match partner.id == linkage.me {
            true => self.standings(&call, deadline).await?,
            false => self.ask(partner, "Standings", &call, deadline).await?,
        };
        if !shards.iter().all(|shard| shard.link.as_ref().is_some_and(|link| link.group == linkage.group)) {
            return Err(Class::TooBusy.because(format!("{partner} has another table of that name")));
        }
        Ok(shards)
    }

    async fn is_seeded(&self, name: &TableName, linkage: &Linkage, partner: &Partner) -> Result<bool, Exception> {
        let is_seeded = |Standing { rows, link, .. }: &Standing| {
            link.as_ref().zip(rows.as_ref()).is_some_and(|(link, rows)| link.unseeded(rows).is_none())
        };
        match self.standings_of(name, linkage, partner).await {
            Err(error) if error.class == Class::TableNotFound => Ok(false),
            shards => Ok(shards?.iter().all(is_seeded)),
        }
    }

    /// Whether every partner has given every other what it has of the writes of one that is leaving.
    async fn is_passed_on(&self, name: &TableName, linkage: &Linkage, leaving: &Partner) -> Result<bool, Exception> {
        let is_done = |shard: &Standing| {
            shard.link.as_ref().is_some_and(|link| link.version >= leaving.left)
                && shard.lags.values().all(|lag| lag.delivered.unwrap_or_default().shape >= leaving.left)
        };
        for partner in linkage.partners.iter().filter(|partner| partner.is_member() && leaving.sends()) {
            if !self.standings_of(name, linkage, partner).await?.iter().all(is_done) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A table that loses its last partner loses its linkage, so its shards must have all the rules in that.
    pub(super) async fn check_rules_applied(&self, name: &TableName, linkage: &Linkage) -> Result<(), Exception> {
        if !linkage.unstamped.is_empty() {
            return Err(Class::TooBusy.because(format!("table {name} is being altered")));
        }
        self.order_all(name, Order::Align(Signal::default()), Instant::now() + BRIEF).await.map(drop)
    }

    /// Returns once the rules that a change of the catalog has given a linked table hold in all its shards here.
    pub(crate) async fn await_stamped(&self, version: u64, deadline: Instant) -> Result<(), Exception> {
        let is_altered = |table: &&Table| {
            table.schema().version >= version && table.schema().linkage.as_ref().is_some_and(Linkage::is_home)
        };
        let catalog = self.routes.load().catalog.clone();
        for name in catalog.tables.values().filter(is_altered).map(|table| table.schema().table_name()) {
            if !wait_until(deadline, || !self.linkage_of(&name).is_ok_and(|linkage| !linkage.unstamped.is_empty()))
                .await
            {
                return Err(
                    Class::TooBusy.because(format!("the change to table {name} waits for a shard that has no owner"))
                );
            }
            self.sync_peers(deadline).await;
            self.order_all(&name, Order::Align(Signal::default()), deadline).await?;
        }
        Ok(())
    }
}
