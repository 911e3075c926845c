//! HBase's RPC protocol: frames, messages, cell blocks and exceptions, and their meaning in Seiwal's terms.

pub mod cells;
mod exception;
pub mod filter;
pub mod frame;
pub mod mutation;
pub mod query;
pub mod region;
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

/// Seiwal's own service on the RPC port, for nodes and the `seiwal` command. Its messages are in `peer.proto`.
pub const PEER_SERVICE: &str = "SeiwalService";

fn attribute<'a>(attributes: &'a [pb::Named], name: &str) -> Option<&'a [u8]> {
    attributes.iter().find(|attribute| attribute.name == name).map(pb::Named::value)
}
