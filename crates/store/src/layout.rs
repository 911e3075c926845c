//! A shard's families, and what the callbacks that RocksDB runs need to know of the shard.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use rocksdb::BoundColumnFamily;
use seiwal_mapping::Mapping;
use seiwal_model::files::Files;
use seiwal_model::{Linkage, Rules, RulesChange, Schema, SchemaHistory, Stamp, printable, query};

use crate::{Db, Error};

#[derive(Debug)]
pub(crate) struct Family {
    pub(crate) id: u32,
    pub(crate) name: Bytes,
    /// The name of its column family in RocksDB, which is its id.
    pub(crate) storage: String,
    pub(crate) rules: Vec<(Stamp, Rules)>,
    pub(crate) files: Files,
}

impl Family {
    pub(crate) fn handle<'d>(&self, db: &'d Db) -> Result<Arc<BoundColumnFamily<'d>>, Error> {
        db.cf_handle(&self.storage).ok_or_else(|| query::Error::NoSuchFamily(printable(&self.name)).into())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) history: SchemaHistory,
    /// Sorted by name.
    pub(crate) families: Vec<Family>,
    pub(crate) allows_logged: bool,
    pub(crate) mapping: Option<Arc<Mapping>>,
}

impl Layout {
    pub(crate) fn new(history: SchemaHistory) -> Self {
        let family = |family: &seiwal_model::Family| {
            let changes = history.changes.iter().filter(|change| change.family == family.id);
            let rules = changes.map(|change| (Stamp(change.since), change.rules.unwrap_or_default())).collect();
            let files = family.settings.as_ref().and_then(|settings| Files::of(settings).ok()).unwrap_or_default();
            Family { id: family.id, name: family.name.clone(), storage: family.id.to_string(), rules, files }
        };
        Self {
            families: history.schema.iter().flat_map(|schema| &schema.families).map(family).collect(),
            allows_logged: history.schema.as_ref().is_some_and(Schema::allows_logged),
            mapping: history.schema.as_ref().and_then(|schema| Mapping::of(schema).ok()?).map(Arc::new),
            history,
        }
    }

    /// The layout once `schema` has taken effect at `stamp`, or what is wrong with that schema.
    pub(crate) fn altered(&self, schema: &Schema, stamp: Stamp) -> Result<Self, String> {
        schema.check()?;
        Mapping::of(schema)?;
        let mut changes = self.history.changes.clone();
        changes.retain(|change| schema.family_by_id(change.family).is_some());
        for family in &schema.families {
            let latest = changes.iter().rfind(|change| change.family == family.id).copied();
            let rules = Some(family.rules()?);
            match &schema.linkage {
                Some(linkage) => {
                    let shared = linkage.rules.iter().filter(|change| change.family == family.id);
                    if self.linkage().is_none_or(|known| known.group != linkage.group) {
                        // The shard may have missed the last change before the table was linked.
                        let missed = shared
                            .clone()
                            .take(1)
                            .filter(|first| latest.is_some_and(|latest| latest.rules != first.rules));
                        changes.extend(missed.map(|first| RulesChange { since: stamp.0, ..*first }));
                    }
                    changes.extend(shared.filter(|change| latest.is_none_or(|latest| change.since > latest.since)));
                }
                None if latest.is_some_and(|latest| latest.rules == rules) => {}
                None => changes.push(RulesChange { family: family.id, since: stamp.0, rules }),
            }
            if !changes.iter().any(|change| change.family == family.id) {
                return Err(format!("its linkage has no rules for the family '{}'", printable(&family.name)));
            }
        }
        Ok(Self::new(SchemaHistory { schema: Some(schema.clone()), changes }))
    }

    pub(crate) fn linkage(&self) -> Option<&Linkage> {
        self.history.schema.as_ref()?.linkage.as_ref()
    }

    pub(crate) fn family(&self, id: u32) -> Option<&Family> {
        self.families.iter().find(|family| family.id == id)
    }
}

/// Shared by a store and its callbacks. Until the store has opened, it has no families and they drop nothing.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) db: OnceLock<Weak<Db>>,
    pub(crate) layout: RwLock<Arc<Layout>>,
    /// Rows that would gain from tidying, by family id.
    nominated: Mutex<HashSet<(u32, Vec<u8>)>>,
}

impl Shared {
    /// A row that finds no room will be nominated again by its next read or compaction.
    const MOST_NOMINATED: usize = 1024;

    pub(crate) fn layout(&self) -> Arc<Layout> {
        self.layout.read().clone()
    }

    pub(crate) fn nominate(&self, family: u32, row: &[u8]) {
        let mut nominated = self.nominated.lock();
        if nominated.len() < Self::MOST_NOMINATED {
            nominated.insert((family, row.to_vec()));
        }
    }

    pub(crate) fn has_nominated(&self) -> bool {
        !self.nominated.lock().is_empty()
    }

    pub(crate) fn take_nominated(&self) -> HashSet<(u32, Vec<u8>)> {
        std::mem::take(&mut self.nominated.lock())
    }
}
