//! Failures that users of similar systems have reported. The store's tests have the one about a retry among shipments.

use std::thread::sleep;
use std::time::Duration;

use seiwal_client::{Delete, FamilySchema, Get, Put, TableSchema};
use seiwal_testkit::run;

use super::{Site, add, converge, put, schema, set_cut};
use crate::cluster::Cluster;
use crate::support::{Backend, Commands, assert_names, block_on, eventually, seiwal};

#[test]
fn a_delete_that_overtakes_its_put_stands() {
    let [mut a, b, c] = Site::linked("mesh");
    c.proxy.set_cut(true);
    a.write(put("k", "1"));
    eventually("b has the put", || b.get("k").is_some());
    a.rig.node.set_frozen(true).unwrap();
    c.proxy.set_cut(false);
    b.write(Delete::new("k"));
    b.write(put("behind", "1"));
    eventually("c has the delete", || c.get("behind").is_some());
    c.compact();
    a.rig.node.set_frozen(false).unwrap();
    assert_eq!(converge(&[&a, &b, &c]).len(), 1);
    assert_eq!(c.get("k"), None);
}

#[test]
fn a_delete_follows_its_put_through_a_change_of_owner() {
    let (mut a, b) = (Cluster::start(2, &[]), Site::start(Backend::Embedded));
    block_on(a.client().admin().create_table(schema("t"))).unwrap();
    let (owner, table) = (a.holders(&a.await_rest().unwrap().shards[0])[0], a.client().table("t"));
    let peer = format!("--peer={}", b.proxy.address);
    run(&mut seiwal(&[
        "link",
        "add",
        "b",
        &peer,
        "--mode=mesh",
        "--table=t",
        "--connect",
        &a[owner].rpc_address().to_string(),
    ]))
    .unwrap();
    b.proxy.set_cut(true);
    block_on(table.put(put("k", "1"))).unwrap();
    block_on(table.put(put("kept", "1"))).unwrap();
    a[owner].kill().unwrap();
    block_on(table.delete(Delete::new("k"))).unwrap();
    block_on(table.put(put("last", "1"))).unwrap();
    b.proxy.set_cut(false);
    eventually("b has caught up", || b.get("last").is_some());
    assert_eq!((b.get("k"), b.value("kept")), (None, Some("1".to_owned())));
    b.write(put("back", "1"));
    eventually("the other node is found", || block_on(table.get(Get::new("back"))).unwrap().is_some());
}

#[test]
fn two_sites_do_not_swap_values() {
    let [a, b] = Site::linked("mesh");
    let both = |row, p, q| Put::new(row).column("g", "p", p).column("g", "q", q);
    let now = seiwal_model::now_ms() as i64;
    set_cut(&[&a, &b], true);
    a.write(both("k", "1", "9").at(100));
    b.write(both("k", "9", "1").at(100));
    for (row, first, second) in [("short-first", &a, &b), ("short-last", &b, &a)] {
        for site in [first, second] {
            let put = both(row, "1", "1").at(now);
            site.write(if site.address() == a.address() { put.ttl(Duration::from_secs(1)) } else { put });
            sleep(Duration::from_millis(20));
        }
    }
    set_cut(&[&a, &b], false);
    sleep(Duration::from_millis(1100));
    let rows = converge(&[&a, &b]);
    assert_eq!(rows.iter().map(|row| &row.key[..]).collect::<Vec<_>>(), [&b"k"[..], b"short-first"]);
    assert_ne!(rows[0].value("g", "p"), rows[0].value("g", "q"));
    [&a, &b].iter().for_each(|site| site.compact());
    assert!(converge(&[&a, &b]) == rows);
}

