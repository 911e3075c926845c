use bytes::Bytes;
use futures_util::future::join_all;
use prost::Message;
use seiwal_model::steer_feed_call::Verb;
use seiwal_model::{Notes, SteerFeedCall, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::procedure::{FINISHED, UNKNOWN};
use seiwal_wire::{Class, Exception, PEER_SERVICE, pb};

use crate::cluster::Cluster;
use crate::hedge::Kind;
use crate::retry::{Attempts, Failure};
use crate::{Client, Error, Result, TableSchema, Token, owned};

/// Creates, changes and lists tables and namespaces. A change is complete when its call returns. One that fails with
/// [`Error::Unavailable`] may still be made. A composite connection makes it in every cluster.
#[derive(Clone)]
pub struct Admin {
    pub(crate) client: Client,
}

fn name_of(table: &str) -> pb::TableName {
    TableName::parse(table).into()
}

impl Admin {
    /// The names of users' tables: all, or those that match a Java regular expression as a whole.
    pub async fn tables(&self, pattern: Option<&str>) -> Result<Vec<String>> {
        let call = pb::ListNamesCall { pattern: pattern.map(str::to_owned), ..Default::default() };
        let reply: pb::TableNames = self.ask("GetTableNames", &call).await?;
        Ok(reply.names.into_iter().map(|name| TableName::from(name).to_string()).collect())
    }

    /// The names of a namespace's tables, without the namespace.
    pub async fn tables_in(&self, namespace: &str) -> Result<Vec<String>> {
        let reply: pb::TableNames =
            self.ask("ListTableNamesByNamespace", &pb::Text { value: namespace.to_owned() }).await?;
        Ok(reply.names.into_iter().map(|name| name.name).collect())
    }

    /// `None` if there is no such table.
    pub async fn describe(&self, table: &str) -> Result<Option<TableSchema>> {
        let call = pb::ListSchemasCall { names: vec![name_of(table)], ..Default::default() };
        Ok(self.ask::<pb::TableSchemas>("GetTableDescriptors", &call).await?.schemas.pop().map(TableSchema::read))
    }

    /// Whether the table serves reads and writes.
    pub async fn is_enabled(&self, table: &str) -> Result<bool> {
        let call = pb::TableNames { names: vec![name_of(table)] };
        Ok(self.ask::<pb::TableStateReply>("GetTableState", &call).await?.state.value == 0)
    }

    /// Creates a table of one region.
    pub async fn create_table(&self, schema: TableSchema) -> Result<()> {
        self.create_split_table(schema, [""; 0]).await
    }

    /// Creates a table with a further region starting at each of `splits`.
    pub async fn create_split_table(
        &self,
        schema: TableSchema,
        splits: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<()> {
        let mut splits: Vec<_> = splits.into_iter().map(owned).collect();
        splits.sort_unstable();
        self.change_two("CreateTable", schema.message().encode_to_vec(), splits).await
    }

    /// Replaces a table's schema. A family that is left out is deleted with its cells.
    pub async fn modify_table(&self, schema: TableSchema) -> Result<()> {
        let name = name_of(&schema.name).encode_to_vec();
        self.change_two("ModifyTable", name, vec![schema.message().encode_to_vec().into()]).await
    }

    /// Stops it serving reads and writes.
    pub async fn disable_table(&self, table: &str) -> Result<()> {
        self.change_one("DisableTable", name_of(table).encode_to_vec()).await
    }

    /// Undoes [`disable_table`](Self::disable_table).
    pub async fn enable_table(&self, table: &str) -> Result<()> {
        self.change_one("EnableTable", name_of(table).encode_to_vec()).await
    }

    /// It must be disabled.
    pub async fn delete_table(&self, table: &str) -> Result<()> {
        self.change_one("DeleteTable", name_of(table).encode_to_vec()).await
    }

    /// Empties a disabled table, and enables it.
    pub async fn truncate_table(&self, table: &str, keep_splits: bool) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        let call = pb::TruncateCall { table: name_of(table), keep_splits: Some(keep_splits), nonce_group, nonce };
        self.change("truncateTable", &call).await
    }

    /// Writes what the table holds in memory to its files. On HBase it needs 2.6.
    pub async fn flush(&self, table: &str) -> Result<()> {
        self.change_two("FlushTable", name_of(table).encode_to_vec(), Vec::new()).await
    }

    /// Returns once a feed of the first cluster has given its sink the writes of `token`, or with an empty token all that was
    /// written before the call. It needs Seiwal.
    pub async fn await_feed(&self, feed: &str, token: &Token) -> Result<()> {
        let call = SteerFeedCall { verb: Verb::Wait.into(), name: feed.to_owned(), token: token.0.clone() };
        let (cluster, mut attempts) = (&self.client.shared.clusters[0], Attempts::patient(self.client.deadline()));
        loop {
            match cluster.discover::<Notes>(PEER_SERVICE, "SteerFeed", Payload::of(&call), attempts.limit()).await {
                Ok(_) => return Ok(()),
                Err(failure) => attempts.after(failure).await?,
            }
        }
    }

    /// The names of all namespaces.
    pub async fn namespaces(&self) -> Result<Vec<String>> {
        Ok(self.ask::<pb::Texts>("ListNamespaces", &pb::Empty {}).await?.values)
    }

    /// Creates an empty one. Its tables inherit `seiwal.placement` and `seiwal.degrade` from `configuration`.
    pub async fn create_namespace(&self, name: &str, configuration: crate::Settings) -> Result<()> {
        let configuration = configuration.into_iter().map(|(key, value)| pb::Pair { key, value }).collect();
        let namespace = pb::Namespace { name: name.to_owned(), configuration };
        self.change_one("CreateNamespace", namespace.encode_to_vec()).await
    }

    /// It must have no tables.
    pub async fn delete_namespace(&self, name: &str) -> Result<()> {
        self.change_one("DeleteNamespace", name.into()).await
    }

    /// It makes a change safe to ask for again.
    pub(crate) fn nonce(&self) -> (Option<u64>, Option<u64>) {
        (Some(self.client.shared.clusters[0].nonce_group), Some(fastrand::u64(1..)))
    }

    async fn change_one(&self, method: &'static str, subject: Vec<u8>) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.change(method, &pb::UnaryChange { subject: subject.into(), nonce_group, nonce }).await
    }

    async fn change_two(&self, method: &'static str, subject: Vec<u8>, objects: Vec<Bytes>) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.change(method, &pb::BinaryChange { subject: subject.into(), objects, nonce_group, nonce }).await
    }

    async fn change(&self, method: &'static str, call: &impl Message) -> Result<()> {
        self.raw_change(method, Payload::of(call)).await
    }

    async fn ask<R: Message + Default>(&self, method: &'static str, call: &impl Message) -> Result<R> {
        Ok(self.raw_ask(method, Payload::of(call)).await?.decode()?)
    }

    /// For the gateway: starts a procedure in every cluster, and waits for its end.
    #[doc(hidden)]
    pub async fn raw_change(&self, method: &'static str, call: Payload) -> Result<()> {
        let deadline = self.client.deadline();
        let changes =
            self.client.shared.clusters.iter().map(|cluster| cluster.change(method, &call, Attempts::new(deadline)));
        self.client.all_or_error(join_all(changes).await).map(drop)
    }

    /// The same in the first cluster, for a procedure that takes no nonce.
    #[doc(hidden)]
    pub async fn raw_change_once(&self, method: &'static str, call: Payload) -> Result<()> {
        self.client.shared.clusters[0].change(method, &call, Attempts::patient(self.client.deadline())).await
    }

    /// For the gateway: asks any cluster's master.
    #[doc(hidden)]
    pub async fn raw_ask(&self, method: &'static str, call: Payload) -> Result<Payload> {
        let (deadline, call) = (self.client.deadline(), &call);
        let ask = |at: usize| async move {
            self.client.shared.clusters[at].call_master(method, call, &mut Attempts::new(deadline)).await
        };
        self.client.first_answer(Kind::Admin, ask).await
    }
}

impl Cluster {
    async fn change(&self, method: &'static str, call: &Payload, mut attempts: Attempts) -> Result<()> {
        let id = self.call_master(method, call, &mut attempts).await?.decode::<pb::Scalar>()?.value;
        self.await_procedure(id, attempts).await
    }

    pub(crate) async fn await_procedure(&self, id: u64, mut attempts: Attempts) -> Result<()> {
        let (deadline, id) = (attempts.deadline, Payload::of(&pb::Scalar { value: id }));
        loop {
            let result: pb::ProcedureResult =
                self.call_master("getProcedureResult", &id, &mut attempts).await?.decode()?;
            if let Some(cause) = result.failure.and_then(|failure| failure.cause) {
                return Err(Exception::from_java(cause.class(), cause.text()).into());
            }
            match result.state {
                FINISHED => return Ok(()),
                UNKNOWN if self.identity(deadline).await.is_ok_and(|identity| !identity.is_seiwal) => {
                    return Err(Error::invalid("the master has lost the procedure"));
                }
                _ => attempts.after(Class::PleaseHold.because("the change is still under way").into()).await?,
            }
        }
    }

    pub(crate) async fn call_master(
        &self,
        method: &'static str,
        call: &Payload,
        attempts: &mut Attempts,
    ) -> Result<Payload> {
        loop {
            let limit = attempts.limit();
            let attempt = async {
                let masters: pb::Servers = self.registry("GetActiveMaster", limit).await?;
                let master =
                    masters.servers.first().ok_or_else(|| Failure::NotSent("there is no master".to_owned()))?;
                self.server(&master.address()).call("MasterService", method, call.clone(), limit).await
            };
            match attempt.await {
                Ok(reply) => return Ok(reply),
                Err(failure) => attempts.after(failure).await?,
            }
        }
    }
}
