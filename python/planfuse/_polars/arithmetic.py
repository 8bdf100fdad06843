"""Polars' arithmetic. Integers wrap, floats follow IEEE 754, and decimals round to the scale of the result."""

from __future__ import annotations

import polars as pl

from . import dtypes, nodes
from .casts import WRAPPING, convert
from .dtypes import kind
from .frame import Value
from .nodes import INT64, WIDE, Term, compare, exact, ieee
from .rounding import divide_down, divide_to_even, drop_digits, modulo
from .scope import Call, elementwise

_OPERATIONS = {
    "operator.plus": "Add",
    "operator.minus": "Subtract",
    "operator.multiply": "Multiply",
    "operator.true_divide": "Divide",
    "operator.divide": "FloorDivideIntegers",
    "operator.floor_divide": "FloorDivide",
    "operator.modulus": "Modulo",
}


@elementwise(*_OPERATIONS)
def _operator(call: Call) -> Term:
    return operate(call, call.values[0], _OPERATIONS[call.name], call.values[1])


@elementwise("fused", options=1)
def _fused(call: Call) -> Term:
    """Polars still rounds twice."""
    a, b, c = call.values
    call.expect_arguments(call.options[0] in ("fma", "fms", "fsm"))
    if call.options[0] == "fsm":
        return operate(call, a, "Subtract", Value(operate(call, b, "Multiply", c), call.dtype))
    product = Value(operate(call, a, "Multiply", b), call.dtype)
    return operate(call, product, "Add" if call.options[0] == "fma" else "Subtract", c)


def operate(call: Call, a: Value, operation: str, b: Value) -> Term:
    """With the type of the call's result."""
    dtype, kinds = call.dtype, {kind(a.dtype), kind(b.dtype)}
    if operation == "FloorDivideIntegers":
        call.expect(dtypes.is_number(dtype))
        operation = "FloorDivide" if dtypes.is_integer(dtype) else "Divide"
    if kinds == {"String"} or kinds == {"Binary"}:
        call.expect(operation == "Add")
        return nodes.call("Concat", call.type, a.term, b.term)
    if kinds == {"Decimal"} and kind(dtype) == "Decimal":
        return nodes.retype(_decimals(call, a.term, operation, b.term), call.type)
    if dtypes.is_temporal(a.dtype) or dtypes.is_temporal(b.dtype):
        return _times(call, a, operation, b)
    is_count = kinds == {"Boolean"} and operation == "Add"
    call.expect(dtypes.is_number(dtype) and (is_count or dtypes.is_number(a.dtype) and dtypes.is_number(b.dtype)))
    x, y = (convert(value, dtype, WRAPPING) for value in (a, b))
    if dtypes.is_float(dtype):
        return _floats(x, operation, y, by_scalar=b.view is None)
    call.expect(operation != "Divide" and (kind(dtype), operation) != ("UInt128", "Subtract"))
    return integers(x, operation, y)


def integers(a: Term, operation: str, b: Term) -> Term:
    if operation in ("FloorDivide", "Modulo"):
        result = (divide_down if operation == "FloorDivide" else modulo)(a, nodes.only_if(compare(b, "!=", 0), b))
    elif operation == "Multiply" and a.type.name == "UInt64":
        # Only the signed product fits, and it has the same low bits.
        result = exact(nodes.wrap(a, INT64), operation, nodes.wrap(b, INT64))
    else:
        result = exact(a, operation, b)
    return nodes.wrap(result, a.type)


def _floats(a: Term, operation: str, b: Term, *, by_scalar: bool) -> Term:
    if operation in ("Add", "Subtract", "Multiply"):
        return ieee(a, operation, b)
    # Polars multiplies by a scalar's reciprocal, which can change a floor.
    quotient = ieee(a, "Multiply", ieee(nodes.literal(1.0, b.type), "Divide", b)) if by_scalar else ieee(a, "Divide", b)
    if operation == "Divide":
        return quotient
    floor = nodes.math("Floor", quotient)
    return floor if operation == "FloorDivide" else ieee(a, "Subtract", ieee(b, "Multiply", floor))


def rescaled(value: Term, digits: int) -> Term:
    """With so many more digits after the point."""
    return exact(value, "Multiply", 10**digits) if digits else value


def _decimals(call: Call, a: Term, operation: str, b: Term) -> Term:
    scale, (left, right) = call.dtype.scale, (a.type.scale, b.type.scale)
    wide = nodes.Type("Decimal", 38, scale)
    if operation == "Multiply":
        call.expect(scale <= left + right)
        return drop_digits(exact(a, operation, b), left + right - scale, wide)
    call.expect(scale >= max(left, right) and scale - left + right < 38)
    if operation == "Divide":
        return divide_to_even(rescaled(a, scale - left + right), b)
    call.expect(operation in ("Add", "Subtract"))
    return exact(rescaled(a, scale - left), operation, rescaled(b, scale - right), wide)


