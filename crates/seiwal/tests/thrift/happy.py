"""Calls all of happybase's API, and prints what it gets. It leaves no table behind.

usage: happy.py HOST:PORT [TRANSPORT PROTOCOL]
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import md5

import happybase
from thriftpy2.thrift import TException

host, port = sys.argv[1].split(":")
options = dict(zip(["transport", "protocol"], sys.argv[2:]), host=host, port=int(port), timeout=120_000)
connection = happybase.Connection(**options)


def ordered(value):
    if type(value) is dict:
        return {key: ordered(value[key]) for key in sorted(value)}
    return type(value)(map(ordered, value)) if type(value) in (list, tuple) else value


def show(label, value):
    print(f"{label}:", re.sub(r"\d{13}(\.[0-9a-f]{32})?", "NOW", repr(ordered(value))))


def fails(label, call, is_declared=True):
    """Where HBase's gateway lets a Java exception escape, only the failure itself is compared."""
    try:
        call()
    except TException as error:
        return show(label, type(error).__name__ if is_declared else "refused")
    sys.exit(f"{label} did not fail")


def schemas():
    families = {
        "a": {},
        "b": dict(max_versions=1, time_to_live=86400, in_memory=True, block_cache_enabled=True),
        "c:": dict(compression="gz", bloom_filter_type="ROWCOL"),
    }
    prefixed = happybase.Connection(table_prefix="app", **options)
    prefixed.create_table("s", families)
    table = prefixed.table("s")
    show("tables", (prefixed.tables(), connection.tables()))
    show("families", table.families())
    show("regions", table.regions())
    fails("create twice", lambda: prefixed.create_table("s", families))
    fails("no versions", lambda: prefixed.create_table("x", {"f": dict(max_versions=0)}))
    fails("unknown compression", lambda: prefixed.create_table("x", {"f": dict(compression="zip")}))
    fails("illegal name", lambda: connection.create_table("a b", families), False)
    fails("delete enabled", lambda: prefixed.delete_table("s"))
    fails("enable twice", lambda: prefixed.enable_table("s"))
    prefixed.compact_table("s")
    prefixed.compact_table("s", major=True)
    prefixed.disable_table("s")
    show("disabled", prefixed.is_table_enabled("s"))
    fails("disable twice", lambda: prefixed.disable_table("s"))
    prefixed.enable_table("s")
    show("enabled", prefixed.is_table_enabled("s"))
    prefixed.delete_table("s", disable=True)
    show("deleted", (connection.tables(), table.regions()))
    missing = connection.table("missing")
    fails("families of none", missing.families)
    fails("read of none", lambda: missing.row("r"))
    fails("write to none", lambda: missing.put("r", {"f:q": "v"}))
    fails("scan of none", lambda: list(missing.scan()))
    fails("state of none", lambda: connection.is_table_enabled("missing"))
    fails("delete none", lambda: connection.delete_table("missing"))


def cells(table):
    for time in (10, 20, 30, 40):
        table.put("r1", {"f:a": f"a{time}", "f:b": f"b{time}", "g:": "", "g:x:y": b"\x00\xff"}, timestamp=time)
    table.put(b"r2\xff", {"f:a": "now"}, wal=False)
    show("row", table.row("r1", include_timestamp=True))
    show("server's time", table.row(b"r2\xff", include_timestamp=True))
    show("absent", table.row("none"))
    for columns in (["f"], ["g:"], ["f:a", "g"], ["f:a", "f"], ["f", "f:a"], ["f:none"], []):
        show(f"columns {columns}", table.row("r1", columns))
    for time in (0, 10, 11, 30):
        show(f"before {time}", (table.row("r1", timestamp=time), table.cells("r1", "f:a", timestamp=time)))
    show("rows", table.rows([b"r2\xff", "none", "r1", "r1"], ["f:a"]))
    show("rows before", table.rows(["r1", b"r2\xff"], timestamp=31, include_timestamp=True))
    show("versions", (table.cells("r1", "f:a", include_timestamp=True), table.cells("r1", "f", versions=2)))
    table.delete("r1", ["f:a"], timestamp=30)
    table.delete("r1", ["g:"])
    show("columns deleted", (table.cells("r1", "f:a"), table.row("r1")))
    table.delete("r1", ["g"])
    show("family deleted", table.row("r1"))
    table.delete("r1")
    table.delete(b"r2\xff")
    show("rows deleted", list(table.scan()))
    fails("read of no family", lambda: table.row("r", ["x:q"]))
    fails("write to no family", lambda: table.put("r", {"x:q": "v"}))
    fails("bare family", lambda: table.put("r", {"f": "v"}), False)
    fails("empty key", lambda: table.put("", {"f:q": "v"}), False)
    fails("long key", lambda: table.row("k" * 32768), False)
    fails("negative time", lambda: table.put("r", {"f:q": "v"}, timestamp=-1), False)
    fails("huge cell", lambda: table.put("r", {"f:q": b"v" * (11 << 20)}))


