//! The replication peer through which HBase sends its edits.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use seiwal_client::{Admin, Client, FamilySchema};
use seiwal_model::{TableName, envelope};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::replication_peer::TableFamilies;
use seiwal_wire::pb::{self, peer_list};
use tokio::time::{Instant, sleep};

use super::target::Target;

const SCOPE: &str = "REPLICATION_SCOPE";
const ENABLED: i32 = 0;
const DISABLED: i32 = 1;
const POLL: Duration = Duration::from_millis(250);
/// A queue counts as empty once its server has said so in this many reports, which come three seconds apart.
const CALM_REPORTS: usize = 3;

pub(super) struct Peer {
    admin: Admin,
    /// The same for the same cluster and tables.
    pub(super) id: String,
    address: Option<String>,
    /// Whether it was enabled at the start, if it existed.
    pub(super) state: Option<bool>,
    others: Vec<peer_list::Listed>,
}

fn lacks_scope(target: &&Target) -> bool {
    let has_it = |family: &FamilySchema| family.attributes.get(SCOPE.as_bytes()).is_some_and(|scope| scope == "1");
    !target.schema.families.iter().all(has_it)
}

fn covers(peer: &pb::ReplicationPeer, table: &TableName) -> bool {
    let is_it = |listed: &TableFamilies| listed.name.clone().map(TableName::from).as_ref() == Some(table);
    if peer.takes_all_tables() {
        !peer.excluded_namespaces.contains(&table.namespace)
            && !peer.excluded_tables.iter().any(|listed| is_it(listed) && listed.families.is_empty())
    } else {
        peer.namespaces.contains(&table.namespace) || peer.tables.iter().any(is_it)
    }
}

impl Peer {
    /// `cluster` is Seiwal's id, and `quorum` its ZooKeeper view.
    pub(super) async fn find(source: &Client, cluster: &str, targets: &[Target], quorum: Option<&str>) -> Result<Self> {
        let mut names: Vec<_> = targets.iter().map(Target::name).collect();
        names.sort_unstable();
        let id = format!("seiwal_{:08x}", envelope::checksum(format!("{cluster} {}", names.join(" ")).as_bytes()));
        let servers = quorum.map(|quorum| quorum.split(',').map(str::trim).collect::<Vec<_>>());
        for server in servers.iter().flatten() {
            let is_sound =
                server.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
            ensure!(is_sound, "--follow takes HOST:PORT, not '{server}'");
        }
        let (admin, address) = (source.admin(), servers.map(|servers| format!("{}:/hbase", servers.join(","))));
        let mut others =
            admin.raw_ask("ListReplicationPeers", Payload::default()).await?.decode::<pb::PeerList>()?.peers;
        let own = others.extract_if(.., |peer| peer.id == id).next();
        if let (Some(own), Some(address)) = (&own, &address) {
            let known = own.peer.address();
            ensure!(
                known == address,
                "HBase's peer {id} sends to {known}, not to {address}; `remove_peer` there starts over"
            );
        }
        let state = own.map(|peer| peer.state.value == ENABLED);
        Ok(Self { admin, id, address, state, others })
    }

    /// Whether it exists, or is to be added.
    pub(super) fn is_wanted(&self) -> bool {
        self.state.is_some() || self.address.is_some()
    }

    /// A family's scope holds for all peers, and one whose cluster lacks the table would stop altogether.
    pub(super) fn check_others(&self, targets: &[Target]) -> Result<()> {
        for name in targets.iter().filter(lacks_scope).map(Target::name) {
            if let Some(other) = self.others.iter().find(|other| covers(&other.peer, &TableName::parse(name))) {
                bail!(
                    "table {name} needs {SCOPE} 1 on all its families, and HBase's peer {} would then get them too; \
                     exclude the table from that peer, or set the scope yourself",
                    other.id
                );
            }
        }
        Ok(())
    }

    /// It starts out disabled.
    pub(super) async fn add(&self, targets: &[Target]) -> Result<()> {
        for target in targets.iter().filter(lacks_scope) {
            let mut schema = target.schema.clone();
            schema.families = schema.families.into_iter().map(|family| family.set(SCOPE, 1)).collect();
            self.admin.modify_table(schema).await?;
        }
        let table = |target: &Target| TableFamilies {
            name: Some(TableName::parse(target.name()).into()),
            families: Vec::new(),
        };
        let peer = pb::ReplicationPeer {
            address: self.address.clone(),
            tables: targets.iter().map(table).collect(),
            takes_all_tables: Some(false),
            ..Default::default()
        };
        let call = pb::AddPeerCall { id: self.id.clone(), peer, state: pb::State { value: DISABLED } };
        Ok(self.admin.raw_change_once("AddReplicationPeer", Payload::of(&call)).await?)
    }

    pub(super) async fn enable(&self) -> Result<()> {
        self.order("EnableReplicationPeer").await
    }

    pub(super) async fn remove(&self) -> Result<()> {
        self.order("RemoveReplicationPeer").await
    }

    async fn order(&self, method: &'static str) -> Result<()> {
        Ok(self.admin.raw_change_once(method, Payload::of(&pb::Text { value: self.id.clone() })).await?)
    }

    /// Waits until no server has anything to send, and returns how many edits each has sent.
    pub(super) async fn await_calm(&self, patience: Duration) -> Result<BTreeMap<String, u64>> {
        let deadline = Instant::now() + patience;
        // By server: that count, and the times of the reports that have had it with nothing waiting.
        let mut servers = BTreeMap::<String, (u64, Vec<u64>)>::new();
        loop {
            let reply: pb::ClusterStatusReply =
                self.admin.raw_ask("GetClusterStatus", Payload::default()).await?.decode()?;
            let mut before = std::mem::take(&mut servers);
            for live in reply.status.live {
                let name = format!("{},{}", live.server.address(), live.server.start_code());
                let queues = live.load.queues.iter().filter(|queue| queue.peer == self.id);
                let sent = queues.clone().map(|queue| queue.sent()).sum();
                let mut times = before.remove(&name).filter(|known| known.0 == sent).unwrap_or_default().1;
                times.push(live.load.time());
                times.dedup();
                if queues.clone().any(|queue| queue.files > 1 || queue.lag_ms > 0 || queue.is_inherited()) {
                    times.clear();
                }
                servers.insert(name, (sent, times));
            }
            let Some((busy, _)) = servers.iter().find(|(_, (_, times))| times.len() < CALM_REPORTS) else {
                return Ok(servers.into_iter().map(|(name, (sent, _))| (name, sent)).collect());
            };
            ensure!(
                Instant::now() < deadline,
                "HBase's server {busy} still has edits to send; stop the writers or let its queue drain, and run this again"
            );
            sleep(POLL).await;
        }
    }
}
