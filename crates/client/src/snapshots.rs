//! The part of [`Admin`] that is about snapshots. On a composite connection it is about the first cluster's.

use std::time::{Duration, SystemTime};

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;

use crate::retry::Attempts;
use crate::{Admin, Error, Result};

/// A table as it was, kept until it is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// Unique in its cluster.
    pub name: String,
    /// The table's name.
    pub table: String,
    /// When the table was so.
    pub time: SystemTime,
    /// Its size. HBase gives zero.
    pub bytes: u64,
    /// Where it is stored, by which another cluster can restore it. HBase gives none.
    pub url: String,
}

impl Admin {
    /// Keeps a table as it is now, or as it was `at` an earlier time. The second needs Seiwal, and a table with
    /// `seiwal.history`, which may since have been truncated or deleted.
    pub async fn snapshot(&self, name: &str, table: &str, at: Option<SystemTime>) -> Result<()> {
        if at.is_some() && !self.client.raw_identity().await?.1 {
            return Err(Error::invalid("only Seiwal can take a snapshot of an earlier time"));
        }
        let at_ms = at.map(|at| at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64);
        let call = Payload::of(&pb::SnapshotCall { at_ms, ..self.about(name, Some(table)) });
        let (cluster, mut attempts) = (&self.client.shared.clusters[0], Attempts::patient(self.client.deadline()));
        let reply: pb::SnapshotReply = cluster.call_master("Snapshot", &call, &mut attempts).await?.decode()?;
        cluster.await_procedure(reply.procedure(), attempts).await
    }

    /// All of them, by name.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let describe = |one: pb::Snapshot| Snapshot {
            table: one.table().to_owned(),
            time: SystemTime::UNIX_EPOCH + Duration::from_millis(one.time().max(0) as u64),
            bytes: one.bytes(),
            url: one.url().to_owned(),
            name: one.name,
        };
        let all = self.ask_first("GetCompletedSnapshots", Payload::default()).await?.decode::<pb::Snapshots>()?;
        Ok(all.snapshots.into_iter().map(describe).collect())
    }

    /// Gives `table` the rows and families of a snapshot, which on Seiwal may be named by its URL. The table is created
    /// if there is none. Otherwise it must be disabled, stays so, and loses what it has.
    pub async fn restore_snapshot(&self, snapshot: &str, table: &str) -> Result<()> {
        self.raw_change_once("RestoreSnapshot", Payload::of(&self.about(snapshot, Some(table)))).await
    }

    /// Tables that were restored from it keep their rows.
    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        self.ask_first("DeleteSnapshot", Payload::of(&self.about(name, None))).await.map(drop)
    }

    fn about(&self, name: &str, table: Option<&str>) -> pb::SnapshotCall {
        let snapshot = pb::Snapshot { name: name.to_owned(), table: table.map(str::to_owned), ..Default::default() };
        let (nonce_group, nonce) = self.nonce();
        pb::SnapshotCall { snapshot, nonce_group, nonce, at_ms: None }
    }

    async fn ask_first(&self, method: &'static str, call: Payload) -> Result<Payload> {
        self.client.shared.clusters[0].call_master(method, &call, &mut Attempts::patient(self.client.deadline())).await
    }
}
