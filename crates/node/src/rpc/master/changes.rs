//! The calls that change the catalog.

use bytes::Bytes;
use prost::Message;
use seiwal_model::change::Action;
use seiwal_model::{CreateTable, Family, FamilyChange, Nonce, Schema, TableName, TruncateTable};
use seiwal_wire::frame::Payload;
use seiwal_wire::{Exception, pb};

pub(super) fn nonce(group: u64, nonce: u64) -> Option<Nonce> {
    (nonce != 0).then_some(Nonce { group, nonce })
}

fn table(bytes: Bytes) -> Result<TableName, Exception> {
    Ok(pb::TableName::decode(bytes)?.into())
}

/// The table that a call names in its first field.
pub(super) fn subject(payload: &Payload) -> Result<TableName, Exception> {
    table(payload.decode::<pb::filters::Wrapper>()?.parts.pop().unwrap_or_default())
}

/// `None` if the method is not such a call.
pub(super) fn parse(method: &[u8], payload: &Payload) -> Result<Option<(Option<Nonce>, Action)>, Exception> {
    let unary = |make: fn(Bytes) -> Result<Action, Exception>| {
        let call: pb::UnaryChange = payload.decode()?;
        Ok(Some((nonce(call.nonce_group(), call.nonce()), make(call.subject)?)))
    };
    let binary = |make: &dyn Fn(Bytes, Vec<Bytes>) -> Result<Action, Exception>| {
        let call: pb::BinaryChange = payload.decode()?;
        Ok(Some((nonce(call.nonce_group(), call.nonce()), make(call.subject, call.objects)?)))
    };
    let family = |make: fn(FamilyChange) -> Action, read: fn(Bytes) -> Result<Family, Exception>| {
        binary(&|subject, mut objects| {
            let family = read(objects.pop().unwrap_or_default())?;
            Ok(make(FamilyChange { table: Some(table(subject)?), family: Some(family) }))
        })
    };
    let described = |bytes| Ok(pb::FamilySchema::decode(bytes)?.into());
    match method {
        b"CreateTable" => binary(&|schema, splits| {
            let schema = Some(pb::TableSchema::decode(schema)?.into());
            Ok(Action::CreateTable(CreateTable { schema, splits, shards: Vec::new() }))
        }),
        b"ModifyTable" => binary(&|name, mut objects| {
            let schema = pb::TableSchema::decode(objects.pop().unwrap_or_default())?.into();
            Ok(Action::ModifyTable(Schema { name: Some(table(name)?), ..schema }))
        }),
        b"AddColumn" => family(Action::AddFamily, described),
        b"ModifyColumn" => family(Action::ModifyFamily, described),
        b"DeleteColumn" => family(Action::DeleteFamily, |name| Ok(Family { name, ..Family::default() })),
        b"DisableTable" => unary(|name| table(name).map(Action::DisableTable)),
        b"EnableTable" => unary(|name| table(name).map(Action::EnableTable)),
        b"DeleteTable" => unary(|name| table(name).map(Action::DeleteTable)),
        b"truncateTable" => {
            let call: pb::TruncateCall = payload.decode()?;
            let truncate = TruncateTable {
                table: Some(call.table.clone().into()),
                keep_splits: call.keep_splits(),
                shards: Vec::new(),
            };
            Ok(Some((nonce(call.nonce_group(), call.nonce()), Action::TruncateTable(truncate))))
        }
        b"CreateNamespace" => unary(|bytes| Ok(Action::CreateNamespace(pb::Namespace::decode(bytes)?.into()))),
        b"ModifyNamespace" => unary(|bytes| Ok(Action::ModifyNamespace(pb::Namespace::decode(bytes)?.into()))),
        b"DeleteNamespace" => unary(|name| Ok(Action::DeleteNamespace(String::from_utf8_lossy(&name).into_owned()))),
        _ => Ok(None),
    }
}
