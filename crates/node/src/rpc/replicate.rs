//! The call by which an HBase cluster, or `seiwal migrate`, hands over edits. Any node takes it, for any rows.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use seiwal_cluster::catalog;
use seiwal_model::schema::MIGRATION;
use seiwal_model::{Mutation, Table, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, cells, pb, replication};

use super::mutate::{accepted, over_a_topic};
use super::{Call, Reply};
use crate::fault::refused;
use crate::routes::check_seeded;

/// Writes nothing unless all entries are sound. After a failure the sender repeats the whole call, which does no harm.
pub(super) async fn replicate(call: &Call<'_>) -> Reply {
    let request: pb::ReplicateCall = call.payload.decode()?;
    let (routes, mut block) = (call.node.routes.load_full(), call.payload.cells.clone());
    let mut by_shard = BTreeMap::<u64, Vec<Mutation>>::new();
    for entry in &request.entries {
        if !entry.inline_cells.is_empty() {
            return Err(Exception::unsupported("replication without a cell codec"));
        }
        let table = catalog::table(&routes.catalog, &TableName::parse(&entry.key.table)).map_err(refused)?;
        check_writable(table)?;
        for mutation in replication::mutations(table.schema(), &cells::take(&mut block, entry.cells_in_block())?)? {
            by_shard.entry(table.shard_at(&mutation.row).map_or(0, |shard| shard.id)).or_default().push(mutation);
        }
    }
    let mut writes = Vec::new();
    for (shard, mutations) in by_shard {
        let placement = routes.placement(shard)?;
        writes.push(async move {
            let (table, outcomes) =
                (placement.schema.table_name(), call.node.write_rows(placement, mutations, call.deadline).await?);
            outcomes.into_iter().try_for_each(|outcome| accepted(&table, outcome).map(drop))
        });
    }
    join_all(writes).await.into_iter().collect::<Result<(), _>>().map(|()| Payload::of(&pb::Empty {}))
}

fn check_writable(table: &Table) -> Result<(), Exception> {
    let (schema, name) = (table.schema(), || table.schema().table_name());
    let is_moving_in = schema.settings.as_ref().is_some_and(|settings| settings.attribute(MIGRATION).is_some());
    match () {
        () if table.disabled => Err(Class::TableNotEnabled.because(name())),
        () if schema.mapping().is_some() => Err(over_a_topic(&name())),
        () if schema.is_read_only() && !is_moving_in => {
            Err(Exception::invalid(format!("table '{}' is read only", name())))
        }
        () => check_seeded(schema),
    }
}