#[test]
fn counters_do_not_overwrite_each_other() {
    let [a, b] = Site::linked("mesh");
    a.write(add("n", 10));
    converge(&[&a, &b]);
    set_cut(&[&a, &b], true);
    assert_eq!([a.write(add("n", 5)), b.write(add("n", 7))].map(|one| one.row.counter("f", "n")), [Some(15), Some(17)]);
    set_cut(&[&a, &b], false);
    converge(&[&a, &b]);
    assert_eq!(b.count("n"), Some(22));
}

#[test]
fn deleted_data_does_not_return_with_an_evicted_cluster() {
    let [mut a, mut b, c] = Site::linked("mesh");
    a.write(put("k", "1"));
    converge(&[&a, &b, &c]);
    // One write of b's reaches c alone, and the next nobody.
    a.proxy.set_cut(true);
    b.write(add("half", 1));
    eventually("c has it", || c.get("half").is_some());
    c.proxy.set_cut(true);
    b.write(put("stranded", "1"));
    b.rig.node.kill().unwrap();
    set_cut(&[&a, &c], false);

    a.write(Delete::new("k"));
    assert_names(c.run("link evict b"), &["evicted"]);
    eventually("c has passed on what it had of b's", || a.count("half") == Some(1));
    assert_eq!((&a.report("b")["state"], &a.report("b")["bytes_behind"]), (&"evicted".into(), &0.into()));
    a.compact();
    a.rig.crash();
    b.rig.node.start().unwrap();
    a.await_state("b", "up");
    b.write(add("half", 1));
    assert_eq!(converge(&[&a, &b, &c]).len(), 1);
    assert_eq!((a.get("k"), a.count("half")), (None, Some(2)));
    let kept = block_on(b.client.admin().tables(Some("t-evicted-.*"))).unwrap();
    assert!(block_on(b.client.table(&kept[0]).get(Get::new("stranded"))).unwrap().is_some());
}

#[test]
fn a_link_that_has_stopped_says_so_whether_busy_or_idle() {
    let [a, b] = Site::linked("mesh");
    let seconds = |field: &str| a.report("b")[field].as_f64().unwrap();
    for is_busy in [false, true] {
        a.await_state("b", "up");
        set_cut(&[&a, &b], true);
        if is_busy {
            a.write(put("k", "1"));
        }
        a.await_state("b", "down");
        let before = ["seconds_since_contact", "seconds_since_heard"].map(|field| (field, seconds(field)));
        sleep(Duration::from_secs(2));
        assert!(before.iter().all(|&(field, before)| seconds(field) >= before + 1.9), "{}", a.report("b"));
        assert_eq!((seconds("seconds_behind") >= 2.0, seconds("bytes_behind") > 0.0), (is_busy, is_busy));
        assert_names(a.run("status"), &["Link b, table t: down", "out of reach"]);
        set_cut(&[&a, &b], false);
    }
    eventually("the backlog has drained", || b.get("k").is_some());
}

#[test]
fn queued_edits_for_a_dropped_family_go_nowhere() {
    let [a, b] = Site::linked("mesh");
    block_on(a.client.admin().create_table(schema("other"))).unwrap();
    a.link("other", &b, "mesh", "--table=other");
    b.run("link pause b");
    for site in [&a, &b] {
        site.write(put("first", "1").column("g", "q", "old"));
    }
    block_on(a.client.admin().modify_table(TableSchema::new("t").family(FamilySchema::new("f").set("VERSIONS", 3))))
        .unwrap();
    a.write(put("second", "2"));
    block_on(a.client.admin().modify_table(schema("t"))).unwrap();
    block_on(a.client.table("other").put(put("k", "1"))).unwrap();
    eventually("the other table flows", || block_on(b.client.table("other").get(Get::new("k"))).unwrap().is_some());
    assert_eq!((b.get("second"), &a.report("b")["state"]), (None, &"paused".into()));
    a.run("link resume b");
    let rows = converge(&[&a, &b]);
    assert_eq!(rows.len(), 2);
    assert!(rows.iter().flat_map(|row| &row.cells).all(|cell| cell.family == "f"));
}
