//! The conformance suite on every backend, and the tests of each.

mod conformance;
mod embedded;
mod kafka;
mod kafka_cluster;
mod kafka_readers;
mod pulsar;
mod support;
mod syncs;
