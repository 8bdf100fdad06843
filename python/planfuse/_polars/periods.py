"""Polars' functions that move a moment by a period, or to the edge of one."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

from . import calendars, nodes, texts, zones
from .calendars import DAY, NANOSECONDS, in_calendar, part, per_day, per_second, plus, plus_months
from .casts import lookup
from .nodes import DATE, INT64, Term, compare, exact
from .refusal import refuse_if
from .rounding import modulo
from .scope import Call, elementwise

_MILLISECONDS = nodes.Type("Timestamp", unit="Millisecond")
_MICROSECONDS = nodes.Type("Timestamp", unit="Microsecond")
_UNITS = {
    "y": ("months", 12),
    "q": ("months", 3),
    "mo": ("months", 1),
    "w": ("weeks", 1),
    "d": ("days", 1),
    "h": ("nanoseconds", 3600 * NANOSECONDS),
    "m": ("nanoseconds", 60 * NANOSECONDS),
    "s": ("nanoseconds", NANOSECONDS),
    "ms": ("nanoseconds", 10**6),
    "us": ("nanoseconds", 10**3),
    "ns": ("nanoseconds", 1),
}


class Period(NamedTuple):
    """No part is negative."""

    months: int
    weeks: int
    days: int
    nanoseconds: int

    def ticks(self, type: nodes.Type) -> int:
        """Polars counts 28 days for a month where it needs a length."""
        days = 28 * self.months + 7 * self.weeks + self.days
        return days * per_day(type) + self.nanoseconds * per_second(type) // NANOSECONDS


def _period(call: Call) -> tuple[int, Period]:
    """The sign and the size of a literal such as "-1mo2d"."""
    call.expect(call.kind() in ("Date", "Datetime"))
    text, parts = call.constant(1, str), dict.fromkeys(Period._fields, 0)
    refuse_if(not re.fullmatch(f"[+-]?([0-9]+({'|'.join(_UNITS)}))+", text), f"`{call.name}` with this period")
    for count, unit in re.findall("([0-9]+)([a-z]+)", text):
        name, size = _UNITS[unit]
        parts[name] += int(count) * size
    period = Period(**parts)
    # Polars' own arithmetic wraps at 64 bits of nanoseconds.
    refuse_if(period.ticks(_MICROSECONDS) * 1000 >= 2**63, f"`{call.name}` with a period of centuries")
    return -1 if text[0] == "-" else 1, period


@elementwise("dt.offset_by")
def _offset_by(call: Call) -> Term:
    call.expect(call.kind(0) in ("Date", "Datetime") and call.kind(1) == "String")
    zone = zones.zone_of(call.values[0].dtype)
    moment = nodes.cast(call.terms[0], _MICROSECONDS) if call.kind() == "Date" else call.terms[0]
    moved = _by_literal(moment, zone, *_period(call)) if call.is_constant(1) else _by_text(moment, zone, call.terms[1])
    return nodes.cast(moved, call.type)


def _by_literal(moment: Term, zone: str | None, sign: int, period: Period) -> Term:
    steps = [step for step in [(period.months, 0), (0, 7 * period.weeks), (0, period.days)] if any(step)]
    for months, days in steps:
        clock = zones.on_clocks(moment, zone)
        clock = in_calendar(plus_months(in_calendar(clock), sign * months)) if months else clock
        clock = plus(clock, sign * days * per_day(clock.type))
        # Releases differ in whether they look at the clocks between the steps, which matters only at a change.
        moment = zones.instant_like(clock, zone, moment) if len(steps) == 1 else zones.instant(clock, zone)
    return plus(moment, sign * Period(0, 0, 0, period.nanoseconds).ticks(moment.type))


def _by_text(moment: Term, zone: str | None, text: Term) -> Term:
    """By periods of one unit each, such as `pl.format("{}d", days)` gives."""
    is_simple = nodes.matches(text, f"^[+-]?[0-9]{{1,9}}({'|'.join(_UNITS)})$")
    count = nodes.call("TryCast", INT64, texts.trimmed(text, string.ascii_lowercase, start=False))
    count = nodes.provided(is_simple, "a period in a column that is not one number and one unit", count)
    unit = texts.trimmed(text, "+-" + string.digits, end=False)

    def amount(field: str) -> Term:
        sizes = [(texts.text(it), texts.number(size)) for it, (name, size) in _UNITS.items() if name == field]
        return exact(count, "Multiply", lookup(unit, sizes, texts.number(0)), INT64)

    months, days = amount("months"), exact(exact(amount("weeks"), "Multiply", 7), "Add", amount("days"))
    clock = in_calendar(plus_months(in_calendar(zones.on_clocks(moment, zone)), months))
    clock = plus(clock, exact(days, "Multiply", per_day(clock.type), INT64))
    stays = nodes.all_of(compare(months, "==", 0), compare(days, "==", 0))
    moved = nodes.case(stays, moment, zones.instant_like(clock, zone, moment))
    return plus(moved, exact(amount("nanoseconds"), "Divide", NANOSECONDS // per_second(moment.type)))


def _truncated(clock: Term, period: Period) -> Term:
    """Periods are counted from 1970, and weeks from its first Monday."""
    if period.months:
        first = calendars.start_of(in_calendar(clock), "Month")
        months = calendars.months_since_1970(part(clock, "Year"), part(clock, "Month"))
        return first if period.months == 1 else plus_months(first, exact(modulo(months, period.months), "Multiply", -1))
    since = exact(clock, "Subtract", 4 * per_day(clock.type) if period.weeks else 0)
    return exact(clock, "Subtract", modulo(since, period.ticks(clock.type)), clock.type)


@elementwise("dt.truncate", "dt.round")
def _truncate(call: Call) -> Term:
    (sign, period), zone, is_date = _period(call), zones.zone_of(call.values[0].dtype), call.kind() == "Date"
    moment = nodes.cast(call.terms[0], _MILLISECONDS) if is_date else call.terms[0]
    may_mix = not (is_date or zone or period.months or period.weeks)
    is_mixed = sum(map(bool, period)) > 1 and not may_mix
    refuse_if(sign < 0 or is_mixed or not period.ticks(moment.type), f"`{call.name}` with this period")
    if call.name == "dt.round":
        moment = plus(moment, period.ticks(moment.type) // 2)
    result = zones.instant_like(_truncated(zones.on_clocks(moment, zone), period), zone, moment)
    # Polars rounds towards 1970 here, and not down.
    return exact(result, "Divide", DAY * 1000, DATE) if is_date else result


@elementwise("dt.month_start", "dt.month_end")
def _month_edge(call: Call) -> Term:
    """Keeps the time of day."""
    call.expect(call.kind() in ("Date", "Datetime"))
    clock = in_calendar(zones.local(call.values[0]))
    day = calendars.days_in_month(clock) if call.name == "dt.month_end" else nodes.literal(1, nodes.INT32)
    clock = plus(clock, exact(exact(day, "Subtract", part(clock, "Day")), "Multiply", per_day(clock.type)))
    return zones.instant(clock, zones.zone_of(call.dtype))
