"""Casts to and from text."""

from __future__ import annotations

import math

import polars as pl

from . import dtypes, nodes, texts, time_formats, time_parsing
from .dtypes import DType, kind
from .frame import Value
from .nodes import INT64, TEXT, Term, compare, exact
from .refusal import Refusal

_FRACTION = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)"


def convert(value: Value, to: DType, is_strict: bool) -> Term:
    term, source, target = value.term, kind(value.dtype), kind(to)
    if (source, target) == ("String", "Binary"):
        return nodes.cast(term, dtypes.held_as(to))
    if target == "String" and source != "Duration":
        return _written(value)
    if source == "String" and (dtypes.is_number(to) or target == "Decimal"):
        return number(term, to, is_strict)
    # Polars 2 has no such cast.
    if (source, target) == ("String", "Date") and pl.__version__.startswith("1."):
        return time_parsing.parsed(term, None, to, is_strict)
    raise Refusal(f"a cast from {source} to {target}")


def _written(value: Value) -> Term:
    term = value.term
    match kind(value.dtype):
        case "Binary":
            return nodes.call("Parse", TEXT, term)
        case "Boolean":
            return nodes.case(term, texts.text("true"), nodes.negated(term), texts.text("false"), texts.text(None))
        case "Date" | "Datetime":
            return time_formats.written(value, "iso")
        case "Time":
            return time_formats.written(value, "%T")
    return _float_text(term) if term.type.is_float else nodes.call("Print", TEXT, term)


def _float_text(value: Term) -> Term:
    """`Print` has the right digits, but Polars writes more numbers without an exponent, and then always with a point."""
    printed = nodes.call("Print", TEXT, value)
    mantissa, power = (nodes.call("SplitPart", TEXT, printed, texts.text("e"), texts.number(at)) for at in (1, 2))
    exponent, (least, greatest) = (
        nodes.call("TryCast", INT64, power),
        (-5, 15) if value.type == nodes.FLOAT64 else (-6, 12),
    )
    sign = nodes.case(compare(value, "<", 0.0), texts.text("-"), texts.text(""))
    digits, whole = texts.replaced(texts.trimmed(mantissa, "-"), ".", ""), exact(exponent, "Add", 1)
    padded = texts.joined(digits, texts.repeated("0", exact(exact(whole, "Add", 1), "Subtract", texts.octets(digits))))
    return nodes.case(
        compare(nodes.call("Abs", value.type, value), "==", math.inf),
        texts.joined(sign, "inf"),
        nodes.is_null(exponent),
        nodes.case(
            nodes.any_of(texts.like(printed, "", ".", ""), nodes.is_nan(value)), printed, texts.joined(printed, ".0")
        ),
        nodes.any_of(compare(exponent, "<", least), compare(exponent, ">", greatest)),
        texts.replaced(printed, "e-0", "e-"),
        compare(exponent, "<", 0),
        texts.joined(sign, "0.", texts.repeated("0", exact(whole, "Multiply", -1)), digits),
        texts.joined(sign, texts.after(padded, 0, whole), ".", texts.after(padded, whole)),
    )


def number(text: Term, to: DType, is_strict: bool) -> Term:
    """`Parse` takes more than Polars does, such as spaces, so a pattern goes first."""
    type = dtypes.held_as(to)
    if type.is_float:
        # This fails where Polars gives zero or infinity for a number out of range.
        pattern, value = f"{_FRACTION}([eE][+-]?[0-9]+)?|[+-]?(?i-u:inf|infinity|nan)", nodes.call("Parse", type, text)
    elif kind(to) == "Decimal":
        # Polars rounds a tie to even, and with an exponent one is not seen so easily.
        is_doubtful = nodes.matches(text, rf"[eE]|\.[0-9]{{{type.scale}}}50*$")
        value = nodes.call("TryCast", type, text)
        value = nodes.provided(nodes.negated(is_doubtful), "a decimal with an exponent or a tie to round", value)
        pattern = f"{_FRACTION}([eE].*)?"
    else:
        pattern, value = "[+-]?[0-9]+" if dtypes.bounds(to)[0] else "[+]?[0-9]+", nodes.call("TryCast", type, text)
    if dtypes.is_wide(to) and not is_strict:
        # Polars may well hold what planfuse cannot.
        is_long = nodes.matches(text, "^[+-]?0*[1-9][0-9]{38}$")
        value = nodes.provided(nodes.negated(is_long), "a string that is an integer with over 38 digits", value)
    result = nodes.only_if(nodes.matches(text, f"^({pattern})$"), value)
    is_read = nodes.any_of(nodes.is_valid(result), nodes.is_null(text))
    complaint = f"a string that is no {kind(to)}" + (", or has over 38 digits" if dtypes.is_wide(to) else "")
    return nodes.provided(is_read, complaint, result) if is_strict else result
