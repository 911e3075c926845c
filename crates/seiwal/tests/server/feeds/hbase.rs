//! Feeds to HBase.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use seiwal_client::{Append, Client, Delete, FamilySchema, Get, Mutation, Put, Table, TableSchema};
use seiwal_testkit::{Dialogue, HBase, HBaseOptions, Seiwal, run};

use super::{Source, any_write, put, rows, schema};
use crate::support::requests::key;
use crate::support::{
    BINARY, Backend, Commands, HANG, Rig, assert_names, assert_no_panic, block_on, eventually, java, seiwal,
    shared_hbase,
};

fn client_of(hbase: &HBase) -> Client {
    block_on(Client::connect(&hbase.servers())).unwrap().with_timeout(HANG)
}

#[track_caller]
fn assert_same(source: &Source, feed: &str, copy: &Table) {
    source.wait(feed);
    let (here, there) = (rows(&source.table), rows(copy));
    assert_eq!(here.iter().zip(&there).find(|(here, there)| here != there), None);
    assert_eq!(here.len(), there.len());
}

#[test]
fn versions_markers_and_ttls_arrive_through_kills_of_the_node() {
    let (mut rig, hbase) = (Rig::start(Backend::Embedded), client_of(shared_hbase()));
    let (source, copy) = (Source::create(rig.node.rpc_address()), hbase.table("fed:copy"));
    source.write([1, 2].map(|time| put("older", "a", "1").at(time)));
    source.write([Delete::new("marked").up_to(9), Delete::new("older").version("f", "a", None)]);
    source.under_writes(|more| {
        more();
        source.add("old", "hbase", &format!("{}/fed:copy", shared_hbase().rpc_address()));
        for _ in 0..2 {
            more();
            rig.crash();
        }
        more();
    });
    // Each batch falls into one millisecond or two.
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        source.write((0..30).map(|_| {
            let (row, qualifier) = (format!("tie{}", rng.u8(..20)), [rng.u8(..2)]);
            match rng.u8(..8) {
                0 => Mutation::from(Delete::new(&row)).and(Put::new(&row).column("f", qualifier, "again")),
                1 => Delete::new(row).version("f", qualifier, None).into(),
                2 => Delete::new(row).column("f", qualifier).into(),
                3 => Append::new(row).column("f", qualifier, "+").into(),
                _ => Put::new(row).column("f", qualifier, rng.u8(..).to_string()).into(),
            }
        }));
    }
    assert_same(&source, "old", &copy);

    block_on(copy.put(put("marked", "a", "1").at(5))).unwrap();
    assert_eq!(block_on(copy.get(Get::new("marked"))).unwrap(), None);
    source.write([put("brief", "a", "1").ttl(Duration::from_secs(5))]);
    source.wait("old");
    assert!(block_on(copy.get(Get::new("brief"))).unwrap().is_some());
    block_on(source.client.admin().modify_table(schema("t").family(FamilySchema::new("h")))).unwrap();
    source.write([Put::new("new").column("h", "a", "1")]);
    source.wait("old");
    assert_names(source.run("feed rejects old"), &["row 'new': ", "family h"]);
    eventually("the cell expires", || block_on(copy.get(Get::new("brief"))).unwrap().is_none());
}

#[test]
fn nothing_loops_when_hbase_replicates_back() {
    let (rig, hbase, name) = (Rig::start(Backend::Embedded), client_of(shared_hbase()), "both_ways");
    let (source, from) = (Source::at(rig.node.rpc_address()), shared_hbase().rpc_address().to_string());
    block_on(hbase.admin().create_table(TableSchema::new(name).family(FamilySchema::new("f")))).unwrap();
    let migrate =
        |more: &str| run(seiwal(&["migrate", name, "--from", &from, "--connect", &source.address]).arg(more)).unwrap();
    migrate(&format!("--follow={}", rig.node.quorum()));
    source.run(&format!("feed add back --table={name} --sink=hbase --to={from}"));
    let mut watcher = source.watch(name);

    // HBase replicates in order, so an echo would come before its next write.
    for round in 0..3 {
        for (client, row) in [(&source.client, format!("here{round}")), (&hbase, format!("there{round}"))] {
            block_on(client.table(name).put(put(&row, "a", "1"))).unwrap();
            assert_names(watcher.hear().unwrap(), &[&row]);
            source.wait("back");
        }
    }
    assert_eq!((rows(&hbase.table(name)).len(), rows(&hbase.table(name))), (6, rows(&source.client.table(name))));
    assert_names(migrate("--finish"), &[" 0 different"]);
}

