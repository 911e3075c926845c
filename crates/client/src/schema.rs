//! Descriptions of tables and families.

use std::collections::BTreeMap;

use bytes::Bytes;
use seiwal_model::TableName;
use seiwal_wire::pb;

use crate::owned;

/// Named values, such as `VERSIONS` and `3`.
pub type Settings = BTreeMap<Bytes, Bytes>;

/// A column family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct FamilySchema {
    /// Its name.
    pub name: Bytes,
    /// Such as `VERSIONS` and `TTL`.
    pub attributes: Settings,
    /// Settings of HBase's servers that differ for this family.
    pub configuration: Settings,
}

impl FamilySchema {
    /// It keeps one version of each column, for ever.
    pub fn new(name: impl AsRef<[u8]>) -> Self {
        Self { name: owned(name), ..Self::default() }
    }

    /// Sets an attribute.
    pub fn set(mut self, attribute: &str, value: impl ToString) -> Self {
        self.attributes.insert(owned(attribute), value.to_string().into());
        self
    }
}

/// A table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct TableSchema {
    /// `name` or `namespace:name`.
    pub name: String,
    /// There must be at least one.
    pub families: Vec<FamilySchema>,
    /// Such as `REPLICAS` and `MAX_FILESIZE`.
    pub attributes: Settings,
    /// Settings of HBase's servers that differ for this table.
    pub configuration: Settings,
}

impl TableSchema {
    /// It has no families yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Adds a family, in place of any with the same name.
    pub fn family(mut self, family: FamilySchema) -> Self {
        self.families.retain(|known| known.name != family.name);
        self.families.push(family);
        self
    }

    /// Sets an attribute.
    pub fn set(mut self, attribute: &str, value: impl ToString) -> Self {
        self.attributes.insert(owned(attribute), value.to_string().into());
        self
    }

    pub(crate) fn message(self) -> pb::TableSchema {
        let pairs = |settings: Settings| settings.into_iter().map(|(key, value)| pb::Pair { key, value }).collect();
        let family = |FamilySchema { name, attributes, configuration }| pb::FamilySchema {
            name,
            attributes: pairs(attributes),
            configuration: pairs(configuration),
        };
        pb::TableSchema {
            name: Some(TableName::parse(&self.name).into()),
            families: self.families.into_iter().map(family).collect(),
            attributes: pairs(self.attributes),
            configuration: pairs(self.configuration),
        }
    }

    pub(crate) fn read(message: pb::TableSchema) -> Self {
        let settings = |pairs: Vec<pb::Pair>| pairs.into_iter().map(|pair| (pair.key, pair.value)).collect();
        let family = |pb::FamilySchema { name, attributes, configuration }| FamilySchema {
            name,
            attributes: settings(attributes),
            configuration: settings(configuration),
        };
        Self {
            name: TableName::from(message.name.unwrap_or_default()).to_string(),
            families: message.families.into_iter().map(family).collect(),
            attributes: settings(message.attributes),
            configuration: settings(message.configuration),
        }
    }
}
