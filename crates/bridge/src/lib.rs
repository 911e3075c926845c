//! What the Thrift, REST and console doors share. All are clients of the cluster, in the process of one of its nodes.

mod columns;
mod desks;
pub mod http;
mod scans;

pub use columns::{column_name, select, split_column};
pub use desks::{Clients, Desks};
pub use scans::{Cursor, Cursors};
