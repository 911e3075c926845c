//! Where the door does not answer as HBase's gateway does, or where that gateway has nothing to compare with.

use serde_json::json;

use super::{client, quoting, start};
use crate::support::block_on;

#[test]
fn nothing_but_what_was_meant_is_changed() {
    let (_rig, curl) = start(&[]);
    for row in ["a", "%FE", "%FF", "a%FF%01"] {
        curl.put(&format!("/t/{row}/f:q"), "raw", row).expect(200, &[]);
    }
    curl.delete("/t/a*/f:q").expect(400, &["one row"]);
    curl.delete("/t/a,b").expect(400, &["one row"]);
    curl.delete("/t/a/f:q/5,6").expect(400, &["one timestamp"]);
    curl.delete("/t/a/f:q/0,9999999999999").expect(400, &["one timestamp"]);
    curl.delete("/t/a/,").expect(400, &["list of columns"]);
    curl.delete("/t//a").expect(404, &["nothing at"]);
    let keyless = format!(r#"{{"Row":[{}]}}"#, vec![r#"{"Cell":[{}]}"#; 10_000].join(","));
    curl.put(&format!("/t/{}/f:q", "k".repeat(30_000)), "json", keyless).expect(413, &["with their keys"]);
    curl.delete("/t/a?check=delete").expect(400, &["PUT"]);
    curl.put("/t/a/f:q?check=put", "raw", "changed").expect(415, &["application/json"]);
    assert_eq!(curl.get("/t/a/f:q", "any").text(), "a");
    assert_eq!(curl.get("/t/%FE/f:q", "any").text(), "%FE");
    assert_eq!(curl.get("/t/a*/f", "json").json()["Row"].as_array().unwrap().len(), 2);
    curl.get("/t/a", "any").expect(200, &["<CellSet>"]);

    let scanner =
        curl.scanner("t", r#"{"startRow":"YQ==","includeStartRow":false,"endRow":"/g==","includeStopRow":true}"#);
    curl.run(&scanner, &["--head"], None).expect(405, &[]);
    for page in [
        curl.get(&scanner, "json"),
        curl.get("/t/*?startrow=a&includeStartRow=false&endrow=%FE&includeStopRow=true", "json"),
    ] {
        let rows = page.json()["Row"].take();
        assert_eq!([&rows[0]["key"], &rows[1]["key"], &rows[2]], [&json!("Yf8B"), &json!("/g=="), &json!(null)]);
    }

    let increment = |column| {
        let body = quoting(&format!(r#"{{"Row":[{{"Cell":[{{"column":"`{column}`","$":"`5`"}}]}}]}}"#));
        curl.put("/t/a?check=increment&rr=true", "json", body)
    };
    increment("f:n").expect(200, &[&quoting("`\0\0\0\0\0\0\0\x05`")]);
    increment("f:n").expect(200, &[&quoting("`\0\0\0\0\0\0\0\x0a`")]);
    increment("f:q").expect(400, &[]);
}

#[test]
fn a_table_that_cannot_be_read_is_not_taken_for_empty() {
    let (rig, curl) = start(&[]);
    curl.put("/t/r/f:q", "raw", "v").expect(200, &[]);
    curl.get("/t/*?column=g", "json").expect(404, &["g"]);
    curl.get(&curl.scanner("t", &quoting(r#"{"column":["`g`"]}"#)), "json").expect(404, &["g"]);
    let scanner = curl.scanner("t", "{}");
    block_on(client(&rig).admin().disable_table("t")).unwrap();
    for path in ["/t/r", "/t/*", "/t/r*/f", "/t/multiget?row=r"] {
        curl.get(path, "json").expect(503, &["not enabled"]);
    }
    for _ in 0..2 {
        curl.get(&scanner, "json").expect(410, &["not enabled"]);
    }
    curl.delete("/t/schema").expect(200, &[]);
    curl.get("/t/*", "json").expect(404, &["no table t"]);
}

#[test]
fn the_status_names_the_node() {
    let (rig, curl) = start(&[]);
    let (status, address) = (curl.get("/status/cluster", "json").json(), rig.node.rpc_address().to_string());
    assert_eq!((&status["LiveNodes"][0]["name"], &status["DeadNodes"]), (&json!(address), &json!([])));
    curl.get("/status/cluster", "xml").expect(200, &["<DeadNodes/><LiveNodes><Node ", &address]);
    curl.get("/status/cluster", "any").expect(200, &["1 live servers, 0 dead servers", &address]);
    curl.get("/status/cluster", "protobuf").expect(200, &[&address]);
    assert_eq!(curl.get("/version", "json").json()["Version"], seiwal_wire::HBASE_VERSION);
}
