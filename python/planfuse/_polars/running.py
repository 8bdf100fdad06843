"""Functions of the rows around a row: shifts, fills, ranks, and cumulative and rolling functions."""

from __future__ import annotations

from dataclasses import replace

from . import aggregates, dtypes, nodes
from .arithmetic import operate
from .casts import convert
from .frame import EDGE, Bounds, Value, View, rows_away
from .nodes import FLOAT64, INT64, Key, Term, compare, exact, ieee, to_float
from .refusal import refuse_if
from .scope import Call, Scope, sequential
from .statistics import per_freedom

_SO_FAR = (EDGE, rows_away(0))
# No frame has as many rows, and adding one cannot overflow.
_FAR = 2**40


def shifted(scope: Scope, value: Term, view: View, rows: int) -> Term:
    """The value so many rows earlier."""
    by = {"Fixed": max(-_FAR, min(-rows, _FAR))}
    return scope.window({"Shifted": {"value": scope.frame.column(value), "by": by}}, value.type, view)


def expect_sorted(scope: Scope, key: Term, what: str) -> None:
    """Makes the query fail unless the key ascends in each group, after its NULLs."""
    before = shifted(scope, key, scope.root, 1)
    ascends = nodes.any_of(nodes.is_null(before), nodes.is_true(compare(before, "<=", key)))
    scope.frame.keep(nodes.require(ascends, f"{what} of keys that are not sorted"))


@sequential("shift", "shift_and_fill", takes_opaque=True)
def _shift(call: Call) -> Value:
    scope, value, rows = call.scope, call.values[0], call.constant(1, int)
    moved = shifted(scope, value.term, call.view, rows)
    if call.name == "shift_and_fill":
        call.expect(value.origin is None and call.dtype == value.dtype)
        call.expect_arguments(call.values[2].view is None)
        is_inside = nodes.is_valid(shifted(scope, nodes.TRUE, call.view, rows))
        moved = nodes.case(is_inside, moved, convert(call.values[2], value.dtype))
    return replace(value, term=moved)


@sequential("diff", options=1)
def _diff(call: Call) -> Term:
    refuse_if(call.options[0] != "ignore", "`diff` that drops rows")
    value = call.values[0]
    if dtypes.is_integer(value.dtype):
        value = Value(convert(value, call.dtype), call.dtype)
    earlier = replace(value, term=shifted(call.scope, value.term, call.view, call.constant(1, int)))
    return operate(call, value, "Subtract", earlier)


@sequential("pct_change")
def _pct_change(call: Call) -> Term:
    call.expect(dtypes.is_number(call.values[0].dtype))
    value = convert(call.values[0], call.dtype)
    earlier = shifted(call.scope, value, call.view, call.constant(1, int))
    return ieee(ieee(value, "Subtract", earlier), "Divide", earlier)


@sequential("rle_id")
def _rle_id(call: Call) -> Term:
    (x,), scope, view = call.terms, call.scope, call.view
    goes_on = nodes.any_of(compare(x, "same", shifted(scope, x, view, 1)), compare(scope.position(view), "==", 0))
    starts = scope.frame.column(nodes.only_if(nodes.negated(goes_on), nodes.TRUE))
    return nodes.cast(scope.window({"Count": starts}, INT64, view, _SO_FAR), call.type)


def latest(scope: Scope, value: Term, view: View, bounds: Bounds = _SO_FAR) -> Term:
    """The last value that is not NULL."""
    nth = {"value": scope.frame.column(value), "number": {"Fixed": -1}, "skips_nulls": True}
    return scope.window({"Nth": nth}, value.type, view, bounds)


