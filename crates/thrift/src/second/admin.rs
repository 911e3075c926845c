//! Tables, families, namespaces and regions.

use bytes::Bytes;
use prost::Message;
use seiwal_client::Class;
use seiwal_model::printable;
use seiwal_wire::pb;

use super::descriptors::{Family, Name, Namespace, Table};
use crate::Door;
use crate::catalog::{Place, checked_name};
use crate::fault::{Fault, Result};
use crate::wire::{Call, methods, structs};

structs! {
    Server { 1 host: String, 2 port: i32, 3 start_code: i64 }
    Region {
        1 id: i64,
        2 table: String,
        3 start: Bytes,
        4 end: Bytes,
        5 is_offline: bool,
        6 is_split: bool,
        7 replica: i32,
    }
    Location { 1 server: Server, 2 region: Region }
}

pub(super) async fn answer(door: &Door, call: &mut Call<'_>) -> Result<()> {
    let admin = door.client.admin();
    methods! { call;
        "getTableDescriptor" (1 name: Name) => Table::of(door.schema(&name.text()?).await?)?,
        "getTableDescriptors" (1 names: Vec<Name>) => {
            let names = names.iter().map(Name::message).collect::<Result<_>>()?;
            tables(door.schemas(names).await?)?
        },
        "getTableDescriptorsByPattern" (1 pattern: Option<String>, 2 include_system: Option<bool>) => {
            let request = pb::ListSchemasCall { pattern, include_system, ..Default::default() };
            tables(door.ask::<pb::TableSchemas>("GetTableDescriptors", request).await?.schemas)?
        },
        "getTableDescriptorsByNamespace" (1 value: String) =>
            tables(door.ask::<pb::TableSchemas>("ListTableDescriptorsByNamespace", pb::Text { value }).await?.schemas)?,
        "getTableNamesByPattern" (1 pattern: Option<String>, 2 include_system: Option<bool>) =>
            names(door.ask("GetTableNames", pb::ListNamesCall { pattern, include_system, namespace: None }).await?),
        "getTableNamesByNamespace" (1 value: String) =>
            names(door.ask("ListTableNamesByNamespace", pb::Text { value }).await?),

        "tableExists" (1 name: Name) => state(door, &name).await?.is_some(),
        "isTableEnabled" (1 name: Name) => admin.is_enabled(&name.text()?).await?,
        "isTableDisabled" (1 name: Name) => !admin.is_enabled(&name.text()?).await?,
        "isTableAvailable" (1 name: Name) => state(door, &name).await? == Some(true),
        "isTableAvailableWithSplit" (1 name: Name, 2 splits: Vec<Bytes>) => is_available(door, &name, splits).await?,

        "createTable" (1 table: Table, 2 splits: Vec<Bytes>) => create(door, table, splits).await?,
        "modifyTable" (1 table: Table) => change(door, "ModifyTable", table.name.message()?, table.message()?).await?,
        "deleteTable" (1 name: Name) => admin.delete_table(&name.text()?).await?,
        "truncateTable" (1 name: Name, 2 keep_splits: bool) => admin.truncate_table(&name.text()?, keep_splits).await?,
        "enableTable" (1 name: Name) => admin.enable_table(&name.text()?).await?,
        "disableTable" (1 name: Name) => admin.disable_table(&name.text()?).await?,
        "addColumnFamily" (1 name: Name, 2 family: Family) =>
            change(door, "AddColumn", name.message()?, family.message()?).await?,
        "modifyColumnFamily" (1 name: Name, 2 family: Family) =>
            change(door, "ModifyColumn", name.message()?, family.message()?).await?,
        "deleteColumnFamily" (1 name: Name, 2 family: Bytes) =>
            door.change("DeleteColumn", name.message()?, vec![family]).await?,

        "createNamespace" (1 namespace: Namespace) => door.change_namespace("CreateNamespace", namespace.into()).await?,
        "modifyNamespace" (1 namespace: Namespace) => door.change_namespace("ModifyNamespace", namespace.into()).await?,
        "deleteNamespace" (1 name: String) => admin.delete_namespace(&name).await?,
        "getNamespaceDescriptor" (1 value: String) =>
            namespaces(door.ask("GetNamespaceDescriptor", pb::Text { value }).await?).pop(),
        "listNamespaceDescriptors" () => namespaces(door.ask("ListNamespaceDescriptors", pb::Empty {}).await?),
        "listNamespaces" () => admin.namespaces().await?,

        "getAllRegionLocations" (1 table: Bytes) => locations(door, &table, None).await?,
        "getRegionLocation" (1 table: Bytes, 2 row: Bytes) => {
            let none = || Fault::refusal(Class::NotServingRegion, format!("no region has row '{}'", printable(&row)));
            locations(door, &table, Some(&row)).await?.pop().ok_or_else(none)?
        },
        "getThriftServerType" () => door.service as i32,
        "getClusterId" () => door.cluster_id().await?,

        _ => Err(match call.method() {
            method @ ("getSlowLogResponses" | "clearSlowLogResponses" | "grant" | "revoke") => {
                Fault::unsupported(format_args!("the method {method}"))
            }
            method => Fault::unknown_method(door.service, method),
        }),
    }
}

fn tables(schemas: Vec<pb::TableSchema>) -> Result<Vec<Table>> {
    schemas.into_iter().map(Table::of).collect()
}

fn names(reply: pb::TableNames) -> Vec<Name> {
    reply.names.into_iter().map(Name::from).collect()
}

fn namespaces(reply: pb::Namespaces) -> Vec<Namespace> {
    reply.namespaces.into_iter().map(Namespace::from).collect()
}

async fn create(door: &Door, table: Table, mut splits: Vec<Bytes>) -> Result<()> {
    splits.sort_unstable();
    Ok(door.change("CreateTable", table.message()?, splits).await?)
}

async fn change(door: &Door, method: &'static str, table: pb::TableName, object: impl Message) -> Result<()> {
    Ok(door.change(method, table, vec![object.encode_to_vec().into()]).await?)
}

/// Whether the table is enabled, if it exists.
async fn state(door: &Door, name: &Name) -> Result<Option<bool>> {
    match door.client.admin().is_enabled(&name.text()?).await {
        Err(error) if error.class() == Some(Class::TableNotFound) => Ok(None),
        is_enabled => Ok(Some(is_enabled?)),
    }
}

/// With splits, a region must start at each.
async fn is_available(door: &Door, name: &Name, splits: Vec<Bytes>) -> Result<bool> {
    if state(door, name).await? != Some(true) {
        return Ok(false);
    }
    let places = door.places(&name.text()?).await?;
    Ok(splits.iter().all(|split| places.binary_search_by(|place| place.region.start.cmp(split)).is_ok()))
}

/// Those of all regions, or of the one with `row`.
async fn locations(door: &Door, table: &[u8], row: Option<&[u8]>) -> Result<Vec<Location>> {
    let (mut places, servers) = (door.places(checked_name(table)?).await?, door.status().await?.servers);
    places.retain(|place| row.is_none_or(|row| place.region.contains(row)));
    let locate = |Place { region, host, port }| {
        let known = servers.iter().find(|server| server.host == host && server.port() as i32 == port);
        let server = Server { host, port, start_code: known.map_or(0, |server| server.start_code() as i64) };
        let (id, table, start, end) = (region.id as i64, region.table.to_string(), region.start, region.end);
        Location { server, region: Region { id, table, start, end, is_offline: false, is_split: false, replica: 0 } }
    };
    Ok(places.into_iter().map(locate).collect())
}
