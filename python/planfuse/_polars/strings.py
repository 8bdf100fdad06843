"""Polars' functions that measure, cut and join strings."""

from __future__ import annotations

import polars as pl

from . import dtypes, nodes, texts
from .casts import convert
from .nodes import INT64, Term, compare, exact
from .patterns import strings_of
from .scope import Call, elementwise

# No string has so many characters, and sums of such numbers cannot overflow.
_FAR = 2**40


def _known_count(call: Call, operand: int) -> int | None:
    """The operand's value, if it is a literal that is neither negative nor huge."""
    value = call.expr.operands[operand].options[0] if call.is_constant(operand) else None
    return value if type(value) is int and 0 <= value <= _FAR else None


def _count(call: Call, operand: int, dtype: type[pl.DataType] = pl.Int64) -> Term:
    value = call.values[operand]
    call.expect(dtypes.is_integer(value.dtype) or call.kind(operand) == "Null")
    return convert(value, dtype())


def _clamped(place: Term) -> Term:
    low, high = nodes.literal(0, INT64), nodes.literal(_FAR, INT64)
    return nodes.case(compare(place, "<", 0), low, compare(place, ">", _FAR), high, nodes.retype(place, INT64))


def _from_either_end(text: Term, place: Term) -> Term:
    """A negative place counts from the end."""
    return nodes.case(compare(place, "<", 0), exact(texts.characters(text), "Add", place), exact(place, "Add", 0))


@elementwise("str.slice")
def _slice(call: Call) -> Term:
    (text,), skipped, count = strings_of(call, 1), _known_count(call, 1), _known_count(call, 2)
    if skipped is not None and (count is not None or call.kind(2) == "Null"):
        return texts.after(text, skipped, count)
    start = _from_either_end(text, _count(call, 1))
    if call.kind(2) == "Null":
        return texts.after(text, _clamped(start))
    end = nodes.coalesce(_clamped(exact(start, "Add", _count(call, 2, pl.UInt64))), texts.number(_FAR))
    return texts.after(text, _clamped(start), exact(end, "Subtract", _clamped(start)))


@elementwise("str.head")
def _head(call: Call) -> Term:
    (text,), count = strings_of(call, 1), _known_count(call, 1)
    return texts.after(text, 0, _clamped(_from_either_end(text, _count(call, 1))) if count is None else count)


@elementwise("str.tail")
def _tail(call: Call) -> Term:
    (text,), count = strings_of(call, 1), _count(call, 1)
    origin = nodes.case(compare(count, "<", 0), texts.number(0), texts.characters(text))
    return texts.after(text, _clamped(exact(origin, "Subtract", count)))


@elementwise("str.concat_horizontal", options=2)
def _concat(call: Call) -> Term:
    (separator, skips_nulls), parts = call.options, [convert(value, pl.String()) for value in call.values]
    call.expect(parts)
    if not skips_nulls:
        return texts.joined(*[it for part in parts for it in (separator, part)][1:])
    # Each part that is there brings a separator, and the first one is cut off.
    whole = texts.joined(*(nodes.coalesce(texts.joined(separator, part), texts.text("")) for part in parts))
    return texts.after(whole, len(separator)) if separator else whole
