//! What the master knows: tables, namespaces, servers and versions.

pub(crate) mod about;
pub(crate) mod namespaces;
pub(crate) mod schema;
pub(crate) mod status;
pub(crate) mod tables;

use bytes::Bytes;
use prost::Message;
use seiwal_client::Admin;
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use serde_json::{Map, Value};

use crate::bodies::Setting;
use crate::codec::Fields;
use crate::fault::Result;

async fn ask<R: Message + Default>(admin: &Admin, method: &'static str, call: &impl Message) -> Result<R> {
    Ok(admin.raw_ask(method, Payload::of(call)).await?.decode()?)
}

/// A nonce's group and the nonce, with which a change is safe to ask for again.
fn nonce() -> (Option<u64>, Option<u64>) {
    (Some(fastrand::u64(1..)), Some(fastrand::u64(1..)))
}

impl Setting {
    fn new(key: &str, value: impl ToString) -> Self {
        Self { key: key.to_owned(), value: value.to_string() }
    }

    /// Sorted by key. Of two with the same key, the later counts.
    fn shown(pairs: impl IntoIterator<Item = (Bytes, Bytes)>) -> Vec<Self> {
        let text = |bytes: Bytes| String::from_utf8_lossy(&bytes).into_owned();
        let sorted: seiwal_client::Settings = pairs.into_iter().collect();
        sorted.into_iter().map(|(key, value)| Self { key: text(key), value: text(value) }).collect()
    }

    /// All members but `others`.
    fn all_in(fields: Fields<'_>, others: &[&str]) -> Result<Vec<Self>> {
        let keys = fields.keys().filter(|key| !others.contains(key));
        keys.map(|key| Ok(Self::new(key, fields.need(key, Fields::text)?))).collect()
    }

    fn pairs(settings: Vec<Self>) -> impl Iterator<Item = pb::Pair> {
        settings.into_iter().map(|Self { key, value }| pb::Pair { key: key.into(), value: value.into() })
    }

    fn json(settings: &[Self]) -> Map<String, Value> {
        settings.iter().map(|Self { key, value }| (key.clone(), value.clone().into())).collect()
    }

    /// As the shell shows them, each after a comma.
    fn text(settings: &[Self]) -> String {
        settings.iter().map(|Self { key, value }| format!(", {key} => '{value}'")).collect()
    }
}
