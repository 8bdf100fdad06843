"""Damaged files of every format that is read. Each must give a result, or an error that does not blame planfuse."""

import functools
import hashlib
import io
import json
import re
import struct
import tempfile
from pathlib import Path

import planfuse
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from . import tables as random_tables
from .tree import Finding

MARKS = [
    b",",
    b";",
    b"\t",
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\xc3",
    b"{",
    b"]",
    b"\\",
    b"sep=|\n",
]
NUMBERS = [b"1e999", b"9" * 50, b"-", b".", b"null", b"0000-00-00", b"\xff\xff\xff\x7f", b"\xff" * 8, b"\x80" * 10]
PLANNED = """
    WITH kept AS (SELECT * FROM t WHERE n > $floor AND s NOT IN (SELECT s || 'x' FROM t))
    SELECT a.s, sum(a.n * 1.5), rank() OVER (ORDER BY a.s) FROM kept a LEFT JOIN kept b ON a.n = b.n + 1
    GROUP BY 1 ORDER BY 2 DESC LIMIT 5
"""
PLANNED_ROWS = pa.table({"n": [1, 2, 2, None], "s": ["a", "b", None, "b"]})
HEADER = 52


def damaged(random, sound):
    data = bytearray(sound)
    for _ in range(random.choice([1, 1, 2, 4, 16])):
        at, other = (random.randrange(len(data) + 1) for _ in range(2))
        match random.choice(["flip", "flip", "flip", "write", "write", "insert", "cut", "copy"]):
            case "flip":
                data[at : at + 1] = bytes(byte ^ 1 << random.randrange(8) for byte in data[at : at + 1])
            case "write":
                mark = random.choice(MARKS + NUMBERS)
                data[at : at + len(mark)] = mark
            case "insert":
                data[at:at] = random.choice(MARKS + NUMBERS)
            case "cut":
                del data[at : at + random.choice([1, 5, len(data)])]
            case "copy":
                data[at:at] = data[other : other + 30]
    return bytes(data)


def written(random, table, suffix):
    sink = io.BytesIO()
    if suffix == "parquet":
        codec, version = random.choice(["none", "snappy", "lz4", "zstd"]), random.choice(["1.0", "2.0"])
        options = {"use_dictionary": random.random() < 0.5, "store_schema": random.random() < 0.3}
        options |= {name: random.random() < 0.3 for name in ("write_page_checksum", "use_deprecated_int96_timestamps")}
        if random.random() < 0.2:
            table = table.replace_schema_metadata({"org.apache.spark.version": "2.4.8"})
        pq.write_table(table, sink, row_group_size=30, compression=codec, data_page_version=version, **options)
    elif suffix == "arrow":
        options = pa.ipc.IpcWriteOptions(compression=random.choice([None, None, "lz4", "zstd"]))
        for new in random.choice([[pa.ipc.new_file], [pa.ipc.new_stream], [pa.ipc.new_stream] * 2]):
            with new(sink, table.schema, options=options) as writer:
                writer.write_table(table)
    elif suffix == "csv":
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(delimiter=random.choice(",;\t|")))
    else:
        sink.writelines(json.dumps(row, default=str).encode() + b"\n" for row in table.to_pylist())
    return sink.getvalue()


def planned_session():
    session = planfuse.Session(kernel_cache=False)
    session.register("t", PLANNED_ROWS)
    return session


@functools.cache
def sound_plan():
    return planned_session().sql(PLANNED).compile(["sm_90"])


def damaged_plan(random):
    """Most have a checksum that fits, or else nothing behind it would be read. The machine code is left alone."""
    plan = sound_plan()
    if random.random() < 0.1:
        return damaged(random, plan)
    end = HEADER + 8 + struct.unpack_from("<Q", plan, HEADER)[0]
    query = plan[HEADER + 8 : end]
    if random.random() < 0.3:
        query = damaged(random, query)
    else:
        number = random.choice(list(re.finditer(rb"\d+", query)))
        other = random.choice([0, 1, 2, int(number[0]) + 1, abs(int(number[0]) - 1), 39, 1000, 2**31, 2**32 - 1])
        query = b"%s%d%s" % (query[: number.start()], other, query[number.end() :])
    body = struct.pack("<Q", len(query)) + query + plan[end:]
    start = plan[:12] + struct.pack("<Q", HEADER + len(body))
    return start + hashlib.sha256(start + body).digest() + body


def case(random, devices):
    suffix = random.choice(["csv", "csv", "jsonl", "parquet", "parquet", "arrow", "plan"])
    try:
        if suffix == "plan":
            # A plan file's kernels are trusted to fit its query, so the query is compiled again.
            with planfuse.device_context("cpu", timeout=30):
                planned_session().load(damaged_plan(random)).bind(floor=0).to_arrow().validate(full=True)
        else:
            read(damaged(random, written(random, random_tables.table(random)[0], suffix)), suffix, devices)
    except (planfuse.InternalError, planfuse.DeviceError, planfuse.DeadlineExceededError, pa.ArrowInvalid) as error:
        raise Finding(f"{suffix}: {type(error).__name__}", error) from None
    except planfuse.Error:
        return f"handled: {suffix} refused"
    return f"handled: {suffix} read"


def read(data, suffix, devices):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"t.{suffix}")).write_bytes(data)
        for device in devices:
            session = planfuse.Session()
            session.register("t", path)
            with planfuse.device_context(device, timeout=30):
                session.sql("SELECT * FROM t").to_arrow()
