//! Batches. Actions on one row take effect in the order of the request; all writes to a shard share its records.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use futures_util::future::join_all;
use seiwal_model::Mutation;
use seiwal_model::row::Row;
use seiwal_wire::cells::{self, Results};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::{multi_call, multi_reply};
use seiwal_wire::{Class, Exception, pb};

use super::mutate::{conclude, prepare};
use super::{Call, Reply, coprocessors_refused, get, meta};
use crate::dispatch::Reach;
use crate::routes::{Placement, Route, Routes};

/// Once the rows read reach this size, further gets are told to come again.
const MOST_REPLY_BYTES: usize = 100 << 20;

/// Whether a condition held or a get is current, and the cells to return.
type Answer = Result<(bool, Row), Exception>;

/// The writes that are waiting to go to one shard, each with its place among the answers.
struct Queue<'r> {
    placement: &'r Arc<Placement>,
    mutations: Vec<Mutation>,
    origins: Vec<(usize, &'r Route, Bytes)>,
}

struct Batch<'r> {
    call: &'r Call<'r>,
    routes: &'r Routes,
    nonce_group: u64,
    /// One for each action, or for each atomic group.
    answers: Vec<Answer>,
    queues: Vec<Queue<'r>>,
    /// The rows of the queued writes, if the batch has gets that must wait for them.
    written: Option<HashSet<Bytes>>,
    read_bytes: usize,
}

pub(super) async fn multi(call: &Call<'_>) -> Reply {
    let mut request: pb::MultiCall = call.payload.decode()?;
    if let Some(condition) = request.condition.take() {
        let [group] = &mut request.groups[..] else { return Err(Exception::invalid("a condition needs one region")) };
        group.condition = Some(condition);
    }
    // All cells are dealt out first, so that a malformed block fails the call before anything is written.
    let mut block = call.payload.cells.clone();
    let mut take = |action: &multi_call::Action| {
        cells::take(&mut block, action.mutation.as_ref().map_or(0, |one| one.cells_in_block()))
    };
    let shares = request.groups.iter().map(|group| group.actions.iter().map(&mut take).collect());
    let shares: Vec<Vec<Bytes>> = shares.collect::<Result<_, _>>()?;

    let routes = call.node.routes.load_full();
    let has_gets = request.groups.iter().flat_map(|group| &group.actions).any(|action| action.get.is_some());
    let mut batch = Batch {
        call,
        routes: &routes,
        nonce_group: request.nonce_group(),
        answers: Vec::new(),
        queues: Vec::new(),
        written: has_gets.then(HashSet::default),
        read_bytes: 0,
    };
    let mut places = Vec::new();
    for (group, shares) in request.groups.iter().zip(&shares) {
        places.push(batch.run(group, shares).await);
    }
    batch.write_queued().await;

    let mut results = Results::new(call.caller.uses_cell_blocks);
    let reply = |(group, place): (_, Result<Range<usize>, Exception>)| {
        let reply = place.and_then(|place| reply(group, &batch.answers[place], &mut results));
        reply.unwrap_or_else(|exception| multi_reply::Group { exception: Some(exception.into()), ..Default::default() })
    };
    let groups: Vec<_> = request.groups.iter().zip(places).map(reply).collect();
    let processed = groups.last().and_then(|group| group.processed);
    Ok(Payload::new(&pb::MultiReply { groups, processed }, results.into_block()))
}

fn is_one_mutation(group: &multi_call::Group) -> bool {
    group.atomic() || group.condition.is_some()
}

impl<'r> Batch<'r> {
    /// Answers a group's gets and queues its writes. Returns the places of its answers.
    async fn run(&mut self, group: &multi_call::Group, shares: &[Bytes]) -> Result<Range<usize>, Exception> {
        let start = self.answers.len();
        if is_one_mutation(group) {
            let route = self.writable(&group.region)?;
            let parts =
                group.actions.iter().zip(shares).map(|(action, share)| Some((action.mutation.as_ref()?, share)));
            let parts: Vec<_> =
                parts.collect::<Option<_>>().ok_or_else(|| Exception::invalid("only mutations can be atomic"))?;
            self.queue(route, prepare(route, &parts, group.condition.as_ref(), self.nonce_group)?);
            return Ok(start..start + 1);
        }
        let route = if meta::is_meta(&group.region) { None } else { Some(self.route(&group.region)?) };
        for (action, share) in group.actions.iter().zip(shares) {
            let answer = match (&action.mutation, &action.get, route) {
                (Some(part), _, Some(route)) => match prepare(route, &[(part, share)], None, self.nonce_group) {
                    Ok(mutation) => {
                        self.queue(route, mutation);
                        continue;
                    }
                    Err(exception) => Err(exception),
                },
                (Some(_), _, None) => meta::refuse_write(&group.region).map(|()| Default::default()),
                (None, Some(get), Some(route)) => self.get(route, get).await,
                (None, Some(get), None) => self.routes.meta.get(get).map(|row| (true, row)),
                (None, None, _) => Err(coprocessors_refused()),
            };
            self.answers.push(answer);
        }
        Ok(start..self.answers.len())
    }

