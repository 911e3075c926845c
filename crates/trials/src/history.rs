//! What clients asked of rows that each hold one number, and what they were told.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail, ensure};

use crate::check;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ask {
    Get,
    Put(i64),
    Increment,
    /// Puts `new` if the row holds `expected`.
    Swap {
        expected: i64,
        new: i64,
    },
}

impl Ask {
    /// What the row holds afterwards, and the answer. A row that is absent holds 0.
    pub(crate) fn on(self, value: i64) -> (i64, i64) {
        match self {
            Self::Get => (value, value),
            Self::Put(new) => (new, 0),
            Self::Increment => (value + 1, value + 1),
            Self::Swap { expected, new } if expected == value => (new, 1),
            Self::Swap { .. } => (value, 0),
        }
    }
}

/// A point in the order of all calls and answers, and the clock then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) order: u64,
    pub(crate) ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operation {
    pub(crate) node: usize,
    pub(crate) ask: Ask,
    pub(crate) called: Moment,
    /// Without one, it may take effect at any later time, or never.
    pub(crate) answer: Option<(Moment, i64)>,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {} ms, through node {}: {:?} ", self.called.ms, self.node, self.ask)?;
        match self.answer {
            Some((moment, answer)) => write!(f, "gave {answer} at {} ms", moment.ms),
            None => write!(f, "got no answer"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub(crate) rows: BTreeMap<String, Vec<Operation>>,
    /// Errors that tell a client not to try again. No fault excuses one.
    pub(crate) refusals: Vec<String>,
    pub(crate) splits: usize,
    pub(crate) moves: usize,
    pub(crate) faults: usize,
}

impl History {
    /// Fails, showing the operations around the first that cannot be explained, unless every row is linearizable.
    pub fn check(&self) -> Result<()> {
        for (row, operations) in &self.rows {
            if let Some(culprit) = check::unexplained(operations) {
                let mut sorted: Vec<_> = operations.iter().collect();
                sorted.sort_by_key(|operation| operation.called);
                let at = sorted.partition_point(|operation| operation.called < culprit.called);
                let around = sorted.iter().take(at + 6).skip(at.saturating_sub(12)).map(ToString::to_string);
                let around = around.collect::<Vec<_>>().join("\n  ");
                bail!("row {row} is not linearizable: {culprit}\n  {around}");
            }
        }
        ensure!(self.refusals.is_empty(), "{} calls were refused, first: {}", self.refusals.len(), self.refusals[0]);
        Ok(())
    }

    pub fn answered(&self) -> usize {
        self.rows.values().flatten().filter(|operation| operation.answer.is_some()).count()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { splits, moves, faults, .. }, answered) = (self, self.answered());
        let in_doubt = self.rows.values().flatten().count() - answered;
        write!(f, "{answered} answers, {in_doubt} writes in doubt, {faults} faults, {splits} splits, {moves} moves")
    }
}
