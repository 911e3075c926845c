//! Tables and their regions.

use bytes::Bytes;
use seiwal_bridge::{column_name, split_column};
use seiwal_client::Class;
use seiwal_model::printable;
use seiwal_wire::pb;
use seiwal_wire::region::{Region, meta_order};

use crate::catalog::{Place, checked_name, name_of, set, setting};
use crate::fault::{Fault, Result};
use crate::wire::{Call, Pairs, methods, structs};
use crate::{Door, reads};

const COMPRESSIONS: &[&str] = &["NONE", "GZ", "LZO", "SNAPPY", "LZ4", "BZIP2", "ZSTD", "LZMA", "BROTLI"];
const BLOOM_FILTERS: &[&str] = &["NONE", "ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH"];

structs! {
    Family {
        1 name: Bytes = Bytes::new(),
        2 versions: i32 = 3,
        3 compression: String = "NONE".to_owned(),
        4 is_in_memory: bool = false,
        5 bloom_filter: String = "NONE".to_owned(),
        6 bloom_bits: i32 = 0,
        7 bloom_hashes: i32 = 0,
        8 is_cached: bool = false,
        9 ttl_seconds: i32 = i32::MAX,
    }
    RegionInfo { 1 start: Bytes, 2 end: Bytes, 3 id: i64, 4 name: Bytes, 5 version: i8, 6 host: String, 7 port: i32 }
}

pub(super) async fn answer(door: &Door, call: &mut Call<'_>) -> Result<()> {
    let admin = door.client.admin();
    methods! { call;
        "getTableNames" () => admin.tables(None).await?,
        "getTableNamesWithIsTableEnabled" () => states(door).await?,
        "createTable" (1 table: Bytes, 2 families: Vec<Family>) => create(door, checked_name(&table)?, families).await?,
        "deleteTable" (1 table: Bytes) => admin.delete_table(checked_name(&table)?).await?,
        "enableTable" (1 table: Bytes) => admin.enable_table(checked_name(&table)?).await?,
        "disableTable" (1 table: Bytes) => admin.disable_table(checked_name(&table)?).await?,
        "isTableEnabled" (1 table: Bytes) => admin.is_enabled(checked_name(&table)?).await?,
        "getColumnDescriptors" (1 table: Bytes) => {
            let families = door.schema(checked_name(&table)?).await?.families.into_iter().map(Family::from);
            families.map(|family| (family.name.clone(), family)).collect::<Pairs<_, _>>()
        },
        "getTableRegions" (1 table: Bytes) => match door.places(checked_name(&table)?).await {
            Err(error) if error.class() == Some(Class::TableNotFound) => Vec::new(),
            places => places?.into_iter().map(RegionInfo::from).collect(),
        },
        "getRegionInfo" (1 key: Bytes) => region_at(door, &key).await?,
        "compact" (1 name: Bytes) => compact(door, &name, false).await?,
        "majorCompact" (1 name: Bytes) => compact(door, &name, true).await?,
        "getThriftServerType" () => door.service as i32,
        "getClusterId" () => door.cluster_id().await?,
        _ => Err(match call.method() {
            method @ ("grant" | "revoke") => Fault::unsupported(format_args!("the method {method}")),
            method => Fault::unknown_method(door.service, method),
        }),
    }
}

impl From<pb::FamilySchema> for Family {
    fn from(family: pb::FamilySchema) -> Self {
        let text = |key, default: &str| setting(&family.attributes, key).unwrap_or_else(|| default.to_owned());
        Self {
            name: column_name(&family.name, b"").into(),
            versions: text("VERSIONS", "").parse().unwrap_or(1),
            compression: text("COMPRESSION", "NONE"),
            is_in_memory: text("IN_MEMORY", "FALSE") == "TRUE",
            bloom_filter: text("BLOOMFILTER", "ROW"),
            bloom_bits: 0,
            bloom_hashes: 0,
            is_cached: text("BLOCKCACHE", "TRUE") == "TRUE",
            ttl_seconds: text("TTL", "").parse().unwrap_or(i32::MAX),
        }
    }
}

