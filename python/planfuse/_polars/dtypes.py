"""Polars' data types and values as plain data, and how series cross to planfuse and back."""

from __future__ import annotations

import datetime as dt
import decimal
import struct
from typing import Any

import polars as pl

from .refusal import refuse_if

# Classes and instances both stand for types in Polars, and its stubs do not tell their fields apart.
DType = Any

# As in the compiler: the most values that it looks up by a chain of comparisons.
MOST_LISTED = 1024

_NUMBERS = {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64, 128)} | {"Float32", "Float64"}
_WITHOUT_PARAMETERS = _NUMBERS | {"Null", "Boolean", "String", "Binary", "Date", "Time"}
_HELD = _WITHOUT_PARAMETERS | {"Decimal", "Datetime", "Duration", "Categorical", "Enum"}
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def kind(dtype: DType) -> str:
    """The name without parameters, such as "Datetime"."""
    return (dtype if isinstance(dtype, type) else type(dtype)).__name__


def is_number(dtype: DType) -> bool:
    return kind(dtype) in _NUMBERS


def _is_wide(dtype: DType) -> bool:
    return kind(dtype) in ("Int128", "UInt128")


def _part_type(dtype: DType) -> object:
    """The compiler's type for a part of a nested value. It has none if Arrow would not bring the values back as they are."""
    name = kind(dtype)
    if name == "Decimal":
        return {name: {"precision": dtype.precision or 38, "scale": dtype.scale or 0}}
    if name == "Datetime":
        return {"Timestamp": {"ms": "Millisecond", "us": "Microsecond", "ns": "Nanosecond"}[dtype.time_unit]}
    if name in ("Binary", "Date") or (name in _NUMBERS and not _is_wide(dtype)):
        return name
    return {"Boolean": "Bool", "String": "Text"}.get(name) or nested_type(dtype)


def nested_type(dtype: DType) -> object:
    """The compiler's type for a `List`, an `Array` or a `Struct`, if it can hold all its parts."""
    name = kind(dtype)
    if name == "Struct" and not isinstance(dtype, type):
        fields = [(field.name, _part_type(field.dtype)) for field in dtype.fields]
        is_held = fields and all(label.isprintable() and part for label, part in fields)
        return {"Nested": {name: fields}} if is_held else None
    if name not in ("List", "Array") or isinstance(dtype, type) or not (item := _part_type(dtype.inner)):
        return None
    return {"Nested": {name: item if name == "List" else (item, dtype.size)}} if name == "List" or dtype.size else None


class Types:
    """Writes the types of one plan. Those that cannot be spelled out get a number, which is the same for equal ones."""

    def __init__(self) -> None:
        self._numbered: list[DType] = []
        self.categories: dict[int, list[str]] = {}

    def plain(self, dtype: DType) -> object:
        name = kind(dtype)
        if name in _WITHOUT_PARAMETERS:
            return name
        if name == "Decimal":
            return {name: (dtype.precision or 38, dtype.scale or 0)}
        if name in ("Datetime", "Duration"):
            return {name: (dtype.time_unit, dtype.time_zone) if name == "Datetime" else dtype.time_unit}
        if dtype not in self._numbered:
            if name == "Enum" and len(dtype.categories) <= MOST_LISTED:
                self.categories[len(self._numbered)] = dtype.categories.to_list()
            self._numbered.append(dtype)
        number = self._numbered.index(dtype)
        if (held := nested_type(dtype)) is not None:
            return {"Nested": (name, number, held)}
        return {name: number} if name in _HELD else {"Other": (name, number)}


def _ticks(span: dt.timedelta, unit: str) -> int:
    return span // dt.timedelta(microseconds=1) * _PER_SECOND[unit] // 10**6


def constant(value: Any, dtype: DType = None) -> object:
    """A value as planfuse holds it."""
    if value is None:
        return "Null"
    if isinstance(value, int):
        is_long = abs(value) >= 10**38
        return {"Refused": f"a literal of {kind(dtype)} with over 38 digits"} if is_long else {"Exact": int(value)}
    if isinstance(value, float):
        return {"Float": struct.unpack("Q", struct.pack("d", value))[0]}
    if isinstance(value, str) and kind(dtype) == "Enum":
        if value in (categories := dtype.categories.to_list()):
            return {"Exact": categories.index(value)}
        return {"Refused": "a string that is not among an Enum's categories"}
    if isinstance(value, (str, bytes)):
        return {"Text": value} if isinstance(value, str) else {"Bytes": list(value)}
    if isinstance(value, dt.datetime):
        return constant((value if value.tzinfo else value.replace(tzinfo=dt.timezone.utc)) - _EPOCH, dtype)
    if isinstance(value, dt.date):
        return {"Exact": (value - _EPOCH.date()).days}
    if isinstance(value, dt.time):
        return {"Exact": _ticks(dt.datetime.combine(_EPOCH.date(), value, dt.timezone.utc) - _EPOCH, "ns")}
    if isinstance(value, dt.timedelta):
        return {"Exact": _ticks(value, dtype.time_unit)}
    if isinstance(value, decimal.Decimal):
        return {"Exact": int(value.scaleb(dtype.scale, decimal.Context(prec=80)))}
    return {"Refused": f"a literal of type {kind(dtype)}"}


def can_hold(series: pl.Series) -> bool:
    if _is_wide(series.dtype):
        ends: list[Any] = [series.min(), series.max()]
        return all(end is None or abs(end) < 10**38 for end in ends)
    return kind(series.dtype) in _HELD


def constants(series: pl.Series) -> list[object]:
    """Exactly, which Python's own types would not be for nanoseconds."""
    name = kind(series.dtype)
    refuse_if(not can_hold(series), f"values of type {name}" + " with over 38 digits" * _is_wide(series.dtype))
    return [constant(value) for value in (series if name == "Categorical" else series.to_physical())]


def for_device(series: pl.Series) -> pl.Series:
    name = kind(series.dtype)
    if name == "Enum":
        return series.to_physical().cast(pl.UInt32)
    if _is_wide(series.dtype):
        return series.cast(pl.Decimal(38, 0))
    return series.to_physical() if name in ("Duration", "Time") else series


def uncopied(series: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """As `for_device`, but a dictionary widens an Enum's codes, so a column that no kernel reads costs nothing."""
    dtype: DType = series.dtype
    if kind(dtype) == "Enum":
        return series.to_physical(), pl.Series(range(len(dtype.categories)), dtype=pl.UInt32)
    return for_device(series), None


def from_device(series: pl.Series, dtype: DType) -> pl.Series:
    name = kind(dtype)
    if name == "Enum":
        return pl.Series(dtype.categories, dtype=dtype).gather(series)
    if name == "Null":
        return pl.Series(dtype=pl.Null).clear(len(series))
    if name == "Datetime" and dtype.time_zone:
        return series.to_physical().cast(dtype)
    return (
        series.cast(dtype)
        if name in ("Duration", "Time", "Categorical", "List", "Array", "Struct") or _is_wide(dtype)
        else series
    )
