//! One other node: whether it is alive, what it holds, and calls to it.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use seiwal_client::rpc::{Connection, Error};
use seiwal_cluster::ownership::Holder;
use seiwal_model::{Heartbeat, HeartbeatCall, Liveness, Member, Report};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Class, Exception, PEER_SERVICE, pb};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::World;

pub(crate) const PERIOD: Duration = Duration::from_millis(100);
/// A node is silent after this many periods without an answer. They are counted one by one, so that a pause of this
/// process passes for no more than one.
const SILENT_PERIODS: u32 = 7;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Seen {
    liveness: Liveness,
    heard: Option<Instant>,
    /// Its wall clock then.
    clock_ms: u64,
    start_code: u64,
    version: u64,
    digest: u64,
    reports: BTreeMap<u64, Report>,
}

pub(crate) struct Peer {
    pub(crate) id: u64,
    member: Member,
    world: Arc<dyn World>,
    seen: Mutex<Seen>,
    /// Without and with cell blocks. Heartbeats have a connection of their own, so that they wait behind no data.
    links: Mutex<[Option<Arc<Connection>>; 2]>,
    connecting: tokio::sync::Mutex<()>,
    watcher: OnceLock<AbortHandle>,
}

impl Peer {
    pub(super) fn watch(id: u64, member: &Member, world: Arc<dyn World>, changed: Arc<Notify>) -> Arc<Self> {
        let (seen, links, connecting, watcher) = Default::default();
        let peer = Arc::new(Self { id, member: member.clone(), world, seen, links, connecting, watcher });
        peer.watcher.get_or_init(|| tokio::spawn(peer.clone().keep_asking(changed)).abort_handle());
        peer
    }

    pub(crate) fn forget(&self) {
        self.watcher.get().inspect(|watcher| watcher.abort());
        self.note(Err(Liveness::Gone));
    }

    pub(crate) fn address(&self) -> String {
        self.member.address()
    }

    pub(crate) fn member(&self) -> &Member {
        &self.member
    }

    pub(crate) fn server(&self) -> pb::Server {
        let start_code = Some(self.seen.lock().start_code);
        pb::Server { host: self.member.host.clone(), port: Some(self.member.port), start_code }
    }

    pub(crate) fn liveness(&self) -> Liveness {
        self.seen.lock().liveness
    }

    pub(crate) fn was_heard_after(&self, instant: Instant) -> bool {
        self.seen.lock().heard > Some(instant)
    }

    /// What its wall clock should show now, if it has ever been heard.
    pub(crate) fn clock_ms(&self) -> Option<u64> {
        let seen = self.seen.lock();
        Some(seen.clock_ms.saturating_add(seen.heard?.elapsed().as_millis() as u64))
    }

    /// That of its catalog.
    pub(super) fn version(&self) -> u64 {
        self.seen.lock().version
    }

    pub(crate) fn reports(&self) -> Vec<Report> {
        self.seen.lock().reports.values().cloned().collect()
    }

    pub(super) fn holder(&self, shard: u64) -> Holder {
        let seen = self.seen.lock();
        let Seen { liveness, start_code, version, .. } = *seen;
        Holder {
            node: self.id,
            liveness,
            start_code,
            version,
            is_assigned: false,
            report: seen.reports.get(&shard).cloned(),
        }
    }

    /// If the node cannot be reached, or falls silent meanwhile, the error is that it does not serve the region.
    pub(crate) async fn call(
        &self,
        method: &'static str,
        payload: Payload,
        uses_cell_blocks: bool,
        deadline: Instant,
    ) -> Result<Payload, Exception> {
        let lost =
            |cause: &dyn std::fmt::Display| Class::NotServingRegion.because(format!("{}: {cause}", self.address()));
        let link = timeout(CONNECT_TIMEOUT, self.link(uses_cell_blocks)).await.unwrap_or_else(|late| Err(late.into()));
        link.map_err(|error| lost(&error))?.call(method, payload, deadline).await.map_err(|error| match error {
            Error::Refused(exception) if exception.class != Class::ServerStopped => exception,
            other => lost(&other),
        })
    }

