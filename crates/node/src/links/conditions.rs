//! Conditional writes to a linked table, which its home decides.
//!
//! Each goes through the shard's own log first. That is where it is known for certain whether this cluster is the home,
//! whether the write is a repeat, and which writes came before it.

use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::join_all;
use seiwal_model::outcome::Verdict;
use seiwal_model::shard_call::Order;
use seiwal_model::{DecideCall, Mutation, Nonce, Outcome, Position, Rows, TableName, Wait};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use super::not_linked;
use crate::dispatch::Reach;
use crate::routes::Placement;
use crate::shard::Outcomes;
use crate::{Fault, Node};

/// How long a write waits for its home, and how long the home waits for the writes that came before.
const PATIENCE: Duration = Duration::from_secs(10);
const HEARING_PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(50);

/// Clients know an unknown outcome by its first words.
fn in_doubt(cause: impl std::fmt::Display) -> Exception {
    Exception::invalid(format!("the write may or may not have taken effect: {cause}"))
}

fn undecided(name: &TableName, was_asked: bool, cause: &str) -> Exception {
    let text = format!("the home of table {name} decides its conditional writes, but {cause}");
    if was_asked { in_doubt(text) } else { Exception::invalid(text) }
}

impl Node {
    /// Carries out clients' mutations, those of one row in their order.
    pub(crate) async fn write_rows(
        &self,
        placement: &Placement,
        mutations: Vec<Mutation>,
        deadline: Instant,
    ) -> Result<Outcomes, Exception> {
        if placement.schema.linkage.is_none() || mutations.iter().all(|mutation| mutation.condition.is_none()) {
            return self.write(placement, mutations, Reach::Owner, deadline).await;
        }
        Ok(Box::pin(self.write_in_runs(placement, mutations, deadline)).await)
    }

    async fn write_in_runs(&self, placement: &Placement, mutations: Vec<Mutation>, deadline: Instant) -> Outcomes {
        let (count, mut rest) = (mutations.len(), mutations.into_iter().peekable());
        let mut outcomes = Vec::with_capacity(count);
        while rest.peek().is_some() {
            let mut undecided = HashSet::default();
            let mut fits = |one: &Mutation| {
                if one.condition.is_some() { undecided.insert(one.row.clone()) } else { !undecided.contains(&one.row) }
            };
            let run: Vec<_> = std::iter::from_fn(|| rest.next_if(&mut fits)).collect();
            let here = match self.write(placement, run.clone(), Reach::Owner, deadline).await {
                Ok(here) => here,
                Err(error) if error.class == Class::NotServingRegion => vec![Err(Fault::NotOwner(error.text))],
                Err(error) => vec![Err(error.into())],
            };
            let mut decisions = Vec::new();
            for (mutation, outcome) in run.into_iter().zip(here) {
                decisions.push(async move {
                    match outcome? {
                        outcome if outcome.verdict() == Verdict::NotHome => Ok(self
                            .ask_home(placement.schema.table_name(), mutation, outcome.written, deadline)
                            .await?),
                        outcome => Ok(outcome),
                    }
                });
            }
            let before = outcomes.len();
            outcomes.extend(join_all(decisions).await);
            // What follows must not overtake a write that is to be sent again.
            if let Some(fault) = outcomes[before..].iter().find_map(|one: &Result<_, Fault>| one.clone().err()) {
                outcomes.resize(count, Err(fault));
                break;
            }
        }
        outcomes
    }

    async fn ask_home(
        &self,
        name: TableName,
        mutation: Mutation,
        after: u64,
        deadline: Instant,
    ) -> Result<Outcome, Exception> {
        // As a nonce, a client's number leaves no gap for the home to remember.
        let (group, nonce) =
            if mutation.writer == 0 { (fastrand::u64(..), 0) } else { (mutation.writer, mutation.sequence) };
        let mutation =
            Mutation { nonce: mutation.nonce.or(Some(Nonce { group, nonce })), writer: 0, sequence: 0, ..mutation };
        let (limit, row) = (deadline.min(Instant::now() + PATIENCE), mutation.row.clone());
        let mut call = DecideCall { table: Some(name.clone()), group: 0, mutation: Some(mutation), after };
        // The home that may have carried it out.
        let mut asked = None;
        let outcome = loop {
            let linkage = self.linkage_of(&name)?;
            let home = linkage.partner(linkage.home);
            let fail = |cause: &str| undecided(&name, asked.is_some(), cause);
            call.group = linkage.group;
            let result = match () {
                () if asked.is_some_and(|asked| asked != home.id) => return Err(fail("the table's home has moved")),
                () if linkage.is_home() => self.decide(call.clone(), limit).await,
                () if linkage.own().is_paused() => return Err(fail("the link to it is paused")),
                () => self.line_to(home).await.map_err(|error| fail(&error.text))?.call("Decide", &call, limit).await,
            };
            let cause;
            (asked, cause) = match result {
                Ok(outcome) if !matches!(outcome.verdict(), Verdict::NotHome | Verdict::Standby) => break outcome,
                Ok(outcome) if outcome.reason.is_empty() => (asked, "it is moving".to_owned()),
                Ok(outcome) => (asked, outcome.reason),
                Err(error) if error.class.is_retried() => (Some(home.id), error.text),
                Err(error) => return Err(fail(&error.text)),
            };
            if Instant::now() + RETRY >= limit {
                return Err(undecided(&name, asked.is_some(), &cause));
            }
            sleep(RETRY).await;
        };
        // The caller's next read here must see what the home has decided, and what it decided by.
        match self.hear_row(&name, &row, outcome.written, deadline.min(Instant::now() + PATIENCE)).await {
            Err(error) if outcome.verdict() == Verdict::Applied => {
                Err(in_doubt(format!("its home has it, but {}", error.text)))
            }
            heard => Ok(Outcome { position: heard.unwrap_or_default(), ..outcome }),
        }
    }

    /// Waits for the origin of a stamp, through a split too. Returns the position in the row's shard.
    async fn hear_row(
        &self,
        name: &TableName,
        row: &[u8],
        stamp: u64,
        deadline: Instant,
    ) -> Result<Option<Position>, Exception> {
        loop {
            let order = Order::Hear(Wait { rows: Some(Rows::of(row)), stamp });
            match self.order(&*self.placement_at(name, row)?, order, deadline).await {
                Err(error) if error.class.is_retried() && Instant::now() + RETRY < deadline => sleep(RETRY).await,
                reply => return Ok(reply?.head),
            }
        }
    }

    pub(crate) async fn decide(&self, call: DecideCall, deadline: Instant) -> Result<Outcome, Exception> {
        let (name, mutation) = (call.table.unwrap_or_default(), call.mutation.unwrap_or_default());
        if self.linkage_of(&name).ok().is_none_or(|linkage| linkage.group != call.group) || mutation.errand.is_some() {
            return Err(not_linked(&name));
        }
        let limit = deadline.min(Instant::now() + HEARING_PATIENCE);
        if call.after > 0 && self.hear_row(&name, &mutation.row, call.after, limit).await.is_err() {
            let reason = "this cluster's earlier writes have yet to reach it".to_owned();
            return Ok(Outcome { verdict: Verdict::NotHome.into(), reason, ..Outcome::default() });
        }
        self.write_one(&*self.placement_at(&name, &mutation.row)?, mutation, deadline).await
    }
}
