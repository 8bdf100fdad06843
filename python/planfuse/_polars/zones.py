"""Time zones."""

from __future__ import annotations

import functools
import os

import polars as pl

from . import nodes, probes
from .calendars import DAY, per_second, plus
from .dtypes import DType
from .frame import Value
from .nodes import Term, compare, exact
from .refusal import refuse_if

# In seconds since 1970. No zone changes before 1840, and from 2100 any changes repeat with the calendar.
_FIRST_RULE, _LAST_RULE = -4_102_444_800, 4_102_444_799
_CALENDAR_CYCLE = 146_097 * DAY


def zone_of(dtype: DType) -> str | None:
    """Unless it has none, or UTC."""
    zone: str | None = getattr(dtype, "time_zone", None)
    refuse_if(zone and zone[0] in "+-", "a time zone that is an offset")
    refuse_if(zone and os.environ.get("POLARS_IGNORE_TIMEZONE_PARSE_ERROR") == "1", "a time zone that is not checked")
    return None if zone == "UTC" else zone


def offset(moment: Term, zone: str, *, of_local: bool = False) -> Term:
    """In seconds east of UTC."""
    return nodes.call({"UtcOffset": {"of_local": of_local}}, nodes.INT32, moment, _rules(zone))


def _offsets(seconds: pl.Expr, zone: str) -> pl.Expr:
    """Polars' own, so many seconds after 1970."""
    moments = (seconds * 1000).cast(pl.Datetime("ms", zone))
    return moments.dt.replace_time_zone(None).cast(pl.Int64) // 1000 - seconds


@functools.cache
def _rules(zone: str) -> Term:
    """The zone's offsets and changes, spelled out as Polars has them, since its rules may be older or newer than ours."""
    later = pl.int_range(_LAST_RULE, _LAST_RULE + 366 * DAY, DAY)
    goes_on = probes.ask(_offsets(later, zone).n_unique()).item() > 1
    days = pl.int_range(_FIRST_RULE, _LAST_RULE + DAY + goes_on * _CALENDAR_CYCLE, DAY)
    runs = probes.ask(_offsets(days, zone).rle()).struct.unnest()
    former, following = runs["value"][:-1], runs["value"][1:]
    # No change comes within a day of another, so each is found by halving the day at whose start it had not come.
    before = _FIRST_RULE + (runs["len"].cast(pl.Int64).cum_sum()[:-1] - 1) * DAY
    for power in reversed(range(DAY.bit_length())):
        is_before = probes.ask(_offsets(pl.lit(before + 2**power), zone)) == former
        before += is_before.cast(pl.Int64) * 2**power
    changes = "".join(f" {last + 1} {new}" for last, new in zip(before, following, strict=True))
    return nodes.literal(f"={runs['value'][0]}{changes}", nodes.TEXT)


def moved(moment: Term, seconds: Term, sign: int = 1) -> Term:
    return plus(moment, exact(seconds, "Multiply", sign * per_second(moment.type)))


def on_clocks(moment: Term, zone: str | None) -> Term:
    return moment if zone is None else moved(moment, offset(moment, zone))


def local(value: Value) -> Term:
    """A date, or a datetime as the clocks of its zone show it."""
    return on_clocks(value.term, zone_of(value.dtype))


class _Readings:
    """The instants at which a zone's clocks show a time: one, or around a change none or two."""

    def __init__(self, clock: Term, zone: str) -> None:
        # If the time is skipped, this is the offset from before the change, and `found` that from after.
        self.assumed = offset(clock, zone, of_local=True)
        self.latest = moved(clock, self.assumed, -1)
        self.found = offset(self.latest, zone)
        self.is_skipped = compare(self.found, "!=", self.assumed)
        # No change comes within a day of another.
        self.former = offset(plus(self.latest, -DAY * per_second(clock.type)), zone)
        self.earliest = moved(clock, self.former, -1)
        self.is_repeated = nodes.all_of(
            compare(self.former, ">", self.assumed), compare(offset(self.earliest, zone), "==", self.former)
        )


def instant(clock: Term, zone: str | None, ambiguous: str = "raise", non_existent: str = "raise") -> Term:
    """When the zone's clocks show a time. The options are those of Polars' `replace_time_zone`."""
    refuse_if(ambiguous not in ("raise", "null", "earliest", "latest"), "this treatment of ambiguous times")
    if zone is None:
        return clock
    readings = _Readings(clock, zone)
    result = readings.latest
    if ambiguous == "earliest":
        result = nodes.case(readings.is_repeated, readings.earliest, result)
    for treatment, applies, complaint in (
        (ambiguous, readings.is_repeated, "a local time that occurs twice"),
        (non_existent, readings.is_skipped, "a local time that does not exist"),
    ):
        if treatment == "raise":
            result = nodes.provided(nodes.negated(applies), complaint, result)
        elif treatment == "null":
            result = nodes.only_if(nodes.negated(applies), result)
    return result


@functools.cache
def standard_time(zone: str) -> tuple[int, int]:
    """The zone's present offset without daylight saving, and a second since which it has been that.

    planfuse knows only the whole offset, and not which part of it is daylight saving.
    """
    days = (pl.int_range(_FIRST_RULE, _LAST_RULE, DAY) * 1000).cast(pl.Datetime("ms", zone))
    runs = probes.ask(days.dt.base_utc_offset().dt.total_seconds().rle()).to_list()
    return runs[-1]["value"], _FIRST_RULE + DAY * sum(run["len"] for run in runs[:-1])


def has_standard_time(moment: Term, zone: str) -> Term:
    """Whether `standard_time` holds for it, and for the day before."""
    return compare(moment, ">=", (standard_time(zone)[1] + DAY) * per_second(moment.type))


def instant_like(clock: Term, zone: str | None, original: Term) -> Term:
    """As `instant`, for a time worked out from another, whose daylight saving settles what is in doubt."""
    if zone is None:
        return clock
    readings, own = _Readings(clock, zone), offset(original, zone)
    before = nodes.case(readings.is_skipped, readings.assumed, readings.former)
    after = nodes.case(readings.is_skipped, readings.found, readings.assumed)
    is_usual = nodes.all_of(
        has_standard_time(original, zone),
        has_standard_time(readings.latest, zone),
        nodes.any_of(compare(own, "==", before), compare(own, "==", after)),
        nodes.any_of(
            nodes.negated(readings.is_skipped),
            nodes.all_of(
                compare(before, "==", standard_time(zone)[0]), compare(after, "==", exact(before, "Add", 3600))
            ),
        ),
    )
    # A skipped time moves by the gap to the original's side of it, which is to read it with the other side's offset.
    chosen = nodes.case(readings.is_skipped, exact(exact(before, "Add", after), "Subtract", own, own.type), own)
    settled = nodes.provided(is_usual, "a local time at an unusual change of the clocks", moved(clock, chosen, -1))
    return nodes.case(nodes.any_of(readings.is_skipped, readings.is_repeated), settled, readings.latest)
