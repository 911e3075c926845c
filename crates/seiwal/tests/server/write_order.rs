//! A put after a delete, when both have the same timestamp.

use std::thread;

use seiwal_model::record::Body;
use seiwal_model::{Record, Signal};
use seiwal_wire::pb;

use crate::support::requests::{delete_row, put, show, value};
use crate::support::{Backend, Rig, Table};

const WRITERS: usize = 20;
const ROUNDS: usize = 10_000;

/// Runs all rounds on a shard whose time stands still. Each must leave its put in the row.
fn assert_the_put_shows(send: fn(&mut Table, [pb::Mutation; 2])) {
    let mut rig = Rig::start(Backend::Embedded);
    rig.create("t").put("seed", "f:q", "x").unwrap();
    let frozen_ms = freeze_shard_time(&mut rig);
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (mut table, row) = (rig.table("t"), writer.to_string());
            scope.spawn(move || {
                for round in (0..ROUNDS / WRITERS).map(|round| round.to_string()) {
                    send(&mut table, [delete_row(&row), put(&row, "f:q", &round)]);
                    let found = table.get(&row).unwrap();
                    assert_eq!(value(&found), round.as_bytes());
                    // A millisecond has 16,384 stamps, so the last rounds share the next.
                    assert!((frozen_ms..=frozen_ms + 1).contains(&found.cells[0].timestamp()));
                }
            });
        }
    });
    rig.crash();
    let last = format!("/f:q={}", ROUNDS / WRITERS - 1);
    assert_eq!(rig.table("t").rows().iter().filter(|row| row.ends_with(&last)).count(), WRITERS);
}

/// Logs a tick from a day ahead. Shard time never goes back, so it stays in that millisecond.
fn freeze_shard_time(rig: &mut Rig) -> u64 {
    rig.node.kill().unwrap();
    let shard = rig.log().shard("t");
    let seed = shard.record_of("seed").record;
    let clock = seed.clock + 24 * 3600 * 1000;
    shard.append(&Record { clock, body: Some(Body::Tick(Signal::default())), ..seed });
    drop(shard);
    rig.node.start().unwrap();
    clock
}

fn send_singly(table: &mut Table, mutations: [pb::Mutation; 2]) {
    for mutation in mutations {
        table.mutate(mutation).unwrap();
    }
}

#[test]
fn the_put_wins_in_separate_calls() {
    assert_the_put_shows(send_singly);
}

#[test]
fn the_put_wins_in_one_batch() {
    assert_the_put_shows(Table::batch);
}

#[test]
fn the_delete_wins_if_the_client_chose_the_timestamp() {
    let mut rig = Rig::start(Backend::Embedded);
    let mut table = rig.create("t");
    let at = |timestamp, mutation| pb::Mutation { timestamp: Some(timestamp), ..mutation };
    send_singly(&mut table, [at(5, delete_row("calls")), at(5, put("calls", "f:q", "x"))]);
    table.batch([at(5, delete_row("batch")), at(5, put("batch", "f:q", "x"))]);
    table.batch([at(5, delete_row("newer")), at(6, put("newer", "f:q", "x"))]);
    assert_eq!(show(&table.get("calls").unwrap()), "");
    assert_eq!(table.rows(), ["newer/f:q=x"]);
    rig.crash();
    assert_eq!(rig.table("t").rows(), ["newer/f:q=x"]);
}
