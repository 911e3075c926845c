//! Links between clusters.
//!
//! Each shard's owner [ships](ship) its change feed straight to every partner, whose nodes [append](receive) it to their
//! own log. Who the partners are is part of the table's schema, which clusters [pass on](meeting) to each other and which
//! only the table's [home](home) changes.

mod adding;
mod conditions;
mod flight;
mod home;
mod line;
mod meeting;
mod promotion;
mod receive;
mod ship;
mod standing;
mod steering;
mod verify;

use std::sync::Arc;

use seiwal_cluster::catalog;
use seiwal_model::change::Action;
use seiwal_model::refusal::Kind;
use seiwal_model::{Linkage, Relink, Rows, Schema, TableName};
use seiwal_wire::Exception;
use tokio::time::sleep;

pub(crate) use self::line::Lines;
use crate::Node;
use crate::duties::ROUND;
use crate::fault::refused;
use crate::routes::Placement;
use crate::shard::not_owner;

fn not_linked(name: &TableName) -> Exception {
    Exception::invalid(format!("table {name} is not linked"))
}

/// Changes the linkage of a table whose home this is.
fn at_home<T>(edit: impl Fn(&mut Linkage) -> Result<T, String>) -> impl Fn(&mut Schema) -> Result<T, String> {
    move |schema| edit(schema.linkage.as_mut().filter(|linkage| linkage.is_home()).ok_or("its home has just moved")?)
}

impl Node {
    pub(crate) fn schema_of(&self, name: &TableName) -> Result<Schema, Exception> {
        Ok(catalog::table(&self.routes.load().catalog, name).map_err(refused)?.schema().clone())
    }

    fn linkage_of(&self, name: &TableName) -> Result<Linkage, Exception> {
        self.schema_of(name)?.linkage.ok_or_else(|| not_linked(name))
    }

    fn placement_at(&self, name: &TableName, row: &[u8]) -> Result<Arc<Placement>, Exception> {
        self.routes.load().placements_in(name, &Rows::of(row))?.pop().ok_or_else(|| not_owner().into())
    }

    /// The addresses of this cluster's nodes, sorted.
    fn servers(&self) -> Vec<String> {
        let mut servers: Vec<_> = self.routes.load().catalog.members.values().map(|member| member.address()).collect();
        servers.sort_unstable();
        servers
    }

    /// Has `edit` change the table's schema, again if another change came first.
    pub(crate) async fn relink<T>(
        self: &Arc<Self>,
        name: &TableName,
        edit: impl Fn(&mut Schema) -> Result<T, String>,
    ) -> Result<T, Exception> {
        loop {
            let old = self.schema_of(name)?;
            let mut new = old.clone();
            let result = edit(&mut new).map_err(|text| Exception::invalid(format!("table {name}: {text}")))?;
            if new == old {
                return Ok(result);
            }
            let relink = Relink { table: Some(name.clone()), expected: old.version, schema: Some(new) };
            match self.change(None, Action::Relink(relink)).await? {
                Err(refusal) if refusal.kind() == Kind::Busy => sleep(ROUND).await,
                verdict => return verdict.map(|_| result).map_err(refused),
            }
        }
    }

    /// The same for its linkage, unless that is no longer `known`.
    async fn revise(
        self: &Arc<Self>,
        name: &TableName,
        known: &Linkage,
        edit: impl Fn(&mut Linkage),
    ) -> Result<(), Exception> {
        let revise = |schema: &mut Schema| {
            schema.linkage.iter_mut().filter(|linkage| *linkage == known).for_each(&edit);
            Ok(())
        };
        self.relink(name, revise).await
    }
}
