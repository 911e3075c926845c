//! What a scan's replies say, call by call, where the Java client would hide it.

use std::thread;
use std::time::{Duration, Instant};

use prost::Message;
use seiwal_model::Relation;
use seiwal_wire::pb::filters::{Comparison, Wrapper};
use seiwal_wire::{Class, pb};

use crate::support::requests::{bytes, delete_column, key, put, show, value};
use crate::support::{Backend, Rig, Scanner, Table, assert_fails};

const ROWS: usize = 2500;
const COLUMNS: usize = 100;

#[test]
fn a_flush_at_any_step_leaves_a_row_in_one_result() {
    const STEPS: usize = 7;
    let rig = Rig::start(Backend::Embedded);
    // The last run flushes at every step.
    for chosen in 0..=STEPS {
        let mut table = rig.create(&format!("t{chosen}"));
        let mut steps = 0..STEPS;
        let mut step = |table: &Table| {
            if [steps.next().unwrap(), STEPS].contains(&chosen) {
                table.flush().unwrap();
            }
        };
        let writes = [put("r", "g:q", "0"), put("r0", "g:q", "x"), delete_column("r0", "g:q"), put("r1", "g:q", "2")];
        for mutation in writes.into_iter().chain([put("r1", "f:q", "1")]) {
            table.mutate(mutation).unwrap();
            step(&table);
        }
        let region = table.regions().remove(0);
        let mut scanner = Scanner::open(&mut table.connection, region, pb::Scan::default());
        step(&table);
        // This leaves the scanner just before the deleted cell.
        let first = scanner.next(&mut table.connection, 1).unwrap();
        step(&table);
        let pages = [vec![first], scanner.drain(&mut table.connection)].concat();
        let results: Vec<_> = pages.iter().flat_map(|page| &page.rows).map(|row| (show(row), row.partial())).collect();
        assert_eq!(results, [("r/g:q=0".to_owned(), false), ("r1/f:q=1 r1/g:q=2".to_owned(), false)], "{chosen}");
    }
}

/// Numbered rows over three regions, of which the middle one is empty.
fn spread(rig: &Rig, value: impl Fn(usize) -> String) -> Table {
    let middle = key(ROWS / 2 - 1);
    let mut table = Table::create(rig.node.rpc_address(), "t", &[&format!("{middle}a"), &format!("{middle}b")]);
    for half in [0..ROWS / 2, ROWS / 2..ROWS] {
        table.batch(half.map(|number| put(&key(number), "f:q", value(number))));
    }
    table
}

/// The pages of each region. None may say that the whole scan is over.
fn pages(table: &mut Table, scan: &pb::Scan, timeout_ms: Option<u32>) -> Vec<Vec<pb::ScanReply>> {
    let regions = table.regions();
    let read = |region| {
        table.connection.timeout_ms = None;
        let scanner = Scanner::open(&mut table.connection, region, scan.clone());
        table.connection.timeout_ms = timeout_ms;
        scanner.drain(&mut table.connection)
    };
    let pages: Vec<_> = regions.into_iter().map(read).collect();
    assert!(pages.iter().flatten().all(|page| page.more == Some(true)));
    pages
}

#[test]
fn a_short_page_says_that_more_follows() {
    let rig = Rig::start(Backend::Embedded);
    let mut table = spread(&rig, |number| number.to_string());
    let pages = pages(&mut table, &pb::Scan { max_bytes: Some(1000), ..Default::default() }, None);
    assert!(pages.iter().flatten().all(|page| page.rows.len() < 100));
    assert_eq!(pages[1].iter().map(|page| page.rows.len()).collect::<Vec<_>>(), [0]);
    let rows: Vec<_> = pages.iter().flatten().flat_map(|page| &page.rows).map(show).collect();
    assert_eq!(rows, (0..ROWS).map(|number| format!("{}/f:q={number}", key(number))).collect::<Vec<_>>());
}

