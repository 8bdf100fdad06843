"""Polars' functions that take dates, times and durations apart."""

from __future__ import annotations

from . import nodes, zones
from .nodes import Term
from .scope import Call, elementwise


@elementwise("dt.year")
def _year(call: Call) -> Term:
    call.expect(call.kind() in ("Date", "Datetime"))
    return nodes.call({"Extract": "Year"}, nodes.INT32, zones.local(call.values[0]))
