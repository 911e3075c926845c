//! Which tables there are, and where their regions are.

use prost::Message;
use seiwal_client::{Admin, Table, TableSchema};
use seiwal_model::{TableName, printable};
use seiwal_wire::pb;
use serde_json::json;

use crate::bodies::{Layout, layout};
use crate::codec::{Document, base64};
use crate::fault::{Fault, Result};
use crate::http::Reply;

pub(crate) fn list(names: Vec<String>) -> Document {
    let tables: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
    of_names("TableList", json!({ "table": tables }), names)
}

pub(super) fn of_names(root: &'static str, json: serde_json::Value, names: Vec<String>) -> Document {
    let text = names.iter().map(|name| format!("{name}\n")).collect();
    Document { root, json, xml: None, text, protobuf: Some(pb::Texts { values: names }.encode_to_vec()) }
}

pub(super) async fn describe(admin: &Admin, name: &str) -> Result<TableSchema> {
    admin
        .describe(name)
        .await?
        .ok_or_else(|| Fault::missing(format!("there is no table {}", printable(name.as_bytes()))))
}

pub(crate) async fn exists(admin: &Admin, name: &str) -> Result<Reply> {
    describe(admin, name).await.map(|_| Reply::ok().uncached())
}

pub(crate) async fn regions(table: &Table, name: &str) -> Result<Document> {
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let regions = table.raw_regions().await?.into_iter().map(|(region, server)| layout::Part {
        name: lossy(&region.names().0),
        start: region.start,
        end: region.end,
        id: region.id,
        server,
    });
    let layout = Layout { table: TableName::parse(name).to_string(), regions: regions.collect() };
    let (mut text, mut regions) = (String::new(), Vec::new());
    for layout::Part { name, start, end, id, server } in &layout.regions {
        let ([start, end], [start_key, end_key]) =
            ([start, end].map(|key| lossy(key)), [start, end].map(|key| base64::encode(key)));
        text += &format!("{name} [\n  id={id}\n  startKey='{start}'\n  endKey='{end}'\n  location='{server}'\n]\n\n");
        regions.push(json!({ "name": name, "id": id, "startKey": start_key, "endKey": end_key, "location": server }));
    }
    let json = json!({ "name": layout.table, "Region": regions });
    Ok(Document { root: "TableInfo", json, xml: None, text, protobuf: Some(layout.encode_to_vec()) })
}
