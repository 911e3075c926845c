//! The servers and their load.

use prost::Message;
use seiwal_client::Admin;
use seiwal_wire::pb;
use seiwal_wire::pb::cluster_status_reply::Live;
use serde_json::{Value, json};

use super::ask;
use crate::bodies::Health;
use crate::bodies::health::{Part, Server};
use crate::codec::{Document, base64};
use crate::fault::Result;

pub(crate) async fn get(admin: &Admin) -> Result<Document> {
    let status = ask::<pb::ClusterStatusReply>(admin, "GetClusterStatus", &pb::Empty {}).await?.status;
    let live: Vec<_> = status.live.into_iter().map(server).collect();
    let dead = status.dead.iter().map(|server| format!("{},{},{}", server.host, server.port(), server.start_code()));
    let regions = live.iter().map(|server| server.regions.len() as u64).sum();
    let health = Health {
        regions,
        requests: live.iter().map(|server| server.requests).sum(),
        regions_per_server: regions as f64 / live.len().max(1) as f64,
        live,
        dead: dead.collect(),
    };
    let live: Value = health.live.iter().map(server_json).collect();
    let with = |live: Value, dead: Value| {
        let Health { regions, requests, regions_per_server: load, .. } = health;
        json!({ "regions": regions, "requests": requests, "averageLoad": load, "LiveNodes": live, "DeadNodes": dead })
    };
    Ok(Document {
        root: "ClusterStatus",
        xml: Some(with(json!({ "Node": live }), json!({ "Node": health.dead }))),
        json: with(live, json!(health.dead)),
        text: text(&health),
        protobuf: Some(health.encode_to_vec()),
    })
}

fn server(Live { server, load }: Live) -> Server {
    let part = |region: &pb::RegionLoad| Part {
        name: region.region.name.clone(),
        stores: region.families().into(),
        file_mb: region.disk_mb().into(),
        memory_mb: region.memory_mb().into(),
        reads: region.reads(),
        writes: region.writes(),
        ..Part::default()
    };
    let mut regions: Vec<_> = load.regions.iter().map(part).collect();
    regions.sort_by(|one, other| one.name.cmp(&other.name));
    Server {
        address: server.address(),
        start_code: server.start_code(),
        requests: load.requests(),
        heap_mb: 0,
        most_heap_mb: load.memory_mb().into(),
        regions,
    }
}

/// By their names in JSON and XML.
fn figures(region: &Part) -> [(&'static str, u64); 12] {
    [
        ("stores", region.stores),
        ("storefiles", region.files),
        ("storefileSizeMB", region.file_mb),
        ("memStoreSizeMB", region.memory_mb),
        ("storefileIndexSizeKB", region.index_kb),
        ("readRequestsCount", region.reads),
        ("writeRequestsCount", region.writes),
        ("rootIndexSizeKB", region.root_index_kb),
        ("totalStaticIndexSizeKB", region.static_index_kb),
        ("totalStaticBloomSizeKB", region.bloom_kb),
        ("totalCompactingKVs", region.cells_to_compact),
        ("currentCompactedKVs", region.cells_compacted),
    ]
}

fn server_json(server: &Server) -> Value {
    let region = |region: &Part| {
        let mut json: Value = figures(region).into_iter().collect();
        json["name"] = base64::encode(&region.name).into();
        json
    };
    json!({
        "name": server.address,
        "startCode": server.start_code,
        "requests": server.requests,
        "heapSizeMB": server.heap_mb,
        "maxHeapSizeMB": server.most_heap_mb,
        "Region": server.regions.iter().map(region).collect::<Value>(),
    })
}

fn text(Health { live, dead, regions_per_server: load, .. }: &Health) -> String {
    let mut text = format!("{} live servers, {} dead servers, {load:.4} average load\n\n", live.len(), dead.len());
    if !live.is_empty() {
        text += &format!("{} live servers\n", live.len());
    }
    for Server { address, start_code, requests, heap_mb, most_heap_mb, regions } in live {
        text += &format!("    {address} {start_code}\n        requests={requests}, regions={}\n", regions.len());
        text += &format!("        heapSizeMB={heap_mb}\n        maxHeapSizeMB={most_heap_mb}\n\n");
        for region in regions {
            text += &format!("        {}\n", String::from_utf8_lossy(&region.name));
            for (name, figure) in figures(region) {
                // Scripts that read HBase's text expect its spelling.
                let name = if name == "storefiles" { "storefiless" } else { &name.replace("memStore", "memstore") };
                text += &format!("            {name}={figure}\n");
            }
        }
        text.push('\n');
    }
    if !dead.is_empty() {
        text += &format!("\n{} dead servers\n", dead.len());
        text.extend(dead.iter().map(|name| format!("    {name}\n")));
    }
    text
}
