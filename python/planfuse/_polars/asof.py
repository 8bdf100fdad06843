"""`join_asof`: both sides' keys are sorted together, and each left row takes the latest right row that it has passed."""

from __future__ import annotations

import datetime as dt
from typing import Any

import polars as pl

from . import dtypes, nodes
from .frame import EDGE, Frame, Value, column_of, expect_key, rows_away
from .nodes import INT64, Column, Key, Term, compare
from .refusal import Refusal, refuse_if
from .stacking import stacked


def _latest(frame: Frame, groups: list[Column], order: list[Key], value: Column, last: int) -> Column:
    nth = {"value": value, "number": {"Fixed": -1}, "skips_nulls": True}
    return frame.window(groups, order, {"Nth": nth}, value.type, (EDGE, rows_away(last)))


def _keys(side: Frame, key: Value, by: list[str], *, is_left: bool) -> Frame:
    """The side's rows that can match. Polars' answer for keys that are not sorted is its own, so those fail."""
    side.ordinal()
    columns = side.columns
    side.columns = side.named([("key", key), *((f"by {at}", columns[name]) for at, name in enumerate(by))])
    rows, side.columns = side.copy(), columns
    (own, *groups), ordinal = rows.columns.values(), rows.ordinal()
    for value in groups:
        expect_key(value)
    before = _latest(rows, [column_of(value) for value in groups], [Key(ordinal)], column_of(own), -1)
    is_sorted = nodes.coalesce(compare(before, "<=", own.term), nodes.TRUE)
    is_plain = nodes.negated(nodes.is_true(nodes.is_nan(own.term))) if own.term.type.is_float else None
    rows.keep(nodes.require(nodes.all_of(is_sorted, is_plain), "`join_asof` on keys that are not sorted, or NaN"))
    rows.keep(nodes.all_of(*(nodes.is_valid(value.term) for value in (own, *groups))))
    values = {
        "key": own,
        "row": Value(ordinal, pl.Int64()),
        "is_left": Value(nodes.literal(is_left, nodes.BOOL), pl.Boolean()),
    }
    rows.columns = rows.named([*values.items(), *((f"by {at}", value) for at, value in enumerate(groups))])
    return rows


def _distance(a: Term, b: Term) -> Term:
    difference = nodes.ieee(a, "Subtract", b) if a.type.is_float else nodes.exact(a, "Subtract", b)
    return nodes.call("Abs", difference.type, difference)


def _tolerance(tolerance: object, dtype: dtypes.DType) -> int | float:
    if isinstance(tolerance, dt.timedelta) and dtypes.kind(dtype) in ("Datetime", "Duration"):
        return dtypes.ticks(tolerance, dtype.time_unit)
    if type(tolerance) is int and dtypes.kind(dtype) not in ("String", "Decimal") and tolerance >= 0:
        return tolerance
    if type(tolerance) is float and dtypes.is_float(dtype) and tolerance >= 0:
        return tolerance
    raise Refusal("`join_asof` with this tolerance")


def match(
    left: Frame, left_key: Value, right: Frame, right_key: Value, options: list[Any]
) -> tuple[Term, list[tuple[str, str]]]:
    """Gives the left side its match's ordinal. Returns the predicate for a left join, and the `by` columns to merge."""
    strategy, tolerance, tolerance_text, left_by, right_by, allows_equal, _ = options
    left_by, right_by, dtype = left_by or [], right_by or [], left_key.dtype
    is_measurable = dtypes.is_number(dtype) or dtypes.is_temporal(dtype)
    refuse_if(
        not is_measurable and (dtypes.kind(dtype), strategy == "nearest") != ("String", False),
        "`join_asof` on this type",
    )
    refuse_if(tolerance is None and tolerance_text is not None, "`join_asof` with this tolerance")
    both = stacked(
        [_keys(left, left_key, left_by, is_left=True), _keys(right, right_key, right_by, is_left=False)], in_order=False
    )
    key, row, is_left, *groups = map(column_of, both.columns.values())
    right_row, right_value = (both.column(nodes.only_if(nodes.negated(is_left), it)) for it in (row, key))

    def nearest(*, ahead: bool) -> tuple[Term, Term]:
        """Among equal keys, looking ahead finds the first, and all else the last."""
        order = [Key(key, ahead), Key(is_left, not allows_equal), Key(row, strategy == "forward")]
        return _latest(both, groups, order, right_row, 0), _latest(both, groups, order, right_value, 0)

    found, value = nearest(ahead=strategy == "forward")
    if strategy == "nearest":
        later, later_value = nearest(ahead=True)
        stays = nodes.any_of(nodes.is_null(later), compare(_distance(key, value), "<", _distance(key, later_value)))
        found, value = nodes.case(stays, found, later), nodes.case(stays, value, later_value)
    if tolerance is not None:
        found = nodes.only_if(compare(_distance(key, value), "<=", _tolerance(tolerance, dtype)), found)
    found = both.column(found, "match")
    both.keep(is_left)
    matched = Column("match", INT64)
    same_row = compare(left.ordinal(), "==", row)
    left.node = nodes.relation({"Join": {"Left": nodes.renames([(found, matched)])}}, left.node, both.node, same_row)
    return compare(matched, "==", right.ordinal()), list(zip(left_by, right_by, strict=True))
