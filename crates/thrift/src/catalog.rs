//! Tables' names, schemas and regions.

use bytes::Bytes;
use prost::Message;
use seiwal_client::{Class, Error};
use seiwal_model::schema::check_name;
use seiwal_model::{TableName, printable};
use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use seiwal_wire::region::Region;

use crate::Door;
use crate::fault::{Fault, Result};

/// A region, and its owner's RPC address.
pub(crate) struct Place {
    pub(crate) region: Region,
    pub(crate) host: String,
    pub(crate) port: i32,
}

/// `name` or `namespace:name`.
pub(crate) fn checked_name(name: &[u8]) -> Result<&str> {
    let illegal = || Fault::illegal(format!("'{}' is not a legal name for a table", printable(name)));
    let name = str::from_utf8(name).map_err(|_| illegal())?;
    let (namespace, table) = name.split_once(':').unwrap_or(("default", name));
    check_name(namespace, &[]).and_then(|()| check_name(table, &['-', '.'])).map_err(|_| illegal())?;
    Ok(name)
}

pub(crate) fn name_of(table: &str) -> pb::TableName {
    TableName::parse(table).into()
}

/// An attribute's value in capitals, as HBase compares flags and choices.
pub(crate) fn setting(attributes: &[pb::Pair], key: &str) -> Option<String> {
    attributes.iter().rfind(|pair| pair.key == key).map(|pair| String::from_utf8_lossy(&pair.value).to_uppercase())
}

pub(crate) fn set(attributes: &mut Vec<pb::Pair>, key: &'static str, value: impl ToString) {
    attributes.retain(|pair| pair.key != key);
    attributes.push(pb::Pair { key: key.into(), value: value.to_string().into() });
}

impl Door {
    pub(crate) async fn ask<R: Message + Default>(&self, method: &'static str, call: impl Message) -> Result<R> {
        Ok(self.client.admin().raw_ask(method, Payload::of(&call)).await?.decode()?)
    }

    /// For the master's methods that take one thing and a list, such as a table's name and a family.
    pub(crate) async fn change(
        &self,
        method: &'static str,
        subject: impl Message,
        objects: Vec<Bytes>,
    ) -> Result<(), Error> {
        let (nonce_group, nonce) = nonce();
        let call = pb::BinaryChange { subject: subject.encode_to_vec().into(), objects, nonce_group, nonce };
        self.client.admin().raw_change(method, Payload::of(&call)).await
    }

    pub(crate) async fn change_namespace(&self, method: &'static str, namespace: pb::Namespace) -> Result<()> {
        let (nonce_group, nonce) = nonce();
        let call = pb::UnaryChange { subject: namespace.encode_to_vec().into(), nonce_group, nonce };
        Ok(self.client.admin().raw_change(method, Payload::of(&call)).await?)
    }

    /// Those of the named tables that exist, or with no names those of all users' tables.
    pub(crate) async fn schemas(&self, names: Vec<pb::TableName>) -> Result<Vec<pb::TableSchema>> {
        let call = pb::ListSchemasCall { names, ..Default::default() };
        Ok(self.ask::<pb::TableSchemas>("GetTableDescriptors", call).await?.schemas)
    }

    pub(crate) async fn schema(&self, table: &str) -> Result<pb::TableSchema> {
        let schema = self.schemas(vec![name_of(table)]).await?.pop();
        schema.ok_or_else(|| Class::TableNotFound.because(table).into())
    }

    pub(crate) async fn places(&self, table: &str) -> Result<Vec<Place>, Error> {
        let place = |(region, address): (Region, String)| {
            let (host, port) = address.rsplit_once(':').unwrap_or_default();
            Place { region, host: host.to_owned(), port: port.parse().unwrap_or_default() }
        };
        Ok(self.client.table(table).raw_regions().await?.into_iter().map(place).collect())
    }

    pub(crate) async fn status(&self) -> Result<pb::cluster_status_reply::Status> {
        // Without the servers' loads, which would take a grant.
        const ID_AND_SERVERS: [u64; 2] = [1, 10];
        let parts = pb::Scalars { values: ID_AND_SERVERS.into() };
        Ok(self.ask::<pb::ClusterStatusReply>("GetClusterStatus", parts).await?.status)
    }

    pub(crate) async fn cluster_id(&self) -> Result<String> {
        Ok(self.status().await.map_err(Fault::undeclared)?.cluster_id.unwrap_or_default().value)
    }
}

/// It makes a change safe for the client to ask for again.
fn nonce() -> (Option<u64>, Option<u64>) {
    (Some(fastrand::u64(1..)), Some(fastrand::u64(1..)))
}
