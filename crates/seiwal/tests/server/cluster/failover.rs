//! Owners that die, freeze or stop.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use seiwal_wire::frame::Payload;

use super::Cluster;
use crate::support::requests::{count, increment, put, value};
use crate::support::{Backend, assert_names, eventually, on_both_brokers};

on_both_brokers!(
    a_deposed_owner_acknowledges_nothing_and_serves_nothing_stale,
    a_follower_that_restarts_does_not_wait_for_a_dead_owner,
    a_retry_after_failover_gets_the_first_answer_and_a_repeated_record_counts_once,
    requests_through_a_surviving_node_are_held_and_never_fail,
    a_client_of_the_wrong_node_is_served_and_then_sent_to_the_owner,
);

fn a_deposed_owner_acknowledges_nothing_and_serves_nothing_stale(backend: Backend) {
    let mut cluster = Cluster::start_on(backend, 2, &[]);
    let [old, new] = cluster.holders(&cluster.create(&[], &[]).shards[0])[..] else { panic!("two replicas") };
    let (mut writer, mut reader) = (cluster.table(old), cluster.table(old));
    writer.put("k", "f:q", "first").unwrap();

    cluster[old].set_frozen(true).unwrap();
    let late = writer.mutate_call(put("k", "f:q", "old"));
    writer.connection.send("Mutate", &Payload::of(&late));
    cluster.await_owner(new);
    cluster.table(new).put("k", "f:q", "new").unwrap();
    cluster[old].set_frozen(false).unwrap();

    assert_eq!(value(&reader.get("k").unwrap()), b"new");
    assert!(writer.connection.reply().is_err_and(|error| error.class.is_retried()));
    cluster.await_rest().unwrap();
    for node in [old, new] {
        assert_eq!(value(&cluster.table(node).get_timeline("k").unwrap()), b"new");
    }
    // Nothing has been trimmed, so this replays the whole log.
    cluster.lose_all_disks();
    assert_eq!(value(&cluster.table(0).get("k").unwrap()), b"new");
}

fn a_follower_that_restarts_does_not_wait_for_a_dead_owner(backend: Backend) {
    let mut cluster = Cluster::start_on(backend, 2, &[]);
    let [owner, follower] = cluster.holders(&cluster.create(&[], &[]).shards[0])[..] else { panic!("two replicas") };
    cluster.table(owner).fill(0..100);
    cluster[follower].kill().unwrap();
    cluster[owner].kill().unwrap();
    cluster[follower].start().unwrap();
    cluster.table(follower).assert_holds(0..100);
    cluster.table(follower).fill(100..101);
}

fn a_retry_after_failover_gets_the_first_answer_and_a_repeated_record_counts_once(backend: Backend) {
    let mut cluster = Cluster::start_on(backend, 2, &[]);
    let [owner, follower] = cluster.holders(&cluster.create(&[], &[]).shards[0])[..] else { panic!("two replicas") };
    let mut table = cluster.table(owner);
    table.mutate(increment("plain", "f:q", 0)).unwrap();
    let shard = cluster.log().shard("t");
    shard.append(&shard.record_of("plain").record);
    table.put("k", "f:q", 41_i64.to_be_bytes()).unwrap();
    let answer = table.mutate(increment("k", "f:q", 7)).unwrap();

    cluster[owner].kill().unwrap();
    let mut table = cluster.table(follower);
    assert_eq!(table.mutate(increment("k", "f:q", 7)).unwrap(), answer);
    assert_eq!(["k", "plain"].map(|row| count(&table.get(row).unwrap())), [42, 1]);
}

/// Its clients never retry, so any error would show. Their increments have no nonces.
fn requests_through_a_surviving_node_are_held_and_never_fail(backend: Backend) {
    let mut cluster = Cluster::start_on(backend, 3, &[]);
    let holders = cluster.holders(&cluster.create(&[], &[]).shards[0]);
    let bystander = (0..3).find(|node| !holders.contains(node)).unwrap();
    let (total, is_over) = (AtomicI64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let clients = [(); 4].map(|()| {
            let (mut table, total, is_over) = (cluster.table(bystander), &total, &is_over);
            scope.spawn(move || {
                while !is_over.load(Ordering::SeqCst) {
                    let counted = count(&table.mutate(increment("k", "f:q", 0)).unwrap());
                    assert!(count(&table.get("k").unwrap()) >= counted);
                    total.fetch_add(1, Ordering::SeqCst);
                }
            })
        });
        let await_progress = || {
            let goal = total.load(Ordering::SeqCst) + 50;
            let has_failed = || clients.iter().any(|client| client.is_finished());
            eventually("more increments succeed", || total.load(Ordering::SeqCst) > goal || has_failed());
        };
        for is_kill in [false, true] {
            for &node in &holders {
                await_progress();
                if is_kill { cluster[node].kill() } else { cluster[node].stop() }.unwrap();
                await_progress();
                cluster[node].start().unwrap();
                cluster.await_rest().unwrap();
            }
        }
        is_over.store(true, Ordering::SeqCst);
    });
    assert_eq!(count(&cluster.table(bystander).get("k").unwrap()), total.into_inner());
}

fn a_client_of_the_wrong_node_is_served_and_then_sent_to_the_owner(backend: Backend) {
    let cluster = Cluster::start_on(backend, 2, &[]);
    let [owner, follower] = cluster.holders(&cluster.create(&[], &[]).shards[0])[..] else { panic!("two replicas") };
    let mut table = cluster.table(follower);
    table.connection.ignores_moves = false;
    table.fill(0..1);
    let mut outcome = Ok(());
    eventually("the client is sent on", || {
        outcome = table.put("k", "f:q", "x");
        outcome.is_err()
    });
    let hostname = format!("hostname={} ", cluster[owner].rpc_address().ip());
    assert_names(outcome.unwrap_err(), &["RegionMovedException", &hostname]);
}
