//! Linked clusters, as processes. Each is reached by the others through a proxy, at which it can be cut off.

mod commands;
mod failover;
mod field_cases;
mod mesh;

use futures_util::TryStreamExt;
use seiwal_client::{
    Client, FamilySchema, Get, Increment, Mutation, Outcome, Put, Row, Scan, Select, Table, TableSchema,
};
use serde_json::Value;

use crate::support::{Backend, Commands, Proxy, Rig, block_on, eventually};

struct Site {
    rig: Rig,
    proxy: Proxy,
    client: Client,
    /// The table `t`.
    table: Table,
}

fn schema(name: &str) -> TableSchema {
    TableSchema::new(name).family(FamilySchema::new("f").set("VERSIONS", 3)).family(FamilySchema::new("g"))
}

fn put(row: &str, value: &str) -> Put {
    Put::new(row).column("f", "q", value)
}

fn add(row: &str, amount: i64) -> Increment {
    Increment::new(row).column("f", "n", amount)
}

impl Commands for Site {
    fn address(&self) -> String {
        self.rig.node.rpc_address().to_string()
    }
}

impl Site {
    fn start(backend: Backend) -> Self {
        let rig = Rig::start_with(backend, &["--flush-after=1s"]);
        let client = block_on(Client::connect(&rig.node.rpc_address().to_string())).unwrap();
        Self { proxy: Proxy::to(rig.node.rpc_address()), table: client.table("t"), client, rig }
    }

    /// Embedded ones, of which the first has the table `t` and links it to the others as `b`, `c` and so on.
    fn linked<const N: usize>(mode: &str) -> [Self; N] {
        let sites = [(); N].map(|()| Self::start(Backend::Embedded));
        block_on(sites[0].client.admin().create_table(schema("t"))).unwrap();
        for (name, other) in ('b'..).zip(&sites[1..]) {
            sites[0].link(&name.to_string(), other, mode, "--table=t");
        }
        sites
    }

    fn link_line(&self, name: &str, other: &Self, mode: &str, what: &str) -> String {
        format!("link add {name} --peer={} --here={} --mode={mode} {what}", other.proxy.address, self.proxy.address)
    }

    fn link(&self, name: &str, other: &Self, mode: &str, what: &str) -> String {
        self.run(&self.link_line(name, other, mode, what))
    }

    /// What `link list` says of the table `t` and one link. It is null if there is none.
    fn report(&self, link: &str) -> Value {
        let all: Vec<Value> = serde_json::from_str(&self.run("link list --json")).unwrap();
        all.into_iter().find(|one| one["link"] == link && one["table"] == "t").unwrap_or_default()
    }

    #[track_caller]
    fn await_state(&self, link: &str, state: &str) {
        eventually(&format!("the link {link} is {state}"), || self.report(link)["state"] == state);
    }

    #[track_caller]
    fn write(&self, mutation: impl Into<Mutation>) -> Outcome {
        block_on(self.table.write(mutation)).unwrap()
    }

    fn get(&self, row: &str) -> Option<Row> {
        block_on(self.table.get(Get::new(row))).unwrap()
    }

    fn value(&self, row: &str) -> Option<String> {
        Some(self.get(row)?.value("f", "q")?.escape_ascii().to_string())
    }

    fn count(&self, row: &str) -> Option<i64> {
        self.get(row)?.counter("f", "n")
    }

    /// With all versions.
    fn rows(&self) -> Vec<Row> {
        block_on(self.table.scan(Scan::new().select(Select::new().versions(100))).try_collect()).unwrap()
    }

    fn compact(&self) {
        self.rig.table("t").compact();
    }
}

fn set_cut(sites: &[&Site], is_cut: bool) {
    sites.iter().for_each(|site| site.proxy.set_cut(is_cut));
}

/// Waits until nothing is unsent, and then requires the same rows everywhere.
#[track_caller]
fn converge(sites: &[&Site]) -> Vec<Row> {
    for site in sites {
        eventually("the links have drained", || {
            let all: Vec<Value> = serde_json::from_str(&site.run("link list --json")).unwrap();
            all.iter().all(|one| one["bytes_behind"] == 0 && one["state"] != "seeding")
        });
    }
    let rows = sites[0].rows();
    sites[1..].iter().for_each(|site| assert!(site.rows() == rows, "{:?} is not {rows:?}", site.rows()));
    rows
}
