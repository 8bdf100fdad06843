"""The jobs. Each query is written twice: as SQL, in which `{0}` and `{1}` stand for its tables, and as a LazyFrame."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Literal

import polars as pl
from polars import col

from .tables import FEWEST_ROWS, Table

MILLION = 1_000_000


@dataclass(frozen=True)
class Query:
    sql: str
    lazy: Callable[..., pl.LazyFrame]
    # Whether the result must ascend by its first column.
    is_sorted: bool = False


@dataclass(frozen=True)
class Sink:
    format: str
    compression: Literal["snappy", "zstd"] = "snappy"
    partition_by: str | None = None


@dataclass(frozen=True)
class Job:
    """Its queries run one after another in one session. With a sink there is only one."""

    tables: tuple[Table, ...]
    queries: tuple[Query, ...]
    sink: Sink | None = None

    def warm_up(self) -> "Job":
        """A small job with the same way in and out, and a query that no real job has."""
        query = Query("select * from {0} where store <> 7", lambda rows: rows.filter(col("store") != 7))
        return job(Table("sales", 200_000, self.tables[0].form), query, self.sink)


def job(tables: Table | tuple[Table, ...], query: Query, sink: Sink | None = None) -> Job:
    return Job(tables if isinstance(tables, tuple) else (tables,), (query,), sink)


def grouped(keys: str, aggregates: str, *expressions: pl.Expr) -> Query:
    sql = f"select {keys}, {aggregates} from {{0}} group by {keys}"
    return Query(sql, lambda rows: rows.group_by(keys.split(", ")).agg(*expressions))


def sums(keys: str, *columns: str) -> Query:
    aggregates = ", ".join(f"sum({name}) as {name}" for name in columns)
    return grouped(keys, f"count(*) as len, {aggregates}", pl.len(), col(columns).sum())


def joined(rows: int, left: str, right: str, outer: bool = False) -> Job:
    other = "name" if right == "key" else "key"
    sql = f"select a.*, b.{other}, b.class, b.v2 from {{0}} a {'left ' * outer}join {{1}} b on a.{left} = b.{right}"
    query = Query(sql, lambda a, b: a.join(b, left_on=left, right_on=right, how="left" if outer else "inner"))
    return job((Table("facts", 50 * MILLION, "frame"), Table("keys", rows, "frame")), query)


def sales(form: str, rows: int = 10 * MILLION, files: int = 1) -> Table:
    return Table("sales", rows, form, files)


PARQUET, CSV, JSONL = Sink("parquet"), Sink("csv"), Sink("jsonl")

LINEITEM, ORDERS = Table("lineitem", None, "parquet"), Table("orders", None, "parquet")
LINEITEM_CSV, ORDERS_JSONL = Table("lineitem", 15 * MILLION, "csv"), Table("orders", 30 * MILLION, "jsonl")
GROUPS = Table("groups", 50 * MILLION, "frame")
QUOTED_CSV, WIDE_CSV = Table("quoted", 5 * MILLION, "csv"), Table("wide", 300_000, "csv")
ARTICLES_CSV, GAPS_CSV = Table("articles", 100_000, "csv"), Table("gaps", 10 * MILLION, "csv")

EVERYTHING = Query("select * from {0}", lambda rows: rows)
BY_KIND = sums("kind", "units", "price")
BY_FLAGS = sums("l_returnflag, l_linestatus", "l_quantity", "l_extendedprice")
NOTES = grouped(
    "kind",
    "sum(price) as price, sum(length(note)) as note",
    col("price").sum(),
    col("note").str.len_chars().cast(pl.Int64).sum(),
)
CONTENTS = grouped(
    "kind",
    "sum(list_sum(cents)) as cents, sum(len(labels)) as labels, max(place.store) as store",
    col("cents").list.sum().sum(),
    col("labels").list.len().cast(pl.Int64).sum(),
    col("place").struct.field("store").max(),
)
SEARCH = Query(
    "select id, price from {0} where note like '%broken!%'",
    lambda rows: rows.filter(col("note").str.contains("broken!", literal=True)).select("id", "price"),
)
DEAR = Query("select * from {0} where price > 500", lambda rows: rows.filter(col("price") > 500))
SORTED = Query(
    "select price, id, customer from {0} order by price",
    lambda rows: rows.select("price", "id", "customer").sort("price"),
    is_sorted=True,
)
RECENT_ITEMS = Query(
    "select l.*, o_orderdate, o_totalprice from {0} l join {1} o on l_orderkey = o_orderkey"
    " where o_orderdate >= date '1996-01-01'",
    lambda items, orders: items.join(
        orders.filter(col("o_orderdate") >= date(1996, 1, 1)).select("o_orderkey", "o_orderdate", "o_totalprice"),
        left_on="l_orderkey",
        right_on="o_orderkey",
    ),
)
TWO_COLUMNS = Query(
    "select *, v1 + v2 as total, v3 * v1 as weighted from {0}",
    lambda rows: rows.with_columns(total=col("v1") + col("v2"), weighted=col("v3") * col("v1")),
)

GROUP_BYS = {
    "few_strings": grouped("id1", "sum(v1) as v1", col("v1").sum()),
    "two_strings": grouped("id1, id2", "sum(v1) as v1", col("v1").sum()),
    "many_strings": grouped("id3", "sum(v1) as v1, avg(v3) as v3", col("v1").sum(), col("v3").mean()),
    "few_integers": grouped("id4", "avg(v1) as v1, avg(v2) as v2, avg(v3) as v3", col("v1", "v2", "v3").mean()),
    "many_integers": grouped("id6", "sum(v1) as v1, sum(v2) as v2, sum(v3) as v3", col("v1", "v2", "v3").sum()),
    "median": grouped(
        "id4, id5", "median(v3) as v3, stddev(v3) as spread", col("v3").median(), col("v3").std().alias("spread")
    ),
    "range": grouped("id3", "max(v1) - min(v2) as v1", col("v1").max() - col("v2").min()),
    "top_two": Query(
        "select id6, v3 from (select id6, v3, row_number() over (partition by id6 order by v3 desc) as place from {0})"
        " where place <= 2",
        lambda rows: rows.group_by("id6").agg(col("v3").top_k(2)).explode("v3"),
    ),
    "correlation": grouped("id2, id4", "power(corr(v1, v2), 2) as v1", pl.corr("v1", "v2") ** 2),
    "six_keys": sums("id1, id2, id3, id4, id5, id6", "v3"),
}

SUITES: dict[str, dict[str, Job]] = {
    "whole": {
        "1000_rows": job(sales("frame", FEWEST_ROWS), BY_KIND),
        "csv_group": job(LINEITEM_CSV, BY_FLAGS),
        "jsonl_group": job(ORDERS_JSONL, sums("o_orderpriority", "o_totalprice")),
        "parquet_group": job(LINEITEM, BY_FLAGS),
        "join_to_host": job((LINEITEM, ORDERS), RECENT_ITEMS),
        "join_to_parquet": job((LINEITEM, ORDERS), RECENT_ITEMS, PARQUET),
        "parquet_to_csv": job(ORDERS, EVERYTHING, CSV),
        "csv_to_parquet": job(LINEITEM_CSV, EVERYTHING, PARQUET),
        "five_group_bys": Job((GROUPS,), tuple(GROUP_BYS.values())[:5]),
        "two_columns": job(GROUPS, TWO_COLUMNS),
    },
    "groupby": {name: job(GROUPS, query) for name, query in GROUP_BYS.items()},
    "join": {
        "small": joined(FEWEST_ROWS, "id1", "key"),
        "medium": joined(50_000, "id2", "key"),
        "medium_outer": joined(50_000, "id2", "key", outer=True),
        "medium_strings": joined(50_000, "id5", "name"),
        "large": joined(50 * MILLION, "id3", "key"),
    },
    "read": {
        "csv": job(sales("csv"), BY_KIND),
        "csv_to_host": job(sales("csv"), EVERYTHING),
        "csv_quoted": job(QUOTED_CSV, NOTES),
        "csv_wide": job(WIDE_CSV, BY_KIND),
        "csv_long_text": job(ARTICLES_CSV, SEARCH),
        "csv_nulls": job(GAPS_CSV, BY_KIND),
        "csv_many_files": job(sales("csv", 2 * MILLION, files=2000), BY_KIND),
        "csv_gzip": job(sales("csv.gz", 2 * MILLION), BY_KIND),
        "csv_zstd": job(sales("csv.zst", 2 * MILLION), BY_KIND),
        "jsonl_escapes": job(Table("quoted", 3 * MILLION, "jsonl"), NOTES),
        "jsonl_wide": job(Table("wide", 100_000, "jsonl"), BY_KIND),
        "jsonl_nulls": job(Table("gaps", 3 * MILLION, "jsonl"), BY_KIND),
        "jsonl_gzip": job(sales("jsonl.gz", MILLION), BY_KIND),
        "parquet_snappy": job(sales("parquet"), sums("customer", "units", "price")),
        "parquet_zstd": job(sales("zstd.parquet"), sums("customer", "units", "price")),
        "parquet_many_files": job(sales("parquet", 2 * MILLION, files=2000), BY_KIND),
        "parquet_nested": job(Table("carts", 10 * MILLION, "parquet"), CONTENTS),
        "parquet_sorted": job(sales("parquet"), SORTED),
        "arrow": job(sales("arrow"), BY_KIND),
        "frame_filter": job(sales("frame"), DEAR),
    },
    "write": {
        "frame_to_parquet": job(sales("frame"), DEAR, PARQUET),
        "frame_to_csv": job(sales("frame"), DEAR, CSV),
        "jsonl": job(sales("parquet"), EVERYTHING, JSONL),
        "zstd": job(sales("parquet"), EVERYTHING, Sink("parquet", compression="zstd")),
        "partitioned": job(sales("parquet"), EVERYTHING, Sink("parquet", partition_by="kind")),
        "quoted_to_csv": job(QUOTED_CSV, DEAR, CSV),
        "wide_to_parquet": job(WIDE_CSV, EVERYTHING, PARQUET),
        "long_text_to_parquet": job(ARTICLES_CSV, EVERYTHING, PARQUET),
        "nulls_to_parquet": job(GAPS_CSV, EVERYTHING, PARQUET),
    },
    "small": {
        "csv": job(sales("csv", FEWEST_ROWS), BY_KIND),
        "csv_100k": job(sales("csv", 100_000), BY_KIND),
        "jsonl": job(sales("jsonl", FEWEST_ROWS), BY_KIND),
        "parquet": job(sales("parquet", FEWEST_ROWS), BY_KIND),
        "frame_100k": job(sales("frame", 100_000), BY_KIND),
        "csv_to_parquet": job(sales("csv", FEWEST_ROWS), DEAR, PARQUET),
        "parquet_to_csv": job(sales("parquet", FEWEST_ROWS), DEAR, CSV),
    },
}
JOBS = {f"{suite}/{name}": each for suite, jobs in SUITES.items() for name, each in jobs.items()}
