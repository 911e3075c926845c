//! The replies to Get, Mutate and Multi calls.

use bytes::Bytes;
use seiwal_model::row::Row;
use seiwal_wire::cells::{self, Results};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::{multi_call, multi_reply};
use seiwal_wire::{Exception, pb};

use crate::Caller;

/// Whether a write's condition held or a get is sure to be current, and the cells to return.
pub type Answer = (bool, Row);

pub fn to_get(caller: Caller, get: &pb::Get, answer: Answer) -> Payload {
    if let (true, row) = &answer
        && caller.uses_cell_blocks
        && !get.existence_only()
    {
        let row = pb::Row { cells_in_block: Some(row.len() as i32), ..pb::Row::default() };
        return Payload::new(&pb::GetReply { row: Some(row) }, answer.1.into_block());
    }
    let mut results = Results::new(caller.uses_cell_blocks);
    let reply = pb::GetReply { row: Some(result(&mut results, get, &answer)) };
    Payload::new(&reply, results.into_block())
}

pub fn to_mutate(caller: Caller, mutation: &pb::Mutation, (is_applied, row): &Answer) -> Payload {
    let mut results = Results::new(caller.uses_cell_blocks);
    let row = (*is_applied && mutation.accumulates()).then(|| results.add(row, row.len()));
    Payload::new(&pb::MutateReply { row, processed: Some(*is_applied) }, results.into_block())
}

fn result(results: &mut Results, get: &pb::Get, (is_current, row): &Answer) -> pb::Row {
    let stale = (!is_current).then_some(true);
    if get.existence_only() {
        return pb::Row { exists: Some(!row.is_empty()), stale, ..pb::Row::default() };
    }
    pb::Row { stale, ..results.add(row, row.len()) }
}

/// Reads a Multi call, and gives each action of each group its share of the cell block. All cells are dealt out here,
/// so that a malformed block fails the call before anything is written.
pub fn read_multi(payload: &Payload) -> Result<(pb::MultiCall, Vec<Vec<Bytes>>), Exception> {
    let mut request: pb::MultiCall = payload.decode()?;
    if let Some(condition) = request.condition.take() {
        let [group] = &mut request.groups[..] else { return Err(Exception::invalid("a condition needs one region")) };
        group.condition = Some(condition);
    }
    let mut block = payload.cells.clone();
    let mut take = |action: &multi_call::Action| {
        cells::take(&mut block, action.mutation.as_ref().map_or(0, |one| one.cells_in_block()))
    };
    let shares = request.groups.iter().map(|group| group.actions.iter().map(&mut take).collect());
    let shares = shares.collect::<Result<_, _>>()?;
    Ok((request, shares))
}

/// The parts of a group that is one mutation, with their cells. `None` if each action stands alone.
pub fn as_one_mutation<'g>(
    group: &'g multi_call::Group,
    shares: &'g [Bytes],
) -> Option<Result<Vec<(&'g pb::Mutation, &'g Bytes)>, Exception>> {
    is_one_mutation(group).then(|| {
        let parts = group.actions.iter().zip(shares).map(|(action, share)| Some((action.mutation.as_ref()?, share)));
        parts.collect::<Option<_>>().ok_or_else(|| Exception::invalid("only mutations can be atomic"))
    })
}

fn is_one_mutation(group: &multi_call::Group) -> bool {
    group.atomic() || group.condition.is_some()
}

/// Builds the reply to a Multi call, group by group.
pub struct MultiReply {
    results: Results,
    groups: Vec<multi_reply::Group>,
}

impl MultiReply {
    pub fn new(caller: Caller) -> Self {
        Self { results: Results::new(caller.uses_cell_blocks), groups: Vec::new() }
    }

    /// Takes an answer for each action, or one for a group that is one mutation. Returns the entries that it made.
    pub fn add(
        &mut self,
        group: &multi_call::Group,
        answers: Result<&[Result<Answer, Exception>], Exception>,
    ) -> &mut [multi_reply::Action] {
        let reply = answers.and_then(|answers| reply(group, answers, &mut self.results));
        let failed =
            |exception: Exception| multi_reply::Group { exception: Some(exception.into()), ..Default::default() };
        &mut self.groups.push_mut(reply.unwrap_or_else(failed)).actions
    }

    pub fn finish(self) -> Payload {
        let processed = self.groups.last().and_then(|group| group.processed);
        Payload::new(&pb::MultiReply { groups: self.groups, processed }, self.results.into_block())
    }
}

fn reply(
    group: &multi_call::Group,
    answers: &[Result<Answer, Exception>],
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
    let entry = |(action, answer): (&multi_call::Action, &Result<Answer, Exception>)| {
        let row = answer.as_ref().ok().map(|found @ (_, row)| match &action.get {
            Some(get) => result(results, get, found),
            None if row.is_empty() => pb::Row::default(),
            None => results.add(row, row.len()),
        });
        multi_reply::Action { index: action.index, row, exception: answer.as_ref().err().cloned().map(Into::into) }
    };
    Ok(multi_reply::Group { actions: group.actions.iter().zip(answers).map(entry).collect(), ..Default::default() })
}