fn choice(what: &str, value: &str, choices: &[&str]) -> Result<String> {
    let unknown = || format!("the {what} '{}' is none of {}", printable(value.as_bytes()), choices.join(", "));
    Some(value.to_uppercase()).filter(|value| choices.contains(&&**value)).ok_or_else(|| Fault::Illegal(unknown()))
}

fn family_schema(family: Family) -> Result<pb::FamilySchema> {
    let (name, mut attributes) = (split_column(&family.name).0, Vec::new());
    if name.is_empty() {
        return Err(Fault::illegal("a column family has no name"));
    }
    set(&mut attributes, "VERSIONS", reads::versions(family.versions)?);
    set(&mut attributes, "COMPRESSION", choice("compression", &family.compression, COMPRESSIONS)?);
    set(&mut attributes, "BLOOMFILTER", choice("Bloom filter", &family.bloom_filter, BLOOM_FILTERS)?);
    set(&mut attributes, "IN_MEMORY", family.is_in_memory);
    set(&mut attributes, "BLOCKCACHE", family.is_cached);
    set(&mut attributes, "TTL", if family.ttl_seconds > 0 { family.ttl_seconds } else { i32::MAX });
    Ok(pb::FamilySchema { name, attributes, configuration: Vec::new() })
}

async fn create(door: &Door, table: &str, families: Vec<Family>) -> Result<()> {
    let families = families.into_iter().map(family_schema).collect::<Result<_>>()?;
    let schema = pb::TableSchema { name: Some(name_of(table)), families, ..Default::default() };
    door.change("CreateTable", schema, Vec::new()).await.map_err(|error| match error.class() {
        // Applications look for these words.
        Some(Class::TableExists) => Fault::Exists(format!("table name already in use: {table}")),
        _ => error.into(),
    })
}

async fn states(door: &Door) -> Result<Pairs<String, bool>> {
    let (admin, mut states) = (door.client.admin(), Vec::new());
    for table in admin.tables(None).await? {
        match admin.is_enabled(&table).await {
            // It has been deleted meanwhile.
            Err(error) if error.class() == Some(Class::TableNotFound) => {}
            is_enabled => states.push((table, is_enabled?)),
        }
    }
    Ok(Pairs(states))
}

impl From<Place> for RegionInfo {
    fn from(Place { region, host, port }: Place) -> Self {
        Self {
            name: region.names().0,
            id: region.id as i64,
            start: region.start,
            end: region.end,
            version: 1,
            host,
            port,
        }
    }
}

/// The last region whose name is not after `key`, a key of `hbase:meta` such as `table,row,99999999999999`.
async fn region_at(door: &Door, key: &[u8]) -> Result<RegionInfo> {
    let wanted = meta_order(key);
    let mut regions = door.places(checked_name(wanted.0)?).await?.into_iter().map(RegionInfo::from);
    let none = || Fault::illegal(format!("the table has no region at or before '{}'", printable(key)));
    regions.rfind(|region| meta_order(&region.name) <= wanted).ok_or_else(none)
}

/// `name` is a table's, or a region's full or encoded one.
async fn compact(door: &Door, name: &[u8], is_major: bool) -> Result<()> {
    let (table, start, _) = meta_order(name);
    let mut tables = vec![checked_name(table)?.to_owned()];
    if start.is_none() {
        let is_encoded = name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit);
        match door.table(table)?.raw_compact(is_major, |_| true).await {
            Err(error) if is_encoded && error.class() == Some(Class::TableNotFound) => {
                tables =
                    states(door).await?.0.into_iter().filter_map(|(table, is_on)| is_on.then_some(table)).collect();
            }
            done => return Ok(done?),
        }
    }
    let is_named = |region: &Region| <[Bytes; 2]>::from(region.names()).iter().any(|one| one == name);
    for table in tables {
        if door.places(&table).await?.iter().any(|place| is_named(&place.region)) {
            return Ok(door.client.table(&table).raw_compact(is_major, is_named).await?);
        }
    }
    Err(Fault::refusal(Class::UnknownRegion, format!("there is no region {}", printable(name))))
}
