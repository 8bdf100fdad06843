"""Compares results of many millions of rows, in any order, in one parallel pass over each.

A row's exact values are hashed, and the hash picks one of a thousand buckets. Each bucket has the count of its rows, the
sum of their hashes, and for each column of floats a sum that is weighted by the hash, which ties a float to its row.
"""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from .. import answer
from .interfaces import Rows, zero_copy
from .tables import connect, literal

BUCKETS = 1024
FLOATS = ("FLOAT", "DOUBLE")

# DuckDB's type for each column's name.
Types = dict[str, str]


def types_of(rows: duckdb.DuckDBPyRelation) -> Types:
    return dict(zip(rows.columns, map(str, rows.types), strict=True))


def _open(database: duckdb.DuckDBPyConnection, rows: Rows, types: Types) -> duckdb.DuckDBPyRelation:
    if not isinstance(rows, Path):
        return database.from_arrow(zero_copy(rows) if isinstance(rows, pl.DataFrame) else rows)
    if rows.suffix == ".arrow":
        return database.from_arrow(answer.read(rows))
    if rows.suffix == ".csv":
        dialect = """header = true, delim = ',', quote = '"', escape = '"', allow_quoted_nulls = false"""
        return database.sql(f"from read_csv({literal(rows)}, {dialect}, types = {list(types.values())})")
    if rows.suffix == ".jsonl":
        return database.sql(f"from read_json({literal(rows)}, format = 'newline_delimited', columns = {types})")
    if rows.is_dir():
        return database.read_parquet(str(rows / "*" / "*.parquet"), hive_partitioning=True)
    return database.read_parquet(str(rows))


def _buckets(rows: duckdb.DuckDBPyRelation, types: Types) -> pa.Table:
    exact = [f'"{name}" is null' if type_ in FLOATS else f'"{name}"::{type_}' for name, type_ in types.items()]
    floats = [name for name, type_ in types.items() if type_ in FLOATS]
    figures = [f"row_hash % {BUCKETS} as bucket", "count(*) as count", "sum(row_hash) as hashes"]
    figures += [f'sum("{name}" * (1 + row_hash / 2e19)) as "{name}"' for name in floats]
    hashed = rows.select(f"*, hash({', '.join(exact)}) as row_hash")
    return hashed.aggregate(", ".join(figures), "bucket").order("bucket").to_arrow_table()


@dataclass(frozen=True)
class Fingerprint:
    types: Types
    buckets: pa.Table

    @staticmethod
    def of(rows: Rows, types: Types) -> "Fingerprint":
        with connect() as database:
            return Fingerprint(types, _buckets(_open(database, rows, types), types))

    def fault(self, rows: Rows, is_sorted: bool = False) -> str | None:
        """What is wrong with `rows`, if anything is."""
        with connect() as database:
            opened = _open(database, rows, self.types)
            types = types_of(opened)
            if types.keys() != self.types.keys():
                return f"the columns are {list(types)}, not {list(self.types)}"
            for name, type_ in self.types.items():
                if types[name] in FLOATS and type_ not in FLOATS:
                    return f"{name} is {types[name]}, not {type_}"
            if is_sorted:
                keys = opened.select(opened.columns[0]).to_arrow_table().column(0)
                if pc.any(pc.greater(keys[:-1], keys[1:])).as_py():
                    return "the rows are out of order"
            buckets = _buckets(opened, self.types)
        got, want = (sum(it["count"].to_pylist()) for it in (buckets, self.buckets))
        if got != want:
            return f"{got} rows, not {want}"
        if not buckets["hashes"].equals(self.buckets["hashes"]):
            return "some values are not DuckDB's"
        problem = answer.difference(buckets, self.buckets)
        return problem and f"a weighted sum of {problem}"
