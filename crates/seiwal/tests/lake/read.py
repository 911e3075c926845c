"""Prints the records of a Delta table, or of a folder in Hive's layout, as JSON: read.py delta|hive URL."""

import json
import os
import sys

import deltalake
import pyarrow.dataset

kind, url = sys.argv[1:]
if kind == "delta":
    table = deltalake.DeltaTable(url, storage_options={"allow_http": "true"})
    records, files = table.to_pyarrow_table(), table.file_uris()
else:
    dataset = pyarrow.dataset.dataset(url, partitioning="hive")
    records, files = dataset.to_table(), dataset.files


def plain(value):
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


print(json.dumps({"records": records.to_pylist(maps_as_pydicts="strict"), "files": len(files)}, default=plain), flush=True)
# Arrow's threads can abort an orderly exit.
os._exit(0)
