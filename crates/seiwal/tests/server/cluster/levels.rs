//! Reads that any replica may serve.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use seiwal_client::{Client, Get, Put, ReadLevel, Scan, Table, Token};
use seiwal_testkit::Usage;
use seiwal_wire::frame::Payload;
use seiwal_wire::level::{Freshness, Level};
use seiwal_wire::pb;

use super::{Backend, Cluster};
use crate::support::requests::{bytes, noise, value};
use crate::support::{self, assert_names, block_on, eventually};

/// Asks one node, whatever it holds. `None` if it cannot answer just now.
fn read_at(table: &mut support::Table, row: &str, freshness: &Freshness) -> Option<u64> {
    let mut get = pb::Get { row: bytes(row), ..Default::default() };
    freshness.write(&mut get.consistency, &mut get.attributes);
    let call = pb::GetCall { region: table.region_of(row.as_bytes()), get };
    table.connection.send("Get", &Payload::of(&call));
    match table.connection.receive()?.1 {
        Ok(reply) => {
            Some(str::from_utf8(value(&reply.decode::<pb::GetReply>().unwrap().row.unwrap())).unwrap().parse().unwrap())
        }
        Err(error) if error.class.is_retried() => None,
        Err(error) => panic!("{error}"),
    }
}

fn no_replica_misses_a_write_through_failovers_and_splits(backend: Backend, attributes: &[(&str, &str)]) {
    let mut cluster = Cluster::start_on(backend, 3, &[]);
    cluster.create(&[], &[attributes, &[("REPLICAS", "3")]].concat());
    let (table, mut operator) = (cluster.client().table("t"), cluster.operator());
    let addresses: Vec<_> = cluster.iter().map(|node| node.rpc_address()).collect();
    // The node that is about to be killed is left alone, since a lost connection is no answer.
    let (spared, is_over) = (std::sync::RwLock::new(None), AtomicBool::new(false));
    let answers = [(); 3].map(|()| AtomicUsize::new(0));
    let check = |number: u64| {
        let row = ["a", "k", "z"][number as usize % 3];
        let token = block_on(table.put(Put::new(row).column("f", "q", number.to_string()))).unwrap();
        let after = prost::Message::decode(&hex::decode(token.to_string()).unwrap()[..]).unwrap();
        let freshness = match number % 4 {
            0 => Freshness { level: Level::Bounded(Duration::ZERO), ..Freshness::default() },
            _ => Freshness { level: Level::Any, after },
        };
        let spared = spared.read().unwrap();
        for node in (0..3).map(|node| (node + number as usize) % 3).filter(|&node| *spared != Some(node)) {
            if let Some(found) = read_at(&mut support::Table::open(addresses[node], "t"), row, &freshness) {
                assert_eq!(found, number, "node {node} missed the write");
                answers[node].fetch_add(1, Ordering::SeqCst);
            }
        }
    };
    thread::scope(|scope| {
        let checker = scope.spawn(|| (0..).take_while(|_| !is_over.load(Ordering::SeqCst)).for_each(check));
        let await_answers = |nodes: &[usize]| {
            for answers in nodes.iter().map(|&node| &answers[node]) {
                let goal = answers.load(Ordering::SeqCst) + 20;
                eventually("a node answers", || answers.load(Ordering::SeqCst) > goal || checker.is_finished());
            }
        };
        for split in ["f", "p"] {
            await_answers(&[0, 1, 2]);
            let owner = cluster.holders(&cluster.await_rest().unwrap().shards[0])[0];
            *spared.write().unwrap() = Some(owner);
            cluster[owner].kill().unwrap();
            await_answers(&[(owner + 1) % 3, (owner + 2) % 3]);
            cluster[owner].start().unwrap();
            *spared.write().unwrap() = None;
            operator.ask(&format!("split {split}")).unwrap();
        }
        await_answers(&[0, 1, 2]);
        is_over.store(true, Ordering::SeqCst);
    });
}

support::on_both_brokers!(no_replica_misses_a_visible_write, no_replica_misses_a_logged_write);

fn no_replica_misses_a_visible_write(backend: Backend) {
    no_replica_misses_a_write_through_failovers_and_splits(backend, &[]);
}

fn no_replica_misses_a_logged_write(backend: Backend) {
    no_replica_misses_a_write_through_failovers_and_splits(backend, &[("seiwal.logged", "true")]);
}

fn assert_readable(table: &Table) {
    assert!(block_on(table.get(Get::new("a"))).unwrap().is_some());
    assert!(block_on(table.get_many(["a", "z"].map(Get::new))).unwrap().iter().all(Option::is_some));
    assert_eq!(block_on(table.scan(Scan::new()).try_collect::<Vec<_>>()).unwrap().len(), 2);
}

#[test]
fn reads_stay_in_their_site_and_leave_it_while_its_node_is_frozen() {
    let mut cluster = Cluster::start(0, &[]);
    ["--site=east", "--site=west"].iter().for_each(|site| cluster.add(&[site]).unwrap());
    cluster.create(&["m"], &[]);
    let mut token = Token::default();
    for row in ["a", "z"] {
        token.merge(
            &block_on(cluster.client().table("t").put(Put::new(row).column("f", "q", noise(1, 1 << 20)))).unwrap(),
        );
    }
    for (own, site) in ["east", "west"].into_iter().enumerate() {
        let client = block_on(Client::builder().cluster(&cluster.servers()).site(site).connect()).unwrap();
        let table = client.table("t").with_read_level(ReadLevel::After(token.clone()));
        let cpu = || [0, 1].map(|node| Usage::of(cluster[node].pid()).unwrap().cpu_micros);
        let before = cpu();
        (0..100).for_each(|_| assert_readable(&table));
        let used = [own, 1 - own].map(|node| cpu()[node] - before[node]);
        assert!(used[0] > used[1], "{used:?}");

        cluster[own].set_frozen(true).unwrap();
        [&table, &table.with_read_level(ReadLevel::Any)].into_iter().for_each(assert_readable);
        cluster[own].set_frozen(false).and_then(|()| cluster.await_rest()).unwrap();
    }

    let other = Cluster::start(1, &[]);
    other.create(&[], &[]);
    let foreign = other.client().table("t").with_read_level(ReadLevel::After(token));
    assert_names(block_on(foreign.get(Get::new("a"))).unwrap_err(), &["token is from another cluster"]);
    assert_names("0a".parse::<Token>().unwrap_err(), &["not a token"]);
}
