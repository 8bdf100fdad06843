"""Polars' casts."""

from __future__ import annotations

import decimal
import functools

import polars as pl

from . import calendars, dtypes, nodes, text_casts
from .dtypes import DType, kind
from .frame import Value
from .nodes import INT64, Term
from .refusal import Refusal, refuse_if
from .rounding import drop_digits, round_to_even
from .scope import Call, elementwise

# What becomes of a value that does not fit: an error, NULL, or its low bits.
STRICT, LENIENT, WRAPPING = range(3)
# A lookup is a chain of comparisons.
MOST_CATEGORIES = 1024


@elementwise("cast", options=2)
def _cast(call: Call) -> Value:
    (dtype, mode), value = call.options, call.values[0]
    refuse_if(mode not in (STRICT, LENIENT, WRAPPING), "this kind of cast")
    mode = LENIENT if (call.kind(), mode) == ("Decimal", WRAPPING) else mode
    dtype = call.dtype if kind(dtype) in ("Decimal", "Unknown") else dtype
    return Value(convert(value, dtype, mode), dtype, value.view)


@elementwise("to_physical")
def _to_physical(call: Call) -> Term:
    call.expect(call.kind() not in ("Categorical", "Decimal"))
    return nodes.retype(call.terms[0], call.type)


@elementwise("reinterpret", options=1)
def _reinterpret(call: Call) -> Term:
    call.expect(dtypes.is_integer(call.dtype) and not dtypes.is_wide(call.dtype))
    call.expect(call.kind().removeprefix("U") == kind(call.dtype).removeprefix("U"))
    return nodes.wrap(call.terms[0], call.type)


def convert(value: Value, to: DType, mode: int = STRICT) -> Term:
    term, source, target, type = value.term, kind(value.dtype), kind(to), dtypes.held_as(to)
    if value.dtype == to and term.type == type:
        return term
    if source == "Null":
        return nodes.literal(None, type)
    if source in ("String", "Categorical", "Enum") and target in ("String", "Categorical", "Enum"):
        text = enum_text(term, value.dtype) if source == "Enum" and term.type != nodes.TEXT else term
        return enum_code(text, to, mode) if target == "Enum" else text
    if source in ("String", "Binary") or target in ("String", "Binary"):
        return text_casts.convert(value, to, mode == STRICT)
    if dtypes.is_temporal(value.dtype) and dtypes.is_temporal(to):
        return _between_times(value, to)
    if dtypes.is_temporal(value.dtype) and dtypes.is_number(to):
        return _between_numbers(nodes.retype(term, INT64), to, mode)
    if dtypes.is_integer(value.dtype) and target in ("Date", "Datetime", "Duration"):
        return nodes.retype(_between_numbers(term, pl.Int32 if target == "Date" else pl.Int64, mode), type)
    if all(dtypes.is_number(it) or kind(it) in ("Boolean", "Decimal") for it in (value.dtype, to)):
        refuse_if({source, target} == {"Boolean", "Decimal"}, "a cast between Boolean and Decimal")
        return _between_numbers(term, to, mode)
    raise Refusal(f"a cast from {source} to {target}")


def _fit(term: Term, type: nodes.Type, mode: int) -> Term:
    widens = term.type.precision and term.type.precision - term.type.scale <= type.precision - type.scale
    return (
        nodes.cast(term, type) if mode == STRICT or term.type == type or widens else nodes.call("TryCast", type, term)
    )


@functools.cache
def _decimals_round_to_integers() -> bool:
    """That depends on the release of Polars."""
    return bool(pl.Series([decimal.Decimal("1.7")]).cast(pl.Int64)[0] == 2)


def _between_numbers(term: Term, to: DType, mode: int) -> Term:
    source, type = term.type, dtypes.held_as(to)
    if type.is_float:
        return nodes.to_float(term, type)
    if dtypes.is_wide(to):
        # What planfuse cannot hold may well fit.
        refuse_if(kind(to) == "UInt128" and not source.name.startswith(("U", "Bool")), "a cast to UInt128")
        mode = STRICT
    if type == nodes.BOOL or source == nodes.BOOL:
        return nodes.cast(term, type)
    if source.is_float:
        refuse_if(mode == WRAPPING, "a wrapping cast of a float")
        if kind(to) != "Decimal":
            return _fit(nodes.math("Trunc", term), type, mode)
        scaled = round_to_even(nodes.ieee(nodes.to_float(term), "Multiply", float(10**type.scale)))
        return nodes.retype(_fit(scaled, nodes.Type("Decimal", type.precision), mode), type)
    if source.scale > type.scale:
        digits, wide = source.scale - type.scale, nodes.Type("Decimal", 38, type.scale)
        rounds = kind(to) == "Decimal" or _decimals_round_to_integers()
        term = drop_digits(term, digits, wide) if rounds else nodes.exact(term, "Divide", 10**digits, wide)
    return nodes.wrap(term, type) if mode == WRAPPING and dtypes.is_integer(to) else _fit(term, type, mode)


def _between_times(value: Value, to: DType) -> Term:
    """What overflows is an error even if the cast is lenient, and so is left to Polars."""
    term, type = value.term, dtypes.held_as(to)
    match kind(value.dtype), kind(to):
        case ("Date", "Datetime") | ("Datetime", "Date" | "Datetime"):
            return nodes.cast(term, type)
        case "Duration" | "Time", "Duration":
            return calendars.rescaled(term, dtypes.tick(value.dtype), dtypes.tick(to))
        case "Datetime", "Time":
            return calendars.time_of_day(term)
    raise Refusal(f"a cast from {kind(value.dtype)} to {kind(to)}")


def _categories(enum: DType) -> list[str]:
    refuse_if(len(enum.categories) > MOST_CATEGORIES, f"the text of an Enum of over {MOST_CATEGORIES} categories")
    return list(enum.categories)


def lookup(key: Term, pairs: list[tuple[Term, Term]], otherwise: Term, comparison: str = "==") -> Term:
    return nodes.case(*(it for old, new in pairs for it in (nodes.compare(key, comparison, old), new)), otherwise)


def enum_text(code: Term, enum: DType) -> Term:
    pairs = [(nodes.literal(at, code.type), nodes.literal(it, nodes.TEXT)) for at, it in enumerate(_categories(enum))]
    return lookup(code, pairs, nodes.literal(None, nodes.TEXT))


def enum_code(text: Term, enum: DType, mode: int) -> Term:
    pairs = [(nodes.literal(it, text.type), nodes.literal(at, nodes.UINT32)) for at, it in enumerate(_categories(enum))]
    code = lookup(text, pairs, nodes.literal(None, nodes.UINT32))
    is_known = nodes.any_of(nodes.is_null(text), nodes.is_valid(code))
    return (
        nodes.provided(is_known, "a string that is not among the categories of its Enum", code)
        if mode == STRICT
        else code
    )
