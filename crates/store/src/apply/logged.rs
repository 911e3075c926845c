//! Applies a batch that came straight from a writer. The log has acknowledged it unchecked, so whatever cannot be applied
//! is listed.

use seiwal_model::outcome::Verdict;
use seiwal_model::{Batch, printable};

use super::draft::Draft;
use super::{Applier, Arrival, Effect, Staged, check_table};
use crate::Error;

/// In a log without a clock, how far a writer's may be ahead of the nodes' last record and still be believed.
pub const MOST_LEAD_MS: u64 = 10_000;

impl Applier {
    pub(super) fn run_logged(
        &mut self,
        staged: &mut Staged,
        arrival: Arrival<'_>,
        batch: &Batch,
        clock_ms: u64,
    ) -> Result<Effect, Error> {
        let layout = self.store.shared.layout();
        if let Err(reason) = check_table(&layout, batch) {
            return Ok(Effect::SetAside(reason));
        }
        // It takes two wrong clocks to move shard time into the future.
        let is_plausible = (1..=self.state.node_clock.saturating_add(MOST_LEAD_MS)).contains(&clock_ms);
        let Some(cap) = arrival.time_ms.or(is_plausible.then_some(clock_ms)).or(arrival.next_tick_ms) else {
            return Ok(Effect::WantsTick);
        };
        let clock_ms = if clock_ms == 0 { cap } else { clock_ms.min(cap) };
        let (arena, rows, partition_rows) = (bumpalo::Bump::new(), self.shard.rows(), self.shard.partition_rows());
        let mut draft = Draft::new(&self.store.db, &layout, &arena, &staged.state, clock_ms);
        let mut count = 0;
        for mutation in &batch.mutations {
            // The numbers of other shards' rows are noted too, so that a writer leaves no gaps.
            if mutation.writer != 0 && !self.writers.admit(&mut staged.writers, mutation.writer, mutation.sequence) {
                continue;
            }
            let problem = if !rows.contains(&mutation.row) {
                let is_stray = !partition_rows.contains(&mutation.row) && self.is_first_of_partition();
                is_stray.then(|| "the row belongs in another partition".to_owned())
            } else if mutation.is_command() {
                Some("only puts and deletes without a condition can be logged".to_owned())
            } else {
                count += 1;
                Some(draft.apply(mutation, false)?)
                    .filter(|one| one.verdict() != Verdict::Applied)
                    .map(|one| one.reason)
            };
            if let Some(problem) = problem {
                staged.reject(None, arrival.position, &format!("row '{}': {problem}", printable(&mutation.row)));
            }
        }
        draft.finish(staged, &mut self.heat)?;
        Ok(Effect::Logged(count))
    }
}
