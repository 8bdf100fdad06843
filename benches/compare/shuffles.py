"""Counts the bytes that TPC-H's tasks hand to each other on local Dask clusters, and checks the answers."""

import argparse
from dataclasses import dataclass
from typing import Any

import distributed
import planfuse
import planfuse.dask
import polars as pl

from . import workload
from .against_polars import fault
from .progress import step

MEGABYTE = 1e6


@dataclass(frozen=True)
class Traffic:
    # The partitions of all shuffles, whichever worker reads them.
    shuffled: int
    # All that left a worker: partitions, broadcasts, partial results and the result.
    moved: int


def _sent(dask_worker: Any) -> int:
    return int(dask_worker.transfer_outgoing_bytes_total)


def measure(query: planfuse.Query, client: Any, memory_limit: int, want: pl.DataFrame) -> Traffic:
    record: Any = distributed.get_task_stream
    before = sum(client.run(_sent).values())
    with record(client) as stream:
        got = pl.DataFrame(planfuse.dask.collect(query, client, memory_limit=memory_limit))
    if problem := fault(got, want):
        raise ValueError(f"the cluster's answer differs from that of one device: {problem}")
    shuffled = sum(task["nbytes"] for task in stream.data if task["key"][0].startswith("split-stage"))
    return Traffic(shuffled, sum(client.run(_sent).values()) - before)


def table(traffic: dict[int, dict[str, Traffic]]) -> str:
    """In Markdown, with megabytes."""
    titles = [f"{title}, {workers}" for title in ("shuffled", "moved") for workers in traffic]
    lines = [["query", *titles], ["---", *["--:"] * len(titles)]]
    columns = [{name: it.shuffled for name, it in run.items()} for run in traffic.values()]
    columns += [{name: it.moved for name, it in run.items()} for run in traffic.values()]
    lines += [[name, *(f"{column[name] / MEGABYTE:.1f}" for column in columns)] for name in columns[0]]
    lines.append(["total", *(f"{sum(column.values()) / MEGABYTE:.1f}" for column in columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(options: argparse.Namespace) -> str:
    session = planfuse.Session()
    for path in workload.data("tpch", options.scale, "default", options.data).glob("*.parquet"):
        session.register(path.stem, path)
    queries = {it.name: session.sql(it.sql) for it in workload.queries("tpch", options.scale)}
    queries = {name: query for name, query in queries.items() if options.only.search(name)}
    if not queries:
        raise ValueError(f"no query's name matches {options.only.pattern}")
    with step("running the queries on one device"), planfuse.device_context(options.device):
        answers = {name: query.to_polars() for name, query in queries.items()}
    traffic, limit = {}, int(options.memory_limit * 2**20)
    for workers in options.workers:
        with (
            step(f"running them on {workers} workers"),
            planfuse.dask.local_cluster([options.device] * workers) as cluster,
            distributed.Client(cluster) as client,  # type: ignore[no-untyped-call]
        ):
            traffic[workers] = {name: measure(query, client, limit, answers[name]) for name, query in queries.items()}
    return table(traffic)
