"""Runs many queries in one session, and follows the memory of the process and of the device."""

import argparse
import ctypes
import os
import tempfile
from pathlib import Path

import planfuse
import polars as pl

ROWS = 20_000
READINGS = 10
# Each is prepared anew, with another constant.
QUERIES = [
    "SELECT count(*) FROM {table} WHERE n >= {floor}",
    "SELECT sum(c) FROM (SELECT s, count(*) AS c FROM {table} WHERE n >= {floor} GROUP BY s)",
    "SELECT count(a.s || b.s) FROM {table} a JOIN {table} b ON a.n = b.n WHERE a.n >= {floor}",
    "SELECT max(r) FROM (SELECT row_number() OVER (ORDER BY s, n) AS r FROM {table} WHERE n >= {floor})",
]
FAILING = "SELECT sum(1 / (n - {floor})) FROM {table}"


def host_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def device_bytes(device: str) -> int:
    """All that the driver has given out on the card whose context is current, to any process."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    if device != "cpu" and (status := ctypes.CDLL("libcuda.so.1").cuMemGetInfo_v2(*map(ctypes.byref, (free, total)))):
        raise OSError(f"the driver cannot tell its free memory (its status is {status})")
    return total.value - free.value


def run(session: planfuse.Session, number: int) -> None:
    forms, floor = [*QUERIES, FAILING], number % ROWS
    form = forms[number % len(forms)]
    sql = form.format(table=["batches", "resident", "file"][number % 3], floor=floor)
    try:
        got = session.sql(sql).to_polars().item()
    except planfuse.QueryFailedError:
        got = "a failure"
    if got != (want := "a failure" if form == FAILING else ROWS - floor):
        raise ValueError(f"{sql} gives {got}, not {want}")


def report(options: argparse.Namespace) -> str:
    rows, session = pl.DataFrame({"n": range(ROWS), "s": [f"name {n % 999}" for n in range(ROWS)]}), planfuse.Session()
    lines = ["| queries | process MiB | device MiB |", "|--:|--:|--:|"]
    with tempfile.TemporaryDirectory() as folder, planfuse.device_context(options.device):
        rows.write_parquet(path := Path(folder, "rows.parquet"))
        session.register("file", path)
        session.register("batches", rows)
        session.register("resident", rows)
        session.keep_resident("resident")
        for number in range(1, options.queries + 1):
            run(session, number)
            if number % max(options.queries // READINGS, 1) == 0:
                lines.append(f"| {number} | {host_bytes() / 2**20:.1f} | {device_bytes(options.device) / 2**20:.1f} |")
    return "\n".join(lines)
