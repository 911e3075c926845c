//! A linearizability checker for one row.
//!
//! It looks for an order of the operations that respects real time and explains every answer, depth first. Writes
//! without an answer are optional, and are tried last. A state is not entered if the search has been at the same value,
//! with the same answers explained, having used only some of the same optional writes.

use std::collections::{BTreeSet, HashMap};

use crate::history::{Ask, Operation};

#[derive(Clone, Default)]
struct State {
    /// The answered operations before `next` have been placed, and those in `ahead` too.
    next: usize,
    ahead: BTreeSet<usize>,
    value: i64,
    used: BTreeSet<usize>,
    /// The last one placed had no answer.
    is_guess: bool,
}

/// `None` if the history is linearizable. Otherwise, an answer at which the longest explanation ends.
pub(crate) fn unexplained(history: &[Operation]) -> Option<&Operation> {
    let mut sorted: Vec<_> = history.iter().collect();
    sorted.sort_by_key(|operation| operation.called);
    let (answered, optional): (Vec<_>, Vec<_>) = sorted.into_iter().partition(|operation| operation.answer.is_some());
    let mut visited = HashMap::<_, Vec<BTreeSet<usize>>>::new();
    let (mut stack, mut furthest) = (vec![State::default()], None);

    while let Some(state) = stack.pop() {
        let earlier = visited.entry((state.next, state.ahead.clone(), state.value, state.is_guess)).or_default();
        if earlier.iter().any(|used| used.is_subset(&state.used)) {
            continue;
        }
        earlier.push(state.used.clone());

        // Whatever comes next was called before any of the rest was answered.
        let (mut ready, mut due) = (Vec::new(), None);
        for index in (state.next..answered.len()).filter(|index| !state.ahead.contains(index)) {
            if due.is_some_and(|(moment, _)| moment < answered[index].called) {
                break;
            }
            ready.push(index);
            due = due.into_iter().chain(answered[index].answer.map(|(moment, _)| (moment, index))).min();
        }
        let (horizon, _) = due?;
        furthest = furthest.max(due);

        let explains = |index: usize| {
            let (value, answer) = answered[index].ask.on(state.value);
            answered[index].answer.is_some_and(|(_, given)| given == answer).then_some(value)
        };
        // One that can change nothing, here or later, is best placed at once.
        let is_look = |index: &usize| {
            let operation = answered[*index];
            let has_failed = matches!((operation.ask, operation.answer), (Ask::Swap { .. }, Some((_, 0))));
            (operation.ask == Ask::Get || has_failed) && explains(*index).is_some()
        };
        if let Some(look) = ready.iter().copied().find(is_look) {
            stack.push(state.placing(look, state.value));
            continue;
        }
        let open =
            optional.iter().enumerate().filter(|(index, one)| one.called < horizon && !state.used.contains(index));
        let mut has_increment = false;
        for (index, operation) in open {
            let is_pointless = match operation.ask {
                Ask::Put(_) => state.is_guess,
                // Any one of them does as well as another.
                Ask::Increment => std::mem::replace(&mut has_increment, true),
                _ => false,
            };
            let (value, _) = operation.ask.on(state.value);
            if !is_pointless && value != state.value {
                let used = state.used.iter().copied().chain([index]).collect();
                stack.push(State { value, used, is_guess: true, ..state.clone() });
            }
        }
        stack.extend(ready.iter().rev().filter_map(|&index| Some(state.placing(index, explains(index)?))));
    }
    furthest.map(|(_, index)| answered[index])
}

impl State {
    fn placing(&self, index: usize, value: i64) -> Self {
        let mut state = Self { value, is_guess: false, ..self.clone() };
        state.ahead.insert(index);
        while state.ahead.remove(&state.next) {
            state.next += 1;
        }
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Moment;

    /// Tries every order.
    fn is_linearizable(left: &[&Operation], value: i64) -> bool {
        let may_come_next =
            |one: &Operation| left.iter().all(|other| other.answer.is_none_or(|(at, _)| at > one.called));
        left.iter().all(|one| one.answer.is_none())
            || (0..left.len()).filter(|&index| may_come_next(left[index])).any(|index| {
                let (value, answer) = left[index].ask.on(value);
                left[index].answer.is_none_or(|(_, given)| given == answer)
                    && is_linearizable(&[&left[..index], &left[index + 1..]].concat(), value)
            })
    }

    #[test]
    fn it_agrees_with_trying_every_order() {
        let (mut rng, mut verdicts) = (fastrand::Rng::with_seed(1), [0, 0]);
        for _ in 0..20_000 {
            let mut times: Vec<_> = (0..2 * rng.u64(1..7)).collect();
            rng.shuffle(&mut times);
            let operation = |pair: &[u64]| {
                let [called, answered] =
                    [pair[0].min(pair[1]), pair[0].max(pair[1])].map(|order| Moment { order, ms: 0 });
                let (one, other) = (rng.i64(0..3), rng.i64(0..3));
                let ask =
                    [Ask::Get, Ask::Put(one), Ask::Increment, Ask::Swap { expected: one, new: other }][rng.usize(..4)];
                let answer = (rng.u8(..3) > 0).then(|| (answered, ask.on(rng.i64(0..3)).1));
                Operation { node: 0, ask, called, answer }
            };
            let history: Vec<_> = times.chunks(2).map(operation).collect();
            let expected = is_linearizable(&history.iter().collect::<Vec<_>>(), 0);
            assert_eq!(unexplained(&history).is_none(), expected, "{history:#?}");
            verdicts[usize::from(expected)] += 1;
        }
        assert!(verdicts.iter().all(|&count| count > 4000), "{verdicts:?}");
    }
}
