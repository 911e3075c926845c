//! An asynchronous client for Seiwal, and for HBase 2.5 and later.
//!
//! ```
//! use futures_util::TryStreamExt;
//! use seiwal_client::{Client, FamilySchema, Get, Increment, Put, Scan, TableSchema};
//!
//! # pub async fn example(address: &str) -> Result<(), seiwal_client::Error> {
//! let client = Client::connect(address).await?;
//! client.admin().create_table(TableSchema::new("pages").family(FamilySchema::new("f"))).await?;
//!
//! let pages = client.table("pages");
//! pages.put(Put::new("home").column("f", "title", "Welcome")).await?;
//! let counted = pages.increment(Increment::new("home").column("f", "views", 1)).await?;
//! assert_eq!(counted.row.counter("f", "views"), Some(1));
//!
//! let row = pages.get(Get::new("home")).await?.expect("it has just been written");
//! assert_eq!(row.value("f", "title").unwrap(), "Welcome");
//!
//! let mut rows = pages.scan(Scan::new().prefix("ho"));
//! while let Some(row) = rows.try_next().await? {
//!     println!("{:?} has {} cells", row.key, row.cells.len());
//! }
//! # Ok(()) }
//! # let server = seiwal_testkit::Seiwal::serve_built().unwrap();
//! # tokio::runtime::Runtime::new().unwrap().block_on(example(&server.rpc_address().to_string())).unwrap();
//! ```
//!
//! # Deadlines and retries
//!
//! Every call has a deadline, set by [`Client::with_timeout`]. Until then it is tried again whenever that is safe, so
//! a failover or a split shows only as a pause. No write is ever applied twice:
//!
//! | A write whose answer was lost | On Seiwal | On HBase |
//! |---|---|---|
//! | increment or append | is sent again, and gets the first answer | the same |
//! | put, delete, or anything with a condition | the same | fails with [`Error::InDoubt`] |
//!
//! # Staying available
//!
//! | To | Use |
//! |---|---|
//! | write while every node is down | [`WriteLevel::Logged`], with the feature `logged` |
//! | read past a slow or frozen node | a [`ReadLevel`] other than the default |
//! | read past a slow or frozen cluster | a [composite connection](Builder::cluster) |
//! | replay a stream without applying anything twice | a [`Source`] |

#![warn(missing_docs)]

mod admin;
mod batch;
mod client;
mod cluster;
mod composite;
#[allow(missing_docs)]
mod cursor;
mod error;
mod filter;
mod hedge;
mod level;
mod logged;
mod mutation;
#[allow(missing_docs)]
mod pages;
mod part;
mod raw;
mod read;
mod regions;
mod retry;
mod row;
#[doc(hidden)]
pub mod rpc;
mod scanner;
mod schema;
mod snapshots;
mod table;
mod writer;

pub use admin::Admin;
pub use client::{Builder, Client};
pub use error::{Error, Result};
pub use filter::{Comparator, Filter, Relation};
pub use level::{ReadLevel, Token, WriteLevel};
pub use mutation::{Append, Condition, Delete, Increment, Mutation, Put, Source};
pub use read::{Get, Scan, Select};
pub use row::{Cell, Outcome, Row};
pub use scanner::Rows;
pub use schema::{FamilySchema, Settings, TableSchema};
#[cfg(feature = "logged")]
pub use seiwal_log::Credentials as LogCredentials;
pub use seiwal_tls::Files as TlsFiles;
/// The kind of a server's refusal, named after its Java class in HBase.
pub use seiwal_wire::Class;
pub use snapshots::Snapshot;
pub use table::Table;
pub use writer::{BufferedWriter, Unwritten};

fn owned(bytes: impl AsRef<[u8]>) -> bytes::Bytes {
    bytes::Bytes::copy_from_slice(bytes.as_ref())
}
