//! Bytes that are not calls, and calls at the limits.

use seiwal_model::limits::REQUEST_BYTES;
use seiwal_testkit::Usage;

use super::caller::Value::{Int, List};
use super::caller::{APPLICATION, Caller, IO_ERROR, assert_throws, fields, header, text};
use crate::support::{Backend, Rig, assert_names};

fn framed(message: &[u8]) -> Vec<u8> {
    text(message).bytes()
}

/// A call whose first argument is of this type, and starts so.
fn call_with(kind: u8, start: &[u8]) -> Vec<u8> {
    [&header("getRows"), &[kind, 0, 1][..], start].concat()
}

/// Structs within structs, in a field that no method has.
fn deep() -> Vec<u8> {
    [header("getTableNames"), [12, 0, 99].repeat(100_000)].concat()
}

#[test]
fn an_unframed_call_that_cannot_be_followed_is_refused_and_its_connection_closed() {
    let rig = Rig::start(Backend::Embedded);
    let cases = [
        (call_with(11, &i32::MAX.to_be_bytes()), "the limit is 268435456"),
        (call_with(11, &(-2i32).to_be_bytes()), "a length is -2"),
        (call_with(15, &[11, 0x7F, 0, 0, 0]), "do not fit"),
        (call_with(13, &[11, 11, 0xFF, 0, 0, 0]), "egative"),
        (call_with(15, &[1, 0, 0, 0, 9]), "Void"),
        (call_with(77, &[]), "77"),
        (deep(), "nested more than 64 deep"),
        (vec![0x80, 2, 0, 1], "version"),
        (vec![0x80, 1, 0, 1, 0x70, 0, 0, 0], "255"),
    ];
    for (bytes, words) in cases {
        let mut caller = Caller::connect(rig.node.thrift_address());
        assert_throws(caller.send(&bytes).reply(), APPLICATION, &["malformed request", words]);
        assert_eq!(caller.rest(), "");
    }
    let mut caller = Caller::connect(rig.node.thrift2_address());
    caller.send(&[&(REQUEST_BYTES as u32 + 1).to_be_bytes()[..], &header("put")].concat());
    assert_throws(caller.framed_reply(), APPLICATION, &["268435457 bytes"]);
    assert_eq!(caller.rest(), "");
}

#[test]
fn a_whole_call_that_is_wrong_leaves_its_connection_usable() {
    let rig = Rig::start(Backend::Embedded);
    let call = |method, arguments: &[_]| [header(method), fields(arguments.to_vec()).bytes()].concat();
    let many = [&header("getRows"), &[15, 0, 2, 11, 0x7F, 0, 0, 0][..]].concat();
    let cases = [
        (call("getScannerRows", &[]), "Thrift 1 has no method 'getScannerRows'"),
        (call("getRow", &[text("t")]), "in getRow, row is missing"),
        (call("getRow", &[text("t"), Int(1)]), "row is of type i32"),
        (call("getRows", &[text("t"), List(vec![Int(1)])]), "an entry of a list is of type i32"),
        (call_with(11, &[0x70, 0, 0, 0]), "ends within a string"),
        (header("getRow"), "ends within a value"),
        (many, "more than 4000000 entries"),
        (deep(), "cannot parse past"),
        ([&[0x80, 1, 0, 2], &call("getTableNames", &[])[4..]].concat(), "not a Call"),
        (Vec::new(), "ends within a value"),
    ];
    let mut caller = Caller::connect(rig.node.thrift_address());
    for (bytes, words) in cases {
        assert_throws(caller.send(&framed(&bytes)).framed_reply(), APPLICATION, &[words]);
    }
    // The last would otherwise be taken for a part of the table `t` in hbase:meta.
    rig.create("t");
    for name in [&b""[..], b"\xFF", b"a:b:c", b"t,"] {
        let reply = caller.send(&framed(&call("getRow", &[text(name), text("r")]))).framed_reply();
        assert_throws(reply, IO_ERROR, &["not a legal name"]);
    }
    assert_eq!(caller.send(&framed(&call("getTableNames", &[]))).framed_reply(), Ok(List(vec![text("t")])));
}

#[test]
fn other_transports_are_told_what_is_served() {
    let rig = Rig::start(Backend::Embedded);
    let cases = [(&b"POST / HTTP/1.1\r\n\r\n"[..], "501"), (b"\x01\0\0\0\x06GSSAPI", "SASL"), (b"hello\n", "protocol")];
    for (bytes, word) in cases {
        assert_names(Caller::connect(rig.node.thrift_address()).send(bytes).rest(), &[word, "binary and compact"]);
    }
}

#[test]
fn old_headers_unknown_fields_and_calls_sent_ahead_are_answered_in_order() {
    let rig = Rig::start(Backend::Embedded);
    let unknown = fields([List(vec![fields([text("x".repeat(100_000))])])]).bytes();
    let old = |method: &str| [&text(method).bytes(), &[1, 0, 0, 0, 7][..], &unknown].concat();
    let calls = [old("getThriftServerType"), old("getTableNames")];
    let mut caller = Caller::connect(rig.node.thrift_address());
    assert_eq!([caller.send(&calls.concat()).reply(), caller.reply()], [Ok(Int(1)), Ok(List(Vec::new()))]);
    assert_eq!(Caller::connect(rig.node.thrift2_address()).send(&framed(&calls[0])).framed_reply(), Ok(Int(2)));
}

#[test]
fn a_claimed_length_takes_no_memory() {
    let rig = Rig::start(Backend::Embedded);
    let (length, question) = ((REQUEST_BYTES as u32 - 100).to_be_bytes(), [header("getClusterId"), vec![0]].concat());
    let before = Usage::of(rig.node.pid()).unwrap().resident_bytes;
    let _waiting = [0, 1]
        .repeat(8)
        .into_iter()
        .map(|is_framed| {
            let mut caller = Caller::connect(rig.node.thrift_address());
            // The answer to the call before it shows that the claim has arrived.
            let answer = match is_framed {
                0 => caller.send(&[question.clone(), call_with(11, &length)].concat()).reply(),
                _ => caller.send(&[&framed(&question), &length[..], &question].concat()).framed_reply(),
            };
            assert!(answer.is_ok());
            caller
        })
        .collect::<Vec<_>>();
    let grown = Usage::of(rig.node.pid()).unwrap().resident_bytes.saturating_sub(before);
    assert!(grown < REQUEST_BYTES as u64 / 2, "{grown}");
}

#[test]
fn a_small_call_cannot_multiply_into_a_huge_one() {
    let rig = Rig::start(Backend::Embedded);
    let named = |name: fn(usize) -> String| List((0..5000).map(|number| text(name(number))).collect());
    let (rows, mut caller) = (named(|number| format!("r{number}")), Caller::connect(rig.node.thrift_address()));
    let cases = [(named(|n| format!("f:{n}")), "of all rows"), (named(|n| format!("f{n}")), "1000 column families")];
    for (columns, words) in cases {
        assert_throws(caller.call("getRowsWithColumns", [text("t"), rows.clone(), columns]), IO_ERROR, &[words]);
    }
}