    fn writable(&self, region: &pb::RegionRef) -> Result<&'r Route, Exception> {
        meta::refuse_write(region)?;
        self.route(region)
    }

    fn route(&self, region: &pb::RegionRef) -> Result<&'r Route, Exception> {
        let route = self.routes.find(region)?;
        self.call.redirect(route).map(|()| &**route)
    }

    async fn get(&mut self, route: &Route, get: &pb::Get) -> Answer {
        if self.read_bytes > MOST_REPLY_BYTES {
            let class = if self.call.caller.has_version { Class::ResultTooLarge } else { Class::TooBusy };
            return Err(class.because(format!("the reply has reached {MOST_REPLY_BYTES} bytes")));
        }
        if self.written.as_ref().is_some_and(|rows| rows.contains(&get.row)) {
            self.write_queued().await;
        }
        tokio::task::coop::consume_budget().await;
        get::read(self.call, route, get).await.inspect(|(_, row)| self.read_bytes += row.size())
    }

    fn queue(&mut self, route: &'r Route, mutation: Mutation) {
        let place =
            self.queues.iter().rposition(|queue| Arc::ptr_eq(queue.placement, &route.placement)).unwrap_or_else(|| {
                self.queues.push(Queue { placement: &route.placement, mutations: Vec::new(), origins: Vec::new() });
                self.queues.len() - 1
            });
        if let Some(written) = &mut self.written {
            written.insert(mutation.row.clone());
        }
        self.queues[place].origins.push((self.answers.len(), route, mutation.row.clone()));
        self.queues[place].mutations.push(mutation);
        self.answers.push(Ok(Default::default()));
    }

    async fn write_queued(&mut self) {
        self.written.iter_mut().for_each(HashSet::clear);
        let Call { node, deadline, .. } = *self.call;
        let send =
            |queue: Queue<'r>| (node.write(queue.placement, queue.mutations, Reach::Owner, deadline), queue.origins);
        let (writes, origins): (Vec<_>, Vec<_>) = self.queues.drain(..).map(send).unzip();
        for (outcomes, origins) in join_all(writes).await.into_iter().zip(origins) {
            let mut outcomes = outcomes.map(Vec::into_iter);
            for (place, route, key) in origins {
                self.answers[place] = match &mut outcomes {
                    Ok(outcomes) => conclude(route, &key, outcomes.next()),
                    Err(exception) => Err(exception.clone()),
                };
            }
        }
    }
}

fn reply(
    group: &multi_call::Group,
    answers: &[Answer],
    results: &mut Results,
) -> Result<multi_reply::Group, Exception> {
    if is_one_mutation(group) {
        let (is_applied, row) = answers[0].as_ref().map_err(Clone::clone)?;
        // Entries are numbered from zero, and the first holds all results.
        let entry = |index: usize| multi_reply::Action {
            index: if group.atomic() { Some(index as u32) } else { group.actions[index].index },
            row: Some(if index == 0 { cells::inline(row.cells()) } else { pb::Row::default() }),
            exception: None,
        };
        let actions = (0..group.actions.len()).map(entry).collect();
        return Ok(multi_reply::Group { actions, exception: None, processed: Some(*is_applied) });
    }
    let entry = |(action, answer): (&multi_call::Action, &Answer)| {
        let row = answer.as_ref().ok().map(|found @ (_, row)| match &action.get {
            Some(get) => get::result(results, get, found),
            None if row.is_empty() => pb::Row::default(),
            None => results.add(row, row.len()),
        });
        multi_reply::Action { index: action.index, row, exception: answer.as_ref().err().cloned().map(Into::into) }
    };
    Ok(multi_reply::Group { actions: group.actions.iter().zip(answers).map(entry).collect(), ..Default::default() })
}
