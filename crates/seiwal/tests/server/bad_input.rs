//! Each bad request gets an error that says what is wrong. The server stays up and loses nothing.

use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, TcpStream};

use bytes::BytesMut;
use prost::Message;
use seiwal_model::limits;
use seiwal_wire::frame::{self, NO_CALL, PREAMBLE, Payload};
use seiwal_wire::{Class, pb};

use crate::support::requests::{bytes, increment, noise, put, table_name, value};
use crate::support::{Backend, Connection, HANG, Rig, Table, assert_fails};

/// Runs `abuse` beside a client of table `t`, whose connection and rows must come through it and through a crash.
fn survive(abuse: impl FnOnce(&Rig, &mut Table)) {
    let mut rig = Rig::start(Backend::Embedded);
    let mut table = rig.create("t");
    table.fill(0..10);
    abuse(&rig, &mut table);
    table.fill(10..20);
    rig.crash();
    rig.table("t").assert_holds(0..20);
}

fn framed(content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32).to_be_bytes(), content].concat()
}

#[track_caller]
fn assert_closed(mut connection: Connection, sent: &[u8], id: u32, class: Class, words: &[&str]) {
    connection.send_bytes(sent);
    let (replied_to, reply) = connection.receive().expect("the server gave no reason");
    assert_fails(reply, class, words);
    assert_eq!(replied_to, id);
    assert!(connection.receive().is_none());
}

#[test]
fn a_garbled_greeting_or_header_ends_its_connection() {
    survive(|rig, _| {
        let (address, fatal) = (rig.node.rpc_address(), Class::FatalConnection);
        let raw = || Connection::raw(address);
        assert_closed(raw(), b"GET / HTTP/1.1\r\n\r\n", NO_CALL, fatal, &["Expected HEADER=HBas", "GET /"]);
        assert_closed(raw(), b"HBas\x07\x50", NO_CALL, Class::WrongVersion, &["version 7"]);
        assert_closed(raw(), b"HBas\0\x51", NO_CALL, Class::BadAuth, &["SASL"]);
        let garbage = framed(&[0xff; 20]);
        assert_closed(raw(), &[&PREAMBLE[..], &garbage].concat(), NO_CALL, fatal, &["malformed connection header"]);
        assert_closed(Connection::open(address, "TeaService"), &[], NO_CALL, fatal, &["TeaService"]);
        for frame in [garbage, framed(&[])] {
            assert_closed(Connection::open(address, "ClientService"), &frame, NO_CALL, fatal, &["malformed"]);
        }
    });
}

#[test]
fn a_garbled_message_fails_only_its_call() {
    survive(|_, table| {
        let with_a_block = table.mutate_call(pb::Mutation { cells_in_block: Some(1), ..put("bad", "f:q", "x") });
        let garbage = Payload { message: bytes([0xff; 20]), ..Payload::default() };
        for (method, payload, words) in [
            ("Mutate", garbage, "malformed request"),
            ("Mutate", Payload::of(&with_a_block), "cell block is too short"),
            ("Mutate", Payload::new(&with_a_block, framed(&[0xff; 20])), "lengths do not add up"),
            ("Brew", Payload::of(&pb::Empty {}), "Brew is not supported"),
        ] {
            table.connection.send(method, &payload);
            assert_fails(table.connection.reply(), Class::DoNotRetry, &[words]);
        }
    });
}

#[test]
fn a_put_that_is_cut_short_writes_nothing() {
    survive(|rig, table| {
        let mut call = BytesMut::new();
        frame::write_call(&mut call, 1, b"Mutate", None, &Payload::of(&table.mutate_call(put("cut", "f:q", "x"))));
        for length in 0..call.len() {
            let mut connection = Connection::open(rig.node.rpc_address(), "ClientService");
            connection.send_bytes(&call[..length]);
            connection.finish();
        }
    });
}

