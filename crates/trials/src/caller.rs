//! A client that talks to one node, whoever owns a row, and repeats nothing by itself.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use seiwal_client::rpc::{Connection, Error};
use seiwal_model::Status;
use seiwal_node::World;
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::mutation::{Family, Kind, Value};
use seiwal_wire::region::{META_NAME, Region};
use seiwal_wire::{Class, PEER_SERVICE, pb};
use tokio::time::{Instant, timeout_at};

use crate::history::Ask;

pub(crate) const PORT: u16 = 16020;
const CLIENT: &str = "ClientService";
pub(crate) const MASTER: &str = "MasterService";
const FAMILY: Bytes = Bytes::from_static(b"f");
const EQUAL: i32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The call had no effect.
    NotSent,
    InDoubt,
    /// The client is told not to try again, or its answer makes no sense.
    Refused(String),
}

pub(crate) struct Caller {
    world: Arc<dyn World>,
    host: String,
    table: String,
    connection: Option<(&'static str, Connection)>,
    regions: Vec<Region>,
    /// How long each call may take.
    pub(crate) patience: Duration,
}

impl Caller {
    pub(crate) fn new(world: Arc<dyn World>, host: &str, table: &str) -> Self {
        let (host, table) = (host.to_owned(), table.to_owned());
        Self { world, host, table, connection: None, regions: Vec::new(), patience: Duration::from_secs(30) }
    }