#[test]
fn a_slow_filter_sends_heartbeats_until_its_one_match() {
    let rig = Rig::start(Backend::Embedded);
    let mut table = spread(&rig, |number| "hay".repeat(2000) + if number == ROWS - 1 { "needle" } else { "" });
    let named = |class: &str, part: Vec<u8>| pb::Named {
        name: format!("org.apache.hadoop.hbase.filter.{class}"),
        value: Some(Wrapper { parts: vec![part.into()] }.encode_to_vec().into()),
    };
    let comparator = Some(named("SubstringComparator", b"needle".to_vec()));
    let filter = named("ValueFilter", Comparison { relation: Relation::Equal.into(), comparator }.encode_to_vec());

    // No machine searches a region's 7 MB in half of this timeout.
    let pages = pages(&mut table, &pb::Scan { filter: Some(filter), ..Default::default() }, Some(1)).concat();
    let unfinished: Vec<_> = pages.iter().filter(|page| page.rows.is_empty() && page.more_in_region()).collect();
    assert!(!unfinished.is_empty() && unfinished.iter().all(|page| page.heartbeat()));
    let keys: Vec<_> = pages.iter().flat_map(|page| &page.rows).map(|row| bytes(row.cells[0].row())).collect();
    assert_eq!(keys, [key(ROWS - 1)]);
}

/// A table with one row, whose columns hold their numbers.
fn with_a_wide_row(rig: &Rig) -> Table {
    let mut table = rig.create("t");
    table.batch((0..COLUMNS).map(|number| put("wide", &format!("f:{number:03}"), [number as u8])));
    table
}

/// Opens a scanner that gives one cell a call, and reads the first `cells`.
fn read_into_the_row(table: &mut Table, cells: usize) -> Scanner {
    let (region, scan) = (table.regions().remove(0), pb::Scan { max_bytes: Some(1), ..Default::default() });
    let mut scanner = Scanner::open(&mut table.connection, region, scan);
    assert_reads(table, &mut scanner, 0..cells);
    scanner
}

fn assert_reads(table: &mut Table, scanner: &mut Scanner, numbers: impl Iterator<Item = usize>) {
    for number in numbers {
        let [piece] = &scanner.next(&mut table.connection, 1).unwrap().rows[..] else { panic!("no single piece") };
        assert_eq!((value(piece), piece.partial()), (&[number as u8][..], number < COLUMNS - 1));
    }
}

#[test]
fn only_a_renewed_scanner_outlives_its_lease_in_mid_row() {
    let rig = Rig::start_with(Backend::Embedded, &["--scanner-lease", "2s"]);
    let mut table = with_a_wide_row(&rig);
    let [mut neglected, mut renewed] = [(); 2].map(|()| read_into_the_row(&mut table, COLUMNS / 2));
    // Any call would renew the lease, so there is no condition to wait on.
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(5) {
        assert_eq!(renewed.renew(&mut table.connection).unwrap().rows, []);
        thread::sleep(Duration::from_millis(50));
    }
    assert_reads(&mut table, &mut renewed, COLUMNS / 2..COLUMNS);
    assert_fails(neglected.next(&mut table.connection, 1), Class::UnknownScanner, &["lease"]);
}

#[test]
fn a_repeated_call_fails_rather_than_skip_what_its_lost_reply_held() {
    let rig = Rig::start(Backend::Embedded);
    let mut table = with_a_wide_row(&rig);
    let mut scanner = read_into_the_row(&mut table, COLUMNS / 2);
    let mut repeat = scanner;
    scanner.next(&mut table.connection, 1).unwrap();
    assert_fails(repeat.next(&mut table.connection, 1), Class::OutOfOrderScan, &["expected call 51, not 50"]);

    // Here the lost reply is the one that ended the scan.
    let region = table.regions().remove(0);
    let mut scanner = Scanner::open(&mut table.connection, region, pb::Scan::default());
    assert_eq!(scanner.drain(&mut table.connection).len(), 1);
    assert_fails(scanner.next(&mut table.connection, 1000), Class::UnknownScanner, &["ended"]);
}
