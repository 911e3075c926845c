//! Descriptions of tables, families and namespaces, to and from the wire.

use seiwal_model::{Family, Namespace, Schema, Setting, Settings, TableName};

use crate::pb;

fn settings(attributes: Vec<pb::Pair>, configuration: Vec<pb::Pair>) -> Option<Settings> {
    let list = |pairs: Vec<pb::Pair>| pairs.into_iter().map(|pb::Pair { key, value }| Setting { key, value }).collect();
    Some(Settings { attributes: list(attributes), configuration: list(configuration) })
}

/// Attributes, and configuration.
fn pairs(settings: Option<Settings>) -> (Vec<pb::Pair>, Vec<pb::Pair>) {
    let list = |all: Vec<Setting>| all.into_iter().map(|Setting { key, value }| pb::Pair { key, value }).collect();
    let settings = settings.unwrap_or_default();
    (list(settings.attributes), list(settings.configuration))
}

impl From<pb::TableName> for TableName {
    fn from(pb::TableName { namespace, name }: pb::TableName) -> Self {
        Self { namespace, name }
    }
}

impl From<TableName> for pb::TableName {
    fn from(TableName { namespace, name }: TableName) -> Self {
        Self { namespace, name }
    }
}

impl From<pb::FamilySchema> for Family {
    fn from(family: pb::FamilySchema) -> Self {
        Self { id: 0, name: family.name, settings: settings(family.attributes, family.configuration) }
    }
}

impl From<Family> for pb::FamilySchema {
    fn from(family: Family) -> Self {
        let (attributes, configuration) = pairs(family.settings);
        Self { name: family.name, attributes, configuration }
    }
}

impl From<pb::TableSchema> for Schema {
    fn from(schema: pb::TableSchema) -> Self {
        Self {
            name: schema.name.map(Into::into),
            families: schema.families.into_iter().map(Into::into).collect(),
            settings: settings(schema.attributes, schema.configuration),
            ..Self::default()
        }
    }
}

impl From<Schema> for pb::TableSchema {
    fn from(schema: Schema) -> Self {
        let (attributes, configuration) = pairs(schema.settings);
        let families = schema.families.into_iter().map(Into::into).collect();
        Self { name: schema.name.map(Into::into), attributes, families, configuration }
    }
}

impl From<pb::Namespace> for Namespace {
    fn from(namespace: pb::Namespace) -> Self {
        Self { name: namespace.name, settings: settings(Vec::new(), namespace.configuration) }
    }
}

impl From<Namespace> for pb::Namespace {
    fn from(namespace: Namespace) -> Self {
        Self { name: namespace.name, configuration: pairs(namespace.settings).1 }
    }
}
