//! Batches. Actions on one row take effect in the order of the request; all writes to a shard share its records.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use prost::Message;
use seiwal_door::answers::{self, MultiReply};
use seiwal_door::{coprocessors_refused, meta};
use seiwal_model::{Mutation, Outcome, Token};
use seiwal_wire::pb::multi_call;
use seiwal_wire::{Class, Exception, pb};

use super::mutate::{conclude, prepare};
use super::{Call, Reply, get};
use crate::routes::{Placement, Route, Routes};

/// Once the rows read reach this size, further gets are told to come again.
const MOST_REPLY_BYTES: usize = 100 << 20;

type Answer = Result<answers::Answer, Exception>;

/// The writes that are waiting to go to one shard, each with its place among the answers and whether it is numbered.
struct Queue<'r> {
    placement: &'r Arc<Placement>,
    mutations: Vec<Mutation>,
    origins: Vec<(usize, &'r Route, Bytes, bool)>,
}

struct Batch<'r> {
    call: &'r Call<'r>,
    routes: &'r Routes,
    nonce_group: u64,
    /// One for each action, or for each atomic group.
    answers: Vec<Answer>,
    /// For each answer, which of the encoded tokens is its own. Only clients that number their writes get them.
    tokens: Vec<Option<usize>>,
    encoded_tokens: Vec<Bytes>,
    /// A region that has sent one write elsewhere must not take a later one.
    redirects: HashMap<Bytes, Result<(), Exception>>,
    queues: Vec<Queue<'r>>,
    /// The rows of the queued writes, if the batch has gets that must wait for them.
    written: Option<HashSet<Bytes>>,
    read_bytes: usize,
}

pub(super) async fn multi(call: &Call<'_>) -> Reply {
    let (request, shares) = answers::read_multi(&call.payload)?;
    let routes = call.node.routes.load_full();
    let has_gets = request.groups.iter().flat_map(|group| &group.actions).any(|action| action.get.is_some());
    let mut batch = Batch {
        call,
        routes: &routes,
        nonce_group: request.nonce_group(),
        answers: Vec::with_capacity(shares.iter().map(Vec::len).sum()),
        tokens: Vec::new(),
        encoded_tokens: Vec::new(),
        redirects: HashMap::default(),
        queues: Vec::new(),
        written: has_gets.then(HashSet::default),
        read_bytes: 0,
    };
    let mut places = Vec::new();
    for (group, shares) in request.groups.iter().zip(&shares) {
        places.push(batch.run(group, shares).await);
    }
    batch.write_queued().await;

    let (mut reply, mut last_token) = (MultiReply::new(call.caller), None);
    for (group, place) in request.groups.iter().zip(places) {
        let entries = reply.add(group, place.clone().map(|place| &batch.answers[place]));
        for (entry, place) in entries.iter_mut().zip(place.unwrap_or_default()) {
            let token = batch.tokens.get(place).copied().flatten().filter(|&token| Some(token) != last_token);
            if let (Some(row), Some(token)) = (&mut entry.row, token) {
                (row.token, last_token) = (Some(batch.encoded_tokens[token].clone()), Some(token));
            }
        }
    }
    Ok(reply.finish())
}

impl<'r> Batch<'r> {
    /// Answers a group's gets and queues its writes. Returns the places of its answers.
    async fn run(&mut self, group: &multi_call::Group, shares: &[Bytes]) -> Result<Range<usize>, Exception> {
        let start = self.answers.len();
        if let Some(parts) = answers::as_one_mutation(group, shares) {
            let route = self.writable(&group.region)?;
            self.queue(route, prepare(route, &parts?, group.condition.as_ref(), self.nonce_group)?);
            return Ok(start..start + 1);
        }
        let route = if group.region.is_meta() {
            None
        } else if group.actions.iter().all(|action| action.get.is_some()) {
            // Whether this is the wrong node depends on each one's level.
            Some(&**self.routes.find(&group.region)?)
        } else {
            Some(self.route(&group.region)?)
        };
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

    fn writable(&mut self, region: &pb::RegionRef) -> Result<&'r Route, Exception> {
        meta::refuse_write(region)?;
        self.route(region)
    }

    fn route(&mut self, region: &pb::RegionRef) -> Result<&'r Route, Exception> {
        let route = self.routes.find(region)?;
        if route.placement.owned().is_some() && self.redirects.is_empty() {
            return Ok(route);
        }
        self.redirects.entry(route.name.clone()).or_insert_with(|| self.call.redirect(route)).clone().map(|()| &**route)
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
        let route = route.at(&mutation.row);
        let place =
            self.queues.iter().rposition(|queue| Arc::ptr_eq(queue.placement, &route.placement)).unwrap_or_else(|| {
                // Most batches are for one shard.
                let room = if self.answers.is_empty() && self.written.is_none() { self.answers.capacity() } else { 0 };
                let (mutations, origins) = (Vec::with_capacity(room), Vec::with_capacity(room));
                self.queues.push(Queue { placement: &route.placement, mutations, origins });
                self.queues.len() - 1
            });
        if let Some(written) = &mut self.written {
            written.insert(mutation.row.clone());
        }
        self.queues[place].origins.push((self.answers.len(), route, mutation.row.clone(), mutation.writer != 0));
        self.queues[place].mutations.push(mutation);
        self.answers.push(Ok(Default::default()));
    }

    async fn write_queued(&mut self) {
        self.written.iter_mut().for_each(HashSet::clear);
        let (node, deadline) = (self.call.node, self.call.deadline);
        let send = |queue: Queue<'r>| (node.write_rows(queue.placement, queue.mutations, deadline), queue.origins);
        let (writes, origins): (Vec<_>, Vec<_>) = self.queues.drain(..).map(send).unzip();
        self.tokens.resize(self.answers.len(), None);
        for (outcomes, origins) in join_all(writes).await.into_iter().zip(origins) {
            let mut outcomes = outcomes.map(Vec::into_iter);
            // Writes that shared a record share a token.
            let mut last = None;
            for (place, route, key, is_numbered) in origins {
                self.answers[place] = match &mut outcomes {
                    Ok(outcomes) => {
                        let outcome = outcomes.next();
                        if let Some(&Ok(Outcome { position, written, .. })) = outcome.as_ref().filter(|_| is_numbered) {
                            if last.replace((position, written)) != last {
                                let token = Token { marks: vec![route.placement.mark(position, written)] };
                                self.encoded_tokens.push(token.encode_to_vec().into());
                            }
                            self.tokens[place] = Some(self.encoded_tokens.len() - 1);
                        }
                        conclude(route, &key, outcome)
                    }
                    Err(exception) => Err(exception.clone()),
                };
            }
        }
    }
}
