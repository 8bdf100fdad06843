"""Lists, arrays and structs, against Polars."""

import datetime as dt
import math
from pathlib import Path

import planfuse
import polars as pl
import pytest
from against_polars import check, check_each
from left_to_polars import check_polars_raises
from polars import col

needs_polars_2 = pytest.mark.skipif(pl.__version__ < "2.2", reason="earlier releases hide some of these from engines")

DATA = pl.DataFrame(
    {
        "id": range(8),
        "g": ["a", "b", None, "a", "b", "a", None, "c"],
        "ns": [[3, 1, 2], [], None, [None, 7, None, -7, 7], [3, 1, 2], [3, 1], [None], [0]],
        "fs": [[0.5, math.nan], [], None, [math.nan], [-0.0, None], [0.0, None], [1.5, -2.0, 1.5], [math.inf]],
        "ws": [["pear", "é"], [], None, ["", None, "a rather long string"], ["pear"], ["a, b"], [None], ["z"]],
        "pair": pl.Series(
            [[1, 2], [2, 1], None, [None, 5], [1, 2], [0, 0], [None, None], [9, 9]], dtype=pl.Array(pl.Int16, 2)
        ),
        "s": [{"a": 1, "b": "x"}, {"a": None, "b": "x"}, None, {"a": 1, "b": None}] * 2,
        "days": [[dt.datetime(2024, 2, 29, 1), None]] * 8,
    }
).with_columns(col("days").cast(pl.List(pl.Datetime("ms", "Asia/Tokyo"))))
ROWS = DATA.lazy()
ns, fs, ws, pair, s = (col(name) for name in ("ns", "fs", "ws", "pair", "s"))


def test_columns_of_files_pass_through(tmp_path: Path) -> None:
    DATA.write_parquet(tmp_path / "t.parquet")
    rows = pl.scan_parquet(tmp_path / "t.parquet")
    check(rows.filter(col("id") != 4).sort("g", "id"))
    check(rows.join(rows.select("ns", "s", id=col("id") + 1), on="id", how="left"), in_order=False)
    check(rows.group_by("g").agg(ns.first(), s.last()), in_order=False)
    rows.filter(col("id") > 0).sink_parquet(tmp_path / "out.parquet", engine=planfuse.PolarsEngine(raise_on_fail=True))
    assert pl.read_parquet(tmp_path / "out.parquet").equals(DATA[1:])


@needs_polars_2
def test_summaries_of_lists() -> None:
    names = ["len", "sum", "mean", "median", "std", "var", "min", "max", "arg_min", "arg_max"]
    check_each([getattr(it, name)() for it in (ns.list, pair.arr) for name in names], DATA)
    check_each([fs.list.min(), fs.list.max(), fs.list.sum(), ws.list.min(), ws.list.max(), ns.list.var(0)], DATA)


@needs_polars_2
def test_parts_of_lists() -> None:
    places = [0, 2, -1, -4, col("id") - 3]
    parts = [it.get(at, null_on_oob=True) for it in (ws.list, pair.arr, col("days").list) for at in places]
    slices = [ns.list.slice(at, length) for at in places for length in (None, 0, 2)]
    check_each([*parts, *slices, ns.list.first(), ws.list.last(), ns.list.head(2), ns.list.tail(2)], DATA)


@needs_polars_2
def test_searching_and_ordering() -> None:
    searches = [ns.list.contains(it, nulls_equal=equal) for it in (7, None, col("id")) for equal in (False, True)]
    sorts = [
        it.list.sort(descending=down, nulls_last=last)
        for it in (fs, ws)
        for down in (False, True)
        for last in (False, True)
    ]
    others = [
        col("id").is_in(ns),
        ns.list.count_matches(7),
        ws.list.drop_nulls(),
        pair.arr.contains(2),
        pair.arr.sort(),
    ]
    check_each([*searches, *sorts, *others, ws.list.join("+"), ws.list.join("", ignore_nulls=False)], DATA)


@needs_polars_2
def test_making_nested_values() -> None:
    lists = [pl.concat_list("id", ns), pl.concat_list("g", "g"), pl.int_ranges(2, "id"), col("g").repeat_by("id")]
    splits = [ws.list.join(",").str.split(it) for it in (",", "", col("g"))]
    structs = [pl.struct("id", ws, inner=s), s.struct.field("b"), s.struct.rename_fields(["p", "q"])]
    choices = [
        pl.when(col("id") > 2).then(ns),
        ns.is_null(),
        ns == ns.shift(4),
        s.eq_missing(s.shift(4)),
        s != s.reverse(),
    ]
    check_each([*lists, *splits, *structs, *choices, pair.arr.to_list()], DATA)


def test_lists_for_groups() -> None:
    lists = {"ids": col("id"), "late": ns.filter(col("id") > 4), "down": s.sort_by("id", descending=True)}
    check(ROWS.group_by("g", maintain_order=True).agg(pl.len(), **lists))
    check(ROWS.select(col("g").implode()))
    check(ROWS.filter(col("id") < 0).select(ws.implode()))


@needs_polars_2
def test_joining_a_group() -> None:
    check(
        ROWS.group_by(col("id") % 3).agg(col("g").str.join("-"), all=col("g").str.join(ignore_nulls=False)),
        in_order=False,
    )


@pytest.mark.parametrize("key", ["ns", "fs", "ws", "pair", "s"])
def test_nested_keys(key: str) -> None:
    check(ROWS.group_by(key).agg(col("id").min()), in_order=False)
    check(ROWS.unique(key, keep="first", maintain_order=True).select("id"))
    for descending, nulls_last in [(False, False), (True, False), (False, True), (True, True)]:
        check(ROWS.sort(key, descending=descending, nulls_last=nulls_last, maintain_order=True).select("id"))


@needs_polars_2
def test_explode_and_unnest() -> None:
    for empty_as_null, keep_nulls in [(True, True), (False, True), (True, False)]:
        check(ROWS.select("id", "ns").explode("ns", empty_as_null=empty_as_null, keep_nulls=keep_nulls))
    check(ROWS.select("g", "pair", other=pair).sort("g", maintain_order=True).explode("pair", "other").with_row_index())
    check(ROWS.select("s", "id").unnest("s"))
    check(ROWS.select("id", "s").unnest("s", separator="."))


@pytest.mark.parametrize("query", [ROWS.select(ns.list.get(2)), ROWS.explode("ns", "ws")])
def test_errors_are_left_to_polars(query: pl.LazyFrame) -> None:
    check_polars_raises(query)
