//! Single calls over HBase RPC, as the client, the nodes, the gateway and the `seiwal` command make them. It is no stable interface.

#![allow(missing_docs)]

mod connection;
mod numbering;

pub use connection::{Connection, Error, Socket};
pub use numbering::{Numbering, Ticket};

pub use crate::cursor::Page;
pub use crate::pages::{Break, Pages};
