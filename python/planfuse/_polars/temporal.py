"""Polars' functions that take dates, times and durations apart, and put them together."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from . import calendars, dtypes, nodes, time_formats, zones
from .calendars import DAY, NANOSECONDS, between, part
from .casts import convert
from .dtypes import PER_SECOND
from .nodes import DATE, INT64, Term, compare, exact
from .refusal import refuse_if
from .rounding import divide_down
from .scope import Call, elementwise


def _era(moment: Term, years: int) -> Term:
    return exact(divide_down(exact(part(moment, "Year"), "Subtract", 1), years), "Add", 1)


def _is_leap_year(moment: Term) -> Term:
    first = calendars.start_of(nodes.cast(moment, DATE), "Year")
    return compare(exact(calendars.plus_months(first, 12), "Subtract", first), "==", 366)


_DATE_PARTS: dict[str, Callable[[Term], Term]] = {
    "dt.millennium": lambda moment: _era(moment, 1000),
    "dt.century": lambda moment: _era(moment, 100),
    "dt.year": lambda moment: part(moment, "Year"),
    "dt.iso_year": calendars.iso_year,
    "dt.is_leap_year": _is_leap_year,
    "dt.quarter": lambda moment: part(moment, "Quarter"),
    "dt.month": lambda moment: part(moment, "Month"),
    "dt.days_in_month": calendars.days_in_month,
    "dt.week": lambda moment: part(moment, "Week"),
    "dt.day": lambda moment: part(moment, "Day"),
    "dt.ordinal_day": lambda moment: part(moment, "DayOfYear"),
}
# In nanoseconds, in the order of the arguments of `pl.duration`.
_LENGTHS = {
    "weeks": 7 * DAY * NANOSECONDS,
    "days": DAY * NANOSECONDS,
    "hours": 3600 * NANOSECONDS,
    "minutes": 60 * NANOSECONDS,
    "seconds": NANOSECONDS,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}


def _local(call: Call, *kinds: str) -> Term:
    call.expect(call.kind() in kinds)
    return zones.local(call.values[0])


@elementwise(*_DATE_PARTS)
def _date_part(call: Call) -> Term:
    moment = _local(call, "Date", "Datetime")
    return nodes.only_if(calendars.is_in_calendar(moment), nodes.retype(_DATE_PARTS[call.name](moment), call.type))


@elementwise("dt.week_day")
def _weekday(call: Call) -> Term:
    return nodes.retype(calendars.weekday(_local(call, "Date", "Datetime")), call.type)


@elementwise("dt.hour", "dt.minute", "dt.second", "dt.millisecond", "dt.microsecond", "dt.nanosecond")
def _clock_part(call: Call) -> Term:
    moment = calendars.in_calendar(_local(call, "Datetime", "Time"))
    return nodes.retype(calendars.clock(moment, call.name.removeprefix("dt.")), call.type)


@elementwise("dt.date")
def _date(call: Call) -> Term:
    return nodes.cast(_local(call, "Date", "Datetime"), DATE)


@elementwise("dt.time")
def _time(call: Call) -> Term:
    return calendars.time_of_day(_local(call, "Datetime", "Time"))


@elementwise(*(f"dt.total_{unit}" for unit in _LENGTHS if unit != "weeks"), options=1)
def _total(call: Call) -> Term:
    call.expect(call.kind() == "Duration")
    tick, wanted = dtypes.tick(call.values[0].dtype), _LENGTHS[call.name.partition("_")[2]]
    if call.options[0]:
        # Polars divides by a constant through its reciprocal, which shows in the last bit.
        return nodes.ieee(nodes.to_float(call.terms[0]), "Multiply", 1 / (wanted / tick))
    return calendars.rescaled(call.terms[0], tick, wanted)


@elementwise("dt.duration", options=1)
def _duration(call: Call) -> Term:
    call.expect(all(call.kind(at) == "Int64" for at in range(len(_LENGTHS))))
    total = nodes.literal(0, INT64)
    for count, length in zip(call.terms, _LENGTHS.values(), strict=True):
        total = exact(
            total, "Add", calendars.rescaled(count, length, NANOSECONDS // PER_SECOND[call.options[0]]), INT64
        )
    return total


@elementwise("dt.time_stamp", options=1)
def _timestamp(call: Call) -> Term:
    call.expect(call.kind() in ("Date", "Datetime"))
    return nodes.retype(convert(call.values[0], pl.Datetime(call.options[0])), INT64)


@elementwise("dt.cast_time_unit", "dt.convert_time_zone", options=1)
def _convert(call: Call) -> Term:
    call.expect(call.kind() == "Datetime" or (call.kind(), call.name) == ("Duration", "dt.cast_time_unit"))
    zones.zone_of(call.dtype)  # For its refusals.
    return convert(call.values[0], call.dtype)


@elementwise("dt.replace_time_zone", options=2)
def _replace_time_zone(call: Call) -> Term:
    clock, ambiguous, zone = _local(call, "Datetime"), call.constant(1, str), zones.zone_of(call.dtype)
    if zone == zones.zone_of(call.values[0].dtype) and ambiguous == "raise":
        return call.terms[0]
    return zones.instant(calendars.in_calendar(clock), zone, ambiguous, call.options[1])


@elementwise("dt.base_utc_offset", "dt.dstoffset")
def _offset(call: Call) -> Term:
    call.expect(call.kind() == "Datetime" and call.values[0].dtype.time_zone)
    moment, zone = call.terms[0], zones.zone_of(call.values[0].dtype) or "UTC"
    seconds = nodes.only_if(nodes.is_valid(moment), nodes.literal(zones.standard_time(zone)[0], INT64))
    if call.name == "dt.dstoffset":
        seconds = exact(zones.offset(moment, zone), "Subtract", seconds)
    ticks = exact(seconds, "Multiply", PER_SECOND[call.dtype.time_unit], INT64)
    return nodes.provided(zones.has_standard_time(moment, zone), "a time before its zone's present standard", ticks)


@elementwise("dt.combine", options=1)
def _combine(call: Call) -> Term:
    """Polars takes the date in UTC, and then the time on the zone's clocks."""
    call.expect(call.kind(0) in ("Date", "Datetime") and call.kind(1) == "Time")
    date = nodes.cast(call.terms[0], DATE)
    return zones.instant(calendars.combined(date, call.terms[1], call.type), zones.zone_of(call.dtype))


