//! The calling side of HBase RPC, as nodes and the `seiwal` command use it.

mod connection;

pub use connection::{Connection, Error, Socket};
