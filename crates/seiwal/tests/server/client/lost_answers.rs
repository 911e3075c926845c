//! The client's writes count once, and its scans miss nothing, while nodes die, freeze and split their shards.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use seiwal_client::{Client, Condition, Error, FamilySchema, Get, Increment, Mutation, Put, Scan, Select, TableSchema};

use crate::cluster::Cluster;
use crate::support::requests::noise;
use crate::support::{Backend, Rig, block_on, eventually};

#[test]
fn no_write_fails_or_applies_twice_through_kills_and_freezes() {
    let mut cluster = Cluster::start(3, &[]);
    let client = block_on(Client::connect(&cluster[0].rpc_address().to_string())).unwrap();
    let schema = TableSchema::new("t").family(FamilySchema::new("f").set("VERSIONS", 100_000));
    block_on(client.admin().create_split_table(schema, ["2", "4"])).unwrap();
    cluster.await_rest().unwrap();
    let (table, rounds, is_over) = (client.table("t"), AtomicUsize::new(0), AtomicBool::new(false));

    let work = async |row: u8| {
        let (row, mut done) = (row.to_string(), 0_i64);
        while !is_over.load(Ordering::SeqCst) {
            let holds = if done == 0 { Vec::new() } else { done.to_string().into_bytes() };
            done += 1;
            assert_eq!(
                table.increment(Increment::new(&row).column("f", "n", 1)).await.unwrap().row.counter("f", "n"),
                Some(done)
            );
            let swap = Mutation::from(Put::new(&row).column("f", "swapped", done.to_string()));
            assert!(table.write(swap.only_if(Condition::equals("f", "swapped", holds))).await.unwrap().is_applied);
            table.put(Put::new(&row).column("f", "put", done.to_string())).await.unwrap();
            rounds.fetch_add(1, Ordering::SeqCst);
        }
        // A put that was applied again would have a second version.
        let versions = table
            .get(Get::new(&row).select(Select::new().column("f", "put").versions(u32::MAX)))
            .await
            .unwrap()
            .unwrap();
        assert!(versions.cells.windows(2).all(|pair| pair[0].value != pair[1].value));
    };
    thread::scope(|scope| {
        let clients = scope.spawn(|| block_on(join_all((0..6).map(work))));
        let await_progress = || {
            let goal = rounds.load(Ordering::SeqCst) + 200;
            eventually("the clients get on", || rounds.load(Ordering::SeqCst) > goal || clients.is_finished());
        };
        for node in 0..3 {
            await_progress();
            cluster[node].kill().unwrap();
            await_progress();
            cluster[node].start().unwrap();
            cluster.await_rest().unwrap();
            cluster[node].set_frozen(true).unwrap();
            thread::sleep(Duration::from_millis(1500));
            cluster[node].set_frozen(false).unwrap();
        }
        is_over.store(true, Ordering::SeqCst);
    });
}

#[test]
fn a_scan_goes_on_after_a_failover_and_a_split() {
    let mut cluster = Cluster::start(2, &[]);
    let client = block_on(Client::connect(&cluster[0].rpc_address().to_string())).unwrap();
    let table = block_on(super::cases::create(&client, "t", &[]));
    let puts = (0..100).map(|row| {
        Put::new(format!("{row:02}")).column("f", "a", noise(row, 70_000)).column("g", "b", noise(row, 70_000))
    });
    assert!(block_on(table.write_many(puts)).iter().all(Result::is_ok));
    let owner = cluster.holders(&cluster.await_rest().unwrap().shards[0])[0];

    let mut rows = table.scan(Scan::new());
    for number in 0..100 {
        match number {
            20 => drop(cluster.operator().ask("split 50").unwrap()),
            60 => cluster.await_rest().and_then(|_| cluster[owner].kill()).unwrap(),
            _ => {}
        }
        let row = block_on(rows.try_next()).unwrap().unwrap();
        assert_eq!((&row.key[..], row.cells.len()), (format!("{number:02}").as_bytes(), 2));
    }
    assert_eq!(block_on(rows.try_next()), Ok(None));
}

#[test]
fn at_its_deadline_a_write_says_whether_it_may_have_taken_effect() {
    let mut rig = Rig::start(Backend::Embedded);
    let client = block_on(Client::connect(&rig.node.rpc_address().to_string())).unwrap();
    let put = || Put::new("r").column("f", "q", "v");
    block_on(async { super::cases::create(&client, "t", &[]).await.put(put()).await }).unwrap();
    let table = client.with_timeout(Duration::from_millis(300)).table("t");

    rig.node.set_frozen(true).unwrap();
    assert!(matches!(block_on(table.put(put())), Err(Error::InDoubt(_))));
    assert!(matches!(block_on(table.get(Get::new("r"))), Err(Error::Unavailable(_))));
    rig.node.kill().unwrap();
    assert!(matches!(block_on(table.put(put())), Err(Error::Unavailable(_))));
    assert!(matches!(block_on(Client::connect(&rig.node.rpc_address().to_string())), Err(Error::Unavailable(_))));
}
