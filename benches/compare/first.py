"""Times queries that have never run before on small tables, and then the same text again, beside DuckDB and Polars."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import duckdb
import numpy as np
import planfuse
import polars as pl
import pyarrow as pa
from polars import col
from polars.testing import assert_frame_equal

from . import answer

Result = TypeVar("Result")
Lazy = Callable[[pl.LazyFrame, pl.LazyFrame], pl.LazyFrame]

# Each query as SQL and as a LazyFrame, over `sales` and `shops`. No two have a kernel that scans `sales` in common.
QUERIES: list[tuple[str, Lazy]] = [
    (
        "SELECT sum(price) FROM sales WHERE units > 5",
        lambda sales, _: sales.filter(col("units") > 5).select(col("price").sum()),
    ),
    (
        "SELECT kind, count(*), avg(price) FROM sales GROUP BY kind ORDER BY kind",
        lambda sales, _: sales.group_by("kind").agg(pl.len(), col("price").mean()).sort("kind"),
    ),
    (
        "SELECT id, price FROM sales ORDER BY price DESC, id LIMIT 10",
        lambda sales, _: sales.select("id", "price").sort("price", "id", descending=[True, False]).head(10),
    ),
    (
        "SELECT city, sum(units * price) FROM sales JOIN shops USING (shop) GROUP BY city ORDER BY city",
        lambda sales, shops: (
            sales.join(shops, on="shop").group_by("city").agg((col("units") * col("price")).sum()).sort("city")
        ),
    ),
    (
        "SELECT count(DISTINCT shop) FROM sales WHERE kind LIKE '%3%'",
        lambda sales, _: sales.filter(col("kind").str.contains("3")).select(col("shop").n_unique()),
    ),
    (
        "SELECT id, units * price AS total FROM sales WHERE shop = 7 AND price < 50 ORDER BY id",
        lambda sales, _: sales.filter(col("shop") == 7, col("price") < 50).select(
            "id", total=col("units") * col("price")
        ),
    ),
    (
        "SELECT count(*) FROM sales WHERE price > (SELECT avg(price) FROM sales)",
        lambda sales, _: sales.filter(col("price") > col("price").mean()).select(pl.len()),
    ),
    (
        "SELECT max(total) FROM (SELECT sum(units) OVER (PARTITION BY shop ORDER BY id) AS total FROM sales)",
        lambda sales, _: sales.select(col("units").cum_sum().over("shop").max()),
    ),
]


def tables(rows: int) -> dict[str, pl.DataFrame]:
    random = np.random.default_rng(rows)
    sales = {
        "id": np.arange(rows),
        "shop": random.integers(0, 100, rows),
        "kind": [f"kind {number}" for number in random.integers(0, 20, rows)],
        "units": random.integers(1, 10, rows),
        "price": random.random(rows) * 100,
    }
    shops = {"shop": np.arange(100), "city": [f"city {number % 12}" for number in range(100)]}
    return {"sales": pl.DataFrame(sales), "shops": pl.DataFrame(shops)}


def timed(work: Callable[[], Result], into: list[float]) -> Result:
    start = time.perf_counter()
    result = work()
    into.append((time.perf_counter() - start) * 1e3)
    return result


def as_floats(rows: pa.Table) -> pa.Table:
    """The engines differ in the types of counts and sums, and in the names of columns."""
    columns = [it if answer.kind(it.type) == answer.kind(pa.string()) else it.cast(pa.float64()) for it in rows.columns]
    return pa.table(columns, names=[str(number) for number in range(len(columns))])


def measure(rows: int, cache: str) -> dict[str, list[float]]:
    """Each engine has answered one other query, which has read all of the tables."""
    frames, peer = tables(rows), duckdb.connect()
    session, engine = planfuse.Session(kernel_cache=cache), planfuse.PolarsEngine(raise_on_fail=True)
    for name, frame in frames.items():
        session.register(name, frame)
        peer.from_arrow(frame.to_arrow()).create(name)
        session.sql(f"SELECT DISTINCT * FROM {name}").to_arrow()
        peer.sql(f"SELECT DISTINCT * FROM {name}").fetchall()
        frame.lazy().unique().collect(engine=engine)
        frame.lazy().unique().collect()

    def ask(sql: str) -> pa.Table:
        return session.sql(sql).to_arrow()

    def collect(lazy: pl.LazyFrame) -> pl.DataFrame:
        return lazy.collect(engine=engine)

    times: dict[str, list[float]] = {name: [] for name in ("SQL", "DuckDB", "again", "prepared", "engine", "Polars")}
    for sql, _ in QUERIES:
        got = timed(partial(ask, sql), times["SQL"])
        want = timed(partial(lambda text: peer.sql(text).to_arrow_table(), sql), times["DuckDB"])
        if fault := answer.difference(as_floats(got), as_floats(want)):
            raise ValueError(f"{sql}: {fault}")
    for _, build in QUERIES:
        lazy = build(frames["sales"].lazy(), frames["shops"].lazy())
        ours = timed(partial(collect, lazy), times["engine"])
        assert_frame_equal(ours, timed(lazy.collect, times["Polars"]))
    for sql, _ in QUERIES:
        query = session.sql(sql)
        query.wait_for_kernels()
        for _ in range(9):
            timed(partial(ask, sql), times["again"])
            timed(query.to_arrow, times["prepared"])
    return times


def report(options: argparse.Namespace) -> str:
    with planfuse.device_context(options.device), tempfile.TemporaryDirectory() as cache:
        times = measure(options.rows, cache)
    lines = [
        f"| {len(QUERIES)} queries on {options.rows:,} rows | median ms | mean ms | slowest ms |",
        "|---|--:|--:|--:|",
    ]
    names = {
        "SQL": "A new query, from SQL",
        "DuckDB": "DuckDB",
        "engine": "A new LazyFrame",
        "Polars": "Polars",
        "again": "The same text again",
        "prepared": "A prepared query",
    }
    for key, name in names.items():
        figures = (summary(times[key]) for summary in (statistics.median, statistics.mean, max))
        lines.append(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")
    return "\n".join(lines)
