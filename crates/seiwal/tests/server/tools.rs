//! HBase's own tools.

use futures_util::TryStreamExt;
use seiwal_client::{Client, Delete, FamilySchema, Put, Row, Scan, Select, TableSchema};
use seiwal_testkit::{Tools, Tuning, tail};

use crate::support::{Backend, Rig, assert_names, block_on};

struct Bench {
    tools: Tools,
    client: Client,
    _rig: Rig,
}

impl Bench {
    fn start() -> Self {
        let rig = Rig::start(Backend::Embedded);
        let client = block_on(Client::connect(&rig.node.rpc_address().to_string())).unwrap();
        Self { tools: Tools::new(&rig.node.quorum(), Tuning::FastStart).unwrap(), client, _rig: rig }
    }

    /// Returns all that it prints.
    fn run(&self, class: &str, args: &str) -> String {
        let output = self.tools.command(class).unwrap().args(args.split(' ')).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{class}: {}", tail(&text));
        text
    }

    /// Every version, as it was before the timestamp `end`.
    fn rows(&self, table: &str, end: i64) -> Vec<Row> {
        let scan = Scan::new().select(Select::new().versions(u32::MAX).times(0..end));
        block_on(self.client.table(table).scan(scan).try_collect()).unwrap()
    }
}

#[test]
fn performance_evaluation_and_load_test_tool_write_and_read() {
    let bench = Bench::start();
    bench.run("PerformanceEvaluation", "--nomapred --rows=1000 --presplit=3 --compress=GZ sequentialWrite 2");
    assert_eq!(bench.rows("TestTable", i64::MAX).len(), 2000);
    // With other settings it would make the table anew.
    let report = bench.run("PerformanceEvaluation", "--nomapred --rows=100 --presplit=3 randomRead 2");
    assert_names(report, &["RandomReadTest duration"]);

    // It checks all that it reads, after updates with every kind of mutation.
    let report = bench
        .run("util.LoadTestTool", "-num_keys 300 -write 3:100:2 -update 50:2 -read 100:2 -num_regions_per_server 3");
    assert_names(report, &["Failed to write keys: 0", "Failed to update keys: 0"]);
    assert_eq!(bench.rows("cluster_test", i64::MAX).len(), 300);
}

#[test]
fn mapreduce_counts_copies_exports_and_imports() {
    let bench = Bench::start();
    for name in ["t", "copied", "imported"] {
        let family = FamilySchema::new("f").set("VERSIONS", 3).set("KEEP_DELETED_CELLS", "TRUE");
        block_on(bench.client.admin().create_split_table(TableSchema::new(name).family(family), ["3", "6"])).unwrap();
    }
    let table = bench.client.table("t");
    let puts =
        (0..600).map(|number| Put::new((number / 2).to_string()).column("f", "q", number.to_string()).at(number % 2));
    assert!(block_on(table.write_many(puts)).iter().all(Result::is_ok));
    let deletes = (0..50).map(|number| Delete::new(number.to_string()).up_to(5));
    assert!(block_on(table.write_many(deletes)).iter().all(Result::is_ok));

    assert_names(bench.run("mapreduce.RowCounter", "t"), &["ROWS=250"]);
    bench.run("mapreduce.CopyTable", "--all.cells --versions=3 --new.name=copied t");
    bench.run("mapreduce.Export", "-Dhbase.mapreduce.include.deleted.rows=true t exported 3");
    bench.run("mapreduce.Import", "imported exported");
    for (end, count) in [(i64::MAX, 250), (5, 300)] {
        let rows = bench.rows("t", end);
        assert_eq!(rows.len(), count);
        assert!(bench.rows("copied", end) == rows && bench.rows("imported", end) == rows);
    }
}
