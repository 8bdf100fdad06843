"""Groups along an index column: `rolling`, and `group_by_dynamic` with windows that do not overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from . import dtypes, nodes
from .frame import Bounds, Value, View
from .nodes import Key, Term, exact
from .reader import Expr
from .refusal import Refusal, refuse_if
from .rounding import divide_down
from .running import around, expect_sorted, steps
from .scope import Call, Scope, special

# Months, weeks, days and nanoseconds, and the part of a date that they are.
_CALENDAR = {(1, 0, 0, 0): "Month", (3, 0, 0, 0): "Quarter", (12, 0, 0, 0): "Year", (0, 1, 0, 0): "Week"}


class _Elementwise(Scope):
    """A row is in many windows, so what it gives them cannot depend on the other rows of one."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Refusal("a rolling group with more than sums, means, counts and extremes")

    total = order = window = position = narrowed = within = partition = _refuse


class _Rolling(_Elementwise):
    def __init__(self, groups: Scope, bounds: Bounds, order: Sequence[Key]) -> None:
        arguments = groups.reader, groups.tables, groups.frame, groups.relation, groups.keys, groups.root
        super().__init__(*arguments)
        self.rowwise, self._groups, self._bounds, self._order = _Elementwise(*arguments), groups, bounds, order

    def total(self, function: str, type: nodes.Type, value: Term | None, view: View, *, distinct: bool = False) -> Term:  # type: ignore[override]
        if distinct:
            self._refuse()
        column = value and self.frame.column(value)
        extreme = {"Extreme": {"value": column, "greatest": function == "Max"}}
        call = extreme if function in ("Min", "Max") else {function: column}
        return self._groups.window(call, type, view, self._bounds, self._order)


def _windows(groups: Scope, index: Value, offset: Any, period: Any, closed: str) -> Scope:
    expect_sorted(groups, index.term, "rolling groups")
    start = steps(offset, index)
    return _Rolling(groups, *around(groups, index, start, start + steps(period, index), closed))


@special("rolling", options=3)
def _rolling_expression(call: Call) -> Value:
    scope, (function, index) = call.scope, call.expr.operands
    refuse_if(not scope.is_scalar(function), "a list for each group")
    return replace(_windows(scope, scope.full_length([index])[0], *call.options).evaluate(function), view=scope.root)


def rolling(groups: Scope, options: Any, names: list[str], exprs: list[Expr]) -> dict[str, Value]:
    """The index and the aggregates, for each of the frame's rows."""
    index = groups.frame.columns[options.index_column]
    values = _windows(groups, index, options.offset, options.period, options.closed_window).evaluate_all(exprs)
    columns = groups.frame.named([(options.index_column, index), *zip(names, values)])
    groups.frame.sort([Key(key, nulls_first=True) for key in groups.keys])
    return columns


def _calendar_window(index: Term, every: Any) -> tuple[Term, Term]:
    start = nodes.call({"Truncate": _CALENDAR[every[:4]]}, index.type, index)
    if every[0]:
        return start, nodes.call("AddMonths", index.type, start, nodes.literal(every[0], nodes.INT32))
    return start, nodes.sql("a + INTERVAL '7 days'", index.type, start) if index.type.unit else exact(
        start, "Add", 7, index.type
    )


def tumbling(groups: Scope, options: Any) -> dict[str, Value]:
    """The further keys that put each row in its window."""
    index, every, closed = groups.frame.columns[options.index_column], options.every, options.closed_window
    refuse_if(options.period != every or closed not in ("left", "right"), "dynamic groups that overlap or leave gaps")
    refuse_if(options.start_by != "window_bound" or options.label == "datapoint", "dynamic groups that follow the data")
    refuse_if(getattr(index.dtype, "time_zone", None) not in (None, "UTC"), "dynamic groups in a time zone")
    refuse_if(dtypes.kind(index.dtype).startswith("UInt"), "dynamic groups of unsigned integers")
    is_date, offset = dtypes.kind(index.dtype) == "Date", steps(options.offset, index)
    refuse_if(is_date and options.include_boundaries, "the boundaries of dynamic groups of dates")
    expect_sorted(groups, index.term, "dynamic groups")
    term = nodes.provided(nodes.is_valid(index.term), "a window by a NULL", index.term)
    if every[0] or every[1]:
        is_plain = every[:4] in _CALENDAR and not every[5] and not offset and closed == "left"
        refuse_if(not is_plain or not dtypes.is_temporal(index.dtype), "dynamic groups of these months or weeks")
        start, end = _calendar_window(term, every)
    else:
        size = steps(every, index)
        refuse_if(size <= 0 or not -size <= offset <= size, "dynamic groups with this length or offset")
        number = divide_down(exact(term, "Subtract", offset + (closed == "right")), size)
        start, end = (exact(exact(number, "Multiply", size), "Add", offset + it, term.type) for it in (0, size))
    keys = {options.index_column: start if options.label == "left" else end}
    keys |= {"_lower_boundary": start, "_upper_boundary": end} if options.include_boundaries else {}
    return groups.frame.named((name, Value(key, index.dtype)) for name, key in keys.items())
