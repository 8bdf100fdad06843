"""Comparisons, conditions, NULLs and lookups."""

from __future__ import annotations

import math
from dataclasses import replace

import polars as pl

from . import dtypes, nodes
from .arithmetic import rescaled
from .casts import MOST_CATEGORIES, convert, lookup
from .dtypes import DType, kind
from .frame import Value, expect_key
from .nodes import BOOL, Column, Constant, Term, compare
from .reader import Expr, series_of
from .refusal import Refusal, refuse_if
from .scope import Call, elementwise

COMPARISONS = {
    "operator.eq": "==",
    "operator.not_eq": "!=",
    "operator.lt": "<",
    "operator.lt_eq": "<=",
    "operator.gt": ">",
    "operator.gt_eq": ">=",
    "operator.eq_validity": "same",
}
# A longer list takes more time to compile than to join with.
_MOST_LISTED = 1024


def _boolean(call: Call, term: Term) -> Value:
    """Spares asking Polars for the type."""
    return Value(term, pl.Boolean(), next((value.view for value in call.values if value.view), None))


def comparable(a: Value, b: Value) -> tuple[Term, Term]:
    kinds = {kind(a.dtype), kind(b.dtype)}
    if kinds == {"Decimal"}:
        scale = max(a.dtype.scale, b.dtype.scale)
        return rescaled(a.term, scale - a.dtype.scale), rescaled(b.term, scale - b.dtype.scale)
    if a.dtype == b.dtype or kinds == {"String", "Categorical"} or all(dtypes.is_integer(it.dtype) for it in (a, b)):
        return a.term, b.term
    if "Null" in kinds or kinds == {"String", "Enum"}:
        dtype = b.dtype if kind(a.dtype) == "Null" or kind(b.dtype) == "Enum" else a.dtype
        return convert(a, dtype), convert(b, dtype)
    raise Refusal(f"a comparison of {kind(a.dtype)} with {kind(b.dtype)}")


@elementwise(*COMPARISONS, "operator.not_eq_validity")
def _compare(call: Call) -> Value:
    a, b = comparable(*call.values)
    if call.name not in COMPARISONS:
        return _boolean(call, nodes.negated(compare(a, "same", b)))
    return _boolean(call, compare(a, COMPARISONS[call.name], b))


@elementwise("is_between", options=1)
def _is_between(call: Call) -> Value:
    above, below = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "none": (">", "<")}[
        call.options[0]
    ]
    (x, low), (y, high) = (comparable(call.values[0], bound) for bound in call.values[1:])
    return _boolean(call, nodes.all_of(compare(x, above, low), compare(y, below, high)))


def _truths(call: Call) -> list[Term]:
    call.expect(all(dtypes.is_number(it.dtype) or kind(it.dtype) in ("Boolean", "Null") for it in call.values))
    return [convert(value, pl.Boolean()) for value in call.values]


@elementwise("operator.logical_and", "operator.logical_or", "all_horizontal", "any_horizontal")
def _connect(call: Call) -> Value:
    connective = nodes.all_of if call.name in ("operator.logical_and", "all_horizontal") else nodes.any_of
    return _boolean(call, connective(*_truths(call)))


@elementwise("operator.and", "operator.or", "operator.xor")
def _bitwise(call: Call) -> Value:
    (a, b), operation = call.terms, call.name.partition(".")[2].capitalize()
    call.expect(call.kind(0) == call.kind(1))
    if call.kind() == "Boolean":
        return _boolean(call, compare(a, "!=", b) if operation == "Xor" else nodes.term(operation, BOOL, a, b))
    call.expect(dtypes.is_integer(call.values[0].dtype) and not dtypes.is_wide(call.values[0].dtype))
    return replace(_boolean(call, nodes.call({"Bits": operation}, a.type, a, b)), dtype=call.values[0].dtype)


@elementwise("not")
def _not(call: Call) -> Value:
    (value,) = call.values
    if call.kind() == "Boolean":
        return _boolean(call, nodes.negated(value.term))
    call.expect(dtypes.is_integer(value.dtype) and call.kind() != "UInt128")
    flipped = nodes.exact(nodes.literal(-1, nodes.INT64), "Subtract", value.term)
    return replace(value, term=nodes.wrap(flipped, value.term.type))


