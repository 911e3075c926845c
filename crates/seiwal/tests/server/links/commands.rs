//! `seiwal link` and `seiwal verify`.

use seiwal_client::{Delete, Put};
use seiwal_testkit::run;

use super::{Site, converge, put, schema};
use crate::cluster::Cluster;
use crate::support::{Backend, Commands, assert_names, block_on, eventually, seiwal};

#[test]
fn a_one_way_target_keeps_its_writes_and_verify_names_and_repairs_them() {
    let [a, b] = Site::linked("one-way");
    let filler = "x".repeat(1000);
    assert!(
        block_on(a.table.write_many((0..1000).map(|number| put(&format!("row{number}"), "1"))))
            .iter()
            .all(Result::is_ok)
    );
    a.write((0..100).fold(Put::new("wide"), |put, column| put.column("g", column.to_string(), &filler)));
    let rows = converge(&[&a, &b]);
    assert_names(a.run("verify t --link=b"), &["1001 rows compared, 0 different"]);

    b.write(put("row500", "2"));
    b.write(put("own", "1"));
    b.write(Delete::new("row999"));
    b.write(Delete::new("wide").column("g", "7"));
    let output = a.command("verify t --link=b").output().unwrap();
    let named: Vec<_> =
        str::from_utf8(&output.stdout).unwrap().lines().filter_map(|line| line.split('\'').nth(1)).collect();
    assert_eq!((named, output.status.code()), (vec!["own", "row500", "row999", "wide"], Some(1)));
    assert!(a.rows() == rows);
    assert_names(a.run("verify t --link=b --repair"), &["4 repaired"]);
    assert!(b.rows() == rows);
    assert_names(b.refuses("promote"), &["one-way"]);
}

#[test]
fn verify_finds_and_repairs_a_replica_that_differs() {
    let mut cluster = Cluster::start(2, &[]);
    block_on(cluster.client().admin().create_table(schema("t"))).unwrap();
    let follower = cluster.holders(&cluster.await_rest().unwrap().shards[0])[1];
    let table = cluster.client().table("t");
    assert!(
        block_on(table.write_many((0..500).map(|number| put(&format!("row{number}"), "1")))).iter().all(Result::is_ok)
    );
    let address = cluster[1 - follower].rpc_address().to_string();
    let verify = |more: &[&str]| seiwal(&["verify", "t", "--connect", &address]).args(more).output().unwrap();
    assert_names(verify(&[]).stdout.escape_ascii(), &["500 rows compared, 0 different"]);

    // The follower's disk loses a row, as a fault in the engine might.
    cluster[follower].stop().unwrap();
    let dir = std::fs::read_dir(cluster[follower].data_dir().join("shards")).unwrap().next().unwrap().unwrap().path();
    let families = rocksdb::DB::list_cf(&Default::default(), &dir).unwrap();
    let mut options = rocksdb::Options::default();
    options.set_disable_auto_compactions(true);
    let db =
        rocksdb::DB::open_cf_with_opts(&options, &dir, families.iter().map(|name| (name, options.clone()))).unwrap();
    db.delete_cf(&db.cf_handle("1").unwrap(), b"hrow77").unwrap();
    db.flush_cf(&db.cf_handle("1").unwrap()).unwrap();
    drop(db);
    cluster[follower].start().unwrap();
    cluster.await_rest().unwrap();

    let place = cluster[follower].rpc_address().to_string();
    assert_names(
        String::from_utf8_lossy(&verify(&["--repair"]).stdout),
        &["row 'row77' differs in the replica at", &place, "1 repaired"],
    );
    assert_names(run(&mut seiwal(&["verify", "t", "--connect", &place])).unwrap(), &["500 rows compared, 0 different"]);
}

#[test]
fn a_namespace_is_linked_with_its_later_tables_until_the_link_is_removed() {
    let [a, b] = [(); 2].map(|()| Site::start(Backend::Embedded));
    block_on(a.client.admin().create_namespace("shop", Default::default())).unwrap();
    block_on(a.client.admin().create_table(schema("shop:old"))).unwrap();
    a.link("b", &b, "mesh", "--namespace=shop");
    block_on(a.client.admin().create_table(schema("shop:new"))).unwrap();
    block_on(a.client.table("shop:new").put(put("k", "1"))).unwrap();
    let has_row = |site: &Site, row| {
        block_on(site.client.table("shop:new").get(seiwal_client::Get::new(row))).is_ok_and(|row| row.is_some())
    };
    eventually("the later table has arrived", || has_row(&b, "k"));
    assert_names(a.run("status"), &["LINK", "shop:new", "shop:old"]);

    assert_names(b.refuses("link remove b --table=shop:new"), &["whole namespace"]);
    b.run("link remove b");
    eventually("neither has a link", || [&a, &b].iter().all(|site| site.run("link list --json").trim() == "[]"));
    block_on(b.client.table("shop:new").put(put("apart", "1"))).unwrap();
    block_on(a.client.admin().disable_table("shop:old")).unwrap();
    block_on(a.client.admin().delete_table("shop:old")).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(has_row(&b, "k") && !has_row(&a, "apart") && a.run("link list --json").trim() == "[]");
}

#[test]
fn what_is_wrong_with_a_command_is_named() {
    let [a, b] = Site::linked("mesh");
    for site in [&a, &b] {
        block_on(site.client.admin().create_table(schema("both"))).unwrap();
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (line, words) in [
        (a.link_line("x", &b, "mesh", "--table=both"), "has a table both already"),
        (a.link_line("x", &b, "mesh", "--table=none"), "there is no table none"),
        (a.link_line("x", &a, "mesh", "--table=t"), "is this cluster"),
        (a.link_line("b", &b, "failover", "--table=t"), "the link b is mesh"),
        (a.link_line("x/y", &b, "mesh", "--table=t"), "a link's name"),
        (a.link_line("x", &b, "mesh", "--namespace=none"), "there is no namespace none"),
        (format!("link add x --peer={closed} --mode=mesh --table=t"), "out of reach"),
        ("link add x --peer=nowhere --mode=mesh --table=t".to_owned(), "HOST:PORT"),
        ("link pause x".to_owned(), "there is no link x"),
        ("link pause b --table=both".to_owned(), "not linked"),
        ("verify t --link=x".to_owned(), "has no link x"),
    ] {
        assert_names(a.refuses(&line), &[words]);
    }
    assert_names(a.link("b", &b, "mesh", "--table=t"), &["has the link already"]);
}
