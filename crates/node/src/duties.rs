//! Starts and ends the tasks of links and feeds, as the catalog and this node's roles change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use seiwal_model::TableName;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use crate::Node;

pub(crate) const ROUND: Duration = Duration::from_millis(100);

/// A task that runs for as long as it is wanted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    /// By shard, and the version of its schema.
    Ship(u64, u64),
    /// By table and partner.
    Court(String, u32),
    Preside(String),
    LinkNamespaces,
    /// By its table's first shard, and its own id.
    Feed(u64, u64),
}

impl Node {
    pub(crate) async fn do_duties(self: &Arc<Self>) {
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
            let first = routes.placements_of(table).next().filter(|placement| placement.owned().is_some());
            if let Some(first) = first.filter(|_| table.schema().is_at_home()) {
                let feeds = table.schema().feeds.iter().filter(|feed| !feed.is_paused);
                duties.extend(feeds.map(|feed| Duty::Feed(first.entry.id, feed.id)));
            }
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
                Duty::Feed(shard, feed) => drop(self.run_feed(shard, feed).await),
            }
        })
    }
}
