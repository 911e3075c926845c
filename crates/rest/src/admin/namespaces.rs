//! Namespaces and their properties.

use hyper::{Method, StatusCode};
use prost::Message;
use seiwal_client::{Admin, Class};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use serde_json::json;

use super::{ask, nonce, tables};
use crate::bodies::{Properties, Setting};
use crate::codec::{Document, Fields, Model};
use crate::fault::{Fault, Result};
use crate::http::{Call, Media, Reply};

impl Model for Properties {
    const ROOT: &str = "NamespaceProperties";

    fn from_fields(fields: Fields<'_>, media: Media) -> Result<Self> {
        let entry = |entry: Result<Fields<'_>>| {
            let entry = entry?;
            Ok(Setting::new(&entry.need("key", Fields::text)?, entry.need("value", Fields::text)?))
        };
        if media == Media::Json {
            fields.allow_only(&["properties"])?;
        }
        let settings = match fields.object("properties")? {
            None => Vec::new(),
            Some(properties) if media == Media::Json => Setting::all_in(properties, &[])?,
            Some(properties) => properties.objects("entry").map(entry).collect::<Result<_>>()?,
        };
        Ok(Self { settings })
    }
}

pub(crate) async fn list(admin: &Admin) -> Result<Document> {
    let names = admin.namespaces().await?;
    Ok(tables::of_names("Namespaces", json!({ "Namespace": names }), names))
}

pub(crate) async fn get(admin: &Admin, name: &str) -> Result<Document> {
    let reply: pb::Namespaces = ask(admin, "GetNamespaceDescriptor", &pb::Text { value: name.to_owned() }).await?;
    let pairs = reply.namespaces.into_iter().flat_map(|namespace| namespace.configuration);
    let settings = Setting::shown(pairs.map(|pair| (pair.key, pair.value)));
    let entries: Vec<_> = settings.iter().map(|one| json!({ "key": [one.key], "value": [one.value] })).collect();
    let has_any = !settings.is_empty();
    Ok(Document {
        root: Properties::ROOT,
        json: json!({ "properties": has_any.then(|| Setting::json(&settings)) }),
        xml: Some(json!({ "properties": has_any.then(|| json!({ "entry": entries })) })),
        text: format!("{{NAME => '{name}'{}}}", Setting::text(&settings)),
        protobuf: Some(Properties { settings }.encode_to_vec()),
    })
}

/// POST creates it, and PUT replaces its properties.
pub(crate) async fn set(admin: &Admin, call: &Call, name: &str) -> Result<Reply> {
    let properties = if call.body.is_empty() { Properties::default() } else { Properties::read(call)? };
    let namespace =
        pb::Namespace { name: name.to_owned(), configuration: Setting::pairs(properties.settings).collect() };
    let (nonce_group, nonce) = nonce();
    let change = Payload::of(&pb::UnaryChange { subject: namespace.encode_to_vec().into(), nonce_group, nonce });
    if call.head.method == Method::POST {
        admin.raw_change("CreateNamespace", change).await?;
        return Reply::created(call.url());
    }
    match admin.raw_change("ModifyNamespace", change).await {
        Ok(()) => Ok(Reply::whole(Media::Text, call.url())),
        Err(error) if error.class() == Some(Class::NamespaceNotFound) => {
            Err(Fault::new(StatusCode::FORBIDDEN, format!("{error}; POST creates one")))
        }
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn delete(admin: &Admin, name: &str) -> Result<Reply> {
    admin.delete_namespace(name).await?;
    Ok(Reply::ok())
}