@elementwise("dynamic_pred", options=1, evaluated=0)
def _hint(call: Call) -> Value:
    """Lets Polars drop early the rows that a later step would."""
    return Value(nodes.TRUE, pl.Boolean(), None)


@elementwise("set_sorted", options=2, takes_opaque=True)
def _set_sorted(call: Call) -> Value:
    return call.values[0]


@elementwise("is_null", "is_not_null")
def _is_null(call: Call) -> Value:
    return _boolean(call, (nodes.is_null if call.name == "is_null" else nodes.is_valid)(call.terms[0]))


@elementwise("is_nan", "is_not_nan", "is_finite", "is_infinite")
def _classify(call: Call) -> Value:
    call.expect(dtypes.is_number(call.values[0].dtype))
    x = nodes.to_float(call.terms[0])
    if call.name == "is_infinite":
        return _boolean(call, compare(nodes.call("Abs", x.type, x), "==", math.inf))
    test = nodes.is_finite(x) if call.name == "is_finite" else nodes.is_nan(x)
    return _boolean(call, nodes.negated(test) if call.name == "is_not_nan" else test)


@elementwise("is_close", options=3)
def _is_close(call: Call) -> Value:
    call.expect(all(dtypes.is_number(value.dtype) for value in call.values))
    (a, b), (absolute, relative, nans_equal) = map(nodes.to_float, call.terms), call.options
    call.expect_arguments(absolute >= 0 and relative >= 0)
    gap, *sizes = (nodes.call("Abs", a.type, it) for it in (nodes.ieee(a, "Subtract", b), a, b))
    limits = [*(nodes.ieee(size, "Multiply", relative) for size in sizes), nodes.literal(absolute, a.type)]
    is_near = nodes.all_of(
        nodes.is_finite(a), nodes.is_finite(b), nodes.any_of(*(compare(gap, "<=", it) for it in limits))
    )
    is_same = nodes.all_of(compare(a, "==", b), None if nans_equal else nodes.negated(nodes.is_nan(a)))
    return _boolean(call, nodes.only_if(nodes.is_valid(gap), nodes.any_of(is_near, is_same)))


def _results(call: Call, values: list[Value]) -> list[Term]:
    return [convert(value, call.dtype) for value in values]


@elementwise("when")
def _when(call: Call) -> Term:
    call.expect(call.kind() == "Boolean")
    return nodes.case(call.terms[0], *_results(call, call.values[1:]))


@elementwise("fill_null", "coalesce")
def _coalesce(call: Call) -> Term:
    return nodes.coalesce(*_results(call, call.values))


@elementwise("min_horizontal", "max_horizontal")
def _extreme(call: Call) -> Term:
    """Skips NULL, and NaN unless nothing else is left."""
    best, *rest = _results(call, call.values)
    for other in rest:
        wins = compare(other, "<" if call.name == "min_horizontal" else ">", best)
        if best.type.is_float:
            wins = nodes.any_of(nodes.is_nan(best), nodes.all_of(wins, nodes.negated(nodes.is_nan(other))))
        best = nodes.case(nodes.all_of(wins, nodes.is_valid(other)), other, nodes.coalesce(best, other))
    return best


def _items(call: Call, expr: Expr) -> tuple[list[Constant], DType]:
    """Of a literal list, as they are held, and their type."""
    is_imploded = expr.name == "implode"
    expr = expr.operands[0] if is_imploded else expr
    series = series_of(expr)
    if series is not None:
        if not is_imploded:
            refuse_if(
                kind(series.dtype) != "List" or len(series) != 1 or series.has_nulls(), f"`{call.name}` with lists"
            )
            series = series[0]
        assert series is not None
        return dtypes.held_values(series), series.dtype
    is_list = expr.name == "lit" and not is_imploded and isinstance(expr.options[0], list)
    refuse_if(not is_list, f"`{call.name}` with values that are not a literal list")
    dtype = expr.options[1].inner
    return [dtypes.held_value(item, dtype) for item in expr.options[0]], dtype


