//! Tables placed in sites, on a log that is stretched 2+2+1 over loopback. `cargo xtask sites` adds delay, cuts and load.

use std::path::Path;
use std::process::Command;

use seiwal_client::{Client, FamilySchema, TableSchema};
use seiwal_testkit::{Broker, Geo, GeoOptions, ShardStatus, Status, Tuning, run};

use crate::support::requests::{delete_row, key};
use crate::support::{
    BINARY, Backend, Rig, Stranger, Table, assert_names, assert_no_panic, block_on, eventually, failure_of, seiwal,
};

const A: usize = 0;
const B: usize = 1;

struct Sites(Geo);

impl Sites {
    fn start(broker: Broker) -> Self {
        let mut geo =
            Geo::start(GeoOptions { broker, data_sites: 2, has_link: false, tuning: Tuning::FastStart }).unwrap();
        geo.serve(Path::new(BINARY), 1, &["--flush-after=1s".to_owned()]).unwrap();
        Self(geo)
    }

    fn command(&self, site: usize, words: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(words).args(["--connect", &self.0.servers(site)]);
        command
    }

    fn shell(&self, line: &str) -> Command {
        let script = self.0.dir().join("script");
        std::fs::write(&script, line).unwrap();
        self.command(A, &["shell", script.to_str().unwrap()])
    }

    fn table(&self, site: usize, name: &str) -> Table {
        Table::open(self.0.nodes[site].1.rpc_address(), name)
    }

    /// Tries each row until it is taken.
    fn fill(&self, site: usize, name: &str, numbers: std::ops::Range<usize>) {
        eventually("the table takes writes", || {
            let mut table = self.table(site, name);
            table.connection.timeout_ms = Some(2000);
            ["!", "~"].iter().all(|row| table.mutate(delete_row(row)).is_ok())
        });
        self.table(site, name).fill(numbers);
    }

    fn status(&self) -> Status {
        serde_json::from_str(&run(&mut self.command(A, &["status", "--json"])).unwrap()).unwrap()
    }

    fn shards(&self, table: &str) -> Vec<ShardStatus> {
        self.status().shards.into_iter().filter(|shard| shard.table == table).collect()
    }

    fn await_protection(&self, table: &str, wanted: &str) {
        eventually(&format!("{table} is {wanted}"), || {
            self.shards(table).iter().all(|shard| shard.protection == wanted)
        });
    }

    /// The sites of a table's replicas, for each shard.
    fn holders(&self, table: &str) -> Vec<String> {
        let site = |address: &str| if address == self.0.servers(A) { 'a' } else { 'b' };
        let sites = |shard: ShardStatus| shard.replicas.iter().map(|replica| site(&replica.node)).collect();
        self.shards(table).into_iter().map(sites).collect()
    }
}

