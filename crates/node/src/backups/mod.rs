//! Takes, restores and deletes snapshots. One node sees a whole job through, and it takes effect with a single change to
//! the catalog, once all its files are in place.

mod files;
mod replay;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use seiwal_checkpoints::Checkpoints;
use seiwal_cluster::{backups, catalog};
use seiwal_model::change::Action;
use seiwal_model::schema::{HISTORY, MIGRATION, TOPIC};
use seiwal_model::shard_call::Order;
use seiwal_model::{Nonce, RestoreTable, SavedSnapshot, Schema, Shard, Snapshot, Table, TableName};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::files::{Frozen, plant, save, snapshot_at, uproot};
use crate::changes::SHARD_PATIENCE;
use crate::fault::refused;
use crate::routes::check_seeded;
use crate::{Fault, Node};

/// For one shard's files.
const UPLOAD_PATIENCE: Duration = Duration::from_hours(24);

/// The catalog version that a job has brought about.
type Ending = Result<u64, Exception>;
type Job = Shared<BoxFuture<'static, Ending>>;

/// Those under way, by their callers' nonces.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<BTreeMap<(u64, u64), Job>>);

impl Node {
    /// Starts a job, unless this is a repeat, and waits for it. The job goes on past the deadline.
    pub(crate) async fn await_job<F: Future<Output = Ending> + Send + 'static>(
        self: &Arc<Self>,
        nonce: Option<Nonce>,
        deadline: Instant,
        job: impl FnOnce(Arc<Self>, Nonce) -> F,
    ) -> Ending {
        let nonce = nonce.unwrap_or_else(|| Nonce { group: fastrand::u64(..), nonce: fastrand::u64(..) });
        let (key, node) = ((nonce.group, nonce.nonce), self.clone());
        let start = || {
            let catalog = self.routes.load().catalog.clone();
            let receipt = catalog.receipts.iter().find(|receipt| receipt.nonce == Some(nonce)).cloned();
            let job = job(node.clone(), nonce);
            let task = tokio::spawn(async move {
                let ending = match receipt {
                    Some(receipt) => receipt.refusal.map_or(Ok(receipt.version), |refusal| Err(refused(refusal))),
                    None => job.await,
                };
                node.jobs.0.lock().remove(&key);
                ending
            });
            task.map(|ending| ending.map_err(Exception::invalid)?).boxed().shared()
        };
        let job = self.jobs.0.lock().entry(key).or_insert_with(start).clone();
        timeout_at(deadline, job).await.unwrap_or_else(|_| Err(Class::PleaseHold.because("it is still under way")))
    }

    pub(crate) async fn take_snapshot(&self, nonce: Nonce, name: String, of: TableName, at_ms: Option<u64>) -> Ending {
        let (catalog, now_ms) = (self.routes.load().catalog.clone(), self.context.world.clock_ms());
        backups::check_new(&catalog, &name).map_err(refused)?;
        let mut table = match at_ms {
            Some(at_ms) if at_ms > now_ms => return Err(Exception::invalid("that time has yet to come")),
            Some(at_ms) => backups::table_at(&catalog, &of, at_ms),
            None => catalog::table(&catalog, &of).cloned(),
        }
        .map_err(refused)?;
        check_seeded(table.schema()).map_err(|busy| Exception::invalid(busy.text))?;
        let stem: String = name.chars().filter(char::is_ascii).take(100).collect();
        let folder = format!("{stem}-{:016x}", fastrand::u64(..));
        let (place, shards) = (snapshot_at(&self.context, &folder)?, table.shards.iter().map(|one| one.id).collect());
        let mut snapshot =
            Snapshot { name, table: Some(of), time_ms: at_ms.unwrap_or(now_ms), bytes: 0, folder, shards };
        let stored = async {
            snapshot.bytes = match at_ms {
                Some(at_ms) => replay::save_past(&self.context, &place, &mut table, at_ms).await?,
                None => self.save_present(&snapshot).await?,
            };
            let (snapshot, cluster_id) = (Some(snapshot.clone()), catalog.cluster_id.clone());
            let table = Some(Table { parents: Vec::new(), ..table });
            Ok(place.describe(&SavedSnapshot { cluster_id, snapshot, table }).await.map_err(Fault::from)?)
        };
        let ending = match stored.await {
            // After a fault the record may yet land, so the files stay.
            Ok(()) => self.propose(Some(nonce), Action::AddSnapshot(snapshot.clone())).await?.map_err(refused),
            Err(exception) => Err(exception),
        };
        if self.routes.load().catalog.snapshots.get(&snapshot.name) != Some(&snapshot)
            && let Err(error) = place.discard(&snapshot.shards).await
        {
            tracing::warn!("{} is left over, and may be deleted: {error}", place.url());
        }
        self.sync_peers(Instant::now() + SHARD_PATIENCE).await;
        ending
    }

    /// Each owner stores its own shard. Returns their size.
    async fn save_present(&self, snapshot: &Snapshot) -> Result<u64, Exception> {
        let (routes, deadline) = (self.routes.load_full(), Instant::now() + UPLOAD_PATIENCE);
        let mut saves = Vec::new();
        for &id in &snapshot.shards {
            saves.push(self.order(routes.placement(id)?, Order::Snapshot(snapshot.folder.clone()), deadline));
        }
        // None may still be writing when a failure is cleaned up.
        join_all(saves).await.into_iter().map(|reply| Ok(reply?.disk_bytes)).sum()
    }

    /// `source` is a snapshot's name, or its URL.
    pub(crate) async fn restore_snapshot(&self, nonce: Nonce, source: String, name: TableName) -> Ending {
        let catalog = self.routes.load().catalog.clone();
        let place = match source.contains("://") {
            true => Checkpoints::open(&source).map_err(Fault::from)?,
            false => snapshot_at(&self.context, &backups::snapshot(&catalog, &source).map_err(refused)?.folder)?,
        };
        let old = backups::check_target(&catalog, &name).map_err(refused)?.map(Table::schema);
        let SavedSnapshot { cluster_id, table, .. } = place.description().await.map_err(Fault::from)?;
        let (table, none) = (table.unwrap_or_default(), &Schema::default());

        let mut schema = Schema { name: Some(name), linkage: None, feeds: Vec::new(), ..table.schema().clone() };
        schema.take_from(none, &[TOPIC, MIGRATION]);
        // Where a table is kept, and for how long, is for its cluster to say.
        if let Some(own) = old.or((cluster_id != catalog.cluster_id).then_some(none)) {
            schema.take_sites_from(own);
            schema.take_from(own, &[HISTORY]);
        }
        let shard =
            |Shard { id, start, end, .. }| Shard { id, start, end, parent: Shard::RESTORED, ..Shard::default() };
        let table = Table { schema: Some(schema), shards: table.shards.into_iter().map(shard).collect(), ..table };
        let order = RestoreTable { table: Some(table), replaces: old.map_or(0, |old| old.table) };
        self.carry_out(Some(nonce), Action::RestoreTable(order), Some(&place)).await?.map_err(refused)
    }

    pub(crate) async fn delete_snapshot(&self, nonce: Nonce, name: String) -> Ending {
        let snapshot = backups::snapshot(&self.routes.load().catalog, &name).map_err(refused)?.clone();
        let place = snapshot_at(&self.context, &snapshot.folder)?;
        let version = self.carry_out(Some(nonce), Action::DropSnapshot(name), None).await?.map_err(refused)?;
        let left = |error| Exception::invalid(format!("the snapshot is gone, but {} is left: {error}", place.url()));
        place.discard(&snapshot.shards).await.map(|()| version).map_err(left)
    }
}
