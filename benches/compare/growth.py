"""Times queries of a usual size and of ten times that, from their text to their answer, with nothing compiled yet."""

import argparse
import functools
import time
from collections.abc import Callable

import planfuse
import polars as pl

COLUMNS = 1000


def each(form: str, count: int, separator: str = ", ") -> str:
    return separator.join(form.format(number) for number in range(count))


def nested(form: str, count: int, innermost: str) -> str:
    return functools.reduce(lambda inner, number: form.format(inner, number), range(count), innermost)


# The usual size, and the query of a given size.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "columns": (100, lambda n: f"SELECT {each('c{}', n)} FROM t WHERE c0 > 0"),
    "sorted columns": (100, lambda n: f"SELECT {each('c{}', n)} FROM t ORDER BY c0"),
    "joined columns": (100, lambda n: f"SELECT {each('a.c{}', n)} FROM t a JOIN t b ON a.c0 = b.c1"),
    "sums": (50, lambda n: f"SELECT {each('sum(c{})', n)} FROM t GROUP BY s"),
    "group keys": (10, lambda n: f"SELECT count(*) FROM t GROUP BY {each('c{}', n)}"),
    "window functions": (10, lambda n: f"SELECT {each('sum(c{}) OVER (ORDER BY c0)', n)} FROM t"),
    "terms of OR": (50, lambda n: f"SELECT s FROM t WHERE {each('c0 = {0} AND c1 > {0}', n, ' OR ')}"),
    "branches of CASE": (50, lambda n: f"SELECT CASE {each('WHEN c0 < {0} THEN c1 + {0}', n, ' ')} END FROM t"),
    "items of IN": (1000, lambda n: f"SELECT s FROM t WHERE c0 IN ({each('{}7', n)})"),
    "rows of VALUES": (1000, lambda n: f"SELECT sum(a + b) FROM (VALUES {each('({0}, {0}1)', n)}) v(a, b)"),
    "nested expressions": (20, lambda n: f"SELECT {nested('({} % 9 + c{})', n, 'c0')} FROM t"),
    "nested queries": (10, lambda n: nested("SELECT c0 + 1 AS c0 FROM ({}) WHERE c0 <> {}", n, "SELECT c0 FROM t")),
    "unions": (10, lambda n: each("SELECT c{0} FROM t WHERE c0 > {0}", n, " UNION ALL ")),
    "joins": (6, lambda n: f"SELECT count(*) FROM t {each('JOIN t r{0} ON r{0}.c0 = t.c{0}', n, ' ')}"),
    "subqueries": (5, lambda n: f"SELECT {each('(SELECT max(c{}) FROM t i WHERE i.s = t.s)', n)} FROM t"),
    "words of a pattern": (20, lambda n: f"SELECT s FROM t WHERE s ~ '^({each('w{}x', n, '|')})$'"),
}


def milliseconds(table: pl.DataFrame, sql: str) -> float:
    session = planfuse.Session(kernel_cache=False)
    session.register("t", table)
    start = time.perf_counter()
    session.sql(sql).to_polars()
    return (time.perf_counter() - start) * 1e3


def report(options: argparse.Namespace) -> str:
    table = pl.DataFrame({"s": ["a", "b", None], **{f"c{n}": [n, None, 7] for n in range(COLUMNS)}})
    lines = ["| what grows | usual size | ms | ms at ten times that | ratio |", "|---|--:|--:|--:|--:|"]
    with planfuse.device_context(options.device):
        milliseconds(table, "SELECT max(c0) FROM t")
        for name, (size, query) in SHAPES.items():
            if options.only.search(name):
                usual, large = (milliseconds(table, query(it)) for it in (size, 10 * size))
                lines.append(f"| {name} | {size:,} | {usual:,.0f} | {large:,.0f} | {large / usual:.0f} |")
    return "\n".join(lines)