/// It notices a dead server within seconds.
fn quick_hbase(region_servers: usize) -> HBase {
    let settings = ["zookeeper.session.timeout=8000", "hbase.lease.recovery.first.pause=500"].map(str::to_owned).into();
    HBase::start(HBaseOptions { settings, region_servers, heap: "512m".to_owned(), ..HBaseOptions::default() }).unwrap()
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn no_row_differs_after_a_region_server_is_killed_with_its_wal_or_without() {
    let (mut hbase, mut rig) = (quick_hbase(2), Rig::start(Backend::Embedded));
    let (source, client) = (Source::create(rig.node.rpc_address()), client_of(&hbase));
    let feeds = [("logged", ""), ("flushed", " --skip-wal=3s"), ("unflushed", " --skip-wal=1h")];
    for (name, flag) in feeds {
        block_on(client.admin().create_split_table(schema(name), [50, 100, 150, 200, 250].map(key))).unwrap();
        source.add(name, "hbase", &format!("{}/{name}{flag}", hbase.servers()));
    }
    let (regions, unflushed) = (block_on(client.table("unflushed").raw_regions()).unwrap(), client.table("unflushed"));
    let victim = regions[0].1.clone();
    let spared = regions.iter().find(|(_, server)| *server != victim).unwrap().0.start.clone();
    // HBase's copy of a cell is changed behind the feed's back, so a replay would show.
    let witness = |value| Put::new([&spared[..], b"-witness"].concat()).column("f", "a", value).at(1);
    source.under_writes(|more| {
        more();
        rig.crash();
        more();
        source.write([witness("fed")]);
        source.wait("unflushed");
        block_on(unflushed.put(witness("changed"))).unwrap();
        (0..5).for_each(|_| more());
        hbase.kill_region_server(victim.rsplit(':').next().unwrap().parse().unwrap()).unwrap();
        eventually("its regions have moved", || {
            block_on(unflushed.raw_regions()).is_ok_and(|regions| regions.iter().all(|(_, server)| *server != victim))
        });
        feeds.iter().for_each(|(name, _)| source.wait(name));
        (0..5).for_each(|_| more());
    });
    source.wait("unflushed");
    let found = block_on(unflushed.get(Get::new([&spared[..], b"-witness"].concat()))).unwrap().unwrap();
    assert_eq!(found.value("f", "a").unwrap(), "changed");
    block_on(unflushed.put(witness("fed"))).unwrap();
    feeds.iter().for_each(|(name, _)| assert_same(&source, name, &client.table(name)));
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn behind_a_gateway_either_of_two_hbase_clusters_can_die() {
    let (mut clusters, rig) = ([(); 2].map(|()| quick_hbase(1)), Rig::start(Backend::shared_kafka()));
    let source = Source::at(rig.node.rpc_address());
    block_on(source.client.admin().create_table(schema("t").set("seiwal.logged", true))).unwrap();
    let mut flags = vec!["--writes=logged".to_owned()];
    for (name, hbase) in ["east", "west"].iter().zip(&clusters) {
        source.add(name, "hbase", &hbase.servers());
        flags.push(format!("--read-from={}", hbase.servers()));
    }
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let gateway = Seiwal::gateway(BINARY, std::slice::from_ref(&source.address), &flags).unwrap();
    let mut operator = Dialogue::start(java().command("Operator").arg(gateway.quorum())).unwrap();
    assert_eq!(operator.ask("put fixed f:q=1").unwrap(), "done");
    ["east", "west"].iter().for_each(|name| source.wait(name));

    let (is_over, front) = (AtomicBool::new(false), Source::at(gateway.rpc_address()));
    let calls = thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let (mut rng, table) =
                (fastrand::Rng::with_seed(3), front.client.with_timeout(Duration::from_secs(10)).table("t"));
            (1..).find(|_| {
                let write = std::iter::repeat_with(|| any_write(&mut rng)).find(|write| !write.depends_on_row());
                block_on(table.write(write.unwrap())).unwrap();
                assert!(block_on(table.get(Get::new("fixed"))).unwrap().is_some());
                thread::sleep(Duration::from_millis(10));
                is_over.load(Ordering::Relaxed)
            })
        });
        let faults = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for (at, (dead, other)) in [("east", "west"), ("west", "east")].into_iter().enumerate() {
                clusters[at].kill().unwrap();
                assert_eq!(operator.ask(&format!("put {dead} f:q=2")).unwrap(), "done");
                source.wait(other);
                assert_eq!(operator.ask(&format!("get {dead}")).unwrap(), "f:q=2");
                assert_names(operator.ask("scan").unwrap(), &[dead, "fixed"]);
                clusters[at].restart().unwrap();
                source.wait(dead);
            }
        }));
        is_over.store(true, Ordering::Relaxed);
        faults.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        caller.join().unwrap()
    });
    println!("{} writes and as many gets, of which none failed", calls.unwrap());
    ["east", "west"]
        .iter()
        .zip(&clusters)
        .for_each(|(name, hbase)| assert_same(&source, name, &client_of(hbase).table("t")));
    assert_no_panic(&gateway);
}
