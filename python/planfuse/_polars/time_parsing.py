"""Reads dates and times whose fields have their full widths.

Polars also takes much else, such as single digits and stray spaces. Such text fails the query, so that Polars reads it.
"""

from __future__ import annotations

import re

from . import calendars, dtypes, nodes, texts, zones
from .calendars import MONTHS
from .dtypes import DType, kind
from .nodes import INT64, Term, compare, exact
from .refusal import Refusal, refuse_if
from .scope import Call, elementwise
from .time_formats import directives

_ABBREVIATIONS = [name[:3] for name in MONTHS]
_SIXTY = "[0-5][0-9]"
_OFFSET = f"[+-]([01][0-9]|2[0-3]):?{_SIXTY}"
# The field that each directive gives, its pattern, and its width unless that varies.
_DIRECTIVES = {
    "%Y": ("year", "[0-9]{4}", 4),
    "%y": ("year", "[0-9]{2}", 2),
    "%m": ("month", "0[1-9]|1[0-2]", 2),
    "%b": ("month", "|".join(_ABBREVIATIONS), 3),
    "%d": ("day", "0[1-9]|[12][0-9]|3[01]", 2),
    "%H": ("hour", "[01][0-9]|2[0-3]", 2),
    "%I": ("hour", "0[1-9]|1[0-2]", 2),
    "%p": ("half", "AM|PM", 2),
    "%M": ("minute", _SIXTY, 2),
    "%S": ("second", _SIXTY, 2),
    **{f"%{places}f": ("fraction", f"[0-9]{{{places}}}", places) for places in (3, 6, 9)},
    **{f"%.{places}f": ("fraction", rf"\.[0-9]{{{places}}}", places + 1) for places in (3, 6, 9)},
    "%.f": ("fraction", r"(\.[0-9]{1,9})?", 0),
    "%z": ("offset", _OFFSET, 0),
    "%:z": ("offset", _OFFSET, 0),
    "%#z": ("offset", f"Z|{_OFFSET}", 0),
}
_DATE, _MINUTES = {"year", "month", "day"}, {"hour", "minute"}
# The formats that are tried where none is given.
_INFERRED = {"Date": ["%F"], "Time": ["%T%.f"], "Datetime": ["%F %T%.f", "%FT%T%.f", "%F"]}


@elementwise("str.strptime", options=4)
def _strptime(call: Call) -> Term:
    format, is_strict, is_exact, _ = call.options
    call.expect(call.kind() == "String")
    refuse_if(not is_exact, "`str.strptime` with `exact=False`")
    ambiguous = call.constant(1, str) if kind(call.dtype) == "Datetime" else "raise"
    return parsed(call.terms[0], format, call.dtype, is_strict, ambiguous)


def parsed(text: Term, format: str | None, dtype: DType, is_strict: bool, ambiguous: str = "raise") -> Term:
    formats = _INFERRED[kind(dtype)] if format is None else [format]
    arms: list[Term] = []
    for tokens in (_checked(it, kind(dtype)) for it in formats):
        pattern = "".join(f"({_DIRECTIVES[it][1]})" if it in _DIRECTIVES else texts.escaped(it) for it in tokens)
        arms += [nodes.matches(text, f"^{pattern}$"), _moment(_fields(text, tokens), dtype, ambiguous)]
    result = nodes.case(*arms, nodes.literal(None, dtypes.held_as(dtype)))
    is_settled = [nodes.is_valid(result), nodes.is_null(text)]
    if format is not None and not is_strict:
        is_settled += [arms[0], nodes.negated(nodes.matches(text, _loosely(directives(format))))]
    return nodes.provided(
        nodes.any_of(*is_settled), "a date or a time that is not in the full form of its format", result
    )


