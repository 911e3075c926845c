//! Feeds, each to the real thing, read back by that thing's own reader.

mod commands;
mod hbase;
mod lake;
mod solr;
mod topics;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use seiwal_client::{
    Client, Delete, FamilySchema, Increment, Mutation, Put, Row, Scan, Select, Table, TableSchema, Token,
};
use seiwal_testkit::Dialogue;
use serde_json::Value;

use crate::support::requests::key;
use crate::support::{BINARY, Commands, HANG, assert_names, block_on, eventually};

/// By row, and then by `FAMILY:QUALIFIER`.
type Contents = BTreeMap<String, BTreeMap<String, Vec<u8>>>;

/// A cluster with the table `t`.
struct Source {
    /// The node that commands go to.
    address: String,
    client: Client,
    table: Table,
}

fn schema(name: &str) -> TableSchema {
    TableSchema::new(name).family(FamilySchema::new("f").set("VERSIONS", 3)).family(FamilySchema::new("g"))
}

fn put(row: &str, qualifier: &str, value: &str) -> Put {
    Put::new(row).column("f", qualifier, value)
}

fn any_write(rng: &mut fastrand::Rng) -> Mutation {
    let (row, qualifier) = (key(rng.usize(..300)), ["a", "b", "c"][rng.usize(..3)]);
    match rng.u8(..12) {
        0 => Delete::new(row).into(),
        1 => Delete::new(row).column("f", qualifier).into(),
        2 => Delete::new(row).family("g").into(),
        3 => Increment::new(row).column("g", "n", 1).into(),
        _ => put(&row, qualifier, &rng.u32(..).to_string()).column("g", qualifier, "x").into(),
    }
}

/// With every version.
fn rows(table: &Table) -> Vec<Row> {
    block_on(table.scan(Scan::new().select(Select::new().versions(100))).try_collect()).unwrap()
}

impl Commands for Source {
    fn address(&self) -> String {
        self.address.clone()
    }
}

impl Source {
    /// `servers` are separated by commas.
    fn at(servers: impl ToString) -> Self {
        let client = block_on(Client::connect(&servers.to_string())).unwrap().with_timeout(HANG);
        Self { address: servers.to_string().split(',').next().unwrap().to_owned(), table: client.table("t"), client }
    }

    fn create(servers: impl ToString) -> Self {
        let source = Self::at(servers);
        block_on(source.client.admin().create_split_table(schema("t"), [key(100), key(200)])).unwrap();
        source
    }

    /// Returns once it is watching.
    fn watch(&self, table: &str) -> Dialogue {
        let script = r#"exec "$0" watch "$1" --connect "$2" 2>&1"#;
        let mut watcher =
            Dialogue::start(Command::new("sh").args(["-c", script, BINARY, table, &self.address])).unwrap();
        assert_names(watcher.hear().unwrap(), &[&format!("Watching {table}")]);
        watcher
    }

    #[track_caller]
    fn add(&self, name: &str, sink: &str, rest: &str) -> String {
        self.run(&format!("feed add {name} --table=t --sink={sink} --to {rest}"))
    }

    #[track_caller]
    fn wait(&self, name: &str) {
        block_on(self.client.admin().await_feed(name, &Token::default())).unwrap();
    }

    /// What `status` says of a feed.
    fn report(&self, name: &str) -> Value {
        let status: Value = serde_json::from_str(&self.run("status --json")).unwrap();
        status["feeds"].as_array().unwrap().iter().find(|feed| feed["name"] == name).cloned().unwrap_or_default()
    }

    #[track_caller]
    fn write(&self, writes: impl IntoIterator<Item = impl Into<Mutation>>) {
        block_on(self.table.write_many(writes)).into_iter().for_each(|result| drop(result.unwrap()));
    }

    fn contents(&self) -> Contents {
        let newest = |row: Row| {
            let cells = row.cells.iter().rev().map(|cell| {
                (format!("{}:{}", cell.family.escape_ascii(), cell.qualifier.escape_ascii()), cell.value.to_vec())
            });
            (row.key.escape_ascii().to_string(), cells.collect())
        };
        rows(&self.table).into_iter().map(newest).collect()
    }

    /// Writes at random while `faults` runs, and returns how many changes that made. `faults` gets a function that returns once
    /// there have been some more.
    fn under_writes(&self, faults: impl FnOnce(&dyn Fn())) -> usize {
        let (count, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut rng = fastrand::Rng::with_seed(9);
                while !is_over.load(Ordering::Relaxed) {
                    self.write((0..10).map(|_| any_write(&mut rng)));
                    count.fetch_add(10, Ordering::Relaxed);
                    thread::sleep(Duration::from_millis(10));
                }
            });
            let more = || {
                let goal = count.load(Ordering::Relaxed) + 400;
                eventually("there are more writes", || count.load(Ordering::Relaxed) >= goal);
            };
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| faults(&more)));
            is_over.store(true, Ordering::Relaxed);
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
        count.into_inner()
    }
}