def _fields(call: Call, first: int) -> list[Term]:
    """From the year to the nanosecond."""
    values = call.values[first : first + 7]
    call.expect(all(dtypes.is_integer(value.dtype) or dtypes.kind(value.dtype) == "Null" for value in values))
    *larger, microsecond = (convert(value, pl.Int64()) for value in values)
    return [*larger, exact(microsecond, "Multiply", 1000, INT64)]


def _assembled(call: Call, fields: list[Term], ambiguous: str) -> Term:
    date = calendars.date_of(*fields[:3])
    exists = nodes.any_of(nodes.is_valid(date), *map(nodes.is_null, fields[:3]))
    if call.type == DATE:
        return nodes.provided(exists, "a date that does not exist", date)
    limits = (between(field, 0, count - 1) for field, count in zip(fields[3:], (24, 60, 60, NANOSECONDS), strict=True))
    clock = calendars.combined(date, calendars.time_of(*fields[3:]), call.type)
    clock = nodes.provided(nodes.all_of(exists, *limits), "a date or a time that does not exist", clock)
    return zones.instant(clock, zones.zone_of(call.dtype), ambiguous)


@elementwise("dt.datetime_function", options=2)
def _datetime(call: Call) -> Term:
    return _assembled(call, _fields(call, 0), call.constant(7, str))


@elementwise("dt.replace")
def _replace(call: Call) -> Term:
    moment, ambiguous = calendars.in_calendar(_local(call, "Date", "Datetime")), call.constant(8, str)
    refuse_if(ambiguous == "null", "`dt.replace` with NULL for ambiguous times")
    refuse_if(call.values[0].view is None and any(it.view for it in call.values), "`dt.replace` of a scalar by series")
    old = [part(moment, name) for name in ("Year", "Month", "Day")]
    if call.kind() == "Datetime":
        old += [calendars.clock(moment, name) for name in ("hour", "minute", "second", "nanosecond")]
    fields = [nodes.coalesce(new, nodes.retype(kept, INT64)) for new, kept in zip(_fields(call, 1), old)]
    return nodes.only_if(nodes.is_valid(moment), _assembled(call, fields, ambiguous))


@elementwise("dt.to_string", options=1)
def _to_string(call: Call) -> Term:
    call.expect(call.kind() in ("Date", "Datetime", "Time"))
    return time_formats.written(call.values[0], call.options[0])