    async fn link(&self, uses_cell_blocks: bool) -> io::Result<Arc<Connection>> {
        let open = || self.links.lock()[usize::from(uses_cell_blocks)].clone().filter(|link| !link.is_closed());
        if let Some(link) = open() {
            return Ok(link);
        }
        let _turn = self.connecting.lock().await;
        let link = match open() {
            Some(link) => link,
            None => Arc::new(self.connect(uses_cell_blocks).await?),
        };
        self.links.lock()[usize::from(uses_cell_blocks)] = Some(link.clone());
        Ok(link)
    }

    async fn connect(&self, uses_cell_blocks: bool) -> io::Result<Connection> {
        let socket = self.world.connect(&self.member.host, self.member.port as u16).await?;
        Ok(Connection::new(socket, PEER_SERVICE, uses_cell_blocks))
    }

    async fn keep_asking(self: Arc<Self>, changed: Arc<Notify>) {
        let mut connection = None;
        loop {
            let silence = async {
                for _ in 0..SILENT_PERIODS {
                    sleep(PERIOD).await;
                }
            };
            let answer = tokio::select! {
                biased;
                answer = self.ask(connection.take()) => answer,
                () = silence => Err(Liveness::Silent),
            };
            let heartbeat = answer.map(|(heartbeat, used)| {
                connection = Some(used);
                heartbeat
            });
            if self.note(heartbeat) {
                changed.notify_one();
            }
            // The system closes a killed process's sockets, which is the quickest news of its death.
            match &connection {
                Some(connection) => drop(timeout(PERIOD, connection.closed()).await),
                None => sleep(PERIOD).await,
            }
        }
    }

    /// Keeps trying until the node answers or is gone.
    async fn ask(&self, mut connection: Option<Connection>) -> Result<(Heartbeat, Connection), Liveness> {
        loop {
            let connected = match connection.take() {
                Some(connection) => Ok(connection),
                None => self.connect(false).await,
            };
            match connected {
                Ok(connection) => {
                    let call = Payload::of(&HeartbeatCall { digest: self.seen.lock().digest });
                    let reply = connection.call("Heartbeat", call, Instant::now() + Duration::from_secs(3600)).await;
                    match reply.map(|reply| reply.decode::<Heartbeat>()) {
                        Ok(Ok(heartbeat)) if heartbeat.node == self.id => return Ok((heartbeat, connection)),
                        Err(Error::Lost | Error::TimedOut) => {}
                        _ => return Err(Liveness::Gone),
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Err(Liveness::Gone),
                Err(_) => sleep(PERIOD).await,
            }
            sleep(Duration::from_millis(2)).await;
        }
    }

    /// Says whether anything has changed that bears on who should own a shard.
    fn note(&self, answer: Result<Heartbeat, Liveness>) -> bool {
        let mut seen = self.seen.lock();
        let before = (seen.liveness, seen.start_code);
        let mut has_news = false;
        match answer {
            Ok(Heartbeat { start_code, is_leaving, version, digest, reports, clock, .. }) => {
                seen.clock_ms = clock;
                seen.liveness = if is_leaving { Liveness::Leaving } else { Liveness::Live };
                (seen.heard, seen.start_code, seen.version) = (Some(Instant::now()), start_code, version);
                if digest != seen.digest {
                    let gist = |report: &Report| (report.shard, report.role, report.epoch);
                    has_news = !seen.reports.values().map(gist).eq(reports.iter().map(gist));
                    (seen.digest, seen.reports) = (digest, reports.into_iter().map(|one| (one.shard, one)).collect());
                }
            }
            Err(liveness) => {
                (seen.liveness, seen.digest, seen.reports) = (liveness, 0, BTreeMap::new());
                std::mem::take(&mut *self.links.lock()).into_iter().flatten().for_each(|link| link.close());
            }
        }
        if seen.liveness != before.0 {
            tracing::info!("node {} is {}", self.address(), seen.liveness.as_str_name().to_lowercase());
        }
        has_news || before != (seen.liveness, seen.start_code)
    }
}
