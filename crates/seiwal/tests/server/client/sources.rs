//! A stream job that is started again.

use seiwal_client::{Client, Get, Increment, Mutation, Put, Source};

use super::cases::create;
use crate::cluster::Cluster;
use crate::support::requests::key;
use crate::support::{assert_names, block_on};

#[test]
fn a_replay_applies_nothing_twice_through_a_crash_and_a_split() {
    let mut cluster = Cluster::start(2, &[]);
    let client = cluster.client();
    let table = block_on(create(&client, "t", &[&key(5)]));
    // Each event counts once in its own row and twice in a total, and is noted there.
    let writes_of = |name: &str, offset: u64, first_of_batch: u64| {
        let source = Source::new(name, offset).resume_at(first_of_batch);
        let count = |row: &str| Mutation::from(Increment::new(row).column("f", "n", 1));
        let note = Mutation::from(Put::new("total").column("f", "last", offset.to_string()));
        let [own, total, note] =
            [count(&key(offset as usize % 10)), count("total"), note].map(|write| write.from_source(source.clone()));
        [own, total, note, count("total").from_source(source.part(1))]
    };
    let run = |name, offsets: &mut dyn Iterator<Item = u64>, first_of_batch| {
        let writes: Vec<_> = offsets.flat_map(|offset| writes_of(name, offset, first_of_batch)).collect();
        assert!(block_on(table.write_many(writes)).iter().all(Result::is_ok));
    };
    assert_eq!(block_on(table.resume_point("job/0")), Ok(0));
    run("job/0", &mut (0..50), 0);
    // It dies with only some of its second batch written.
    run("job/0", &mut (50..100).filter(|offset| offset % 3 == 0), 50);

    cluster.operator().ask(&format!("split {}", key(8))).unwrap();
    cluster.await_rest().unwrap();
    cluster[0].kill().unwrap();
    assert_eq!(block_on(table.resume_point("job/0")), Ok(50));
    run("job/0", &mut (50..100), 50);
    run("job/0", &mut (0..60), 0);
    run("job/1", &mut (99..100), 0);

    let row = |key: &str| block_on(table.get(Get::new(key))).unwrap().unwrap();
    assert_eq!([key(0), key(9), "total".to_owned()].map(|key| row(&key).counter("f", "n").unwrap()), [10, 11, 202]);
    assert_eq!(row("total").value("f", "last").unwrap(), "99");
    let [ahead, ..] = writes_of("job/0", 100, 101);
    assert_names(block_on(table.write(ahead)).unwrap_err(), &["offset 100", "behind it, at 101"]);
}

pub(super) async fn hbase_is_not_trusted_with_them(client: &Client) {
    let table = create(client, "sourced", &[]).await;
    let write = Mutation::from(Put::new("r").column("f", "q", "x")).from_source(Source::new("job", 1));
    assert_names(table.write(write).await.unwrap_err(), &["need Seiwal"]);
    assert_names(table.resume_point("job").await.unwrap_err(), &["need Seiwal"]);
}
