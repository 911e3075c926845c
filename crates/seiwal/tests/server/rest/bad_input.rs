//! What the door refuses, and how it says so.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use seiwal_model::limits::REQUEST_BYTES;

use super::{gzip, quoting, start};
use crate::support::assert_names;

#[test]
fn a_bad_body_names_its_fault_and_writes_nothing() {
    let (_rig, curl) = start(&[]);
    let good = r#"{"key":"`r`","Cell":[{"column":"`f:q`","$":"`v`"}]}"#;
    let after_good = |row: &str| format!(r#"{{"Row":[{good},{row}]}}"#);
    let entity = r#"<!DOCTYPE CellSet [<!ENTITY a "cg==">]><CellSet><Row key="&a;"/></CellSet>"#;
    let cases: &[(&str, String, &[&str])] = &[
        ("json", String::new(), &["JSON", "EOF"]),
        ("json", format!(r#"{{"Row":[{good}"#), &["JSON", "line 1"]),
        ("json", format!(r#"{{"Row":[{good}]}} more"#), &["trailing"]),
        ("json", format!(r#"{{"Rows":[{good}]}}"#), &["unknown field", "Rows"]),
        ("json", "[".repeat(100_000), &["JSON"]),
        ("json", after_good(r#"{"key":"row-1"}"#), &["row 2", "key must be base64", "row-1"]),
        ("json", after_good(r#"{"key":"","Cell":[{"column":"`f:q`"}]}"#), &["row 2", "row key"]),
        ("json", after_good(r#"{"key":"`s`"}"#), &["row 2", "no cells"]),
        ("json", after_good(r#"{"Cell":[{"column":"`f`"}]}"#), &["row 2", "FAMILY:QUALIFIER"]),
        ("json", after_good(r#"{"Cell":[{"column":"`f:q`","timestamp":-1}]}"#), &["timestamp", "-1"]),
        ("json", after_good(r#"{"Cell":[{"column":"`f:q`","timestamp":1.5}]}"#), &["timestamp", "1.5"]),
        ("xml", entity.to_owned(), &["DOCTYPE"]),
        ("xml", "<CellSet>\n<Row><Cell>&a;</Cell></Row></CellSet>".to_owned(), &["line 2", "&a;"]),
        ("xml", r#"<CellSet><Row key="`r`"><Cell column="`f:q`">`v`</Cell></Row>"#.to_owned(), &["</CellSet>"]),
        ("xml", "<CellSet><row/></CellSet>".to_owned(), &["'row'"]),
        ("xml", "<CellSet/><CellSet/>".to_owned(), &["second root"]),
        ("xml", "</CellSet>".to_owned(), &["line 1"]),
        ("xml", "<Scanner/>".to_owned(), &["CellSet", "Scanner"]),
        ("protobuf", "\n\x7fshort".to_owned(), &["protobuf"]),
        ("protobuf", "\x1b".repeat(100_000), &["recursion"]),
    ];
    for (form, body, words) in cases {
        curl.put("/t/r", form, quoting(body)).expect(400, words);
    }
    let families: String = (0..50_000).map(|at| format!(r#"<Cell column="`f{at}:q`"/>"#)).collect();
    curl.put("/t/r", "xml", quoting(&format!("<CellSet><Row>{families}</Row></CellSet>"))).expect(404, &["'f0'"]);
    curl.put("/t/r", "json", b"{\"Row\":\xff}").expect(400, &["UTF-8"]);
    let zipped = |body: &[u8]| curl.run("/t/r/f:q", &["-HContent-Type:", "-HContent-Encoding:gzip"], Some(body));
    zipped(b"plain").expect(400, &["gzip"]);
    zipped(gzip(b"value").split_last().unwrap().1).expect(400, &["gzip"]);

    let mut socket = TcpStream::connect(curl.address).unwrap();
    socket.write_all(b"PUT /t/r/f:q HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    assert_names(reply, &["400", "cut short"]);
    assert_eq!(curl.get("/t/*", "json").expect(200, &[]).text(), r#"{"Row":[]}"#);
}

#[test]
fn bad_paths_scanners_and_schemas_name_their_faults() {
    let (_rig, curl) = start(&[]);
    let paths: &[(&str, &[&str])] = &[
        ("/t/r?v=many", &["v must be a number", "many"]),
        ("/t/r?v=0", &["versions"]),
        ("/t/r?e=hex", &["key encoding", "hex"]),
        ("/t/r!?e=b64", &["base64"]),
        ("/t/r/f:q/noon", &["timestamp", "noon"]),
        ("/t/r/f:q/9,3", &["from 9 to 3"]),
        ("/t/r/f:q/9/more", &["%2F"]),
        ("/t/a*,b", &["not by both"]),
        ("/t/*?limit=few", &["limit", "few"]),
        ("/t/*?reversed=yes", &["reversed", "yes"]),
        ("/t/*?filter=Nothing(1)", &["Nothing"]),
        ("/t/multiget?row=", &["row key"]),
        ("/%FF/schema", &["UTF-8"]),
    ];
    for (path, words) in paths {
        curl.get(path, "json").expect(400, words);
    }
    curl.get(&format!("/t/multiget/{}?{}", "f,".repeat(1001), "row=r&".repeat(1000)), "json").expect(400, &["at most"]);
    let filter = |json: &str| serde_json::json!({ "filter": json }).to_string();
    let scanners: &[(&str, String, &[&str])] = &[
        ("json", r#"{"labels":["secret"]}"#.to_owned(), &["visibility labels"]),
        ("xml", "<Scanner><labels>secret</labels></Scanner>".to_owned(), &["visibility labels"]),
        ("xml", "<Scanner><label>secret</label></Scanner>".to_owned(), &["visibility labels"]),
        ("protobuf", "\x52\x06secret".to_owned(), &["visibility labels"]),
        ("json", r#"{"startrow":"YQ=="}"#.to_owned(), &["'startrow'", "startRow"]),
        ("xml", r#"<Scanner batch="x"/>"#.to_owned(), &["batch"]),
        ("xml", format!("<Scanner>{}", "<a>".repeat(100_000)), &["nested"]),
        ("json", filter(&r#"{"type":"SkipFilter","filters":["#.repeat(10_000)), &["recursion"]),
        ("json", filter(r#"{"type":"PrefixFilter"}"#), &["PrefixFilter", "value is missing"]),
        ("json", filter(r#"{"type":"RowFilter","op":"=","comparator":{"type":"NullComparator"}}"#), &["EQUAL"]),
    ];
    for (form, body, words) in scanners {
        curl.put("/t/scanner", form, body).expect(400, words);
    }
    curl.put("/u/schema", "json", r#"{"ColumnSchema":[{}]}"#).expect(400, &["no name"]);
    curl.put("/u/schema", "json", r#"{"ColumnSchema":[{"name":"f","VERSIONS":"x"}]}"#).expect(400, &["VERSIONS"]);
    curl.put("/a%20b/schema", "json", r#"{"ColumnSchema":[{"name":"f"}]}"#).expect(400, &["a b"]);
    assert_eq!(curl.get("/", "text").text(), "t\n");
}

#[test]
fn a_body_past_the_limit_is_refused() {
    let (_rig, curl) = start(&[]);
    let put = |args: &[&str], body| curl.run("/t/r/f:q", &[&["-HContent-Type:"], args].concat(), body);
    // The body never comes, so the length alone must do.
    put(&[&format!("-HContent-Length:{}", REQUEST_BYTES + 1)], Some(b"v")).expect(413, &["256 MiB"]);
    let bomb = gzip(&vec![0; 1 << 20]).repeat((REQUEST_BYTES >> 20) + 1);
    put(&["-HContent-Encoding:gzip"], Some(&bomb)).expect(413, &["256 MiB"]);
    curl.put("/t/r", "json", "{".repeat(6_000_000)).expect(413, &["rows and cells"]);
    curl.put("/t/scanner", "json", " ".repeat(5 << 20)).expect(413, &["Scanner", "4 MiB"]);

    let (mut socket, chunk) =
        (TcpStream::connect(curl.address).unwrap(), format!("100000\r\n{}\r\n", "v".repeat(1 << 20)));
    socket.write_all(b"PUT /t/r/f:q HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
    (0..REQUEST_BYTES >> 20).for_each(|_| socket.write_all(chunk.as_bytes()).unwrap());
    socket.write_all(b"1\r\nv").unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    curl.get("/t/r", "json").expect(404, &[]);
}