@sequential("fill_null_with_strategy", options=2)
def _fill(call: Call) -> Term:
    (x,), (strategy, limit), scope = call.terms, call.options, call.scope
    if strategy in ("forward", "backward"):
        view = call.view if strategy == "forward" else call.view.reversed()
        return latest(scope, x, view, _SO_FAR if limit is None else (rows_away(-limit), rows_away(0)))
    call.expect(dtypes.is_number(call.dtype))
    call.expect_arguments(strategy in ("min", "max", "mean", "zero", "one"))
    if strategy == "mean":
        filler = aggregates.from_double(call, aggregates.mean_of(scope, x, call.view))
    elif strategy in ("min", "max"):
        filler = aggregates.extreme_of(scope, x, call.view, greatest=strategy == "max")
    else:
        filler = nodes.literal(strategy == "one", x.type)
    return nodes.coalesce(x, filler)


@sequential("interpolate", options=1)
def _interpolate(call: Call) -> Term:
    call.expect(dtypes.is_number(call.values[0].dtype))
    call.expect_arguments(call.options[0] == "linear")
    scope, x = call.scope, convert(call.values[0], call.dtype)
    place = to_float(scope.position(call.view), x.type)
    known = nodes.only_if(nodes.is_valid(x), place)
    (low, start), (high, end) = (
        (latest(scope, x, it), latest(scope, known, it)) for it in (call.view, call.view.reversed())
    )
    slope = ieee(ieee(high, "Subtract", low), "Divide", ieee(end, "Subtract", start))
    return nodes.coalesce(x, ieee(low, "Add", ieee(ieee(place, "Subtract", start), "Multiply", slope)))


@sequential("rank", options=3)
def _rank(call: Call) -> Term:
    (x,), (method, descending, _), scope = call.terms, call.options, call.scope
    call.expect_arguments(method in ("average", "min", "max", "dense", "ordinal"))
    view = scope.sorted(call.view, [(x, descending, True)])

    def count(last: int) -> Term:
        return scope.window({"Count": None}, INT64, view, (EDGE, {"Groups": last}), view.keys[:1])

    if method == "ordinal":
        rank = exact(scope.position(view), "Add", 1)
    elif method == "dense":
        rank = scope.window("PeerGroup", INT64, view, order=view.keys[:1])
    elif method == "average":
        rank = ieee(to_float(exact(exact(count(-1), "Add", count(0)), "Add", 1)), "Multiply", 0.5)
    else:
        rank = exact(count(-1), "Add", 1) if method == "min" else count(0)
    return nodes.only_if(nodes.is_valid(x), nodes.cast(rank, call.type))


class _Span:
    """Aggregates of the operand over some rows around each."""

    def __init__(self, call: Call, view: View, bounds: Bounds, order: list[Key] | None = None) -> None:
        self.call, self.view, self.bounds, self.order = call, view, bounds, order
        self.value, self.column = call.terms[0], call.scope.frame.column

    def _window(self, function: object, type: nodes.Type) -> Term:
        return self.call.scope.window(function, type, self.view, self.bounds, self.order)

    def count(self) -> Term:
        return self._window({"Count": self.column(self.value)}, INT64)

    def sum(self) -> Term:
        value, type = aggregates.summand(self.value)
        return self._window({"Sum": self.column(value)}, type)

    def extreme(self, *, greatest: bool, takes_nan: bool) -> Term:
        """As `aggregates.extreme_of`."""
        flips = self.value.type.is_float and greatest != takes_nan
        value = self.column(aggregates.negative(self.value) if flips else self.value)
        found = self._window({"Extreme": {"value": value, "greatest": greatest != flips}}, value.type)
        return aggregates.negative(found) if flips else found

    def moment(self) -> Term:
        value = self.column(to_float(self.value))
        return self._window({"CoMoment": [value, value]}, FLOAT64)


