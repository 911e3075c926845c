//! A standby, and its promotion.

use std::sync::atomic::{AtomicBool, Ordering};

use seiwal_client::{Client, Condition, Mutation};
use seiwal_testkit::{Dialogue, Seiwal};

use super::{Site, add, converge, put, set_cut};
use crate::support::{BINARY, Commands, assert_names, assert_no_panic, block_on, eventually, java};

#[test]
fn a_planned_promotion_loses_nothing_and_a_composite_connection_follows_it() {
    let [a, b] = Site::linked("failover");
    assert_names(block_on(b.table.put(put("k", "1"))).unwrap_err(), &["standby", "seiwal promote"]);
    let both = block_on(Client::builder().cluster(&b.address()).cluster(&a.address()).connect()).unwrap().table("t");
    let is_over = AtomicBool::new(false);
    let count = std::thread::scope(|scope| {
        let count =
            || (1..).find(|_| block_on(both.increment(add("n", 1))).map(|_| is_over.load(Ordering::Relaxed)).unwrap());
        let writers = [(); 4].map(|()| scope.spawn(count));
        let told = [&b, &a, &b].map(|site| seiwal_testkit::run(&mut site.command("promote b")));
        is_over.store(true, Ordering::Relaxed);
        told.into_iter().for_each(|told| assert_names(told.unwrap(), &["now its home"]));
        writers.map(|writer| writer.join().unwrap().unwrap()).iter().sum::<i64>()
    });
    assert_eq!(b.count("n"), Some(count));
    assert_names(block_on(a.table.put(put("k", "1"))).unwrap_err(), &["standby"]);
    converge(&[&a, &b]);
    assert_names(b.run("link stranded t"), &["0 stranded"]);
}

#[test]
fn a_promotion_that_cannot_drain_is_undone() {
    let [a, b] = Site::linked("failover");
    b.proxy.set_cut(true);
    a.write(put("k", "1"));
    assert_names(b.refuses("promote --timeout=2s"), &["did not drain"]);
    a.write(put("k", "2"));
    a.proxy.set_cut(true);
    assert_names(b.refuses("promote"), &["--force"]);
}

#[test]
fn after_a_forced_promotion_the_stranded_tail_merges_and_is_listed() {
    let [mut a, b] = Site::linked("failover");
    let gateway = Seiwal::gateway(BINARY, &[a.address(), b.address()], &[]).unwrap();
    let mut client = Dialogue::start(java().command("Operator").arg(gateway.quorum())).unwrap();
    assert_eq!(client.ask("put early f:q=1").unwrap(), "done");
    a.write(add("n", 10));
    converge(&[&a, &b]);

    set_cut(&[&a, &b], true);
    let claim = |name| Mutation::from(put("lock", name)).only_if(Condition::is_absent("f", "q"));
    assert!(a.write(claim("a")).is_applied);
    a.write(add("n", 5));
    a.write(put("tail", "1"));
    a.rig.node.kill().unwrap();
    assert_names(b.run("promote --force"), &["now its home", "stranded", &a.proxy.address]);
    assert_eq!(client.ask("put late f:q=2").unwrap(), "done");
    assert!(b.write(claim("b")).is_applied);
    b.write(add("n", 7));

    a.rig.node.start().unwrap();
    set_cut(&[&a, &b], false);
    eventually("the old home has stepped down", || a.report("b")["home"] == "peer");
    assert_eq!(converge(&[&a, &b]).len(), 5);
    assert_eq!((a.count("n"), a.value("lock").unwrap(), a.value("late").unwrap()), (Some(22), "b".into(), "2".into()));
    let listed = b.run("link stranded t");
    assert_names(
        listed,
        &["'lock' family 'f': CONFLICT", "'n' family 'f': written elsewhere too", "'tail' family 'f'\n", "3 stranded"],
    );
    assert_names(block_on(a.table.put(put("k", "1"))).unwrap_err(), &["standby"]);
    assert_names(a.run("promote"), &["now its home"]);
    assert_eq!(client.ask("put back f:q=3").unwrap(), "done");
    assert_eq!(a.value("back").unwrap(), "3");
    assert_no_panic(&gateway);
}