impl Drop for Sites {
    fn drop(&mut self) {
        self.0.nodes.iter().for_each(|(_, node)| assert_no_panic(node));
    }
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn on_kafka() {
    let mut sites = Sites::start(Broker::Kafka);
    tables_go_where_they_ask(&sites);
    a_lowered_in_sync_count_is_put_back(&sites);
    a_lost_site_costs_no_write_and_protection_returns(&mut sites);
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn on_pulsar() {
    let sites = Sites::start(Broker::Pulsar);
    tables_go_where_they_ask(&sites);
    a_table_whose_ledger_has_left_its_site_stops_until_it_is_back(&sites);
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn pulsar_loses_each_site_in_turn() {
    let mut sites = Sites::start(Broker::Pulsar);
    tables_go_where_they_ask(&sites);
    a_lost_site_costs_no_write_and_protection_returns(&mut sites);
}

fn tables_go_where_they_ask(sites: &Sites) {
    let split = format!("SPLITS => ['{}']", key(50));
    for line in [
        format!("create 'manual', 'f', {split}"),
        format!("create 'auto', 'f', {{'seiwal.placement' => 'SYNC: b, a', 'seiwal.degrade' => 'auto', {split}}}"),
        "create_namespace 'west', {'seiwal.placement' => 'local:b'}".to_owned(),
        "create 'west:t', 'f', {'seiwal.read-sites' => 'a'}".to_owned(),
        "create 'east', 'f', {CONFIGURATION => {'seiwal.placement' => 'local:a'}}".to_owned(),
    ] {
        run(&mut sites.shell(&line)).unwrap();
    }
    eventually("all replicas are ready", || sites.status().is_at_rest());
    for (table, placement) in [("manual", "sync:a,b"), ("auto", "sync:a,b"), ("west:t", "local:b"), ("east", "local:a")]
    {
        assert!(sites.shards(table).iter().all(|shard| shard.placement == placement), "{:?}", sites.shards(table));
        assert_names(run(&mut sites.shell(&format!("describe '{table}'"))).unwrap(), &[placement]);
        sites.table(A, table).fill(0..100);
    }
    assert_eq!([sites.holders("east"), sites.holders("west:t")], [["a"], ["ba"]]);
    assert!(sites.holders("auto").iter().all(|sites| sites == "ab" || sites == "ba"));

    for (line, words) in [
        ("create 'x', 'f', {'seiwal.placement' => 'sync:a,z'}", &["z", "broker"][..]),
        ("create 'x', 'f', {'seiwal.placement' => 'local:z'}", &["--site z"]),
        ("create 'x', 'f', {'seiwal.placement' => 'sync:a'}", &["takes local:SITE"]),
        ("create 'x', 'f', {'seiwal.read-sites' => 'a'}", &["is for a local table"]),
        ("create_namespace 'x', {'seiwal.placment' => 'local:a'}", &["no attribute seiwal.placment"]),
        ("alter 'east', {'seiwal.placement' => 'sync:a,b'}", &["chosen when the table is created"]),
    ] {
        assert_names(failure_of(&mut sites.shell(line)), words);
    }
    assert_names(failure_of(&mut sites.command(A, &["site", "degrade", "z"])), &["nothing needs degrading"]);
    assert_names(
        run(&mut sites.command(B, &["doctor"])).unwrap(),
        &[
            "all 7 have safe settings",
            "the brokers' settings are as advised",
            "keeps 3 of 5 votes",
            "manual (placement sync:a,b): nothing lost, and writes resume after `seiwal site degrade b`",
            "auto (placement sync:a,b): nothing lost, and writes resume unaided",
            "east (placement local:a): gone until the site returns",
            "east (placement local:a): nothing lost, and writes go on",
            "no --checkpoints",
        ],
    );
}

fn a_lowered_in_sync_count_is_put_back(sites: &Sites) {
    let brokers = sites.0.url().replace("kafka://", "");
    let (stranger, topic) = (Stranger::new(&brokers), format!("seiwal-shard-{}", sites.shards("manual")[0].partition));
    let safe = [("retention.ms", "-1"), ("message.timestamp.type", "LogAppendTime"), ("min.insync.replicas", "2")];
    stranger.configure(&topic, &safe);
    let mended = format!("set min.insync.replicas of topic {topic} to 3");
    eventually("the setting is put back", || sites.0.nodes.iter().any(|(_, node)| node.log().contains(&mended)));
}

fn a_table_whose_ledger_has_left_its_site_stops_until_it_is_back(sites: &Sites) {
    let (pulsar, partition) = (sites.0.pulsar().unwrap(), sites.shards("east").remove(0).partition);
    let send_to = |group: &str| {
        let affinity = format!(r#"{{"bookkeeperAffinityGroupPrimary":"{group}"}}"#);
        pulsar.admin("POST", "namespaces/public/seiwal:local:a/persistence/bookieAffinity", &affinity).unwrap();
        pulsar.admin("PUT", &format!("persistent/public/seiwal:local:a/seiwal-shard-{partition}/unload"), "").unwrap();
    };
    send_to("b");
    assert_names(failure_of(&mut sites.command(A, &["doctor"])), &["has faults"]);
    sites.await_protection("east", "unknown");
    assert_names(sites.table(A, "east").mutate(delete_row("!")).unwrap_err(), &["is not local:a", "in site b"]);
    send_to("a");
    sites.await_protection("east", "one site");
}

fn a_lost_site_costs_no_write_and_protection_returns(sites: &mut Sites) {
    sites.0.kill(B).unwrap();
    sites.fill(A, "east", 100..110);
    sites.fill(A, "auto", 100..200);
    sites.table(A, "auto").assert_holds(0..200);
    assert!(!sites.table(A, "west:t").get_timeline(&key(7)).unwrap().cells.is_empty());
    let mut manual = sites.table(A, "manual");
    manual.connection.timeout_ms = Some(2000);
    assert!(manual.mutate(delete_row("!")).is_err(), "it was acknowledged by one site");
    assert_eq!(sites.status().lost_site.as_deref(), Some("b"));
    assert_names(failure_of(&mut sites.shell("create 'x', 'f'")), &["site b is lost"]);

    run(&mut sites.command(A, &["site", "degrade", "b"])).unwrap();
    sites.fill(A, "manual", 100..200);
    sites.table(A, "manual").assert_holds(0..200);
    sites.await_protection("manual", "degraded");

    sites.0.revive(B).unwrap();
    ["manual", "auto"].iter().for_each(|table| sites.await_protection(table, "two sites"));
    sites.fill(B, "west:t", 100..110);

    // What was written without site b must now be there too. Its node cannot start unless it degrades the catalog.
    sites.0.nodes[B].1.kill().unwrap();
    sites.0.kill(A).unwrap();
    let node = &mut sites.0.nodes[B].1;
    (0..5).fold(node.start(), |started, _| started.or_else(|_| node.start())).unwrap();
    run(&mut sites.command(B, &["site", "degrade", "a"])).unwrap();
    for table in ["manual", "auto"] {
        sites.fill(B, table, 200..210);
        sites.table(B, table).assert_holds(0..210);
    }
}

#[test]
fn a_log_that_is_not_stretched_takes_no_table_that_asks_for_that() {
    for (backend, words) in [(Backend::Embedded, "needs Kafka or Pulsar"), (Backend::shared_kafka(), "broker.rack")] {
        let rig = Rig::start_with(backend, &["--site=a"]);
        let admin = block_on(Client::connect(&rig.node.rpc_address().to_string())).unwrap().admin();
        for placement in ["sync:a,b", "local:a"] {
            let schema = TableSchema::new("t").family(FamilySchema::new("f")).set("seiwal.placement", placement);
            assert_names(block_on(admin.create_table(schema)).unwrap_err(), &[words]);
        }
        let findings = run(&mut seiwal(&["doctor", "--connect", &rig.node.rpc_address().to_string()])).unwrap();
        assert_names(findings, &["all 1 have safe settings"]);
    }
}
