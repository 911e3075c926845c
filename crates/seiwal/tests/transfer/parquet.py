"""`read FILE` prints a Parquet file's records as JSON, with bytes in hex. `write FILE` and `spark FILE` make one."""

import datetime
import decimal
import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq

verb, path = sys.argv[1:]
if verb == "read":
    print(json.dumps(pq.read_table(path).to_pylist(), default=bytes.hex))
elif verb == "spark":
    table = pa.table({"id": [3, None], "until": [datetime.datetime(9999, 12, 31)] * 2})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
else:
    columns = {
        "id": [1, 2],
        "at": pa.array([1_700_000_000_123, None], pa.timestamp("ms", "UTC")),
        "blob": [b"\xff\x00", b""],
        "day": [datetime.date(2024, 1, 15), None],
        "kind": pa.array([r"C:\x41", None]).dictionary_encode(),
        "nothing": [None, None],
        "ok": [True, None],
        "price": [decimal.Decimal("12.50"), None],
        "ratio": [0.25, None],
        "tags": [[{"a": "b"}], None],
        "visits": [7, None],
    }
    pq.write_table(pa.table(columns), path, row_group_size=1, compression="zstd")
