//! The rules of a cluster: the catalog that the control partition drives, placement, links, and who owns a shard.
//! Nothing here knows a socket or a clock.

pub mod backups;
pub mod catalog;
pub mod feeds;
pub mod links;
mod members;
pub mod ownership;
mod placement;
mod regions;
mod shards;
pub mod sites;
