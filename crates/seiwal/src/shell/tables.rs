//! The commands that create, change and describe tables.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use seiwal_client::{Admin, FamilySchema, Settings, TableSchema};

use super::arguments::{Arguments, Options};
use super::output::{self, escaped, quoted};
use super::syntax::Value;

/// Any other attribute is set inside `METADATA`.
pub(super) const FAMILY_KEYS: &[&str] = &[
    "BLOCKCACHE",
    "BLOCKSIZE",
    "BLOOMFILTER",
    "CACHE_BLOOMS_ON_WRITE",
    "CACHE_DATA_ON_WRITE",
    "CACHE_INDEX_ON_WRITE",
    "COMPRESSION",
    "COMPRESSION_COMPACT",
    "DATA_BLOCK_ENCODING",
    "ENCRYPTION",
    "EVICT_BLOCKS_ON_CLOSE",
    "INDEX_BLOCK_ENCODING",
    "IN_MEMORY",
    "IN_MEMORY_COMPACTION",
    "IS_MOB",
    "KEEP_DELETED_CELLS",
    "MIN_VERSIONS",
    "MOB_THRESHOLD",
    "NEW_VERSION_BEHAVIOR",
    "PREFETCH_BLOCKS_ON_OPEN",
    "REPLICATION_SCOPE",
    "STORAGE_POLICY",
    "TTL",
    "VERSIONS",
];
pub(super) const TABLE_KEYS: &[&str] = &[
    "COMPACTION_ENABLED",
    "DURABILITY",
    "FLUSH_POLICY",
    "MAX_FILESIZE",
    "MEMSTORE_FLUSHSIZE",
    "MERGE_ENABLED",
    "NORMALIZATION_ENABLED",
    "PRIORITY",
    "READONLY",
    "REGION_REPLICATION",
    "REPLICAS",
    "SPLIT_ENABLED",
    "SPLIT_POLICY",
    "seiwal.degrade",
    "seiwal.history",
    "seiwal.logged",
    "seiwal.placement",
    "seiwal.read-sites",
    "seiwal.topic",
];

/// Takes every option that is left.
fn set(mut options: Options, known: &[&str], attributes: &mut Settings, configuration: &mut Settings) -> Result<()> {
    for (key, settings) in [("METADATA", &mut *attributes), ("CONFIGURATION", configuration)] {
        for (name, value) in options.take(&[key], Value::options)?.map_or(Vec::new(), |inner| inner.0) {
            settings.insert(name.into(), value.bytes()?.into());
        }
    }
    for &key in known {
        let value = match (key, options.take(&[key], Value::text)?) {
            (_, None) => continue,
            ("TTL", Some(value)) if value.eq_ignore_ascii_case("FOREVER") => i32::MAX.to_string(),
            ("BLOOMFILTER" | "COMPRESSION" | "DATA_BLOCK_ENCODING" | "KEEP_DELETED_CELLS", Some(name)) => {
                name.to_uppercase()
            }
            (_, Some(value)) => value,
        };
        attributes.insert(key.to_owned().into(), value.into());
    }
    options.end()
}

/// Adds or changes a family if `options` names one, and otherwise sets the table's attributes.
fn change(schema: &mut TableSchema, mut options: Options) -> Result<()> {
    let Some(name) = options.take(&["NAME"], Value::bytes)? else {
        return set(options, TABLE_KEYS, &mut schema.attributes, &mut schema.configuration);
    };
    let at = schema.families.iter().position(|family| family.name == name).unwrap_or_else(|| {
        schema.families.push(FamilySchema::new(name));
        schema.families.len() - 1
    });
    let family = &mut schema.families[at];
    set(options, FAMILY_KEYS, &mut family.attributes, &mut family.configuration)
}

/// A string stands for `{NAME => string}`.
fn specifications(arguments: Arguments) -> Result<Vec<Options>> {
    let values = arguments.0.into_iter().map(Value::list).collect::<Result<Vec<_>>>()?.concat();
    Ok(values
        .into_iter()
        .map(|one| Options(if let Value::Hash(pairs) = one { pairs } else { vec![("NAME".to_owned(), one)] }))
        .collect())
}

