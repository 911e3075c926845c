//! `seiwal import` and `seiwal export`.

use std::cell::Cell;
use std::fs;
use std::process::{Command, Stdio};

use fastrand::Rng;
use futures_util::TryStreamExt;
use seiwal_client::{Client, Delete, FamilySchema, Put, Row, Scan, Select, TableSchema};
use seiwal_testkit::{Python, run};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Backend, Commands, Rig, assert_names, block_on, failure_of};

const FORMATS: [&str; 4] = ["csv", "tsv", "jsonl", "parquet"];

/// A node, and a directory in which the commands run.
struct Desk {
    client: Client,
    dir: TempDir,
    tables: Cell<u32>,
    rig: Rig,
}

impl Commands for Desk {
    fn address(&self) -> String {
        self.rig.node.rpc_address().to_string()
    }
}

impl Desk {
    fn start() -> Self {
        let rig = Rig::start(Backend::Embedded);
        let client = block_on(Client::connect(&rig.node.rpc_address().to_string())).unwrap();
        Self { client, dir: TempDir::new().unwrap(), tables: Cell::new(0), rig }
    }

    fn create(&self, families: &[&str], splits: &[&str]) -> String {
        let name = format!("t{}", self.tables.replace(self.tables.get() + 1));
        let add = |schema: TableSchema, family| schema.family(FamilySchema::new(family).set("VERSIONS", 3));
        block_on(self.client.admin().create_split_table(families.iter().fold(TableSchema::new(&name), add), splits))
            .unwrap();
        name
    }

    fn here(&self, line: &str) -> Command {
        let mut command = self.command(line);
        command.current_dir(&self.dir);
        command
    }

    /// Returns the summary.
    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let output = self.here(line).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {message}");
        message
    }

    #[track_caller]
    fn fails(&self, line: &str, words: &[&str]) {
        assert_names(failure_of(&mut self.here(line)), words);
    }

    fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.dir.path().join(name), content).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap()
    }

    fn put(&self, table: &str, puts: impl IntoIterator<Item = Put>) {
        assert!(block_on(self.client.table(table).write_many(puts)).iter().all(Result::is_ok));
    }

    fn rows(&self, table: &str, select: Select) -> Vec<Row> {
        block_on(self.client.table(table).scan(Scan::new().select(select)).try_collect()).unwrap()
    }

    /// The newest cells, each as `ROW FAMILY:QUALIFIER=VALUE`.
    fn cells(&self, table: &str) -> Vec<String> {
        shown(&self.rows(table, Select::new()))
    }

    /// What a file puts into a table with the family `f`, which is then emptied. `line` starts with the file's name.
    #[track_caller]
    fn load(&self, table: &str, line: &str, content: impl AsRef<[u8]>) -> Vec<String> {
        self.save(line.split(' ').next().unwrap(), content);
        self.succeeds(&format!("import {table} {line}"));
        let rows = self.rows(table, Select::new());
        block_on(self.client.table(table).write_many(rows.iter().map(|row| Delete::new(&row.key))));
        shown(&rows)
    }
}

fn shown(rows: &[Row]) -> Vec<String> {
    let cells = rows.iter().flat_map(|row| row.cells.iter().map(move |cell| (row, cell)));
    let show = |(row, cell): (&Row, &seiwal_client::Cell)| {
        let parts = [&row.key, &cell.family, &cell.qualifier, &cell.value];
        let [row, family, qualifier, value] = parts.map(|part| seiwal_mapping::as_text(part));
        format!("{row} {family}:{qualifier}={value}")
    };
    cells.map(show).collect()
}

/// Any bytes, but mostly those that mean something in one of the formats.
fn awkward(rng: &mut Rng) -> Vec<u8> {
    let pieces: Vec<_> =
        "=|+|-|@|＝| |\t|\r|\n|\"|,|;|\\|\\x41|x|4|é|\u{feff}|\u{fffd}|\u{a0}|sep=|null".split('|').collect();
    let count = rng.usize(..5);
    let piece = |_| if rng.u8(..5) == 0 { vec![rng.u8(..)] } else { rng.choice(&pieces).unwrap().as_bytes().into() };
    (0..count).flat_map(piece).collect()
}

fn fill(desk: &Desk, table: &str, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let keys: Vec<_> = std::iter::repeat_with(|| awkward(&mut rng)).filter(|key| !key.is_empty()).take(200).collect();
    let put = |_| {
        let qualifier = if rng.bool() { awkward(&mut rng) } else { rng.choice(["a", "=b", ""]).unwrap().into() };
        let timestamp = rng.choice([0, 1, 2, 1_700_000_000_000, i64::MAX - 1]).unwrap();
        let (key, family) = (rng.choice(&keys).unwrap(), rng.choice(["f", "-g"]).unwrap());
        Put::new(key).column(family, qualifier, awkward(&mut rng)).at(timestamp)
    };
    desk.put(table, (0..1500).map(put));
}

