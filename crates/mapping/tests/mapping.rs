//! Mappings and events, as people write them.

use seiwal_mapping::{Event, Mapping};
use seiwal_model::{Family, Schema, Setting, Settings};

fn mapping(rest: &str) -> Result<Mapping, String> {
    let attributes = vec![Setting { key: "seiwal.topic".into(), value: format!(r#"{{"topic": "t", {rest}}}"#).into() }];
    let families = vec![Family { id: 1, name: "f".into(), settings: None }];
    Mapping::of(&Schema {
        families,
        settings: Some(Settings { attributes, ..Settings::default() }),
        ..Schema::default()
    })
    .map(Option::unwrap)
}

/// The mutation as `ROW@TIMESTAMP QUALIFIER=VALUE -QUALIFIER`, or why there is none.
fn map(mapping: &Mapping, value: Option<&[u8]>) -> String {
    let (key, value) = (Some(r#"{"id": 7}"#.into()), value.map(|value| value.to_vec().into()));
    let mutation = match mapping.map(&Event { partition: 2, offset: 30, time_ms: Some(1000), key, value }) {
        Ok(mutation) => mutation,
        Err(reason) => return reason,
    };
    let edits = mutation.edits().map(|edit| match edit.kind {
        0 => format!(" {}={}", edit.qualifier.escape_ascii(), edit.value.escape_ascii()),
        _ => format!(" -{}", edit.qualifier.escape_ascii()),
    });
    format!("{}@{}{}", mutation.row.escape_ascii(), mutation.steps[0].edits[0].timestamp(), edits.collect::<String>())
}

#[track_caller]
fn assert_maps(rest: &str, cases: &[(&str, &str)]) {
    let mapping = mapping(rest).unwrap();
    for (event, expected) in cases {
        let found = map(&mapping, Some(event.as_bytes()));
        assert!(found.ends_with(expected), "{event} gave {found}");
    }
}

#[test]
fn text_keeps_every_digit_and_character() {
    assert_maps(
        r#""row": "{{{$key.id}}}", "columns": {"f:v": "a.1.b\\.c"}"#,
        &[
            (
                r#"{"a": [0, {"b.c": 123456789012345678901234567890.10}]}"#,
                "{7}@1000 v=123456789012345678901234567890.10",
            ),
            ("\u{feff} {\"\\u0061\": [0, {\"b.c\": \"\\u00e9\\n\"}]}\r\n", r"v=\xc3\xa9\n"),
            (r#"{"a": [0, {"b.c": {"x": [1, true]}}]}"#, r#"v={\"x\": [1, true]}"#),
            (r#"{"a": null}"#, " -v"),
            ("null", "@1000 -"),
            (r#"{"a": [0]}"#, r"such as 'a.1.b\.c'"),
            ("", "at line 1 column 0"),
        ],
    );
}

#[test]
fn numbers_take_hbases_encodings_or_are_refused() {
    let of = |kind: &str, cases: &[(&str, &str)]| {
        assert_maps(&format!(r#""row": "{{$offset}}", "columns": {{"f:v": "$value:{kind}"}}"#), cases)
    };
    of(
        "long",
        &[
            ("-2", r"30@1000 v=\xff\xff\xff\xff\xff\xff\xff\xfe"),
            (r#""258.0""#, r"\x01\x02"),
            ("1.5", "'1.5' is not a long"),
        ],
    );
    of("int", &[("1", r"v=\x00\x00\x00\x01"), ("2147483648", "is not an int")]);
    of("double", &[("1.5", r"v=?\xf8\x00\x00\x00\x00\x00\x00"), ("1e999", "is not a double")]);
    of("float", &[("1.5", r"v=?\xc0\x00\x00"), ("1e39", "is not a float")]);
    of("boolean", &[("true", r"v=\xff"), ("false", r"v=\x00"), ("1", "is not true or false")]);
    of("04", &[("42", "v=0042"), ("12345", "fits the width"), ("-1", "fits the width")]);
}

#[test]
fn times_are_read_in_their_unit_and_deletes_by_their_mark() {
    let of = |unit: &str| {
        format!(
            r#""row": "{{id}}", "columns": {{"f:v": "id"}}, "timestamp": "at{unit}", "delete": {{"field": "op", "equals": 0}}"#
        )
    };
    assert_maps(&of(":seconds"), &[(r#"{"id": 1, "at": 1700000000.123}"#, "1@1700000000123 v=1")]);
    assert_maps(&of(":nanos"), &[(r#"{"id": 1, "at": 1700000000123999999}"#, "1@1700000000123 v=1")]);
    assert_maps(
        &of(""),
        &[
            (r#"{"id": 1, "at": "1970-01-01 01:00:05+01:00", "op": 0}"#, "1@5000 -"),
            (r#"{"id": 1, "at": "1970-01-01T01:00:05.000+0100"}"#, "1@5000 v=1"),
            (r#"{"id": 1, "at": 5, "op": 1}"#, "1@5 v=1"),
            (r#"{"id": 1, "at": "2027-01-04T09:30:00"}"#, "such as 2027-01-04T09:30:00Z"),
            (r#"{"id": 1, "at": 1700000000123456}"#, "is its unit right?"),
            (r#"{"id": 1}"#, "the field 'at' is missing or null"),
            (r#"{"id": "", "at": 1}"#, "bytes, not 0"),
        ],
    );
    assert!(map(&mapping(&of("")).unwrap(), None).contains("its row must come from $key"));
}

/// The event is as the `avro` package for Python writes it.
#[test]
fn every_avro_type_is_read() {
    let schema = r#"{"type": "record", "name": "Outer", "namespace": "a.b", "fields": [{"name": "all", "type":
        {"type": "record", "name": "All", "fields": [
            {"name": "is", "type": "boolean"}, {"name": "i", "type": "int"}, {"name": "l", "type": {"type": "long"}},
            {"name": "f", "type": "float"}, {"name": "d", "type": "double"}, {"name": "s", "type": "string"},
            {"name": "e", "type": {"type": "enum", "name": "c.Suit", "symbols": ["X", "Y"]}},
            {"name": "x", "type": {"type": "fixed", "name": "Two", "size": 2}},
            {"name": "m", "type": {"type": "map", "values": ["null", "c.Suit", "Two"]}},
            {"name": "a", "type": {"type": "array", "items": "a.b.Two"}},
            {"name": "n", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 3}}]}}]}"#;
    let mapping =
        mapping(&format!(r#""avro": {schema}, "row": "{{$offset}}", "columns": {{"f:all": "all"}}"#)).unwrap();
    let event = b"\x01\x81\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00\x00\xc0\x3f\x9a\x99\x99\x99\x99\x99\
        \xb9\xbf\x04\x68\x69\x02\x61\x62\x04\x02\x6b\x02\x00\x02\x7a\x00\x00\x04\x63\x64\x65\x66\x00\
        \x02\xce";
    let expected = concat!(
        r#"30@1000 all={"is":true,"i":-65,"l":-9223372036854775808,"f":1.5,"d":-0.1,"s":"hi","e":"Y","x":"ab","#,
        r#""m":{"k":"X","z":null},"a":["cd","ef"],"n":"-0.050"}"#
    );
    assert_eq!(map(&mapping, Some(event)).replace('\\', ""), expected);
}

#[test]
fn avro_is_read_whole_and_within_bounds() {
    let schema = r#"{"type": "record", "name": "R", "fields": [
        {"name": "id", "type": "bytes"},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
        {"name": "tags", "type": {"type": "array", "items": "null"}},
        {"name": "next", "type": ["null", "R"]}]}"#;
    let mapping = mapping(&format!(
        r#""avro": {schema}, "row": "{{id}}", "columns": {{"f:p": "price", "f:t": "tags", "f:n": "next.id"}}"#
    ))
    .unwrap();
    let good = b"\x02\xff\x04\x04\xd2\x04\0\0";
    assert_eq!(map(&mapping, Some(good)), r"\xff@1000 p=12.34 t=[null,null] -n");
    let (endless, deep) = (b"\0\0\xfe\xff\xff\x7f\0\0", b"\0\x02\0\0\x02".repeat(100_000));
    for bad in [&good[..4], &[good, &b"!"[..]].concat(), endless, &deep] {
        assert!(map(&mapping, Some(bad)).starts_with("it does not fit the Avro schema"));
    }
}

#[test]
fn a_mistake_in_a_mapping_is_named() {
    for (rest, words) in [
        (r#""row": "{id}""#, "missing field `columns`"),
        (r#""row": "id", "columns": {"f:a": "a"}"#, "names no field"),
        (r#""row": "{id", "columns": {"f:a": "a"}"#, "brace without a partner"),
        (r#""row": "{id}", "columns": {"g:a": "a"}"#, "no family 'g'"),
        (r#""row": "{id}", "columns": {"a": "a"}"#, "FAMILY:QUALIFIER"),
        (r#""row": "{id}", "columns": {"f:a": "a", "f:a": "b"}"#, "given twice"),
        (r#""row": "{id}", "columns": {"f:a": "a:integer"}"#, "'integer' is none of"),
        (r#""row": "{$id}", "columns": {"f:a": "a"}"#, "$id is none of"),
        (r#""row": "{id}", "columns": {"f:a": "a"}, "time": "at""#, "unknown field `time`"),
        (r#""row": "{id}", "columns": {"f:a": "a"}, "avro": {"type": "recrod"}"#, "Avro schema is wrong"),
    ] {
        let problem = mapping(rest).unwrap_err();
        assert!(problem.starts_with("seiwal.topic: ") && problem.contains(words), "{problem}");
    }
}
