//! What the tests share. Whatever goes wrong in here panics, except an error that the server sends.

mod backend;
mod check;
mod commands;
mod connection;
mod http;
mod java;
mod load;
mod partition;
mod proxy;
pub(crate) mod requests;
mod rig;
mod scanner;
mod stranger;
mod table;

pub(crate) use backend::{
    Backend, on_both_brokers, on_every_log, on_logs, shared_hbase, shared_kafka, shared_pulsar, three_kafka_brokers,
};
pub(crate) use check::{HANG, assert_fails, assert_names, eventually};
pub(crate) use commands::Commands;
pub(crate) use connection::Connection;
pub(crate) use http::fetch;
pub(crate) use java::{JAVA_SOURCES, java};
pub(crate) use load::Load;
pub(crate) use partition::{Log, Partition};
pub(crate) use proxy::Proxy;
pub(crate) use rig::{BINARY, Rig, assert_no_panic, cluster_name, failure_of, identity, seiwal};
pub(crate) use scanner::Scanner;
pub(crate) use stranger::Stranger;
pub(crate) use table::Table;

/// Drives an asynchronous call.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    use std::sync::LazyLock;
    use tokio::runtime::Runtime;

    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(async { tokio::time::timeout(3 * HANG, future).await.expect("the call hangs") })
}
