//! Clusters that all take writes.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use seiwal_client::{Append, Client, Condition, Delete, Get, Mutation, Put, ReadLevel, Token, WriteLevel};

use super::{Site, add, converge, put, schema, set_cut};
use crate::support::{Backend, Commands, assert_names, block_on, eventually};

fn claim(row: &str, name: &str) -> Mutation {
    Mutation::from(put(row, name)).only_if(Condition::is_absent("f", "q"))
}

#[test]
fn clusters_on_kafka_pulsar_and_a_file_converge() {
    let mut sites = [Backend::shared_kafka(), Backend::shared_pulsar(), Backend::Embedded].map(Site::start);
    let [a, b, c] = sites.each_ref();
    block_on(a.client.admin().create_split_table(schema("t"), ["row5"])).unwrap();
    let filler = "x".repeat(1000);
    assert!(
        block_on(a.table.write_many((0..3000).map(|number| put(&format!("old{number}"), &filler))))
            .iter()
            .all(Result::is_ok)
    );
    a.write((0..2000).fold(Put::new("wide"), |put, column| put.column("g", column.to_string(), &filler)));
    a.write(Put::new("large").column("g", "q", vec![7; 9 << 20]));
    assert_names(a.link("b", b, "mesh", "--table=t"), &["has been created", "is seeded"]);
    let under_load = async { try_join_all((0..200).map(|_| b.table.increment(add("seeding", 1)))).await };
    a.link("c", c, "mesh", "--table=t --no-wait");
    block_on(under_load).unwrap();
    assert_eq!(converge(&[a, b, c]).len(), 3003);

    set_cut(&[a, b, c], true);
    for (amount, site) in [(1, a), (100, b), (10_000, c)] {
        block_on(try_join_all((0..90).map(|_| site.table.increment(add("counter", amount))))).unwrap();
        for number in 0..10 {
            let row = format!("row{number}");
            site.write(put(&row, &amount.to_string()));
            site.write(Append::new(&row).column("g", "text", amount.to_string()));
            match (number + amount) % 7 {
                0 => drop(site.write(Delete::new(&row))),
                1 => drop(site.write(Delete::new(&row).version("f", "q", None))),
                2 => drop(site.write(Delete::new(&row).column("f", "q"))),
                3 => drop(site.write(Delete::new(&row).family("g"))),
                _ => {}
            }
        }
        site.write(Put::new("large").column("f", "q", vec![amount as u8; 3 << 20]));
        assert_eq!(site.count("counter"), Some(90 * amount));
    }
    let refusal = block_on(b.table.write(claim("lock", "b"))).unwrap_err();
    assert_names(refusal, &["conditional writes", "out of reach"]);
    sites[1].rig.crash();
    let [a, b, c] = sites.each_ref();
    set_cut(&[a, b, c], false);
    converge(&[a, b, c]);
    assert_eq!((c.count("counter"), c.count("seeding"), c.get("lock")), (Some(90 * 10_101), Some(200), None));
    assert_names(b.run("verify t --link=c"), &["0 different"]);

    for round in 0..5 {
        let row = format!("lock{round}");
        let race = (0..20).map(|client| [a, b, c][client % 3]).enumerate().map(async |(number, site)| {
            let table = Client::connect(&site.address()).await.unwrap().table("t");
            let has_won = table.write(claim(&row, &number.to_string())).await.unwrap().is_applied;
            (has_won.then(|| number.to_string()), table.get(Get::new(&row)).await.unwrap().unwrap())
        });
        let results = block_on(join_all(race));
        let winners: Vec<_> = results.iter().filter_map(|(winner, _)| winner.clone()).collect();
        assert_eq!(winners.len(), 1, "{winners:?}");
        assert!(results.iter().all(|(_, seen)| seen.value("f", "q").unwrap() == &winners[0]));
    }
}

#[test]
fn a_token_is_honoured_in_another_cluster() {
    let [a, b, stranger] = [Backend::shared_kafka(), Backend::Embedded, Backend::Embedded].map(Site::start);
    for site in [&a, &stranger] {
        block_on(site.client.admin().create_table(schema("t").set("seiwal.logged", true))).unwrap();
    }
    a.link("b", &b, "mesh", "--table=t");
    let read = |site: &Site, row: &str, token: &Token, patience| {
        let table = site.client.with_timeout(patience).table("t");
        block_on(table.with_read_level(ReadLevel::After(token.to_string().parse().unwrap())).get(Get::new(row)))
    };
    for (row, level) in [("visible", WriteLevel::Visible), ("logged", WriteLevel::Logged)] {
        b.proxy.set_cut(true);
        let token = block_on(a.table.with_write_level(level).put(put(row, "1"))).unwrap();
        assert_eq!(b.get(row), None);
        assert_names(read(&b, row, &token, Duration::from_secs(2)).unwrap_err(), &["did not answer in time"]);
        b.proxy.set_cut(false);
        assert!(read(&b, row, &token, Duration::from_secs(60)).unwrap().is_some());
        assert_names(read(&stranger, row, &token, Duration::from_secs(60)).unwrap_err(), &["another cluster"]);
    }
    for number in 0..100 {
        let token = b.write(put("back", &number.to_string())).token;
        let row = read(&a, "back", &token, Duration::from_secs(60)).unwrap().unwrap();
        assert_eq!(row.value("f", "q").unwrap(), &number.to_string());
    }
}

