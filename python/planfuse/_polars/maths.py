"""Polars' mathematical functions."""

from __future__ import annotations

import math

from . import dtypes, nodes
from .arithmetic import integers
from .casts import convert
from .nodes import Term, compare, exact, ieee
from .rounding import divide_down, drop_digits, round_to_even
from .scope import Call, elementwise

_OF_C = {
    **{name: name.capitalize() for name in ("sqrt", "cbrt", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan")},
    "atan2": "Atan2",
}


def _floats(call: Call) -> list[Term]:
    call.expect(dtypes.is_float(call.dtype) and all(dtypes.is_number(value.dtype) for value in call.values))
    return [convert(value, call.dtype) for value in call.values]


@elementwise(*_OF_C)
def _of_c(call: Call) -> Term:
    return nodes.math(_OF_C[call.name], *_floats(call))


@elementwise("degrees", "radians")
def _angle(call: Call) -> Term:
    return ieee(_floats(call)[0], "Multiply", 180 / math.pi if call.name == "degrees" else math.pi / 180)


@elementwise("cot")
def _cotangent(call: Call) -> Term:
    return ieee(nodes.literal(1.0, call.type), "Divide", nodes.math("Tan", *_floats(call)))


@elementwise("log")
def _log(call: Call) -> Term:
    value, base = _floats(call)
    return ieee(nodes.math("Log", value), "Divide", nodes.math("Log", base))


@elementwise("log1p")
def _log1p(call: Call) -> Term:
    """The sum's rounding error cancels in the ratio."""
    x = nodes.to_float(_floats(call)[0])
    total = ieee(x, "Add", 1.0)
    corrected = ieee(nodes.math("Log", total), "Multiply", ieee(x, "Divide", ieee(total, "Subtract", 1.0)))
    is_plain = nodes.any_of(compare(total, "==", 1.0), compare(x, "==", math.inf))
    return nodes.to_float(nodes.case(is_plain, x, corrected), call.type)


@elementwise("pow")
def _power(call: Call) -> Term:
    if not dtypes.is_integer(call.dtype):
        base, exponent = _floats(call)
        if call.is_constant(1) and call.expr.operands[1].options[0] in (0.5, 2):
            return nodes.math("Sqrt", base) if call.constant(1, int, float) == 0.5 else ieee(base, "Multiply", base)
        return nodes.math("Pow", base, exponent)
    times, square = call.constant(1, int), call.terms[0]
    call.expect(call.values[0].dtype == call.dtype)
    call.expect_arguments(0 <= times < 2**32)
    power = nodes.only_if(nodes.is_valid(square), nodes.literal(1, call.type))
    while times:
        power = integers(power, "Multiply", square) if times % 2 else power
        times, square = times // 2, integers(square, "Multiply", square)
    return power


@elementwise("sign")
def _sign(call: Call) -> Term:
    (x,) = call.terms
    call.expect(dtypes.is_number(call.dtype))
    rises = nodes.all_of(compare(x, ">", 0), nodes.negated(nodes.is_nan(x)) if x.type.is_float else None)
    falls = [] if call.kind().startswith("U") else [compare(x, "<", 0), nodes.literal(-1, x.type)]
    return nodes.case(rises, nodes.literal(1, x.type), *falls, x)


@elementwise("floor", "ceil")
def _floor(call: Call) -> Term:
    (x,) = call.terms
    if call.kind() == "Decimal":
        unit, way = 10**x.type.scale, 1 if call.name == "floor" else -1
        return exact(divide_down(exact(x, "Multiply", way), unit), "Multiply", unit * way, call.type)
    call.expect(dtypes.is_number(call.values[0].dtype))
    return nodes.math(call.name.capitalize(), x) if x.type.is_float else x


@elementwise("round", options=2)
def _round(call: Call) -> Term:
    (x,), (decimals, mode) = call.terms, call.options
    call.expect_arguments(mode in ("half_to_even", "half_away_from_zero", "to_zero") and decimals <= 22)
    if call.kind() == "Decimal":
        unit = 10 ** (digits := max(x.type.scale - decimals, 0))
        if mode == "half_away_from_zero":
            return nodes.cast(nodes.cast(x, nodes.Type("Decimal", 38, min(decimals, x.type.scale))), call.type)
        whole = drop_digits(x, digits) if mode == "half_to_even" else exact(x, "Divide", unit)
        return exact(whole, "Multiply", unit, call.type)
    call.expect(dtypes.is_number(call.values[0].dtype))
    if not x.type.is_float:
        return x
    scaled = ieee(nodes.to_float(x), "Multiply", float(10**decimals))
    whole = (
        round_to_even(scaled)
        if mode == "half_to_even"
        else nodes.math("Trunc" if mode == "to_zero" else "Round", scaled)
    )
    rounded = nodes.to_float(ieee(whole, "Divide", float(10**decimals)), x.type)
    return nodes.case(nodes.is_finite(rounded), rounded, x)


@elementwise("clip", options=2)
def _clip(call: Call) -> Term:
    """A NULL or a NaN bounds nothing, and a NaN stays."""
    x, dtype = call.terms[0], call.values[0].dtype
    call.expect(dtypes.is_number(dtype) or dtypes.is_temporal(dtype) or call.kind() == "Decimal")
    # Polars 1.44 gives one row for a scalar between series.
    call.expect_arguments(call.values[0].view or not any(value.view for value in call.values))
    arms = []
    for bound, outside in zip(call.values[1:], [it for it, has in zip("<>", call.options) if has], strict=True):
        limit = convert(bound, dtype)
        is_ordered = nodes.negated(nodes.is_nan(limit if outside == "<" else x)) if x.type.is_float else None
        arms += [nodes.all_of(compare(x, outside, limit), is_ordered), limit]
    return nodes.case(*arms, x)
