//! Other releases of the Java client, and gohbase.

use std::process::Command;

use seiwal_testkit::{OTHER_RELEASES, run};

use crate::support::{Backend, Rig, java};

/// `cargo xtask clients` runs the whole suite.
#[test]
fn other_java_releases_read_write_and_administer() {
    let rig = Rig::start(Backend::Embedded);
    for release in OTHER_RELEASES {
        let mut suite = release.suite(java(), &rig.node).unwrap();
        suite.args(["PutGetTest", "BatchTest", "ConditionTest", "ScanTest", "KeyFilterTest", "TableStateTest"]);
        let report = run(&mut suite).unwrap();
        let passed: usize = report.strip_suffix(" passed, 0 failed\n").unwrap().parse().unwrap();
        assert!(passed > 90, "{}: {report}", release.version);
    }
}

#[test]
fn gohbase_passes_its_tests() {
    let rig = Rig::start(Backend::Embedded);
    let mut go = Command::new("go");
    go.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/go")).env("QUORUM", rig.node.quorum());
    let report = run(go.args(["test", "-v", "-count=1", "-timeout=2m"])).unwrap();
    assert_eq!(report.matches("--- PASS").count(), 5, "{report}");
}
