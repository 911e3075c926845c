//! Starts and stops a node, and keeps its shards in line with the catalog.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use futures_util::future::join_all;
use seiwal_log::Log;
use seiwal_model::change::Action;
use seiwal_model::{Catalog, Nonce};
use seiwal_store::Engine;
use seiwal_wire::pb;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::control::{Control, Verdict};
use crate::follower::incarnation_bytes;
use crate::routes::Routes;
use crate::rpc::Scanners;
use crate::runtime::{clock_ms, offload};
use crate::shard::{Context, Shard};
use crate::{Config, DataDir, Fault, rpc, zookeeper};

/// How long a start or a change of the catalog waits for shards. Requests to them wait on their own account.
const SHARD_PATIENCE: Duration = Duration::from_secs(20);

pub struct Node {
    pub(crate) context: Arc<Context>,
    /// This process, as clients know it.
    pub(crate) server: pb::Server,
    pub(crate) routes: ArcSwap<Routes>,
    pub(crate) scanners: Scanners,
    /// Held throughout a change, so that routes are published in the catalog's order.
    control: Mutex<Control>,
}

impl Node {
    /// Catches up with the catalog and starts recovering every shard.
    pub async fn start(config: Config, dir: DataDir, log: Arc<dyn Log>) -> Result<Arc<Self>, Fault> {
        let dir = Arc::new(dir);
        let control = Control::open(&config, &dir, &*log).await?;
        let catalog = control.catalog().clone();
        let server =
            pb::Server { host: config.host.clone(), port: Some(config.port.into()), start_code: Some(clock_ms()) };
        let node = Arc::new(Self {
            routes: ArcSwap::from_pointee(Routes::new(Arc::default(), HashMap::default(), &server)),
            scanners: Scanners::new(config.scanner_lease),
            context: Arc::new(Context {
                engine: Engine::new(config.memory_bytes),
                config,
                dir,
                log,
                queued_bytes: Arc::default(),
            }),
            server,
            control: Mutex::new(control),
        });
        node.follow(&catalog).await;
        Ok(node)
    }

    /// Returns once every shard serves or has reported a fault, or after a while.
    pub async fn recovered(&self) {
        let (routes, deadline) = (self.routes.load_full(), Instant::now() + SHARD_PATIENCE);
        join_all(routes.shards.values().map(|shard| shard.readable(deadline))).await;
    }

    /// Serves the doors until the future is dropped.
    pub async fn serve(self: &Arc<Self>, rpc: TcpListener, zookeeper: TcpListener) {
        tokio::join!(
            accept(rpc, |socket| rpc::serve(self.clone(), socket)),
            accept(zookeeper, |socket| zookeeper::serve(self.clone(), socket)),
            self.hold_memory_budget(),
            self.scanners.expire(),
        );
    }

    /// Flushes every shard and gives up its lease, so that the next start has nothing to replay or wait for.
    pub async fn stop(&self) {
        join_all(self.routes.load_full().shards.values().map(|shard| shard.close())).await;
    }

    /// Changes the catalog, and returns when the shards have followed.
    /// The change is carried through even if the future is dropped.
    pub(crate) async fn change(self: &Arc<Self>, nonce: Option<Nonce>, action: Action) -> Result<Verdict, Fault> {
        let node = self.clone();
        let task = tokio::spawn(async move { node.carry_out(nonce, action).await });
        task.await.unwrap_or_else(|error| Err(Fault::Passing(error.to_string())))
    }

    async fn carry_out(&self, nonce: Option<Nonce>, mut action: Action) -> Result<Verdict, Fault> {
        let mut control = self.control.lock().await;
        // The partition comes first, so that a table that exists always has a log.
        let new_shard = match &mut action {
            Action::CreateTable(create) => Some(create.shard.insert(self.create_partition().await?).id),
            Action::TruncateTable(truncate) => Some(truncate.shard.insert(self.create_partition().await?).id),
            _ => None,
        };
        let verdict = control.change(nonce, action).await;
        let changed = self.follow(control.catalog()).await;
        drop(control);
        // After a fault the record may yet land, so its partition stays.
        if let Some(id) = new_shard.filter(|id| verdict.is_ok() && !self.routes.load().shards.contains_key(id)) {
            self.context.log.delete(&self.context.config.shard_partition(id)).await?;
        }
        let deadline = Instant::now() + SHARD_PATIENCE;
        join_all(changed.iter().map(|shard| shard.barrier(deadline))).await;
        verdict
    }

    async fn create_partition(&self) -> Result<seiwal_model::Shard, Fault> {
        let id = fastrand::u64(..);
        let partition = self.context.log.create(&self.context.config.shard_partition(id)).await?;
        Ok(seiwal_model::Shard { id, incarnation: incarnation_bytes(&*partition) })
    }

    /// Starts, alters and removes shards to match `catalog`, and returns those with a new schema.
    async fn follow(&self, catalog: &Arc<Catalog>) -> Vec<Arc<Shard>> {
        let before = self.routes.load_full();
        let (mut shards, mut changed) = (HashMap::default(), Vec::new());
        for table in catalog.tables.values() {
            let shard = before.shard_of(table).cloned().unwrap_or_else(|| Shard::start(&self.context, table));
            if table.schema().version > before.catalog.version {
                shard.set_schema(table.schema());
                changed.push(shard.clone());
            }
            shards.insert(table.shard.as_ref().map_or(0, |shard| shard.id), shard);
        }
        self.routes.store(Arc::new(Routes::new(catalog.clone(), shards, &self.server)));
        for &id in &catalog.retired {
            if let Err(fault) = self.remove(id, before.shards.get(&id)).await {
                tracing::warn!("a deleted table's files stay until the catalog next changes: {fault}");
            }
        }
        changed
    }

    /// The directory goes last: as long as it is there, the removal is unfinished.
    async fn remove(&self, id: u64, shard: Option<&Arc<Shard>>) -> Result<(), Fault> {
        let context = self.context.clone();
        if let Some(shard) = shard {
            shard.abort().await;
            if let Some(store) = shard.store().cloned() {
                offload(move || store.stop_background_work()).await;
            }
        } else if !context.dir.shard(id).exists() {
            return Ok(());
        }
        context.log.delete(&context.config.shard_partition(id)).await?;
        offload(move || context.dir.remove_shard(id)).await
    }

    /// Flushes the largest write buffer while all of them together are near their allowance. Left to itself RocksDB
    /// would flush whichever shard is being written, however little it holds.
    async fn hold_memory_budget(&self) {
        loop {
            sleep(Duration::from_millis(100)).await;
            while self.context.engine.buffer_pressure() > 0.7 {
                let stores: Vec<_> =
                    self.routes.load().shards.values().filter_map(|shard| shard.store().cloned()).collect();
                let flush_largest = move || {
                    let sizes = stores.iter().map(|store| (store.usage().memory_bytes, store));
                    let largest = sizes.max_by_key(|(bytes, _)| *bytes).filter(|(bytes, _)| *bytes > 1 << 20);
                    largest.is_some_and(|(_, store)| store.flush().is_ok())
                };
                if !offload(flush_largest).await {
                    break;
                }
            }
        }
    }
}

async fn accept<F: Future<Output = ()> + Send + 'static>(listener: TcpListener, serve: impl Fn(TcpStream) -> F) {
    loop {
        match listener.accept().await.and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket)) {
            Ok(socket) => drop(tokio::spawn(serve(socket))),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
