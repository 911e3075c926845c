//! Descriptions of tables, families and namespaces. Their typed fields repeat what their attributes say.

use std::str::FromStr;

use bytes::Bytes;
use seiwal_model::TableName;
use seiwal_wire::pb;

use super::writes::numbered;
use crate::catalog::{checked_name, name_of, set, setting};
use crate::fault::{Fault, Result};
use crate::wire::{Pairs, structs};

type Settings = Pairs<Bytes, Bytes>;

// The members of the service's enums, by their numbers. An empty one is a gap.
const BLOOM_FILTERS: &[&str] = &["NONE", "ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH"];
const COMPRESSIONS: &[&str] = &["LZO", "GZ", "NONE", "SNAPPY", "LZ4", "BZIP2", "ZSTD"];
const ENCODINGS: &[&str] = &["NONE", "", "PREFIX", "DIFF", "FAST_DIFF", "", "", "ROW_INDEX_V1"];
const KEEPING: &[&str] = &["FALSE", "TRUE", "TTL"];
const DURABILITIES: &[&str] = &["USE_DEFAULT", "SKIP_WAL", "ASYNC_WAL", "SYNC_WAL", "FSYNC_WAL"];

structs! {
    Name { 1 namespace: String = String::new(), 2 table: String }
    #[derive(Default)]
    Family {
        1 name: Bytes,
        2 attributes: Option<Settings>,
        3 configuration: Option<Settings>,
        4 block_bytes: Option<i32>,
        5 bloom_filter: Option<i32>,
        6 compression: Option<i32>,
        7 file_copies: Option<i16>,
        8 encoding: Option<i32>,
        9 keeps_deleted: Option<i32>,
        10 max_versions: Option<i32>,
        11 min_versions: Option<i32>,
        12 scope: Option<i32>,
        13 ttl_seconds: Option<i32>,
        14 is_cached: Option<bool>,
        15 caches_blooms: Option<bool>,
        16 caches_data: Option<bool>,
        17 caches_indexes: Option<bool>,
        18 compresses_tags: Option<bool>,
        19 evicts_on_close: Option<bool>,
        20 is_in_memory: Option<bool>,
    }
    Table { 1 name: Name, 2 families: Vec<Family>, 3 attributes: Option<Settings>, 4 durability: Option<i32> }
    Namespace { 1 name: String, 2 configuration: Option<Settings> }
}

/// An empty value stands for none.
fn pairs(settings: Option<Settings>) -> Vec<pb::Pair> {
    let all = settings.unwrap_or_default().0.into_iter().map(|(key, value)| pb::Pair { key, value });
    all.filter(|pair| !pair.value.is_empty()).collect()
}

fn settings(pairs: Vec<pb::Pair>) -> Option<Settings> {
    (!pairs.is_empty()).then(|| pairs.into_iter().map(|pair| (pair.key, pair.value)).collect())
}

/// HBase lists a few attributes even if they were never set.
fn fill(attributes: &mut Vec<pb::Pair>, key: &'static str, default: &str) {
    if setting(attributes, key).is_none() {
        set(attributes, key, default);
    }
}

/// Makes typed fields and attributes agree: a field that is set decides its attribute, and any other is filled in.
struct Agreement<'a>(&'a mut Vec<pb::Pair>);

impl Agreement<'_> {
    fn plain<T: FromStr + ToString + Copy>(&mut self, key: &'static str, field: &mut Option<T>, default: T) {
        match *field {
            Some(value) => set(self.0, key, value),
            None => *field = setting(self.0, key).and_then(|text| text.to_lowercase().parse().ok()).or(Some(default)),
        }
    }

    fn choice(&mut self, key: &'static str, field: &mut Option<i32>, members: &[&str], default: i32) -> Result<()> {
        let Some(number) = *field else {
            let found = setting(self.0, key).and_then(|text| members.iter().position(|member| *member == text));
            *field = Some(found.map_or(default, |number| number as i32));
            return Ok(());
        };
        match numbered(members, number, key)? {
            "" => return Err(Fault::illegal(format!("{number} is no {key}"))),
            member => set(self.0, key, member),
        }
        Ok(())
    }
}