def _listed(call: Call, operand: int, dtype: DType) -> list[Term]:
    items, own = _items(call, call.expr.operands[operand])
    texts = {kind(own), kind(dtype)} == {"String", "Categorical"}
    refuse_if(own != dtype and kind(own) != "Null" and not texts, f"`{call.name}` of {kind(dtype)} with {kind(own)}")
    return [nodes.literal(item, dtypes.held_as(dtype)) for item in items]


@elementwise("is_in", options=1, evaluated=1)
def _is_in(call: Call) -> Value:
    (needle,), (nulls_equal,), haystack = call.values, call.options, call.expr.operands[1]
    if haystack.name == "implode" and haystack.operands[0].name != "lit":
        return _boolean(call, _is_in_column(call, haystack.operands[0]))
    items, own = _items(call, haystack)
    found = nodes.only_if(nodes.is_valid(needle.term), nodes.FALSE)
    is_plain = own == needle.dtype and (dtypes.is_number(own) or kind(own) == "String")
    if len(items) > _MOST_LISTED and is_plain and needle.view:
        found = _is_in_table(call, pl.Series(items, dtype=own))
    elif present := [term for item, term in zip(items, _listed(call, 1, needle.dtype)) if item is not None]:
        found = nodes.term("InList", BOOL, needle.term, *present)
    return _boolean(call, nodes.coalesce(found, nodes.literal(None in items, BOOL)) if nulls_equal else found)


def _is_in_table(call: Call, items: pl.Series) -> Term:
    frame, (needle,), mark = call.scope.frame, call.terms, Column("found", BOOL)
    table = call.scope.tables.of_series([("item", items)], len(items))
    is_match = compare(needle, "==", table.columns["item"].term)
    frame.node = nodes.relation({"Join": {"Mark": mark}}, frame.node, table.node, is_match)
    return nodes.only_if(nodes.is_valid(needle), mark)


def _is_in_column(call: Call, expr: Expr) -> Term:
    scope, (needle,) = call.scope, call.values
    haystack = scope.rowwise.evaluate(expr)
    expect_key(haystack)
    call.expect(haystack.dtype == needle.dtype)
    call.expect_arguments(needle.view and haystack.view)
    assert haystack.view is not None
    frame, mask = scope.frame, haystack.view.mask
    column, mark = frame.column(haystack.term), Column("found", BOOL)
    again, twins = frame.again([column, *scope.partition(), *([mask] if mask else [])])
    is_match = nodes.all_of(
        compare(needle.term, "same" if call.options[0] else "==", twins[column]),
        *(compare(key, "same", twins[key]) for key in scope.keys),
        mask and twins[mask],
    )
    frame.node = nodes.relation({"Join": {"Mark": mark}}, frame.node, again, is_match)
    return mark if call.options[0] else nodes.only_if(nodes.is_valid(needle.term), mark)


@elementwise("replace", "replace_strict", evaluated=1)
def _replace(call: Call) -> Term:
    (value,) = call.values
    keys, _ = _items(call, call.expr.operands[1])
    # To Polars all NaNs are one key, and so are both zeros.
    distinct = {repr(key + 0.0) if isinstance(key, float) else key for key in keys}
    refuse_if(len(distinct) < len(keys) or len(keys) > MOST_CATEGORIES, f"`{call.name}` of these values")
    old, new = _listed(call, 1, value.dtype), _listed(call, 2, call.dtype)
    refuse_if(len(new) not in (1, len(old)), f"`{call.name}` with lists of different lengths")
    pairs = list(zip(old, new * len(old) if len(new) == 1 else new))
    if call.name == "replace":
        otherwise = value.term
    elif len(call.expr.operands) > 3:
        default = call.scope.evaluate(call.expr.operands[3])
        refuse_if(default.origin is not None, f"`{call.name}` with a default of type {default.described()}")
        call.expect_arguments(value.view or not default.view)
        otherwise = convert(call.scope.aligned(default, value.view) if value.view else default, call.dtype)
    else:
        otherwise = nodes.provided(
            nodes.is_null(value.term), "a value without a replacement", nodes.literal(None, call.type)
        )
    return lookup(value.term, pairs, otherwise, "same")
