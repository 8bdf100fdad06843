"""Data with awkward values, and the comparison of the engine's results with Polars' own."""

import datetime as dt
import math
import random
from decimal import Decimal

import planfuse
import polars as pl
from polars.testing import assert_frame_equal

ROWS = 70
COLOURS = pl.Enum(["red", "green", "blue", "amber"])


def _column(seed, values, dtype):
    """Every value occurs, and most do several times."""
    chance = random.Random(seed)
    values = [*values, None]
    column = values + chance.choices(values, k=ROWS - len(values))
    chance.shuffle(column)
    return pl.Series(column, dtype=dtype)


DATA = pl.DataFrame(
    {
        "id": range(ROWS),
        "g": _column(1, [1, 2, 3, 4], pl.Int32),
        "i": _column(2, [0, 1, -1, 2, 7, -7, 10, 100], pl.Int64),
        "j": _column(3, [0, 1, -1, 3, -3, 5], pl.Int64),
        "big": _column(4, [0, 1, -1, 2**63 - 1, -(2**63), 2**40], pl.Int64),
        "tiny": _column(5, [0, 1, -1, 127, -128, 100], pl.Int8),
        "u": _column(6, [0, 1, 2, 2**64 - 1, 2**63, 12345], pl.UInt64),
        "byte": _column(7, [0, 1, 200, 255], pl.UInt8),
        "x": _column(8, [0.0, 0.5, 1.5, 2.5, -2.5, 0.1, 3.75, -7.25, 1234.5678], pl.Float64),
        "odd": _column(9, [0.0, -0.0, 1.0, -1.5, math.nan, math.inf, -math.inf, 1e300], pl.Float64),
        "f": _column(10, [0.0, 0.25, -1.5, 3.0, 100.125], pl.Float32),
        "b": _column(11, [True, False], pl.Boolean),
        "c": _column(12, [True, False], pl.Boolean),
        "s": _column(13, ["", "a", "ab", "B", "é", "a longer string than a view holds"], pl.String),
        "m": _column(14, map(Decimal, ["0.00", "0.05", "0.25", "-0.25", "1.50", "2.50", "-3.35"]), pl.Decimal(9, 2)),
        "n": _column(15, map(Decimal, ["0.500", "-0.100", "2.000", "3.125"]), pl.Decimal(12, 3)),
        "day": _column(16, [dt.date(1969, 12, 31), dt.date(2020, 2, 29), dt.date(2020, 3, 2)], pl.Date),
        "at": _column(17, [-1, 0, 1_600_000_000_123_456, 1_600_100_000_000_000], pl.Int64).cast(pl.Datetime("us")),
        "span": _column(18, [0, 1, -1500, 86_400_000, 90_000_001], pl.Int64).cast(pl.Duration("ms")),
        "clock": _column(19, [dt.time(0), dt.time(13, 5, 7, 9)], pl.Time),
        "colour": _column(20, COLOURS.categories, COLOURS),
        "tag": _column(21, ["z", "y", "x"], pl.Categorical),
        "items": _column(22, [[], [1], [2, None]], pl.List(pl.Int64)),
    }
)


def check(frame, *, in_order=True):
    """The engine runs the query itself, on the current device, and gets Polars' values and types."""
    expected = frame.collect(engine="in-memory")
    found = frame.collect(engine=planfuse.PolarsEngine(raise_on_fail=True))
    assert_frame_equal(found, expected, check_row_order=in_order, rel_tol=1e-6, abs_tol=1e-9)


def check_each(expressions, data=DATA, context=pl.LazyFrame.select):
    """In one query, since compiling takes most of a test's time."""
    check(context(data.lazy(), [it.alias(f"{at}: {it}") for at, it in enumerate(expressions)]))
