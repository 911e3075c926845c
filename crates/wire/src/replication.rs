//! Turns the edits that an HBase cluster replicates into mutations for the log.

use bytes::Bytes;
use seiwal_model::edit::Kind;
use seiwal_model::{Mutation, Schema, Step, printable};

use crate::mutation::{edit, family_id, lifetime};
use crate::{Exception, cells};

/// The family of the cells in which HBase notes its own events.
const EVENTS: &[u8] = b"METAFAMILY";
const BULK_LOAD: &[u8] = b"HBASE::BULK_LOAD";

/// One mutation for each run of cells that share a row. They keep their order, timestamps and TTLs.
pub fn mutations(schema: &Schema, block: &Bytes) -> Result<Vec<Mutation>, Exception> {
    let mut mutations = Vec::<Mutation>::new();
    for found in cells::read(block) {
        let found = found?;
        let (cell, ttl_ms) = (found.cell, lifetime(found.ttl_ms()?));
        match (cell.family, cell.qualifier) {
            (EVENTS, BULK_LOAD) => {
                return Err(Exception::unsupported(format_args!("a bulk load into '{}'", schema.table_name())));
            }
            (EVENTS, _) => continue,
            _ => {}
        }
        let known = mutations.pop_if(|last| last.row == cell.row);
        let new = || Mutation { row: block.slice_ref(cell.row), ..Mutation::default() };
        let steps = &mut mutations.push_mut(known.unwrap_or_else(new)).steps;
        // Within one step, a family's marker would come before the puts.
        let is_put = cell.kind == Kind::Put;
        let known = steps.pop_if(|last| last.ttl_ms == ttl_ms && (last.edits[0].kind() == Kind::Put) == is_put);
        let (qualifier, value) = (block.slice_ref(cell.qualifier), block.slice_ref(cell.value));
        let edit = edit(cell.kind, family_id(schema, cell.family)?, qualifier, cell.timestamp, value);
        steps.push_mut(known.unwrap_or(Step { ttl_ms, ..Step::default() })).edits.push(edit);
    }
    for mutation in &mutations {
        mutation.check().map_err(|cause| Exception::invalid(format!("row '{}': {cause}", printable(&mutation.row))))?;
    }
    Ok(mutations)
}
