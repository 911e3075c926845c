//! Takes gets and writes to their regions: one call to each server at a time, until each has its answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use seiwal_wire::frame::Payload;
use seiwal_wire::mutation::{SOURCE, numbered};
use seiwal_wire::pb::{multi_call, multi_reply};
use seiwal_wire::{Exception, attribute, pb};
use tokio::time::Instant;

use crate::cluster::{CLIENT_SERVICE, Identity, Server};
use crate::hedge::Kind;
use crate::part::Part;
use crate::regions::{Location, Map, Replica};
use crate::retry::{Attempts, Failure};
use crate::rpc::Ticket;
use crate::{Error, Mutation, Outcome, Result, Row, Token};

pub(crate) enum Action {
    Get(pb::Get),
    Write(Mutation),
}

struct Job {
    action: Action,
    /// The number that tells its repeats from new writes.
    ticket: Option<Ticket>,
    may_have_landed: bool,
    /// Any replica will do.
    is_any: bool,
    /// Why the last attempt failed.
    cause: String,
    result: Option<Result<Outcome>>,
}

/// The part of a call that is for one region.
struct Group<'m> {
    location: &'m Location,
    jobs: Vec<usize>,
    /// It is one write with a condition or several parts.
    is_one_write: bool,
}

impl Job {
    fn new(action: Action) -> Self {
        let result = if let Action::Write(write) = &action { write.check().err().map(Err) } else { None };
        Self { action, ticket: None, may_have_landed: false, is_any: false, cause: String::new(), result }
    }

    fn row(&self) -> &[u8] {
        match &self.action {
            Action::Get(get) => &get.row,
            Action::Write(write) => write.row(),
        }
    }

    /// Fits it to the cluster, once.
    fn adapt(&mut self, part: &Part, identity: &Identity) -> Result<()> {
        match &mut self.action {
            Action::Get(get) => {
                self.is_any = part.adapt(identity, Some(&get.row), &mut get.consistency, &mut get.attributes)?
            }
            // HBase would apply a replay again.
            Action::Write(write)
                if !identity.is_seiwal
                    && write.parts.iter().any(|part| attribute(&part.attributes, SOURCE).is_some()) =>
            {
                return Err(Error::needs_seiwal());
            }
            Action::Write(_) => {}
        }
        Ok(())
    }

    /// Marks a write, once, so that the server can recognise it.
    fn mark(&mut self, location: &Location, is_seiwal: bool) {
        let (Action::Write(write), None) = (&mut self.action, &self.ticket) else { return };
        if is_seiwal {
            self.ticket = Some(location.numbering.take(1));
        } else {
            write
                .parts
                .iter_mut()
                .filter(|part| part.accumulates() && part.nonce() == 0)
                .for_each(|part| part.nonce = Some(fastrand::u64(1..)));
        }
    }

    fn is_repeatable(&self, is_seiwal: bool) -> bool {
        is_seiwal || !matches!(&self.action, Action::Write(write) if !write.has_nonce_in_hbase())
    }

    fn fail(&mut self, failure: Failure, is_seiwal: bool) {
        let is_write = matches!(self.action, Action::Write(_));
        let is_in_doubt = match &failure {
            Failure::NotSent(_) => false,
            Failure::Unanswered(_) => is_write,
            // A Seiwal node may have passed it on, or appended it, before it gave up.
            Failure::Answered(exception) if is_seiwal => is_write && exception.class.is_retried(),
            Failure::Answered(exception) => is_write && Error::leaves_doubt(exception),
        };
        self.may_have_landed |= is_in_doubt;
        match failure.into_cause() {
            Ok(cause) => self.cause = cause,
            Err(error) if self.may_have_landed => self.result = Some(Err(Error::InDoubt(error.to_string()))),
            Err(error) => self.result = Some(Err(error)),
        }
        if self.may_have_landed && !self.is_repeatable(is_seiwal) {
            self.give_up();
        }
    }

    fn give_up(&mut self) {
        let error = if self.may_have_landed { Error::InDoubt } else { Error::Unavailable };
        self.result.get_or_insert_with(|| Err(error(self.cause.clone())));
    }
}

