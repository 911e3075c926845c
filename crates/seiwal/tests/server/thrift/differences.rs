//! Where HBase's gateways do otherwise, so that they cannot be the judge.

use super::caller::Value::{Flag, List, Map};
use super::caller::{Caller, ILLEGAL_ARGUMENT, IO_ERROR, Value, assert_throws, fields, header, text};
use crate::support::requests::key;
use crate::support::{Backend, Rig};

/// Thrift 1's mutation.
fn put(column: &str, value: impl AsRef<[u8]>) -> Value {
    fields([Flag(false), text(column), text(value)])
}

#[test]
fn cell_security_is_refused_and_nothing_is_written() {
    let rig = Rig::start(Backend::Embedded);
    let mut table = rig.create("t");
    let mut first = Caller::connect(rig.node.thrift_address());
    for name in ["VISIBILITY", "acl"] {
        let attributes = Map(vec![(text(name), text("secret"))]);
        let write = first.call("mutateRow", [text("t"), text("r"), List(vec![put("f:q", "v")]), attributes.clone()]);
        assert_throws(write, IO_ERROR, &["cell-level security", name]);
        assert_throws(first.call("getRow", [text("t"), text("r"), attributes]), IO_ERROR, &[name]);
    }
    let (row, cell) = (fields([text("r")]), fields([text("f"), text("q"), text("v")]));
    let of = |cell: Value| row.clone().with(2, List(vec![cell]));
    let (visibility, labels) = (fields([text("secret")]), fields([List(vec![text("secret")])]));
    let cases = [
        ("put", of(cell.clone()).with(7, visibility.clone()), "cellVisibility"),
        ("put", of(cell.clone().with(5, text("tag"))), "tags"),
        ("append", of(cell).with(5, visibility.clone()), "cellVisibility"),
        ("increment", of(fields([text("f"), text("q")])).with(6, visibility.clone()), "cellVisibility"),
        ("deleteSingle", row.clone().with(8, visibility), "cellVisibility"),
        ("get", row.clone().with(8, labels.clone()), "authorizations"),
        ("openScanner", fields([]).with(10, labels), "authorizations"),
    ];
    let mut second = Caller::connect(rig.node.thrift2_address());
    for (method, argument, word) in cases {
        assert_throws(second.call(method, [text("t"), argument]), IO_ERROR, &["cell-level security", word]);
    }
    for method in ["getSlowLogResponses", "clearSlowLogResponses", "grant", "revoke"] {
        assert_throws(second.call(method, []), IO_ERROR, &[method, "not supported"]);
    }
    assert_eq!(table.rows(), [""; 0]);
}

#[test]
fn a_raw_scan_and_a_chosen_write_number_are_refused() {
    let rig = Rig::start(Backend::Embedded);
    let mut caller = Caller::connect(rig.node.thrift_address());
    for (name, words) in [("_raw_", "a raw scan"), ("seiwal.number", "set by the server")] {
        let attributes = Map(vec![(text(name), text([0xFF]))]);
        assert_throws(caller.call("scannerOpenWithScan", [text("t"), fields([]), attributes]), IO_ERROR, &[words]);
    }
}

#[test]
fn a_get_of_existence_only_has_no_cells() {
    let rig = Rig::start(Backend::Embedded);
    rig.create("t").put("r", "f:q", "v").unwrap();
    let mut caller = Caller::connect(rig.node.thrift2_address());
    let mut cells =
        |only| caller.call("get", [text("t"), fields([text("r")]).with(14, Flag(only))]).unwrap()[2].clone();
    assert_eq!([false, true].map(|only| cells(only).items().len()), [1, 0]);
}

#[test]
fn a_write_that_hbase_would_drop_or_turn_around_is_refused() {
    let rig = Rig::start(Backend::Embedded);
    let (mut table, mut caller) = (rig.create("t"), Caller::connect(rig.node.thrift_address()));
    let reply = caller.call("mutateRow", [text("t"), text("r"), List(vec![put("f:q", "v"), put("f", "v")])]);
    assert_throws(reply, ILLEGAL_ARGUMENT, &["'f' is not family:qualifier"]);
    let arguments = fields([text("t"), text("r"), text("f:q")]).with(6, fields([Flag(true), text("f:q")]));
    let reply = caller.send(&[header("checkAndPut"), arguments.bytes()].concat()).reply();
    assert_throws(reply, ILLEGAL_ARGUMENT, &["cannot delete"]);
    assert_eq!(table.rows(), [""; 0]);
}

#[test]
fn a_put_beside_a_delete_of_its_family_is_always_visible() {
    let rig = Rig::start(Backend::Embedded);
    let (mut table, mut caller) = (rig.create("t"), Caller::connect(rig.node.thrift_address()));
    for number in 0..20 {
        let changes = List(vec![put(&format!("f:{number}"), "v"), fields([Flag(true), text("f")])]);
        caller.call("mutateRow", [text("t"), text("r"), changes]).unwrap();
        assert_eq!(table.rows(), [format!("r/f:{number}=v")]);
    }
}

#[test]
fn a_call_of_several_batches_keeps_its_order() {
    const ROWS: usize = 12;
    let rig = Rig::start(Backend::Embedded);
    let (_table, mut caller) = (rig.create("t"), Caller::connect(rig.node.thrift_address()));
    let value = |number: usize| vec![number as u8; 1 << 20];
    let rows = (0..2 * ROWS).map(|number| fields([text(key(number % ROWS)), List(vec![put("f:q", value(number))])]));
    caller.call("mutateRows", [text("t"), List(rows.collect())]).unwrap();
    for number in 0..ROWS {
        let versions = caller.call("get", [text("t"), text(key(number)), text("f:q")]).unwrap();
        assert!(versions.items()[0][1] == text(value(ROWS + number)), "{number}");
    }
}
