//! A second process that cannot start says why, and leaves the first alone.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use crate::support::{Backend, Rig, assert_names, failure_of, on_every_log, seiwal};

on_every_log!(a_directory_in_use_is_refused);

fn serve(rig: &Rig, data: &Path) -> Command {
    let mut command = seiwal(&["serve", "--bind", &rig.node.rpc_address().ip().to_string(), "--data"]);
    command.arg(data);
    command
}

fn a_directory_in_use_is_refused(backend: Backend) {
    let mut rig = Rig::start(backend);
    let mut table = rig.create("t");
    table.fill(0..10);
    let data = rig.node.data_dir();
    let words = [data.to_str().unwrap(), "in use by another process"];
    assert_names(failure_of(serve(&rig, data).args(["--port=0", "--zookeeper-port=0"])), &words);
    assert_names(failure_of(seiwal(&["log", "adopt", "--data"]).arg(data)), &words);
    table.fill(10..20);
    rig.crash();
    rig.table("t").assert_holds(0..20);
}

#[test]
fn a_port_in_use_is_named_with_its_flag() {
    let (rig, data) = (Rig::start(Backend::Embedded), tempdir().unwrap());
    let mut table = rig.create("t");
    let message = failure_of(serve(&rig, data.path()).arg("--zookeeper-port=0"));
    assert_names(message, &[&rig.node.rpc_address().to_string(), "--port", "in use"]);
    let message = failure_of(serve(&rig, data.path()).arg("--port=0"));
    assert_names(message, &[&rig.node.quorum(), "--zookeeper-port", "in use"]);
    let message = failure_of(serve(&rig, data.path()).args(["--port=0", "--zookeeper-port=0"]));
    assert_names(message, &[&rig.node.thrift_address().to_string(), "--thrift-port", "in use"]);
    table.fill(0..10);
    table.assert_holds(0..10);
}

#[test]
fn a_file_in_place_of_the_directory_is_named_and_kept() {
    let dir = tempdir().unwrap();
    let file = dir.path().join("notes");
    fs::write(&file, "text").unwrap();
    let message = failure_of(seiwal(&["serve", "--port=0", "--zookeeper-port=0", "--data"]).arg(&file));
    assert_names(message, &[file.to_str().unwrap(), "Not a directory"]);
    assert_eq!(fs::read_to_string(file).unwrap(), "text");
}
