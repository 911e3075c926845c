//! A client of one table.

use std::net::SocketAddrV4;

use prost::Message;
use seiwal_wire::pb::multi_call::{Action, Group};
use seiwal_wire::region::{META_NAME, Region};
use seiwal_wire::{Exception, pb};

use super::requests::{bytes, key, put, show, table_name};
use super::{Connection, Scanner, eventually};

/// It has one connection, which ends with the server's process.
pub(crate) struct Table {
    pub(crate) connection: Connection,
    address: SocketAddrV4,
    name: pb::TableName,
    regions: Vec<Region>,
}

impl Table {
    /// Creates a table with the families `f` and `g`.
    pub(crate) fn create(address: SocketAddrV4, name: &str, splits: &[&str]) -> Self {
        Self::create_with(address, name, splits, &[])
    }

    pub(crate) fn create_with(address: SocketAddrV4, name: &str, splits: &[&str], attributes: &[(&str, &str)]) -> Self {
        let attributes =
            attributes.iter().map(|(key, value)| pb::Pair { key: bytes(key), value: bytes(value) }).collect();
        let families = ["f", "g"].map(|name| pb::FamilySchema { name: bytes(name), ..Default::default() }).into();
        let schema = pb::TableSchema { name: Some(table_name(name)), families, attributes, ..Default::default() };
        let (subject, objects) = (schema.encode_to_vec().into(), splits.iter().map(bytes).collect());
        let call = pb::BinaryChange { subject, objects, ..Default::default() };
        Connection::open(address, "MasterService").call::<pb::Scalar>("CreateTable", &call).unwrap();
        Self::open(address, name)
    }

    pub(crate) fn open(address: SocketAddrV4, name: &str) -> Self {
        let (name, mut connection) = (table_name(name), Connection::open(address, "ClientService"));
        let meta = pb::RegionRef::named(bytes(META_NAME));
        let pages = Scanner::open(&mut connection, meta, pb::Scan::default()).drain(&mut connection);
        let listed = pages.iter().flat_map(|page| &page.rows).filter_map(Region::in_meta_row);
        let regions: Vec<_> = listed.filter(|region| region.info().table == name).collect();
        assert!(!regions.is_empty(), "{name:?} has no regions");
        Self { connection, address, name, regions }
    }

    /// In the order of their keys.
    pub(crate) fn regions(&self) -> Vec<pb::RegionRef> {
        self.regions.iter().map(|region| self.region_of(&region.start)).collect()
    }

    pub(crate) fn region_of(&self, row: &[u8]) -> pb::RegionRef {
        pb::RegionRef::named(self.regions.iter().find(|region| region.contains(row)).unwrap().names().0)
    }

    pub(crate) fn mutate_call(&self, mutation: pb::Mutation) -> pb::MutateCall {
        pb::MutateCall { region: self.region_of(mutation.row()), mutation, condition: None, nonce_group: Some(1) }
    }

    /// Returns the results of an increment or append.
    pub(crate) fn mutate(&mut self, mutation: pb::Mutation) -> Result<pb::Row, Exception> {
        let reply: pb::MutateReply = self.connection.call("Mutate", &self.mutate_call(mutation))?;
        assert_eq!(reply.processed, Some(true));
        Ok(reply.row.unwrap_or_default())
    }

    pub(crate) fn put(&mut self, row: &str, column: &str, value: impl AsRef<[u8]>) -> Result<(), Exception> {
        self.mutate(put(row, column, value)).map(drop)
    }

    /// Sends mutations of one region in one call. All must succeed.
    pub(crate) fn batch(&mut self, mutations: impl IntoIterator<Item = pb::Mutation>) {
        let action = |(index, mutation)| Action { index: Some(index), mutation: Some(mutation), get: None };
        let actions: Vec<_> = (0..).zip(mutations).map(action).collect();
        let (count, region) = (actions.len(), self.region_of(actions[0].mutation.as_ref().unwrap().row()));
        let call =
            pb::MultiCall { groups: vec![Group { region, actions, ..Default::default() }], ..Default::default() };
        let reply = self.connection.call::<pb::MultiReply>("Multi", &call).unwrap().groups.remove(0);
        assert_eq!(reply.actions.iter().filter(|action| action.exception.is_none()).count(), count, "{reply:?}");
    }

    pub(crate) fn get(&mut self, row: &str) -> Result<pb::Row, Exception> {
        self.read(row, 0)
    }

    pub(crate) fn get_timeline(&mut self, row: &str) -> Result<pb::Row, Exception> {
        self.read(row, 1)
    }

    fn read(&mut self, row: &str, consistency: i32) -> Result<pb::Row, Exception> {
        let get = pb::Get { row: bytes(row), consistency: Some(consistency), ..Default::default() };
        let call = pb::GetCall { region: self.region_of(row.as_bytes()), get };
        Ok(self.connection.call::<pb::GetReply>("Get", &call)?.row.unwrap())
    }

    /// Every row, as [`show`] has it.
    pub(crate) fn rows(&mut self) -> Vec<String> {
        let mut rows = Vec::new();
        for region in self.regions() {
            let pages = Scanner::open(&mut self.connection, region, pb::Scan::default()).drain(&mut self.connection);
            rows.extend(pages.iter().flat_map(|page| &page.rows).map(show));
        }
        rows
    }

    pub(crate) fn flush(&self) -> Result<(), Exception> {
        let call = pb::UnaryChange { subject: self.name.encode_to_vec().into(), ..Default::default() };
        Connection::open(self.address, "MasterService").call::<pb::Scalar>("FlushTable", &call).map(drop)
    }

    /// Returns when every region has been compacted.
    pub(crate) fn compact(&self) {
        let mut admin = Connection::open(self.address, "AdminService");
        for region in self.regions() {
            admin
                .call::<pb::Empty>("CompactRegion", &pb::CompactCall { region: region.clone(), major: Some(true) })
                .unwrap();
            let call = pb::RegionCall { region };
            eventually("the compaction is over", || {
                admin.call::<pb::RegionReply>("GetRegionInfo", &call).unwrap().compaction == Some(0)
            });
        }
    }

    /// Writes numbered rows, each in a call and so in a record of its own.
    pub(crate) fn fill(&mut self, numbers: impl IntoIterator<Item = usize>) {
        for number in numbers {
            self.put(&key(number), "f:q", number.to_string()).unwrap();
        }
    }

    /// Requires these numbered rows, and no others.
    #[track_caller]
    pub(crate) fn assert_holds(&mut self, numbers: impl IntoIterator<Item = usize>) {
        let expected: Vec<_> = numbers.into_iter().map(|number| format!("{}/f:q={number}", key(number))).collect();
        assert_eq!(self.rows(), expected);
    }
}