impl Family {
    fn agree(&mut self, attributes: &mut Vec<pb::Pair>) -> Result<()> {
        let mut both = Agreement(attributes);
        both.plain("BLOCKSIZE", &mut self.block_bytes, 65_536);
        both.plain("DFS_REPLICATION", &mut self.file_copies, 0);
        both.plain("VERSIONS", &mut self.max_versions, 1);
        both.plain("MIN_VERSIONS", &mut self.min_versions, 0);
        both.plain("REPLICATION_SCOPE", &mut self.scope, 0);
        both.plain("TTL", &mut self.ttl_seconds, i32::MAX);
        both.plain("BLOCKCACHE", &mut self.is_cached, true);
        both.plain("CACHE_BLOOMS_ON_WRITE", &mut self.caches_blooms, false);
        both.plain("CACHE_DATA_ON_WRITE", &mut self.caches_data, false);
        both.plain("CACHE_INDEX_ON_WRITE", &mut self.caches_indexes, false);
        both.plain("COMPRESS_TAGS", &mut self.compresses_tags, true);
        both.plain("EVICT_BLOCKS_ON_CLOSE", &mut self.evicts_on_close, false);
        both.plain("IN_MEMORY", &mut self.is_in_memory, false);
        both.choice("BLOOMFILTER", &mut self.bloom_filter, BLOOM_FILTERS, 1)?;
        both.choice("COMPRESSION", &mut self.compression, COMPRESSIONS, 2)?;
        both.choice("DATA_BLOCK_ENCODING", &mut self.encoding, ENCODINGS, 0)?;
        both.choice("KEEP_DELETED_CELLS", &mut self.keeps_deleted, KEEPING, 0)
    }

    pub(super) fn message(mut self) -> Result<pb::FamilySchema> {
        let mut attributes = pairs(self.attributes.take());
        self.agree(&mut attributes)?;
        Ok(pb::FamilySchema { name: self.name, attributes, configuration: pairs(self.configuration) })
    }

    fn of(pb::FamilySchema { name, mut attributes, configuration }: pb::FamilySchema) -> Result<Self> {
        let mut family = Self { name, configuration: settings(configuration), ..Self::default() };
        family.agree(&mut attributes)?;
        fill(&mut attributes, "INDEX_BLOCK_ENCODING", "NONE");
        Ok(Self { attributes: settings(attributes), ..family })
    }
}

impl Table {
    pub(super) fn message(mut self) -> Result<pb::TableSchema> {
        let mut attributes = pairs(self.attributes);
        Agreement(&mut attributes).choice("DURABILITY", &mut self.durability, DURABILITIES, 0)?;
        let families = self.families.into_iter().map(Family::message).collect::<Result<_>>()?;
        Ok(pb::TableSchema { name: Some(self.name.message()?), attributes, families, configuration: Vec::new() })
    }

    pub(super) fn of(schema: pb::TableSchema) -> Result<Self> {
        let (mut attributes, mut durability) = ([schema.attributes, schema.configuration].concat(), None);
        Agreement(&mut attributes).choice("DURABILITY", &mut durability, DURABILITIES, 0)?;
        fill(&mut attributes, "IS_META", "false");
        let families = schema.families.into_iter().map(Family::of).collect::<Result<_>>()?;
        Ok(Self {
            name: schema.name.unwrap_or_default().into(),
            families,
            attributes: settings(attributes),
            durability,
        })
    }
}

impl Name {
    /// `namespace:name`.
    pub(super) fn text(&self) -> Result<String> {
        let namespace = if self.namespace.is_empty() { "default" } else { &self.namespace };
        checked_name(TableName::new(namespace, &self.table).full().as_bytes()).map(str::to_owned)
    }

    pub(super) fn message(&self) -> Result<pb::TableName> {
        Ok(name_of(&self.text()?))
    }
}

impl From<pb::TableName> for Name {
    fn from(pb::TableName { namespace, name }: pb::TableName) -> Self {
        Self { namespace, table: name }
    }
}

impl From<pb::Namespace> for Namespace {
    fn from(pb::Namespace { name, configuration }: pb::Namespace) -> Self {
        Self { name, configuration: settings(configuration) }
    }
}

impl From<Namespace> for pb::Namespace {
    fn from(Namespace { name, configuration }: Namespace) -> Self {
        Self { name, configuration: pairs(configuration) }
    }
}
