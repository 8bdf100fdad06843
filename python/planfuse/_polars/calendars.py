"""The calendar and the clock, for moments without a zone."""

from __future__ import annotations

from . import nodes
from .nodes import DATE, INT32, INT64, Term, Type, compare, exact
from .rounding import modulo

DAY = 86_400
NANOSECONDS = 10**9
MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
# The days since 1970 that Polars' calendar has, from the year -262143 to 262142.
_FIRST_DAY, _LAST_DAY = -96_465_292, 95_026_236
_PER_SECOND = {"Millisecond": 10**3, "Microsecond": 10**6, "Nanosecond": NANOSECONDS}


def per_second(type: Type) -> int:
    """Of a timestamp, or of a time of day, which is held as an integer."""
    return _PER_SECOND.get(type.unit, NANOSECONDS)


def per_day(type: Type) -> int:
    return 1 if type == DATE else DAY * per_second(type)


def rescaled(count: Term, length: int, wanted: int) -> Term:
    """From units of one length to those of another, towards zero."""
    if length >= wanted:
        return exact(count, "Multiply", length // wanted, INT64)
    return exact(count, "Divide", wanted // length, INT64)


def between(value: Term, least: int, greatest: int) -> Term:
    return nodes.all_of(compare(value, ">=", least), compare(value, "<=", greatest))


def is_in_calendar(moment: Term) -> Term:
    return between(moment, _FIRST_DAY * per_day(moment.type), (_LAST_DAY + 1) * per_day(moment.type) - 1)


def in_calendar(moment: Term) -> Term:
    """The same. The query fails if Polars has no date for it."""
    return nodes.provided(is_in_calendar(moment), "a date beyond Polars' calendar", moment)


def part(moment: Term, name: str) -> Term:
    return nodes.call({"Extract": name}, INT32, moment)


def start_of(moment: Term, name: str) -> Term:
    return nodes.call({"Truncate": name}, moment.type, moment)


def plus_months(moment: Term, months: Term | int) -> Term:
    count = nodes.literal(months, INT32) if isinstance(months, int) else nodes.retype(months, INT32)
    return nodes.call("AddMonths", moment.type, moment, count)


def plus(moment: Term, ticks: Term | int) -> Term:
    return exact(moment, "Add", ticks, moment.type)


def weekday(moment: Term) -> Term:
    """Monday is 1 and Sunday 7."""
    return exact(exact(exact(part(moment, "DayOfWeek"), "Add", 6), "Remainder", 7), "Add", 1)


def iso_year(moment: Term) -> Term:
    """That of the week's Thursday."""
    return part(plus(start_of(nodes.cast(moment, DATE), "Week"), 3), "Year")


def days_in_month(moment: Term) -> Term:
    first = start_of(nodes.cast(moment, DATE), "Month")
    return exact(plus_months(first, 1), "Subtract", first)


def time_of_day(moment: Term) -> Term:
    """In nanoseconds."""
    if moment.type == INT64:
        return moment
    return exact(modulo(moment, per_day(moment.type)), "Multiply", NANOSECONDS // per_second(moment.type), INT64)


def clock(moment: Term, name: str) -> Term:
    """The hour, minute or second, or the fraction of the second in a smaller unit."""
    length, count = {
        "hour": (3600 * NANOSECONDS, 24),
        "minute": (60 * NANOSECONDS, 60),
        "second": (NANOSECONDS, 60),
        "millisecond": (10**6, 10**3),
        "microsecond": (10**3, 10**6),
        "nanosecond": (1, NANOSECONDS),
    }[name]
    return exact(exact(time_of_day(moment), "Divide", length), "Remainder", count)


def months_since_1970(year: Term, month: Term) -> Term:
    return exact(exact(exact(year, "Subtract", 1970), "Multiply", 12), "Add", exact(month, "Subtract", 1))


def date_of(year: Term, month: Term, day: Term) -> Term:
    """NULL if there is no such date."""
    date = plus(plus_months(nodes.literal(0, DATE), months_since_1970(year, month)), exact(day, "Subtract", 1))
    is_plausible = nodes.all_of(between(year, -262_143, 262_142), between(month, 1, 12), between(day, 1, 31))
    return nodes.only_if(nodes.all_of(is_plausible, compare(part(date, "Day"), "==", day)), date)


def time_of(hour: Term, minute: Term, second: Term, nanosecond: Term) -> Term:
    minutes = exact(exact(hour, "Multiply", 60), "Add", minute)
    seconds = exact(exact(minutes, "Multiply", 60), "Add", second)
    return exact(exact(seconds, "Multiply", NANOSECONDS), "Add", nanosecond, INT64)


def combined(date: Term, time: Term, type: Type) -> Term:
    return plus(nodes.cast(date, type), exact(time, "Divide", NANOSECONDS // per_second(type)))
