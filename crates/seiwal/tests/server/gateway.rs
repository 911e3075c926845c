//! The unmodified Java client, through `seiwal gateway`.

use seiwal_testkit::{Dialogue, Seiwal, run};

use crate::cluster::Cluster;
use crate::support::requests::{key, value};
use crate::support::{BINARY, Backend, Rig, Table, assert_names, assert_no_panic, failure_of, java, seiwal};

/// These count regions, or act on one.
const ABOUT_REGIONS: &str = "LocationTest RegionAdminTest aScanMayAskForMetrics splitKeysMayComeInAnyOrder aKeyRangeIsSplitEvenly \
    flushesAndCompactionsChangeNoAnswer truncatingMayKeepTheSplits";

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn the_suite_passes_but_for_what_it_says_of_regions() {
    let rig = Rig::start(Backend::Embedded);
    let gateway = Seiwal::gateway(BINARY, &[rig.node.rpc_address().to_string()], &[]).unwrap();
    let skip = format!("-Dskip={ABOUT_REGIONS}");
    let report = run(java().command_with(&[&skip], "Suite").args(["zookeeper", &gateway.quorum()])).unwrap();
    let passed: usize = report.strip_suffix(" passed, 0 failed\n").unwrap().parse().unwrap();
    assert!(passed > 370, "{report}");
    assert_no_panic(&gateway);
}

#[test]
fn a_java_client_writes_while_every_node_is_dead_and_reads_past_a_frozen_cluster() {
    let mut clusters = [(); 2].map(|()| Cluster::start(1, &[]));
    let mut gateway = Seiwal::gateway(BINARY, &clusters.each_ref().map(|cluster| cluster.servers()), &[]).unwrap();
    Table::create_with(gateway.rpc_address(), "t", &[&key(5)], &[("seiwal.logged", "true")]);
    let mut client = Dialogue::start(java().command("Operator").arg(gateway.quorum())).unwrap();
    let put = |client: &mut Dialogue, number| {
        assert_eq!(client.ask(&format!("put {} f:q={number}", key(number))).unwrap(), "done")
    };
    put(&mut client, 0);
    gateway.kill().and_then(|()| gateway.start()).unwrap();
    put(&mut client, 1);

    clusters.iter_mut().for_each(|cluster| cluster[0].kill().unwrap());
    (2..10).for_each(|number| put(&mut client, number));
    clusters.iter_mut().for_each(|cluster| cluster[0].start().unwrap());
    for cluster in &mut clusters {
        cluster[0].set_frozen(true).unwrap();
        assert_eq!(client.ask(&format!("get {}", key(9))).unwrap(), "f:q=9");
        assert_eq!(client.ask("scan").unwrap(), (0..10).map(key).collect::<Vec<_>>().join(" "));
        cluster[0].set_frozen(false).unwrap();
    }

    // A client that names no cell codec.
    let mut plain = Table::open(gateway.rpc_address(), "t");
    plain.assert_holds(0..10);
    assert_eq!(value(&plain.get(&key(3)).unwrap()), b"3");
    gateway.stop().unwrap();
    assert_no_panic(&gateway);
}

#[test]
fn what_is_wrong_with_its_flags_is_named() {
    let failure = |args: &[&str]| failure_of(seiwal(&["gateway", "--port=0", "--zookeeper-port=0"]).args(args));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    assert_names(failure(&[]), &["--connect"]);
    assert_names(failure(&["--connect", &closed]), &["--connect", &closed]);
    assert_names(failure(&["--connect", &closed, "--reads=soon"]), &["strong, any, or a time"]);
    assert_names(failure(&["--connect", &closed, "--bind=0.0.0.0"]), &["--insecure"]);
}
