//! The calls that read the catalog.

use seiwal_cluster::catalog;
use seiwal_door::meta;
use seiwal_model::filter::Pattern;
use seiwal_model::schema::SYSTEM_NAMESPACE;
use seiwal_model::{Catalog, Namespace, Schema, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::region::meta_table;
use seiwal_wire::{Exception, pb};

use super::{changes, refused};
use crate::rpc::{Call, Reply};

pub(super) fn answer(call: &Call<'_>, catalog: &Catalog) -> Reply {
    let named = || call.payload.decode::<pb::Text>().map(|text| text.value);
    let in_state = || {
        let is_enabled = call.payload.decode::<pb::Scalar>()?.value != 0;
        let tables = catalog.tables.values().filter(|table| table.disabled != is_enabled);
        Ok::<Vec<_>, Exception>(tables.map(|table| table.schema().clone()).collect())
    };
    let describe =
        |name: &String| Namespace { name: name.clone(), settings: catalog.namespaces.get(name).cloned() }.into();
    Ok(match &call.method[..] {
        b"GetTableNames" => {
            let request: pb::ListNamesCall = call.payload.decode()?;
            names(select(catalog, request.namespace.as_deref(), request.pattern.as_deref(), request.include_system())?)
        }
        b"GetTableDescriptors" => {
            let request: pb::ListSchemasCall = call.payload.decode()?;
            schemas(if request.names.is_empty() {
                select(catalog, request.namespace.as_deref(), request.pattern.as_deref(), request.include_system())?
            } else {
                request.names.into_iter().filter_map(|name| find(catalog, &name.into())).collect()
            })
        }
        b"ListTableNamesByNamespace" => names(select(catalog, Some(&named()?), None, true)?),
        b"ListTableDescriptorsByNamespace" => schemas(select(catalog, Some(&named()?), None, true)?),
        b"ListTableNamesByState" => names(in_state()?),
        b"ListTableDescriptorsByState" => schemas(in_state()?),
        b"GetTableState" => {
            let name = changes::subject(&call.payload)?;
            let is_disabled = name != meta_table() && catalog::table(catalog, &name).map_err(refused)?.disabled;
            Payload::of(&pb::TableStateReply { state: pb::State { value: is_disabled.into() } })
        }
        b"GetSchemaAlterStatus" => {
            let table = catalog::table(catalog, &changes::subject(&call.payload)?).map_err(refused)?;
            Payload::of(&pb::AlterStatus { regions_left: Some(0), regions: Some(table.regions.len() as u32) })
        }
        b"ListNamespaces" => Payload::of(&pb::Texts { values: catalog.namespaces.keys().cloned().collect() }),
        b"ListNamespaceDescriptors" => {
            Payload::of(&pb::Namespaces { namespaces: catalog.namespaces.keys().map(describe).collect() })
        }
        b"GetNamespaceDescriptor" => {
            let name = named()?;
            catalog::check_namespace(catalog, &name).map_err(refused)?;
            Payload::of(&pb::Namespaces { namespaces: vec![describe(&name)] })
        }
        _ => return Err(call.unknown()),
    })
}

fn find(catalog: &Catalog, name: &TableName) -> Option<Schema> {
    if *name == meta_table() {
        Some(meta::schema())
    } else {
        Some(catalog::table(catalog, name).ok()?.schema().clone())
    }
}

/// A pattern may match a table of the default namespace with or without that prefix.
fn select(
    catalog: &Catalog,
    namespace: Option<&str>,
    pattern: Option<&str>,
    with_system: bool,
) -> Result<Vec<Schema>, Exception> {
    let namespace = namespace.filter(|name| !name.is_empty());
    namespace.map_or(Ok(()), |name| catalog::check_namespace(catalog, name)).map_err(refused)?;
    let pattern = pattern.map(Pattern::whole).transpose().map_err(Exception::invalid)?;
    let mut selected = Vec::new();
    for schema in catalog.tables.values().map(|table| table.schema()).chain([&meta::schema()]) {
        let name = schema.table_name();
        let is_match = |text: String| pattern.as_ref().map_or(Ok(true), |pattern| pattern.is_found_in(text.as_bytes()));
        if (with_system || name.namespace != SYSTEM_NAMESPACE)
            && namespace.is_none_or(|wanted| wanted == name.namespace)
            && (is_match(name.to_string()).map_err(Exception::invalid)? || is_match(name.full()) == Ok(true))
        {
            selected.push(schema.clone());
        }
    }
    Ok(selected)
}

fn names(schemas: Vec<Schema>) -> Payload {
    Payload::of(&pb::TableNames { names: schemas.iter().map(|schema| schema.table_name().into()).collect() })
}

fn schemas(schemas: Vec<Schema>) -> Payload {
    Payload::of(&pb::TableSchemas { schemas: schemas.into_iter().map(Into::into).collect() })
}
