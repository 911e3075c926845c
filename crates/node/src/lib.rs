//! A Seiwal node: it follows the log, runs shards, and serves the doors. It knows no broker client.

mod adopt;
mod backups;
mod changes;
mod context;
mod control;
mod copies;
mod data_dir;
mod dispatch;
mod duties;
mod fault;
mod feeds;
mod follower;
mod freshness;
mod intake;
mod links;
mod node;
mod peers;
mod reconcile;
mod routes;
mod rpc;
mod runtime;
mod shard;
mod sites;
mod splits;
mod steward;
mod trimming;
mod vitals;

pub use adopt::Workshop;
pub use context::{Config, Surroundings};
pub use data_dir::DataDir;
pub use fault::Fault;
pub use node::Node;
pub use runtime::{RealWorld, World};
