//! What the Thrift and REST doors share. Both are clients of the cluster, in the process of one of its nodes.

mod columns;
mod scans;

pub use columns::{column_name, select, split_column};
pub use scans::{Cursor, Cursors};
