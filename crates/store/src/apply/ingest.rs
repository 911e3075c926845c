//! Applies events of the topic that a table is over. The owner's record only names them, which fixes for every replica
//! how the topic's partitions interleave.

use seiwal_mapping::Event;
use seiwal_model::{Ingest, Span, Stamp};

use super::draft::Draft;
use super::{Applier, Effect, Staged};
use crate::Error;

/// The events that a record names, in the order of its spans.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    pub ingest: Ingest,
    pub events: Vec<Event>,
}

impl Applier {
    pub(super) fn run_ingest(
        &mut self,
        staged: &mut Staged,
        ingest: &Ingest,
        delivery: Option<&Delivery>,
        clock_ms: u64,
    ) -> Result<Effect, Error> {
        let layout = self.store.shared.layout();
        let Some(mapping) = &layout.mapping else {
            return Ok(Effect::SetAside("the table is over no topic".to_owned()));
        };
        let next = |span: &Span| self.state.offsets.get(&span.partition).copied();
        // The log has stored the record twice.
        if ingest.spans.iter().any(|span| next(span) > Some(span.from)) {
            return Ok(Effect::Void);
        }
        let Some(Delivery { events, .. }) = delivery.filter(|delivery| delivery.ingest == *ingest) else {
            return Ok(Effect::Wants(ingest.clone()));
        };

        // Every shard reads every event, so only the first lists those that have no row.
        let (rows, is_first) = (self.shard.rows(), self.shard.start.is_empty());
        for span in &ingest.spans {
            if let Some(lost) = next(span).filter(|&next| next < span.from) {
                let reason = format!("offsets {lost} to {} had left the topic, and were skipped", span.from - 1);
                staged.reject(Some(span.partition), lost.into(), &reason);
            }
            staged.state.offsets.insert(span.partition, span.to);
        }
        let mut mutations = Vec::with_capacity(events.len());
        for event in events {
            match mapping.map(event) {
                Ok(mutation) if rows.contains(&mutation.row) => mutations.push((event.partition + 1, mutation)),
                Err(reason) if is_first => staged.reject(Some(event.partition), event.offset.into(), &reason),
                _ => {}
            }
        }
        let arena = bumpalo::Bump::new();
        let mut draft = Draft::new(&self.store.db, &layout, &arena, &staged.state, clock_ms);
        draft.advance(Stamp::default());
        for (rank, mutation) in &mutations {
            draft.rank = *rank;
            draft.apply(mutation, false)?;
        }
        draft.finish(staged, &mut self.heat)?;
        staged.state.topic = ingest.topic.clone();
        Ok(Effect::Applied(Vec::new()))
    }
}
