//! Changes that no record asks for. Each is made to files that then start a new shard.

use seiwal_model::{Cursor, Schema, SchemaHistory, envelope};

use super::{Applier, Arrival, feeds, links};
use crate::Error;
use crate::layout::Layout;

impl Applier {
    /// Turns a snapshot's files into the start of this shard. They keep their rows, families and rules, and belong to no
    /// table until they are given a schema. Flushes.
    pub fn transplant(&mut self) -> Result<(), Error> {
        let start = Cursor { incarnation: self.shard.incarnation.clone(), ..Cursor::default() };
        let (mut staged, history) = (self.stage(start.clone(), 0), self.store.shared.layout().history.clone());
        if let Some(Schema { families, .. }) = history.schema {
            let schema = Schema { families, ..Schema::default() };
            links::follow(&mut staged, None);
            feeds::follow(&mut staged, &schema);
            staged.layout = Some(Layout::new(SchemaHistory { schema: Some(schema), ..history }));
        }
        staged.forget_lists();
        (staged.state.topic, staged.state.offsets, staged.state.held_until) = Default::default();
        self.commit(staged)?;
        self.rebase(start, &self.shard.clone())
    }

    /// The schema that it has applied.
    pub fn schema(&self) -> Option<Schema> {
        self.store.shared.layout().history.schema.clone()
    }

    /// Sets aside a record that cannot be read.
    pub fn skip(&mut self, Arrival { position, bytes, .. }: Arrival<'_>) -> Result<(), Error> {
        let cursor = Cursor { position: Some(position.into()), checksum: envelope::checksum(bytes), ..self.cursor() };
        let mut staged = self.stage(cursor, 0);
        staged.reject(None, position, "it is damaged, and an operator has skipped it");
        self.commit(staged)
    }
}