def _times(call: Call, a: Value, operation: str, b: Value) -> Term:
    dtype, kinds = call.dtype, (kind(a.dtype), kind(b.dtype))
    if operation == "Multiply" and kind(dtype) == "Duration":
        span, factor = (a, b) if kinds[0] == "Duration" else (b, a)
        call.expect(dtypes.is_integer(factor.dtype))
        return integers(span.term, operation, convert(factor, pl.Int64))
    if operation == "Divide":
        call.expect(kinds == ("Duration", "Duration") and a.dtype == b.dtype)
        return ieee(nodes.to_float(a.term), operation, nodes.to_float(b.term))
    moments = ("Date", "Datetime")
    shifts = kinds[0] in (*moments, "Duration") and kinds[1] == "Duration"
    if operation == "Add":
        call.expect(shifts or kinds[0] == "Duration" and kinds[1] in moments)
    else:
        same_zone = getattr(a.dtype, "time_zone", None) == getattr(b.dtype, "time_zone", None)
        spans = kinds[0] in moments and kinds[1] in moments and same_zone or kinds == ("Time", "Time")
        call.expect(operation == "Subtract" and (shifts or spans))
    if kind(dtype) == "Date":
        day, span = (a, b) if kinds[0] == "Date" else (b, a)
        # With the date first Polars works in microseconds, so a few nanoseconds do not reach the day before.
        unit = "us" if day is a else span.dtype.time_unit
        per_day = 86_400 * dtypes.PER_SECOND[unit]
        ticks = exact(exact(day.term, "Multiply", per_day, INT64), operation, _in_unit(span, unit), INT64)
        return nodes.retype(divide_down(ticks, per_day), call.type)
    x, y = (_in_unit(value, dtype.time_unit) for value in (a, b))
    return nodes.retype(nodes.wrap(exact(x, operation, y), INT64), call.type)


def _in_unit(value: Value, unit: str) -> Term:
    if kind(value.dtype) in ("Date", "Datetime"):
        return convert(value, pl.Datetime(unit))  # type: ignore[arg-type]
    return convert(value, pl.Duration(unit))  # type: ignore[arg-type]


@elementwise("negate", "abs")
def _change_sign(call: Call) -> Term:
    (value,), function = call.values, call.name.capitalize()
    if dtypes.is_float(value.dtype) or call.kind() == "Decimal":
        return nodes.call(function, value.term.type, value.term)
    can_negate = call.kind() in ("Int8", "Int16", "Int32", "Int64", "Duration")
    call.expect(can_negate or dtypes.is_integer(value.dtype) and call.name == "abs")
    return nodes.wrap(nodes.call(function, WIDE, nodes.retype(value.term, WIDE)), value.term.type)


def _cannot_wrap(values: list[Value]) -> Term:
    """For a mean, Polars adds integers in their own types, and in no fixed order."""
    summands = [value for value in values if not dtypes.is_float(value.dtype)]
    tests = [nodes.TRUE]
    for value in summands:
        if dtypes.is_integer(value.dtype):
            least, greatest = dtypes.bounds(value.dtype)
            tests.append(compare(value.term, ">=", -(-least // len(summands))))
            tests.append(compare(value.term, "<=", greatest // len(summands)))
    return nodes.all_of(*tests)


@elementwise("sum_horizontal", "mean_horizontal", options=1)
def _sum_horizontal(call: Call) -> Term:
    call.expect(dtypes.is_number(call.dtype))
    call.expect(all(dtypes.is_number(it.dtype) or kind(it.dtype) in ("Boolean", "Null") for it in call.values))
    terms, zero = [convert(value, call.dtype) for value in call.values], nodes.literal(0, call.type)
    total, *rest = (nodes.coalesce(term, zero) if call.options[0] else term for term in terms)
    for term in rest:
        total = ieee(total, "Add", term) if call.type.is_float else integers(total, "Add", term)
    if call.name == "sum_horizontal":
        return total
    kinds = {kind(value.dtype) for value in call.values}
    # Polars declares one type for these, and gives another.
    call.expect("Float32" not in kinds or kinds == {"Float32"} or "Float64" in kinds & {kind(call.dtype)})
    total = nodes.provided(_cannot_wrap(call.values), "a horizontal mean of integers whose sum may wrap", total)
    count = zero
    for term in terms:
        count = ieee(count, "Add", nodes.cast(nodes.is_valid(term), call.type))
    return nodes.only_if(compare(count, ">", 0.0), ieee(total, "Divide", count))