/// Returns the result of each action, in order.
pub(crate) async fn run(part: &Arc<Part>, actions: Vec<Action>, deadline: Instant) -> Vec<Result<Outcome>> {
    let (mut attempts, mut identity) = (Attempts::new(deadline), None);
    let mut jobs: Vec<_> = actions.into_iter().map(Job::new).collect();
    let is_open = |job: &Job| job.result.is_none();
    while jobs.iter().any(is_open) {
        let map = async {
            let is_first = identity.is_none();
            if is_first {
                let identity = *identity.insert(part.cluster.identity(attempts.limit()).await?);
                for job in jobs.iter_mut().filter(|job| is_open(job)) {
                    job.result = job.adapt(part, identity).err().map(Err);
                }
            }
            part.map(is_first && jobs.iter().all(|job| job.is_any), attempts.limit()).await
        };
        let (map, mut failures) = (map.await, Vec::new());
        let is_seiwal = identity.is_some_and(|identity| identity.is_seiwal);
        match map {
            Err(failure) => {
                failures.extend((0..jobs.len()).filter(|&job| is_open(&jobs[job])).map(|job| (job, failure.clone())))
            }
            Ok(map) => {
                let calls = plan(&mut jobs, &map, is_seiwal, &mut failures);
                let are_repeatable = jobs.iter().all(|job| job.is_repeatable(is_seiwal));
                let limit = if are_repeatable { attempts.limit() } else { attempts.deadline };
                let answers = join_all(calls.values().map(|groups| send(part, &jobs, groups, limit))).await;
                for (job, answer) in answers.into_iter().flatten() {
                    match answer {
                        Ok(outcome) => {
                            jobs[job].ticket.take().into_iter().for_each(Ticket::settle);
                            jobs[job].result = Some(Ok(outcome));
                        }
                        Err(failure) => failures.push((job, failure)),
                    }
                }
                if failures.iter().any(|(_, failure)| failure.is_misdirected()) {
                    part.regions.distrust(&map);
                }
            }
        }
        failures.into_iter().for_each(|(job, failure)| jobs[job].fail(failure, is_seiwal));
        if jobs.iter().any(is_open) && !attempts.pause().await {
            jobs.iter_mut().for_each(Job::give_up);
        }
    }
    jobs.into_iter().map(|job| job.result.expect("none is open")).collect()
}

