//! Regions, which clients see as the unit of routing.

use bytes::Bytes;
use md5::{Digest, Md5};
use prost::Message;
use seiwal_model::schema::SYSTEM_NAMESPACE;
use seiwal_model::{Rows, TableName};

use crate::pb;

pub const META_NAME: &[u8] = b"hbase:meta,,1";
pub const META_ENCODED_NAME: &[u8] = b"1588230740";
/// The column of `hbase:meta` in which Seiwal lists all replicas of a region, as a `Replicas`.
pub const REPLICAS_COLUMN: &str = "seiwal.replicas";
/// With this attribute, a scan of `hbase:meta` lists a merged region as one region for each of its shards.
pub const BY_SHARD: &str = "seiwal.by-shard";
const MAGIC: &[u8] = b"PBUF";

pub fn meta_table() -> TableName {
    TableName::new(SYSTEM_NAMESPACE, "meta")
}

/// Protobuf as HBase stores it in a cell or a znode.
pub fn with_magic(message: &impl Message) -> Vec<u8> {
    [MAGIC, &message.encode_to_vec()[..]].concat()
}

pub fn without_magic<M: Message + Default>(bytes: &[u8]) -> Option<M> {
    M::decode(bytes.strip_prefix(MAGIC)?).ok()
}

impl pb::RegionRef {
    /// By a region's full name.
    pub fn named(name: impl Into<Bytes>) -> Self {
        Self { form: 1, name: name.into() }
    }

    pub fn is_meta(&self) -> bool {
        self.name == META_NAME || self.name == META_ENCODED_NAME
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub table: TableName,
    pub id: u64,
    /// Empty at the table's ends.
    pub start: Bytes,
    pub end: Bytes,
    /// Above zero for the names under which clients read from other replicas than the owner.
    pub replica: u16,
}

impl Region {
    pub fn rows(&self) -> Rows {
        Rows { start: self.start.clone(), end: self.end.clone() }
    }

    pub fn meta() -> Self {
        Self { table: meta_table(), id: 1, start: Bytes::new(), end: Bytes::new(), replica: 0 }
    }

    /// The region that a row of `hbase:meta` describes, unless the row is a table's.
    pub fn in_meta_row(row: &pb::Row) -> Option<Self> {
        let cell = row.cells.iter().find(|cell| cell.qualifier() == b"regioninfo")?;
        without_magic::<pb::RegionInfo>(cell.value()).map(Self::from)
    }

    pub fn contains(&self, row: &[u8]) -> bool {
        seiwal_model::is_within(row, &self.start, &self.end)
    }

    /// Its full name and its encoded one. Java derives both from [`info`](Self::info), so the hash has to be HBase's.
    pub fn names(&self) -> (Bytes, Bytes) {
        let id = format!(",{}{}", self.id, replica_suffix(self.replica));
        let stem = [format!("{},", self.table).as_bytes(), &self.start, id.as_bytes()].concat();
        let encoded = hex::encode(Md5::digest(&stem));
        ([&stem, format!(".{encoded}.").as_bytes()].concat().into(), encoded.into())
    }

    pub fn info(&self) -> pb::RegionInfo {
        pb::RegionInfo {
            id: self.id,
            table: self.table.clone().into(),
            start: Some(self.start.clone()),
            end: Some(self.end.clone()),
            offline: Some(false),
            split: Some(false),
            replica: Some(self.replica.into()),
        }
    }
}

impl From<pb::RegionInfo> for Region {
    fn from(info: pb::RegionInfo) -> Self {
        let (replica, start, end) =
            (info.replica() as u16, info.start.unwrap_or_default(), info.end.unwrap_or_default());
        Self { table: info.table.into(), id: info.id, start, end, replica }
    }
}

/// What a replica adds to its region's name, and to the names of its columns in `hbase:meta`.
pub fn replica_suffix(replica: u16) -> String {
    if replica == 0 { String::new() } else { format!("_{replica:04X}") }
}

/// What a key of `hbase:meta` sorts by: the parts before its first comma, between, and after its last.
pub fn meta_order(key: &[u8]) -> (&[u8], Option<&[u8]>, Option<&[u8]>) {
    let mut parts = key.splitn(2, |&byte| byte == b',');
    let (table, rest) = (parts.next().unwrap_or_default(), parts.next());
    match rest.and_then(|rest| Some(rest.split_at(rest.iter().rposition(|&byte| byte == b',')?))) {
        Some((start, id)) => (table, Some(start), Some(&id[1..])),
        None => (table, rest, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn meta_keys_sort_by_their_parts() {
        let sorted = ["t", "t,,1", "t,,99", "t,\0,1", "t,a,5", "t,a,b,1", "t ,,", "t-x,,1", "t2"];
        assert!(sorted.is_sorted_by_key(|key| meta_order(key.as_bytes())));
    }
}
