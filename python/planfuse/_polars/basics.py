"""The leaves of expressions, and `over`."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from . import dtypes, nodes
from .frame import Frame, Value, View
from .reader import Expr, series_of, sort_keys
from .refusal import Refusal, refuse_if
from .scope import Call, special


@special("col", options=1)
def _column(call: Call) -> Value:
    value = call.scope.frame.columns.get(call.options[0])
    if value is None:
        raise Refusal(f"the column {call.options[0]!r}, which is not in the frame")
    return value if value.view == call.scope.root else replace(value, view=call.scope.root)


@special("lit", options=2)
def _literal(call: Call) -> Value:
    series = series_of(call.expr)
    if series is None:
        return Value(dtypes.literal(*call.options), call.options[1], None)
    _expect_height(call, len(series), "a literal series")
    frame, rows = call.scope.frame, call.scope.tables.of_series([("series", series)], len(series))
    same = nodes.compare(frame.positions(), "==", rows.positions())
    frame.node = nodes.relation({"Join": "Inner"}, frame.node, rows.node, same)
    return rows.columns["series"]


def _expect_height(call: Call, height: int | None, what: str) -> None:
    refuse_if(call.scope.partition(), f"{what} in a group")
    refuse_if(height is None or height != call.scope.frame.height, f"{what} that may not be as long as the frame")


def fixed_height(expr: Expr) -> int | None:
    """Of a series that takes nothing from the frame."""
    if (series := series_of(expr)) is not None:
        return len(series)
    numbers = [it.options[0] if it.name == "lit" else None for it in expr.operands]
    if expr.name == "int_range" and expr.options[0] and all(type(number) is int for number in numbers):
        return max(-((numbers[0] - numbers[1]) // expr.options[0]), 0)  # type: ignore[operator]
    if expr.name == "repeat" and type(numbers[1]) is int and numbers[1] >= 0:
        return numbers[1]
    return None


def _is_len(expr: Expr) -> bool:
    if expr.name == "cast":
        return expr.options[0] == pl.Int64 and _is_len(expr.operands[0])
    return expr.name == "len" or (expr.name, expr.options) == ("count", (True,)) and expr.operands[0].name == "col"


@special("int_range", options=2)
def _int_range(call: Call) -> Value:
    (step, dtype), start = call.options, call.constant(0, int)
    if not (start == 0 and step == 1 and _is_len(call.expr.operands[1])):
        _expect_height(call, fixed_height(call.expr), "a range")
    steps = nodes.exact(call.scope.position(call.scope.root), "Multiply", step)
    return Value(nodes.exact(steps, "Add", start, dtypes.held_as(dtype)), dtype, call.scope.root)


@special("repeat")
def _repeat(call: Call) -> Value:
    if not _is_len(call.expr.operands[1]):
        _expect_height(call, fixed_height(call.expr), "`repeat`")
    refuse_if(not call.scope.is_scalar(call.expr.operands[0]), "`repeat` of a series")
    return replace(call.scope.evaluate(call.expr.operands[0]), view=call.scope.root)


@special("len")
def _len(call: Call) -> Value:
    return Value(nodes.cast(call.scope.count(call.scope.root), call.type), call.dtype, None)


@special("over", options=4)
def _over(call: Call) -> Value:
    mapping, has_order, descending, nulls_last = call.options
    refuse_if(mapping != "groups_to_rows", f"`over` with the mapping {mapping!r}")
    outer, (function, *operands) = call.scope, call.expr.operands
    # Inside groups, Polars breaks ties in one way to evaluate, and in another to put the values back.
    refuse_if(
        outer.keys and has_order and not outer.is_scalar(function) and (descending or outer.root != View()),
        "`over` with this order inside a group",
    )
    order = sort_keys(operands[0], descending, nulls_last) if has_order else []
    values = outer.full_length([*(key[0] for key in order), *operands[has_order:]])
    root = outer.sorted(outer.root, [(value.term, *key[1:]) for value, key in zip(values, order)])
    inner = outer.within([outer.frame.column(value.term, "key") for value in values[len(order) :]], root)
    return replace(inner.aligned(inner.evaluate(function), root), view=outer.root)


def stand_in(schema: dict[str, dtypes.DType]) -> Frame:
    """Takes the place of a relation that was refused, so that the rest of the plan can be checked."""
    frame = Frame(nodes.one_row())
    for name, dtype in schema.items():
        if dtypes.is_held(dtype):
            frame.columns[name] = Value(nodes.Column(name, dtypes.held_as(dtype)), dtype, View())
        else:
            frame.columns[name] = Value(nodes.Ordinal(), dtype, origin=pl.Series())
    return frame
