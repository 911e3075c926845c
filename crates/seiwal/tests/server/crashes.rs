//! SIGKILL under load from the stock client, while the log is trimmed every second. `SEIWAL_KILLS` sets how often.

use std::env;

use crate::support::{Backend, Load, Rig, eventually, on_every_log};

const DEFAULT_KILLS: usize = 8;

/// A round takes a tenth of a second or more, so a process may die before, during or after its first flush.
const MOST_ROUNDS: usize = 16;

on_every_log!(every_acknowledged_write_survives);

fn every_acknowledged_write_survives(backend: Backend) {
    let kills = env::var("SEIWAL_KILLS").map_or(DEFAULT_KILLS, |kills| kills.parse().expect("SEIWAL_KILLS"));
    let mut rig = Rig::start_with(backend, &["--flush-after", "1s"]);
    rig.create("idle").fill(0..100);
    let mut load = Load::start(&rig.node.quorum());

    for _ in 0..kills {
        load.await_progress(fastrand::usize(1..=MOST_ROUNDS));
        rig.crash();
        rig.table("idle").assert_holds(0..100);
    }

    // The recoveries above must have had trimmed logs to deal with, and the idle table must not keep its own.
    eventually("both tables have let go of their first writes", || {
        load.await_progress(MOST_ROUNDS);
        rig.node.kill().unwrap();
        let is_trimmed = are_trimmed(&rig);
        rig.node.start().unwrap();
        is_trimmed
    });

    rig.table("idle").assert_holds(0..100);
    println!("after {kills} kills:");
    load.verify();
}

fn are_trimmed(rig: &Rig) -> bool {
    let shards = rig.log().shards();
    assert_eq!(shards.len(), 2);
    shards.values().all(|shard| shard.bounds().trimmed.is_some_and(|trimmed| trimmed.0 >= 100))
}
