//! The programs that use the stock HBase client.

use std::sync::LazyLock;

use seiwal_testkit::JavaClient;

pub(crate) const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java");

pub(crate) fn java() -> &'static JavaClient {
    static CLIENT: LazyLock<JavaClient> = LazyLock::new(|| JavaClient::compile(JAVA_SOURCES).unwrap());
    &CLIENT
}
