"""Polars' aggregates of spread, shape and order, which take more than one pass over a group."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import polars as pl

from . import nodes
from .aggregates import from_double, is_numeric, mean_of, sum_of, underlying
from .frame import View
from .nodes import FLOAT64, INT64, Term, compare, ieee, to_float
from .scope import Call, Scope, aggregate


def _co_moment(scope: Scope, x: Term, y: Term, view: View) -> Term:
    """By two passes, the second over distances from the mean, so that a large offset costs no digits."""
    a, b = (ieee(it, "Subtract", mean_of(scope.rowwise, it, view)) for it in (x, y))
    return sum_of(scope, ieee(a, "Multiply", b), view)


def per_freedom(moment: Term, count: Term, ddof: int) -> Term:
    freedom = nodes.exact(count, "Subtract", ddof, INT64)
    return nodes.only_if(compare(freedom, ">", 0), ieee(moment, "Divide", to_float(freedom)))


@aggregate("var", "std", options=1)
def _variance(call: Call) -> Term:
    call.expect(is_numeric(call) and call.type.is_float)
    x = to_float(call.terms[0])
    variance = per_freedom(_co_moment(call.scope, x, x, call.view), call.scope.count(call.view, x), call.options[0])
    return to_float(nodes.math("Sqrt", variance) if call.name == "std" else variance, call.type)


@functools.cache
def _of_few_rows(function: str, option: Any, rows: tuple[float | None, ...]) -> float | None:
    """Releases of Polars differ on this."""
    expr = pl.cov("x", "x", ddof=option) if function == "cov" else pl.corr("x", "x")
    answer: float | None = (
        pl.LazyFrame({"x": list(rows)}, {"x": pl.Float64}).select(expr).collect(engine=pl.InMemoryEngine()).item()
    )
    return answer


def _if_too_few(call: Call, count: Term) -> Term:
    few: list[tuple[float | None, ...]] = [(), (None,), (1.0,)]
    none, null, one = (nodes.literal(_of_few_rows(call.name, call.options[0], rows), FLOAT64) for rows in few)
    return nodes.case(compare(call.scope.count(call.view), "!=", 1), none, compare(count, "==", 0), null, one)


@aggregate("corr", "cov", options=1)
def _correlation(call: Call) -> Term:
    call.expect(is_numeric(call) and is_numeric(call, 1))
    call.expect_arguments(call.options[0] in ((0, 1) if call.name == "cov" else ("pearson",)) and call.values[1].view)
    x, y = map(to_float, call.terms)
    view = call.scope.narrowed(call.view, nodes.all_of(nodes.is_valid(x), nodes.is_valid(y)))
    joint, count = _co_moment(call.scope, x, y, view), call.scope.count(view)
    if call.name == "cov":
        return to_float(nodes.coalesce(per_freedom(joint, count, call.options[0]), _if_too_few(call, count)), call.type)
    spreads = ieee(_co_moment(call.scope, x, x, view), "Multiply", _co_moment(call.scope, y, y, view))
    return to_float(
        nodes.coalesce(ieee(joint, "Divide", nodes.math("Sqrt", spreads)), _if_too_few(call, count)), call.type
    )


def _standardised_moment(call: Call, power: int) -> tuple[Term, Term]:
    """And the count, as a double. It is NaN if the values differ by no more than the rounding of their mean."""
    call.expect(is_numeric(call) and call.type.is_float)
    scope, view, x = call.scope, call.view, to_float(call.terms[0])
    distance = ieee(x, "Subtract", mean_of(scope.rowwise, x, view))
    square = ieee(distance, "Multiply", distance)
    spread, moment = (
        mean_of(scope, it, view) for it in (square, ieee(square, "Multiply", square if power == 4 else distance))
    )
    noise = ieee(mean_of(scope, x, view), "Multiply", sys.float_info.epsilon)
    ratio = ieee(moment, "Divide", nodes.math("Pow", spread, nodes.literal(power / 2, FLOAT64)))
    is_flat = compare(spread, "<=", ieee(noise, "Multiply", noise))
    return nodes.case(is_flat, nodes.literal(math.nan, FLOAT64), ratio), to_float(scope.count(view, x))


@aggregate("skew", options=1)
def _skew(call: Call) -> Term:
    skew, n = _standardised_moment(call, 3)
    if not call.options[0]:
        correction = ieee(nodes.math("Sqrt", ieee(n, "Multiply", ieee(n, "Add", -1.0))), "Divide", ieee(n, "Add", -2.0))
        skew = nodes.only_if(compare(n, ">", 2.0), ieee(correction, "Multiply", skew))
    return to_float(skew, call.type)


@aggregate("kurtosis", options=2)
def _kurtosis(call: Call) -> Term:
    (kurtosis, n), (is_excess, is_biased) = _standardised_moment(call, 4), call.options
    if not is_biased:
        above, below, less_two, less_three = (ieee(n, "Add", it) for it in (1.0, -1.0, -2.0, -3.0))
        excess = ieee(ieee(above, "Multiply", kurtosis), "Subtract", ieee(below, "Multiply", 3.0))
        excess = ieee(ieee(excess, "Multiply", below), "Divide", ieee(less_two, "Multiply", less_three))
        kurtosis = nodes.only_if(compare(n, ">", 3.0), ieee(excess, "Add", 3.0))
    return to_float(ieee(kurtosis, "Add", -3.0) if is_excess else kurtosis, call.type)


@aggregate("median", "quantile", options=1, evaluated=1)
def _quantile(call: Call) -> Term:
    fraction, method = (0.5, "linear") if call.name == "median" else (call.constant(1, float, int), call.options[0])
    call.expect(call.name == "median" or call.kind() != "Boolean")
    call.expect_arguments(0 <= fraction <= 1)
    scope, x = call.scope, to_float(underlying(call))
    view = scope.sorted(scope.narrowed(call.view, nodes.is_valid(x)), [(x, False, True)])

    def place(groups: Scope) -> Term:
        count = to_float(groups.count(view))
        if method == "equiprobable":
            place = ieee(nodes.math("Ceil", ieee(count, "Multiply", float(fraction))), "Subtract", 1.0)
            return nodes.case(compare(place, "<", 0.0), nodes.literal(0.0, FLOAT64), place)
        return ieee(ieee(count, "Subtract", 1.0), "Multiply", float(fraction))

    def value(rounding: str) -> Term:
        is_there = compare(to_float(scope.position(view)), "==", nodes.math(rounding, place(scope.rowwise)))
        return scope.pick(x, is_there, view)

    roundings = {"nearest": "Round", "lower": "Floor", "higher": "Ceil", "equiprobable": "Floor"}
    if method in roundings:
        return from_double(call, value(roundings[method]))
    call.expect_arguments(method in ("linear", "midpoint"))
    low, high = value("Floor"), value("Ceil")
    if method == "linear":
        weight = ieee(place(scope), "Subtract", nodes.math("Floor", place(scope)))
        between = ieee(ieee(weight, "Multiply", ieee(high, "Subtract", low)), "Add", low)
    else:
        between = ieee(ieee(low, "Add", high), "Multiply", 0.5)
    return from_double(call, nodes.case(compare(low, "==", high), low, between))