pub(super) async fn create(admin: &Admin, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (name, mut splits) = (arguments.table()?, Vec::new());
    let mut schema = TableSchema::new(&name);
    for mut options in specifications(arguments)? {
        for key in options.take(&["SPLITS"], Value::list)?.unwrap_or_default() {
            splits.push(key.bytes()?);
        }
        match (options.take(&["NUMREGIONS"], Value::number::<u16>)?, options.take(&["SPLITALGO"], Value::text)?) {
            (Some(regions), Some(algorithm)) => splits.extend(even_splits(regions.into(), &algorithm)?),
            (None, None) => {}
            _ => bail!("NUMREGIONS and SPLITALGO go together"),
        }
        change(&mut schema, options)?;
    }
    ensure!(!schema.families.is_empty(), "a table needs at least one family");
    admin.create_split_table(schema, splits).await?;
    Ok(writeln!(out, "Created table {name}")?)
}

fn even_splits(regions: u128, algorithm: &str) -> Result<Vec<Vec<u8>>> {
    ensure!(regions > 1, "NUMREGIONS must be 2 or more");
    let (keys, spell): (u128, fn(u128) -> Vec<u8>) = match algorithm {
        "HexStringSplit" => (1 << 32, |key| format!("{key:08x}").into()),
        "DecimalStringSplit" => (100_000_000, |key| format!("{key:08}").into()),
        "UniformSplit" => (1 << 64, |key| (key as u64).to_be_bytes().into()),
        _ => bail!("SPLITALGO takes HexStringSplit, DecimalStringSplit or UniformSplit"),
    };
    Ok((1..regions).map(|region| spell(keys / regions * region)).collect())
}

pub(super) async fn create_namespace(admin: &Admin, mut arguments: Arguments) -> Result<()> {
    let name = arguments.required("the namespace")?.text()?;
    let settings = arguments.options()?.0.into_iter().map(|(key, value)| Ok((key.into(), value.text()?.into())));
    Ok(admin.create_namespace(&name, settings.collect::<Result<_>>()?).await?)
}

async fn schema_of(admin: &Admin, name: &str) -> Result<TableSchema> {
    admin.describe(name).await?.with_context(|| format!("there is no table {name}"))
}

pub(super) async fn alter(admin: &Admin, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let mut schema = schema_of(admin, &arguments.table()?).await?;
    ensure!(!arguments.0.is_empty(), "the change is missing");
    for mut options in specifications(arguments)? {
        let (method, names) = match options.take(&["delete"], Value::list)? {
            Some(names) => ("delete".to_owned(), names),
            None => match options.take(&["METHOD"], Value::text)?.filter(|method| method != "table_att") {
                Some(method) => (method, options.take(&["NAME"], Value::list)?.context("NAME is missing")?),
                None => {
                    change(&mut schema, options)?;
                    continue;
                }
            },
        };
        options.end()?;
        for name in names {
            let name = name.bytes()?;
            let was_there = match &method[..] {
                "delete" => schema.families.extract_if(.., |family| family.name == name).count() > 0,
                "table_att_unset" => schema.attributes.remove(&name[..]).is_some(),
                "table_conf_unset" => schema.configuration.remove(&name[..]).is_some(),
                _ => bail!("METHOD takes delete, table_att_unset or table_conf_unset"),
            };
            ensure!(was_there, "the table has no '{}' to remove", escaped(&name));
        }
    }
    admin.modify_table(schema).await?;
    Ok(writeln!(out, "Done.")?)
}

pub(super) async fn describe(admin: &Admin, name: &str, out: &mut dyn Write) -> Result<()> {
    let schema = schema_of(admin, name).await?;
    writeln!(out, "Table {name} is {}", if admin.is_enabled(name).await? { "ENABLED" } else { "DISABLED" })?;
    match &output::settings(&schema.attributes, &schema.configuration, TABLE_KEYS)[..] {
        [] => writeln!(out, "{name}")?,
        settings => writeln!(out, "{name}, {{{}}}", settings.join(", "))?,
    }
    writeln!(out, "COLUMN FAMILIES DESCRIPTION")?;
    for family in &schema.families {
        let settings = output::settings(&family.attributes, &family.configuration, FAMILY_KEYS);
        writeln!(out, "{{{}}}", [vec![format!("NAME => {}", quoted(&family.name))], settings].concat().join(", "))?;
    }
    output::total(out, schema.families.len() as u64)
}

pub(super) async fn truncate(admin: &Admin, name: &str, keep_splits: bool) -> Result<()> {
    if admin.is_enabled(name).await? {
        admin.disable_table(name).await?;
    }
    Ok(admin.truncate_table(name, keep_splits).await?)
}
