"""The check must take every answer that SQL allows, and no other."""

import itertools
import math
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from .answer import Ending, Reference, fault


def reference(sql: str, **columns: Any) -> Reference:
    """Of a query on the table `t`, after a trip to the disk."""
    with duckdb.connect() as database, tempfile.TemporaryDirectory() as folder:
        database.register("t", pa.table(columns))
        Reference.compute(sql, lambda text: database.sql(text).to_arrow_table()).save(Path(folder) / "answer")
        return Reference.load(Path(folder) / "answer")


def accepts(want: Reference, *columns: Any) -> bool:
    return fault(pa.table(list(columns), names=[f"c{index}" for index in range(len(columns))]), want) is None


class Answers(unittest.TestCase):
    def test_without_an_order_rows_are_a_multiset(self) -> None:
        want = reference("from t", k=[1, 1, 2, None], v=["a", "a", "b", ""])
        self.assertTrue(accepts(want, [None, 1, 2, 1], ["", "a", "b", "a"]))
        for wrong in [
            ([1, 2, 2, None], ["a", "b", "b", ""]),
            ([1, 1, 2, None], ["a", "b", "a", ""]),
            ([1, 1, 2, 0], ["a", "a", "b", ""]),
            ([1, 1, 2, None], ["a", "a", "b", None]),
            ([1, 2, None], ["a", "b", ""]),
            ([1, 1, 2, None, None], ["a", "a", "b", "", ""]),
            ([1, 1, 2, None],),
        ]:
            self.assertFalse(accepts(want, *wrong), wrong)

    def test_only_floats_have_a_tolerance(self) -> None:
        values = [1e6, 0.0, math.nan, math.inf, None]
        want = reference("from t", x=values)
        self.assertTrue(accepts(want, [1e6 + 1e-5, -0.0, *values[2:]]))
        for position, wrong in enumerate([1e6 + 0.01, 1e-9, 1.0, 1e308, math.nan]):
            self.assertFalse(accepts(want, [*values[:position], wrong, *values[position + 1 :]]), wrong)
        want = reference("from t", x=[Decimal("12345678901234.50")])
        self.assertTrue(accepts(want, pa.array([Decimal("12345678901234.5")], pa.decimal128(38, 4))))
        for other in [
            Decimal("12345678901234.51"),
            Decimal("12345678901234.501"),
            12345678901234.5,
            "12345678901234.50",
        ]:
            self.assertFalse(accepts(want, [other]), other)

    def test_storage_does_not_matter(self) -> None:
        want = reference("select s, sum(n) from t group by s", s=["a", "b"], n=[1, 2])
        self.assertTrue(accepts(want, pa.array(["b", "a"], pa.string_view()), pa.array([2, 1], pa.int32())))

    def test_exactly_the_windows_of_sorted_orders_pass(self) -> None:
        rows = list(zip([1, 1, 2, 2, None], "abcde", strict=True))
        orders = [order for order in itertools.permutations(rows) if [k for k, _ in order] == [1, 1, 2, 2, None]]
        for limit, offset in [(1, 0), (3, 0), (2, 1), (3, 1), (3, 3), (4, 0)]:
            sql = f"select k, v from t order by k nulls last limit {limit} offset {offset}"
            want = reference(sql, k=[k for k, _ in rows], v=[v for _, v in rows])
            allowed = {order[offset : offset + limit] for order in orders}
            for got in itertools.product([*rows, (2, "a")], repeat=min(limit, len(rows) - offset)):
                columns = pa.array([k for k, _ in got], pa.int64()), [v for _, v in got]
                self.assertEqual(accepts(want, *columns), got in allowed, (sql, got))

    def test_ties_reach_far_past_the_window(self) -> None:
        want = reference("from t order by k limit 2 offset 3000", k=[n // 2000 for n in range(6000)], v=range(6000))
        self.assertTrue(accepts(want, [1, 1], [3999, 2000]))
        self.assertFalse(accepts(want, [1, 1], [4000, 2000]))

    def test_an_order_without_a_limit_is_checked(self) -> None:
        want = reference("from t order by k desc", k=[1, 2, 2], v=[1, 2, 3])
        self.assertTrue(accepts(want, [2, 2, 1], [2, 3, 1]) and accepts(want, [2, 2, 1], [3, 2, 1]))
        self.assertFalse(accepts(want, [1, 2, 2], [1, 2, 3]) or accepts(want, [2, 2, 1], [1, 2, 3]))

    def test_a_limit_without_an_order_takes_any_rows(self) -> None:
        want = reference("from t limit 2", v=range(500))
        self.assertTrue(accepts(want, [499, 0]))
        self.assertFalse(accepts(want, [7, 7]) or accepts(want, [7, 500]))

    def test_no_rows(self) -> None:
        want = reference("from t order by v limit 2 offset 9", v=[1])
        self.assertTrue(accepts(want, pa.array([], pa.int64())))
        self.assertFalse(accepts(want, [1]))

    def test_only_the_outermost_order_counts_and_it_may_go_by_other_columns(self) -> None:
        self.assertEqual(Ending.of("select a from (select f(a) from t order by a limit 3)").keys, [])
        want = reference("select k from t order by v limit 2", k=[1, 2, 3], v=[6, 5, 4])
        self.assertTrue(accepts(want, [3, 2]))
        self.assertFalse(accepts(want, [2, 3]))
        ending = Ending.of("select t.a, b as c, d from t order by t.a desc, B, 3")
        self.assertEqual(ending.columns(["a", "c", "d"]), ["a", "c", "d"])