    /// Creates the table that all other calls use, with three regions.
    pub(crate) async fn create(
        &mut self,
        replicas: usize,
        attributes: &[(&'static str, String)],
    ) -> Result<(), Failure> {
        let attributes = [("REPLICAS", replicas.to_string())].into_iter().chain(attributes.to_vec());
        let schema = pb::TableSchema {
            name: Some(pb::TableName { namespace: "default".to_owned(), name: self.table.clone() }),
            families: vec![pb::FamilySchema { name: FAMILY, ..Default::default() }],
            attributes: attributes.map(|(key, value)| pb::Pair { key: key.into(), value: value.into() }).collect(),
            ..Default::default()
        };
        let (subject, objects) = (Bytes::from(schema.encode_to_vec()), vec!["c".into(), "e".into()]);
        let nonce = Some(seiwal_model::envelope::checksum(&subject).into());
        let call = pb::BinaryChange { subject, objects, nonce_group: Some(1), nonce };
        self.call::<pb::Scalar>(MASTER, "CreateTable", &call).await.map(drop)
    }

    /// Returns the answer as [`Ask::on`] has it. Only an increment uses `nonce`.
    pub(crate) async fn ask(&mut self, row: &str, ask: Ask, nonce: u64) -> Result<i64, Failure> {
        let (kind, value) = match ask {
            Ask::Get => return self.get(row, false).await,
            Ask::Put(new) | Ask::Swap { new, .. } => (Kind::Put, new),
            Ask::Increment => (Kind::Increment, 1),
        };
        let values = vec![Value { value: Some(value.to_be_bytes().to_vec().into()), ..Default::default() }];
        let mutation = pb::Mutation {
            row: Some(key(row)),
            kind: Some(kind.into()),
            families: vec![Family { name: FAMILY, values }],
            nonce: (ask == Ask::Increment).then_some(nonce),
            ..Default::default()
        };
        let condition = if let Ask::Swap { expected, .. } = ask { Some(holds(row, expected)) } else { None };
        let call =
            pb::MutateCall { region: reference(&self.locate(row).await?), mutation, condition, nonce_group: Some(1) };
        let reply: pb::MutateReply = self.call(CLIENT, "Mutate", &call).await?;
        Ok(if call.condition.is_some() { reply.processed().into() } else { number(reply.row) })
    }

    pub(crate) async fn get(&mut self, row: &str, is_timeline: bool) -> Result<i64, Failure> {
        let get = pb::Get { row: key(row), consistency: Some(is_timeline.into()), ..Default::default() };
        let call = pb::GetCall { region: reference(&self.locate(row).await?), get };
        let found = self.call::<pb::GetReply>(CLIENT, "Get", &call).await?.row;
        if found.iter().flat_map(|row| &row.cells).any(|cell| cell.timestamp() > self.world.clock_ms() + 60_000) {
            return Err(Failure::Refused(format!("row {row} is dated in the future")));
        }
        Ok(number(found))
    }

    /// Every version in a row, from the node's own replica if it has one.
    pub(crate) async fn versions(&mut self, row: &Bytes) -> Result<Vec<pb::Cell>, Failure> {
        let get = pb::Get {
            row: row.clone(),
            consistency: Some(1),
            max_versions: Some(i32::MAX as u32),
            ..Default::default()
        };
        let call = pb::GetCall { region: reference(&self.locate(row).await?), get };
        Ok(self.call::<pb::GetReply>(CLIENT, "Get", &call).await?.row.unwrap_or_default().cells)
    }

    pub(crate) async fn split(&mut self, row: &str) -> Result<(), Failure> {
        let call = pb::SplitCall { region: self.locate(row).await?.info(), row: Some(key(row)) };
        self.regions.clear();
        self.call::<pb::Scalar>(MASTER, "SplitRegion", &call).await.map(drop)
    }

    pub(crate) async fn move_to(&mut self, row: &str, host: &str) -> Result<(), Failure> {
        let server = Some(pb::Server { host: host.to_owned(), port: Some(PORT.into()), start_code: None });
        let call = pb::MoveCall { region: reference(&self.locate(row).await?), server };
        self.regions.clear();
        self.call::<pb::Empty>(MASTER, "MoveRegion", &call).await.map(drop)
    }

    pub(crate) async fn compact(&mut self, row: &str) -> Result<(), Failure> {
        let call = pb::CompactCall { region: reference(&self.locate(row).await?), major: Some(true) };
        self.call::<pb::Empty>("AdminService", "CompactRegion", &call).await.map(drop)
    }

    pub(crate) async fn status(&mut self) -> Result<Status, Failure> {
        self.call(PEER_SERVICE, "Status", &pb::Empty {}).await
    }

    async fn locate(&mut self, row: impl AsRef<[u8]>) -> Result<Region, Failure> {
        if self.regions.is_empty() {
            let (region, scan) = (Some(pb::RegionRef::named(META_NAME)), Some(pb::Scan::default()));
            let call = pb::ScanCall { region, scan, results: Some(1000), close: Some(true), ..Default::default() };
            let reply: pb::ScanReply = self.call(CLIENT, "Scan", &call).await.map_err(|_| Failure::NotSent)?;
            self.regions = reply
                .rows
                .iter()
                .filter_map(Region::in_meta_row)
                .filter(|region| region.table.name == self.table)
                .collect();
        }
        self.regions.iter().find(|region| region.contains(row.as_ref())).cloned().ok_or(Failure::NotSent)
    }

    pub(crate) async fn call<R: Message + Default>(
        &mut self,
        service: &'static str,
        method: &'static str,
        request: &impl Message,
    ) -> Result<R, Failure> {
        let deadline = Instant::now() + self.patience;
        let connection = match self.connection.take() {
            Some((open, connection)) if open == service && !connection.is_closed() => connection,
            _ => match timeout_at(deadline, self.world.connect(&self.host, PORT)).await {
                Ok(Ok(socket)) => Connection::new(socket, service, false),
                _ => return Err(Failure::NotSent),
            },
        };
        let connection = &self.connection.insert((service, connection)).1;
        match connection.call(method, Payload::of(request), deadline).await {
            Ok(reply) => reply.decode().map_err(|error| Failure::Refused(error.text)),
            Err(Error::Refused(error)) if error.class == Class::RegionMoved => Err(Failure::NotSent),
            Err(Error::Refused(error)) if !error.class.is_retried() => Err(Failure::Refused(error.to_string())),
            Err(_) => {
                self.regions.clear();
                Err(Failure::InDoubt)
            }
        }
    }
}

fn key(row: &str) -> Bytes {
    row.to_owned().into()
}

fn reference(region: &Region) -> pb::RegionRef {
    pb::RegionRef::named(region.names().0)
}

fn number(row: Option<pb::Row>) -> i64 {
    let cell = row.and_then(|mut row| row.cells.pop());
    cell.map_or(0, |cell| i64::from_be_bytes(cell.value().try_into().expect("only numbers are written")))
}

fn holds(row: &str, expected: i64) -> pb::Condition {
    let operand = if expected == 0 { Vec::new() } else { expected.to_be_bytes().into() };
    let comparator = Some(seiwal_wire::filter::comparing("BinaryComparator", &operand));
    pb::Condition { row: key(row), family: Some(FAMILY), relation: Some(EQUAL), comparator, ..Default::default() }
}
