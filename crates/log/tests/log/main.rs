//! The conformance suite on every backend, and the tests of each.

mod conformance;
mod embedded;
mod kafka;
mod support;
mod syncs;
