//! The filters that judge a row's cells by one of its columns.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{Advance, Judgement, Test, include_or};
use crate::query::Error;
use crate::row::Cell;

/// Keeps or drops whole rows by the value of one column.
#[derive(Clone, Debug)]
pub struct SingleColumn {
    pub family: Bytes,
    pub qualifier: Bytes,
    pub test: Test,
    pub drop_if_missing: bool,
    pub newest_only: bool,
    /// Whether the tested column is left out of the result.
    pub exclude: bool,
    /// Whether the column has matched in this row, once it has been seen.
    pub matches: Option<bool>,
}

impl SingleColumn {
    pub(super) fn is_tested(&self, cell: &Cell<'_>) -> bool {
        cell.family == self.family && cell.qualifier == self.qualifier
    }

    pub(super) fn judge(&mut self, cell: &Cell<'_>) -> Result<Judgement, Error> {
        let failed = |single: &Self| single.newest_only && single.matches == Some(false);
        if self.matches != Some(true) && !failed(self) && self.is_tested(cell) {
            self.matches = Some(self.test.passes(cell.value)?);
        }
        Ok(include_or(!failed(self), Advance::Family))
    }
}

/// Keeps the cells that share a timestamp with a version of one column.
#[derive(Clone, Debug)]
pub struct Dependent {
    pub family: Bytes,
    pub qualifier: Bytes,
    /// What that version must pass.
    pub test: Option<Test>,
    /// Whether the column itself is left out of the result.
    pub exclude: bool,
    /// Those of its versions in this row.
    pub timestamps: BTreeSet<i64>,
}

impl Dependent {
    pub(super) fn includes(&mut self, cell: &Cell<'_>) -> Result<bool, Error> {
        if cell.family != self.family || cell.qualifier != self.qualifier {
            return Ok(true);
        }
        let passes = self.test.as_ref().map_or(Ok(true), |test| test.passes(cell.value))?;
        self.timestamps.extend(passes.then_some(cell.timestamp));
        Ok(passes && !self.exclude)
    }
}
