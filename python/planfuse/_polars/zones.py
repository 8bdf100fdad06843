"""Time zones."""

from __future__ import annotations

from . import nodes
from .dtypes import PER_SECOND
from .frame import Value
from .nodes import Term


def local(value: Value) -> Term:
    """A date, or a datetime as the clocks of its zone show it."""
    zone = getattr(value.dtype, "time_zone", None)
    if zone in (None, "UTC"):
        return value.term
    offset = nodes.call({"UtcOffset": {"of_local": False}}, nodes.INT32, value.term, nodes.literal(zone, nodes.TEXT))
    ticks = nodes.exact(offset, "Multiply", PER_SECOND[value.dtype.time_unit])
    return nodes.exact(value.term, "Add", ticks, value.term.type)
