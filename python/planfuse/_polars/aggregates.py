"""Polars' aggregates that count, add up or pick. Each gives a scalar for a group."""

from __future__ import annotations

from dataclasses import replace

from . import dtypes, nodes
from .frame import Value, View, expect_key
from .nodes import BOOL, FLOAT64, INT64, WIDE, Term, compare, ieee, to_float
from .scope import Call, Scope, aggregate
from .selections import sorted_by


def is_numeric(call: Call, operand: int = 0) -> bool:
    return dtypes.is_number(call.values[operand].dtype) or call.kind(operand) in ("Boolean", "Decimal")


def summand(value: Term) -> tuple[Term, nodes.Type]:
    """What to add up, and the type of the sum, which cannot overflow unless it is a decimal's."""
    if value.type.name == "Decimal":
        return value, nodes.Type("Decimal", 38, value.type.scale)
    return nodes.cast(value, INT64) if value.type == BOOL else value, FLOAT64 if value.type.is_float else WIDE


def sum_as(total: Term, type: nodes.Type) -> Term:
    if type.is_float:
        return to_float(total, type)
    return nodes.retype(total, type) if type.name == "Decimal" else nodes.wrap(total, type)


def sum_of(scope: Scope, value: Term, view: View) -> Term:
    value, type = summand(value)
    return scope.total("Sum", type, value, view)


@aggregate("sum", options=1)
def _sum(call: Call) -> Term:
    call.expect(is_numeric(call) or call.kind() == "Duration")
    total = sum_as(sum_of(call.scope, call.terms[0], call.view), call.type)
    return total if call.options[0] else nodes.coalesce(total, nodes.literal(0, call.type))


def mean_of(scope: Scope, value: Term, view: View) -> Term:
    return ieee(to_float(sum_of(scope, value, view)), "Divide", to_float(scope.count(view, value)))


def from_double(call: Call, number: Term) -> Term:
    """A mean or a quantile of the operand's underlying numbers, in the result's type."""
    if call.type.is_float:
        return to_float(number, call.type)
    if call.kind() == "Date":
        number = ieee(number, "Multiply", 86_400.0 * dtypes.PER_SECOND[call.dtype.time_unit])
    return nodes.retype(nodes.cast(nodes.math("Trunc", number), INT64), call.type)


def underlying(call: Call) -> Term:
    is_time = dtypes.is_temporal(call.values[0].dtype)
    call.expect(is_time or is_numeric(call) and call.type.is_float)
    return nodes.retype(call.terms[0], INT64) if is_time else call.terms[0]


@aggregate("mean", options=1)
def _mean(call: Call) -> Term:
    return from_double(call, mean_of(call.scope, underlying(call), call.view))


def negative(value: Term) -> Term:
    return nodes.call("Negate", value.type, value)


def extreme_of(scope: Scope, value: Term, view: View, *, greatest: bool, takes_nan: bool = False) -> Term:
    """NaN is above all else, also when it is negated. So a minimum skips it, and a maximum finds it."""
    if value.type.is_float and greatest != takes_nan:
        return negative(scope.total("Max" if takes_nan else "Min", value.type, negative(value), view))
    return scope.total("Max" if greatest else "Min", value.type, value, view)


@aggregate("min", "max", options=1)
def _extreme(call: Call) -> Term:
    return extreme_of(call.scope, call.terms[0], call.view, greatest=call.name == "max", takes_nan=call.options[0])


@aggregate("count", options=1, takes_opaque=True)
def _count(call: Call) -> Term:
    call.expect(call.options[0] or call.values[0].origin is None)
    return nodes.cast(call.scope.count(call.view, None if call.options[0] else call.terms[0]), call.type)


def _nulls(call: Call) -> Term:
    return nodes.exact(call.scope.count(call.view), "Subtract", call.scope.count(call.view, call.terms[0]), INT64)


@aggregate("null_count")
def _null_count(call: Call) -> Term:
    return nodes.cast(_nulls(call), call.type)


@aggregate("has_nulls")
def _has_nulls(call: Call) -> Term:
    return compare(_nulls(call), ">", 0)


