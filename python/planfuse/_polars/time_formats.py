"""Dates and times as text, in the formats of Rust's `chrono`."""

from __future__ import annotations

import re

from . import calendars, nodes, texts, zones
from .calendars import MONTHS, clock, part
from .dtypes import DType, kind
from .frame import Value
from .nodes import TEXT, Term, compare, exact
from .refusal import Refusal, refuse_if
from .rounding import divide_down

_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_SHORTHANDS = {
    "%F": "%Y-%m-%d",
    "%D": "%m/%d/%y",
    "%x": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %e %H:%M:%S %Y",
    "%+": "%Y-%m-%dT%H:%M:%S%.f%:z",
    "%h": "%b",
    "%t": "\t",
    "%n": "\n",
}
_PLACES = {"ms": 3, "us": 6, "ns": 9}
_FRACTIONS = {"3": "millisecond", "6": "microsecond", "9": "nanosecond"}


def directives(format: str) -> list[str]:
    """The directives, such as "%-d", and each plain character."""
    found = re.findall(r"%[-_0:#]?\.?[369]?.?|.", format, re.DOTALL)
    return [it for token in found for it in (directives(_SHORTHANDS[token]) if token in _SHORTHANDS else [token])]


def _iso(dtype: DType, separator: str) -> str:
    if kind(dtype) != "Datetime":
        return "%F" if kind(dtype) == "Date" else "%T%.f"
    return f"%F{separator}%T%.{_PLACES[dtype.time_unit]}f" + ("%:z" if dtype.time_zone else "")


def written(value: Value, format: str) -> Term:
    format = {"iso": _iso(value.dtype, " "), "iso:strict": _iso(value.dtype, "T")}.get(format, format)
    refuse_if(format == "polars", "the format 'polars'")
    moment = zones.local(value)
    text = texts.joined(*(_piece(value, moment, it) if it[0] == "%" else it for it in directives(format)))
    if kind(value.dtype) != "Time":
        has_four_digits = calendars.between(part(moment, "Year"), 1, 9998)
        text = nodes.provided(has_four_digits, "a year that is not from 1 to 9998 as text", text)
    return nodes.only_if(nodes.is_valid(moment), text)


def _piece(value: Value, moment: Term, directive: str) -> Term | str:
    has_date, has_time = kind(value.dtype) != "Time", kind(value.dtype) != "Date"
    padding, letter = (directive[1], directive[2:]) if directive[1:2] in ("-", "_", "0") else ("", directive[1:])
    if number := (has_date and _date_number(moment, letter)) or (has_time and _clock_number(moment, letter)):
        return _padded(*number, padding or ("_" if letter in "ekl" else "0"))
    if has_date and directive in ("%b", "%B"):
        return _named(part(moment, "Month"), [name[: 3 if letter == "b" else None] for name in MONTHS])
    if has_date and directive in ("%a", "%A"):
        return _named(calendars.weekday(moment), [name[: 3 if letter == "a" else None] for name in _WEEKDAYS])
    if has_time and directive in ("%p", "%P"):
        early, late = map(texts.text, ("AM", "PM") if letter == "p" else ("am", "pm"))
        return nodes.case(compare(clock(moment, "hour"), "<", 12), early, late)
    if has_time and re.fullmatch(r"%\.?[369]?f", directive):
        return _fraction(moment, directive)
    if has_date and has_time and directive == "%s":
        return texts.digits(divide_down(value.term, calendars.per_second(moment.type)))
    if directive in ("%z", "%:z") and getattr(value.dtype, "time_zone", None):
        return _offset(value, directive[1:-1])
    if directive == "%%":
        return "%"
    raise Refusal(f"{directive} in the format of a {kind(value.dtype)}")


def _date_number(moment: Term, letter: str) -> tuple[Term, int] | None:
    """With its width."""
    match letter:
        case "Y" | "G":
            return part(moment, "Year") if letter == "Y" else calendars.iso_year(moment), 4
        case "y" | "g":
            return exact(part(moment, "Year") if letter == "y" else calendars.iso_year(moment), "Remainder", 100), 2
        case "C":
            return exact(part(moment, "Year"), "Divide", 100), 2
        case "m" | "d" | "e" | "V":
            return part(moment, {"m": "Month", "V": "Week"}.get(letter, "Day")), 2
        case "j":
            return part(moment, "DayOfYear"), 3
        case "q" | "w":
            return part(moment, "Quarter" if letter == "q" else "DayOfWeek"), 1
        case "u":
            return calendars.weekday(moment), 1
        case "U" | "W":
            into_week = part(moment, "DayOfWeek") if letter == "U" else exact(calendars.weekday(moment), "Subtract", 1)
            return exact(exact(exact(part(moment, "DayOfYear"), "Add", 6), "Subtract", into_week), "Divide", 7), 2
    return None


def _clock_number(moment: Term, letter: str) -> tuple[Term, int] | None:
    if letter in ("I", "l"):
        return exact(exact(exact(clock(moment, "hour"), "Add", 11), "Remainder", 12), "Add", 1), 2
    name = {"H": "hour", "k": "hour", "M": "minute", "S": "second"}.get(letter)
    return (clock(moment, name), 2) if name else None


def _padded(number: Term, width: int, padding: str) -> Term:
    digits = texts.digits(number, width if padding == "0" else 1)
    if padding != "_":
        return digits
    return texts.joined(texts.repeated(" ", exact(texts.number(width), "Subtract", texts.octets(digits))), digits)


def _named(number: Term, names: list[str]) -> Term:
    return nodes.call("SplitPart", TEXT, texts.text(" ".join(names)), texts.text(" "), texts.number(number))


def _fraction(moment: Term, directive: str) -> Term:
    if directive != "%.f":
        width = directive.strip("%.f") or "9"
        return texts.joined("." * ("." in directive), texts.digits(clock(moment, _FRACTIONS[width]), int(width)))
    # As many groups of three digits as it takes.
    nanoseconds, arms = clock(moment, "nanosecond"), []
    for places in (0, 3, 6):
        arms += [compare(exact(nanoseconds, "Remainder", 10 ** (9 - places)), "==", 0)]
        arms += [texts.number(places + 1 if places else 0)]
    return texts.after(_fraction(moment, "%.9f"), 0, nodes.case(*arms, texts.number(10)))


def _offset(value: Value, separator: str) -> Term | str:
    zone = zones.zone_of(value.dtype)
    if zone is None:
        return f"+00{separator}00"
    seconds = zones.offset(value.term, zone)
    minutes = exact(exact(nodes.call("Abs", seconds.type, seconds), "Add", 30), "Divide", 60)
    sign = nodes.case(compare(seconds, "<", 0), texts.text("-"), texts.text("+"))
    hours, rest = (texts.digits(exact(minutes, operation, 60), 2) for operation in ("Divide", "Remainder"))
    return texts.joined(sign, hours, separator, rest)
