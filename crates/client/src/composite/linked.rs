//! Writes to clusters that are linked. A write goes to one of them, since the link takes it to the others.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use seiwal_model::link::Mode;
use seiwal_model::linkage::STANDBY;
use seiwal_model::{Linkage, LogMap, Mark, Token};
use seiwal_wire::PEER_SERVICE;
use seiwal_wire::frame::Payload;
use tokio::time::Instant;

use crate::part::Part;
use crate::retry::{Attempts, Failure};
use crate::{Class, Error, Mutation, Outcome, Result, Table};

/// The clusters are asked again after this long, and past that the answer is waited for.
const PERIOD: Duration = Duration::from_secs(1);
const MOST_AGE: Duration = Duration::from_secs(5);
/// How long a write is left to one cluster before another is considered.
const TURN: Duration = Duration::from_secs(5);
/// How long reads elsewhere wait for a write. A cluster that was lost may never deliver it.
const MEMORY: Duration = Duration::from_secs(5);

/// What one cluster has said of a table.
#[derive(Default)]
pub(crate) struct Standing(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// When it was last asked, and when that last ended.
    asked: Option<Instant>,
    ended: Option<Instant>,
    /// Its last answer: a linkage, or that there is none.
    answer: Option<Option<Linkage>>,
    is_reachable: bool,
    /// This client's writes to the other clusters, and when it made the last.
    elsewhere: Option<(Token, Instant)>,
}

impl Standing {
    pub(crate) fn add_own_writes(&self, row: Option<&[u8]>, token: &mut Token) {
        let known = self.0.lock();
        let marks = known.elsewhere.iter().filter(|(_, at)| at.elapsed() < MEMORY).flat_map(|(token, _)| &token.marks);
        let covers = |rows: &seiwal_model::Rows| row.is_none_or(|row| rows.contains(row));
        marks.filter(|mark| mark.rows.as_ref().is_none_or(covers)).for_each(|mark| token.add(mark.clone()));
    }
}

impl Part {
    async fn ask_linkage(self: Arc<Self>) {
        let limit = Instant::now() + PERIOD;
        let ask = async {
            if !self.cluster.identity(limit).await?.is_seiwal {
                return Ok(None);
            }
            let map: LogMap = self.cluster.discover(PEER_SERVICE, "LogMap", Payload::of(&self.name), limit).await?;
            Ok(map
                .schema
                .and_then(|schema| schema.linkage)
                .filter(|linkage| linkage.others().any(|one| one.is_member())))
        };
        let answer: Result<_, Failure> = ask.await;
        let mut known = self.standing.0.lock();
        (known.ended, known.is_reachable) =
            (Some(Instant::now()), !matches!(&answer, Err(failure) if !failure.is_final()));
        match answer {
            // A link may be about to create the table, so the next write asks again.
            Err(Failure::Answered(refusal)) if refusal.class == Class::TableNotFound => {
                (known.answer, known.ended) = (Some(None), None)
            }
            Err(failure) if !failure.is_final() => {}
            answer => known.answer = Some(answer.unwrap_or_default()),
        }
    }
}

fn had_no_effect(result: &Result<Outcome>) -> bool {
    match result {
        Err(Error::Refused { message, .. }) => message.starts_with(STANDBY),
        result => matches!(result, Err(Error::Unavailable(_))),
    }
}

impl Table {
    /// Asks the clusters that are due. It waits for them only if what is known is too old, or with `is_urgent`.
    async fn refresh_linkage(&self, is_urgent: bool) {
        let mut waits = Vec::new();
        for part in self.parts.iter() {
            let mut known = part.standing.0.lock();
            if is_urgent || known.ended.is_none_or(|ended| ended.elapsed() > MOST_AGE) {
                waits.push(part.clone().ask_linkage());
            } else if known.asked.is_none_or(|asked| asked.elapsed() > PERIOD) {
                tokio::spawn(part.clone().ask_linkage());
            } else {
                continue;
            }
            known.asked = Some(Instant::now());
        }
        join_all(waits).await;
    }

    /// The cluster that should take writes, or `None` if they are not linked.
    fn writable(&self) -> Result<Option<usize>> {
        let known: Vec<_> = self.parts.iter().map(|part| part.standing.0.lock()).collect();
        if known.iter().all(|one| one.answer.is_none()) {
            return Err(Error::Unavailable("no cluster has said whether the table is linked".to_owned()));
        }
        let linkage = |at: usize| known[at].answer.as_ref()?.as_ref();
        let Some(newest) = (0..known.len()).filter_map(linkage).max_by_key(|one| one.version) else { return Ok(None) };
        if (0..known.len()).filter_map(linkage).any(|one| one.group != newest.group) {
            return Err(Error::invalid("the clusters' tables are linked, but not with each other"));
        }
        let rank = |&at: &usize| {
            let mode = linkage(at).map(|own| newest.partner(own.me)).filter(|me| me.is_member()).map(|me| me.mode());
            (mode != Some(Mode::Mesh), !known[at].is_reachable, self.parts[at].cluster.distance())
        };
        // Writes to a one-way target, or to a table that is no partner, would stay there.
        let best = (0..known.len()).min_by_key(rank).filter(|at| !rank(at).0);
        best.map(Some).ok_or_else(|| {
            Error::Unavailable(format!("{STANDBY}, or passes on no writes, and so does each other that answers"))
        })
    }

    /// Writes to one cluster if they are linked, and otherwise to all.
    pub(crate) async fn write_composite(&self, writes: Vec<Mutation>, deadline: Instant) -> Vec<Result<Outcome>> {
        let mut results = vec![Err(Error::Unavailable(String::new())); writes.len()];
        let (mut attempts, mut open): (_, Vec<_>) = (Attempts::new(deadline), (0..writes.len()).collect());
        for attempt in 0.. {
            self.refresh_linkage(attempt > 0).await;
            let writes = open.iter().map(|&place| writes[place].clone()).collect();
            let (is_last, tried) = match self.writable() {
                Ok(None) => (true, self.write_everywhere(writes, deadline).await),
                Ok(Some(at)) => (false, self.write_to(at, writes, deadline.min(Instant::now() + TURN)).await),
                Err(error) => (false, vec![Err(error); open.len()]),
            };
            open.iter().zip(tried).for_each(|(&place, result)| results[place] = result);
            open.retain(|&place| had_no_effect(&results[place]));
            if is_last || open.is_empty() || !attempts.pause().await {
                break;
            }
        }
        results
    }

    async fn write_to(&self, at: usize, writes: Vec<Mutation>, deadline: Instant) -> Vec<Result<Outcome>> {
        let results = self.parts[at].write(writes, self.write_level, deadline).await;
        let is_own = |mark: &Mark| {
            results
                .iter()
                .flatten()
                .take(1)
                .flat_map(|first| first.token.marks().marks)
                .any(|one| one.origin == mark.origin)
        };
        for (_, other) in
            self.parts.iter().enumerate().filter(|&(other, _)| other != at && results.iter().any(Result::is_ok))
        {
            let mut known = other.standing.0.lock();
            let mut token =
                known.elsewhere.take().filter(|(_, at)| at.elapsed() < MEMORY).unzip().0.unwrap_or_default();
            // What a cluster that has been given up still holds must not be waited for.
            token.marks.retain(is_own);
            results.iter().flatten().flat_map(|outcome| outcome.token.marks().marks).for_each(|mark| token.add(mark));
            known.elsewhere = Some((token, Instant::now()));
        }
        results
    }
}
