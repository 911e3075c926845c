//! What a scanner's pages say, call by call.

use std::net::SocketAddrV4;
use std::thread;
use std::time::Duration;

use super::caller::Value::{Flag, Int, List};
use super::caller::{Caller, ILLEGAL_ARGUMENT, IO_ERROR, Reply, Value, assert_throws, fields, text};
use crate::support::requests::{key, put};
use crate::support::{Backend, Rig, Table, eventually};

/// The names of a service's methods, and the numbers of its scan's fields.
struct Service {
    open: &'static str,
    next: &'static str,
    filter: i16,
    batch: i16,
}

const FIRST: Service = Service { open: "scannerOpenWithScan", next: "scannerGetList", filter: 6, batch: 7 };
const SECOND: Service = Service { open: "openScanner", next: "getScannerRows", filter: 7, batch: 8 };

fn both(rig: &Rig) -> [(Service, SocketAddrV4); 2] {
    [(FIRST, rig.node.thrift_address()), (SECOND, rig.node.thrift2_address())]
}

impl Service {
    fn open(&self, caller: &mut Caller, scan: Value) -> Value {
        caller.call(self.open, [text("t"), scan]).unwrap()
    }

    fn page(&self, caller: &mut Caller, id: &Value, wanted: i32) -> Reply {
        caller.call(self.next, [id.clone(), Int(wanted)])
    }

    fn keys(&self, caller: &mut Caller, id: &Value, wanted: i32) -> Vec<String> {
        self.page(caller, id, wanted).unwrap().items().iter().map(|row| row[1].string()).collect()
    }

    /// The qualifier of the next result's one cell.
    fn qualifier(&self, caller: &mut Caller, id: &Value) -> String {
        match &self.page(caller, id, 1).unwrap().items()[0][2] {
            Value::Map(columns) => columns[0].0.string().replace("f:", ""),
            cells => cells.items()[0][2].string(),
        }
    }
}

#[test]
fn a_page_is_short_only_at_the_end() {
    const ROWS: usize = 2500;
    let rig = Rig::start(Backend::Embedded);
    // The middle region is empty, and each of the others is more than one of a node's replies.
    let middle = key(ROWS / 2 - 1);
    let mut table = Table::create(rig.node.rpc_address(), "t", &[&format!("{middle}a"), &format!("{middle}b")]);
    for half in [0..ROWS / 2, ROWS / 2..ROWS] {
        table.batch(half.map(|number| put(&key(number), "f:q", format!("{number:2000}"))));
    }
    let all: Vec<_> = (0..ROWS).map(key).collect();
    for (service, address) in both(&rig) {
        let caller = &mut Caller::connect(address);
        for wanted in [1200, i32::MAX] {
            let id = service.open(caller, fields([]));
            for page in all.chunks(wanted as usize).chain([&[][..]]) {
                assert_eq!(service.keys(caller, &id, wanted), page);
            }
        }
        let last = text(format!("ValueFilter(=, 'substring:{}')", ROWS - 1));
        let id = service.open(caller, fields([]).with(service.filter, last));
        assert_eq!(service.keys(caller, &id, 10), [key(ROWS - 1)]);
        assert_eq!(service.keys(caller, &id, 10), [""; 0]);
        assert_throws(service.page(caller, &id, -1), ILLEGAL_ARGUMENT, &["-1 rows"]);
    }
}

#[test]
fn a_reply_past_the_limit_is_refused_and_no_row_is_skipped() {
    // Every cell counts with its row's key.
    let (rig, padding) = (Rig::start(Backend::Embedded), "k".repeat(32_000));
    let (mut table, rows) = (rig.create("t"), ["a", "b", "c"].map(|row| format!("{row}{padding}")));
    for row in &rows {
        let mut wide = put(row, "f:q", "");
        let cell = wide.families[0].values.remove(0);
        let named = |number| seiwal_wire::pb::mutation::Value { qualifier: Some(key(number).into()), ..cell.clone() };
        wide.families[0].values.extend((0..3000).map(named));
        table.mutate(wide).unwrap();
    }
    let caller = &mut Caller::connect(rig.node.thrift_address());
    let id = FIRST.open(caller, fields([]));
    assert_throws(FIRST.page(caller, &id, 1000), IO_ERROR, &["at most 268435456 bytes", "ask for 2 rows or fewer"]);
    assert!([FIRST.keys(caller, &id, 2), FIRST.keys(caller, &id, 2)].concat() == rows);
}