def _checked(format: str, target: str) -> list[str]:
    tokens = directives(format)
    for token in tokens:
        if token not in _DIRECTIVES and (token[0] == "%" or token.isdigit()):
            raise Refusal(f"{token} in a format to read")
    names = [_DIRECTIVES[token][0] for token in tokens if token in _DIRECTIVES]
    refuse_if(("%I" in tokens) != ("%p" in tokens) or len(set(names)) < len(names), "this format to read")
    given = set(names) - {"half"}
    clocks: list[set[str]] = [set(), _MINUTES, _MINUTES | {"second"}, _MINUTES | {"second", "fraction"}]
    if target == "Time":
        is_whole = given in clocks[1:]
    else:
        zoned = [it | {"offset"} for it in clocks[1:] if target == "Datetime"]
        # Only Polars' own parser fills in a missing month or day, and it does not know every directive.
        may_default = "year" in given and not re.search("%[^YymbdHMS369FTRD]", format)
        is_whole = (given >= _DATE or may_default) and given - _DATE in clocks + zoned
    # Polars checks that these come together before it expands the shorthands.
    is_mixed = re.search("%[RTX]", format) and re.search("%[HIMSp]", format) or re.search("%[hxtnr+]", format)
    after_fraction = "".join(tokens).partition("%.f")[2]
    is_misplaced = (
        "offset" in names and not re.search("%[:#]?z$", format) or not re.fullmatch("Z?|%.?z", after_fraction)
    )
    refuse_if(not is_whole or is_mixed or is_misplaced, "this format to read")
    return tokens


def _loosely(tokens: list[str]) -> str:
    """A pattern for all that Polars might read, and more."""

    def loose(token: str) -> str:
        if token not in _DIRECTIVES:
            return r"\s*" if token.isspace() else texts.escaped(token)
        return r"\s*[+-]?[0-9]+" if token in ("%Y", "%y", "%m", "%d", "%H", "%I", "%M", "%S") else "(?s:.*)"

    return "^" + "".join(map(loose, tokens))


def _integer(text: Term) -> Term:
    return nodes.call("TryCast", INT64, text)


def _fields(text: Term, tokens: list[str]) -> dict[str, Term]:
    """Of text that has the format's pattern."""
    fields = {"month": texts.number(1), "day": texts.number(1)}
    fields |= dict.fromkeys(("hour", "minute", "second", "fraction"), texts.number(0))
    at = 0
    for token in tokens:
        name, _, width = _DIRECTIVES.get(token, ("", "", 1))
        piece = texts.after(text, at, width or None)
        at += width
        if name == "fraction":
            fields[name] = _nanoseconds(piece)
        elif name == "offset":
            fields[name] = _offset(texts.trimmed(piece, ".0123456789", end=False))
        elif token == "%b":
            place = texts.position(texts.text("".join(_ABBREVIATIONS)), piece)
            fields[name] = exact(exact(place, "Add", 2), "Divide", 3)
        elif token == "%y":
            fields[name] = exact(exact(exact(_integer(piece), "Add", 30), "Remainder", 100), "Add", 1970)
        elif name == "half":
            fields[name] = nodes.case(compare(piece, "==", "PM"), texts.number(12), texts.number(0))
        elif name:
            fields[name] = _integer(piece)
    if "half" in fields:
        fields["hour"] = exact(exact(fields["hour"], "Remainder", 12), "Add", fields["half"])
    return fields


def _nanoseconds(text: Term) -> Term:
    """Of the digits at its start, which may come after a point."""
    rest = texts.trimmed(text, ".", end=False)
    count = exact(texts.octets(rest), "Subtract", texts.octets(texts.trimmed(rest, "0123456789", end=False)))
    return _integer(texts.after(texts.joined(texts.after(rest, 0, count), "0" * 9), 0, 9))


def _offset(text: Term) -> Term:
    """In seconds, of "Z", "+0530" or "+05:30"."""
    number = nodes.case(compare(text, "==", "Z"), texts.number(0), _integer(texts.replaced(text, ":", "")))
    minutes = exact(exact(exact(number, "Divide", 100), "Multiply", 60), "Add", exact(number, "Remainder", 100))
    return exact(minutes, "Multiply", 60)


def _moment(fields: dict[str, Term], dtype: DType, ambiguous: str) -> Term:
    time = calendars.time_of(fields["hour"], fields["minute"], fields["second"], fields["fraction"])
    if kind(dtype) == "Time":
        return time
    date = calendars.date_of(fields["year"], fields["month"], fields["day"])
    if kind(dtype) == "Date":
        return date
    clock = calendars.combined(date, time, dtypes.held_as(dtype))
    if "offset" in fields:
        return zones.moved(clock, fields["offset"], -1)
    return zones.instant(clock, zones.zone_of(dtype), ambiguous)