/// The groups for each server, and for each team of servers that can answer the same gets. Jobs of one region keep
/// their order.
fn plan<'m>(
    jobs: &mut [Job],
    map: &'m Map,
    is_seiwal: bool,
    failures: &mut Vec<(usize, Failure)>,
) -> BTreeMap<(bool, &'m str), Vec<Group<'m>>> {
    let mut calls = BTreeMap::<_, Vec<Group<'m>>>::new();
    for (index, job) in jobs.iter_mut().enumerate().filter(|(_, job)| job.result.is_none()) {
        let location = match map.holding(job.row()) {
            Ok(location) => &**location,
            Err(failure) => {
                failures.push((index, failure));
                continue;
            }
        };
        job.mark(location, is_seiwal);
        let is_one_write =
            matches!(&job.action, Action::Write(write) if write.parts.len() + write.conditions.len() > 1);
        let servers = if job.is_any { &location.team } else { &location.replicas[0].server.address };
        let groups = calls.entry((job.is_any, &servers[..])).or_default();
        match groups.iter_mut().rfind(|group| std::ptr::eq(group.location, location)) {
            Some(group) if !group.is_one_write && !is_one_write => group.jobs.push(index),
            _ => groups.push(Group { location, jobs: vec![index], is_one_write }),
        }
    }
    calls
}

type Answer = Result<Outcome, Failure>;

async fn send(part: &Arc<Part>, jobs: &[Job], groups: &[Group<'_>], limit: Instant) -> Vec<(usize, Answer)> {
    let (location, first) = (groups[0].location, &jobs[groups[0].jobs[0]]);
    if !first.is_any {
        return send_to(&location.replicas[0].server, part, jobs, groups, limit).await;
    }
    let attempt = async |replica: &Replica| {
        let answers = send_to(&replica.server, part, jobs, groups, limit).await;
        if answers.iter().all(|(_, answer)| answer.as_ref().err().is_none_or(Failure::is_final)) {
            Ok(answers)
        } else {
            Err(answers)
        }
    };
    let kind = if jobs.len() == 1 { Kind::Get } else { Kind::Gets };
    Box::pin(part.ask_any(kind, location, attempt, |_| false)).await.unwrap_or_else(|answers| answers)
}

async fn send_to(
    server: &Server,
    part: &Part,
    jobs: &[Job],
    groups: &[Group<'_>],
    limit: Instant,
) -> Vec<(usize, Answer)> {
    let given =
        jobs.iter().find_map(|job| if let Action::Write(write) = &job.action { write.nonce_group } else { None });
    let (mut block, nonce_group) = (Vec::new(), given.or(Some(part.cluster.nonce_group)));
    let encoded = groups.iter().map(|group| encode(server, jobs, group, &mut block)).collect();
    let call = Payload::new(&pb::MultiCall { groups: encoded, nonce_group, condition: None }, block);
    let reply = server.call(CLIENT_SERVICE, "Multi", call, limit).await;
    let garbled = |error: Exception| Failure::Unanswered(format!("the reply cannot be read: {}", error.text));
    reply.and_then(|reply| decode(groups, reply).map_err(garbled)).unwrap_or_else(|failure| {
        groups.iter().flat_map(|group| &group.jobs).map(|&job| (job, Err(failure.clone()))).collect()
    })
}

fn encode(server: &Server, jobs: &[Job], group: &Group<'_>, block: &mut Vec<u8>) -> multi_call::Group {
    let replica = group.location.replicas.iter().find(|replica| replica.server.address == server.address);
    let (region, actions) = (replica.expect("it is in the team").name.clone(), Vec::with_capacity(group.jobs.len()));
    let mut encoded = multi_call::Group { region, actions, ..Default::default() };
    let mut add = |mutation, get| {
        encoded.actions.push(multi_call::Action { index: Some(encoded.actions.len() as u32), mutation, get });
    };
    for &job in &group.jobs {
        match &jobs[job].action {
            Action::Get(get) => add(None, Some(get.clone())),
            Action::Write(write) => {
                let mut number = jobs[job].ticket.as_ref().map(|ticket| numbered(ticket.writer, ticket.first));
                for part in &write.parts {
                    let mut part = part.for_call(block);
                    part.attributes.reserve_exact(number.iter().len());
                    part.attributes.extend(number.take());
                    add(Some(part), None);
                }
                block.extend_from_slice(&write.cells);
                (encoded.atomic, encoded.condition) = (Some(write.parts.len() > 1), write.conditions.first().cloned());
            }
        }
    }
    encoded
}

fn decode(groups: &[Group<'_>], mut payload: Payload) -> Result<Vec<(usize, Answer)>, Exception> {
    let mut replies = payload.decode::<pb::MultiReply>()?.groups.into_iter();
    let missing = || Exception::invalid("it does not answer every action");
    let (mut answers, mut token) = (Vec::new(), Token::default());
    for group in groups {
        let multi_reply::Group { actions, exception, processed } = replies.next().ok_or_else(missing)?;
        let mut slots: Vec<Option<Answer>> =
            vec![exception.map(|named| Err(Exception::from(named).into())); group.jobs.len()];
        for multi_reply::Action { index, row, exception } in actions {
            let mut row = row.unwrap_or_default();
            token = row.token.take().map_or(token, Token);
            let (token, exists, stale) = (token.clone(), row.exists, row.stale);
            let row = Row::read(row, &mut payload.cells)?;
            let outcome = Outcome { is_applied: processed != Some(false), row, token, exists, stale };
            // Of the entries for one write, the first has all its results.
            let slot = slots.get_mut(if group.is_one_write { 0 } else { index.unwrap_or_default() as usize });
            slot.ok_or_else(missing)?
                .get_or_insert(exception.map_or(Ok(outcome), |named| Err(Exception::from(named).into())));
        }
        for (&job, slot) in group.jobs.iter().zip(slots) {
            answers.push((job, slot.ok_or_else(missing)?));
        }
    }
    Ok(answers)
}
