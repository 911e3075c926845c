//! Tables' schemas: reading one, and creating, changing and dropping a table.

use std::collections::BTreeMap;

use hyper::{Method, StatusCode};
use prost::Message;
use seiwal_client::{Admin, Class, FamilySchema, Settings, TableSchema};
use seiwal_model::TableName;
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use serde_json::Value;

use super::{nonce, tables};
use crate::bodies::{Family, Schema, Setting};
use crate::codec::{Document, Fields, Model};
use crate::fault::{Fault, Result};
use crate::http::{Call, Media, Reply};

const FAMILIES: &str = "ColumnSchema";
/// The Java client adds it to every schema that it holds.
const IS_META: &str = "IS_META";

impl Model for Schema {
    const ROOT: &str = "TableSchema";

    fn from_fields(fields: Fields<'_>, _: Media) -> Result<Self> {
        let family = |fields: Result<Fields<'_>>| {
            let fields = fields?;
            let (name, settings) = (fields.text("name")?.map(Into::into), Setting::all_in(fields, &["name"])?);
            Ok(Family { name, settings, ..Default::default() })
        };
        let families = fields.objects(FAMILIES).map(family).collect::<Result<_>>()?;
        Ok(Self { families, settings: Setting::all_in(fields, &["name", FAMILIES])?, ..Default::default() })
    }
}

pub(crate) async fn get(admin: &Admin, name: &str) -> Result<Document> {
    let TableSchema { name, families, attributes, configuration } = tables::describe(admin, name).await?;
    let is_meta = (IS_META.into(), (name == "hbase:meta").to_string().into());
    let settings = Setting::shown([is_meta].into_iter().chain(attributes).chain(configuration));
    let mut families: Vec<_> = families.into_iter().map(show_family).collect();
    families.sort_by(|one, other| one.name.cmp(&other.name));

    let named = |name: &str, settings: &[Setting]| {
        let mut members = Setting::json(settings);
        members.insert("name".to_owned(), name.into());
        Value::Object(members)
    };
    let mut json = named(&name, &settings);
    json[FAMILIES] = families.iter().map(|family| named(family.name(), &family.settings)).collect();
    let texts = families.iter().map(|one| format!("{{ NAME => '{}'{} }}", one.name(), Setting::text(&one.settings)));
    let columns = texts.collect::<Vec<_>>().join(", ");
    let text = format!("{{ NAME=> '{name}'{}, COLUMNS => [ {columns} ] }}", Setting::text(&settings));
    let is_read_only = find(&settings, "READONLY").map(|value| value.eq_ignore_ascii_case("true"));
    let protobuf = Schema { name: Some(name), settings, families, is_read_only }.encode_to_vec();
    Ok(Document { root: Schema::ROOT, json, xml: None, text, protobuf: Some(protobuf) })
}

/// Either method creates a table that is missing. Otherwise PUT replaces its schema, and POST the families that it names.
pub(crate) async fn set(admin: &Admin, call: &Call, name: &str) -> Result<Reply> {
    let schema = convert(name, Schema::read(call)?)?;
    match admin.describe(name).await? {
        None => match admin.create_table(schema).await {
            Err(error) if error.class() == Some(Class::TableExists) => {
                return Ok(Reply::empty(StatusCode::NOT_MODIFIED));
            }
            created => created?,
        },
        Some(_) if call.head.method == Method::PUT => admin.modify_table(schema).await?,
        Some(old) => {
            // One by one, because a whole schema would drop a family that someone else has added meanwhile.
            for family in schema.families {
                let is_known = old.families.iter().any(|known| known.name == family.name);
                change_family(admin, if is_known { "ModifyColumn" } else { "AddColumn" }, name, family).await?;
            }
            return Ok(Reply::ok());
        }
    }
    Reply::created(call.url())
}

pub(crate) async fn delete(admin: &Admin, name: &str) -> Result<Reply> {
    match admin.disable_table(name).await {
        Err(error) if error.class() != Some(Class::TableNotEnabled) => return Err(error.into()),
        _ => admin.delete_table(name).await?,
    }
    Ok(Reply::ok())
}

async fn change_family(admin: &Admin, method: &'static str, table: &str, family: FamilySchema) -> Result<()> {
    let attributes = family.attributes.into_iter().map(|(key, value)| pb::Pair { key, value }).collect();
    let family = pb::FamilySchema { name: family.name, attributes, configuration: Vec::new() };
    let (subject, (nonce_group, nonce)) =
        (pb::TableName::from(TableName::parse(table)).encode_to_vec().into(), nonce());
    let change = pb::BinaryChange { subject, objects: vec![family.encode_to_vec().into()], nonce_group, nonce };
    Ok(admin.raw_change(method, Payload::of(&change)).await?)
}

fn show_family(family: FamilySchema) -> Family {
    let settings = Setting::shown(family.attributes);
    Family {
        name: Some(String::from_utf8_lossy(&family.name).into_owned()),
        ttl: find(&settings, "TTL").and_then(|value| value.parse().ok()),
        versions: find(&settings, "VERSIONS").and_then(|value| value.parse().ok()),
        compression: find(&settings, "COMPRESSION").map(str::to_owned),
        settings,
    }
}

fn find<'a>(settings: &'a [Setting], key: &str) -> Option<&'a str> {
    settings.iter().find(|setting| setting.key == key).map(|setting| &setting.value[..])
}

/// The table's name is the path's, whatever the body says.
fn convert(name: &str, mut sent: Schema) -> Result<TableSchema> {
    sent.settings.extend(sent.is_read_only.map(|flag| Setting::new("READONLY", flag)));
    let mut families = BTreeMap::new();
    for Family { name, mut settings, ttl, versions, compression } in sent.families {
        // HBase's gateway gives every family this one, beside the defaults that a node fills in.
        settings.insert(0, Setting::new("INDEX_BLOCK_ENCODING", "NONE"));
        settings.extend(ttl.map(|ttl| Setting::new("TTL", ttl)));
        settings.extend(versions.map(|versions| Setting::new("VERSIONS", versions)));
        settings.extend(compression.map(|compression| Setting::new("COMPRESSION", compression)));
        let name = name.ok_or_else(|| Fault::bad("a ColumnSchema has no name"))?;
        families.insert(name.clone(), FamilySchema { attributes: kept(settings), ..FamilySchema::new(name) });
    }
    Ok(TableSchema {
        families: families.into_values().collect(),
        attributes: kept(sent.settings),
        ..TableSchema::new(name)
    })
}

/// An empty value stands for none.
fn kept(settings: Vec<Setting>) -> Settings {
    Setting::pairs(settings).filter(|pair| !pair.value.is_empty()).map(|pair| (pair.key, pair.value)).collect()
}
