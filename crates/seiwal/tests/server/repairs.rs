//! Looking at a log, and the ways out for a shard that has stopped.

use std::fs;

use seiwal_model::envelope;
use seiwal_testkit::run;
use serde_json::Value;

use crate::support::requests::key;
use crate::support::{Backend, Commands, Rig, assert_names, identity, on_every_log, seiwal};

on_every_log!(a_damaged_record_is_shown_and_can_be_skipped);

fn repair(rig: &Rig, words: &[&str]) -> String {
    let mut command = seiwal(words);
    command.env("USER", "ada").env_remove("SUDO_USER").arg("--data").arg(rig.node.data_dir());
    run(command.args(identity(&rig.backend, &rig.cluster))).unwrap()
}

fn a_damaged_record_is_shown_and_can_be_skipped(backend: Backend) {
    let mut rig = Rig::start(backend);
    rig.create("t").fill(0..2);
    rig.node.kill().unwrap();
    let shard = rig.log().shard("t");
    // Two more writes by the same owner, the first with a flipped bit.
    let [damaged, _] = [2, 3]
        .map(|number| {
            let mut record = shard.record_of(&key(1)).record;
            let Some(seiwal_model::record::Body::Batch(batch)) = &mut record.body else { unreachable!() };
            let mutation = &mut batch.mutations[0];
            (mutation.row, mutation.writer) = (key(number).into(), number as u64);
            mutation.steps[0].edits[0].value = number.to_string().into();
            let mut bytes = envelope::seal(&record).to_vec();
            bytes[20] ^= u8::from(number == 2);
            (number, bytes)
        })
        .map(|(_, bytes)| shard.append_bytes(bytes));
    drop(shard);
    rig.node.start().unwrap();
    assert_names(rig.node.run("status"), &["cannot be read"]);

    let dump = |more: &str| -> Vec<Value> {
        rig.node.run(&format!("log dump t{more}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert!(dump("").iter().any(|line| line["content"][0]["row"] == key(0)));
    let [bad, next] = &dump(&format!(" --from={damaged}"))[..] else { panic!("{:?}", dump("")) };
    assert!(bad["kind"] == "unreadable" && bad["position"] == damaged.to_string(), "{bad}");
    assert!(
        next["content"][0]["edits"][0]["value"] == "3" && next["content"][0]["edits"][0]["family"] == "f",
        "{next}"
    );

    rig.node.stop().unwrap();
    assert_names(repair(&rig, &["log", "adopt", "--skip-damaged"]), &["past 1 damaged records; 0 later"]);
    rig.node.start().unwrap();
    rig.table("t").assert_holds([0, 1, 3]);
    assert_names(
        rig.node.run("log repairs"),
        &["ada on", &rig.node.address(), "adopted table t", &damaged.to_string()],
    );
}

#[test]
fn damaged_files_are_set_aside_and_rebuilt() {
    let store = tempfile::tempdir().unwrap();
    let mut rig = Rig::start_with(Backend::Embedded, &[&format!("--checkpoints=file://{}", store.path().display())]);
    rig.create("t").fill(0..10);
    rig.node.stop().unwrap();
    let replica = rig.node.data_dir().join("shards").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(replica.join("CURRENT"), "garbage").unwrap();
    rig.node.start().unwrap();
    assert_names(rig.node.run("status"), &["faulty", "stored data cannot be read"]);

    rig.node.stop().unwrap();
    assert_names(repair(&rig, &["log", "rebuild", "t"]), &["set-aside"]);
    rig.node.start().unwrap();
    rig.table("t").assert_holds(0..10);
    assert_names(rig.node.run("log repairs"), &["ada on", "set aside", "table t"]);
}
