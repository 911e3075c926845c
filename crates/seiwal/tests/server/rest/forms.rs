//! Bodies as people save them, and as other programs send them.

use super::{quoting, start};

const JSON: &str = r#"{"Row":[{"key":"`r`","Cell":[{"column":"`f:q`","timestamp":7,"$":"`a long value?`"}]}]}"#;

const PRETTY_JSON: &str = r#"{
  "Row": [ {
    "Cell": [ { "$": "YSBsb25n\nIHZhbHVlPw\u003d\u003d", "timestamp": "7", "column": "`f:q`" } ],
    "key": "cg"
  } ]
}
"#;

const PRETTY_XML: &str = r#"<?xml version="1.0"?>
<!-- One cell -->
<CellSet xmlns="urn:any">
  <Row key='`r`'>
    <Cell timestamp="7" column="`f:q`">
      YSBsb25n
      <![CDATA[IHZhbHVl]]>Pw&#61;&#x3d;
    </Cell>
  </Row>
</CellSet>
"#;

fn as_saved(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", quoting(text).replace('\n', "\r\n"));
    [quoting(text).into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into()]
}

#[test]
fn a_body_means_the_same_however_it_was_saved() {
    let (_rig, curl) = start(&[]);
    let bodies = [("json", PRETTY_JSON), ("Text/XML; charset=UTF-8", PRETTY_XML)];
    let saved = bodies.into_iter().flat_map(|(form, text)| as_saved(text).map(|body| (form, body)));
    for (index, (form, body)) in saved.enumerate() {
        for schema in as_saved("<TableSchema>\n  <ColumnSchema name=\"f\">\n  </ColumnSchema>\n</TableSchema>\n") {
            curl.put(&format!("/t{index}/schema"), "xml", schema).expect(201, &[]);
        }
        let accept = "-HAccept:application/json";
        let content = format!("-HContent-Type:{}", super::curl::media(form));
        curl.run(&format!("/t{index}/any"), &[accept, &content], Some(&body)).expect(200, &[]);
        assert_eq!(curl.get(&format!("/t{index}/r"), "json").text(), quoting(JSON));
    }
    for scanner in as_saved("{\n  \"batch\": \"5\",\n  \"filter\": { \"type\": \"KeyOnlyFilter\" }\n}\n") {
        let url = curl.put("/t0/scanner", "json", scanner).expect(201, &[]).header("Location").unwrap().to_owned();
        curl.get(&url, "json").expect(200, &[r#""$":"""#]);
    }
}

#[test]
fn large_values_and_bodies_arrive_whole() {
    let (_rig, curl) = start(&[]);
    let value: Vec<_> = (0..3_000_000_u32).map(|at| (at % 251) as u8).collect();
    for row in ["a", "b", "c"] {
        curl.put(&format!("/t/{row}/f:q"), "raw", &value).expect(200, &[]);
    }
    assert!(curl.run("/t/b/f:q", &["--compressed"], None).expect(200, &[]).body == value);
    // More than one call's worth, and a reply of several chunks.
    let all = curl.get("/t/a,z", "protobuf").expect(200, &[]);
    assert_eq!(all.header("Transfer-Encoding"), Some("chunked"));
    curl.put("/copy/schema", "json", r#"{"ColumnSchema":[{"name":"f"}]}"#).expect(201, &[]);
    curl.put("/copy/any", "protobuf", &all.body).expect(200, &[]);
    let copy = curl.run("/copy/multiget?row=a&row=b&row=c", &["--compressed", "-HAccept:application/x-protobuf"], None);
    assert_eq!(copy.header("Content-Encoding"), Some("gzip"));
    assert!(copy.body.len() > 3 * value.len() && copy.body == all.body);
}
