//! A scan gives every row, or fails in a way that cannot be taken for its end.

use std::io::Read;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use seiwal_client::{Client, FamilySchema, Put, TableSchema};

use super::curl::{Curl, media};
use super::{client, quoting, start};
use crate::support::{assert_names, block_on};

fn write(client: &Client, table: &str, puts: impl Iterator<Item = Put>) {
    assert!(block_on(client.table(table).write_many(puts)).iter().all(Result::is_ok));
}

/// The messages of a stateless scan in protobuf, and what is left after the last whole one.
fn frames(mut body: &[u8]) -> (Vec<&[u8]>, &[u8]) {
    let mut frames = Vec::new();
    while let Some((length, rest)) = body.split_first_chunk()
        && let Some((frame, rest)) = rest.split_at_checked(u16::from_be_bytes(*length).into())
    {
        frames.push(frame);
        body = rest;
    }
    (frames, body)
}

#[test]
fn a_page_is_short_only_at_the_end() {
    let (rig, curl) = start(&[]);
    let (client, schema) = (client(&rig), TableSchema::new("s").family(FamilySchema::new("f")));
    block_on(client.admin().create_split_table(schema, ["b", "c"])).unwrap();
    // Each outer region holds more than the client's page, and the middle one nothing.
    let keys: Vec<_> = (0..2500).map(|at| format!("{}{at:04}", if at < 1200 { 'a' } else { 'c' })).collect();
    write(&client, "s", keys.iter().map(|key| Put::new(key).column("f", "q", key.repeat(400))));
    let cells: Vec<_> = keys.iter().map(|key| format!("{key} f:q")).collect();

    let scanner = curl.scanner("s", r#"{"batch":1000}"#);
    for page in cells.chunks(1000) {
        assert_eq!(curl.get(&scanner, "json").expect(200, &[]).cells(), page);
    }
    curl.get(&scanner, "json").expect(204, &[]);
    assert_eq!(curl.get("/s/*", "json").cells(), cells);

    let last =
        r#"{"type":"ValueFilter","op":"EQUAL","comparator":{"type":"BinaryPrefixComparator","value":"`c2499`"}}"#;
    let scanner = curl.scanner("s", &format!(r#"{{"filter":{}}}"#, quoting(last)));
    assert_eq!(curl.get(&scanner, "json").cells(), cells[2499..]);
    curl.get(&scanner, "json").expect(204, &[]);

    // Messages that follow one another are one message.
    let framed = curl.get("/s/*", "protobuf");
    let (frames, rest) = frames(&framed.body);
    assert!(rest.is_empty() && frames.concat() == curl.get("/s/a,d", "protobuf").body);
}

#[test]
fn a_frame_never_overflows() {
    let (rig, curl) = start(&[]);
    let client = client(&rig);
    write(&client, "t", (0..9).map(|at| Put::new("wide").column("f", [b'0' + at], [at; 10_000])));
    let framed = curl.get("/t/*", "protobuf").expect(200, &[]);
    let (frames, rest) = frames(&framed.body);
    assert!(rest.is_empty() && frames.iter().all(|frame| frame.len() <= i16::MAX as usize));
    curl.put("/copy/schema", "json", r#"{"ColumnSchema":[{"name":"f"}]}"#).expect(201, &[]);
    curl.put("/copy/any", "protobuf", frames.concat()).expect(200, &[]);
    assert!(curl.get("/copy/wide", "json").body == curl.get("/t/wide", "json").expect(200, &[]).body);

    curl.put("/t/huge/f:q", "raw", [0; 70_000]).expect(200, &[]);
    curl.get("/t/*", "protobuf").expect(406, &["huge", "64 KiB"]);
}

#[test]
fn a_lease_that_runs_out_in_mid_row_is_an_error() {
    let (rig, curl) = start(&["--scanner-lease=2s"]);
    write(&client(&rig), "t", (0..100).map(|at| Put::new("wide").column("f", format!("{at:02}"), "v")));
    let cells: Vec<_> = (0..100).map(|at| format!("wide f:{at:02}")).collect();
    let [renewed, left] = [(); 2].map(|()| curl.scanner("t", r#"{"batch":50}"#));
    for scanner in [&left, &renewed] {
        assert_eq!(curl.get(scanner, "json").cells(), cells[..50]);
    }
    for cell in cells[50..75].chunks(1) {
        sleep(Duration::from_millis(200));
        assert_eq!(curl.get(&format!("{renewed}?c=1"), "json").expect(200, &[]).cells(), cell);
    }
    assert_eq!(curl.get(&renewed, "json").cells(), cells[75..]);
    curl.get(&renewed, "json").expect(204, &[]);
    for _ in 0..2 {
        curl.get(&left, "json").expect(404, &["expired"]);
    }
}

/// A curl that has had the start of its reply, and is held there.
fn begin(curl: &Curl, target: &str, form: &str, more: &[&str]) -> (Child, Vec<u8>) {
    let mut command = curl.command(target);
    command.arg(format!("-HAccept:{}", media(form))).args(more).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, mut first) = (command.spawn().unwrap(), vec![0; 100]);
    child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    (child, first)
}

#[test]
fn a_reply_that_is_cut_off_never_looks_whole() {
    let (rig, curl) = start(&[]);
    let client = client(&rig);
    // Far more than sockets hold.
    for part in 0..6_u8 {
        write(&client, "t", (0..=255).map(|row| Put::new([part, row]).column("f", "q", [row; 30_000])));
    }
    let scanner = curl.scanner("t", "{}");
    let (mut reader, _) = begin(&curl, &scanner, "protobuf", &[]);
    reader.kill().unwrap();
    reader.wait().unwrap();
    for _ in 0..2 {
        curl.get(&scanner, "protobuf").expect(410, &["not delivered"]);
    }

    let (chunked, _) = begin(&curl, "/t/*", "json", &[]);
    let (unchunked, first) = begin(&curl, "/t/*", "protobuf", &["--http1.0"]);
    block_on(client.admin().disable_table("t")).unwrap();
    let output = chunked.wait_with_output().unwrap();
    assert!(!output.status.success() && !output.stdout.ends_with(b"]}]}"));
    let body = [first, unchunked.wait_with_output().unwrap().stdout].concat();
    assert!(!frames(&body).1.is_empty(), "it ends with a whole frame");
    assert_names(rig.node.log(), &["cut short", "not enabled"]);
}
