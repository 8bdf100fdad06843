"""Polars' data types: how each is held in planfuse, and how values cross in both directions."""

from __future__ import annotations

import datetime as dt
import decimal
from typing import Any

import polars as pl

from . import nodes
from .nodes import Constant, Term, Type
from .refusal import Refusal, refuse_if

# Classes and instances both stand for types in Polars, and its stubs do not tell their fields apart.
DType = Any

PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_UNITS = {"ms": "Millisecond", "us": "Microsecond", "ns": "Nanosecond"}
_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_PLAIN = {
    **{name: Type(name) for name in (*_INTEGERS, "Float32", "Float64", "Date", "Binary")},
    # Values of over 38 digits do not fit, and make the query fail.
    "Int128": nodes.WIDE,
    "UInt128": nodes.WIDE,
    "Boolean": nodes.BOOL,
    "Null": nodes.BOOL,
    "String": nodes.TEXT,
    "Categorical": nodes.TEXT,
    "Enum": nodes.UINT32,
    "Duration": nodes.INT64,
    "Time": nodes.INT64,
}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def kind(dtype: DType) -> str:
    """The name without parameters, such as "Datetime"."""
    return (dtype if isinstance(dtype, type) else type(dtype)).__name__


def is_wide(dtype: DType) -> bool:
    return kind(dtype) in ("Int128", "UInt128")


def described(dtype: DType, *, is_held: bool) -> str:
    """For a refusal. Whether a wide integer is held depends on its values, so its type alone would mislead."""
    return kind(dtype) + (" with over 38 digits" if is_wide(dtype) and not is_held else "")


def is_integer(dtype: DType) -> bool:
    return kind(dtype) in _INTEGERS or is_wide(dtype)


def is_float(dtype: DType) -> bool:
    return kind(dtype) in ("Float32", "Float64")


def is_number(dtype: DType) -> bool:
    """An integer or a float, but not a decimal."""
    return is_integer(dtype) or is_float(dtype)


def is_temporal(dtype: DType) -> bool:
    return kind(dtype) in ("Date", "Datetime", "Duration", "Time")


def is_held(dtype: DType) -> bool:
    return kind(dtype) in _PLAIN or kind(dtype) in ("Decimal", "Datetime")


def held_as(dtype: DType) -> Type:
    """An `Enum` is held as its codes, a `Categorical` as its text, and a `Duration` or a `Time` as its ticks."""
    name = kind(dtype)
    if name == "Decimal":
        return Type(name, dtype.precision or 38, dtype.scale)
    if name == "Datetime":
        return Type("Timestamp", unit=_UNITS[dtype.time_unit])
    refuse_if(name not in _PLAIN, f"values of type {name}")
    return _PLAIN[name]


def bounds(dtype: DType) -> tuple[int, int]:
    """Of the values of an integer type that planfuse holds."""
    sign, _, bits = kind(dtype).partition("Int")
    if is_wide(dtype):
        return 0 if sign else 1 - 10**38, 10**38 - 1
    return (0, 2 ** int(bits) - 1) if sign else (-(2 ** (int(bits) - 1)), 2 ** (int(bits) - 1) - 1)


def tick(dtype: DType) -> int:
    """The nanoseconds in one step of a datetime, a duration or a time."""
    return 10**9 // PER_SECOND[getattr(dtype, "time_unit", "ns")]


def ticks(span: dt.timedelta, unit: str) -> int:
    return span // dt.timedelta(microseconds=1) * PER_SECOND[unit] // 10**6


def held_value(value: Any, dtype: DType) -> Constant:
    name = kind(dtype)
    if isinstance(value, dt.datetime):
        return ticks((value if value.tzinfo else value.replace(tzinfo=dt.timezone.utc)) - _EPOCH, dtype.time_unit)
    if isinstance(value, dt.date):
        return (value - _EPOCH.date()).days
    if isinstance(value, dt.time):
        return ticks(dt.datetime.combine(_EPOCH.date(), value, dt.timezone.utc) - _EPOCH, "ns")
    if isinstance(value, dt.timedelta):
        return ticks(value, dtype.time_unit)
    if isinstance(value, decimal.Decimal):
        return int(value.scaleb(dtype.scale, decimal.Context(prec=80)))
    if name == "Enum" and isinstance(value, str):
        categories = dtype.categories.to_list()
        refuse_if(value not in categories, "a string that is not among an Enum's categories")
        return int(categories.index(value))
    if value is None or isinstance(value, (str, bytes, float)):
        return value
    if isinstance(value, int):
        least, greatest = bounds(dtype) if is_integer(dtype) else (value, value)
        refuse_if(not least <= value <= greatest, f"a literal of {name} with over 38 digits")
        return value
    raise Refusal(f"a literal of type {name}")


def literal(value: Any, dtype: DType) -> Term:
    return nodes.literal(held_value(value, dtype), held_as(dtype))


def can_hold(series: pl.Series) -> bool:
    if is_wide(series.dtype):
        ends: list[Any] = [series.min(), series.max()]
        return all(end is None or abs(end) < 10**38 for end in ends)
    return is_held(series.dtype)


def held_values(series: pl.Series) -> list[Constant]:
    """Exactly, which Python's own types would not be for nanoseconds."""
    refuse_if(not can_hold(series), f"values of type {described(series.dtype, is_held=False)}")
    return (series if kind(series.dtype) == "Categorical" else series.to_physical()).to_list()


def for_device(series: pl.Series) -> pl.Series:
    name = kind(series.dtype)
    if name == "Enum":
        return series.to_physical().cast(pl.UInt32)
    if is_wide(series.dtype):
        return series.cast(pl.Decimal(38, 0))
    return series.to_physical() if name in ("Duration", "Time") else series


def from_device(series: pl.Series, dtype: DType) -> pl.Series:
    name = kind(dtype)
    if name == "Enum":
        return pl.Series(dtype.categories, dtype=dtype).gather(series)
    if name == "Null":
        return pl.Series(dtype=pl.Null).clear(len(series))
    if name == "Datetime" and dtype.time_zone:
        return series.to_physical().cast(dtype)
    return series.cast(dtype) if name in ("Duration", "Time", "Categorical") or is_wide(dtype) else series