@aggregate("is_empty", options=1)
def _is_empty(call: Call) -> Term:
    return compare(call.scope.count(call.view, call.terms[0] if call.options[0] else None), "==", 0)


@aggregate("n_unique", options=1)
def _n_unique(call: Call) -> Term:
    distinct = call.scope.total("Count", INT64, call.terms[0], call.view, distinct=True)
    return nodes.exact(distinct, "Add", nodes.cast(_has_nulls(call), INT64), call.type)


@aggregate("bitwise_and", "bitwise_or")
def _of_bits(call: Call) -> Term:
    call.expect(call.kind() == "Boolean")
    return call.scope.total("Max" if call.name == "bitwise_or" else "Min", BOOL, call.terms[0], call.view)


@aggregate("any", "all", options=1)
def _any(call: Call) -> Term:
    call.expect(call.kind() == "Boolean")
    found = call.scope.total("Max" if call.name == "any" else "Min", BOOL, call.terms[0], call.view)
    found = nodes.coalesce(found, nodes.FALSE if call.name == "any" else nodes.TRUE)
    is_decided = found if call.name == "any" else nodes.negated(found)
    return found if call.options[0] else nodes.only_if(nodes.any_of(is_decided, nodes.negated(_has_nulls(call))), found)


def _first_of(call: Call, value: Value, view: View) -> Value:
    return replace(value, term=call.scope.pick(value.term, call.scope.is_first(view), view))


@aggregate("first", "last", "first_non_null", "last_non_null", options=1, takes_opaque=True)
def _first(call: Call) -> Value:
    view = call.view.reversed() if call.name.startswith("last") else call.view
    if call.name.endswith("non_null"):
        call.expect(call.values[0].origin is None)
        view = call.scope.narrowed(view, nodes.is_valid(call.terms[0]))
    return _first_of(call, call.values[0], view)


@aggregate("item", options=1, takes_opaque=True)
def _item(call: Call) -> Value:
    (value,), is_single = call.values, compare(call.scope.count(call.view), "<=" if call.options[0] else "==", 1)
    only = call.scope.total("Max", value.term.type, value.term, call.view)
    return replace(value, term=nodes.provided(is_single, "`item` of a series that does not have one value", only))


@aggregate("get", takes_opaque=True)
def _get(call: Call) -> Value:
    scope, value, index = call.scope, call.values[0], call.constant(1, int)
    view, index = (call.view, index) if index >= 0 else (call.view.reversed(), -1 - index)
    found = scope.pick(value.term, compare(scope.position(view), "==", index), view)
    return replace(value, term=nodes.provided(compare(scope.count(view), ">", index), "an index out of bounds", found))


def _at_extreme(call: Call, key: Term) -> View:
    best = extreme_of(call.scope.rowwise, key, call.view, greatest="max" in call.name)
    return call.scope.narrowed(call.view, compare(key, "==", best))


@aggregate("arg_min", "arg_max")
def _arg_extreme(call: Call) -> Term:
    view = _at_extreme(call, call.terms[0])
    return nodes.cast(call.scope.total("Min", INT64, call.scope.position(call.view), view), call.type)


@aggregate("index_of")
def _index_of(call: Call) -> Term:
    call.expect(call.values[0].dtype == call.values[1].dtype)
    call.expect_arguments(call.values[1].view is None)
    view = call.scope.narrowed(call.view, compare(call.terms[0], "same", call.terms[1]))
    return nodes.cast(call.scope.total("Min", INT64, call.scope.position(call.view), view), call.type)


@aggregate("min_by", "max_by", evaluated=1, takes_opaque=True)
def _by_extreme(call: Call) -> Value:
    by = call.expr.operands[1]
    # Polars makes this of the first row of a sort.
    if by.name == "row_encode_ordered":
        return _first_of(call, call.values[0], sorted_by(call, [(by, call.name == "max_by", False)]))
    key = call.scope.aligned(call.scope.rowwise.evaluate(by), call.view)
    expect_key(key)
    call.expect_arguments(key.view)
    return _first_of(call, call.values[0], _at_extreme(call, key.term))
