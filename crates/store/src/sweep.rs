//! Compaction filters, which remove what has expired.
//!
//! They judge by the *flushed* shard time and stable stamp. After a crash the log is applied again from there, and must find the rows
//! as they were then. For the same reason they look only at flushed data.

use std::ffi::CStr;
use std::sync::Arc;

use prost::Message;
use rocksdb::CompactionDecision;
use rocksdb::compaction_filter::CompactionFilter;
use rocksdb::compaction_filter_factory::{CompactionFilterContext, CompactionFilterFactory};
use seiwal_model::Outcome;

use crate::history::Replay;
use crate::layout::{Family, Layout, Shared};
use crate::packed::Packed;
use crate::store::{flushed_only, read_state};
use crate::tidy::Horizon;
use crate::{Db, Error, apply, history, keys};

pub(crate) struct Sweepers {
    pub(crate) shared: Arc<Shared>,
    /// `None` for the default column family.
    pub(crate) family: Option<u32>,
}

/// Keeps everything if the store is not fully open.
pub(crate) struct Sweeper(Option<Sweep>);

struct Sweep {
    db: Arc<Db>,
    shared: Arc<Shared>,
    layout: Arc<Layout>,
    family: Option<u32>,
    horizon: Horizon,
}

impl CompactionFilterFactory for Sweepers {
    type Filter = Sweeper;

    fn create(&mut self, _: CompactionFilterContext) -> Sweeper {
        Sweeper(self.shared.db.get().and_then(|db| {
            let db = db.upgrade()?;
            let state = read_state(&db, &flushed_only()).ok()?;
            let horizon = Horizon::new(state.time, state.stable);
            Some(Sweep { db, shared: self.shared.clone(), layout: self.shared.layout(), family: self.family, horizon })
        }))
    }

    fn name(&self) -> &CStr {
        c"seiwal.sweepers"
    }
}

impl CompactionFilter for Sweeper {
    fn filter(&mut self, _level: u32, key: &[u8], value: &[u8]) -> CompactionDecision {
        // What cannot be judged stays, for a read to report.
        let is_dead = self.0.as_ref().is_some_and(|sweep| sweep.is_dead(key, value).unwrap_or(false));
        if is_dead { CompactionDecision::Remove } else { CompactionDecision::Keep }
    }

    fn name(&self) -> &CStr {
        c"seiwal.sweeper"
    }
}

impl Sweep {
    fn is_dead(&self, key: &[u8], value: &[u8]) -> Result<bool, Error> {
        match (key.first(), self.family.and_then(|id| self.layout.family(id))) {
            (Some(&keys::OUTCOME), None) => Ok(apply::has_lapsed(&Outcome::decode(value)?, self.horizon.now)),
            (Some(&keys::HEAD), Some(family)) => self.is_dead_in(family, value, || key[1..].to_vec()),
            (Some(&keys::COLUMN), Some(family)) => self.is_dead_in(family, value, || keys::row_of(key)),
            (Some(&keys::ARCHIVE), Some(family)) => {
                if Packed::decode(Some(value))?.last <= self.horizon.stable {
                    self.shared.nominate(family.id, &keys::row_of(key));
                }
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    fn is_dead_in(&self, family: &Family, value: &[u8], row: impl Fn() -> Vec<u8>) -> Result<bool, Error> {
        let arena = bumpalo::Bump::new();
        let mut packed = Packed::decode(Some(value))?;
        let count = packed.entries.len();
        if packed.spread.is_some() || packed.last > self.horizon.stable {
            return Ok(false);
        }
        history::fold(&mut packed, &family.rules, self.horizon.stable, &arena);
        if count > 0 && packed.entries.len() == count {
            return Ok(false);
        }
        // It may go only if the head, which this compaction may not include, has nothing that came after it.
        let row = row();
        let newest = self.db.get_pinned_cf_opt(&family.handle(&self.db)?, keys::head(&row), &flushed_only())?;
        let head = Packed::decode(newest.as_deref())?;
        let mut is_dead = packed.entries.is_empty() && head.last <= head.spread.unwrap_or(packed.last);
        if is_dead && head.spread.is_some() {
            // Without the head's markers, a deleted version that is kept would pass for a live one, and push others out.
            let (own, mut left) = (Packed::decode(Some(value))?, Vec::new());
            Replay::default().fold(
                own.split().1,
                head.split().0,
                &family.rules,
                self.horizon.stable,
                &arena,
                &mut left,
            );
            is_dead = left.is_empty();
        }
        if !is_dead || head.spread.is_some() {
            self.shared.nominate(family.id, &row);
        }
        Ok(is_dead)
    }
}
