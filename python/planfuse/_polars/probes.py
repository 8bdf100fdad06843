"""Facts that differ between releases of Polars, and so are found by trying. The compiler asks for them by name."""

from __future__ import annotations

import decimal
import functools
from collections.abc import Callable
from typing import Any

import polars as pl

_DAY = 86_400
# In seconds since 1970. No zone changes before 1840, and from 2100 any changes repeat with the calendar.
_FIRST_RULE, _LAST_RULE = -4_102_444_800, 4_102_444_799
_CALENDAR_CYCLE = 146_097 * _DAY


def _try(expr: pl.Expr, rows: pl.LazyFrame | None = None) -> pl.Series:
    """Goes straight to Polars' own engine, even where this one has been made the default."""
    query = (pl.LazyFrame() if rows is None else rows).select(expr)
    frame = pl.InMemoryEngine().collect(query, optimizations=pl.QueryOptFlags())
    assert isinstance(frame, pl.DataFrame)
    return frame.to_series()


def _of_few_rows(function: str, ddof: str, rows: str) -> Any:
    values: dict[str, list[float | None]] = {"none": [], "null": [None], "one": [1.0]}
    method: Any = "spearman" if function == "spearman" else "pearson"
    expr = pl.cov("x", "x", ddof=int(ddof)) if function == "cov" else pl.corr("x", "x", method=method)
    return _try(expr, pl.LazyFrame({"x": values[rows]}, {"x": pl.Float64})).item()


def _offsets(seconds: pl.Expr, zone: str) -> pl.Expr:
    """Polars' own, so many seconds after 1970."""
    moments = (seconds * 1000).cast(pl.Datetime("ms", zone))
    return moments.dt.replace_time_zone(None).cast(pl.Int64) // 1000 - seconds


def _zone_rules(zone: str) -> str:
    """The zone's offsets and changes, as the operand of the primitive `UtcOffset`."""
    later = pl.int_range(_LAST_RULE, _LAST_RULE + 366 * _DAY, _DAY)
    goes_on = _try(_offsets(later, zone).n_unique()).item() > 1
    days = pl.int_range(_FIRST_RULE, _LAST_RULE + _DAY + goes_on * _CALENDAR_CYCLE, _DAY)
    runs = _try(_offsets(days, zone).rle()).struct.unnest()
    former, following = runs["value"][:-1], runs["value"][1:]
    # No change comes within a day of another, so each is found by halving the day at whose start it had not come.
    before = _FIRST_RULE + (runs["len"].cast(pl.Int64).cum_sum()[:-1] - 1) * _DAY
    for power in reversed(range(_DAY.bit_length())):
        is_before = _try(_offsets(pl.lit(before + 2**power), zone)) == former
        before += is_before.cast(pl.Int64) * 2**power
    changes = "".join(f" {last + 1} {new}" for last, new in zip(before, following, strict=True))
    return f"={runs['value'][0]}{changes}"


def _standard_time(zone: str) -> str:
    """The zone's present offset without daylight saving, and a second since which it has been that."""
    days = (pl.int_range(_FIRST_RULE, _LAST_RULE, _DAY) * 1000).cast(pl.Datetime("ms", zone))
    runs = _try(days.dt.base_utc_offset().dt.total_seconds().rle()).to_list()
    return f"{runs[-1]['value']} {_FIRST_RULE + _DAY * sum(run['len'] for run in runs[:-1])}"


_PROBES: dict[str, Callable[..., object]] = {
    "casts_text_to_dates": lambda: pl.__version__.startswith("1."),
    "finds_bytes": lambda: _try(pl.lit("éa").str.find("a"))[0] == 2,
    "of_few_rows": _of_few_rows,
    "rounds_decimals_to_integers": lambda: pl.Series([decimal.Decimal("1.7")]).cast(pl.Int64)[0] == 2,
    "standard_time": _standard_time,
    "zfill_counts_bytes": lambda: _try(pl.lit("é").str.zfill(2))[0] == "é",
    "zone_rules": _zone_rules,
}


@functools.cache
def answer(question: str) -> str:
    """A question is a probe's name and its arguments, with spaces between."""
    name, *arguments = question.split(" ")
    return str(_PROBES[name](*arguments))
