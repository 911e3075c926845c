//! One connection to two clusters.

use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use seiwal_client::{
    Append, Client, Condition, Delete, Error, Get, Increment, Mutation, Put, ReadLevel, Row, Scan, Select,
};

use super::cases::create;
use crate::support::{Backend, Rig, assert_names, block_on};

async fn connect(first: &str, second: &str) -> Client {
    Client::builder().cluster(first).cluster(second).connect().await.unwrap()
}

/// `name` is that of a new table.
pub(super) async fn both_end_up_with_the_same_cells(first: &str, second: &str, name: &str) {
    let table = create(&connect(first, second).await, name, &["m"]).await;
    let put = |row: &str, value: &str| Mutation::from(Put::new(row).column("f", "q", value));
    for round in 0..50 {
        table.delete(Delete::new("again")).await.unwrap();
        table.write(put("again", &round.to_string())).await.unwrap();
        assert!(table.get(Get::new("again")).await.unwrap().is_some(), "a delete hid the put that followed it");
    }
    for _ in 0..20 {
        table.delete(Delete::new("n")).await.unwrap();
        table.increment(Increment::new("n").column("g", "n", 1)).await.unwrap();
        assert!(table.get(Get::new("n")).await.unwrap().is_some(), "a delete hid the increment that followed it");
    }
    table.delete(Delete::new("n")).await.unwrap();
    try_join_all((0..50).map(|number| table.write(put("raced", &number.to_string())))).await.unwrap();
    try_join_all((0..50).map(|_| table.increment(Increment::new("n").column("g", "n", 1)))).await.unwrap();
    try_join_all(["a", "b", "c"].map(|letter| table.append(Append::new("text").column("g", "t", letter))))
        .await
        .unwrap();
    table.write(put("v", "1")).await.unwrap();
    let versions = [
        put("v", "2"),
        Delete::new("v").version("f", "q", None).into(),
        Delete::new("none").version("f", "q", None).into(),
    ];
    assert!(table.write_many(versions).await.iter().all(Result::is_ok));
    for _ in 0..10 {
        let take = |holder| table.write(put("lock", holder).only_if(Condition::is_absent("f", "q")));
        let taken = try_join_all(["a", "b", "c"].map(take)).await.unwrap();
        let winners: Vec<_> = ["a", "b", "c"].into_iter().zip(taken).filter(|(_, one)| one.is_applied).collect();
        let [(holder, _)] = winners[..] else { panic!("{winners:?}") };
        let release =
            Mutation::from(Delete::new("lock").column("f", "q")).and(Put::new("lock").column("g", "last", holder));
        assert!(table.write(release.only_if(Condition::equals("f", "q", holder))).await.unwrap().is_applied);
    }

    let mut contents = Vec::new();
    for address in [first, second] {
        let rows =
            Client::connect(address).await.unwrap().table(name).scan(Scan::new().select(Select::new().versions(3)));
        contents.push(rows.try_collect::<Vec<Row>>().await.unwrap());
    }
    assert_eq!(contents[0], contents[1]);
    let [again, lock, n, _raced, text, v] = &contents[0][..] else { panic!("{contents:?}") };
    assert_eq!(
        (again.cells.len(), again.value("f", "q").unwrap(), v.value("f", "q").unwrap()),
        (1, &"49".into(), &"1".into())
    );
    assert_eq!((lock.cells.len(), n.counter("g", "n"), text.value("g", "t").unwrap().len()), (1, Some(50), 3));
}

#[test]
fn reads_pass_a_cluster_that_is_away_and_a_write_names_who_has_it() {
    let mut rigs = [(); 2].map(|()| Rig::start(Backend::Embedded));
    let addresses = rigs.each_ref().map(|rig| rig.node.rpc_address().to_string());
    let [first, second] = &addresses;
    block_on(both_end_up_with_the_same_cells(first, second, "t"));
    assert_names(
        block_on(Client::builder().cluster(first).cluster(first).connect()).map(drop).unwrap_err(),
        &["given twice"],
    );

    let client = block_on(connect(first, second));
    let token = block_on(client.table("t").put(Put::new("new").column("f", "q", "x"))).unwrap();
    let assert_readable = |client: &Client| {
        for level in [ReadLevel::Strong, ReadLevel::Any, ReadLevel::After(token.clone())] {
            let table = client.table("t").with_read_level(level);
            assert!(block_on(table.get_many(["again", "new"].map(Get::new))).unwrap().iter().all(Option::is_some));
            assert_eq!(
                block_on(table.scan(Scan::new().after("lock").before("o")).try_collect::<Vec<_>>()).unwrap().len(),
                2
            );
        }
    };
    let racing = block_on(Client::builder().cluster(first).cluster(second).race(true).connect()).unwrap();
    for away in &mut rigs {
        away.node.set_frozen(true).unwrap();
        [&client, &racing].into_iter().for_each(assert_readable);
        away.node.set_frozen(false).unwrap();
    }

    rigs[1].node.kill().unwrap();
    assert_readable(&block_on(connect(first, second)));
    let hasty = client.with_timeout(Duration::from_secs(2)).table("t");
    for write in [Mutation::from(Put::new("z").column("f", "q", "x")), Increment::new("n").column("g", "n", 1).into()] {
        let Err(Error::Partial { have, failed, .. }) = block_on(hasty.write(write)) else {
            panic!("it is not partial")
        };
        assert_eq!((have, &failed), (vec![first.clone()], second));
    }
    rigs[1].node.start().unwrap();
    // The copy of a later result mends the counter.
    block_on(client.table("t").increment(Increment::new("n").column("g", "n", 1))).unwrap();
    rigs[0].node.kill().unwrap();
    assert_eq!(block_on(client.table("t").get(Get::new("n"))).unwrap().unwrap().counter("g", "n"), Some(52));
}
