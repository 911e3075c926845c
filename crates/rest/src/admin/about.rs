//! Versions.

use std::env::consts::{ARCH, OS};

use prost::Message;
use seiwal_client::Admin;
use seiwal_wire::{HBASE_VERSION, pb};
use serde_json::json;

use super::ask;
use crate::bodies::Software;
use crate::codec::Document;
use crate::fault::Result;

/// The version of the API.
const API: &str = "0.0.3";
const SERVER: &str = concat!("seiwal/", env!("CARGO_PKG_VERSION"));

/// What Seiwal does not have, such as a JVM, is empty.
pub(crate) fn door() -> Document {
    let system = format!("{OS} {ARCH}");
    let json = json!({
        "REST": API, "JVM": "", "OS": system, "Server": SERVER, "Jersey": "", "Version": HBASE_VERSION, "Revision": "",
    });
    let text = format!(
        "rest {API} [JVM: ] [OS: {system}] [Server: {SERVER}] [Jersey: ] [Version: {HBASE_VERSION}] [Revision: ]\n"
    );
    let software =
        Software { api: API.into(), system, server: SERVER.into(), hbase: HBASE_VERSION.into(), ..Default::default() };
    Document { root: "Version", json, xml: None, text, protobuf: Some(software.encode_to_vec()) }
}

pub(crate) async fn cluster(admin: &Admin) -> Result<Document> {
    const VERSION: u64 = 0;
    let reply: pb::ClusterStatusReply = ask(admin, "GetClusterStatus", &pb::Scalars { values: vec![VERSION] }).await?;
    let text = reply.status.version.unwrap_or_default().value;
    Ok(Document { root: "ClusterVersion", json: json!({ "Version": text }), xml: None, text, protobuf: None })
}