#[test]
fn a_condition_sees_its_callers_earlier_writes_wherever_the_home_is() {
    let [a, b] = Site::linked("mesh");
    for (round, site) in [&b, &a].into_iter().enumerate() {
        for number in 0..20 {
            let (old, new) = (format!("{round}-{number}"), format!("{round}-{number}-swapped"));
            let swap = Mutation::from(put("k", &new)).only_if(Condition::equals("f", "q", &old));
            let batch = [put("k", &old).into(), swap, Append::new("k").column("f", "q", "!").into()];
            assert!(block_on(site.table.write_many(batch)).into_iter().all(|outcome| outcome.unwrap().is_applied));
            assert_eq!(site.value("k"), Some(format!("{new}!")));
        }
        assert_names(site.run("promote"), &["now its home"]);
        assert_eq!(site.report("b")["home"], "here");
    }
}

#[test]
fn rules_and_truncation_hold_from_the_same_stamp_everywhere() {
    let [a, b] = Site::linked("mesh");
    assert_names(block_on(b.client.admin().modify_table(schema("t"))).unwrap_err(), &["changed at its home"]);
    b.write(Put::new("large").column(
        "g",
        "q",
        std::iter::repeat_with(|| fastrand::u8(..)).take(5 << 20).collect::<Vec<_>>(),
    ));
    let has_large_file = |site: &Site| {
        let replicas = std::fs::read_dir(site.rig.node.data_dir().join("shards")).unwrap().flatten();
        let mut files = replicas.flat_map(|replica| std::fs::read_dir(replica.path()).unwrap().flatten());
        files.any(|file| file.metadata().is_ok_and(|file| file.len() > 5 << 20))
    };
    eventually("the row is on disk", || has_large_file(&a));
    set_cut(&[&a, &b], true);
    b.write(put("before", "gone"));
    std::thread::sleep(Duration::from_millis(50));
    block_on(a.client.admin().disable_table("t")).unwrap();
    assert_names(block_on(a.client.admin().delete_table("t")).unwrap_err(), &["link remove"]);
    block_on(a.client.admin().truncate_table("t", false)).unwrap();
    let mut one_version = schema("t");
    one_version.families[0] = seiwal_client::FamilySchema::new("f");
    block_on(a.client.admin().modify_table(one_version)).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    (1..=3).for_each(|version| drop(b.write(put("after", "kept").at(version))));
    assert_eq!(b.rows().iter().map(|row| row.cells.len()).collect::<Vec<_>>(), [3, 1, 1]);
    set_cut(&[&a, &b], false);
    eventually("the peer has the new rules", || b.rows().len() == 1 && b.rows()[0].cells.len() == 1);
    assert_eq!(converge(&[&a, &b])[0].key, "after");
    eventually("the truncated rows have left the disks", || !has_large_file(&a) && !has_large_file(&b));
}

#[test]
fn a_composite_connection_writes_once_and_reads_its_own_writes() {
    let [mut a, b] = Site::linked("mesh");
    let both = block_on(Client::builder().cluster(&a.address()).cluster(&b.address()).race(true).connect())
        .unwrap()
        .table("t");
    for number in 1..=50 {
        block_on(both.increment(add("n", 1))).unwrap();
        assert_eq!(block_on(both.get(Get::new("n"))).unwrap().unwrap().counter("f", "n"), Some(number));
    }
    converge(&[&a, &b]);
    a.rig.node.kill().unwrap();
    b.await_state("b", "down");
    assert_eq!(block_on(both.increment(add("n", 1))).unwrap().row.counter("f", "n"), Some(51));
}

#[test]
fn the_demo_converges() {
    let story = seiwal_testkit::run(&mut crate::support::seiwal(&["demo"])).unwrap();
    assert_names(story, &["east: lamp=red  visits=15", "out of reach", "west: lamp=green  vase=glass  visits=22"]);
}
