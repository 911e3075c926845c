//! A node's Thrift port in front of another node's shard.

use super::caller::Value::{Int, Long};
use super::caller::{Caller, fields, text};
use crate::cluster::Cluster;
use crate::support::Table;
use crate::support::requests::{key, put};

#[test]
fn a_scanner_and_a_counter_outlive_the_owner() {
    let mut cluster = Cluster::start(2, &[]);
    Table::create(cluster[0].rpc_address(), "t", &[]);
    let [owner, other] = cluster.holders(&cluster.await_rest().unwrap().shards[0])[..] else { panic!("two replicas") };
    Table::open(cluster[owner].rpc_address(), "t").batch((0..30).map(|number| put(&key(number), "g:q", "v")));

    let mut caller = Caller::connect(cluster[other].thrift_address());
    let id = caller.call("scannerOpenWithScan", [text("t"), fields([])]).unwrap();
    let mut step = |number: usize| {
        let page = caller.call("scannerGetList", [id.clone(), Int(10)]).unwrap();
        let keys: Vec<_> = page.items().iter().map(|row| row[1].string()).collect();
        assert_eq!(keys, (10 * number..10 * number + 10).map(key).collect::<Vec<_>>());
        let count = caller.call("atomicIncrement", [text("t"), text(key(0)), text("f:n"), Long(1)]);
        assert_eq!(count, Ok(Long(number as i64 + 1)));
    };
    step(0);
    cluster[owner].kill().unwrap();
    step(1);
    step(2);
}