@sequential("cum_count", "cum_sum", "cum_min", "cum_max", options=1)
def _cumulative(call: Call) -> Term:
    span, dtype = _Span(call, call.view.reversed() if call.options[0] else call.view, _SO_FAR), call.values[0].dtype
    if call.name == "cum_count":
        return nodes.cast(span.count(), call.type)
    is_summable = dtypes.is_number(dtype) or call.kind() in ("Boolean", "Decimal", "Duration")
    call.expect(is_summable or call.name != "cum_sum" and dtypes.is_temporal(dtype))
    if call.name == "cum_sum":
        # Before 2.2, Polars says that the sum of UInt128 is Int64, and then gives UInt128.
        call.expect(call.kind() != "UInt128" or call.dtype == dtype)
        result = aggregates.sum_as(span.sum(), call.type)
    else:
        result = span.extreme(greatest=call.name == "cum_max", takes_nan=False)
    return nodes.only_if(nodes.is_valid(span.value), result)


_ROLLING = [f"rolling_{name}" for name in ("sum", "mean", "min", "max", "var", "std")]


def _rolled(call: Call, span: _Span, least: int, parameters: tuple[int, ...]) -> Term:
    call.expect(dtypes.is_number(call.values[0].dtype))
    name, count = call.name.split("_")[1], span.count()
    if name == "sum":
        result = nodes.coalesce(aggregates.sum_as(span.sum(), call.type), nodes.literal(0, call.type))
    elif name == "mean":
        result = to_float(ieee(to_float(span.sum()), "Divide", to_float(count)), call.type)
    elif name in ("min", "max"):
        result = span.extreme(greatest=name == "max", takes_nan=True)
    else:
        variance = per_freedom(span.moment(), count, parameters[0] if parameters else 1)
        result = to_float(nodes.math("Sqrt", variance) if name == "std" else variance, call.type)
    return nodes.only_if(compare(count, ">=", least), result)


@sequential(*_ROLLING, options=5)
def _rolling(call: Call) -> Term:
    size, least, weights, is_centred, parameters = call.options
    refuse_if(weights is not None, "a rolling function with weights")
    refuse_if(not 0 <= least <= size < _FAR or size == 0, "a rolling window of this size")
    ahead = (size - 1) // 2 if is_centred else 0
    return _rolled(call, _Span(call, call.view, (rows_away(ahead + 1 - size), rows_away(ahead))), least, parameters)


def steps(duration: tuple[int, int, int, int, bool, bool], index: Value) -> int:
    """One of Polars' durations in the units of an index column. It must have a fixed length there."""
    (months, weeks, days, nanoseconds, counts_rows, is_negative), name = duration, dtypes.kind(index.dtype)
    size = (weeks * 7 + days) * 86_400 * 10**9 + nanoseconds
    if name in ("Int32", "Int64", "UInt32", "UInt64"):
        unit = 1 if counts_rows or not size else 0
    elif name == "Datetime" and (index.dtype.time_zone in (None, "UTC") or not (weeks or days)):
        unit = dtypes.tick(index.dtype) * (not counts_rows)
    else:
        unit = 86_400 * 10**9 * (name == "Date" and not counts_rows)
    refuse_if(months or not unit or size % unit, f"a window of this length over {name}")
    return size // unit * (-1 if is_negative else 1)


def around(scope: Scope, index: Value, start: int, end: int, closed: str) -> tuple[Bounds, list[Key]]:
    """The frame of the rows whose index is from `start` to `end` steps past a row's own, and its order."""
    refuse_if(start >= end, "a window of no length")
    measure = scope.frame.column(nodes.provided(nodes.is_valid(index.term), "a window by a NULL", index.term))
    distances = start + (closed not in ("left", "both")), end - (closed not in ("right", "both"))
    first, last = (
        {"Value": {"measure": measure, "limit": scope.frame.column(exact(measure, "Add", it))}} for it in distances
    )
    return (first, last), [Key(measure)]


@sequential(*(f"{name}_by" for name in _ROLLING), options=4)
def _rolling_by(call: Call) -> Term:
    (size, least, closed, parameters), index = call.options, call.values[1]
    call.expect_arguments(index.view)
    return _rolled(
        call, _Span(call, call.view, *around(call.scope, index, -steps(size, index), 0, closed)), least, parameters
    )
