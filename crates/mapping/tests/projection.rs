//! Mappings for feeds.

use std::collections::HashMap;

use seiwal_mapping::{Projection, as_text};
use seiwal_model::{Family, FedCell, Feed, RowEvent, Schema};

fn projection(mapping: &str) -> Result<Projection, String> {
    let schema = Schema { families: vec![Family { id: 1, name: "f".into(), settings: None }], ..Schema::default() };
    Projection::of(&Feed { mapping: mapping.to_owned(), ..Feed::default() }, &schema).map(Option::unwrap)
}

fn project(row: &str, key: &'static [u8], kind: &str, value: &'static [u8]) -> String {
    let projection =
        projection(&format!("\u{feff}{{\"row\": \"{row}\",\r\n\"columns\": {{\"f:q\": \"a.b:{kind}\"}}}}")).unwrap();
    assert_eq!(projection.fields.last().unwrap().name, "a_b");
    let cell = FedCell { family: "f".into(), qualifier: "q".into(), value: value.into(), ..FedCell::default() };
    let event = RowEvent { row: key.into(), cells: vec![cell], ..RowEvent::default() };
    projection
        .project(&event)
        .map_or_else(|reason| reason, |values| format!("{:?}", Vec::from_iter(values.iter().flatten())))
}

#[test]
fn keys_and_cells_become_typed_fields() {
    assert_eq!(project("u{id:int}{rest}", b"u\0\0\x01\0x", "short", b"\xff\xfe"), r#"[Int(256), Text("x"), Int(-2)]"#);
    assert_eq!(
        project("{x}--{n:03}", b"a-b--007", "text-double", b" 1e3"),
        r#"[Text("a-b"), Long(7), Double(1000.0)]"#
    );
    assert_eq!(project("{x}!", b"a!b", "text", b""), "its key: it does not have the form of the mapping's row");
    assert_eq!(project("{x}", b"a", "long", b"7"), "the column 'f:q': '7' is not a long, of 8 bytes");
    assert_eq!(project("{x}", b"a", "text", b"\xff"), r"the column 'f:q': '\xff' is not text in UTF-8");
    assert!(
        projection(r#"{"row": "{x}{y}", "columns": {"f:q": "q"}}"#).unwrap_err().contains("where the field 'x' ends")
    );
}

#[test]
fn text_stays_text_and_no_two_keys_share_one() {
    assert_eq!(as_text("é\t\"C:\\temp\\x\"\n".as_bytes()), "é\t\"C:\\temp\\x\"\n");
    let (pieces, mut seen): ([&[u8]; 7], _) = ([b"\\", b"x", b"00", b"5C", b"\0", b"\xc3", b"\xa9"], HashMap::new());
    for number in 0..7_usize.pow(5) {
        let digits = std::iter::successors(Some(number), |rest| (*rest >= 7).then_some(rest / 7));
        let bytes: Vec<u8> = digits.flat_map(|rest| pieces[rest % 7]).copied().collect();
        assert_eq!(*seen.entry(as_text(&bytes).into_owned()).or_insert_with(|| bytes.clone()), bytes);
    }
}