#[test]
fn export_then_import_gives_the_same_table() {
    let (desk, all) = (Desk::start(), || Select::new().versions(u32::MAX));
    let source = desk.create(&["f", "-g"], &["-", "x"]);
    fill(&desk, &source, 1);
    let cells = desk.rows(&source, all());
    let columns = shown(&desk.rows(&source, Select::new().column("f", "a").column("-g", "=b").column("f", "")));
    assert!(cells.len() > 100 && columns.iter().any(|cell| cell.ends_with("f:a=")));
    for format in FORMATS {
        let [by_cell, by_row] = [(); 2].map(|()| desk.create(&["f", "-g"], &[]));
        desk.succeeds(&format!("export {source} cells.{format}"));
        desk.succeeds(&format!("import {by_cell} cells.{format}"));
        assert!(desk.rows(&by_cell, all()) == cells, "{format}");

        let mut export = desk.here(&format!("export {source} - --format {format} --unordered --columns f:a,-g:=b,f:"));
        let mut export = export.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut import = desk.here(&format!("import {by_row} - --format {format}"));
        let imported = import.stdin(export.stdout.take().unwrap()).output().unwrap();
        assert!(export.wait().unwrap().success() && imported.status.success(), "{imported:?}");
        assert_eq!(desk.cells(&by_row), columns, "{format}");
    }
}

#[test]
fn no_spreadsheet_finds_a_formula_whatever_it_splits_at() {
    let desk = Desk::start();
    let table = desk.create(&["f", "-g"], &[]);
    fill(&desk, &table, 3);
    desk.put(&table, [Put::new("plain").column("f", "a", "x-y@z.org C:\\temp").at(5)]);
    for options in ["csv", "tsv", "csv --columns=-g:=b,f:a"] {
        let text = run(&mut desk.here(&format!("export {table} - --format {options}"))).unwrap();
        assert_names(&text, &["x-y@z.org C:\\temp", "\\x3D"]);
        assert!(!text.contains('\r') && (options == "tsv" || !text.contains('\t')));
        for cell in text.split([',', ';', '\t', '\n']) {
            let content = cell.trim_start_matches(|first: char| first == '"' || first.is_whitespace());
            assert!(!content.starts_with(['=', '+', '-', '@', '＝']), "{cell:?}");
        }
    }
}

