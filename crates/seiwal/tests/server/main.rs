//! Tests of the `seiwal` binary, through its ports, its flags and its log.

mod bad_input;
mod client;
mod cluster;
mod crashes;
mod feeds;
mod full_disk;
mod gateway;
mod leadership;
mod links;
mod lost_log;
mod migration;
mod other_clients;
mod rest;
mod retries;
mod scanners;
mod settings;
mod startup;
mod stock_client;
mod stray_records;
mod support;
mod thrift;
mod tools;
mod transfer;
mod trimming;
mod unsafe_topics;
mod write_order;