#[test]
fn every_randomly_damaged_call_is_answered() {
    survive(|rig, _| {
        let mut scratch = rig.create("scratch");
        let region = scratch.regions().remove(0);
        let columns = vec![pb::Columns { family: bytes("f"), qualifiers: vec![bytes("q")] }];
        let times = Some(pb::Times { from: Some(1), to: Some(u64::MAX) });
        let get = pb::Get { row: bytes("row"), columns: columns.clone(), times, ..Default::default() };
        let scan = Some(pb::Scan { columns, times, batch: Some(2), start: Some(bytes("a")), ..Default::default() });
        let calls = [
            ("Mutate", scratch.mutate_call(put("row", "f:q", "value")).encode_to_vec()),
            ("Mutate", scratch.mutate_call(increment("row", "g:q", 7)).encode_to_vec()),
            ("Get", pb::GetCall { region: region.clone(), get }.encode_to_vec()),
            (
                "Scan",
                pb::ScanCall { region: Some(region), scan, results: Some(9), ..Default::default() }.encode_to_vec(),
            ),
        ];
        let mut dice = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for (method, message) in calls.iter().cycle().take(4000) {
            let mut message = message.clone();
            let place = dice.usize(..message.len());
            message[place] ^= dice.u8(1..);
            scratch.connection.send(method, &Payload { message: message.into(), ..Payload::default() });
            refused += usize::from(scratch.connection.reply().is_err());
        }
        assert!((1..4000).contains(&refused), "{refused} calls were refused");
    });
}

#[test]
fn garbage_on_the_zookeeper_port_ends_its_connection() {
    survive(|rig, _| {
        let exchange = |sent: &[u8]| {
            let mut socket = TcpStream::connect(rig.node.quorum()).unwrap();
            socket.set_read_timeout(Some(HANG)).unwrap();
            socket.write_all(sent).unwrap();
            let _ = socket.shutdown(Shutdown::Write);
            let mut reply = Vec::new();
            if let Err(error) = io::copy(&mut socket, &mut reply) {
                assert_eq!(error.kind(), ErrorKind::ConnectionReset);
            }
            reply
        };
        for garbage in [b"GET / HTTP/1.1\r\n\r\n".to_vec(), framed(&[]), framed(&[0x7f; 40]), noise(1, 1000)] {
            assert_eq!(exchange(&garbage), b"");
        }
        // All zeros ask for a new session.
        assert_ne!(exchange(&framed(&[0; 28])), b"");
    });
}

#[test]
fn an_oversized_request_is_refused_before_it_has_arrived() {
    survive(|rig, _| {
        let mut call = BytesMut::new();
        frame::write_call(&mut call, 7, b"Mutate", None, &Payload::default());
        let (length, limit) = (limits::REQUEST_BYTES as u32 + 1, limits::REQUEST_BYTES.to_string());
        call[..4].copy_from_slice(&length.to_be_bytes());
        let connection = Connection::open(rig.node.rpc_address(), "ClientService");
        assert_closed(connection, &call, 7, Class::RequestTooBig, &[&length.to_string(), &limit]);
    });
}

#[test]
fn an_oversized_cell_or_row_key_is_refused_with_the_limit() {
    survive(|rig, table| {
        let largest = noise(1, limits::CELL_BYTES - "r".len() - "q".len());
        let limit = limits::CELL_BYTES.to_string();
        assert_fails(table.put("r", "f:qq", &largest), Class::DoNotRetry, &["qq", &limit]);
        let long = "r".repeat(limits::ROW_KEY_BYTES + 1);
        assert_fails(table.put(&long, "f:q", "x"), Class::DoNotRetry, &["row key", &limits::ROW_KEY_BYTES.to_string()]);

        let mut scratch = rig.create("scratch");
        scratch.put("r", "f:q", &largest).unwrap();
        assert!(value(&scratch.get("r").unwrap()) == largest);
    });
}

#[test]
fn an_unknown_table_or_family_is_named() {
    survive(|rig, table| {
        assert_fails(table.put("bad", "absent:q", "x"), Class::NoSuchFamily, &["'absent'", "table 't'"]);

        let region = pb::RegionRef::named(bytes("absent,,1"));
        let call = pb::MutateCall { region, ..table.mutate_call(put("bad", "f:q", "x")) };
        assert_fails(table.connection.call::<pb::MutateReply>("Mutate", &call), Class::NotServingRegion, &["absent"]);

        let call = pb::UnaryChange { subject: table_name("absent").encode_to_vec().into(), ..Default::default() };
        let mut master = Connection::open(rig.node.rpc_address(), "MasterService");
        assert_fails(master.call::<pb::Scalar>("DisableTable", &call), Class::TableNotFound, &["absent"]);
    });
}