def counters(table):
    show("new counter", (table.counter_get("n", "f:n"), table.counter_inc("n", "f:n"), table.counter_inc("n", "g", 7)))
    table.counter_set("n", "f:n", 1 << 33)
    show("counted", (table.counter_dec("n", "f:n", 2 << 33), table.row("n")))
    table.put("n", {"f:text": "abc"})
    fails("count text", lambda: table.counter_inc("n", "f:text"))
    pool = happybase.ConnectionPool(4, **options)

    def count(_):
        with pool.connection() as pooled:
            return pooled.table(table.name).counter_inc("n", "f:pool")

    with ThreadPoolExecutor(4) as threads:
        show("pool", sorted(threads.map(count, range(40))))
    table.delete("n")


def batches(table):
    with table.batch(batch_size=7, timestamp=100) as batch:
        for number in range(30):
            batch.put(f"k{number:02}", {"f:a": str(number % 3), "f:b": "b", "g:c": "c"})
    with table.batch(timestamp=200, transaction=True) as batch:
        batch.delete("k00", ["f:a"])
        batch.put("k00", {"f:a": "hidden", "f:z": "z"})
        batch.delete("k01")
    with table.batch() as batch:
        batch.delete("k02", ["f:b"])
        batch.put("k02", {"f:b": "deleted afterwards"})
    show("batched", table.rows(["k00", "k01", "k02", "k29"], include_timestamp=True))


def scans(table):
    for arguments in (
        dict(),
        dict(row_start="k10", row_stop="k13", batch_size=2),
        dict(row_start="k10", row_stop="k10"),
        dict(row_prefix=b"k2", limit=4, batch_size=3, columns=["g"]),
        dict(row_prefix=b"k1", reverse=True, columns=["f:a"]),
        dict(reverse=True, limit=2, sorted_columns=True, include_timestamp=True),
        dict(row_stop="k04", scan_batching=2, batch_size=3),
        dict(row_stop="k03", timestamp=101),
        dict(row_start="z"),
        dict(filter="SingleColumnValueFilter('f', 'a', =, 'binary:1', true, true) AND KeyOnlyFilter()"),
        dict(filter="PrefixFilter('k2') AND (QualifierFilter(=, 'substring:C') OR ValueFilter(<, 'binary:1'))"),
        dict(filter="PageFilter(5)", batch_size=2),
        dict(filter="RowFilter(=, 'regexstring:k0[0-4]')", batch_size=1),
    ):
        show(f"scan {arguments}", list(table.scan(**arguments)))
    old = happybase.Connection(compat="0.90", **options).table(table.name)
    for time in (None, 101):
        show(f"0.90 {time}", list(old.scan(row_start="k28", timestamp=time)))
        show(f"0.90 {time} stop", list(old.scan(row_stop="k03", columns=["f"], timestamp=time)))
    fails("scan of no family", lambda: list(table.scan(columns=["x"])))
    fails("bad filter", lambda: list(table.scan(filter="NoSuchFilter('x')")), False)


def bulk(table):
    keys = [b"z%05d" % number for number in range(1200)]
    with table.batch() as batch:
        for key in keys:
            batch.put(key, {"f:v": md5(key).digest() * 64})
        batch.put("z", {"f:v": bytes(range(256)) * 4096})
    digest = lambda rows: (len(rows), md5(repr(rows).encode()).hexdigest())
    show("bulk", (digest(table.rows(keys)), digest(list(table.scan(row_start="z")))))


schemas()
connection.create_table("t", {"f": {}, "g": {}})
for part in (cells, counters, batches, scans, bulk):
    part(connection.table("t"))
connection.delete_table("t", disable=True)
connection.close()
print("done")
