"""Reduces Python's values to the few forms in which the extension module takes parameters."""

from __future__ import annotations

import datetime
import decimal
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from planfuse._errors import InvalidQueryError

Parameters: TypeAlias = Mapping[str, object] | Sequence[object]
# A tuple is a unit, a count of it, and a decimal's scale.
Scalar: TypeAlias = bool | int | float | str | bytes | tuple[str, int, int] | None

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_DIGITS = 38


def by_name(parameters: Parameters) -> Iterable[tuple[str, object]]:
    """The items of a sequence are `$1`, `$2` and so on."""
    if isinstance(parameters, Mapping):
        return ((str(name).removeprefix("$"), value) for name, value in parameters.items())
    if isinstance(parameters, Sequence) and not isinstance(parameters, str | bytes):
        return ((str(position), value) for position, value in enumerate(parameters, 1))
    raise TypeError(f"parameters are a mapping, or a sequence for $1, $2 and so on, not {type(parameters).__name__}")


def to_native(name: str, value: object) -> Scalar | list[Scalar]:
    value = _plain(value)
    if isinstance(value, list | tuple | set | frozenset | range):
        return [_scalar(name, _plain(item)) for item in value]
    return _scalar(name, value)


def _plain(value: Any) -> object:
    """Python's own form of the scalars and arrays of NumPy, pandas, Polars and pyarrow."""
    if type(value) in (int, float, str):
        return value
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m") and not hasattr(value, "to_list"):
        # NumPy would give nanoseconds as a bare integer.
        return list(value) if value.ndim else _moment(value)
    if (pandas := sys.modules.get("pandas")) is not None and (value is pandas.NaT or value is pandas.NA):
        return None
    if _has_nanoseconds(value):
        return value
    for method in ("to_list", "to_pylist", "tolist", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _has_nanoseconds(value: Any) -> bool:
    """Whether it is a series of Polars whose list would drop some. It then stays as it is, to be refused."""
    polars = sys.modules.get("polars")
    is_fine = polars and isinstance(value, polars.Series) and getattr(value.dtype, "time_unit", None) == "ns"
    return bool(is_fine and (value.to_physical() % 1000 != 0).any())


def _moment(value: Any) -> object:
    """A NumPy datetime as a `datetime` if that loses nothing, and otherwise as it is, to be refused."""
    if value.dtype.kind != "M":
        return value
    coarse = value.astype("datetime64[us]")
    # Past the year 9999 the item is a bare integer.
    moment = coarse.item()
    return moment if moment is None or coarse == value and not isinstance(moment, int) else value


def _scalar(name: str, value: object) -> Scalar:
    if value is None or isinstance(value, bool | float | str | bytes):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else _decimal(name, decimal.Decimal(value))
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, decimal.Decimal):
        return _decimal(name, value)
    if isinstance(value, datetime.datetime):
        return _timestamp(value)
    if isinstance(value, datetime.date):
        return "days", value.toordinal() - _EPOCH.toordinal(), 0
    raise TypeError(
        f"${name} cannot be {value!r}; give None, a bool, int, float, Decimal, str, bytes, date or datetime, "
        "or a flat list of them"
    )


def _decimal(name: str, value: decimal.Decimal) -> Scalar:
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        return float(value)
    text = "".join(map(str, digits)).rstrip("0")
    exponent = exponent + len(digits) - len(text) if text else 0
    if len(text) + max(exponent, 0) > _DIGITS or -exponent > _DIGITS:
        raise InvalidQueryError(f"${name} has more than {_DIGITS} digits; give a float if it may be rounded")
    return "decimal", (-1) ** sign * int(text or 0) * 10 ** max(exponent, 0), max(-exponent, 0)


def _timestamp(value: datetime.datetime) -> Scalar:
    """A moment with a zone is given in UTC, and its unit says so."""
    days = value.toordinal() - _EPOCH.toordinal()
    clock = datetime.timedelta(days, value.hour * 3600 + value.minute * 60 + value.second, value.microsecond)
    microseconds = (clock - (value.utcoffset() or datetime.timedelta())) // datetime.timedelta(microseconds=1)
    # A timestamp of pandas is a finer datetime.
    nanoseconds = getattr(value, "nanosecond", 0)
    unit, count = ("nanoseconds", microseconds * 1000 + nanoseconds) if nanoseconds else ("microseconds", microseconds)
    return unit if value.utcoffset() is None else f"{unit} in UTC", count, 0