#[test]
fn files_as_people_save_them_load_like_clean_ones() {
    let desk = Desk::start();
    let table = desk.create(&["f"], &[]);
    let expected = ["1 f:name=Zoë \"Z\", Jr", "1 f:path=C:\\x5Cx41", "2 f:name=Bob"];
    let clean = "id,name,path\n1,\"Zoë \"\"Z\"\", Jr\",C:\\x41\n2,Bob,\n";
    let json = "{\"id\": 1, \"name\": \"Zo\\u00eb \\\"Z\\\", Jr\", \"path\": \"C:\\\\x41\"}\r\n\r\n{\"name\":\"Bob\",\"path\":null,\"id\":\"2\"}";
    let separated = |by: &str| clean.replace(',', by).replace(&format!("{by} Jr"), ", Jr");
    let texts = [
        ("a.csv", clean.to_owned()),
        ("a.CSV", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("a.csv", clean.replace('\n', "\r").trim_end().to_owned()),
        ("a.csv", clean.replace('\n', ",\n  \n,,,\n")),
        ("a.csv", format!("{clean}\u{feff}{clean}")),
        ("a.csv", separated(" , ")),
        ("a.csv", separated(";")),
        ("a.csv", format!("sep=^\n{}", separated("^"))),
        ("a.tsv", separated("\t")),
        ("a.csv --skip 2", format!("Customers\n\n{clean}")),
        ("a.csv --key Number", clean.replace("id,name", "number,f:name")),
        ("a.txt --format csv --columns HBASE_ROW_KEY,f:name,path", clean.replace("id,name,path\n", "")),
        ("a.jsonl", json.to_owned()),
    ];
    for (line, text) in texts {
        assert_eq!(desk.load(&table, line, &text), expected, "{line}: {text}");
    }
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(desk.load(&table, "a.csv", utf16), expected);
    let latin: Vec<_> = clean.chars().map(|character| character as u8).collect();
    assert_eq!(desk.load(&table, "a.csv --encoding windows-1252", latin), expected);

    assert_eq!(desk.load(&table, "a.csv", "id,a\n1,\" x\r\n\ny\u{fffd}\"\n"), ["1 f:a= x\r\n\ny\u{fffd}"]);
    let verbatim = "a.tsv --no-quotes --keep-spaces --keep-empty --columns id,-,a,b";
    assert_eq!(desk.load(&table, verbatim, "1\tgone\t \"x\t\n"), ["1 f:a= \"x", "1 f:b="]);
    let nested = r#"{"id": 1, "a": 12345678901234567890.10, "b": [1, {"c": true}], "n": 258}"#;
    let cells = ["1 f:a=12345678901234567890.10", "1 f:b=[1, {\"c\": true}]", "1 f:n=\\x01\\x02"];
    assert_eq!(desk.load(&table, "a.jsonl --type n=short", nested), cells);

    desk.save("a.csv", "id,a\n1, 2\n3,\nTotal,2\n");
    let notes = ["line 4 looks like a line of totals", "spaces around 1 field", "1 record with a key but no value"];
    assert_names(desk.succeeds(&format!("import {table} a.csv")), &notes);
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    let desk = Desk::start();
    let table = desk.create(&["f"], &[]);
    let cases: [(&str, &[u8], &[&str]); _] = [
        ("a.csv", b"", &["a.csv: the file ends without a header"]),
        ("a.csv", b"Customers\nid,a\n", &["a.csv, line 1:", "--key", "--skip", "Nothing was imported"]),
        ("a.csv", b"id,key,a\n", &["line 1:", "'id' or 'key'"]),
        ("a.csv", b"id,a,f:a\n", &["line 1:", "twice"]),
        ("a.csv", b"id,g:a\n", &["line 1:", "no family 'g'"]),
        ("a.csv", b"id,a\r\r1,\"x\ry\"\r2,x,y\r", &["line 5:", "3 fields", "the header has 2", "the 1 record before"]),
        ("a.csv", b"id,a,b\n1,x,\n2,x, Jr,\n", &["line 3:", "4 fields"]),
        ("a.csv", b"id,a,b\n1,x\n", &["line 2:", "2 fields"]),
        ("a.csv", b"id,,b\n1,x,y\n", &["line 2:", "no name in the header"]),
        ("a.csv", b"id,a\n,x\n", &["line 2:", "row key", "empty"]),
        ("a.csv", b"id,a\n1,\"x\n2,y\n", &["line 2:", "not closed"]),
        ("a.csv", b"id,a\n1,\"x\n2,\"y\"\n", &["line 2:", "closing quote on line 3"]),
        ("a.csv", b"id,a\n1,x\n2,Zo\xEB\n", &["line 3:", "0xEB", "--encoding"]),
        ("a.csv", b"\xFF\xFEi\0d\0,\0a\0\n\0x\0,\0\0\xD8\n\0", &["line 2:", "not valid in UTF-16LE"]),
        ("a.csv", b"i\0d\0,\0a\0\n\0", &["line 1:", "utf-16le"]),
        ("a.csv --type a=long", b"id,a\n1,n/a\n", &["line 2:", "'a'", "'n/a' is not a long"]),
        ("a.csv --columns HBASE_ROW_KEY,f:a", b"id,a\n1,x\n", &["line 1:", "--skip 1"]),
        ("a.csv", b"id,a,_timestamp\n1,x,1.7E+12\n", &["line 2:", "'1.7E+12'"]),
        ("a.jsonl", b"{\"id\":1,\"a\":1}\n{\"id\":2,\"a\"", &["line 2:", "not one whole JSON object"]),
        ("a.jsonl", b"{\"id\":1,\"a\":1}\n{\"key\":2}", &["line 2:", "the key 'id' is not among"]),
        ("a.jsonl", b"{\"id\":1,\"a\":1,\"a\":2}", &["line 1:", "two columns are named 'a'"]),
        ("a.json", b"[{\"id\":1}]", &["line 1:", "array"]),
        ("a.parquet", b"id,a\n1,x\n", &["a.parquet:", "not a whole Parquet file"]),
        ("a.dat", b"", &["--format"]),
    ];
    for (line, content, words) in cases {
        desk.save(line.split(' ').next().unwrap(), content);
        desk.fails(&format!("import {table} {line}"), words);
    }
    desk.save("a.csv", format!("id,a\n1,\"{}", format!("{}\n", "x".repeat(1 << 20)).repeat(66)));
    desk.fails(&format!("import {table} a.csv"), &["line 2:", "not closed within 64 MiB"]);
    desk.save("a.csv", format!("id,a\n1,{}", "x".repeat(10 << 20)));
    desk.fails(&format!("import {table} a.csv"), &["line 2:", "exceeds the limit"]);

    desk.save("a.csv", "id,a\n1,x\n");
    desk.fails("import nowhere a.csv", &["there is no table nowhere"]);
    desk.fails(&format!("import {} a.csv", desk.create(&["f", "g"], &[])), &["line 1:", "--family"]);
    let locked = TableSchema::new("locked").family(FamilySchema::new("f")).set("READONLY", true);
    block_on(desk.client.admin().create_table(locked)).unwrap();
    desk.fails("import locked a.csv", &["a.csv, line 2:", "All before that is imported"]);
}

#[test]
fn the_later_line_wins_and_a_failure_leaves_exactly_the_lines_before_it() {
    const KEYS: usize = 1000;
    let desk = Desk::start();
    let table = desk.create(&["f"], &["500"]);
    // Several batches for each lane.
    let lines: String = (0..20 * KEYS).map(|line| format!("{:03},{line}\n", line % KEYS)).collect();
    desk.save("a.csv", format!("id,a\n{lines}"));
    desk.save("b.csv", "id,a\n000,last\n001,bad,x\n002,unread\n");
    desk.fails(&format!("import {table} a.csv b.csv"), &["b.csv, line 3:", "the 20,001 records before"]);
    let mut expected: Vec<_> = (0..KEYS).map(|key| format!("{key:03} f:a={}", 19 * KEYS + key)).collect();
    expected[0] = "000 f:a=last".to_owned();
    assert_eq!(desk.cells(&table), expected);
}

#[test]
fn export_neither_overwrites_nor_leaves_half_a_file() {
    let desk = Desk::start();
    let table = desk.create(&["f"], &[]);
    desk.put(&table, [Put::new("r").column("f", "q", "-1").at(5)]);
    desk.save("a.csv", "old");
    desk.fails(&format!("export {table} a.csv"), &["exists already", "--overwrite"]);

    block_on(desk.client.admin().disable_table(&table)).unwrap();
    desk.fails(&format!("export {table} a.csv --overwrite"), &["not enabled"]);
    desk.fails(&format!("export {table} b.parquet"), &["not enabled"]);
    assert_eq!((desk.text("a.csv"), fs::read_dir(&desk.dir).unwrap().count()), ("old".to_owned(), 1));

    block_on(desk.client.admin().enable_table(&table)).unwrap();
    let summary = desk.succeeds(&format!("export {table} a.csv --overwrite"));
    assert!(summary.starts_with("Exported 1 row (1 cell)") && summary.lines().count() == 1, "{summary}");
    assert_eq!(desk.text("a.csv"), "_row_escaped,_family,_qualifier,_timestamp,_value\nr,f,q,5,\\x2D1\n");
}

#[test]
fn pyarrow_reads_our_parquet_and_we_read_its() {
    let (desk, python) = (Desk::start(), Python::with_deltalake().unwrap());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transfer/parquet.py");
    let pyarrow = |args: [&str; 2]| run(python.command(script).args(args).current_dir(&desk.dir)).unwrap();
    let table = desk.create(&["f"], &[]);
    desk.put(&table, [Put::new([0xFF]).column("f", "", [0, 1]).at(5)]);
    desk.succeeds(&format!("export {table} ours.parquet"));
    let records: Value = serde_json::from_str(&pyarrow(["read", "ours.parquet"])).unwrap();
    assert_eq!(records, json!([{"_row": "ff", "_family": "66", "_qualifier": "", "_timestamp": 5, "_value": "0001"}]));

    let table = desk.create(&["f"], &[]);
    pyarrow(["write", "typed.parquet"]);
    pyarrow(["spark", "spark.parquet"]);
    desk.succeeds(&format!("import {table} typed.parquet --type visits=short"));
    desk.fails(&format!("import {table} spark.parquet"), &["spark.parquet, row 2:", "row key"]);
    let expected = [
        "1 f:at=2023-11-14T22:13:20.123Z",
        "1 f:blob=\\xFF\\x00",
        "1 f:day=2024-01-15",
        "1 f:kind=C:\\x5Cx41",
        "1 f:ok=true",
        "1 f:price=12.50",
        "1 f:ratio=0.25",
        "1 f:tags=[{\"a\":\"b\"}]",
        "1 f:visits=\\x00\\x07",
        "2 f:blob=",
        "3 f:until=9999-12-31T00:00:00",
    ];
    assert_eq!(desk.cells(&table), expected);
}
