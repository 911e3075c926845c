//! The unmodified Java client: the integration suite, and a comparison with real HBase.

use std::fs;

use seiwal_testkit::run;

use crate::support::{Backend, JAVA_SOURCES, Rig, assert_names, java, shared_hbase};

/// A cluster's tests run it on Kafka.
#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn the_suite_passes_through_zookeeper_on_pulsar() {
    let rig = Rig::start(Backend::shared_pulsar());
    run_suite("zookeeper", &rig.node.quorum());
}

#[test]
fn the_suite_passes_through_the_rpc_registry_on_the_embedded_log() {
    let rig = Rig::start(Backend::Embedded);
    run_suite("rpc", &rig.node.rpc_address().to_string());
}

pub(crate) fn run_suite(registry: &str, address: &str) {
    let report = run(java().command("Suite").args([registry, address])).unwrap();
    print!("{report}");
    // Each test runs through both clients. The count shows up a class that the suite does not list.
    assert_eq!(report.trim(), format!("{} passed, 0 failed", 2 * tests_in_the_sources()));
}

fn tests_in_the_sources() -> usize {
    let paths = fs::read_dir(JAVA_SOURCES).unwrap().map(|entry| entry.unwrap().path());
    let classes = paths.filter(|path| path.to_string_lossy().ends_with("Test.java"));
    classes.map(|path| fs::read_to_string(path).unwrap().matches("@Test").count()).sum()
}

#[test]
fn cell_blocks_may_be_compressed() {
    let rig = Rig::start(Backend::Embedded);
    let working = run(java().command("Compressed").arg(rig.node.quorum())).unwrap();
    assert_eq!(working, "GzipCodec\nDefaultCodec\nSnappyCodec\nLz4Codec\n");
}

#[test]
fn random_operations_get_the_answers_of_real_hbase() {
    let rig = Rig::start(Backend::Embedded);
    let mut differential = java().command("Differential");
    let report = run(differential.args([shared_hbase().quorum(), rig.node.quorum()]).args(["1", "4", "1000"])).unwrap();
    // Each seed ends with a scan of each of its two tables.
    assert_names(report, &["in all: 4008 operations, 0 differences"]);
}
