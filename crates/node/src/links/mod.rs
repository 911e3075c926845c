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

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use seiwal_cluster::catalog;
use seiwal_model::change::Action;
use seiwal_model::refusal::Kind;
use seiwal_model::{Linkage, Relink, Rows, Schema, TableName};
use seiwal_wire::Exception;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

pub(crate) use self::line::Lines;
use crate::Node;
use crate::fault::refused;
use crate::routes::Placement;
use crate::shard::not_owner;

const ROUND: Duration = Duration::from_millis(100);

/// A task that runs for as long as it is wanted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    /// By shard, and the version of its schema.
    Ship(u64, u64),
    /// By table and partner.
    Court(String, u32),
    Preside(String),
    LinkNamespaces,
}

fn not_linked(name: &TableName) -> Exception {
    Exception::invalid(format!("table {name} is not linked"))
}

/// Changes the linkage of a table whose home this is.
fn at_home<T>(edit: impl Fn(&mut Linkage) -> Result<T, String>) -> impl Fn(&mut Schema) -> Result<T, String> {
    move |schema| edit(schema.linkage.as_mut().filter(|linkage| linkage.is_home()).ok_or("its home has just moved")?)
}

impl Node {
    pub(crate) async fn tend_links(self: &Arc<Self>) {
        let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<Duty, AbortHandle>::new());
        loop {
            sleep(ROUND).await;
            while tasks.try_join_next().is_some() {}
            let mut stale = std::mem::take(&mut running);
            for duty in self.duties() {
                let task = stale.remove(&duty).filter(|task| !task.is_finished());
                let task = task.unwrap_or_else(|| tasks.spawn(self.clone().perform(duty.clone())));
                running.insert(duty, task);
            }
            stale.values().for_each(AbortHandle::abort);
        }
    }

    fn duties(&self) -> Vec<Duty> {
        let (routes, is_chief, mut duties) = (self.routes.load(), self.context.peers.is_chief(), Vec::new());
        for (name, table) in &routes.catalog.tables {
            let Some(linkage) = &table.schema().linkage else { continue };
            let owned = routes.placements_of(table).filter(|placement| placement.owned().is_some());
            duties.extend(owned.map(|placement| Duty::Ship(placement.entry.id, placement.schema.version)));
            if is_chief {
                let courted = linkage.others().filter(|partner| partner.is_member() || linkage.is_home());
                duties.extend(courted.map(|partner| Duty::Court(name.clone(), partner.id)));
                duties.extend(linkage.is_home().then(|| Duty::Preside(name.clone())));
            }
        }
        duties.extend((is_chief && !routes.catalog.namespace_links.is_empty()).then_some(Duty::LinkNamespaces));
        duties
    }

    fn perform(self: Arc<Self>, duty: Duty) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            match duty {
                Duty::Ship(shard, _) => drop(self.ship(shard).await),
                Duty::Court(table, partner) => self.court(&TableName::parse(&table), partner).await,
                Duty::Preside(table) => self.preside(&TableName::parse(&table)).await,
                Duty::LinkNamespaces => self.link_namespaces().await,
            }
        })
    }

    fn schema_of(&self, name: &TableName) -> Result<Schema, Exception> {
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
    async fn relink<T>(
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