fn wide_row(rig: &Rig) {
    rig.create("t").batch((0..100).map(|number| put("wide", &format!("f:{}", key(number)), "v")));
}

#[test]
fn a_renewed_scanner_keeps_its_place_in_a_row_and_an_expired_one_is_an_error() {
    let rig = Rig::start_with(Backend::Embedded, &["--scanner-lease=2s"]);
    wide_row(&rig);
    let mut scans = both(&rig).map(|(service, address)| {
        let mut caller = Caller::connect(address);
        let ids = [(); 2].map(|()| {
            let id = service.open(&mut caller, fields([]).with(service.batch, Int(1)));
            assert_eq!(service.keys(&mut caller, &id, 50).len(), 50);
            id
        });
        (service, caller, ids)
    });
    // Thrift 1 has twice the lease, and looks every quarter of that.
    for _ in 0..65 {
        thread::sleep(Duration::from_millis(100));
        for (service, caller, [renewed, _]) in &mut scans {
            assert_eq!(service.page(caller, renewed, 0), Ok(List(Vec::new())));
        }
    }
    for (service, caller, [renewed, left]) in &mut scans {
        assert_eq!(service.qualifier(caller, renewed), key(50));
        assert_throws(service.page(caller, left, 1), ILLEGAL_ARGUMENT, &["UnknownScannerException", "expired"]);
    }
}

fn await_losses(rig: &Rig, count: usize) {
    eventually("the loss is seen", || rig.node.log().matches("without reading a scanner's page").count() == count);
}

#[test]
fn a_scanner_goes_on_over_a_new_connection_unless_a_page_was_lost() {
    let rig = Rig::start(Backend::Embedded);
    wide_row(&rig);
    for (losses, (service, address)) in (1..).zip(both(&rig)) {
        let mut idle = Caller::connect(address);
        let id = service.open(&mut idle, fields([]).with(service.batch, Int(1)));
        assert_eq!(service.qualifier(&mut idle, &id), key(0));
        assert_eq!(service.qualifier(&mut Caller::connect(address), &id), key(1));

        let mut careless = Caller::connect(address);
        assert_eq!(service.qualifier(&mut careless, &id), key(2));
        careless.start(service.next, [id.clone(), Int(1)]).0.get_ref().peek(&mut [0]).unwrap();
        drop(careless);
        await_losses(&rig, losses);
        for _ in 0..2 {
            let exception = assert_throws(service.page(&mut idle, &id, 1), IO_ERROR, &["last page was lost"]);
            assert_eq!(exception[2], Flag(false));
        }
    }
}

#[test]
fn a_caller_that_gave_up_waiting_for_a_page_is_not_given_the_next() {
    let mut rig = Rig::start(Backend::Embedded);
    wide_row(&rig);
    let mut impatient = Caller::connect(rig.node.thrift_address());
    let id = FIRST.open(&mut impatient, fields([]).with(FIRST.batch, Int(1)));
    rig.node.set_frozen(true).unwrap();
    impatient.start(FIRST.next, [id.clone(), Int(1)]);
    drop(impatient);
    rig.node.set_frozen(false).unwrap();
    await_losses(&rig, 1);
    assert_throws(FIRST.page(&mut Caller::connect(rig.node.thrift_address()), &id, 1), IO_ERROR, &["page was lost"]);
}

#[test]
fn a_scanner_that_has_failed_does_not_then_end() {
    let rig = Rig::start(Backend::Embedded);
    for (service, address) in both(&rig) {
        let caller = &mut Caller::connect(address);
        let id = service.open(caller, fields([]));
        for _ in 0..2 {
            assert_throws(service.page(caller, &id, 1), IO_ERROR, &["TableNotFoundException"]);
        }
    }
}

#[test]
fn a_prefix_scanner_crosses_regions_and_stops_behind_its_prefix() {
    let rig = Rig::start(Backend::Embedded);
    let mut table = Table::create(rig.node.rpc_address(), "t", &["b2", "d"]);
    for row in ["a", "b", "b1", "b3", "c", "e"] {
        table.put(row, "f:q", "v").unwrap();
    }
    let caller = &mut Caller::connect(rig.node.thrift_address());
    for (prefix, rows) in [("b", &["b", "b1", "b3"][..]), ("d", &[]), ("", &["a", "b", "b1", "b3", "c", "e"])] {
        let id = caller.call("scannerOpenWithPrefix", [text("t"), text(prefix)]).unwrap();
        assert_eq!(FIRST.keys(caller, &id, 10), rows);
    }
}
