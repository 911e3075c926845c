//! The replication peer through which HBase sends its edits.

use anyhow::{Result, ensure};
use seiwal_client::{Admin, Client, FamilySchema};
use seiwal_model::{TableName, envelope};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;

use super::target::Target;

const SCOPE: &str = "REPLICATION_SCOPE";
const ENABLED: i32 = 0;
const DISABLED: i32 = 1;

pub(super) struct Peer {
    admin: Admin,
    /// The same for the same cluster and tables.
    pub(super) id: String,
    address: Option<String>,
}

impl Peer {
    /// `cluster` is Seiwal's id, and `quorum` its ZooKeeper view.
    pub(super) fn new(source: &Client, cluster: &str, targets: &[Target], quorum: Option<&str>) -> Result<Self> {
        let mut names: Vec<_> = targets.iter().map(Target::name).collect();
        names.sort_unstable();
        let id = format!("seiwal_{:08x}", envelope::checksum(format!("{cluster} {}", names.join(" ")).as_bytes()));
        let servers = quorum.map(|quorum| quorum.split(',').map(str::trim).collect::<Vec<_>>());
        for server in servers.iter().flatten() {
            let is_sound =
                server.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
            ensure!(is_sound, "--follow takes HOST:PORT, not '{server}'");
        }
        Ok(Self { admin: source.admin(), id, address: servers.map(|servers| format!("{}:/hbase", servers.join(","))) })
    }

    /// Whether it is enabled, if it exists.
    pub(super) async fn state(&self) -> Result<Option<bool>> {
        let list: pb::PeerList = self.admin.raw_ask("ListReplicationPeers", Payload::default()).await?.decode()?;
        Ok(list.peers.iter().find(|peer| peer.id == self.id).map(|peer| peer.state.value == ENABLED))
    }

    /// It starts out disabled.
    pub(super) async fn add(&self, targets: &[Target]) -> Result<()> {
        let is_replicated =
            |family: &FamilySchema| family.attributes.get(SCOPE.as_bytes()).is_some_and(|scope| scope == "1");
        for target in targets.iter().filter(|target| !target.schema.families.iter().all(is_replicated)) {
            let mut schema = target.schema.clone();
            schema.families = schema.families.into_iter().map(|family| family.set(SCOPE, 1)).collect();
            self.admin.modify_table(schema).await?;
        }
        let table = |target: &Target| pb::TableNames { names: vec![TableName::parse(target.name()).into()] };
        let peer = pb::ReplicationPeer {
            address: self.address.clone(),
            tables: targets.iter().map(table).collect(),
            takes_all_tables: Some(false),
        };
        let call = pb::AddPeerCall { id: self.id.clone(), peer, state: pb::State { value: DISABLED } };
        Ok(self.admin.raw_change("AddReplicationPeer", Payload::of(&call)).await?)
    }

    pub(super) async fn enable(&self) -> Result<()> {
        self.order("EnableReplicationPeer").await
    }

    pub(super) async fn remove(&self) -> Result<()> {
        self.order("RemoveReplicationPeer").await
    }

    async fn order(&self, method: &'static str) -> Result<()> {
        Ok(self.admin.raw_change(method, Payload::of(&pb::Text { value: self.id.clone() })).await?)
    }
}
