//! HBase's RPC protocol: frames, messages, cell blocks and exceptions, and their meaning in Seiwal's terms.

pub mod cells;
mod comparator;
pub mod compression;
mod exception;
pub mod filter;
pub mod frame;
pub mod level;
pub mod mutation;
pub mod query;
pub mod region;
pub mod replication;
mod schema;

pub use exception::{Class, Exception};

pub mod pb {
    include!(concat!(env!("OUT_DIR"), "/hbase.rs"));

    pub mod filters {
        include!(concat!(env!("OUT_DIR"), "/hbase.filters.rs"));
    }
}

/// The HBase release whose protocol this is.
pub const HBASE_VERSION: &str = "2.6.4";

/// The states of a master's procedure.
pub mod procedure {
    pub const UNKNOWN: i32 = 0;
    pub const FINISHED: i32 = 2;
}

/// Seiwal's own service on the RPC port, for nodes, the Rust client and the `seiwal` command. Its messages are in `peer.proto`.
pub const PEER_SERVICE: &str = "SeiwalService";

pub fn attribute<'a>(attributes: &'a [pb::Named], name: &str) -> Option<&'a [u8]> {
    attributes.iter().find(|attribute| attribute.name == name).map(pb::Named::value)
}

impl pb::Named {
    pub fn new(name: &str, value: impl Into<bytes::Bytes>) -> Self {
        Self { name: name.to_owned(), value: Some(value.into()) }
    }
}

impl pb::Server {
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port())
    }
}

/// An attribute that holds a number as `Bytes.toBytes(long)` gives it.
fn number(attributes: &[pb::Named], name: &str) -> Result<Option<u64>, Exception> {
    let read = |bytes: &[u8]| i64::from_be_bytes(bytes.try_into().ok()?).try_into().ok();
    let wrong = || Exception::invalid(format!("the attribute {name} must be a long of 8 bytes, and not negative"));
    attribute(attributes, name).map(|bytes| read(bytes).ok_or_else(wrong)).transpose()
}

impl pb::Scalars {
    /// Whether these parts of a cluster's status include the servers' loads. None stands for all.
    pub fn asks_for_loads(&self) -> bool {
        const LIVE_SERVERS: u64 = 2;
        self.values.is_empty() || self.values.contains(&LIVE_SERVERS)
    }
}
