//! The calls about snapshots. Like other changes, each is finished before its call returns.

use std::sync::Arc;

use seiwal_cluster::backups;
use seiwal_model::{Catalog, Snapshot, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Exception, pb};

use super::changes::nonce;
use super::{hold_if_busy, scalar};
use crate::Node;
use crate::backups::snapshot_at;
use crate::fault::refused;
use crate::rpc::{Call, Reply};

pub(super) fn list(call: &Call<'_>, catalog: &Catalog) -> Payload {
    let describe = |snapshot: &Snapshot| pb::Snapshot {
        name: snapshot.name.clone(),
        table: snapshot.table.as_ref().map(TableName::to_string),
        time: Some(snapshot.time_ms as i64),
        ttl: None,
        url: snapshot_at(&call.node.context, &snapshot.folder).ok().map(|place| place.url()),
        bytes: Some(snapshot.bytes),
    };
    Payload::of(&pb::Snapshots { snapshots: catalog.snapshots.values().map(describe).collect() })
}

pub(super) async fn answer(call: &Call<'_>, catalog: &Catalog) -> Reply {
    let request: pb::SnapshotCall = call.payload.decode()?;
    let (node, deadline, nonce) = (call.node, call.deadline, nonce(request.nonce_group(), request.nonce()));
    let (table, name) = (TableName::parse(request.snapshot.table()), request.snapshot.name.clone());
    let reply = match &call.method[..] {
        b"Snapshot" if request.snapshot.ttl() > 0 => Err(Exception::unsupported("a snapshot's TTL")),
        b"Snapshot" => {
            let take = async move |node: Arc<Node>, nonce| node.take_snapshot(nonce, name, table, request.at_ms).await;
            let version = node.await_job(nonce, deadline, take).await;
            version.map(|version| Payload::of(&pb::SnapshotReply { patience_ms: 60_000, procedure: Some(version) }))
        }
        b"RestoreSnapshot" => {
            let restore = async move |node: Arc<Node>, nonce| node.restore_snapshot(nonce, name, table).await;
            node.await_job(nonce, deadline, restore).await.map(scalar)
        }
        b"DeleteSnapshot" => {
            let delete = async move |node: Arc<Node>, nonce| node.delete_snapshot(nonce, name).await;
            node.await_job(nonce, deadline, delete).await.map(|_| Payload::default())
        }
        _ => backups::snapshot(catalog, &name).map(|_| scalar(1)).map_err(refused),
    };
    reply.map_err(hold_if_busy)
}
