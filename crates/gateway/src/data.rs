//! Get, Mutate and Multi.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use futures_util::future::join_all;
use seiwal_client::{Mutation, Outcome, Table};
use seiwal_door::answers::{self, Answer, MultiReply};
use seiwal_door::{Reply, Request, coprocessors_refused, meta};
use seiwal_model::row::Row;
use seiwal_wire::pb::multi_call;
use seiwal_wire::{Exception, mutation, pb};

use crate::{Gateway, Sides, exception};

enum Action {
    Get(pb::Get),
    Write(Mutation),
}

/// Actions with their places among the answers.
type Actions = Vec<(usize, Action)>;

fn answer(outcome: Outcome, is_get: bool) -> Answer {
    let mut row = Row::new(&outcome.row.key);
    outcome.row.cells.iter().for_each(|cell| row.push(&cell.family, &cell.qualifier, cell.timestamp, &cell.value));
    if outcome.exists == Some(true) && row.is_empty() {
        // The reply will say only that there is a cell.
        row.push(b"", b"", 0, b"");
    }
    (if is_get { outcome.stale != Some(true) } else { outcome.is_applied }, row)
}

fn write_of(
    parts: &[(&pb::Mutation, &Bytes)],
    condition: Option<&pb::Condition>,
    nonce_group: Option<u64>,
) -> Result<Mutation, Exception> {
    let whole = |&(part, cells): &(&pb::Mutation, &Bytes)| {
        let mut part = part.clone();
        mutation::inline(&mut part, &mut cells.clone())?;
        part.row.get_or_insert_default();
        Ok(part)
    };
    let parts = parts.iter().map(whole).collect::<Result<Vec<_>, Exception>>()?;
    if parts.is_empty() {
        return Err(Exception::invalid("the mutation is empty"));
    }
    Ok(Mutation::raw(parts, condition.cloned(), nonce_group))
}

async fn read(table: &Table, gets: Vec<pb::Get>) -> Vec<Result<Answer, Exception>> {
    let results = table.raw_get(gets).await.into_iter();
    results.map(|result| result.map(|outcome| answer(outcome, true)).map_err(|error| exception(error, true))).collect()
}

async fn write(table: &Table, writes: Vec<Mutation>) -> Vec<Result<Answer, Exception>> {
    let depend_on_row: Vec<_> = writes.iter().map(Mutation::depends_on_row).collect();
    let results = table.write_many(writes).await.into_iter().zip(depend_on_row);
    results
        .map(|(result, depends_on_row)| {
            result.map(|outcome| answer(outcome, false)).map_err(|error| exception(error, !depends_on_row))
        })
        .collect()
}

/// Carries out one table's actions. Gets and writes go side by side, until one comes for a row that the others have.
async fn run(table: Sides, actions: Actions) -> Vec<(usize, Result<Answer, Exception>)> {
    let (mut answers, mut actions) = (Vec::with_capacity(actions.len()), actions.into_iter().peekable());
    while actions.peek().is_some() {
        let (mut read_rows, mut written_rows) = (HashSet::new(), HashSet::new());
        let (mut gets, mut writes): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) = Default::default();
        while let Some((place, action)) = actions.next_if(|(_, action)| match action {
            Action::Get(get) => !written_rows.contains(&get.row),
            Action::Write(write) => !read_rows.contains(write.row()),
        }) {
            match action {
                Action::Get(get) => {
                    read_rows.insert(get.row.clone());
                    gets.extend([(place, get)]);
                }
                Action::Write(write) => {
                    written_rows.insert(write.row().clone());
                    writes.extend([(place, write)]);
                }
            }
        }
        let (found, written) = tokio::join!(read(&table.reading, gets.1), write(&table.writing, writes.1));
        answers.extend(gets.0.into_iter().zip(found).chain(writes.0.into_iter().zip(written)));
    }
    answers
}

impl Gateway {
    fn get_of(&self, get: &pb::Get) -> Result<pb::Get, Exception> {
        let mut get = get.clone();
        self.set_level(&mut get.consistency, &mut get.attributes).map(|()| get)
    }

    async fn get_meta(&self, request: &Request, get: &pb::Get) -> Result<Answer, Exception> {
        Ok((true, Box::pin(self.meta(request, &get.row, &get.row)).await?.get(get)?))
    }

    pub(crate) async fn get(&self, request: &Request) -> Reply {
        let pb::GetCall { region, get } = request.payload.decode()?;
        let answer = match region.is_meta() {
            true => self.get_meta(request, &get).await,
            false => read(&self.table(request, &region)?.reading, vec![self.get_of(&get)?]).await.remove(0),
        };
        Ok(answers::to_get(request.caller, &get, answer?))
    }

    pub(crate) async fn mutate(&self, request: &Request) -> Reply {
        let call: pb::MutateCall = request.payload.decode()?;
        meta::refuse_write(&call.region)?;
        let mutation =
            write_of(&[(&call.mutation, &request.payload.cells)], call.condition.as_ref(), call.nonce_group)?;
        let answer = write(&self.table(request, &call.region)?.writing, vec![mutation]).await.remove(0)?;
        Ok(answers::to_mutate(request.caller, &call.mutation, &answer))
    }

    pub(crate) async fn multi(&self, request: &Request) -> Reply {
        let (call, shares) = answers::read_multi(&request.payload)?;
        let (mut answers, mut places) = (Vec::new(), Vec::<Result<Range<usize>, Exception>>::new());
        let mut tables = BTreeMap::<&Bytes, (Sides, Actions)>::new();
        for (group, shares) in call.groups.iter().zip(&shares) {
            let (start, table) = (answers.len(), self.table(request, &group.region));
            let Ok(table) = table.inspect_err(|exception| places.push(Err(exception.clone()))) else { continue };
            for action in self.actions_of(group, shares, call.nonce_group) {
                let answer = match action {
                    Ok(Action::Get(get)) if group.region.is_meta() => self.get_meta(request, &get).await,
                    Ok(_) if group.region.is_meta() => meta::refuse_write(&group.region).map(|()| Answer::default()),
                    Ok(action) => {
                        tables
                            .entry(&group.region.name)
                            .or_insert_with(|| (table.clone(), Vec::new()))
                            .1
                            .push((answers.len(), action));
                        Ok(Answer::default())
                    }
                    Err(exception) => Err(exception),
                };
                answers.push(answer);
            }
            places.push(Ok(start..answers.len()));
        }
        let runs: Vec<_> = tables.into_values().map(|(table, actions)| run(table, actions)).collect();
        for (place, answer) in join_all(runs).await.into_iter().flatten() {
            answers[place] = answer;
        }
        let mut reply = MultiReply::new(request.caller);
        for (group, place) in call.groups.iter().zip(places) {
            reply.add(group, place.map(|place| &answers[place]));
        }
        Ok(reply.finish())
    }

    fn actions_of(
        &self,
        group: &multi_call::Group,
        shares: &[Bytes],
        nonce_group: Option<u64>,
    ) -> Vec<Result<Action, Exception>> {
        if let Some(parts) = answers::as_one_mutation(group, shares) {
            return vec![
                parts.and_then(|parts| write_of(&parts, group.condition.as_ref(), nonce_group)).map(Action::Write),
            ];
        }
        let action = |(action, share): (&multi_call::Action, &Bytes)| match (&action.mutation, &action.get) {
            (Some(part), _) => write_of(&[(part, share)], None, nonce_group).map(Action::Write),
            (None, Some(get)) => self.get_of(get).map(Action::Get),
            (None, None) => Err(coprocessors_refused()),
        };
        group.actions.iter().zip(shares).map(action).collect()
    }
}
